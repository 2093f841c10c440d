"""Datasets of the `datasets` library, saved and in memory, against the rows that it gives itself."""

import json
import shutil
from pathlib import Path

import datasets
import numpy as np
import pytest
from support import arrays, convert, lists, notes, part_size, run, same_bits

from npy2tfrec import SourceError, UsageError

X = np.random.default_rng(0).random((60, 2, 3), np.float32)
FEATURES = {
    "n": datasets.Value("int8"),
    "x": datasets.Array2D((2, 3), "float32"),
    "tokens": datasets.Sequence(datasets.Value("int32")),
    "text": datasets.Value("string"),
    "y": datasets.ClassLabel(names=["no", "yes"]),
}


@pytest.fixture
def rows():
    n = range(len(X))
    columns = {"n": n, "x": X, "tokens": [[k] * (k % 4) for k in n], "text": [f"é{k}" if k % 9 else None for k in n]}
    return datasets.Dataset.from_dict(columns | {"y": [k % 2 for k in n]}, datasets.Features(FEATURES))


def columns_of(dataset):
    rows = list(dataset)
    return {name: [row[name] for row in rows] for name in rows[0]}


def odd(row):
    return row["y"] == 1


def test_a_saved_dataset_without_the_caches_beside_it(rows):
    rows.save_to_disk("saved", num_shards=3)
    datasets.load_from_disk("saved").map(lambda row: {"n": 0}).filter(odd)
    assert list(Path("saved").glob("cache-*.arrow"))
    for source in ("saved", "saved/*.arrow"):
        manifest = convert(source)
        assert lists(manifest) == columns_of(rows) and same_bits(arrays(manifest)["x"], X) and not notes(manifest)


@pytest.mark.parametrize("is_saved", [False, True])
def test_splits(rows, is_saved):
    splits = {"train": rows.select(range(40)), "unsupervised": rows.select([59, 41]), "none": rows.select([])}
    source = datasets.DatasetDict(splits)
    if is_saved:
        source = source.save_to_disk("saved") or "saved"
    manifest = convert(source, label="y")
    assert list(manifest.splits) == ["train", "unsupervised"] and 'split "none", which has no rows' in notes(manifest)
    assert all(lists(manifest, name) == columns_of(splits[name]) for name in manifest.splits)
    assert lists(convert(source, split="all"))["n"] == [*range(40), 59, 41]


def test_a_saved_folder_from_a_shell(rows):
    rows.train_test_split(10, shuffle=False).save_to_disk("saved")
    assert json.loads(run("inspect", "saved", "--json").stdout)["head"][1]["text"] == "é1"
    assert run("convert", "saved", "--label", "y").returncode == 0
    assert lists("saved_tfrecords", "test")["n"] == list(range(50, 60))


@pytest.mark.parametrize("harm", ["one file", "every file", "folder", "emptied"])
def test_a_saved_split_that_has_lost_rows_is_refused(rows, harm):
    rows.train_test_split(10).save_to_disk("saved", num_shards={"train": 1, "test": 2})
    paths = sorted(Path("saved/test").glob("*.arrow"))
    for path in paths if harm == "every file" else paths[:1]:
        path.write_bytes(b"") if harm == "emptied" else path.unlink()
    if harm == "folder":
        shutil.rmtree("saved/test")
    with pytest.raises(SourceError, match="test.* is (missing|empty)"):
        convert("saved")


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: rows,
        lambda rows: rows.select([5, 3, 5]),
        lambda rows: rows.filter(odd).shuffle(seed=1),
        lambda rows: datasets.concatenate_datasets([rows.sort("y"), rows]),
        lambda rows: rows.to_iterable_dataset(3),
        lambda rows: rows.to_iterable_dataset(3).filter(odd).shuffle(seed=1, buffer_size=8).skip(2).take(20),
        lambda rows: rows.to_iterable_dataset().map(lambda row: {"n": row["n"] + 1}, features=rows.features),
    ],
)
def test_rows_come_in_the_order_and_the_types_of_the_dataset(rows, change):
    with part_size(1000):
        manifest = convert(changed := change(rows))
    assert lists(manifest) == columns_of(changed)
    assert [feature.dtype for feature in manifest.features] == ["int8", "float32", "int32", "string", "int64"]


def test_formats_and_transforms(rows):
    assert lists(convert(rows.with_format("numpy", ["n"]))) == {"n": list(range(60))}
    doubled = rows.with_transform(lambda batch: {"twice": [2 * n for n in batch["n"]]})
    assert lists(convert(doubled)) == {"twice": list(range(0, 120, 2))}
    untyped = rows.to_iterable_dataset().map(lambda row: {"half": row["n"] / 2})
    assert lists(convert(untyped)) == columns_of(untyped)


def test_values_win_over_features_that_a_map_has_made_untrue(rows):
    def change(row):
        return {"n": row["n"] + 0.5 * (row["n"] > 50), "x": [[0.1] * 3] * 2, "new": 1}

    changed = rows.to_iterable_dataset().map(change, features=rows.features)
    assert lists(convert(changed)) == columns_of(changed)


@pytest.mark.parametrize("is_iterable", [False, True])
def test_images_are_the_bytes_of_their_files(is_iterable):
    Path("a.png").write_bytes(b"not decoded")
    datasets.Dataset.from_dict({"image": ["a.png"]}).cast_column("image", datasets.Image()).save_to_disk("saved")
    loaded = datasets.load_from_disk("saved")
    found = lists(convert(loaded.to_iterable_dataset() if is_iterable else loaded))
    assert found == {"image.bytes": [b"not decoded"], "image.path": ["a.png"]}


def test_iterable_splits_and_mistakes(rows):
    splits = datasets.IterableDatasetDict(
        {"train": rows.to_iterable_dataset(), "test": rows.to_iterable_dataset().take(2)}
    )
    assert lists(convert(splits), "test")["n"] == [0, 1]
    with pytest.raises(SourceError, match='the split "test" lacks "y", which the split "train" has'):
        convert(datasets.DatasetDict({"train": rows, "test": rows.remove_columns("y")}))
    with pytest.raises(UsageError, match='"_x" cannot name a split'):
        convert(datasets.DatasetDict({"_x": rows}))
    with pytest.raises(SourceError, match="no rows"):
        convert(rows.select([]))
