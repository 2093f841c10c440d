"""Inputs that a careless reading turns into a dataset of wrong values. Advice is tested by following it."""

import datetime as dt
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from support import arrays, convert, folder_of, lists, part_size, same_bits, write

import npy2tfrec
from npy2tfrec import Npy2TfrecError, UsageError, batches


def by_split(manifest):
    return {split: lists(manifest, split) for split in manifest.splits}


def notes(manifest):
    return " ".join(manifest.runs[-1]["notes"])


def refusal(sources, **options):
    with pytest.raises(Npy2TfrecError) as caught:
        convert(sources, **options)
    return str(caught.value)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.sampled_from(["good"] * 4 + ["empty", "bad"])] * 2), min_size=1, max_size=12),
    st.sampled_from([1, 200, 1 << 20]),
    st.sampled_from([{}, {"split": "a=0.5,b=0.5", "stratify": "z"}]),
)
def test_rows_side_by_side_keep_their_partners(kinds, size, options):
    kinds = [("good", "good"), *kinds, ("good", "good")]
    for side, (name, header) in enumerate((("x.csv", "a,b"), ("y.csv", "p,q"))):
        lines = [{"good": f"{n},{n}", "empty": ",", "bad": f"{n},{n},{n}"}[kind[side]] for n, kind in enumerate(kinds)]
        write({name: "\n".join([header, *lines]) + "\n\n"})
    write({"n.npy": np.arange(len(kinds)), "z.npy": np.zeros(len(kinds), int)})
    with part_size(size):
        manifest = convert(["x.csv", "y.csv", "n.npy", "z.npy"], on_error="skip", skip_footer=0, **options)
    rows = sorted(row for own in by_split(manifest).values() for row in zip(own["n"], own["a"], own["p"], strict=True))
    kept = [(n, *(n if side == "good" else None for side in kind)) for n, kind in enumerate(kinds) if "bad" not in kind]
    assert rows == kept and manifest.runs[0]["rejected_rows"] == sum(kind.count("bad") for kind in kinds)


def test_a_row_that_is_empty_in_every_source_is_left_out():
    write({"x.csv": "a,b\n1,1\n,\n,\n4,4\n", "y.csv": "p,q\n1,1\n,\n3,3\n4,4\n,\n"})
    manifest = convert(["x.csv", "y.csv"], pack="v=a,b")
    assert lists(manifest) == {"v": [[1, 1], [None, None], [4, 4]], "p": [1, 3, 4], "q": [1, 3, 4]}
    assert "Left out 1 empty row" in notes(manifest)


def test_empty_rows_without_partners_are_litter_unless_that_is_ambiguous():
    write({"x.csv": "a,b\n,\n1,1\n\n2,2\n,\n", "n.npy": [1, 2], "y.csv": "p,q\n1,1\n2,2\n,\n"})
    assert lists(convert(["x.csv", "n.npy"])) == {"a": [1, 2], "b": [1, 2], "n": [1, 2]}
    assert "x.csv, line 2 and y.csv, line 4" in refusal(["x.csv", "y.csv"])


def test_windows_do_not_span_a_rejected_row():
    write({"t.csv": "n,m\n0,0\n1,1\n2,2\n3\n4,4\n5,5\n6,6\n"})
    with part_size(100):
        x, y = next(iter(batches(convert("t.csv", label="n", on_error="skip"), window=2, features="m")))
    assert (x.tolist(), y.tolist()) == ([[0, 1], [4, 5]], [2, 6])


@pytest.mark.parametrize(
    ("marker", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v2.metadata.json", "Iceberg"), (".hoodie/x.commit", "Hudi")],
)
@pytest.mark.parametrize("source", ["table", "table/data", "table/**/*.parquet"])
def test_a_table_format_is_refused_by_name(marker, name, source):
    write({f"table/{marker}": "{}", "table/data/k=1/old.parquet": {"v": [1]}, "table/data/k=1/new.parquet": {"v": [2]}})
    assert name in refusal(source)
    assert name in refusal(["table/data/k=1/old.parquet", "table/data/k=1/new.parquet"])


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (("train.csv", "test.csv"), ("train", "test")),
        (("cells_train.tsv", "cells_test.tsv"), ("train", "test")),
        (("train-00000-of-00001.parquet", "validation-00000-of-00001.parquet"), ("train", "validation")),
        (("TrainData.csv", "adultTest.csv"), ("train", "test")),
        (("training.csv", "evalset.csv"), ("train", "eval")),
        (("TRAIN/a.csv", "Val/a.csv"), ("train", "val")),
        (("test_run/train.csv", "test_run/dev.csv"), ("train", "dev")),
        (("train/k=1/0.parquet", "test/k=1/0.parquet"), ("train", "test")),
    ],
)
@pytest.mark.parametrize("source", ["d", "d/**/*.*"])
def test_files_named_for_splits_become_those_splits(names, splits, source):
    write({f"d/{name}": {"a": [n]} if name.endswith("parquet") else f"a\n{n}\n" for n, name in enumerate(names)})
    assert {split: own["a"] for split, own in by_split(convert(source)).items()} == {splits[0]: [0], splits[1]: [1]}
    assert sorted(lists(convert(source, split="train"))["a"]) == [0, 1]


def test_names_that_only_resemble_splits_stay_one_split():
    write({f"d/{name}.csv": "a\n1\n" for name in ("latest", "contest", "train_1", "train_2", "interval")})
    assert list(convert("d").splits) == ["train"]


def test_a_file_outside_the_named_splits_is_asked_about():
    write({f"d/{name}.csv": "a\n1\n" for name in ("train", "test", "extra")})
    assert re.search('extra.csv.*split="train"', refusal("d"), re.DOTALL)
    assert convert("d", allow="declared-splits").splits["train"].rows == 3


def test_folders_of_splits_go_side_by_side():
    write({"x/train.npy": [1, 2], "x/test.npy": [3], "y/train.npy": [4, 5], "y/test.npy": [6]})
    assert by_split(convert(["x", "y"])) == {"test": {"x": [3], "y": [6]}, "train": {"x": [1, 2], "y": [4, 5]}}
    write({"z/train.npy": [4], "z/test.npy": [5, 6], "w/train.npy": [4, 5], "w/dev.npy": [6]})
    assert "has 1 row, but" in refusal(["x", "z"]) and "the same splits" in refusal(["x", "w"])


def test_held_out_rows_are_not_merged_unasked():
    write({f"{name}.csv": "a\n1\n" for name in ("d/train_val", "d/test", "h/set=train/0", "h/set=test/0")})
    assert 'd/test.csv is named for the split "test"' in refusal("d")
    assert (
        by_split(convert("h"))
        == by_split(convert("h", split_column="set"))
        == {"test": {"a": [1]}, "train": {"a": [1]}}
    )


@pytest.mark.parametrize(
    "names", [[f"{f}_{s}" for f in "xy" for s in ("train", "test")], [f"{p}/{f}" for f in "xy" for p in ("ann", "bo")]]
)
def test_the_advice_for_features_takes_all_their_files(names):
    write({f"d/{name}.npy": [n % 2] for n, name in enumerate(names)})
    found = by_split(convert(json.loads(re.search(r"Side by side: (.*)\. End", refusal("d"))[1])))
    assert sorted(row for own in found.values() for row in zip(own["x"], own["y"], strict=True)) == [(0, 0), (1, 1)]


def test_a_few_rows_that_count_up_are_not_totals():
    write({"t.csv": "a,b\n0,0\n1,10\n2,20\n3,30\n"})
    assert lists(convert("t.csv"))["a"] == [0, 1, 2, 3]


def test_losing_most_windows_to_other_splits_gets_a_warning():
    manifest = convert({"n": np.arange(40), "s": np.array(["train", "val"] * 17 + ["train"] * 6)}, split_column="s")
    with pytest.warns(UserWarning, match="4 windows, not 21"):
        assert next(iter(batches(manifest, window=3)))[0].tolist() == [34, 35, 36]


@pytest.mark.parametrize(
    "names", [("images", "masks"), ("x", "y"), ("clean", "noisy"), ("decoder", "marks"), ("img/0", "seg/0")]
)
def test_arrays_in_a_folder_that_may_be_features_are_asked_about(names):
    write({f"my d/{name}.npy": [n, n] for n, name in enumerate(names)})
    side_by_side, end_to_end = re.search(r"Side by side: (.*)\. End to end: (.*})\.", refusal("my d")).groups()
    assert list(lists(convert(json.loads(side_by_side))).values()) == [[0, 0], [1, 1]]
    assert list(lists(convert(json.loads(end_to_end))).values()) == [[0, 0, 1, 1]]


@pytest.mark.parametrize("names", [("a", "b"), ("part_a", "part_b"), ("feb", "jan"), ("x1", "x2"), ("1/x", "2/x")])
def test_arrays_that_are_named_as_a_series_go_end_to_end(names):
    write({f"d/{name}.npy": [n, n] for n, name in enumerate(names)})
    assert lists(convert("d")) == {"d": [0, 0, 1, 1]}


def test_an_id_pattern_may_have_wildcards():
    write({"d/cat/a.npy": 1, "d/cat/b.npy": 2, "d/dog/c.npy": 3})
    assert lists(convert("x=d/*/{id}.npy")) == lists(convert("x=**/{id}.npy")) == {"x": [1, 2, 3], "id": [*"abc"]}
    write({"d/dog/a.npy": 4})
    assert lists(convert("x=d/*/{id}.npy"))["id"] == ["cat/a", "cat/b", "dog/a", "dog/c"]


def test_parts_without_a_header_name_the_flag_that_reads_them():
    write({"d/part-0.csv": "red,apple\ngreen,pear\n", "d/part-1.csv": "black,fig\n"})
    assert "header=False" in refusal("d")
    assert lists(convert("d", header=False))["c1"] == ["apple", "pear", "fig"]


def test_a_later_file_inherits_the_layout_only_if_it_has_it():
    write({"a.csv": "Title\nk;v\n1;2\n", "b.csv": "Title\nk;v\n3;4\n", "c.csv": "k,v\n5,6\n"})
    npy2tfrec.convert("a.csv", "data", delimiter=";", skip_rows=1, header=True)
    assert "--skip-rows" in notes(npy2tfrec.convert("b.csv", "data", append=True))
    assert lists(npy2tfrec.convert("c.csv", "data", append=True)) == {"k": [1, 3, 5], "v": [2, 4, 6]}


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


def test_a_field_named_like_a_python_2_integer_keeps_its_name():
    write({"t.npy": np.ones(1, [("engine (2L)", int), ("it's 3L)", int)])})
    assert list(lists(convert("t.npy"))) == ["engine (2L)", "it's 3L)"]


@pytest.mark.parametrize("size", [300, 900, 2000])
def test_a_list_that_grows_late_beside_an_array(size):
    tokens = [[1, 2]] * 30 + [[1, 2, 3]] * 10
    pq.write_table(pa.table({"tokens": tokens}), "t.parquet", row_group_size=20)
    write({"x.npy": np.ones((40, 20))})
    with part_size(size):
        assert lists(convert(["x.npy", "t.parquet"]))["tokens"] == tokens


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("size", [100, 1 << 20])
def test_sparse_matrices_come_as_dense_rows(layout, size):
    matrix = scipy.sparse.random(50, 7, 0.2, layout, "float32", np.random.default_rng(0))
    scipy.sparse.save_npz("m.npz", matrix)
    with part_size(size):
        assert same_bits(arrays(convert("m.npz"))["m"], matrix.toarray())
    write({"y.npy": np.arange(50)})
    assert convert(["m.npz", "y.npy"], label="y").inputs == ("m",)
    scipy.sparse.save_npz("other.npz", matrix.tobsr())
    assert "tocsr()" in refusal("other.npz")


def objects(*values):
    return pd.DataFrame({"v": pd.Series(list(values), dtype=object)})


MICROS = 1_704_067_200_000_000
IN_MEMORY = {
    "masked cells": (objects(*np.ma.masked_equal([[1.0, -9], [3, 4]], -9)), [[1, np.nan], [3, 4]]),
    "masked matrices": (objects(np.ma.masked_equal([[1.0, -9]], -9)), [[[1, np.nan]]]),
    "a date, then a time": (objects(dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 0, 0, 1)), [MICROS, MICROS + 10**6]),
    "the same in lists": ({"v": [[dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 0, 0, 1)]]}, [[MICROS, MICROS + 10**6]]),
    "nanoseconds": (
        objects(dt.datetime(2024, 1, 1), pd.Timestamp(MICROS * 1000 + 1)),
        [MICROS * 1000, MICROS * 1000 + 1],
    ),
    "matrices": (objects(np.eye(2), np.ones((2, 2))), [[[1, 0], [0, 1]], [[1, 1], [1, 1]]]),
    "sparse columns": (pd.get_dummies(pd.Series(["v", "w"]), sparse=True), [True, False]),
    "an extension array": ({"v": pd.array(["cat", None], "string[pyarrow]")}, ["cat", None]),
    "categories": ({"v": pd.Categorical(["cat", "dog"])}, ["cat", "dog"]),
    "a Polars column": ({"v": pl.Series([0, 1])}, [0, 1]),
    "a Polars table": (pl.DataFrame({"v": ["a", None], "w": [1, 2]}), ["a", None]),
}


@pytest.mark.parametrize("case", IN_MEMORY)
def test_values_in_memory(case):
    source, expected = IN_MEMORY[case]
    np.testing.assert_equal(lists(convert(source))["v"], expected)


def test_times_with_and_without_a_zone_do_not_mix():
    assert "zone" in refusal(objects(dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc)))


def test_a_list_of_text_says_how_to_pass_values():
    with pytest.raises(UsageError, match=r"taken for paths.*\n.*np.array"):
        convert({"y": ["A cat.", "dog"]})
    assert lists(convert({"y": np.array(["cat", "dog"])})) == {"y": ["cat", "dog"]}


@pytest.mark.parametrize("options", [{"drop": "odd"}, {"drop": "o*"}, {"select": "n"}])
def test_a_column_that_cannot_be_converted_can_be_left_out(options):
    frame = pd.DataFrame({"n": [1, 2], "odd": [object(), 1]})
    assert 'drop="odd"' in refusal(frame)
    assert lists(convert(frame, **options)) == {"n": [1, 2]}


def test_arrays_reach_the_encoder_without_a_copy(monkeypatch):
    from npy2tfrec._codec.encoding import Encoder

    x, shared, encode = np.ones((10, 3, 2), "float32"), [], Encoder.encode

    def spy(self, columns, rows):
        shared.append(np.shares_memory(columns["x"].values, x))
        return encode(self, columns, rows)

    monkeypatch.setattr(Encoder, "encode", spy)
    convert(x)
    assert shared == [True]


def test_rejects_name_the_file_that_had_them():
    write({"x.csv": "a,b\n1,1\n2\n3,3\n", "n.npy": [1, 2, 3]})
    manifest = convert(["x.csv", "n.npy"], on_error="skip")
    assert json.loads((folder_of(manifest) / "rejects.jsonl").read_text())["line"] == 3
    assert lists(manifest)["n"] == [1, 3]
