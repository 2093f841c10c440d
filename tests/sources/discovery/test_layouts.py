"""The layout that accounts for a folder's data is taken. A folder in doubt is refused, with options that work."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import noise, pixels_of, save
from support import by_split, convert, lists, notes, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError


def mask_of(number):
    return np.full((6, 8), number % 3, "uint8")


def save_pairs(image, mask, count=3):
    for number in range(count):
        save(image.format(number), noise(6, 8, number))
        save(mask.format(number), mask_of(number))


def save_photos(folders):
    for folder in folders:
        for number in range(3):
            save(f"set/{folder}/{number}.png", noise(6, 8, f"{folder}{number}"))


def advice_for(folder, **options):
    """The keywords that a refusal names, by the reading that each chooses."""
    with pytest.raises(UsageError) as refusal:
        convert(folder, **options)
    return [{name: value} for name, value in re.findall(r'use (\w+)="(.*?)"', refusal.value.hint)]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{}.png", "masks/{}.png"),
        ("img/a{}.png", "labels/a{}.png"),
        ("JPEGImages/{}.png", "SegmentationClass/{}.png"),
        ("cells/{}.bmp", "gt/{}_gt.png"),
        ("{}.png", "{}_mask.png"),
        ("run{}/images/a.png", "run{}/masks/a.png"),
    ],
)
def test_an_image_and_its_mask_are_one_row(image, mask):
    save_pairs(f"set/{image}", f"set/{mask}")
    manifest = convert("set")
    assert manifest.labels == ("mask",) and "image" in manifest.inputs
    assert np.array_equal(pixels_of(manifest), [noise(6, 8, number) for number in range(3)])
    assert np.array_equal(np.squeeze(pixels_of(manifest, name="mask")), [mask_of(number) for number in range(3)])


@pytest.mark.parametrize("pattern", ["{split}/{part}", "{part}/{split}", "{split}_{part}"])
def test_pairs_keep_their_splits(pattern):
    for split, count in (("train", 3), ("val", 2)):
        folders = [pattern.format(split=split, part=part) for part in ("images", "masks")]
        save_pairs(*(f"set/{folder}/{{}}.png" for folder in folders), count)
    manifest = convert("set")
    assert {name: split.rows for name, split in manifest.splits.items()} == {"train": 3, "val": 2}
    assert manifest.inputs == ("image",)


def test_a_mask_that_is_lacking_is_named_or_set_aside():
    save_pairs("set/images/{}.png", "set/masks/{}.png")
    Path("set/masks/1.png").unlink()
    with pytest.raises(SourceError, match='(?s)no "masks" for 1 row: "1".*on_error="skip"'):
        convert("set")
    assert lists(convert("set", on_error="skip"))["id"] == ["0", "2"]


def test_masks_may_be_arrays():
    for number in range(3):
        save(f"set/images/{number}.jpg", noise(6, 8))
        Path("set/masks").mkdir(exist_ok=True)
        np.save(f"set/masks/{number}.npy", mask_of(number))
    [(_, y)] = npy2tfrec.batches(convert("set"))
    assert np.array_equal(y, [mask_of(number) for number in range(3)])


@pytest.mark.parametrize("classes", [("cat", "dog"), ("with_mask", "without_mask"), ("mask", "no_mask")])
def test_classes_whose_files_have_the_same_names_stay_classes(classes):
    save_photos(classes)
    assert convert("set").class_names() == list(classes)


@pytest.mark.parametrize("folders", [("clean", "noisy"), ("mask", "plain")])
def test_folders_that_may_be_classes_or_parts_are_refused(folders):
    save_photos(folders)
    as_classes, as_pairs = (convert("set", **options) for options in advice_for("set"))
    assert (as_classes.splits["train"].rows, as_pairs.splits["train"].rows) == (6, 3)


def test_masks_with_other_stems_do_not_become_a_class():
    save_pairs("set/images/a{}.png", "set/masks/b{}.png")
    assert advice_for("set") == [{"format": "images"}]


def test_captions_beside_images_are_their_text():
    for number, extension in enumerate(["jpg", "jpg", "png", "jpg"]):
        save(f"set/{number}.{extension}", noise(6, 8))
        write({f"set/{number}.txt": f"a bolt, number {number}\n"})
    assert lists(convert("set"))["text"] == [f"a bolt, number {number}" for number in range(4)]


@pytest.mark.parametrize("wrapper", ["images", "{split}_photos"])
def test_a_folder_that_only_wraps_the_classes_is_no_class(wrapper):
    for split in ("train", "test"):
        for name in ("bolt", "nut"):
            save(f"set/{split}/{wrapper.format(split=split)}/{name}/a.png", noise(6, 8, split + name))
    assert {split: columns["label"] for split, columns in by_split(convert("set")).items()} == {
        "train": ["bolt", "nut"],
        "test": ["bolt", "nut"],
    }


@pytest.mark.parametrize("cell", ["imgs/photo{}.png", "photo{}.png", "photo{}"])
def test_a_table_that_names_the_images_beside_it_says_how_to_read_both(cell):
    for number in range(2):
        save(f"set/imgs/photo{number}.png", noise(6, 8, number))
    write({"set/labels.csv": f"kind,file\nbolt,{cell.format(0)}\nnut,{cell.format(1)}\n"})
    with_table, alone = advice_for("set")
    manifest = convert("set", **with_table, label="kind")
    assert np.array_equal(pixels_of(manifest, name="file"), [noise(6, 8, 0), noise(6, 8, 1)])
    assert convert("set", **alone).inputs == ("image",)


def test_a_table_beside_its_plot_is_a_table():
    write({"set/a.csv": "x,y\n1,2\n3,4\n"})
    save("set/plot.png", noise(6, 8))
    manifest = convert("set")
    assert manifest.inputs == ("x", "y") and "plot.png" in notes(manifest)


def coco_document(names):
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "categories": [{"id": 1, "name": "bolt"}],
        "annotations": [{"image_id": 0, "category_id": 1, "bbox": [1, 1, 2, 2]}],
    }


def test_a_list_of_classes_does_not_win_over_annotations():
    save("set/train/a.png", noise(6, 8))
    write(
        {
            "set/classes.csv": "id,name\n1,bolt\n",
            "set/train/_annotations.coco.json": json.dumps(coco_document(["a.png"])),
        }
    )
    assert lists(convert("set"))["boxes"] == [[[1, 1, 3, 3]]]


def test_two_kinds_of_annotation_are_refused():
    save("set/a.png", noise(6, 8))
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>4</xmax><ymax>4</ymax></bndbox>"
    write({"set/a.xml": f"<annotation><object><name>nut</name>{box}</object></annotation>"})
    write({"set/all.json": json.dumps(coco_document(["a.png"]))})
    advice = advice_for("set")
    assert {"format": "coco"} in advice and {"format": "voc"} in advice
    assert lists(convert("set", format="coco"))["classes"] == [["bolt"]]
    assert lists(convert("set", format="voc"))["classes"] == [["nut"]]


@pytest.mark.parametrize("archive", [None, "zip", "gztar"])
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("train/{}.png", "train_masks/{}_mask.png"),
        ("train/{}.png", "trainannot/{}.png"),
        ("Original/{}.png", "Ground Truth/{}.png"),
        ("scan ({}).png", "scan ({})_mask.png"),
    ],
)
def test_pairs_as_public_datasets_name_them(image, mask, archive):
    save_pairs(f"d/{image}", f"d/{mask}")
    manifest = convert(shutil.make_archive("packed", archive, "d") if archive else "d")
    assert (manifest.inputs, manifest.labels) == (("image",), ("mask",))
    assert [row["mask"].max() for row in npy2tfrec.rows(manifest)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("leftImg8bit/ulm/{}_leftImg8bit.png", "gtFine/ulm/{}_gtFine_labelIds.png"),
        ("train/{}.png", "train_labels/{}_L.png"),
        ("images/{}_training.png", "1st_manual/{}_manual1.png"),
        ("case{}/image.png", "case{}/mask.png"),
        ("image_{}.png", "mask_{}.png"),
        ("{}_sat.png", "{}_mask.png"),
    ],
)
def test_masks_that_no_stem_pairs_are_refused_until_patterns_do(image, mask):
    save_pairs(f"d/{image}", f"d/{mask}")
    with pytest.raises(UsageError, match="give a pattern for each part"):
        convert("d")
    manifest = convert({"image": "d/" + image.format("{id}"), "mask": "d/" + mask.format("{id}")}, label="mask")
    assert [row["mask"].max() for row in npy2tfrec.rows(manifest)] == [0, 1, 2]
    assert convert("d", format="images").splits["train"].rows == 6


def test_grey_files_with_the_stems_of_colour_files_may_be_masks():
    save_pairs("d/Bilder/{}.png", "d/Masken/{}.png")
    assert advice_for("d") == [{"format": "images"}, {"format": "pairs"}]
    assert convert("d", format="pairs").splits["train"].rows == 3


@pytest.mark.parametrize(
    "paths",
    [
        ["mask/mask_{}.png", "nomask/face_{}.png"],
        ["label_0/{}.png", "label_1/{}.png"],
        ["rose/{}.JPG", "tulip/{}.jpeg"],
        [f"{car}/{{}}.png" for car in ("Audi", "BMW", "Fiat", "Ford GT", "Kia", "Opel")],
    ],
)
def test_classes_may_have_such_words_too(paths):
    for number in range(3):
        for path in paths:
            save(f"d/{path.format(number)}", noise(6, 8, number))
    assert convert("d").class_names() == [path.partition("/")[0] for path in paths]


@pytest.mark.parametrize("lists_in", ["d", "d/splits", "d/ImageSets/Segmentation"])
def test_lists_give_pairs_their_splits(lists_in):
    save_pairs("d/images/a{}.png", "d/masks/a{}.png")
    write({f"{lists_in}/train.txt": "a0\na2\n", f"{lists_in}/test.txt": "a1.png\n"})
    manifest = convert("d")
    assert {split: lists(manifest, split)["id"] for split in manifest.splits} == {"train": ["a0", "a2"], "test": ["a1"]}
    write({f"{lists_in}/train.txt": "a0\n"})
    with pytest.raises(SourceError, match='(?s)none names "a2".*declared-splits'):
        convert("d")
    assert convert("d", allow="declared-splits").splits["train"].rows == 3


def test_labels_in_a_table_whose_name_is_hidden_are_not_lost():
    for number, split in enumerate(("train", "valid")):
        save(f"d/{split}/a.png", noise(6, 8, number))
        write({f"d/{split}/_classes.csv": f"filename,cat\na.png,{number}\n"})
    with pytest.raises(UsageError, match=re.escape('name "d/**/_classes.csv" with image="filename"')):
        convert("d")
    [row] = npy2tfrec.rows(convert("d/**/_classes.csv", image="filename"), "valid")
    assert row["cat"] == 1 and np.array_equal(row["filename"], noise(6, 8, 1))


def test_a_glob_of_folders_says_how_to_name_their_files():
    write({"d/run1/a.csv": "x\n1\n", "d/run2/a.csv": "x\n2\n", "d/other/a.csv": "x\n3\n"})
    with pytest.raises(SourceError, match=re.escape('name "d/run*/**"')):
        convert("d/run*")
    assert lists(convert("d/run*/**")) == {"x": [1, 2]}
