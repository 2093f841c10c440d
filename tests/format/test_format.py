"""The contract on disk: the frozen datasets of each format, the JSON Schema, and exact bytes.

The folders in frozen/ were written by a release, and must never change. A new format version adds folders:
`cd tests && python -m format.test_format` writes those that are absent.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import jsonschema
import numpy as np
import pyarrow as pa
import pytest
from pictures import save
from support import ROOT, convert, lists

import npy2tfrec

FROZEN = ROOT / "tests/frozen"
SCHEMA = json.loads((ROOT / "docs/reference/manifest.schema.json").read_text())
NUMBERS = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]
SERIES = {"store": [7] * 3 + [5] * 3, "x": [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]}
PIXELS = np.arange(72, dtype="uint8").reshape(4, 6, 3)


def every_encoding():
    """The sources, and the rows that they must come back as."""
    sources = {}
    for dtype in NUMBERS:
        extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max] if "int" in dtype else [0, 1.5]
        sources[dtype] = np.array([*extremes, 1, 0], dtype)
        sources[f"{dtype} array"] = np.tile(sources[dtype][:, None, None], (1, 2, 3))
    sources |= {
        "text": pa.array(["é", "", None, "x" * 200]),
        "binary": pa.array([b"\0\xff", None, b"", b"a"]),
        "gaps": pa.array([None, -1, 2, None]),
        "text array": pa.array([["a", "b"], ["", "c"], None, ["d", "e"]]),
        "ragged": pa.array([[[1, 2], [3]], [], None, [[]]]),
        "ragged text": pa.array([["a"], [], ["b", "c"], None]),
        "when": pa.array([0, 1, None, -5], pa.timestamp("ms", "UTC")),
    }
    rows = {
        name: v.tolist() if isinstance(v, np.ndarray) else v.to_pylist()
        for name, v in sources.items()
        if name != "when"
    }
    rows |= {
        "when": [0, 1, None, -5],
        "hot": [[1, 0], [0, 1], [0, 0], [1, 0]],
        "pack": [[1, 5], [None, 6], [3, 7], [4, 8]],
    }
    return sources | {"hot": np.uint8(rows["hot"]), "p1": pa.array([1, None, 3, 4]), "p2": np.arange(5, 9)}, rows


def write(folder, compression):
    options = {"one_hot": "hot", "pack": "pack=p1,p2", "label": "hot", "id": "int64", "compression": compression}
    npy2tfrec.convert(every_encoding()[0], folder, shard_mb=0.005, **options)
    return npy2tfrec.convert(every_encoding()[0], folder, append=True, split="val")


def write_blocks(folder):
    return npy2tfrec.convert({"n": np.arange(300, dtype="uint16")}, folder, shard_mb=0.007)


def write_format_2():
    """Each kind of dataset that needs it, in the working folder."""
    table = {name: np.array(values) for name, values in SERIES.items()}
    npy2tfrec.convert(table, "2-series", series="store", categorical="store")
    Path("2-indexed/sub").mkdir(parents=True)
    shutil.copy(convert(table).shard_paths()[0], "2-indexed/sub/a.tfrecord")
    npy2tfrec.index("2-indexed", raw="x=float64")
    save("a.png", PIXELS)
    coco = {
        "categories": [{"id": 1, "name": "cat"}],
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 0, 2, 3], "iscrowd": 1}],
    }
    Path("coco.json").write_text(json.dumps(coco))
    npy2tfrec.convert("coco.json", "2-images", image_dir=".")


@pytest.mark.parametrize("name", ["1-none", "1-gzip"])
def test_frozen_datasets_open_whole(tf, name):
    manifest, rows = npy2tfrec.read_manifest(FROZEN / name), every_encoding()[1]
    assert npy2tfrec.verify(manifest) and lists(manifest, "train") == lists(manifest, "val") == rows
    records = tf.data.TFRecordDataset(manifest.shard_paths(), "GZIP" if "gzip" in name else "")
    parsed = npy2tfrec.parser(manifest, missing="nan")(next(iter(records.batch(4))))
    assert all(parsed[name].numpy().tolist() == rows[name] for name in rows if name.split()[0] in NUMBERS)


def test_frozen_datasets_of_format_2_open_whole():
    series, indexed, images = (
        npy2tfrec.read_manifest(FROZEN / f"2-{name}") for name in ("series", "indexed", "images")
    )
    assert all(one.format_version == 2 and npy2tfrec.verify(one) for one in (series, indexed, images))
    assert lists(series) == lists(indexed) == SERIES
    [windows] = npy2tfrec.batches(series, features=["store"], window=3, encode="ids")
    assert windows["store"].tolist() == [[2] * 3, [1] * 3]
    [row] = npy2tfrec.rows(images)
    assert np.array_equal(row["image"], PIXELS) and row["boxes"].tolist() == [[1, 0, 3, 3]]
    assert (row["id"], row["classes"].tolist(), row["crowd"].tolist()) == (b"a.png", [b"cat"], [True])


def test_a_frozen_dataset_keeps_its_shuffled_order():
    batches = npy2tfrec.batches(FROZEN / "1-blocks", batch_size=300, shuffle=True, seed=1, memory_mb=0.04)
    [order] = (batch.tolist() for batch in batches)
    assert order[:12] == [47, 76, 280, 112, 111, 36, 39, 50, 201, 296, 133, 72] and sorted(order) == list(range(300))


def closed(schema):
    """The schema with no room for keys that it does not list."""
    if not isinstance(schema, dict):
        return schema
    return {
        key: False if key == "additionalProperties" and value is True else closed(value)
        for key, value in schema.items()
    }


def test_manifests_follow_the_json_schema():
    Path("t.csv").write_text("a,b\n" + "".join(f"{n},w{n}\n" for n in range(1100)))
    fresh = [
        write("all", "gzip"),
        convert("t.csv", split="train=0.5,val=0.5"),
        convert("t.csv", stats=False),
        convert("t.csv"),
    ]
    for manifest in fresh:
        jsonschema.validate(json.loads(Path(manifest.path).read_text()), closed(SCHEMA))
    for path in FROZEN.glob("*/manifest.json"):
        jsonschema.validate(json.loads(path.read_text()), SCHEMA)


def test_manifests_of_later_formats_and_of_folds_follow_the_json_schema():
    table = {"store": np.arange(12) % 3, "city": np.array(["a", "b"] * 6), "x": np.arange(12.0)}
    folds = convert(table, folds=2, categorical="city")
    Path("old/sub folder").mkdir(parents=True)
    Path("old/sub folder/a").write_bytes(Path(folds.shard_paths("fold0")[0]).read_bytes())
    by_version = {
        1: [folds, convert(table, like=folds)],
        3: [convert({"x": np.ones((9, 2, 3)), "y": np.zeros(9, int)}, label="y", channel_axis={"x": 0})],
        2: [convert(table, series="store"), convert(table, categorical="store"), npy2tfrec.index("old", raw="x=int8")],
    }
    validator = jsonschema.Draft202012Validator(closed(SCHEMA))
    for version, manifests in by_version.items():
        for manifest in manifests:
            validator.validate(document := json.loads(Path(manifest.path).read_text()))
            assert document["format_version"] == version
    for path in ("../a", "/a", "a/../../b", "a\\b"):
        document["splits"]["train"]["shards"][0]["path"] = path
        assert not validator.is_valid(document)


def test_manifests_of_sounds_masks_and_boxes_follow_the_json_schema():
    pytest.importorskip("soundfile").write("tone.wav", np.zeros(80), 8000)
    pillow = pytest.importorskip("PIL.Image")
    pillow.fromarray(PIXELS).save("photo.png")
    shades = pillow.fromarray(255 * np.eye(4, 6, dtype="uint8"))
    masks = []
    for mode in ("L", "P", "RGB"):
        shades.convert(mode).save(f"{mode}.png")
        masks.append(convert(files(x="photo.png", y=f"{mode}.png"), image=["x", "y"], label="y"))
    box = np.float32([[0, 0, 2, 2]])
    by_version = {
        2: masks,
        3: [
            convert(files(x="tone.wav"), audio="x"),
            convert(files(x="photo.png") | {"y": box}, image="x", boxes="y", label="y"),
            convert({"x": PIXELS[None], "y": box}, boxes="y", label="y"),
        ],
    }
    for version, manifests in by_version.items():
        for manifest in manifests:
            jsonschema.validate(document := json.loads(Path(manifest.path).read_text()), closed(SCHEMA))
            assert document["format_version"] == version


def files(**paths):
    """One row with the bytes of each file."""
    return {name: np.array([Path(path).read_bytes()], object) for name, path in paths.items()}


def test_the_exact_bytes_of_a_record(tf):
    manifest = convert({"t": np.array(["hi"]), "n": np.uint8([5])})
    payload = bytes.fromhex("0a 9a80808000  0a0b 0a016e 1206 1a04 0a02 8500  0a0b 0a0174 1206 0a04 0a02 6869")
    with tf.io.TFRecordWriter("stock") as writer:
        writer.write(payload)
    assert Path(manifest.shard_paths()[0]).read_bytes() == Path("stock").read_bytes()


if __name__ == "__main__":
    for compression in ("none", "gzip"):
        if not (folder := FROZEN / f"1-{compression}").exists():
            write(folder, compression)
    if not (FROZEN / "1-blocks").exists():
        write_blocks(FROZEN / "1-blocks")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # A manifest records the paths of its sources.
        write_format_2()
        for folder in Path().glob("2-*"):
            if not (FROZEN / folder).exists():
                shutil.copytree(folder, FROZEN / folder)
        os.chdir(FROZEN)
