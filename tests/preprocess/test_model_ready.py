"""Gaps, scaling, encoding, one-hot, padding and windows, and the statistics behind them."""

import warnings

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from support import arrays, convert, part_size, plain, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, UsageError, batches, load

TABLE = {
    "n": [1, None, 5, 3, 100],
    "f": [2.0, 4.0, None, nan, None],
    "t": ["b", "é", None, "a", "new"],
    "same": [7, 7, 7, 7, 8],
    "y": ["dog", "cat", "dog", "dog", "cat"],
    "part": ["train"] * 4 + ["val"],
}


@pytest.fixture
def table():
    return convert(pa.table(TABLE), label="y", split_column="part")


def first(manifest, split=None, **options):
    return next(iter(batches(manifest.path, split, **options)))


def test_gaps_can_be_nan_and_empty_text(table):
    with pytest.warns(UserWarning, match='Missing values in "t"') as caught:
        x, _ = first(table, missing="nan")
    assert len(caught) == 1 and x["t"].tolist() == [b"b", "é".encode(), b"", b"a"]
    assert same_bits(x["n"], [1, nan, 5, 3])
    assert first(table, "val", missing="nan")[0]["n"].dtype == "float64"


def test_gaps_can_take_the_train_mean_a_value_or_a_mask(table):
    x, _ = first(table, missing="mean")
    assert (x["n"].tolist(), x["f"].tolist()) == ([1, 3, 5, 3], [2, 4, 3, 3])
    assert first(table, "val", missing="mean")[0]["f"].tolist() == [3]
    x, _ = first(table, missing={"n": -1, "f": 0.5, "t": "?"})
    assert (x["n"].dtype, x["n"].tolist(), x["f"].tolist(), x["t"][2]) == (
        "int64",
        [1, -1, 5, 3],
        [2, 4, 0.5, 0.5],
        b"?",
    )
    assert first(table, missing={"n": 0.5, "f": 0})[0]["n"].tolist() == [1, 0.5, 5, 3]
    x, _ = first(table, missing="mask")
    assert same_bits(x["n"], np.int64([1, 0, 5, 3]))
    assert x["n_missing"].tolist() == [False, True, False, False]
    assert x.keys() == first(table, "val", missing="mask")[0].keys()


@pytest.mark.parametrize("stats", [True, False])
def test_big_integers_with_gaps_are_never_rounded(stats):
    manifest = convert(pa.table({"n": [2**53 + 1, None]}), stats=stats)
    with pytest.raises(UsageError, match=r"2\*\*53"):
        first(manifest, missing="nan")
    assert first(manifest, missing={"n": 0}).tolist() == [2**53 + 1, 0]


def test_a_gap_in_a_label_is_an_error():
    with pytest.raises(DatasetError, match="never imputed"):
        batches(convert(pa.table({"x": [1, 2], "y": [1, None]}), label="y").path, missing="mean")


def test_encode_makes_one_matrix_from_train_statistics(tf, table):
    assert table.encoded_names() == ["n", "f", "t=a", "t=b", "t=é", "t=<unknown>", "same"]
    x, y = first(table, encode=True)
    z = 2 / np.std([1, 5, 3])
    expected = [[-z, -1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 1, 0, 0], [z, 0, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 0, 0]]
    assert (x.dtype, x.shape) == (np.float32, np.shape(expected))
    assert_allclose(x, np.float32(expected), rtol=1e-6)
    assert (y.tolist(), table.class_names(), table.class_weights()) == ([1, 0, 1, 1], ["cat", "dog"], {0: 2, 1: 2 / 3})
    assert_allclose(first(table, "val", encode=True)[0], [[97 * z / 2, 0, 0, 0, 0, 1, 1]], rtol=1e-6)
    assert same_bits(next(load(table.path, encode=True).as_numpy_iterator())[0], x)


def test_encode_refuses_by_name():
    manifest = convert(pa.table({"name": [f"p{i}" for i in range(50)], "x": range(50)}))
    with pytest.raises(UsageError, match='"name": nearly every'):
        batches(manifest.path, encode=True)
    with pytest.raises(UsageError, match='"code": it has too many'):
        batches(convert(pa.table({"code": [f"p{i % 1001}" for i in range(9000)]})).path, encode=True)
    unseen = convert(pa.table({"x": [1, 2], "y": ["a", "b"], "s": ["train", "val"]}), label="y", split_column="s")
    with pytest.raises(DatasetError, match='class "b"'):
        batches(unseen.path, "val", encode=True)
    with pytest.raises(UsageError, match="stats=False"):
        batches(convert(np.ones(3), stats=False).path, normalize=True)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("float64", 1e9), ("float32", 1e4), ("int64", 10**9), ("int8", 100), ("float16", 0)]
)
@pytest.mark.parametrize("shape", [(20_000,), (3000, 5, 3), (300, 2500)])
def test_statistics_and_scaling_stay_accurate_at_an_offset(dtype, offset, shape):
    values = (np.random.default_rng(0).normal(size=shape) * 3 + offset).astype(dtype)
    with part_size(400_000):
        manifest = convert({"x": values, "y": np.arange(len(values)) + 5.5}, label="y")
    exact = values.reshape(-1, shape[-1] if len(shape) > 1 else 1).astype(np.float64) - offset
    facts = manifest.splits["train"].statistics["x"]
    assert_allclose(np.ravel(facts["std"]), exact.std(axis=0), rtol=1e-7)
    assert_allclose(np.ravel(facts["mean"]), exact.mean(axis=0) + offset, rtol=1e-15, atol=1e-9)
    assert_array_equal(np.ravel(facts["min"]), exact.min(axis=0) + offset)
    x, y = first(manifest, normalize=True, batch_size=len(values))
    assert x.dtype == "float32" and y[0] == 5.5
    assert_allclose(x.reshape(exact.shape), (exact - exact.mean(axis=0)) / exact.std(axis=0), atol=1e-5)


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int64", "uint64", "float16", "float64"])
def test_each_column_of_a_wide_table_has_its_own_statistics(dtype):
    rng = np.random.default_rng(0)
    table = {f"c{i}": (rng.integers(0, 2 + 3**i, 1500) % 60_000).astype(dtype) for i in range(12)}
    if dtype == "int64":
        table |= {"negative": -table["c3"], "far": table["c3"] + 2**60, "sparse": table["c3"] * 10**6}
    if dtype.startswith("float"):
        table["c1"][700], table["c2"][1400], table["c3"][5] = nan, 0.5, np.inf
    with part_size(60_000):
        statistics = convert(table).splits["train"].statistics
    for name, values in table.items():
        facts, finite = statistics[name], values[np.isfinite(values)]
        assert (facts["count"], facts["min"], facts["max"]) == (len(finite), finite.min(), finite.max())
        assert_allclose(facts["mean"], finite.mean(dtype="float64"))
        distinct, counts = (array.tolist() for array in np.unique(finite, return_counts=True))
        is_counted = len(distinct) <= 1000 and 0.5 not in distinct
        assert facts.get("counts") == (list(map(list, zip(distinct, counts, strict=True))) if is_counted else None)


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize("options", [{}, {"window": 2}, {"pad": True}, {"missing": {"one": "?\0", "pair": "-"}}])
def test_short_and_long_text_reach_tensorflow_unchanged(tf, repeats, options):
    texts = [text * repeats for text in ("", "a\0", "\0", "é字", "", " b ", "")]
    table = {
        "one": [*texts[:3], None, *texts[4:]],
        "empty": [""] * 7,
        "pair": [None, *([text, "x"] for text in texts[1:])],
    }
    if "window" not in options:
        table["ragged"] = [texts[:count] for count in range(7)]
    manifest = convert(pa.table(table))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded, expected = (list(loader(manifest, batch_size=3, **options)) for loader in (load, batches))
    for found, wanted in zip(loaded, expected, strict=True):
        assert all(plain(found[name].numpy(), True) == plain(wanted[name], True) for name in table)
    if "window" not in options:
        fill = options.get("missing", {}).get("one", "")
        assert [text.decode() for batch in loaded for text in batch["one"].numpy()] == [*texts[:3], fill, *texts[4:]]
        assert plain(loaded[0]["pair"].numpy()[0], True) == ["-" if fill else ""] * 2


def test_statistics_count_what_is_not_finite_and_stay_strict_json():
    manifest = convert({"x": np.array([[1, nan, 1e308], [np.inf, nan, -1e308], [3, nan, 0]]), "c": np.full(3, 0.1)})
    facts = manifest.splits["train"].statistics
    assert (facts["x"]["nan"], facts["x"]["infinite"], facts["x"]["count"]) == (3, 1, [2, 0, 3])
    assert (facts["x"]["mean"][:2], facts["x"]["max"], facts["c"]["std"]) == ([2, None], [3, None, 1e308], 0)
    assert first(manifest, normalize=True, features="c").tolist() == [0, 0, 0]


def test_a_pack_is_imputed_and_masked_by_element():
    manifest = convert(pa.table({"a": [1, None, 3], "b": [None, 20.0, 40.0]}), pack="x")
    assert manifest.splits["train"].statistics["x"]["missing"] == 2 and manifest.encoded_names() == ["a", "b"]
    assert first(manifest, missing="mean").tolist() == [[1, 30], [2, 20], [3, 40]]
    masked = first(manifest, missing="mask")
    assert (masked["x"].tolist(), masked["x_missing"].tolist()) == (
        [[1, 0], [0, 20], [3, 40]],
        [[0, 1], [1, 0], [0, 0]],
    )


def test_one_hot_is_stored_as_ids_and_comes_back(tf):
    ids = np.array([[0, 2, -1], [3, 3, 1]])
    target = (ids[..., None] == np.arange(4)).astype("float16")
    manifest = convert({"x": np.ones(2), "y": target}, label="y", one_hot="y")
    assert same_bits(first(manifest)[1], target)
    records = next(iter(tf.data.TFRecordDataset(manifest.shard_paths()).batch(2)))
    assert same_bits(npy2tfrec.parser(manifest.path)(records)["y"].numpy(), target)
    assert first(manifest, one_hot=False, allow="class-ids")[1].tolist() == ids.tolist()


@pytest.mark.parametrize("row", [[1, 1, 0], [0, 0.5, 0], [nan, 0, 0], [1, 0, -1]])
def test_one_hot_is_verified(row):
    with pytest.raises(SourceError, match=r"(?i)row 1.*not one 1"):
        convert({"y": np.array([[0, 0, 1], row])}, one_hot="y")


def test_ragged_features_come_ragged_or_padded(tf):
    rows = [[[1], [2, 3]], [], [[4, 5, 6]], [[7]], [[], [8]]]
    manifest = convert({"r": pa.array(rows), "t": pa.array([["a"], ["b", "c"], [], ["d"], ["e"]])})
    assert [row for batch in load(manifest.path, batch_size=2) for row in batch["r"].to_list()] == rows
    for loader in (batches, load):
        padded = list(loader(manifest.path, batch_size=2, pad=True))
        expected = [[[[1, 0], [2, 3]], [[0, 0], [0, 0]]], [[[4, 5, 6]], [[7, 0, 0]]], [[[0], [8]]]]
        assert [np.asarray(batch["r"]).tolist() for batch in padded] == expected
        assert np.asarray(padded[0]["t"]).tolist() == [[b"a", b""], [b"b", b"c"]]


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


def test_memory_of_the_whole_against_a_batch():
    manifest = convert(
        {"x": np.zeros((100, 5, 3), "float32"), "y": np.eye(4)[np.zeros(100, int)]}, label="y", one_hot="y"
    )
    assert (manifest.memory_bytes(), manifest.memory_bytes(10)) == (9200, 920)
    assert sum(values.nbytes for values in arrays(manifest).values()) == 9200
