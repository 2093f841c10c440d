"""A dataset as the source of another."""

import numpy as np
import pyarrow as pa
import pytest
from support import arrays, contents, convert, folder_of, lists, part_size, run, write

import npy2tfrec

SHARES = {"train": 0.75, "val": 0.25}


def every_kind(**options):
    rows = 40
    table = pa.table(
        {
            "a": [None if n % 7 == 0 else n for n in range(rows)],
            "b": np.arange(rows) / 4,
            "name": [None if n % 5 == 0 else f"é{n}" for n in range(rows)],
            "blob": [bytes([255, n]) for n in range(rows)],
            "flag": [None if n == 3 else n % 2 == 0 for n in range(rows)],
            "when": pa.array(range(rows), pa.timestamp("ms", "Asia/Tokyo")),
            "day": pa.array(range(rows), pa.int32()).cast(pa.date32()),
            "clock": pa.array(range(rows), pa.int32()).cast(pa.time32("s")),
            "tokens": [None if n == 4 else [[n] * (n % 3)] * (n % 2) for n in range(rows)],
            "words": [["x", "yz"][: n % 3] for n in range(rows)],
        }
    )
    others = {
        "image": np.arange(rows * 6, dtype="uint8").reshape(rows, 2, 3),
        "wave": np.ones((rows, 2), "complex64"),
        "hours": np.arange(rows).astype("M8[h]"),
        "grid": np.full((rows, 2, 2), "ab"),
        "y": np.eye(4, dtype="float32")[np.arange(rows) % 4],
    }
    return convert([table, others], label="y", id="name", one_hot="y", pack={"p": ["a", "b"]}, **options)


def test_compressing_anew_keeps_everything_else():
    with part_size(2000):
        first = every_kind(split=SHARES)
        second = convert(folder_of(first), compression="gzip")
    assert (second.features, second.labels, second.ids) == (first.features, first.labels, first.ids)
    assert second.splits["val"].shards[0].compression == "gzip"
    for split in first.splits:
        assert contents(second, split) == contents(first, split)
    assert second.training["p"]["mean"] == pytest.approx(first.training["p"]["mean"])


def test_splitting_anew_gives_the_splits_of_the_first_sources():
    again, direct = convert(every_kind(), split=SHARES, seed=5), every_kind(split=SHARES, seed=5)
    for split in SHARES:
        assert contents(again, split) == contents(direct, split)


def test_packing_and_replacing_in_place_from_a_shell():
    npy2tfrec.convert({"a": np.arange(4), "b": np.ones(4), "y": np.arange(4)}, "data", label="y", split=SHARES)
    done = run("convert", "data", "-o", "data", "--overwrite", "--pack", "x", "--split", "train")
    assert done.returncode == 0
    manifest = npy2tfrec.read_manifest("data")
    assert (manifest.inputs, manifest.labels, manifest.feature("x").members) == (("x",), ("y",), ("a", "b"))
    assert sorted(lists(manifest)["x"]) == [[0, 1], [1, 1], [2, 1], [3, 1]]


def test_one_dataset_is_appended_to_another():
    first = every_kind()
    both = npy2tfrec.convert(every_kind(), folder_of(first), append=True)
    assert arrays(both)["y"].argmax(axis=1).tolist() == [0, 1, 2, 3] * 20


def test_packs_in_another_order_are_refused():
    ones = np.ones(2)
    first, second = (convert(table, pack="x") for table in ({"a": ones, "b": ones}, {"b": ones, "a": ones}))
    with pytest.raises(npy2tfrec.SourceError, match="other columns"):
        convert([first, second])
    with pytest.raises(npy2tfrec.SourceError, match="other columns"):
        npy2tfrec.convert(second, folder_of(first), append=True)


def test_rows_that_were_shuffled_never_become_windows():
    again = convert(convert({"x": np.arange(20)}, shuffle=True))
    with pytest.raises(npy2tfrec.UsageError, match="shuffled"):
        npy2tfrec.batches(again, window=2)


def test_sources_beside_their_dataset_are_named_by_a_glob():
    write({"both/a.csv": "x\n1\n"})
    npy2tfrec.convert("both", "both")
    write({"both/b.csv": "x\n2\n"})
    assert lists(convert("both/*.csv")) == {"x": [1, 2]}
    assert lists(convert("both")) == lists(convert("both/manifest.json")) == {"x": [1]}
