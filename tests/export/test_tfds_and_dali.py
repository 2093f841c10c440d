"""TensorFlow Datasets, DALI and the tfrecord package read what we export for them."""

import errno
import json
import logging
import os
import pickle
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support import convert, files, folder_of, run, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, UsageError

ROWS = 60
X = np.arange(ROWS * 200, dtype=np.float32).reshape(ROWS, 200)
DTYPES = ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), "float16", "float32", "float64"]


@pytest.fixture(scope="module")
def tfds(tf):
    tfds = pytest.importorskip("tensorflow_datasets")
    tfds.core.utils.gcs_utils._is_gcs_disabled = True  # Or it would look for its public bucket.
    return tfds


def read_with_tfds(tfds, manifest, split="train"):
    builder = tfds.builder_from_directory(npy2tfrec.export(manifest, "tfds"))
    assert builder.info.splits[split].num_examples == manifest.splits[split].rows
    dataset = builder.as_dataset(split=split, read_config=tfds.ReadConfig(interleave_cycle_length=1))
    rows = list(dataset.as_numpy_iterator())
    return {name: [row[name] for row in rows] for name in rows[0]}


def extremes(dtype, shape):
    if dtype == "bool":
        return np.resize([True, False, False, True, True], shape)
    limits = np.finfo(dtype) if "float" in dtype else np.iinfo(dtype)
    return np.resize(np.array([limits.min, limits.max, 0, 1, 7], dtype), shape)


def test_tfds_reads_every_number_type(tfds):
    sources = {f"{dtype}_scalar": extremes(dtype, ROWS) for dtype in DTYPES}
    sources |= {f"{d}_array": extremes(d, (ROWS, 2, 3)) for d in DTYPES if d not in ("uint32", "uint64")}
    found = read_with_tfds(tfds, convert(sources, shard_mb=0.02))
    assert [name for name, values in sources.items() if not same_bits(np.array(found[name]), values)] == []


def test_tfds_reads_text_times_packs_and_classes(tfds):
    table = pa.table(
        {
            "naïve text": ["é", "", "c"],
            "blob": [b"\x00\xff", b"", b"b\x00"],
            "pair": [["a", "b"], ["c", "d"], ["e", "f"]],
            "day": np.array([0, 1, -5], "datetime64[D]"),
            "point": [{"x": 1}, {"x": 2}, {"x": 3}],
            "a": [1.5, None, 3.0],
            "b": [4.0, 5.0, 6.0],
            "hot": [[0, 1], [1, 0], [0, 0]],
        }
    )
    found = read_with_tfds(tfds, convert(table, pack={"packed": "a,b"}, one_hot="hot"))
    np.testing.assert_array_equal(found.pop("packed"), [[1.5, 4], [np.nan, 5], [3, 6]])
    assert [pair.tolist() for pair in found.pop("pair")] == [[b"a", b"b"], [b"c", b"d"], [b"e", b"f"]]
    assert found == {
        "naïve text": ["é".encode(), b"", b"c"],
        "blob": [b"\x00\xff", b"", b"b\x00"],
        "day": [0, 1, -5],
        "point.x": [1, 2, 3],
        "hot": [1, 0, -1],
    }


@pytest.mark.parametrize("folder", ["My Data-2", "2024", "données"])
def test_tfds_reads_splits_and_slices(tfds, folder):
    options = {"split": {"train": 0.75, "hold_out": 0.25}, "ordered": True, "shard_mb": 0.01}
    manifest = npy2tfrec.convert({"x": X}, folder, **options)
    assert same_bits(np.array(read_with_tfds(tfds, manifest, "hold_out")["x"]), X[45:])
    sliced = tfds.builder_from_directory(f"{folder}/tfds").as_dataset(split="train[20:30]")
    assert sorted(float(row["x"][0]) for row in sliced) == X[20:30, 0].tolist()


def test_tfds_shards_are_links_and_the_dataset_is_untouched():
    manifest = npy2tfrec.convert({"x": X}, "out", shard_mb=0.02)
    before = files("out")
    for _ in range(2):
        result = run("export", "out", "--to", "tfds")
        assert result.returncode == 0 and "out/tfds" in result.stdout
    for number, path in enumerate(manifest.shard_paths()):
        assert os.path.samefile(path, f"out/tfds/train-{number:05d}.tfrecord")
    assert {name: data for name, data in files("out").items() if not name.startswith("tfds/")} == before


def test_tfds_shards_are_copied_where_links_fail(monkeypatch, caplog):
    def refuse(*paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    [shard] = npy2tfrec.convert({"x": X}, "out").shard_paths()
    with caplog.at_level(logging.INFO, "npy2tfrec"):
        copy = Path(npy2tfrec.export("out", "tfds"), "train-00000.tfrecord")
    assert copy.read_bytes() == Path(shard).read_bytes() and not copy.samefile(shard)
    assert "Copied the shards" in caplog.text


# The package's protobuf definitions clash with TensorFlow's, so it gets a process of its own.
READ_BY_INDEX = """
import pickle, sys
from tfrecord.reader import tfrecord_loader
from tfrecord.tools.tfrecord2idx import create_index

rows = []
for shard, index in zip(sys.argv[1::2], sys.argv[2::2]):
    create_index(shard, "theirs.idx")
    assert open(index).read() == open("theirs.idx").read()
    for half in range(2):
        rows += [(int(row["n"][0]), bytes(row["text"])) for row in tfrecord_loader(shard, index, shard=(half, 2))]
pickle.dump(rows, open("rows.pickle", "wb"))
"""


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("tfrecord"), reason="the tfrecord package is not installed")
def test_tfrecord_package_reads_by_our_index():
    texts = ["w" * (1 + n * 37 % 500) for n in range(1000)]
    manifest = convert(pd.DataFrame({"n": range(1000), "text": texts}), shard_mb=0.1)
    folder = npy2tfrec.export(manifest, "dali")
    paths = [path for shard in manifest.shard_paths() for path in (shard, f"{folder}/{Path(shard).name}.idx")]
    assert len(paths) == 8
    subprocess.run([sys.executable, "-c", READ_BY_INDEX, *paths], check=True, timeout=120)
    assert pickle.loads(Path("rows.pickle").read_bytes()) == list(enumerate(map(str.encode, texts)))


@pytest.mark.slow
def test_index_of_a_shard_that_is_read_in_several_steps():
    [shard] = convert({"x": np.zeros((100, 50_000), np.float32)}).shard_paths()
    index = Path(npy2tfrec.export(Path(shard).parent, "dali"), f"{Path(shard).name}.idx")
    size = os.path.getsize(shard) // 100
    assert index.read_text() == "".join(f"{row * size} {size}\n" for row in range(100))


@pytest.mark.parametrize(
    ("sources", "options", "to", "message"),
    [
        ({"x": X}, {"compression": "gzip"}, "tfds", "gzip"),
        ({"x": X}, {"compression": "gzip"}, "dali", "gzip"),
        (pa.table({"gappy": [1, None]}), {}, "tfds", '"gappy": it has missing values'),
        (pa.table({"tokens": [[1], [2, 3]]}), {}, "tfds", '"tokens": it is ragged'),
        (pa.table({"m/s": [1, 2]}), {}, "tfds", '"m/s"'),
        ({"z": np.ones(3, np.complex64)}, {}, "tfds", '"z": it is complex'),
        ({"u": np.ones((3, 2), np.uint32)}, {}, "tfds", '"u".*uint32'),
        ({"x": X}, {"split": "all"}, "tfds", 'split named "all"'),
        ({"x": X}, {"split": "v1.0"}, "tfds", 'split named "v1.0"'),
        ({"x": X}, {}, "tdfs", 'Did you mean "tfds"'),
    ],
)
def test_refusals_name_the_cause_and_write_nothing(sources, options, to, message):
    manifest = convert(sources, **options)
    with pytest.raises(UsageError, match=message):
        npy2tfrec.export(manifest, to)
    assert not (folder_of(manifest) / to).exists()


@pytest.mark.parametrize("to", ["tfds", "dali"])
def test_damaged_dataset_leaves_no_half_export(to):
    last = npy2tfrec.convert({"x": X}, "out", shard_mb=0.02).shard_paths()[-1]
    os.truncate(last, 100)
    with pytest.raises(DatasetError, match=f"{Path(last).name} is cut short"):
        npy2tfrec.export("out", to)
    assert not Path("out", to).exists()


@pytest.mark.parametrize(("option", "rows"), [("append", ROWS + 5), ("overwrite", 5)])
def test_exports_never_go_stale(option, rows, caplog):
    old = npy2tfrec.convert({"x": X}, "out", shard_mb=0.02, split="hold_out")
    for to in ("tfds", "dali"):
        npy2tfrec.export("out", to)
    Path("out/dali/notes.txt").write_text("mine")
    with caplog.at_level(logging.INFO, "npy2tfrec"):
        npy2tfrec.convert({"x": X[:5]}, "out", split="hold_out", **{option: True})
    assert not Path("out/tfds").exists() and os.listdir("out/dali") == ["notes.txt"]
    assert 'export(path, to="tfds")' in caplog.text and 'export(path, to="dali")' in caplog.text
    info = json.loads(Path(npy2tfrec.export(old, "tfds"), "dataset_info.json").read_text())
    assert sum(map(int, info["splits"][0]["shardLengths"])) == rows


def test_tfds_gives_inputs_and_labels_as_supervised(tfds):
    for inputs in ({"x": X}, {"x": X, "z": X[:, 0]}):
        manifest = convert(inputs | {"y": np.arange(ROWS), "key": np.arange(ROWS)}, label="y", id="key")
        builder = tfds.builder_from_directory(npy2tfrec.export(manifest, "tfds"))
        x, y = next(builder.as_dataset(split="train", as_supervised=True, batch_size=ROWS).as_numpy_iterator())
        found = x if len(inputs) > 1 else {"x": x}
        assert found.keys() == inputs.keys() and same_bits(found["x"], X) and y.tolist() == list(range(ROWS))


READ_WITH_DALI = """
import sys
import numpy as np
from nvidia.dali import fn, pipeline_def, tfrecord, types

@pipeline_def(batch_size=60, num_threads=1, device_id=None)
def rows():
    fixed = tfrecord.FixedLenFeature
    features = {"x": fixed((), tfrecord.string, ""), "y": fixed((), tfrecord.int64, -1)}
    row = fn.readers.tfrecord(path=sys.argv[1::2], index_path=sys.argv[2::2], features=features)
    return fn.reinterpret(row["x"], dtype=types.FLOAT, shape=[200]), row["y"]

np.savez("dali", *(output.as_array() for output in rows().run()))
"""


@pytest.mark.skipif(not (find_spec("nvidia") and find_spec("nvidia.dali")), reason="DALI is not installed")
def test_dali_reads_by_our_index():
    manifest = convert({"x": X, "y": np.arange(ROWS)}, shard_mb=0.02)
    folder = npy2tfrec.export(manifest, "dali")
    paths = [path for shard in manifest.shard_paths() for path in (shard, f"{folder}/{Path(shard).name}.idx")]
    subprocess.run([sys.executable, "-c", READ_WITH_DALI, *paths], check=True, timeout=120)
    x, y = np.load("dali.npz").values()
    assert len(paths) > 2 and same_bits(x, X) and y.tolist() == list(range(ROWS))
