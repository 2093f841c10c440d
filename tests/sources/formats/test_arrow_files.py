"""Arrow IPC and Feather files, against the values that went in."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather
from support import arrays, contents, convert, lists, notes, part_size, run, same_bits

from npy2tfrec import SourceError

ROWS = {
    "n": list(range(300)),
    "gap": [None if n % 7 == 0 else n / 2 for n in range(300)],
    "word": [f"é{n % 11}" for n in range(300)],
    "items": [[n] * (n % 3) for n in range(300)],
}
TABLE = pa.table(ROWS)
FORMATS = [pa.ipc.new_file, pa.ipc.new_stream]


def save(batches, new=pa.ipc.new_stream, path="t.arrow", **options):
    with new(path, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for batch in batches:
            writer.write(batch)
    return path


@pytest.mark.parametrize("new", FORMATS)
@pytest.mark.parametrize("compression", [None, "lz4", "zstd"])
def test_uneven_batches_across_parts(new, compression):
    (batch,) = TABLE.to_batches()
    save([batch[:1], batch[1:1], batch[1:200], batch[200:], batch[:0]], new, compression=compression)
    with part_size(1500):
        manifest = convert("t.arrow")
    assert lists(manifest) == ROWS and not notes(manifest)


@pytest.mark.parametrize("new", FORMATS)
def test_the_first_bytes_tell_the_format(new):
    assert lists(convert(save([TABLE], new, "rows.bin"))) == ROWS


def test_dictionaries_that_are_replaced_or_extended():
    words = [["a", None, "b"], ["c", "a"], ["c", "a", "d"]]
    batches = [pa.record_batch({"word": pa.array(own).dictionary_encode()}) for own in words]
    assert lists(convert(save(batches, emit_dictionary_deltas=True)))["word"] == [w for own in words for w in own]


def test_tensors_structs_and_views():
    x = np.arange(24, dtype="float32").reshape(4, 2, 3)
    texts = ["longer than twelve bytes", "", None, "é"]
    columns = {"x": pa.FixedShapeTensorArray.from_numpy_ndarray(x), "at": [{"a": 1}, None, {"a": 3}, {"a": 4}]}
    with part_size(60):
        manifest = convert(save([pa.table(columns | {"text": pa.array(texts, pa.string_view())})]))
    assert same_bits(arrays(manifest)["x"], x)
    assert (lists(manifest)["at.a"], lists(manifest)["text"]) == ([1, None, 3, 4], texts)


def test_feather_from_pandas_with_its_index():
    frame = pd.DataFrame({"kind": pd.Categorical(list("abab"))}, pd.RangeIndex(10, 18, 2, name="step"))
    feather.write_feather(frame, "t.feather", chunksize=3)
    with part_size(30):
        assert lists(convert("t.feather")) == {"kind": list("abab"), "step": [10, 12, 14, 16]}
    feather.write_feather(frame.reset_index(drop=True).iloc[[3, 0, 1]], "t.feather")
    assert lists(convert("t.feather")) == {"kind": list("bab")}


def test_splits_and_options_work_as_for_the_table():
    options = {"split": {"train": 0.8, "val": 0.2}, "stratify": "word", "select": "n,word"}
    with part_size(1500):
        found, expected = convert(save(TABLE.to_batches(70)), **options), convert(TABLE, **options)
    assert contents(found, "val") == contents(expected, "val")
    Path("in").mkdir()
    save([TABLE[:200]], path="in/train.arrow"), save([TABLE[200:]], pa.ipc.new_file, "in/test.feather")
    assert lists(convert("in"), "test")["n"] == ROWS["n"][200:]
    assert [row["n"] for row in json.loads(run("inspect", "t.arrow", "--json").stdout)["head"]] == [0, 1, 2, 3, 4]


def test_feather_version_1_is_refused():
    Path("old.feather").write_bytes(b"FEA1" + bytes(60) + b"FEA1")
    with pytest.raises(SourceError, match="old.feather is in version 1 of Feather.*\n.*version 2"):
        convert("old.feather")


@pytest.mark.parametrize("new", FORMATS)
def test_a_cut_file_is_never_taken_for_whole(new):
    """A stream may end without its marker, so a cut between two batches can only be noted."""
    whole = Path(save(TABLE.select(["n"])[:4].to_batches(2), new)).read_bytes()
    assert lists(convert("t.arrow")) == {"n": [0, 1, 2, 3]}
    for size in [*range(0, len(whole), 8), *range(len(whole) - 7, len(whole))]:
        Path("t.arrow").write_bytes(whole[:size])
        try:
            assert "may be cut short" in notes(convert("t.arrow")) and new is pa.ipc.new_stream
        except SourceError as error:
            assert "t.arrow" in error.problem


def test_two_streams_in_one_file_and_offsets_out_of_bounds():
    whole = Path(save([pa.table({"text": ["ab", "cde"]})])).read_bytes()
    offsets = np.int32([0, 2, 5]).tobytes()
    for damaged in (whole * 2, whole.replace(offsets, np.int32([0, 2**30, 5]).tobytes())):
        Path("t.arrow").write_bytes(damaged)
        done = run("convert", "t.arrow", "-o", "data")
        assert done.returncode == 1 and "t.arrow cannot be read as arrow" in done.stderr
    assert not os.path.exists("data")
