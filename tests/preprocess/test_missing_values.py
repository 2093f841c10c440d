"""No NaN, infinity or stand-in for a missing value reaches a model unasked."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import arrays, convert, lists, part_size, run, write

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, UsageError, batches

pytestmark = pytest.mark.filterwarnings("ignore")

WITH_A_GAP = {
    "empty cell": lambda: write({"t.csv": "x,y\n1,0\n,1\n3,0\n"}) or "t.csv",
    "stored NaN": lambda: {"x": np.array([1, np.nan, 3]), "y": np.array([0, 1, 0])},
    "in an array": lambda: {"x": np.array([[1], [np.nan], [3]], "float32"), "y": np.array([0, 1, 0])},
    "nullable integers": lambda: pd.DataFrame({"x": pd.array([1, None, 3], "Int8"), "y": [0, 1, 0]}),
}


@pytest.mark.parametrize("source", WITH_A_GAP.values(), ids=WITH_A_GAP)
@pytest.mark.parametrize("stats", [True, False])
def test_a_missing_number_is_refused_until_missing_says_what_it_becomes(source, stats, tf):
    manifest = convert(source(), label="y", stats=stats)
    for loader in (batches, npy2tfrec.load, npy2tfrec.parser):
        with pytest.raises(UsageError, match='(?s)"x".*one NaN stops a model learning.*missing="nan"'):
            loader(manifest)

    def x(missing):
        found = next(iter(batches(manifest, missing=missing, as_dict=True)))[0]
        return found["x"].ravel()

    assert np.array_equal(x("nan"), [1, np.nan, 3], equal_nan=True)
    assert x({"x": 0}).tolist() == x("mask").tolist() == [1, 0, 3]
    assert not stats or x("mean").tolist() == [1, 2, 3]
    assert np.isnan(npy2tfrec.rows(manifest)[1]["x"]).all()


def test_only_what_is_loaded_counts():
    write({"t.csv": "key,a,b,text\n1,1,,\n,2,3,w\n"})
    manifest = convert("t.csv", id="key")
    a, text = next(iter(batches(manifest, features=["a", "text"])))
    assert a.tolist() == [1, 2] and text.tolist() == [b"", b"w"]
    with pytest.raises(UsageError, match='"b"'):
        batches(manifest, missing={"a": 0})


@pytest.mark.parametrize("options", [{}, {"missing": "mean"}, {"missing": "mask"}, {"encode": True}], ids=str)
@pytest.mark.parametrize(("column", "value"), [("y", np.nan), ("y", np.inf), ("x", -np.inf)])
def test_infinity_and_a_label_that_is_nan_are_refused_whatever_fills_the_inputs(options, column, value):
    sources = {"x": np.array([1.5, 2, 3]), "y": np.array([1.5, 2, 3])}
    sources[column][1] = value
    manifest = convert(sources, label="y")
    with pytest.raises(UsageError, match=f'"{column}" has 1 (NaN|infinite) value') as refusal:
        batches(manifest, **options)
    advised = {"allow": "not-finite"} if "missing" in options else {"missing": "nan"}
    assert '{}="{}"'.format(*next(iter(advised.items()))) in refusal.value.hint
    x, y = next(iter(batches(manifest, **options, **advised)))
    assert not np.isfinite({"x": x, "y": y}[column]).all()


def test_negative_weights_are_refused():
    manifest = convert({"x": np.ones(2), "y": np.arange(2), "w": np.array([1.0, -999])}, label="y")
    with pytest.raises(UsageError, match='(?s)"w" has negative values.*allow="negative-weights"'):
        batches(manifest, sample_weight="w")
    assert next(iter(batches(manifest, sample_weight="w", allow="negative-weights")))[2].tolist() == [1, -999]


@pytest.mark.parametrize(
    ("token", "cells", "expected"),
    [
        ("-200", ["2,5", "-200,0", "-200", "-200,01"], [2.5, None, None, -200.01]),
        ("-200", ["2.5", "-2e2", "-200.000", "200"], [2.5, None, None, 200]),
        ("-9999.0", ["7", "-9999", "8", "9"], [7, None, 8, 9]),
        ("0.5", ["0", "1", "2", "3"], [0, 1, 2, 3]),
        ("9007199254740993", ["9007199254740992", "+9007199254740993", "1", "2"], [2**53, None, 1, 2]),
    ],
)
def test_a_null_that_is_a_number_matches_by_value(token, cells, expected):
    write({"t.csv": "k;v\n" + "".join(f"1;{cell}\n" for cell in cells)})
    assert lists(convert("t.csv", null=token))["v"] == expected


def packed(values, **attributes):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("t", data=values).attrs.update(attributes)


@pytest.mark.parametrize("is_open", [False, True])
def test_packed_hdf5_values_are_unpacked_and_fill_values_stay_out_of_the_mean(is_open):
    packed(np.array([[100, -32767], [300, 500]], "int16"), scale_factor=0.01, add_offset=273.0, _FillValue=-32767)
    with h5py.File("a.h5") as file:
        manifest = convert({"t": file["t"]} if is_open else "a.h5")
    assert np.allclose(arrays(manifest)["t"], [[274, np.nan], [276, 278]], equal_nan=True)
    assert manifest.training["t"]["mean"] == pytest.approx([275, 278])


def test_hdf5_fill_values_alone_are_gaps():
    packed(np.array([2**60 + 1, -1, 3]), missing_value=-1)
    assert lists(convert("a.h5"))["t"] == [2**60 + 1, None, 3]
    packed(np.array([1, 9.96921e36], "float32"), _FillValue=9.96921e36)
    assert np.array_equal(arrays(convert("a.h5"))["t"], [1, np.nan], equal_nan=True)
    packed(np.array([1, -2], "int8"), _Unsigned="true")
    assert lists(convert("a.h5"))["t"] == [1, 254]


def test_the_label_minus_one_of_hugging_face_is_no_class():
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"x": datasets.Value("int8"), "y": datasets.ClassLabel(names=["no", "yes"])})
    rows = datasets.Dataset.from_dict({"x": [1, 2, 3], "y": [1, -1, 0]}, features)
    rows.to_parquet("t.parquet")
    rows.save_to_disk("saved")
    for source in (rows, "t.parquet", "saved"):
        manifest = convert(source, label="y")
        assert manifest.class_weights() == {0: 1, 1: 1}
        assert manifest.class_names() == [0, 1] and manifest.vocabulary("y") == ["no", "yes"]
        assert lists(manifest)["y"] == [1, None, 0]
        with pytest.raises(DatasetError, match="1 missing value"):
            batches(manifest)


@pytest.mark.parametrize("values", ["1.5 true", "true 1.5", "1.5 1e400", "-1e400 2", "[1.5] [true]", "[1e400] [1]"])
def test_json_values_that_a_float_would_change_are_refused(values):
    write({"t.jsonl": "".join(f'{{"k": 1, "v": {value}}}\n' for value in values.split())})
    with pytest.raises(SourceError, match='drop="v"'):
        convert("t.jsonl")
    assert lists(convert("t.jsonl", drop="v")) == {"k": [1, 1]}


@pytest.mark.parametrize("form", ["parquet", "npz", "jsonl", "frame", "rows", "dataset", "csv and parquet"])
def test_null_tokens_apply_to_every_source(form):
    table = pd.DataFrame(
        {"n": [1] * 3000 + [-200], "v": [-200.0] + [0.5] * 3000, "t": ["a", "-200", "b"] + ["a"] * 2998}
    )
    table.to_parquet("t.parquet")
    table.to_json("t.jsonl", orient="records", lines=True)
    np.savez("t.npz", n=table["n"], v=table["v"], t=table["t"].to_numpy(str))
    table[:2].to_csv("first.csv", index=False)
    table[2:].to_parquet("second.parquet", index=False)
    others = {"frame": table, "rows": iter(table.to_dict("records")), "dataset": convert(table)}
    others["csv and parquet"] = ["first.csv", "second.parquet"]
    with part_size(20_000):
        manifest = convert(others.get(form, f"t.{form}"), null="-200")
    found = npy2tfrec.rows(manifest).to_pandas()
    assert {name: np.flatnonzero(found[name].isna()).tolist() for name in found} == {"n": [3000], "v": [0], "t": [1]}
    assert manifest.training["v"]["mean"] == 0.5


def test_null_tokens_apply_inside_arrays():
    write({"t.csv": 'x\n"[1.5,-200]"\n"[2,3]"\n', "x.npy": np.array([[1.5, -200], [2, 3]]), "i.npy": [[1, -200]]})
    for manifest in (convert("t.csv", array="x", null="-200"), convert("x.npy", null="-200")):
        np.testing.assert_equal(arrays(manifest)["x"], [[1.5, np.nan], [2, 3]])
    np.testing.assert_equal(arrays(convert({"x": [np.inf, -np.inf]}, null=["inf", "-inf"]))["x"], [np.nan] * 2)
    with pytest.raises(SourceError, match="float64"):
        convert("i.npy", null="-200")
    np.testing.assert_equal(arrays(convert("i.npy", null="-200", dtype={"i": "float64"}))["i"], [[1, np.nan]])


@pytest.mark.parametrize("missing", [None, "mean", "mask"])
def test_a_complex_nan_is_refused(missing):
    manifest = convert({"z": np.array([1j, np.nan])})
    with pytest.raises(UsageError, match='missing="nan"'):
        batches(manifest, missing=missing)
    assert np.isnan(next(iter(batches(manifest, missing="nan")))[1])


@pytest.mark.parametrize("width", [2, 12])
def test_the_load_line_never_makes_an_input_of_a_label_with_gaps(width, tf):
    pd.DataFrame(np.eye(4, width)).add_prefix("v").assign(y=[1, None, 3, 4]).to_csv("t.csv", index=False)
    line = run("convert", "t.csv", "--label", "y", "-o", "t").stdout.partition("Load it with: ")[2]
    assert eval(line, {"npy2tfrec": npy2tfrec}).element_spec.shape[1] == width


def test_true_among_floats_is_refused_however_far_apart_they_are():
    write({"d/1.jsonl": '{"a": 1.5}\n', "d/2.jsonl": '{"a": true}\n'})
    for source in (lambda: "d", lambda: iter([{"a": 1.5}, {"a": True}])):
        with pytest.raises(SourceError, match="float64"):
            convert(source())
        assert lists(convert(source(), dtype={"a": "float64"})) == {"a": [1.5, 1.0]}


def packed_file(**attributes):
    with h5py.File("p.h5", "w") as file:
        file.create_dataset("v", data=np.array([[100, -32767]], "int16")).attrs.update(attributes)
    return "p.h5"


def test_hdf5_attributes_are_applied_when_they_are_text_and_refused_when_they_are_several():
    np.testing.assert_equal(
        arrays(convert(packed_file(scale_factor="0.5", missing_value="-32767")))["v"], [[50, np.nan]]
    )
    with pytest.raises(SourceError, match="scale_factor is not one number"):
        convert(packed_file(scale_factor=[0.1, 0.01]))


def test_unpacked_hdf5_values_are_not_appended_to_packed_ones():
    path = Path(npy2tfrec.convert(packed_file(scale_factor=2.0), "data").path)
    assert npy2tfrec.convert("p.h5", "data", append=True).splits["train"].rows == 2
    path.write_text(path.read_text().replace(', "unpacked": true', ""))  # So an earlier release wrote it.
    with pytest.raises(SourceError, match="Convert all the files again"):
        npy2tfrec.convert("p.h5", "data", append=True)
