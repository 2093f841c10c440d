"""HDF5 files with a dataset or a group for each sample, with media files, or with a list of classes."""

import io
import re
import wave
from pathlib import Path

import h5py
import numpy as np
import pytest
from PIL import Image
from support import arrays, by_split, convert, lists, part_size, refusal, run

import npy2tfrec


def save(members, path="a.h5", **settings):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".npz"):
        np.savez(path, **members)
        return path
    with h5py.File(path, "w") as file:
        for name, value in members.items():
            file.create_dataset(name, data=value, **settings)
    return path


def numbers(seed, *shape, dtype="uint8"):
    return np.random.default_rng(seed).integers(0, 100, shape).astype(dtype)


def feature(dataset, name):
    return next(feature for feature in dataset.features if feature.name == name)


def as_lists(values):
    return [value.tolist() for value in values]


@pytest.mark.parametrize("settings", [{}, {"compression": "gzip"}])
@pytest.mark.parametrize("pattern", ["img_{}", "scans/Patient{}", "{}.png"])
def test_a_dataset_for_each_sample(pattern, settings):
    images = {pattern.format(number): numbers(number, 8, 8, 3) for number in range(12)}
    with part_size(500):
        dataset = convert({"x": save(images, **settings)})
    assert lists(dataset) == {"x": as_lists(images.values()), "id": list(images)}
    assert feature(dataset, "x").shape == (8, 8, 3)


@pytest.mark.parametrize("shape", [(None,), (None, 2), (2, None), (None, None, 3)])
def test_a_group_for_each_sample_is_ragged_where_sizes_differ(shape):
    signals = [numbers(row, *(size or row + 1 for size in shape), dtype=">f4") for row in range(5)]
    members = {}
    for row, signal in enumerate(signals):
        members |= {f"run_{row}/in/signal": signal, f"run_{row}/target": row, f"run_{row}/who": f"é{row}"}
    with part_size(100):
        dataset = convert(save(members), label="target")
    assert feature(dataset, "in/signal").shape == shape
    assert lists(dataset) == {
        "in/signal": as_lists(signals),
        "target": list(range(5)),
        "who": [f"é{row}" for row in range(5)],
        "id": [f"run_{row}" for row in range(5)],
    }


def test_groups_above_the_samples_are_splits_and_classes():
    paths = [f"{split}/{kind}/img{row}" for split in ("test", "train") for kind in ("cat", "dog") for row in range(2)]
    dataset = convert(save({path: numbers(0, 4, 4) for path in paths}))
    assert list(dataset.labels) == ["label"]
    for split, rows in by_split(dataset).items():
        assert rows["id"] == [path for path in paths if path.startswith(split)]
        assert rows["label"] == ["cat", "cat", "dog", "dog"]
    assert set(dataset.splits) == {"train", "test"}


@pytest.mark.parametrize("pattern", ["{}/case_{}", "{}_{}"])
def test_images_and_masks_are_features_and_not_classes(pattern):
    members = {
        pattern.format(part, row): numbers(row, 4, 4) + (part == "mask")
        for part in ("image", "mask")
        for row in range(3)
    }
    rows = lists(convert(save(members), format="samples", label="mask"))
    assert rows["image"] == as_lists(numbers(row, 4, 4) for row in range(3))
    assert rows["mask"] == as_lists(numbers(row, 4, 4) + 1 for row in range(3))


def test_attributes_missing_members_and_packing():
    save({f"trial{row}/x": numbers(row, 3) for row in range(3)} | {"trial0/y": 5, "trial2/y": 7})
    with h5py.File("a.h5", "a") as file:
        for row in range(3):
            file[f"trial{row}"].attrs.update(kind=f"k{row}", age=row)
            file[f"trial{row}/x"].attrs["scale_factor"] = 0.5
    rows = lists(convert("a.h5"))
    assert rows["x"] == as_lists(numbers(row, 3) / 2 for row in range(3))
    assert (rows["y"], rows["kind"], rows["age"]) == ([5, None, 7], ["k0", "k1", "k2"], [0, 1, 2])


@pytest.mark.parametrize("names", [["0", "1", "2"], ["image1", "image2"], ["ann/v", "bob/v", "cy/v"]])
def test_an_unclear_file_names_both_readings(names):
    members = {name: numbers(seed, 4, 2) for seed, name in enumerate(names)}
    assert re.findall(r"format=.(\w+)", refusal(save(members))) == ["samples", "hdf5"]
    assert lists(convert("a.h5", format="hdf5")) == {name: value.tolist() for name, value in members.items()}
    rows = lists(convert("a.h5", format="samples"))
    assert rows.pop("id") == [name.partition("/")[0] for name in names]
    assert list(rows.values()) == [as_lists(members.values())]


@pytest.mark.parametrize(
    "names",
    [
        ["x", "y"],
        ["x1", "x2", "y"],
        ["image1", "image2", "label"],
        ["col_0", "col_1", "col_2"],
        ["left/x", "right/x"],
        list("abcdefghijklmnopqrst"),
    ],
)
def test_features_stay_side_by_side(names):
    members = {name: numbers(seed, 4) for seed, name in enumerate(names)}
    assert lists(convert(save(members))) == {name: value.tolist() for name, value in members.items()}


@pytest.mark.parametrize("pattern", ["{split}/x{number}", "x{number}_{split}", "sensor{number}/{split}"])
def test_numbered_features_keep_their_splits(pattern):
    sizes = {"train": 5, "test": 3}
    members = {pattern.format(split=split, number=n): numbers(n, sizes[split], 2) for split in sizes for n in range(3)}
    rows = lists(convert(save(members)), "test")
    assert list(rows.values()) == as_lists(numbers(number, 3, 2) for number in range(3))


def test_rows_of_samples_are_appended():
    for number in range(2):
        save({f"img_{3 * number + row}": numbers(3 * number + row, 4, 4) for row in range(3)}, f"{number}.h5")
        dataset = npy2tfrec.convert({"x": f"{number}.h5"}, "out", append=bool(number))
    assert lists(dataset)["x"] == as_lists(numbers(row, 4, 4) for row in range(6))


def test_a_folder_with_a_file_for_each_sample():
    for row in range(3):
        with h5py.File(
            save({"image": numbers(row, row + 2, 4), "mask": numbers(9, 4, 4)}, f"data/{row}.h5"), "a"
        ) as file:
            file.attrs["age"] = row
    rows = lists(convert("data", format="samples"))
    assert rows["image"] == as_lists(numbers(row, row + 2, 4) for row in range(3))
    assert (rows["age"], rows["id"]) == ([0, 1, 2], ["0.h5", "1.h5", "2.h5"])


def test_class_folders_of_files_are_labels():
    paths = [f"{split}/{kind}/{row}.h5" for split in ("test", "train") for kind in ("cat", "dog") for row in (1, 2)]
    for seed, path in enumerate(paths):
        save({"x": numbers(seed, 3, 4)}, f"data/{path}")
    message = refusal("data")
    assert 'format="samples"' in message and 'format="hdf5"' in message
    manifest = convert("data", format="samples")
    assert (manifest.labels, manifest.ids) == (("label",), ("id",))
    assert by_split(manifest)["test"] == {
        "x": as_lists(numbers(seed, 3, 4) for seed in range(4)),
        "label": ["cat", "cat", "dog", "dog"],
        "id": paths[:4],
    }
    assert convert("data", format="hdf5").splits["test"].rows == 12


def test_files_of_one_picture_each_are_not_joined():
    for row in range(3):
        save({"image": numbers(row, 8, 8), "mask": numbers(9, 8, 8)}, f"data/{row}.h5")
    assert 'format="samples"' in refusal("data")
    assert convert("data", format="samples").splits["train"].rows == 3


def test_a_folder_of_files_with_many_samples():
    for split in ("train", "test"):
        save({str(row): numbers(row, 4, len(split)) for row in range(3)}, f"data/{split}.h5")
    assert "samples" in refusal("data")
    rows = lists(convert({"x": "data"}, format="samples"), "test")
    assert rows["x"] == as_lists(numbers(row, 4, 4) for row in range(3))


@pytest.mark.parametrize("pattern", ["img_{}", "images/{}"])
def test_a_dataset_with_a_row_for_each_sample_is_joined(pattern):
    members = {pattern.format(row): numbers(row, 4, 4) for row in range(12)}
    rows = lists(convert({"x": save(members | {"labels": np.arange(12)})}, label="labels"))
    assert list(rows.values()) == [as_lists(members.values()), list(members), list(range(12))]


def test_numbered_groups_above_the_samples():
    dataset = convert(save({f"{digit}/img_{row}": numbers(0, 4) for digit in range(5) for row in range(3)}))
    assert lists(dataset)["label"] == [str(digit) for digit in range(5) for _ in range(3)]
    dataset = convert(save({f"patient{who}/slice{row}": numbers(0, 4) for who in range(2) for row in range(3)}))
    assert not dataset.labels
    assert lists(dataset)["group"] == ["patient0"] * 3 + ["patient1"] * 3


def test_samples_named_for_splits_keep_them():
    save({f"{split}_{row}": numbers(0, 4, 4) for split in ("train", "test") for row in range(2)})
    assert lists(convert("a.h5", format="samples"), "test")["id"] == ["test_0", "test_1"]


def follow_drop(source):
    """Convert with the `--drop` that the refusal names, and return its argument and the dataset."""
    refused = run("convert", source, "-o", "out")
    names = re.findall(r"--drop ([\w,/]+)", refused.stderr)
    assert run("convert", source, "-o", "out", *(f"--drop={name}" for name in names)).returncode == 0
    return ",".join(names), npy2tfrec.read_manifest("out")


def test_a_dataset_beside_the_samples_is_named():
    argument, dataset = follow_drop(save({f"img_{row}": numbers(row, 4, 4) for row in range(3)} | {"names": [1, 2]}))
    assert argument == "names"
    assert lists(dataset)["id"] == ["img_0", "img_1", "img_2"]


def test_a_sample_that_was_never_written_is_refused():
    with h5py.File(save({f"img_{row}": numbers(row, 4) for row in range(3)}), "a") as file:
        file.create_dataset("img_3", (4,), "uint8")
    argument, dataset = follow_drop("a.h5")
    assert argument == "img_3"
    assert len(lists(dataset)["id"]) == 3


@pytest.mark.parametrize("extension", ["h5", "npz"])
@pytest.mark.parametrize("prefix", ["{}_set_", ""])
def test_a_list_of_classes_is_named(extension, prefix):
    for split, rows in (("train", 5), ("test", 3)):
        start = prefix.format(split)
        members = {"classes": np.array([b"a", b"b"]), "mean": [0.5]} if prefix else {"classes": [1, 2]}
        members |= {f"{start}x": numbers(rows, rows, 4), f"{start}y": np.arange(rows)}
        save(members, f"data/{split}_parts.{extension}")
    argument, dataset = follow_drop("data")
    assert argument == ("classes,mean" if prefix else "classes")
    for split, rows in (("train", 5), ("test", 3)):
        assert list(lists(dataset, split).values()) == [numbers(rows, rows, 4).tolist(), list(range(rows))]


def media_file(option, seed):
    content = io.BytesIO()
    if option == "image":
        Image.fromarray(numbers(seed, 8 + 8 * seed, 8, 3)).save(content, "JPEG")
    else:
        with wave.open(content, "wb") as sound:
            sound.setparams((1, 2, 8000, 0, "NONE", ""))
            sound.writeframes(numbers(seed, 100 + seed, dtype="<i2").tobytes() + bytes(20))  # It ends in silence.
    return content.getvalue()


@pytest.mark.parametrize("option", ["image", "audio"])
@pytest.mark.parametrize("kind", ["lists", "void", "padded", "matrix", "npz", "void samples", "byte samples"])
def test_media_files(option, kind):
    if option == "audio":
        pytest.importorskip("soundfile")
    contents = [media_file(option, seed) for seed in range(3)]
    padded = np.array(contents)
    as_bytes = [np.frombuffer(content, np.uint8) for content in contents]
    members = {
        "lists": {"media": np.array(as_bytes, h5py.vlen_dtype(np.uint8))},
        "void": {"media": padded.view(f"V{padded.itemsize}")},
        "matrix": {"media": padded.view(np.uint8).reshape(3, -1)},
        "void samples": {f"clip{row}/media": np.void(content) for row, content in enumerate(contents)},
        "byte samples": {f"clip{row}/media": content for row, content in enumerate(as_bytes)},
    }.get(kind, {"media": padded})
    dataset = convert(save(members, "a.npz" if kind == "npz" else "a.h5"), **{option: "media"})
    assert feature(dataset, "media").media == option
    assert list(arrays(dataset, decode=False)["media"]) == contents


def test_lists_of_numbers_are_not_files():
    save({"sound": np.array([np.ones(2), np.ones(3)], h5py.vlen_dtype(float))})
    assert "needs no audio" in refusal("a.h5", audio="sound")
    assert lists(convert("a.h5")) == {"sound": [[1, 1], [1, 1, 1]]}


def test_numbered_datasets_of_several_dtypes_are_features():
    columns = {"temp1": np.ones(5), "temp2": np.ones(5), "count1": np.arange(5), "count2": np.arange(5)}
    with h5py.File("t.h5", "w") as file:
        file.update(columns)
    manifest = convert("t.h5")
    assert manifest.splits["train"].rows == 5 and sorted(manifest.inputs) == sorted(columns)
