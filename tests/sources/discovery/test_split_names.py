"""Files and folders that are named for splits become those splits."""

import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import by_split, convert, lists, refusal, write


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


def test_hive_folders_name_splits_even_if_their_files_hold_the_column_too():
    for split, value in (("train", 1), ("test", 2)):
        Path(f"d/set={split}").mkdir(parents=True)
        pq.write_table(pa.table({"a": [value], "set": [split]}), f"d/set={split}/0.parquet")
    manifest = convert("d")
    assert {split: lists(manifest, split)["a"] for split in manifest.splits} == {"train": [1], "test": [2]}
    assert (manifest.inputs, manifest.ids) == (("a",), ("set",))
