"""Parquet's types, and the ways that Arrow could change them unnoticed."""

import datetime as dt
import math
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import arrays, convert, lists, notes, part_size, refusal, run, write

import npy2tfrec
from npy2tfrec import SourceError


def converted(values, writing=None, **options):
    pq.write_table(pa.table({"v": values, "k": range(len(values))}), "t.parquet", **writing or {})
    return convert("t.parquet", **options)


def tensors(**keywords):
    kind = pa.fixed_shape_tensor(pa.int8(), [2, 3], **keywords)
    return pa.ExtensionArray.from_storage(kind, pa.array([range(6), range(6, 12)], pa.list_(pa.int8(), 6)))


AS_GIVEN = object()
TYPES = {
    "integers with a gap": (pa.array([2**62 + 1, None]), "int64", (), AS_GIVEN),
    "uint64": (pa.array([2**64 - 1, 0], pa.uint64()), "uint64", (), AS_GIVEN),
    "float16": (pa.array(np.array([0.5, 65504], "f2")), "float16", (), [0.5, 65504]),
    "bool": (pa.array([True, None, False]), "bool", (), AS_GIVEN),
    "text": (pa.array(["é", "", None], pa.large_string()), "string", (), AS_GIVEN),
    "binary": (pa.array([b"\xff\0", b"a\0"], pa.binary(2)), "binary", (), AS_GIVEN),
    "dictionary": (pa.array(["b", None, "a", "b"]).dictionary_encode(), "string", (), AS_GIVEN),
    "all null": (pa.nulls(2), "float64", (), AS_GIVEN),
    "decimal": (pa.array([Decimal("1.10"), None], pa.decimal128(15, 2)), "float64", (), [1.1, None]),
    "long decimal": (pa.array([Decimal("1.10"), None], pa.decimal128(16, 2)), "string", (), ["1.10", None]),
    "small long decimal": (pa.array([Decimal(0), None], pa.decimal128(38, 3)), "string", (), ["0.000", None]),
    "date": (pa.array([dt.date(1969, 12, 31), None]), "date[D]", (), [-1, None]),
    "time": (pa.array([5, 6], pa.time32("ms")), "time[ms]", (), [5, 6]),
    "duration": (pa.array([5, -6], pa.duration("s")), "duration[s]", (), [5, -6]),
    "zone": (pa.array([5, 6], pa.timestamp("ns", "Asia/Tokyo")), "datetime[ns, Asia/Tokyo]", (), [5, 6]),
    "dense list": (pa.array([[1, 2], [3, 4]]), "int64", (2,), AS_GIVEN),
    "dense list with a gap": (pa.array([None, [1, 2]]), "int64", (2,), AS_GIVEN),
    "ragged in the last row": (pa.array([[1, 2], [3, 4], [5]]), "int64", (None,), AS_GIVEN),
    "empty and missing lists": (pa.array([[], None, [0.5]]), "float64", (None,), AS_GIVEN),
    "lists of text": (pa.array([["a", "b"], ["", "c"]]), "string", (2,), AS_GIVEN),
    "nested dense": (pa.array([[[1, 2]], [[3, 4]]]), "int64", (1, 2), AS_GIVEN),
    "ragged outside": (pa.array([[[1, 2]], [], [[3, 4], [5, 6]]]), "int64", (None, 2), AS_GIVEN),
    "ragged inside": (pa.array([[[1], [2]], [[3, 4], []]]), "int64", (2, None), AS_GIVEN),
    "fixed-size list": (pa.array([[1, 2], [3, 4]], pa.list_(pa.float32(), 2)), "float32", (2,), AS_GIVEN),
    "null in a list of floats": (pa.array([[1.5, None]]), "float64", (2,), [[1.5, math.nan]]),
    "tensor": (tensors(), "int8", (2, 3), np.arange(12).reshape(2, 2, 3).tolist()),
    "permuted tensor": (
        tensors(permutation=[1, 0]),
        "int8",
        (3, 2),
        np.arange(12).reshape(2, 2, 3).swapaxes(1, 2).tolist(),
    ),
}


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("case", TYPES)
def test_types(case, size):
    values, type_name, shape, expected = TYPES[case]
    with part_size(size):
        manifest = converted(values)
    assert (manifest.features[0].type_name, manifest.features[0].shape) == (type_name, shape)
    np.testing.assert_equal(lists(manifest)["v"], values.to_pylist() if expected is AS_GIVEN else expected)


def test_a_struct_is_a_feature_for_each_leaf():
    rows = [{"a": 1, "b": {"c": "x"}, "d": [{"e": 1}, {"e": 2}]}, None]
    expected = {"v.a": [1, None], "v.b.c": ["x", None], "v.d.e": [[1, 2], None]}
    assert lists(converted(rows, select="v")) == expected


def test_a_hugging_face_array():
    field = pa.field("v", pa.list_(pa.list_(pa.float32())), metadata={"ARROW:extension:name": "datasets.Array2D"})
    pq.write_table(pa.table([[[[1, 2], [3, 4]]]], schema=pa.schema([field])), "t.parquet")
    assert convert("t.parquet").features[0].shape == (2, 2)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())), '(?s)a map.*drop="v"'),
        (pa.array([[1, 2], [3, None]]), '(?s)null inside a list.*dtype={"v": "float64"}'),
        (pa.array([["a", None]]), "(?s)null inside a list.*drop="),
        (pa.array([[[1], None]]), "(?s)list inside a list is null.*drop="),
        (pa.array([np.ones([1] * 17).tolist()]), "limit is 16"),
    ],
)
def test_what_cannot_be_kept_is_refused(values, message):
    with part_size(1), pytest.raises(SourceError, match=message):
        converted(values)
    assert list(lists(converted(values, drop="v"))) == ["k"]


def test_a_cast_turns_a_null_in_a_list_into_nan_but_rounds_no_integer_unasked():
    np.testing.assert_equal(lists(converted([[1, None]], dtype="v=float32"))["v"], [[1, math.nan]])
    with pytest.raises(SourceError):
        converted([[1, None]], dtype="v=int64")


@pytest.mark.parametrize(
    ("index", "expected", "ids"),
    [
        (pd.RangeIndex(2), {}, ()),
        (pd.Index([7, 3]), {}, ()),
        (pd.Index([7, 3], name="key"), {"key": [7, 3]}, ()),
        (pd.RangeIndex(10, 14, 2, name="key"), {"key": [10, 12]}, ()),
        (pd.Index(["p", "q"]), {"__index_level_0__": ["p", "q"]}, ("__index_level_0__",)),
    ],
)
def test_pandas_indexes(index, expected, ids):
    pd.DataFrame({"a": [1, 2]}, index=index).to_parquet("t.parquet")
    with part_size(1):
        manifest = convert("t.parquet")
    assert (lists(manifest), manifest.ids) == ({"a": [1, 2]} | expected, ids)


def test_a_range_index_that_no_longer_fits_its_rows_is_ignored():
    table = pa.Table.from_pandas(pd.DataFrame({"a": [1, 2, 3]}, index=pd.RangeIndex(3, name="key")))
    pq.write_table(table[1:], "t.parquet")
    assert lists(convert("t.parquet")) == {"a": [2, 3]}


@pytest.mark.parametrize("size", [1, 300, 1 << 20])
def test_parts_need_not_match_row_groups(size):
    rows = [list(range(n % 4)) for n in range(30)]
    with part_size(size):
        assert lists(converted(rows, {"row_group_size": 11})) == {"v": rows, "k": list(range(30))}


def test_int96_past_2262_does_not_wrap():
    manifest = converted([dt.datetime(9999, 1, 1)], {"use_deprecated_int96_timestamps": True})
    assert lists(manifest)["v"] == [np.datetime64("9999", "us").astype(np.int64)]


def test_page_checksums_are_verified():
    converted(["a needle"], {"write_page_checksum": True, "compression": "none", "write_statistics": False})
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes().replace(b"needle", b"noodle"))
    with pytest.raises(SourceError, match=r"t\.parquet is damaged"):
        convert("t.parquet")


def test_text_that_is_not_utf8_is_kept_as_binary():
    with part_size(1):
        assert lists(converted(pa.array([b"a", b"\xff"]).view(pa.string())))["v"] == [b"a", b"\xff"]


@pytest.mark.parametrize("values", [[1], ["a"], [[1]]], ids=str)
def test_damaged_column_metadata_is_an_error_and_no_abort(values):
    pq.write_table(pa.table({"v": values}), "t.parquet", store_schema=False)
    # The field is now required, which its column's level histogram contradicts.
    Path("t.parquet").write_bytes(Path("t.parquet").read_bytes().replace(b"\x02\x18\x01v", b"\0\x18\x01v", 1))
    with pytest.raises(SourceError, match="damaged"):
        convert("t.parquet")


@pytest.mark.parametrize("way", ["frame", "writer", "parquet", "feather"])
def test_pandas_periods_keep_their_unit(way):
    frequencies = {"Y": "Y", "M": "M", "D": "D", "m": "min", "quarter": "Q"}
    frame = pd.DataFrame({name: pd.period_range("2021-03-04", periods=3, freq=f) for name, f in frequencies.items()})
    if way == "frame":
        npy2tfrec.convert(frame, "out")
    elif way == "writer":
        with npy2tfrec.Writer("out") as writer:
            writer.write_batch(frame)
    else:  # A process that has not imported pandas does not know its types.
        getattr(frame, f"to_{way}")(f"t.{way}")
        assert run("convert", f"t.{way}", "-o", "out").returncode == 0
    manifest, found = npy2tfrec.read_manifest("out"), arrays("out")
    for unit in "YMDm":
        assert manifest.feature(unit).unit == unit
        assert np.array_equal(found[unit].view(f"M8[{unit}]"), frame[unit].dt.start_time.to_numpy())
    assert found["quarter"].tolist() == [204, 205, 206] and 'periods of "Q-DEC"' in notes(manifest)


def test_spark_vectors_are_dense():
    kind = pa.struct(
        [
            ("type", pa.int8()),
            ("size", pa.int32()),
            ("indices", pa.list_(pa.int32())),
            ("values", pa.list_(pa.float64())),
        ]
    )
    vectors = [(1, None, None, [1, 2, 3]), (0, 3, [0, 2], [7, 8]), None, (0, 3, [], [])]
    write({"v.parquet": {"v": pa.array(vectors, kind)}, "bad.parquet": {"v": pa.array([(0, 2, [2], [1])], kind)}})
    manifest = convert("v.parquet")
    assert lists(manifest) == {"v": [[1, 2, 3], [7, 0, 8], None, [0, 0, 0]]} and manifest.features[0].shape == (3,)
    assert "index beyond its size" in refusal("bad.parquet")


def test_wide_decimals_name_the_cast():
    write({"t.parquet": {"v": pa.array([0, 15], pa.decimal128(38, 18))}})
    assert "--dtype v=float64" in notes(convert("t.parquet"))
    manifest = convert("t.parquet", dtype="v=float64")
    assert lists(manifest) == {"v": [0, 15]} and not notes(manifest)


@pytest.mark.slow
@pytest.mark.parametrize("distinct", [False, True])
@pytest.mark.parametrize("options", [{}, {"split": "train=0.5,val=0.5", "ordered": True}])
def test_parquet_rows_that_are_far_larger_than_the_rest_get_parts_of_their_own(monkeypatch, distinct, options):
    monkeypatch.setattr("npy2tfrec._sources.scan.LARGEST_PIECE_BYTES", 1 << 20)
    texts = ["a"] * 60_000 + [f"{n * distinct:05d}" * 1000 for n in range(3000)]
    pq.write_table(pa.table({"text": texts}), "t.parquet")
    np.save("n.npy", np.arange(len(texts)))
    decoded, from_batches = [], pa.Table.from_batches

    class Table:
        def from_batches(found):
            decoded.append(sum(batch.nbytes for batch in found))
            return from_batches(found)

    with part_size(1 << 20), monkeypatch.context() as patch:
        patch.setattr(pa, "Table", Table)
        manifest = convert(["t.parquet", "n.npy"], **options)
    rows = [row for split in manifest.splits for row in zip(*lists(manifest, split).values(), strict=True)]
    assert rows == list(zip(texts, range(len(texts)), strict=True)) and max(decoded) < 5 << 20
