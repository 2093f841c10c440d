"""Images as sources: class folders, tables of paths and columns of bytes."""

import io
import json
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import simplejpeg
from pictures import class_folders, encoded, noise, pixels_of, png, save
from PIL import Image
from support import arrays, convert, files, folder_of, lists, notes, part_size, run, write

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, UsageError

BAD = {
    "empty": (b"", "empty"),
    "text": (b"<html>404</html>", "is none of JPEG"),
    "cut jpeg": (encoded(noise(64, 64), "JPEG")[:-300], "cut short"),
    "cut png": (encoded(noise(64, 64), "PNG")[:-300], "cut short"),
    "large": (png(9_500, 9_400, 8, 0), "89,000,000 pixels"),
    "large jpeg": (encoded(noise(9, 9), "JPEG").replace(b"\0\t\0\t", b"\x25\x1c" * 2), "89,000,000 pixels"),
    "huge": (png(60_000, 60_000, 8, 0), "89,000,000 pixels"),
    "deep colour": (png(1, 1, 16, 2, bytes(7)), "16 bits"),
    "deep ppm": (b"P6 1 1 65535\n" + bytes(6), "16 bits"),
    "float": (encoded(np.ones((2, 2), "float32"), "TIFF"), "float"),
}


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_named_or_set_aside(kind):
    made, (content, problem) = class_folders(each=5), BAD[kind]
    Path("photos/cat/2b.jpg").write_bytes(content)
    with pytest.raises(SourceError, match=rf"2b\.jpg.*{problem}.*\n.*on_error"):
        convert("photos")
    with part_size(600):
        manifest = convert("photos", on_error="skip", split={"train": 0.6, "val": 0.4}, stratify="label")
    assert manifest.splits["val"].statistics["label"]["counts"] == [["cat", 2], ["dog", 2]]
    found = {row["id"].decode(): row for row in npy2tfrec.rows(manifest, "all")}
    assert found.keys() == made.keys() and all(np.array_equal(found[key]["image"], made[key]) for key in made)
    assert json.loads((folder_of(manifest) / "rejects.jsonl").read_text())["file"].endswith("2b.jpg")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resize": 3},
        {"resize": 100},
        {"split": {"train": 0.5, "val": 0.5}},
        {"split": {"train": 0.5, "val": 0.5}, "resize": 3},
        {"split": {"train": 0.5, "val": 0.5}, "on_error": "skip"},
        {"split": {"train": 0.5, "val": 0.5}, "on_error": "skip", "stratify": "label"},
    ],
    ids=str,
)
@pytest.mark.parametrize("extension", ["png", "jpg"])
def test_each_image_is_decoded_once(options, extension):
    for number in range(12):
        save(f"photos/{number % 2}/{number}.{extension}", noise(6, 8, number))
    # The libraries do their real work, and are only counted.
    with (
        mock.patch.object(Image, "_getdecoder", wraps=Image._getdecoder) as by_pillow,
        mock.patch.object(simplejpeg, "decode_jpeg", wraps=simplejpeg.decode_jpeg) as by_simplejpeg,
        part_size(600),
    ):
        convert("photos", **options)
    # The decoder "raw" only takes over the pixels of an array.
    decoders = [call.args[1] for call in by_pillow.call_args_list if call.args[1] != "raw"]
    assert len(decoders) + by_simplejpeg.call_count == 12


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("train/a/1 train/b/1 val/a/1", {"train": ["a", "b"], "val": ["a"]}),
        ("a/train/1 a/test/1 b/train/1", {"test": ["a"], "train": ["a", "b"]}),
        ("x/seg_train/seg_train/a/1 x/seg_test/seg_test/b/deep/1", {"test": ["b"], "train": ["a"]}),
        ("bus/1 test_tube/1 train/1", {"train": ["bus", "test_tube", "train"]}),
        ("train/a/1 test/1", {"test": [None], "train": ["a"]}),
        ("007/1 1/test_1", {"train": ["1", "007"]}),
    ],
)
def test_splits_and_classes_come_from_the_folders(paths, expected):
    for path in paths.split():
        save(f"photos/{path}.png", noise(2, 2))
    manifest = convert("photos")
    assert {split: lists(manifest, split)["label"] for split in manifest.splits} == expected
    assert list(convert("photos", split="train").splits) == ["train"]


@pytest.mark.parametrize("paths", ["train/a/1 test/a/1 extra/a/1", "1 2 3 thumbs/1"])
def test_an_unclear_layout_is_refused(paths):
    for path in paths.split():
        save(f"photos/{path}.png", noise(2, 2))
    with pytest.raises(UsageError, match="extra|beside those"):
        convert("photos")


def test_what_a_shell_expands_keeps_its_classes_and_order_pairs_nothing():
    made = class_folders(each=2)
    for sources in (["photos/cat", "photos/dog"], [f"photos/{path}" for path in made], "photos/*/*.png"):
        assert lists(convert(sources))["label"] == ["cat", "cat", "dog", "dog"]
    write({"y.npy": np.arange(4)})
    with pytest.raises(UsageError, match="cannot be paired"):
        convert(["photos", "y.npy"])


def test_folds_balance_like_append_and_converting_anew():
    class_folders(each=8), class_folders("new", 2, ["dog"])
    with part_size(700):
        manifest, again = (convert("photos", folds=2, stratify="label", resize=3, workers=n) for n in (1, 3))
    assert files(folder_of(manifest)) == files(folder_of(again))
    [(x, y)] = npy2tfrec.batches(manifest, "train", fold=0, balance={"cat": 3, "dog": 1}, shuffle=True, encode="labels")
    assert x.shape == (8, 3, 4, 3) and np.bincount(y).tolist() == [6, 2]
    [(x, y)] = npy2tfrec.batches(convert("new", like=manifest), encode="labels")
    assert x.shape == (2, 3, 4, 3) and y.tolist() == [1, 1]
    appended = npy2tfrec.convert("new", folder_of(manifest), append=True, split="extra")
    assert arrays(convert(appended, split="train"))["image"].shape == (18, 3, 4, 3)


def test_a_table_of_paths_stays_paired_past_empty_and_bad_rows():
    made = {name: noise(3, 3, seed=name) for name in ("007", "8", "9", "10")}
    for name, pixels in made.items():
        save(f"set/imgs/{name}.png", pixels)
    write({"set/imgs/cut.png": "", "set/names.csv": "name,breed\n007,a\n8,b\n9,c\n10,d\n"})
    rows = "imgs/007.png,1\n,\nimgs/gone.png,5\nimgs\\8.png,2\na,b,c\nimgs/cut.png,6\nimgs/9.png,3\nimgs/10.png,x\n"
    write({"set/paths.csv": "path,n\n" + rows})
    for options in ({}, {"image_dir": "set"}):
        found = arrays(convert("set/names.csv", image="name=imgs/{}.png", label="breed", **options))
        assert np.array_equal(found["name"], list(made.values())) and found["name_file"][0] == b"007"
    assert arrays(convert("set/names.csv", image="name=set/imgs/{}.png"))["name"].shape == (4, 3, 3, 3)
    manifest = convert("set/paths.csv", image="path", dtype={"n": "int8"}, on_error="skip")
    found = arrays(manifest)
    assert found["n"].tolist() == [1, 2, 3] and np.array_equal(found["path"], list(made.values())[:3])
    assert manifest.runs[0]["rejected_rows"] == 4 and manifest.ids == ("path_file",)
    with pytest.raises(SourceError, match=r"line 2: there is no file.*\n.*image_dir"):
        convert("set/names.csv", image="name")
    write({"set/plain.csv": "path,n\nimgs/8.png,1\n"})
    assert "add --image path" in notes(convert("set/plain.csv"))


@pytest.mark.parametrize("cell", ["../secret.png", "imgs/../../secret.png", "..\\secret.png", "{cwd}/secret.png"])
def test_a_path_that_leaves_the_folder_is_refused(cell):
    save("secret.png", noise(2, 2))
    write({"set/t.csv": f"path,n\n{cell.format(cwd=os.getcwd())},1\n"})
    with pytest.raises(SourceError, match="line 2.*leads out of.*\n.*image_dir"):
        convert("set/t.csv", image="path", on_error="skip")
    write({"set/t.csv": f"path,n\n{os.getcwd()}/secret.png,1\n", "set/u.csv": "path,n\nsecret,1\n"})
    assert len(pixels_of(convert("set/t.csv", image="path", image_dir="."), name="path")) == 1
    assert len(pixels_of(convert("set/u.csv", image="path=../{}.png"), name="path")) == 1


def test_a_stack_of_pages_is_not_cut_to_its_first():
    first, second = (Image.fromarray(noise(4, 4, seed)) for seed in range(2))
    Path("scans").mkdir()
    first.save("scans/a.tiff", save_all=True, append_images=[second])
    with pytest.raises(SourceError, match='(?s)stack of pages.*allow="first-page"'):
        convert("scans", format="images")
    assert np.array_equal(pixels_of(convert("scans", allow="first-page"))[0], noise(4, 4, 0))
    first.save("scans/a.tiff", save_all=True, append_images=[first.resize((2, 2))])
    assert np.array_equal(pixels_of(convert("scans"))[0], noise(4, 4, 0))


def test_bytes_are_decoded_only_on_request(tf):
    pixels = [noise(4, 4, seed=n) for n in range(3)]
    contents = [encoded(own, "PNG") for own in pixels]
    write({"t.parquet": {"png": contents, "n": [0, 1, 2]}})
    os.mkdir("old")
    with tf.io.TFRecordWriter("old/a.tfrecord") as writer:
        for content in contents:
            (example := tf.train.Example()).features.feature["png"].bytes_list.value.append(content)
            writer.write(example.SerializeToString())
    for make in (
        lambda **options: convert("t.parquet", **options),
        lambda **options: convert(({"png": content} for content in contents), **options),
        lambda **options: convert("old/*.tfrecord", **options),
        lambda **options: npy2tfrec.index("old", **options),
    ):
        assert arrays(plain := make())["png"].tolist() == contents and "--image png" in notes(plain)
        assert np.array_equal(arrays(make(image="png"))["png"], pixels)
    write({"t.parquet": {"png": [contents[0], None, b"?"]}})
    with pytest.raises(SourceError, match="row 1.*missing or empty"):
        convert("t.parquet", image="png")


@pytest.mark.slow
def test_hugging_face_images_and_class_names():
    datasets = pytest.importorskip("datasets")
    pixels, names = [noise(4, 4, seed=n) for n in range(2)], ["zebra", "ant"]
    kinds = {"image": datasets.Image(), "label": datasets.ClassLabel(names=names)}
    kinds["tags"] = datasets.Sequence(datasets.ClassLabel(names=["O", "PER"]))
    columns = {"image": list(map(Image.fromarray, pixels)), "label": [1, 0], "tags": [[0, 1], [1]]}
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(kinds))
    dataset.save_to_disk("saved"), dataset.to_parquet("t.parquet")
    for source in (dataset, dataset.to_iterable_dataset(), "saved", "t.parquet"):
        manifest = convert(source, image="image", label="label")
        assert (manifest.vocabulary("label"), manifest.vocabulary("tags")) == (names, ["O", "PER"])
        assert manifest.inputs == ("image", "tags") and np.array_equal(pixels_of(manifest), pixels)
    kinds["label"] = datasets.ClassLabel(names=names[::-1])
    datasets.Dataset.from_dict(columns, datasets.Features(kinds)).to_parquet("u.parquet")
    with pytest.raises(SourceError, match="other columns or classes"):
        convert(["t.parquet", "u.parquet"])
    with pytest.raises(SourceError, match="other classes"):
        convert("u.parquet", like=manifest)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_size": 224}, "height, width"),
        ({"image_size": (10**5, 10**5)}, "limit"),
        ({"channels": 2}, "1, 3 or 4"),
        ({"decode": False, "image_size": (2, 2)}, "would do nothing"),
        ({"encode": True}, 'encode="labels"'),
        ({"normalize": True}, "does not scale"),
        ({"features": "id", "image_size": (2, 2)}, "none is loaded"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    class_folders(each=1)
    with pytest.raises(UsageError, match=message):
        npy2tfrec.batches(convert("photos"), **options)


def test_a_manifest_that_lies_about_its_images_is_caught():
    class_folders(each=1)
    path = Path(convert("photos").path)
    path.write_text(path.read_text().replace('"width": [8, 8]', '"width": [7, 7]'))
    with pytest.raises(DatasetError, match="does not match the manifest"):
        arrays(path)


@pytest.mark.slow
def test_inspect_reports_and_draws_them():
    class_folders(classes=("$x^$", "dog"))
    save("photos/dog/big.jpg", noise(20, 30))
    assert "<PNG, 6 high, 8 wide>" in run("inspect", "photos").stdout
    assert 'image_size=(224, 224), encode="labels")' in run("convert", "photos", "-o", "data").stdout
    shown = run("inspect", "data", "--plot", "plot.png", env=os.environ | {"COLUMNS": "200"})
    assert "6 to 20 high, 8 to 30 wide" in shown.stdout and "PNG (12), JPEG (1)" in shown.stdout, shown.stderr
    with Image.open(io.BytesIO(Path("plot.png").read_bytes())) as plot:
        assert len(plot.getcolors(10**6)) > 300
