"""Choosing, packing and casting columns."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import arrays, convert, lists, same_bits

from npy2tfrec import SourceError, UsageError

TABLE = pa.table({"a1": [1, 2], "a2": [3.5, 4], "a*": [5, 6], "b,c": [True, False], "t": ["x", "y"], "y": [0, 1]})


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"select": "t,a1", "label": "y"}, ["a1", "t", "y"]),
        ({"select": "a?"}, ["a1", "a2", "a*"]),
        ({"select": ["a*", "b,c"]}, ["a*", "b,c"]),
        ({"drop": "a[12]", "id": "t"}, ["a*", "b,c", "t", "y"]),
        ({"pack": "x", "label": "y"}, ["x", "t", "y"]),
        ({"pack": ["p=a2,a1", "q"], "id": "y"}, ["p", "q", "t", "y"]),
    ],
)
def test_which_features_are_stored(options, kept):
    assert list(lists(convert(TABLE, **options))) == kept


def test_a_pack_keeps_column_order_and_promotes_without_loss():
    manifest = convert(TABLE, pack={"x": ["b,c", "a2", "a1"]})
    assert manifest.feature("x").members == ("a1", "a2", "b,c")
    assert same_bits(arrays(manifest)["x"], [[1, 3.5, 1], [2, 4, 0]])
    assert convert({"a": np.int8([-1]), "b": np.uint8([255])}, pack="x").feature("x").dtype == "int16"
    with pytest.raises(SourceError, match="cannot hold 9007199254740993 exactly"):
        convert(pa.table({"a": [2**53 + 1], "b": [0.5]}), pack="x")
    with pytest.raises(SourceError, match=r'(?si)row 1, column "a".*dtype={"x": "float32"}'):
        convert(pa.table({"a": [1, None]}), pack="x", dtype="x=int8")


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.0, -128.0], "int8", np.int8([1, -128])),
        ([0.1, np.inf], "float32", np.float32([0.1, np.inf])),
        (np.uint64([2**63 - 1]), "int64", np.int64([2**63 - 1])),
        ([0, 1], "bool", [False, True]),
        ([2**53 + 1], "float64", [2.0**53]),
        (np.longdouble([1.5]), "float64", [1.5]),
    ],
)
def test_casts(values, dtype, expected):
    assert same_bits(arrays(convert(np.asarray(values), dtype={"x": dtype}))["x"], expected)


@pytest.mark.parametrize(
    ("values", "dtype", "message"),
    [
        ([1, 300], "int8", r'300 does not fit int8 \(-128 to 127\).*dtype={"x": "int16"}'),
        ([1, -1], "uint64", "-1 does not fit uint64"),
        (np.uint64([1, 2**63]), "int64", "does not fit int64"),
        ([1, 2.0**63], "int64", "does not fit int64"),
        ([1, 1.5], "int32", "1.5 is not a whole number"),
        ([1, np.nan], "int32", "nan is not a whole number"),
        ([1, 1e39], "float32", "too large for float32"),
        ([1, 70_000], "float16", "too large for float16"),
        ([1, 2], "bool", "does not fit bool"),
        ([1, 1j], "float64", "not a real number"),
    ],
)
def test_a_cast_that_would_change_a_value_names_its_row(values, dtype, message):
    with pytest.raises(SourceError, match=f"(?si)row 1.*{message}"):
        convert(np.asarray(values), dtype={"x": dtype})


def test_float32_casts_every_float64_and_nothing_else():
    manifest = convert(
        {"a": np.ones((2, 2)), "b": np.ones(2), "n": np.int64([0, 1]), "h": np.float16([1, 2])}, float32=True
    )
    assert [feature.dtype for feature in manifest.features] == ["float32", "float32", "int64", "float16"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": "Y"}, 'Did you mean "y"'),
        ({"drop": "z*"}, 'no column "z'),
        ({"drop": ["a?", "b,c", "t", "y"]}, "No column is left"),
        ({"label": "y", "drop": "y"}, "only one of"),
        ({"dtype": "a1=int7"}, 'no type "int7"'),
        ({"pack": "t=a1,a2"}, 'stored as "t"'),
        ({"shard_mb": 0}, "above 0"),
        ({"pack": True}, "give a name"),
        ({"select": []}, "give a name"),
        ({"split": 0.2}, "name the splits"),
        ({"shardmb": 1}, 'Did you mean "shard_mb"'),
        ({"one_hot": "y"}, "not an array"),
    ],
)
def test_wrong_calls(options, message):
    with pytest.raises(UsageError, match=message):
        convert(TABLE, **options)


def test_ip_addresses_stay_text():
    Path("t.csv").write_text("ip,n\n192.168.100.200,1\n10.100.101.102,2\n")
    assert lists(convert("t.csv"))["ip"] == ["192.168.100.200", "10.100.101.102"]
