"""Files that other people wrote, against their own answers or what NumPy and Arrow read."""

import csv
import json
from decimal import Decimal

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import arrays, convert, lists, plain, same_bits

from npy2tfrec import SourceError

REFUSED = {
    "list_columns.parquet",
    "incorrect_map_schema.parquet",
    "column_chunk_key_value_metadata.parquet",
    "data_float64_scalar_corder.npy",
    "unicode_surrogate.npy",
    "unicode_surrogate-pair.npy",
}
# Maps, and nulls inside lists.
DROPPED = {
    "map_no_value.parquet": "my_map",
    "nested_lists.snappy.parquet": "a",
    "nested_maps.snappy.parquet": "a",
    "repeated_no_annotation.parquet": "*.kind",
    "nonnullable.impala.parquet": "Int_Map,int_map_array,nested_Struct.G",
    "nullable.impala.parquet": "int_array,int_array_Array,int_map,int_Map_Array,nested_struct.[bCg]*",
}


def test_csv_facts(samples):
    for name, expected in json.loads((samples / "csv/expected.json").read_text())["files"].items():
        table = lists(convert(samples / "csv" / name, null=[token for token in expected["missing_tokens"] if token]))
        assert list(table) == expected["column_names"], name
        for facts in expected["facts"]:
            values = [value for value in table[facts["name"]] if value is not None]
            assert (len(table[facts["name"]]), len(values)) == (expected["rows"], expected["rows"] - facts["missing"])
            if "distinct" in facts:
                assert len(set(values)) == facts["distinct"]
            if values and isinstance(values[0], str):
                assert len("".join(values).encode()) == facts["utf8_bytes"]
            elif values and "sum" in facts:
                assert (min(values), max(values)) == (facts["min"], facts["max"])
                assert sum(values) == pytest.approx(facts["sum"])


def as_text(table):
    return [["" if value is None else str(value) for value in row] for row in zip(*table.values(), strict=True)]


def test_csv_spectrum(samples):
    for path in (samples / "csv/csv-spectrum/csvs").iterdir():
        expected = json.loads((path.parents[1] / "json" / f"{path.stem}.json").read_text())
        table = lists(convert(path))
        assert [dict(zip(table, row, strict=True)) for row in as_text(table)] == expected, path.name


def test_parquet_against_its_own_answers(samples):
    for path in (samples / "parquet/expect").iterdir():
        table = lists(convert(path.parents[1] / path.name.replace("_expect.csv", ".parquet")))
        assert as_text(table) == list(csv.reader(path.read_text().splitlines()))[1:], path.name


def leaf(value, path):
    if isinstance(value, list):
        return [leaf(item, path) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return leaf(value[path[0]], path[1:]) if isinstance(value, dict) else value


@pytest.mark.slow
def test_parquet_against_arrow(samples):
    for path in sorted((samples / "parquet").glob("*.parquet")):
        if path.name in REFUSED or path.name == "int96_from_spark.parquet":
            continue
        manifest = convert(path, drop=DROPPED.get(path.name, ()), stats=False)
        table, found = pq.read_table(path), lists(manifest)
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        for feature in manifest.features:
            name = next(n for n in table.column_names if f"{feature.name}.".startswith(f"{n}."))
            column = table[name].cast(pa.int64()) if feature.time else table[name]
            expected = leaf(column.to_pylist(), feature.name[len(name) + 1 :].split("."))
            assert repr(found[feature.name]) == repr(expected), (path.name, feature.name)


def test_int96_from_spark(samples):
    expected = [1704141296123456, 1704070800000000, 253402225200000000, 1735599600000000, None, 9089380393200000000]
    # Arrow reads Spark's last value as another time in every unit, so the file is refused rather than changed.
    with pytest.raises(SourceError, match='"a" cannot be stored: its INT96 timestamps do not fit 64 bits'):
        convert(samples / "parquet/int96_from_spark.parquet")

    # That value alone is the reason: the others come back from an INT96 column.
    table = pa.table({"a": pa.array(expected[:-1], pa.timestamp("us"))})
    pq.write_table(table, "others.parquet", use_deprecated_int96_timestamps=True)
    assert lists(convert("others.parquet")) == {"a": expected[:-1]}


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_numpy_files(samples):
    for path in (path for path in (samples / "npy").glob("*/*") if path.name not in {*REFUSED, "sparse_csr.npz"}):
        loaded = np.load(path)
        names = list(loaded) if path.suffix == ".npz" else loaded.dtype.names
        for name in names or [path.stem]:
            expected, manifest = loaded[name] if names else loaded, convert(path, select=name)
            if expected.dtype.kind == "U":
                assert lists(manifest)[name] == expected.tolist()
            else:
                assert same_bits(arrays(manifest)[name], expected), path.name


@pytest.mark.parametrize("name", sorted(REFUSED | set(DROPPED) - {"repeated_no_annotation.parquet"}))
def test_refusals(samples, name):
    with pytest.raises(SourceError):
        convert(next(samples.rglob(name)))


def test_missing_text_in_a_list_of_objects_is_empty(samples):
    table = lists(convert(samples / "parquet/repeated_no_annotation.parquet"))
    assert table["phoneNumbers.phone.kind"][3:] == [[""], ["home"], ["home", "", "mobile"]]


def test_arrow_files(samples):
    for name, facts in json.loads((samples / "arrow/expected.json").read_text()).items():
        if facts["reader"] != "pyarrow":
            continue
        path, casts = samples / "arrow" / name, {}
        if name == "generated_nested.arrow_file":
            with pytest.raises(SourceError, match='null inside a list.*\n.*dtype={"list_nullable": "float64"}'):
                convert(path)
            casts = {"*list_nullable": "float64"}
        table = (pa.ipc.open_file if facts["format"] == "file" else pa.ipc.open_stream)(str(path)).read_all()
        assert (len(table), table.column_names) == (facts["rows"], list(facts["columns"]))
        assert sum(column.null_count for column in table.columns) == facts["nulls"]
        expected = table.flatten().to_pydict()
        for column in (column for column in expected if casts and column.endswith("list_nullable")):
            expected[column] = [row and [np.nan if n is None else float(n) for n in row] for row in expected[column]]
        found = lists(convert(path.parent if "/" in name else path, dtype=casts, stats=False))
        assert list(found) == list(expected), name
        for column, values in expected.items():
            assert repr(found[column]) == repr(values), (name, column)


def hdf5_leaves(name, values):
    if not values.dtype.names:
        return {name: values}
    return {k: v for field in values.dtype.names for k, v in hdf5_leaves(f"{name}.{field}", values[field]).items()}


@pytest.mark.slow
def test_hdf5_files(samples):
    for name, facts in json.loads((samples / "hdf5/expected.json").read_text()).items():
        path = samples / "hdf5" / name
        if len({own["shape"][0] for own in facts["datasets"].values()}) > 1:
            with pytest.raises(SourceError, match=r"\] has \d+ rows.*\n.*select="):
                convert(path)
        else:
            assert [feature.name for feature in convert(path).features] == list(facts["datasets"])
        for key, own in facts["datasets"].items():
            manifest = convert(path, select=key)
            with h5py.File(path) as file:
                expected = hdf5_leaves(key, file[key][:])
            found = arrays(manifest)
            assert list(found) == list(expected) and manifest.splits["train"].rows == own["shape"][0]
            for column, values in expected.items():
                if values.dtype.kind in "OS":
                    assert plain(found[column], False) == plain(values, False), (name, column)
                else:
                    assert same_bits(found[column], values), (name, column)
            if "sum" in own:
                assert list(found[key].shape) == own["shape"]
                assert found[key].sum(dtype=float) == pytest.approx(own["sum"])
