"""Windows of consecutive rows and of series, against those cut from the source."""

import warnings

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import convert, part_size, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError, batches, load


def test_windows_do_not_span_a_rejected_row():
    write({"t.csv": "n,m\n0,0\n1,1\n2,2\n3\n4,4\n5,5\n6,6\n"})
    with part_size(100):
        x, y = next(iter(batches(convert("t.csv", label="n", on_error="skip"), window=2, features="m")))
    assert (x.tolist(), y.tolist()) == ([[0, 1], [4, 5]], [2, 6])


def test_losing_most_windows_to_other_splits_gets_a_warning():
    manifest = convert({"n": np.arange(40), "s": np.array(["train", "val"] * 17 + ["train"] * 6)}, split_column="s")
    with pytest.warns(UserWarning, match="4 windows, not 21"):
        assert next(iter(batches(manifest, window=3)))[0].tolist() == [34, 35, 36]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.integers(1, 60),
    st.integers(1, 5),
    st.integers(1, 70),
    st.sampled_from([0.002, 0.02, 1]),
    st.booleans(),
    st.integers(1, 3),
)
def test_windows_equal_those_cut_from_the_source(window, horizon, stride, shard_mb, shuffle, world_size):
    n = np.arange(500)
    with part_size(5000):
        manifest = convert(
            {"v": np.stack([n, -n], 1), "y": n * 10},
            label="y",
            split="train=0.6,val=0.4",
            ordered=True,
            shard_mb=shard_mb,
        )
    options = {"window": window, "horizon": horizon, "stride": stride, "shuffle": shuffle, "seed": 0, "memory_mb": 0.02}
    loaders = [batches(manifest.path, "val", rank=rank, world_size=world_size, **options) for rank in range(world_size)]
    found = [(x["v"][i].tolist(), x["y"][i].tolist(), y[i]) for own in loaders for x, y in own for i in range(len(y))]
    expected = [
        (
            [[r, -r] for r in range(s, s + window)],
            [r * 10 for r in range(s, s + window)],
            (s + window - 1 + horizon) * 10,
        )
        for s in range(300, 500 - window - horizon + 1, stride)
    ]
    assert (sorted(found) if shuffle else found) == expected
    assert [len(own) for own in loaders] == [len(list(own)) for own in loaders]


def test_windows_are_encoded_too_and_refused_on_mixed_rows(tf):
    sources = {"v": np.arange(10.0), "y": np.arange(10.0) * 2}
    x, y = next(iter(load(convert(sources, label="y").path, window=3, encode=True)))
    assert x.shape == (7, 3, 2) and y.numpy().tolist() == [6, 8, 10, 12, 14, 16, 18]
    assert_allclose(x[1, :, 0], (np.arange(1, 4) - 4.5) / np.arange(10).std(), rtol=1e-6)
    for options in ({"split": "train=0.5,val=0.5"}, {"shuffle": True}):
        with pytest.raises(UsageError, match="ordered=True"):
            batches(convert(sources, label="y", **options).path, window=2)


@st.composite
def sales(draw):
    """Each store's days are in order, and the stores are interleaved in any way."""
    stores = np.repeat(np.arange(3), draw(st.lists(st.integers(20, 60), min_size=3, max_size=3)))
    if draw(st.booleans()):
        stores = np.random.default_rng(draw(st.integers(0, 99))).permutation(stores)
    days = np.array([np.count_nonzero(stores[:row] == store) for row, store in enumerate(stores)])
    return {"store": np.array(["x", "y", "z"])[stores] if draw(st.booleans()) else stores, "v": stores * 1000 + days}


@pytest.mark.slow
@settings(max_examples=40)
@given(
    sales(),
    st.integers(1, 5),
    st.sampled_from([1, 3, [1, 2, 3], [4, 1]]),
    st.integers(1, 3),
    st.sampled_from([False, True, "rows"]),
    st.sampled_from([0.01, 256]),
    st.sampled_from(["train", "train+val"]),
)
def test_windows_stay_inside_their_series(columns, window, horizon, stride, shuffle, memory_mb, split):
    shares = {"train": 0.75, "val": 0.25}
    manifest = convert(columns, series="store", id="store", label="v", split=shares, ordered=True, shard_mb=0.002)
    train, expected = npy2tfrec.rows(manifest, "train")[:]["v"], []
    for store in dict.fromkeys(columns["v"] // 1000):
        series = columns["v"][columns["v"] // 1000 == store]
        own = train[train // 1000 == store]
        assert abs(len(own) - 0.75 * len(series)) < 1 and np.array_equal(own, series[: len(own)])
        own = own if split == "train" else series
        for start in range(0, len(own) - window - np.max(horizon) + 1, stride):
            expected.append(
                (own[start : start + window].tolist(), own[start + window - 1 + np.array(horizon)].tolist())
            )
    options = {"window": window, "horizon": horizon, "stride": stride, "shuffle": shuffle, "memory_mb": memory_mb}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        shares = [batches(manifest, split, batch_size=5, seed=0, rank=r, world_size=2, **options) for r in range(2)]
    found = [pair for data in shares for x, y in data for pair in zip(x.tolist(), y.tolist(), strict=True)]
    assert sorted(found) == sorted(expected) and (shuffle or split != "train" or found == expected)


def test_series_go_on_through_appends_but_not_over_other_splits():
    def day(number):
        return {"store": np.array([1, 2]), "v": np.array([100, 200]) + number}

    def windows(path, split=None):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return np.concatenate(list(batches(path, split, features="v", window=2))).tolist()

    npy2tfrec.convert(day(0), "daily", series="store")
    for number, split in enumerate(["train", "val", "train", "train"], 1):
        npy2tfrec.convert(day(number), "daily", append=True, split=split)
    assert windows("daily") == [[100, 101], [103, 104], [200, 201], [203, 204]]
    assert npy2tfrec.read_manifest("daily").format_version == 2 and convert("daily").series == "store"
    many = {"store": np.arange(60) % 20, "v": np.arange(60) % 20 * 100 + np.arange(60) // 20}
    folded = convert(many, series="store", group="store", folds=2)
    assert sorted(windows(folded, "all")) == [[n, n + 1] for store in range(0, 2000, 100) for n in (store, store + 1)]
    for options in ({"split": {"train": 0.5, "val": 0.5}}, {"shuffle": True}, {"folds": 2}):
        with pytest.raises(UsageError, match="would scatter the time series"):
            convert(many, series="store", **options)
    with pytest.raises(UsageError, match="not among the columns that are stored"):
        convert(many, series="store", drop="store")
    with pytest.raises(SourceError, match="which series 1 row"):
        convert(pa.table({"store": ["a", None], "v": [1, 2]}), series="store")


@pytest.mark.filterwarnings("error")
def test_series_that_are_short_or_out_of_order_are_named():
    store, day = np.array([0, 1] * 6 + [0] * 14), np.r_[np.arange(12) // 2, 6:20]
    dates = {"day": np.datetime64("2024-01-01") + day, "due": np.datetime64("2024-06-01") - day}
    columns = {"store": store, "v": day} | dates
    manifest = convert(columns, series="store", label="v")
    assert len(batches(manifest, window=5, batch_size=1)) == 15 + 1
    with pytest.warns(UserWarning, match='1 of the 2 series of "store" give no window: one takes 7 rows'):
        assert len(batches(manifest, window=6, batch_size=1)) == 14
    with pytest.raises(UsageError, match=r"takes 21 rows.*longest series .* has 20 rows"):
        batches(manifest, window=20)
    for order in (np.arange(26)[::-1], np.random.default_rng(0).permutation(26)):
        manifest = convert({name: own[order] for name, own in columns.items()}, series="store", drop="due")
        with pytest.raises(UsageError, match='"day" goes back from'):
            batches(manifest, window=2)


def test_windows_can_be_balanced_and_weighted_by_their_label():
    manifest = convert({"t": np.arange(200), "w": np.arange(200.0), "y": np.arange(200) % 50 == 49}, label="y")
    [(x, y, w)] = batches(manifest, features="t", window=3, horizon=2, balance=True, sample_weight="w", batch_size=200)
    assert len(y) == 196 and y.sum() == 98 and np.array_equal(w, x[:, -1] + 2) and np.array_equal(y, w % 50 == 49)
