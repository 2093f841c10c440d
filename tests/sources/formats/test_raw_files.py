"""Files of bare values, and other binary files that must not be taken for CSV."""

import gzip
import pickle
from pathlib import Path

import numpy as np
import pytest
from support import arrays, convert, lists, part_size, refusal, same_bits, write

TOKENS = np.random.default_rng(0).integers(0, 50_000, 3000).astype("uint16")


@pytest.mark.parametrize("name", ["train.bin", "tokens.dat", "tokens"])
def test_the_advice_for_a_binary_file_reads_it(name):
    TOKENS.tofile(name)
    assert 'raw="x=uint16"' in refusal(name)
    assert f'{{"x": "{name}"}}' in refusal(name, raw="x=uint16")
    with part_size(500):
        assert same_bits(arrays(convert({"x": name}, raw="x=uint16"), batch_size=3000)["x"], TOKENS)


def test_rows_with_a_shape_beside_a_table():
    images = np.arange(24, dtype="float32").reshape(2, 3, 4)
    images.tofile("x.bin")
    write({"t.csv": "y\na\nb\n"})
    assert lists(convert(["x.bin", "t.csv"], raw="x=float32:3,4")) == {"x": images.tolist(), "y": ["a", "b"]}
    assert "no whole number of rows of 20" in refusal("x.bin", raw="x=float32:5")
    assert "fixed shape" in refusal("x.bin", raw="x=float32:-1,4")
    assert "fixed shape" in refusal("x.bin", raw="x=tensor")
    assert 'no key "z"' in refusal("x.bin", raw=["x=float32", "z=uint8"])


def test_values_may_start_like_another_format_and_files_name_splits():
    np.int32([-1, 2]).tofile("train.bin")
    np.int32([3]).tofile("val.bin")
    manifest = convert("x=*.bin", raw="x=int32")
    assert (lists(manifest, "train"), lists(manifest, "val")) == ({"x": [-1, 2]}, {"x": [3]})


def test_compressed_bytes_are_not_taken_for_values():
    Path("x.bin.gz").write_bytes(gzip.compress(TOKENS.tobytes()))
    assert "Unpack" in refusal("x.bin.gz", raw="x=uint8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_text_is_text_whatever_its_name(encoding, compress):
    Path("t.dat").write_bytes(compress("a,b\n1,漢字\n2,é\n".encode(encoding)))
    assert lists(convert("t.dat")) == {"a": [1, 2], "b": ["漢字", "é"]}


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("name", ["a.pkl", "data_batch_1", "a.pkl.gz"])
def test_the_line_for_a_pickle_converts_it(name):
    content = pickle.dumps({"x": np.arange(3)})
    if name.endswith(".gz"):
        pytest.importorskip("pandas")
        content = gzip.compress(content)
    Path(name).write_bytes(content)
    exec(refusal(name).split("`")[1])
    assert lists("out") == {"x": [0, 1, 2]}
