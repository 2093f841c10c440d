"""What goes in comes out: through batches(), load(), parser(), and stock TensorFlow alone."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import arrays, convert, files, folder_of, lists, part_size, plain, same_bits

import npy2tfrec

DTYPES = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]
SHAPES = [(), (1,), (3,), (70,), (2, 3), (4, 1, 2), (0,), (600,)]


def random_bits(seed, dtype, shape):
    """Any bit pattern, NaN payloads and extremes included."""
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    values = np.frombuffer(rng.bytes(size), dtype).reshape(shape).copy()
    if values.dtype.kind in "iu" and values.size > 1:
        values.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return values


def stock_records(tf, manifest):
    compression = "GZIP" if manifest.shard_paths()[0].endswith(".gz") else ""
    return tf.data.TFRecordDataset(manifest.shard_paths(), compression_type=compression)


layouts = st.fixed_dictionaries(
    {
        "shard_mb": st.sampled_from([0.01, 0.05, 128]),
        "compression": st.sampled_from(["none", "gzip"]),
        "workers": st.integers(1, 3),
    }
)
part_sizes = st.sampled_from([500, 20_000, 1 << 23])


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from(DTYPES), st.sampled_from(SHAPES)), min_size=1, max_size=3),
    st.integers(1, 90),
    st.sampled_from(["C", "F", "big-endian"]),
    part_sizes,
    layouts,
)
@pytest.mark.filterwarnings("ignore:.*did not fit")
def test_arrays_come_back_bit_for_bit(tf, kinds, rows, order, size, layout):
    data = {f"f{i}": random_bits(i, dtype, (rows, *shape)) for i, (dtype, shape) in enumerate(kinds)}
    for name, values in data.items():
        saved = (
            values.astype(values.dtype.newbyteorder(">")) if order == "big-endian" else np.asarray(values, order=order)
        )
        np.save(name, saved)
    with part_size(size):
        manifest = convert([f"{name}=./{name}.npy" for name in data], **layout)

    loaded = list(npy2tfrec.load(manifest.path, batch_size=7, as_dict=True, missing="nan").as_numpy_iterator())
    records = next(iter(stock_records(tf, manifest).batch(1000)))
    parsed = npy2tfrec.parser(manifest.path, missing="nan")(records)
    for name, values in data.items():
        assert same_bits(np.concatenate([batch[name] for batch in loaded]), values)
        assert same_bits(arrays(manifest)[name], values)
        assert same_bits(parsed[name].numpy(), values)
        is_int64 = values.ndim == 1 and values.dtype.kind in "biu"
        kind = tf.int64 if is_int64 else tf.float32 if values.ndim == 1 and values.dtype == "float32" else tf.string
        stock = tf.io.parse_example(records, {name: tf.io.FixedLenFeature((), kind)})[name].numpy()
        if kind is tf.string:
            assert b"".join(stock) == values.tobytes()
        else:
            assert same_bits(stock.astype(values.dtype), values)
    assert npy2tfrec.verify(manifest.path)


texts = st.text(st.characters(codec="utf-8"), max_size=6) | st.integers(100, 20_000).map(lambda n: "é" * n)
KINDS = [
    (pa.int8(), st.integers(-128, 127)),
    (pa.int64(), st.integers(-(2**63), 2**63 - 1)),
    (pa.uint64(), st.integers(0, 2**64 - 1)),
    (pa.bool_(), st.booleans()),
    (pa.float32(), st.floats(width=32, allow_nan=False)),
    (pa.float64(), st.floats(allow_nan=False)),
    (pa.string(), texts),
    (pa.binary(), st.binary(max_size=130)),
    (pa.list_(pa.int32()), st.lists(st.integers(-9, 9), max_size=40)),
    (pa.list_(pa.float32(), 2), st.lists(st.floats(-1, 1, width=32), min_size=2, max_size=2)),
    (pa.list_(pa.string()), st.lists(texts, max_size=3)),
    (pa.list_(pa.string(), 2), st.lists(texts, min_size=2, max_size=2)),
    (pa.list_(pa.list_(pa.uint32())), st.lists(st.lists(st.integers(0, 2**32 - 1), max_size=3), max_size=3)),
    (pa.list_(pa.list_(pa.string())), st.lists(st.lists(texts, max_size=2), max_size=2)),
]


@st.composite
def tables(draw):
    rows, columns = draw(st.integers(1, 25)), {}
    # Names that begin alike, and one too long for a one-byte length, test how absent keys are told apart.
    for name in draw(st.lists(st.sampled_from(["a", "ab", "abcdefgh", "abcdefgi", "é" * 90]), min_size=1, unique=True)):
        kind, values = draw(st.sampled_from(KINDS))
        values = values | st.none() if draw(st.booleans()) else values
        columns[name] = pa.array(draw(st.lists(values, min_size=rows, max_size=rows)), kind)
    return pa.table(columns)


@pytest.mark.slow
@settings(max_examples=80)
@given(tables(), part_sizes, layouts)
@pytest.mark.filterwarnings("ignore:.*did not fit")
def test_tables_with_text_lists_and_gaps_come_back(tf, table, size, layout):
    with part_size(size):
        manifest = convert(table, **layout)
    assert lists(manifest) == table.to_pydict()

    examples = [
        tf.train.Example.FromString(r).features.feature for r in stock_records(tf, manifest).as_numpy_iterator()
    ]
    for name, values in table.to_pydict().items():
        assert [name in example for example in examples] == [value is not None for value in values]
        if table[name].type == pa.string():
            assert [e[name].bytes_list.value[0].decode() for e in examples if name in e] == table[
                name
            ].drop_null().to_pylist()

    def listed(tensor):
        return repr(tensor.to_list() if isinstance(tensor, tf.RaggedTensor) else tensor.numpy().tolist())

    too_big = any(f.gaps and f.dtype in ("int64", "uint64") for f in manifest.features)
    missing = "mask" if too_big or len(table) % 2 else "nan"
    loaded = next(iter(npy2tfrec.load(manifest, batch_size=100, as_dict=True, missing=missing, allow="not-finite")))
    parsed = npy2tfrec.parser(manifest.path, missing=missing)(next(iter(stock_records(tf, manifest).batch(100))))
    for name, values in arrays(manifest, missing=missing).items():
        assert listed(loaded[name]) == listed(parsed[name]) == repr(plain(values, False))


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}, {"shuffle": True}, {"split": "a=0.7,b=0.3"}])
def test_bytes_do_not_depend_on_workers_or_memory(options):
    rng = np.random.default_rng(0)
    pd.DataFrame({"n": rng.random(5000), "t": ["x" * n for n in rng.integers(0, 50, 5000)]}).to_csv(
        "t.csv", index=False
    )
    with part_size(30_000):
        one = convert("t.csv", shard_mb=0.05, workers=1, **options)
        many = convert("t.csv", shard_mb=0.05, workers=5, memory_mb=0.01, **options)
    assert files(folder_of(one)) == files(folder_of(many))


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_shards_are_bounded_and_nearly_full(compression):
    rng = np.random.default_rng(0)
    with part_size(300_000):
        manifest = convert(
            {"t": pa.array([rng.bytes(n) for n in rng.integers(0, 900, 6000)])}, shard_mb=0.25, compression=compression
        )
    sizes = [(folder_of(manifest) / shard.path).stat().st_size for shard in manifest.splits["train"].shards]
    assert sizes == [shard.bytes for shard in manifest.splits["train"].shards]
    assert len(sizes) > 5 and max(sizes) <= 2**18 and min(sizes[:-1]) > 0.9 * 2**18


def test_a_record_larger_than_a_shard_gets_its_own_and_a_warning():
    values = [b"a"] * 50 + [b"b" * 30_000] + [b"c"] * 50
    with pytest.warns(UserWarning, match="1 record .* did not fit"):
        manifest = convert({"t": pa.array(values)}, shard_mb=0.01)
    assert [shard.rows for shard in manifest.splits["train"].shards] == [50, 1, 50]
    assert lists(manifest)["t"] == values


def test_stock_tensorflow_reads_every_record_of_a_long_gzip_shard(tf):
    values = random_bits(0, "uint8", (3000, 970))
    manifest = convert(values, compression="gzip")
    assert sum(1 for _ in stock_records(tf, manifest)) == 3000


def test_a_dataframe_keeps_types_gaps_and_a_named_index():
    frame = pd.DataFrame(
        {
            "n": pd.array([1, None, 2**60], "Int64"),
            "t": ["a", None, ""],
            "c": pd.Categorical(["x", "y", "x"]),
            "when": pd.to_datetime(["1970-01-02"] * 3).as_unit("s"),
        },
        index=pd.Index([7, 8, 9], name="key"),
    )
    expected = {
        "n": [1, None, 2**60],
        "t": ["a", None, ""],
        "c": ["x", "y", "x"],
        "when": [86400] * 3,
        "key": [7, 8, 9],
    }
    assert lists(convert(frame)) == expected
    assert list(lists(convert(frame.reset_index(drop=True).iloc[[0, 2]]))) == ["n", "t", "c", "when"]


@pytest.mark.parametrize("mode", ["r", "r+", "c"])
def test_a_memmap_is_read_as_it_stands(mode):
    np.save("x", np.arange(40_000.0).reshape(-1, 4))
    mapped = np.load("x.npy", mmap_mode=mode)
    if mode != "r":
        mapped[5000] = -1
    expected = np.array(mapped[1::2])
    with part_size(20_000):
        assert same_bits(arrays(convert(mapped[1::2]))["x"], expected)
    assert same_bits(np.array(mapped[1::2]), expected) and (mode == "r" or mapped[5000, 0] == -1)


def test_wide_tables_and_large_records_come_back_shuffled():
    wide = {f"{dtype} {i}": random_bits(i, dtype, 3000) for dtype in ("int8", "uint16", "float32") for i in range(30)}
    large = {
        "a": random_bits(0, "float32", (40, 9000)),
        "b": random_bits(1, "int8", 40),
        "c": random_bits(2, "uint8", (40, 30_001)),
    }
    for data in (wide, large):
        rows = len(next(iter(data.values())))
        manifest = convert(data | {"row": np.arange(rows)})
        found = arrays(manifest, shuffle=True, seed=0, batch_size=7, start_batch=1, memory_mb=2)
        assert len(set(found["row"])) == rows - 7
        assert all(same_bits(found[name], values[found["row"]]) for name, values in data.items())
        last = list(data)[-1]
        assert same_bits(arrays(manifest, features=[last])[last], data[last])
        assert all(
            manifest.splits["train"].statistics[n]["max"] == v.max()
            for n, v in wide.items()
            if data is wide and "int" in n
        )


def test_parser_never_rounds_a_big_integer_with_gaps(tf):
    manifest = convert(pa.table({"n": [2**53 + 1, None], "a": [None, 1.5], "b": [2, 3]}), pack="x=a,b")
    records = next(iter(stock_records(tf, manifest).batch(2)))
    with pytest.raises(tf.errors.InvalidArgumentError, match='missing="mask"'):
        npy2tfrec.parser(manifest.path, missing="nan")(records)
    masked = npy2tfrec.parser(manifest.path, missing="mask")(records)
    assert {n: t.numpy().tolist() for n, t in masked.items()} == {
        n: a.tolist() for n, a in arrays(manifest, missing="mask").items()
    }


@pytest.mark.parametrize("item", ["a", b"a", 1, 0.5, ["a"], [1]])
def test_an_empty_list_is_not_a_missing_one(tf, item):
    manifest = convert(pa.table({"x": [[item], [], None, [item, item]]}))
    parsed = npy2tfrec.parser(manifest, missing="mask")(next(iter(stock_records(tf, manifest).batch(4))))
    loaded = next(iter(npy2tfrec.load(manifest, missing="mask")))
    for batch in (parsed, loaded):
        assert batch["x_missing"].numpy().tolist() == [False, False, True, False]
        assert batch["x"].row_lengths().numpy().tolist() == [1, 0, 0, 2]
