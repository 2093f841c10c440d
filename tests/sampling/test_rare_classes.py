"""A shuffled epoch spreads a rare class that lies together on disk."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import convert, folder_of, part_size

import npy2tfrec
from npy2tfrec import UsageError, batches

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS, RARE_ROWS = 200_000, 400
# The shuffle buffer holds a twentieth of the rows.
READING = {"shuffle": True, "memory_mb": 4, "batch_size": 1000, "features": "n"}


def table(rare_rows, classes=(0, 1)):
    is_rare = np.zeros(ROWS, int)
    is_rare[rare_rows] = 1
    return pd.DataFrame({"n": np.arange(ROWS), "y": np.take(classes, is_rare)})


def epoch(dataset, split=None, **options):
    return np.concatenate([n for n, _ in batches(dataset, split, **READING | options)])


def is_spread(order, rare_rows):
    """Whether each fifth of the epoch has at least a quarter of its due."""
    counts = [np.isin(part, rare_rows).sum() for part in np.array_split(order, 5)]
    return min(counts) >= sum(counts) / 20


PLACES = {
    "at the end": np.arange(ROWS - RARE_ROWS, ROWS),
    "in the middle": np.arange(77_777, 77_777 + RARE_ROWS),
    "in two places": np.r_[: RARE_ROWS // 2, 150_000 : 150_000 + RARE_ROWS // 2],
}


@pytest.mark.slow
@pytest.mark.parametrize("rare_rows", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize(("classes", "compression"), [((0, 1), "none"), (("fine", "fraud"), "gzip")])
def test_a_rare_class_comes_all_through_the_epoch_and_every_row_once(rare_rows, classes, compression):
    with part_size(500_000):
        manifest = convert(table(rare_rows, classes), label="y", compression=compression, shard_mb=2)
    for seed in range(3):
        order = epoch(manifest, seed=seed)
        assert is_spread(order, rare_rows) and np.array_equal(np.sort(order), np.arange(ROWS))


@pytest.fixture
def manifest():
    return convert(table(PLACES["at the end"]), label="y")


def test_ranks_slices_and_resuming(manifest):
    rare_rows = PLACES["at the end"]
    shares = [epoch(manifest, seed=1, rank=rank, world_size=2) for rank in range(2)]
    assert all(is_spread(share, rare_rows) for share in shares)
    assert np.array_equal(np.sort(np.concatenate(shares)), np.arange(ROWS))
    sliced = epoch(manifest, "train[10%:]", seed=1)
    assert is_spread(sliced, rare_rows) and np.array_equal(np.sort(sliced), np.arange(ROWS // 10, ROWS))
    assert np.array_equal(epoch(manifest, seed=1, start_batch=77), epoch(manifest, seed=1)[77_000:])


def test_appended_rows_folds_and_sorted_rows():
    rows, rare_rows = table(PLACES["at the end"]), PLACES["at the end"]
    npy2tfrec.convert(rows[:-RARE_ROWS], "data", label="y")
    assert is_spread(epoch(npy2tfrec.convert(rows[-RARE_ROWS:], "data", append=True), seed=0), rare_rows)
    assert is_spread(epoch(convert(rows, label="y", folds=3), "train", fold=0, seed=0), rare_rows)
    assert is_spread(epoch(convert(rows[::-1], label="y", time="n"), seed=0), rare_rows)


def test_a_dataset_of_an_earlier_release_is_spread_too_and_its_states_are_refused(manifest):
    document = manifest.to_json()
    del document["splits"]["train"]["clusters"]
    Path(manifest.path).write_text(json.dumps(document))
    assert is_spread(epoch(folder_of(manifest), seed=0), PLACES["at the end"])
    loader = batches(folder_of(manifest), seed=0, **READING)
    state = loader.state_dict()
    del state["order"]["pieces"]
    with pytest.raises(UsageError, match="in bursts"):
        loader.load_state_dict(state)


@pytest.mark.parametrize("rare_rows", [np.arange(0, ROWS, 500), np.arange(ROWS // 2)], ids=["scattered", "common"])
def test_other_datasets_keep_the_order_that_they_have_without_a_label(rare_rows):
    rows = table(rare_rows)
    assert np.array_equal(epoch(convert(rows, label="y"), seed=0), epoch(convert(rows), label="y", seed=0))
