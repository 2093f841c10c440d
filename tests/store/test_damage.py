"""Damaged shards, indexes and manifests are reported, and never read as values."""

import copy
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support import convert, folder_of, lists

import npy2tfrec
from npy2tfrec import DatasetError, Npy2TfrecError, batches, load, verify


def dataset(variable=True, **options):
    n = np.arange(300)
    text = {"t": pa.array([None if i % 7 == 0 else "w" * (i % 11) for i in n])} if variable else {}
    return convert({"n": n, "v": np.random.default_rng(0).random((300, 4)), **text}, shard_mb=0.008, **options)


@pytest.mark.slow
@pytest.mark.parametrize("variable", [False, True])
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_seeded_bit_flips_and_cuts(compression, variable):
    manifest, rng = dataset(variable, compression=compression), random.Random(0)
    expected, shards = lists(manifest), manifest.splits["train"].shards
    for _ in range(250):
        shard = rng.choice(shards)
        path = folder_of(manifest) / rng.choice([shard.path, shard.index_path])
        whole = path.read_bytes()
        at = rng.choice([rng.randrange(len(whole))] * 4 + [rng.randrange(12), len(whole) - 1 - rng.randrange(12)])
        flipped = whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :]
        path.write_bytes(whole[:at] if rng.random() < 0.25 else flipped)
        assert [damage.path for damage in verify(manifest).damage] == [shard.path]
        try:
            # Only gzip's own header and trailer are never read for a batch.
            assert lists(manifest) == expected and compression == "gzip"
        except DatasetError as error:
            assert shard.path in str(error)
        path.write_bytes(whole)
    assert verify(manifest)


def test_verify_lists_every_damaged_shard_with_its_rows():
    manifest = dataset()
    paths, shards = manifest.shard_paths(), manifest.splits["train"].shards
    Path(paths[0]).unlink()
    Path(paths[2] + ".index").unlink()
    Path(paths[3]).write_bytes(Path(paths[3]).read_bytes() + b"\0")
    found = verify(manifest.path)
    assert [d.problem.split(" (")[0] for d in found.damage] == ["is missing", "its index is missing", "is too long"]
    first = shards[0].rows + shards[1].rows
    assert found.damage[1].rows == range(first, first + shards[2].rows) and not found


def test_shards_swapped_with_their_indexes_are_noticed():
    manifest = dataset(variable=False)
    one, two = manifest.shard_paths()[:2]
    for suffix in ("", ".index"):
        shutil.copy(two + suffix, one + suffix)
    assert len(verify(manifest).damage) == 1
    with pytest.raises(DatasetError, match="checksum"):
        list(batches(manifest))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("harm", ["remove", "cut at a record", "flip"])
def test_load_never_ends_an_epoch_early_in_silence(tf, harm, shuffle):
    manifest = dataset(variable=False)
    path = Path(manifest.shard_paths()[-1])
    data = path.read_bytes()
    path.unlink()
    if harm != "remove":
        path.write_bytes(data[:-20] + bytes(20) if harm == "flip" else data[: -manifest.largest_record_bytes])
    with pytest.raises(tf.errors.OpError, match=f"{path.name} .*rows \\d+ to 299 of train"):
        list(load(manifest.path, shuffle=shuffle, memory_mb=0.01))


def edit(document, path, value):
    for key in path[:-1]:
        document = document[key]
    document[path[-1]] = value


SHARD = ("splits", "train", "shards", 0)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (("format_version",), 4, "Upgrade npy2tfrec"),
        *(
            ((*SHARD, "path"), name, "inside the dataset")
            for name in ("../x", "/etc/passwd", "a/../../x", "s3://b/k", "..", "a\\b")
        ),
        (("features", 1, "shape"), [10**6, 10**6], "impossible shape"),
        (("features", 1, "shape"), [-4], "negative"),
        (("features", 1, "shape"), [10**6], "do not fit the features"),
        (("features", 1, "dtype"), "object", "unknown dtype"),
        (("features", 1, "name"), "n", "one name"),
        ((*SHARD, "rows"), 10**15, "not those of its blocks"),
        ((*SHARD, "blocks"), [[10**15, 1, 10**17]], "not those of its blocks"),
        (("splits", "train", "rows"), 1, "not those of its shards"),
        (("splits", "train", "statistics", "n", "mean"), float("nan"), "not a finite"),
        (("labels",), ["gone"], "names no feature"),
    ],
)
def test_a_strangers_manifest_is_refused_clearly(path, value, message):
    manifest = dataset()
    document = manifest.to_json()
    edit(document, path, value)
    Path(manifest.path).write_text(json.dumps(document))
    with pytest.raises(DatasetError, match=message):
        npy2tfrec.read_manifest(manifest.path)


@pytest.mark.parametrize("text", ["", "[]", "{", "[" * 100_000, '{"format_version": true}', "\xff"])
def test_what_is_no_manifest_is_refused_clearly(text):
    Path("manifest.json").write_bytes(text.encode("latin-1"))
    with pytest.raises(DatasetError, match="not a valid"):
        npy2tfrec.read_manifest(".")


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:2]) if isinstance(node, list) else ()
    return [place for key, child in children for place in [(*path, key), *places(child, (*path, key))]]


@pytest.mark.slow
def test_any_edit_of_a_manifest_gives_rows_or_our_own_error():
    manifest, rng = dataset(label="n"), random.Random(0)
    original = json.loads(Path(manifest.path).read_text())

    def count_rows():
        count = sum(len(y) for _, y in batches(manifest.path, label="n", encode=True, batch_size=300))
        npy2tfrec.read_manifest(manifest.path).memory_bytes()
        return count

    assert count_rows() == 300
    loaded = refused = 0
    for place in places(original):
        for value in rng.sample([None, True, -1, 0, 3, 2**62, 10**400, 1.5, "", "x", [], [None], [[1, 2]], {}], 4):
            document = copy.deepcopy(original)
            edit(document, place, value)
            Path(manifest.path).write_text(json.dumps(document))
            try:
                assert count_rows() == 300
                loaded += 1
            except Npy2TfrecError:
                refused += 1
    # Many edits are harmless, such as those to a note or a statistic, and many are not.
    assert loaded > 50 and refused > 50


@pytest.mark.parametrize("at", [5, 20, 70_000, 150_000, -2])
def test_a_flip_anywhere_in_a_large_record_is_noticed(at):
    manifest = convert({"x": np.ones((2, 25_000), "float32")})
    data = bytearray((path := Path(manifest.shard_paths()[0])).read_bytes())
    data[at] ^= 4
    path.write_bytes(data)
    with pytest.raises(DatasetError, match="checksum"):
        list(batches(manifest))
