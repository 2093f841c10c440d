"""YOLO's label files, in the layouts that its tools write."""

import shutil

import numpy as np
import pytest
from pictures import noise, save
from support import convert, notes, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError

pytest.importorskip("yaml")

LABELS = {"a": "0 0.25 0.5 0.25 0.5\r\n\r\n1 0.5 0.5 1 1\r\n", "b": None, "c": "1 0.75 0.25 0.5 0.5"}
SPLITS = {"a": "train", "b": "train", "c": "val"}
TRAIN = {"a.png": [("nut", 5, 5, 15, 15), ("no", 0, 0, 40, 20)], "b.png": []}
VAL = {"c.png": [("no", 20, 0, 40, 10)]}
NAMES = "names: [nut, no]\n"


def dataset(images="images/{split}", labels="labels/{split}", files=None, **changes):
    for stem, text in (LABELS | changes).items():
        save(f"set/{images.format(split=SPLITS[stem])}/{stem}.png", noise(20, 40, stem))
        if text is not None:
            write({f"set/{labels.format(split=SPLITS[stem])}/{stem}.txt": text})
    write({f"set/{name}": text for name, text in ({"data.yaml": NAMES} if files is None else files).items()})
    return "set"


def boxes_by_split(manifest):
    return {
        split: {
            row["id"].decode(): [
                (name.decode(), *box) for name, box in zip(row["classes"], row["boxes"].tolist(), strict=True)
            ]
            for row in npy2tfrec.rows(manifest, split, ["id", "boxes", "classes"])
        }
        for split in manifest.splits
    }


@pytest.mark.parametrize(
    ("images", "labels", "files"),
    [
        ("images/{split}", "labels/{split}", {"data.yaml": NAMES + "path: ../x\ntrain: images/train\nval: images/val"}),
        ("images/{split}", "labels/{split}", {"data.yaml": "names:\n  1: no\n  0: nut\ntest:\n"}),
        ("images/{split}", "labels/{split}", {"labels/train/classes.txt": "nut\nno\n"}),
        ("images/{split}", "labels/{split}", {"a.yml": NAMES + "train: ['C:\\me\\images\\train']\nval: images/val"}),
        (
            "{split}/images",
            "{split}/labels",
            {"data.yaml": NAMES + "train: ../train/images\nval: ../val/images\ntest: ../test/images"},
        ),
        ("{split}", "{split}", {"classes.txt": "nut\nno"}),
        (
            "images",
            "labels",
            {
                "data.yaml": NAMES + "train: one.txt\nval: two.txt",
                "one.txt": "./images/a.png\n./images/b.png",
                "two.txt": "/home/me/images/c.png",
            },
        ),
        ("obj", "obj", {"obj.names": "nut\nno", "train.txt": "data/obj/a.png\ndata/obj/b.png", "val.txt": "c.png"}),
    ],
)
def test_each_layout_gives_the_same_boxes_and_splits(images, labels, files):
    sources = [dataset(images, labels, files), shutil.make_archive("packed", "zip", ".", "set")]
    sources += [f"set/{name}" for name in files if name.endswith((".yaml", ".yml"))]
    for source in sources:
        manifest = convert(source)
        assert boxes_by_split(manifest) == {"train": TRAIN, "val": VAL}
        assert manifest.labels == ("boxes", "classes") and "1 image without a label file" in notes(manifest)


def test_fractions_are_of_the_upright_image_and_follow_it():
    dataset()
    save("set/images/val/c.png", noise(40, 20), orientation=6)
    assert boxes_by_split(convert("set"))["val"] == VAL
    assert boxes_by_split(convert("set", resize=10))["val"] == {"c.png": [("no", 10, 0, 20, 5)]}


def test_outlines_rotated_boxes_and_poses_give_their_boxes():
    dataset(c="1 0.75 0 1 0.25 0.75 0.5 0.5 0.25")
    assert boxes_by_split(convert("set"))["val"] == VAL
    dataset(c=LABELS["c"] + " 0.1 0.1 2")
    with pytest.raises(SourceError, match="c.txt, line 1.*kpt_shape"):
        convert("set")
    write({"set/data.yaml": NAMES + "kpt_shape: [1, 3]"})
    assert boxes_by_split(convert("set"))["val"] == VAL


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", "no name for the class 2"),
        ("0 10 10 5 5", "not fractions"),
        ("0 0.5 0.5 0.1 0.1 0.9", "5 numbers"),
        ("0 0.5 nan 0.1 0.1", "not a number"),
    ],
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(SourceError, match=f"c.txt, line 2.*{message}"):
        convert(dataset(c=f"{LABELS['c']}\n{line}"))


def test_without_names_the_numbers_are_the_classes():
    manifest = convert(dataset(files={}))
    assert manifest.class_names("classes") == ["0", "1"] and "numbers are their names" in notes(manifest)


def test_a_label_file_without_its_image_can_be_set_aside():
    dataset(files={"data.yaml": NAMES, "labels/train/gone.txt": LABELS["c"]})
    with pytest.raises(SourceError, match="gone.txt has no image.*\n.*on_error"):
        convert("set")
    assert boxes_by_split(convert("set", on_error="skip")) == {"train": TRAIN, "val": VAL}


def test_no_image_is_in_two_splits():
    dataset("images", "labels", {"data.yaml": NAMES + "train: images\nval: images"})
    save("set/runs/plot.png", noise(4, 4))
    manifest = convert("set")
    assert boxes_by_split(manifest) == {"train": TRAIN | VAL} and "very images of train" in notes(manifest)
    write({"set/data.yaml": NAMES + "train: images\nval: val.txt", "set/val.txt": "c.png"})
    with pytest.raises(SourceError, match="c.png is listed for the splits.*\n.*declared-splits"):
        convert("set")
    assert boxes_by_split(convert("set", allow="declared-splits")) == {"train": TRAIN | VAL}


def test_one_of_several_yaml_files_is_chosen_by_naming_it():
    dataset(files={"data.yaml": NAMES, "other.yaml": "names: [x, y]"})
    with pytest.raises(UsageError, match="Convert the YAML file that is meant"):
        convert("set")
    assert convert("set/other.yaml").class_names("classes") == ["x", "y"]
    write({"configs/data.yaml": NAMES + "train: images/train\nval: images/val"})
    with pytest.raises(SourceError, match="image_dir"):
        convert("configs/data.yaml")
    assert boxes_by_split(convert("configs/data.yaml", image_dir="set")) == {"train": TRAIN, "val": VAL}


def test_tiles_cut_the_boxes_in_pixels():
    manifest = convert(dataset(), tile=(20, 20))
    boxes = [row["boxes"] for row in npy2tfrec.rows(manifest, "val")]
    assert np.concatenate(boxes).tolist() == [[0, 0, 20, 10]]
