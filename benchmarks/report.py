"""The cases by name, and the kinds of row that they report. A row is the five cells of a line in a table."""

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
    "grain": "Grain on ArrayRecord",
    "huggingface": "Hugging Face datasets",
    "litdata": "LitData",
    "mosaic": "MosaicML Streaming",
    "rows": 'our `shuffle="rows"`',
    "memmap": "a NumPy memmap",
    "dataset_load": "`Dataset.load`, whole batches",
}
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def per_second(rate):
    return f"{rate / 1e6:.2f}M" if rate >= 1e6 else f"{rate / 1e3:.3g}k"


def speed(work, ours, baseline, theirs):
    """A row that compares rates."""
    ratio = f"{float(f'{ours / theirs:.3g}'):,g}x the speed"
    return [work, f"{per_second(ours)} rows/s", NAMES.get(baseline, baseline), f"{per_second(theirs)} rows/s", ratio]


def duration(work, ours, baseline, theirs):
    return [work, f"{ours:.2f} s", baseline, f"{theirs:.2f} s", f"{ours / theirs:.2f}x the time"]


def memory(work, ours, baseline="", theirs=None):
    compared = [f"{theirs:,.0f} MiB", f"{ours - theirs:+,.0f} MiB"] if theirs else ["", ""]
    return [work, f"{ours:,.0f} MiB", baseline, *compared]
