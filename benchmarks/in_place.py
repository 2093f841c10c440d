"""The cases that need no dataset: training from arrays, and preprocessing a row after training."""

import json
import statistics
from functools import partial

from bench import EMBEDDINGS_4GB, Run, int8_table, labelled_embeddings, warm
from report import case, duration, memory, speed


@case
def array_epochs(b):
    for work, kind, rows, batch_size in (
        ("4 GB of (100, 300)", "embeddings", EMBEDDINGS_4GB, 32),
        ("int8 table", "int8", 10_000_000, 4096),
    ):
        source = b.input(kind, rows)

        def epoch(way, *dataset, source=source, batch_size=batch_size):
            warm(*(dataset[0].glob("*.tfrecord") if dataset else [source]))
            run = b.script("array_epochs", way, source, batch_size, b.rounds, *dataset)
            return Run(1 / float(run.output), run.peak_mib)

        converted = partial(epoch, "ours", b.dataset("data", [source]))
        runs = b.in_turn(ours=partial(epoch, "ours"), memmap=partial(epoch, "memmap"), converted=converted)
        yield speed(
            f"shuffled epoch to NumPy, {work}", 1 / runs["converted"].seconds, "memmap", 1 / runs["memmap"].seconds
        )
        work = f"shuffled epoch from an NPY file, {work}"
        yield speed(work, 1 / runs["ours"].seconds, "memmap", 1 / runs["memmap"].seconds)
        yield memory(f"peak memory of a {work}", runs["ours"].peak_mib)
        b.clear()


@case
def array_fit(b):
    for work, sources, batch_size in (
        ("4 GB of (100, 300), batch 32", partial(labelled_embeddings, b, EMBEDDINGS_4GB), 32),
        ("2M x 192 int8, batch 4,096", partial(int8_table, b, 2_000_000), 4096),
    ):

        def epoch(way, sources=sources, batch_size=batch_size):
            run = b.script("readers", "fit", way, "", *sources(), batch_size, 1 + b.rounds)
            return Run(statistics.median(json.loads(run.output)), run.peak_mib)

        runs = b.in_turn(ours=partial(epoch, "in_memory"), direct=partial(epoch, "array"))
        work = f"`fit` from arrays in memory, {work}"
        yield duration(
            f"an epoch of {work}", runs["ours"].seconds, "the arrays passed directly", runs["direct"].seconds
        )
        yield memory(
            f"peak memory of {work}", runs["ours"].peak_mib, "the arrays and the model", epoch("held").peak_mib
        )
        b.clear()


@case
def scoring(b):
    source = b.input("categories", 100_000)
    seconds = json.loads(b.script("scoring", source, b.dataset("data", [source]), 5 if b.quick else 500).output)
    theirs = seconds.pop("scikit-learn")
    for form, ours in seconds.items():
        work = f"preprocess one row of 40 columns, from a {'DataFrame' if form == 'frame' else form}"
        cells = [work, f"{ours * 1000:.2f} ms", "`ColumnTransformer`", f"{theirs * 1000:.2f} ms"]
        yield [*cells, f"{ours / theirs:.2f}x the time"]
