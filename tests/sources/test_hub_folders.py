"""Folders as Hugging Face lays them out: subsets, metadata beside media, and the cache of `load_dataset`."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pictures
import pytest
from support import by_split, convert, lists, notes, refusal, write

import npy2tfrec

IN_FOLDERS = """---
license: mit
configs:
- config_name: full
  data_files:
  - split: train
    path: full/train-*
  - split: test
    path: full/test-*
- config_name: small
  data_files:
  - split: train
    path: small/train-*
  - split: test
    path: small/test-*
---
"""
SIDE_BY_SIDE = """---
configs:
  - data_files: ["data/full_train-*", "data/full_test-*"]
    config_name: "full"
  - config_name: small
    data_files:
      - data/small_train-*
      - data/small_test-*
tags:
- full
---
""".replace("\n", "\r\n")


@pytest.mark.parametrize(("readme", "prefix"), [(IN_FOLDERS, "{}/"), (SIDE_BY_SIDE, "data/{}_")], ids=["apart", "flat"])
def test_subsets_are_refused_with_the_files_of_each(readme, prefix):
    rows = {"full": {"train": [1, 2], "test": [3, 4]}, "small": {"train": [1], "test": [3]}}
    write({"d/README.md": readme})
    for subset, splits in rows.items():
        write({f"d/{prefix.format(subset)}{split}-0.parquet": {"n": values} for split, values in splits.items()})
    message = refusal("d")
    choices = re.findall(r'(?:one:|, or) (.*?) for "(\w+)"', message)
    assert [subset for _, subset in choices] == list(rows)
    for sources, subset in choices:
        assert by_split(convert(shlex.split(sources))) == {split: {"n": n} for split, n in rows[subset].items()}
    joined = convert(shlex.split(re.search("all, name (.*) instead", message)[1]))
    assert lists(joined, "train") == {"n": [1, 2, 1]}


def test_one_downloaded_subset_converts():
    write({"d/README.md": IN_FOLDERS, "d/small/train-0.parquet": {"n": [1]}})
    assert lists(convert("d")) == {"n": [1]}


SAVERS = {
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
}


@pytest.mark.parametrize("has_flag", [False, True])
@pytest.mark.parametrize("extension", SAVERS)
@pytest.mark.parametrize("media", ["image", "audio"])
def test_paths_start_at_the_folder_of_each_metadata_file(media, extension, has_flag):
    names = ["0.png", "more/1.png"] if media == "image" else ["0.wav", "more/1.wav"]
    for level, split in enumerate(["train", "test"], 1):
        Path(f"d/{split}/more").mkdir(parents=True)
        for name in names:
            if media == "image":
                pictures.save(f"d/{split}/{name}", np.full((4, 4, 3), level, np.uint8))
            else:
                pytest.importorskip("soundfile").write(f"d/{split}/{name}", np.full(80, level / 4), 8000)
        SAVERS[extension](pd.DataFrame({"file_name": names, "text": split}), f"d/{split}/metadata.{extension}")
    manifest = convert("d", **({media: "file_name"} if has_flag else {}))
    assert "Skipped" not in notes(manifest)
    for level, split in enumerate(["train", "test"], 1):
        values = [row["file_name"].max() for row in npy2tfrec.rows(manifest, split)]
        assert values == [level if media == "image" else level / 4] * 2


@pytest.mark.parametrize("start", ["", "{}/"])
def test_other_tables_may_start_at_their_own_folder_or_at_the_top(start):
    for level, split in enumerate(["train", "test"], 1):
        pictures.save(f"d/{split}/0.png", np.full((4, 4, 3), level, np.uint8))
        write({f"d/{split}/labels.csv": f"file,y\n{start.format(split)}0.png,1\n"})
    manifest = convert("d", image="file")
    assert [row["file"].max() for split in ("train", "test") for row in npy2tfrec.rows(manifest, split)] == [1, 2]


def test_the_cache_of_load_dataset_is_read_without_what_map_left(monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    write({"a.csv": "n\n1\n2\n", "b.csv": "n\n3\n"})
    loaded = datasets.load_dataset("csv", data_files={"train": "a.csv", "unlabelled": "b.csv"}, cache_dir="cache")
    loaded.map(lambda row: {"n": -row["n"]})
    folder = Path(loaded["train"].cache_files[0]["filename"]).parent
    assert list(folder.glob("cache-*.arrow"))
    for source in (folder, "cache", folder / "*.arrow"):
        assert by_split(convert(source)) == {"train": {"n": [1, 2]}, "unlabelled": {"n": [3]}}
    datasets.load_dataset("csv", data_files="a.csv", cache_dir="cache")
    assert "Name one folder" in refusal("cache")
