"""Other tools' TFRecord files: inspect, verify, convert and index, against stock TensorFlow."""

import bz2
import gzip
import json
import os
import shutil
import struct
import subprocess
import sys
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest
from fastcrc.crc32 import iscsi
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert, files, part_size, run

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, UsageError, batches, index, rows, verify


def framed(payload, length=None):
    def masked(data):
        crc = iscsi(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    header = struct.pack("<Q", len(payload) if length is None else length)
    return header + masked(header) + payload + masked(payload)


@pytest.fixture(scope="module")
def save(tf):
    """Writes dicts of lists with stock TensorFlow. A key that starts with "@" is a feature list."""

    def feature(values):
        if values is None:
            return tf.train.Feature()
        kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(values[0]) if values else int]
        return tf.train.Feature(**{kind: {"value": values}})

    def write(path, examples, compression=""):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with tf.io.TFRecordWriter(str(path), compression) as writer:
            for example in examples:
                message = tf.train.SequenceExample()
                for key, values in example.items():
                    if key.startswith("@"):
                        message.feature_lists.feature_list[key[1:]].feature.extend(map(feature, values))
                    else:
                        message.context.feature[key].CopyFrom(feature(values))
                writer.write(message.SerializeToString())

    return write


def table(dataset, split=None):
    return rows(dataset, split).to_arrow().to_pydict()


def types(manifest):
    return {feature.name: (feature.dtype, feature.shape, feature.gaps) for feature in manifest.features}


def as_lists(value):
    if hasattr(value, "to_list"):
        return value.to_list()
    value = np.asarray(value)
    return list(map(as_lists, value)) if value.dtype == object and value.ndim else value.tolist()


def assert_parser_agrees(tf, manifest):
    parse = npy2tfrec.parser(manifest, missing="nan")
    records = next(iter(tf.data.TFRecordDataset(manifest.shard_paths()).batch(10**4).map(parse)))
    options = {"features": list(records), "label": False, "as_dict": True, "missing": "nan"}
    [loaded] = npy2tfrec.load(manifest, batch_size=10**4, **options)
    np.testing.assert_equal(*({name: as_lists(own) for name, own in found.items()} for found in (records, loaded)))


EXAMPLES = [
    {"n": [1], "v": [0.5, 1.5], "tags": [b"a", b"b"], "blob": [b"ok"], "some": [7], "@steps": [[1, 2], [3, 4]]},
    {"n": [-2], "v": [2.0, 3.0], "tags": [], "blob": [b"\xff"], "some": None, "@steps": []},
    {"n": [2**62], "v": [4.0, 5.0], "tags": ["é".encode()], "blob": [b""], "@steps": [[5, 6]], "@n": [[1], [2, 3]]},
]
TABLE = {
    "blob": [b"ok", b"\xff", b""],
    "n": [1, -2, 2**62],
    "n/steps": [None, None, [[1], [2, 3]]],
    "some": [7, None, None],
    "steps": [[[1, 2], [3, 4]], [], [[5, 6]]],
    "tags": [["a", "b"], [], ["é"]],
    "v": [[0.5, 1.5], [2.0, 3.0], [4.0, 5.0]],
}


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
@pytest.mark.parametrize("name", ["data", "data.csv", "data.npy", "data.tfrecord.gz"])
def test_files_are_known_by_their_content(save, name, compression):
    save(name, EXAMPLES, compression)
    manifest = convert(name)
    assert table(manifest) == TABLE and verify(name).rows == 3
    assert types(manifest) == {
        "blob": ("binary", (), False),
        "n": ("int64", (), False),
        "n/steps": ("int64", (2, None), True),
        "some": ("int64", (), True),
        "steps": ("int64", (None, 2), False),
        "tags": ("string", (None,), False),
        "v": ("float32", (2,), False),
    }


@pytest.mark.parametrize("how", ["folder", "glob", "listed", "index"])
def test_files_share_one_schema(save, how):
    """Alone, the first would have scalars, text and no gaps."""
    for number, example in enumerate(EXAMPLES):
        save(f"old/part-{number}", [example])
    save("old/part-3", [])
    Path("old/labels.txt").write_text("cat\ndog\n")
    given = {"folder": "old", "glob": "old/part-*", "listed": [f"old/part-{number}" for number in range(3)]}
    assert table(index("old") if how == "index" else convert(given[how])) == TABLE


values = st.sampled_from(
    [st.integers(-(2**63), 2**63 - 1), st.floats(width=32, allow_nan=False), st.binary(max_size=3)]
)


@st.composite
def columns(draw, count):
    sizes = draw(st.sampled_from([(1, 1), (2, 2), (1, 3)]))
    cell = st.lists(draw(values), min_size=sizes[0], max_size=sizes[1])
    cell = st.lists(cell, min_size=1, max_size=3) if (has_steps := draw(st.booleans())) else cell
    return has_steps, draw(st.lists(cell | st.none() if draw(st.booleans()) else cell, min_size=count, max_size=count))


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(1, 6).flatmap(lambda count: st.lists(columns(count), min_size=1, max_size=3)))
@pytest.mark.filterwarnings("ignore:Missing")
def test_index_convert_and_parser_agree(tf, save, drawn):
    keys = {f"{'@' * has_steps}k{number}": cells for number, (has_steps, cells) in enumerate(drawn)}
    count = len(drawn[0][1])
    examples = [{"row": [row]} | {k: cells[row] for k, cells in keys.items() if cells[row]} for row in range(count)]
    shutil.rmtree("old", ignore_errors=True)
    save("old/a.tfrecord", examples)
    indexed, converted = index("old"), convert("old/a.tfrecord")
    assert types(indexed) == types(converted) and table(indexed) == table(converted)
    if not any(f.widens_for_gaps for f in indexed.features):
        assert_parser_agrees(tf, indexed)


def test_raw_arrays_and_tensors(tf, save):
    rng = np.random.default_rng(0)
    square, clouds = rng.random((4, 2, 3), np.float32), [rng.integers(0, 9, (n, 2), np.uint32) for n in (1, 0, 3, 200)]
    wide = [rng.random((2, n)) for n in (1, 4, 0, 2)]

    def serialized(array):
        return tf.io.serialize_tensor(array).numpy()

    examples = [
        {"square": [s.tobytes()], "flat": [s.tobytes()], "cloud": [c.tobytes()], "wide": [serialized(w)]}
        | {"fixed": [serialized(s)], "one": [serialized(np.int8(n))], "frames": [s.tobytes()] * (n + 1)}
        | ({"rare": [c.tobytes()]} if n % 2 == 0 else {})
        for n, (s, c, w) in enumerate(zip(square, clouds, wide, strict=True))
    ]
    save("old/a.tfrecord", examples)
    raw = {"square": "float32:2,3", "flat": np.float32, "cloud": "uint32:-1,2", "frames": "float32:6"}
    raw |= {"wide": "tensor", "fixed": "tensor", "one": "tensor", "rare": "uint32"}
    for manifest in (convert("old", raw=raw), index("old", raw=raw)):
        assert table(manifest) == {
            "square": square.tolist(),
            "fixed": square.tolist(),
            "flat": square.reshape(4, 6).tolist(),
            "cloud": [cloud.tolist() for cloud in clouds],
            "wide": [one.tolist() for one in wide],
            "one": [0, 1, 2, 3],
            "frames": [[one.ravel().tolist()] * (n + 1) for n, one in enumerate(square)],
            "rare": [clouds[0].ravel().tolist(), None, clouds[2].ravel().tolist(), None],
        }
        assert types(manifest)["wide"] == ("float64", (2, None), False)
    assert_parser_agrees(tf, manifest)


@pytest.mark.parametrize(
    ("raw", "error", "message"),
    [
        ("x=float32:5", SourceError, '"x" has 8 bytes, not 20'),
        ("x=complex128", SourceError, "not a multiple of 16"),
        ("x=tensor", SourceError, "not what tf.io.serialize_tensor writes"),
        ("words=tensor", SourceError, "a tensor of strings"),
        ("n=int8", UsageError, "holds numbers already"),
        ("z=int8", UsageError, 'no key "z"'),
        ("x=float33", UsageError, "A type is one of"),
        ("x=int8:-1,-1", UsageError, "one axis may be -1"),
        ("float32", UsageError, "Cannot use raw="),
    ],
)
def test_a_wrong_raw_type_is_refused(tf, save, raw, error, message):
    save("a.tfrecord", [{"x": [bytes(8)], "n": [1], "words": [tf.io.serialize_tensor(["a"]).numpy()]}])
    with pytest.raises(error, match=message):
        convert("a.tfrecord", raw=raw)


def test_a_key_of_two_kinds_is_refused_or_dropped(save):
    save("old/a.tfrecord", [{"x": [1], "y": [1]}, {"x": [1.5], "y": [2]}])
    for attempt in (convert, index):
        with pytest.raises(SourceError, match=r"record 1 has float_list and .*record 0 has int64_list"):
            attempt("old")
    assert table(convert("old", drop="x")) == {"y": [1, 2]}


def test_appended_files_take_the_datasets_shapes_and_raw_types(save):
    save("a.tfrecord", [{"v": [1, 2], "x": [b"ab"]}, {"v": [3], "x": [b"cd"]}])
    save("b.tfrecord", [{"v": [4], "x": [b"ef"]}])
    npy2tfrec.convert("a.tfrecord", "data", raw="x=uint8")
    npy2tfrec.convert("b.tfrecord", "data", append=True)
    assert table("data") == {"v": [[1, 2], [3], [4]], "x": [[97, 98], [99, 100], [101, 102]]}


@pytest.mark.parametrize("compression", ["", "GZIP"])
def test_many_parts_and_sparse_keys(save, compression):
    save("a.tfrecord", [{"n": [n], "pad": [bytes(300)], f"k{n % 40}": [n]} for n in range(3000)], compression)
    with part_size(20_000):
        found = table(convert("a.tfrecord"))
    assert found["n"] == list(range(3000)) and found["k7"] == [n if n % 40 == 7 else None for n in range(3000)]


def test_tfds_folders_have_their_splits(save):
    for split, count in (("train", 2), ("validation_matched", 1)):
        for number in range(count):
            save(f"glue/1.0.0/glue-{split}.tfrecord-0000{number}-of-0000{count}", [{"n": [number]}])
    Path("glue/1.0.0/dataset_info.json").write_text("{}")
    for manifest in (convert("glue"), index("glue/1.0.0")):
        assert {name: split.rows for name, split in manifest.splits.items()} == {"train": 2, "validation_matched": 1}
    os.remove("glue/1.0.0/glue-train.tfrecord-00001-of-00002")
    with pytest.raises(SourceError, match="lack 1 file"):
        index("glue/1.0.0")
    save("glue/1.0.0/glue-train.tfrecord-00001-of-00002", [{"n": [1]}])
    save("glue/2.0.0/glue-train.tfrecord-00000-of-00001", [{"n": [0]}])
    with pytest.raises(UsageError, match="one version"):
        convert("glue")


GOOD = framed(b"\n\x0c\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x07")


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (GOOD[:5], "the file ends inside it"),
        (GOOD[:-1], "the file ends inside it"),
        (b"\x01" + GOOD[1:], "its length does not match its checksum"),
        (GOOD[:-5] + b"\x08" + GOOD[-4:] + GOOD, "its content does not match its checksum"),
        (framed(b"", 2**31 - 1), "the file ends inside it"),
        (framed(b"", 2**63), "a record's limit is 2 GiB"),
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, zlib.compress], ids=["plain", "gzip", "zlib"])
def test_damage_is_named_by_file_record_and_offset(tail, cause, pack):
    import pyarrow as pa

    Path("bad").write_bytes(pack(GOOD * 2 + tail))
    before = pa.default_memory_pool().max_memory()
    tracemalloc.start()
    [damage] = verify("bad").damage
    with pytest.raises(SourceError, match=rf"bad, record 2 at byte {2 * len(GOOD)}.*{cause}"):
        convert("bad")
    peak = tracemalloc.get_traced_memory()[1] + pa.default_memory_pool().max_memory() - before
    tracemalloc.stop()
    assert (damage.path, damage.rows) == ("bad", range(2, 3)) and cause in damage.problem and peak < 100 << 20


@pytest.mark.parametrize("cut", [4, 8, 30])
def test_a_cut_compressed_stream_is_damage(cut):
    Path("bad.gz").write_bytes(gzip.compress(GOOD * 9000)[:-cut])
    done = run("verify", "bad.gz")
    assert done.returncode == 1 and "bad.gz, record " in done.stdout and "cut short" in done.stdout


def test_gzip_members_and_large_records(save):
    Path("two.gz").write_bytes(gzip.compress(GOOD * 2) + gzip.compress(GOOD))
    assert table(convert("two.gz")) == {"n": [7, 7, 7]}
    blobs = [b"\xff", os.urandom(9 << 20), b"\xfe"]
    save("old/big.tfrecord", [{"blob": [blob]} for blob in blobs])
    assert table(index("old")) == table(convert("old")) == {"blob": blobs}


def test_a_damaged_file_among_others_is_never_passed_over():
    Path("old").mkdir()
    Path("old/part-0").write_bytes(b"garbage" + GOOD)
    Path("old/part-1").write_bytes(GOOD)
    with pytest.raises(SourceError, match="part-0, record 0 at byte 0"):
        convert("old")
    assert [damage.path for damage in verify("old").damage] == ["old/part-0"]


def test_other_messages_are_refused():
    """A list of Examples parses as one Example, with keys that hold nothing."""
    example = GOOD[12:-4]
    for payload in (b"\n" + bytes([len(example)]) + example, b"\x18\x05", b"plain text"):
        Path("other").write_bytes(framed(payload) * 2)
        assert verify("other")
        with pytest.raises(SourceError, match=r"Only tf\.train\.Example and SequenceExample"):
            convert("other")


@pytest.fixture
def old(save):
    for split, numbers in (("train", range(900)), ("test", range(900, 1000))):
        for part in range(2):
            examples = [{"n": [n], "x": [n / 2, 1.0], "y": [b"odd" if n % 2 else b"even"]} for n in numbers]
            save(f"old/{split} {part}.rec", examples[part * len(numbers) // 2 :][: len(numbers) // 2])
    return files("old")


def test_an_indexed_folder_is_a_dataset_like_any_other(old):
    done = run("index", "old", "--label", "y", "--id", "n")
    assert done.returncode == 0 and "1,000 Examples in 4 TFRecord files" in done.stderr
    assert files("old").items() > old.items() and len(list(Path("old").glob("train*"))) == 2
    shutil.move("old", "moved")
    assert verify("moved").rows == 1000 and npy2tfrec.read_manifest("moved").format_version == 2
    options = {"features": "n", "label": False, "shuffle": True, "seed": 1, "world_size": 2, "batch_size": 50}
    shares = [list(batches("moved", rank=rank, **options)) for rank in range(2)]
    assert sorted(np.concatenate(shares).ravel()) == list(range(900)) != np.concatenate(shares).ravel().tolist()
    np.testing.assert_equal(list(batches("moved", rank=1, start_batch=4, **options)), shares[1][4:])
    [(x, y)] = batches("moved", batch_size=900, encode=True)
    assert np.allclose(x.mean(axis=0), 0, atol=1e-5) and y.tolist() == [0, 1] * 450
    assert table(convert("moved"), "test") == table("moved", "test") == table(convert("moved/test*", like="moved"))
    assert len(list(Path(npy2tfrec.export("moved", "dali")).iterdir())) == 4
    assert index("moved").splits.keys() == {"train", "test"} and not Path("moved/dali").exists()


@pytest.mark.parametrize("change", [lambda data: data + GOOD, lambda data: data[:-1] + b"?", lambda data: b""])
def test_a_file_that_changed_since_it_was_indexed_is_an_error(old, change):
    index("old")
    Path("old/train 1.rec").write_bytes(change(old["train 1.rec"]))
    for read in (lambda: list(batches("old")), lambda: rows("old")[-1]):
        with pytest.raises(DatasetError, match=r"(?s)train 1\.rec.*changed since it was indexed"):
            read()
    assert [damage.path for damage in verify("old").damage] == ["train 1.rec"]


def test_what_index_refuses(old, save):
    index("old")
    for options in ({"append": True}, {"overwrite": True}):
        with pytest.raises(UsageError, match="another tool's files"):
            npy2tfrec.convert({"n": np.arange(2)}, "old", **options)
    with pytest.raises(UsageError, match="not an earlier index"):
        index(Path(convert({"n": np.arange(2)}).path).parent)
    save("packed/a.tfrecord", EXAMPLES, "GZIP")
    done = run("index", "packed")
    assert done.returncode == 2 and "npy2tfrec convert" in done.stderr and os.listdir("packed") == ["a.tfrecord"]
    manifest = json.loads(Path("old/manifest.json").read_text())
    manifest["splits"]["test"]["shards"][0]["path"] = "../packed/a.tfrecord"
    Path("old/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(DatasetError, match="inside the dataset's folder"):
        rows("old")


def test_a_renamed_feature_list_never_takes_another_keys_name(save):
    save("old/a.tfrecord", [{"n": [1], "@n": [[2], [3]], "n/steps": [7, 8], "@n/steps2": [[4], [5]]}])
    expected = {"n": [1], "n/steps": [[7, 8]], "n/steps2": [[4, 5]], "n/steps3": [[2, 3]]}
    assert table(convert("old")) == table(index("old")) == expected


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("a.tfrecord", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("a.tfrecord.bz2", bz2.compress(GOOD), "packed with bzip2"),
        ("a.tfrecord.gz", gzip.compress(gzip.compress(GOOD)), "compressed twice"),
    ],
    ids=["lfs", "bzip2", "twice"],
)
def test_what_stands_in_for_a_tfrecord_file_is_named(name, data, cause):
    Path(name).write_bytes(data)
    assert cause in verify(name).damage[0].problem
    with pytest.raises(SourceError, match=cause):
        convert(name)


def test_verify_takes_other_tools_indexes_and_empty_files_and_globs(caplog):
    Path("old").mkdir()
    for name, data in {"a.tfrecord": GOOD, "a.tfrecord.index": b"0 30\n", "b.tfrecord": b""}.items():
        Path("old", name).write_bytes(data)
    with caplog.at_level("INFO", "npy2tfrec"):
        assert verify("old").rows == 1 and "1 empty file" in caplog.text
    for glob, message in (("old/c*", "matches no files"), ("old/*.index", "matches no TFRecord files")):
        with pytest.raises(SourceError, match=message):
            verify(glob)
    npy2tfrec.convert("old", "data")
    found = verify("data/*")
    assert found.ok and (found.shards, found.rows) == (1, 1)


def test_the_notes_and_hints_of_index_are_its_own(save):
    for name in ("train", "test"):
        save(f"old/{name}.tfrecord", [{"x": [b"\xff\xff"], "y": [1]}] * 2)
    assert not any("raw" in note for note in index("old", raw="x=int8", label="y").runs[0]["notes"])
    assert "manifest.json" not in " ".join(index("old", label="y").runs[0]["notes"])
    save("old/extra.tfrecord", [{"x": [b"ab"], "y": [1]}])
    with pytest.raises(UsageError, match='extra.tfrecord.*\n.*allow="declared-splits"'):
        index("old")
    assert index("old", allow="declared-splits").splits["train"].rows == 5


def test_indexing_again_keeps_the_options_that_are_not_given_again(save):
    save("old/a.tfrecord", [{"x": [b"\1\2"], "n": [7], "y": [1]}] * 2)
    first = index("old", raw="x=int8", label="y", id="n")
    assert run("index", "old").returncode == 0
    again = index("old")
    assert (again.features, again.labels, again.ids, again.inputs) == (first.features, ("y",), ("n",), ("x",))
    swapped = index("old", label="n")
    assert (swapped.labels, swapped.ids) == (("n",), ())


def test_a_second_glob_adds_its_split_to_the_index(old):
    assert list(index("old/train*", label="y").splits) == ["train"]
    both = index("old/test*")
    assert {split: table(both, split)["n"] for split in both.splits} == {
        "train": list(range(900)),
        "test": list(range(900, 1000)),
    }
    assert both.labels == ("y",) and verify("old").rows == 1000
    assert {name: split.rows for name, split in index("old/train 0*").splits.items()} == {"train": 450, "test": 100}


def test_files_named_for_one_split_are_that_split(old):
    assert list(index("old/test*").splits) == ["test"]


def test_indexing_removes_what_a_killed_run_left(old):
    index("old")
    litter = [Path(folder, ".0123456789abcdef.part") for folder in ("old", "old/.npy2tfrec-index")]
    for file in [*litter, Path("old/mine.part")]:
        file.write_bytes(b"half")
    index("old")
    assert list(Path("old").rglob("*.part")) == [Path("old/mine.part")]


def test_inspect_offers_each_compression_and_index_where_it_works(save, capsys):
    from npy2tfrec._cli.main import cli

    def shown(*arguments):
        cli.main(["inspect", "old", *arguments], standalone_mode=False)
        return capsys.readouterr().out

    save("old/a.tfrecord", EXAMPLES)
    assert "npy2tfrec index old --label n\n" in shown("--label", "n") and " index " not in shown("--drop", "n")
    save("old/b.tfrecord", EXAMPLES, "GZIP")
    text = shown()
    assert '(gzip_files, compression_type="GZIP")' in text and "(plain_files)" in text and " index " not in text


def test_none_of_it_needs_tensorflow(old):
    program = """
import sys
sys.modules["tensorflow"] = sys.modules["google.protobuf"] = None
import npy2tfrec
assert npy2tfrec.verify("old") and npy2tfrec.rows(npy2tfrec.index("old"))[3]["n"] == 3
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def pasted(tf, path):
    """The parser that `inspect` prints."""
    shown = run("inspect", path, "--head", 0).stdout
    namespace = {"tf": tf}
    exec(shown[shown.index("feature_description = {") : shown.rindex("\n\n")], namespace)
    return namespace["parse"]


def test_the_feature_description_keeps_odd_keys_as_text(tf, save):
    key = "it's \"\n\x1b[31m}"
    save("a.tfrecord", [{key: [1]}])
    [parsed] = tf.data.TFRecordDataset("a.tfrecord").map(pasted(tf, "a.tfrecord"))
    assert parsed[key] == 1


def flat(value):
    if isinstance(value, list):
        return [item for inner in value for item in flat(inner)]
    return [] if value is None else [value.encode() if isinstance(value, str) else value]


@pytest.mark.slow
def test_the_samples_give_the_values_of_stock_tensorflow(tf, samples):
    expected = json.loads((samples / "tfrecord/expected.json").read_text())
    checked = set()
    for name, facts in expected.items():
        path = samples / "tfrecord" / name
        if "kind" not in facts:
            continue
        assert verify(path).rows == facts["records"]
        if facts["kind"] == "other":
            with pytest.raises(SourceError, match="not an Example"):
                convert(path)
            continue
        found, compression = table(convert(path)), facts["compression"].replace("none", "").upper()
        records = tf.data.TFRecordDataset(str(path), compression)
        for row, record in enumerate(records.as_numpy_iterator()):
            message = tf.train.SequenceExample.FromString(record)
            steps = {key: [feature] for key, feature in message.context.feature.items()}
            steps |= {key: own.feature for key, own in message.feature_lists.feature_list.items()}
            for key in {*found, *steps}:
                lists = [getattr(f, f.WhichOneof("kind")).value for f in steps.get(key, ()) if f.WhichOneof("kind")]
                assert flat(found[key][row]) == [value for own in lists for value in own], (name, row, key)
        if (folder := name.partition("/")[0]) not in checked:
            checked.add(folder)
            parsed = list(records.map(pasted(tf, path)))[-1]
            for key, value in (parsed[0] | parsed[1] if isinstance(parsed, tuple) else parsed).items():
                assert flat(as_lists(getattr(value, "values", value))) == flat(found[key][-1]), (name, key)
