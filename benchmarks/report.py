"""The cases by name, and the kinds of row that they report."""

NAMES = {
    "loop": "an Example for each row",
    "tfx_bsl": "tfx-bsl",
    "tfds": "TFDS",
    "dataset_save": "`Dataset.save`, in batches",
    "copy": "`cp` + `sync` of our output",
    "stock": "tuned stock pipeline",
    "from_tensor_slices": "`from_tensor_slices`, RAM",
    "gather": "`tf.gather` by batch, RAM",
    "from_generator": "`from_generator`, RAM",
    "one_batch": "one batch in RAM, repeated",
    "lance": "Lance",
    "grain": "ArrayRecord",
    "memmap": "a NumPy memmap",
    "dataset_load": "`Dataset.load`, whole batches",
}
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def speed(work, ours, baseline, theirs, least=None):
    """A row that compares rates."""
    rates = [f"{rate / 1e6:.2f}M" if rate >= 1e6 else f"{rate / 1e3:.3g}k" for rate in (ours, theirs)]
    target = least and (f"{least:g}x", ours >= least * theirs)
    ratio = float(f"{ours / theirs:.3g}")
    cells = [work, f"{rates[0]} rows/s", NAMES.get(baseline, baseline), f"{rates[1]} rows/s", f"{ratio:,g}x the speed"]
    return {"cells": cells, "target": target, "way": baseline, "rates": [ours, theirs]}


def duration(work, ours, baseline, theirs, most=None):
    cells = [work, f"{ours:.2f} s", baseline, f"{theirs:.2f} s", f"{ours / theirs:.2f}x the time"]
    return {"cells": cells, "target": most and (f"{most:g}x", ours <= most * theirs)}


def memory(work, ours, baseline="", theirs=None, most=512):
    cells = [
        work,
        f"{ours:,.0f} MiB",
        baseline,
        *([f"{theirs:,.0f} MiB", f"{ours - theirs:+,.0f} MiB"] if theirs else ["", ""]),
    ]
    return {"cells": cells, "target": most and (f"under {most:,.0f} MiB", ours < most)}
