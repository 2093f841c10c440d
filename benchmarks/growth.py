"""Costs that could grow faster than the job. Each is measured at one and at ten times the size."""

import json
from functools import partial

from bench import Run
from report import case, duration, memory


def measure(b, job, size):
    """Run a job of growth_jobs.py, which reports its own time and the memory that it added."""
    seconds, added_mib = json.loads(b.script("growth_jobs", job, size, b.folder / "job").output)
    b.clear()
    return Run(seconds, added_mib)


def at_two_sizes(b, job, size):
    """Return the runs of a job at its full size and at a tenth of it."""
    if b.quick:
        run = measure(b, job, 20)
        return run, run
    runs = b.in_turn(large=partial(measure, b, job, size), small=partial(measure, b, job, size // 10))
    return runs["large"], runs["small"]


def added_memory(work, large, baseline, small):
    # A row has no comparison if its baseline is zero.
    return memory(f"memory added by {work}", large.peak_mib, baseline, max(small.peak_mib, 0.1))


@case
def growth(b):
    large, small = at_two_sizes(b, "horizons", 720)
    yield added_memory("an epoch of `window=96` with 720 horizons, 400 KB of data", large, "72 horizons", small)

    large, small = at_two_sizes(b, "dropped_keys", 8000)
    yield added_memory("converting JSON Lines with 8,000 keys as data, dropped", large, "800 keys", small)
    yield duration("convert JSON Lines with 8,000 keys as data, dropped", large.seconds, "800 keys", small.seconds)
    large, small = at_two_sizes(b, "kept_keys", 8000)
    yield added_memory("refusing to keep those 8,000 keys", large, "keeping 800 keys", small)

    large, small = at_two_sizes(b, "cache", 3000)
    yield duration("fill the cache with 3,000 shards", large.seconds, "300 shards", small.seconds)

    large, small = at_two_sizes(b, "folds", 100)
    yield duration("convert 2,000 rows of 100 columns with `folds=100`", large.seconds, "10 folds", small.seconds)

    large, small = at_two_sizes(b, "first_batch", 5_000_000)
    work = "the first batch of `batch_size=1, shuffle=True`, 5M rows of one float32"
    yield duration(work, large.seconds, "500,000 rows", small.seconds)

    first = measure(b, "append", 1)
    for number in (100, 1000):
        later = measure(b, "append", number // 100 if b.quick else number)
        yield duration(f"the {number:,}th append of ten rows", later.seconds, "the first", first.seconds)
