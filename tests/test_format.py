"""The contract on disk: the frozen datasets of format 1, the JSON Schema, and exact bytes.

The folders in frozen/ were written by a release, and must never change. A new format version adds folders:
run this file to write those that are absent.
"""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pyarrow as pa
import pytest
from support import convert, lists

import npy2tfrec

FROZEN = Path(__file__).parent / "frozen"
SCHEMA = json.loads((Path(__file__).parents[1] / "docs" / "manifest.schema.json").read_text())
NUMBERS = [np.dtype(code).name for code in "?bhiqBHIQefdFD"]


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


@pytest.mark.parametrize("name", ["1-none", "1-gzip"])
def test_frozen_datasets_open_whole(tf, name):
    manifest, rows = npy2tfrec.read_manifest(FROZEN / name), every_encoding()[1]
    assert npy2tfrec.verify(manifest) and lists(manifest, "train") == lists(manifest, "val") == rows
    records = tf.data.TFRecordDataset(manifest.shard_paths(), "GZIP" if "gzip" in name else "")
    parsed = npy2tfrec.parser(manifest)(next(iter(records.batch(4))))
    assert all(parsed[name].numpy().tolist() == rows[name] for name in rows if name.split()[0] in NUMBERS)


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
    for path in FROZEN.glob("1-*/manifest.json"):
        jsonschema.validate(json.loads(path.read_text()), SCHEMA)


def test_manifests_of_format_2_and_of_folds_follow_the_json_schema():
    table = {"store": np.arange(12) % 3, "city": np.array(["a", "b"] * 6), "x": np.arange(12.0)}
    folds = convert(table, folds=2, categorical="city")
    Path("old/sub folder").mkdir(parents=True)
    Path("old/sub folder/a").write_bytes(Path(folds.shard_paths("fold0")[0]).read_bytes())
    by_version = {
        1: [folds, convert(table, like=folds)],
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
