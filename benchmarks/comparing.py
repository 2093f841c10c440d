"""The cases that compare rows with each other: for duplicates, and to put them in time order."""

import json
import sys
from functools import partial

from bench import EMBEDDINGS_4GB, Run, execute, int8_table, warm
from report import case, duration, memory

SHARES = ["--split", "train=0.8,val=0.2"]


def inspect(dataset, *flags):
    return execute(sys.executable, "-m", "npy2tfrec", "inspect", dataset, *flags)


def against_an_epoch(b, work, dataset, rows, batch_size):
    def epoch():
        rows_per_second = json.loads(b.numpy_epoch("ours", dataset, batch_size, shuffle=False).output)
        return Run(b.scaled(rows) / rows_per_second, 0)

    runs = b.in_turn(
        warming=partial(warm, *dataset.glob("*.tfrecord*")),
        epoch=epoch,
        start=partial(inspect, dataset),
        ours=partial(inspect, dataset, "--duplicates"),
    )
    b.clear()
    work = f"`inspect --duplicates`, {work}"
    yield duration(
        work, runs["ours"].seconds, "a plain epoch plus start-up", runs["epoch"].seconds + runs["start"].seconds
    )
    yield memory(work, runs["ours"].peak_mib, "`inspect` alone", runs["start"].peak_mib)


@case
def duplicates(b):
    dataset = b.dataset("int8", int8_table(b), "--label", "y")
    yield from against_an_epoch(b, "10M x 192 int8", dataset, 10_000_000, 4096)
    dataset = b.dataset("embeddings", [b.input("embeddings", EMBEDDINGS_4GB)])
    yield from against_an_epoch(b, "4 GB of (100, 300)", dataset, EMBEDDINGS_4GB, 32)
    dataset = b.dataset("mixed", [b.input("mixed", 1_000_000)])
    yield from against_an_epoch(b, "1M x 40 mixed", dataset, 1_000_000, 1024)


@case
def planned_conversions(b):
    forwards, backwards = ([b.input(kind, 20_000_000)] for kind in ("readings", "readings_newest_first"))
    by_time = [*SHARES, "--ordered", "--time", "time"]
    runs = b.in_turn(
        **{
            "plain": partial(b.convert, "output", forwards, *SHARES),
            "`--drop-duplicates`": partial(b.convert, "output", forwards, *SHARES, "--drop-duplicates"),
            "`--ordered --time`, in order": partial(b.convert, "output", forwards, *by_time),
            "`--ordered --time`, newest first": partial(b.convert, "output", backwards, *by_time),
        }
    )
    b.script("checks", "readings", b.folder / "output")
    plain = runs.pop("plain")
    for flags, run in runs.items():
        work = f"convert 20M timed readings with {flags}"
        yield duration(work, run.seconds, "a random split", plain.seconds)
        yield memory(work, run.peak_mib, "a random split", plain.peak_mib)
