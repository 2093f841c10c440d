"""A part of the data is never taken for the whole, and each refusal's advice works."""

import os
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pytest
from support import arrays, convert, folder_of, lists, part_size, run, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError
from npy2tfrec._storage import local

pytestmark = pytest.mark.filterwarnings("ignore")


def refused_until_allowed(source, check, match, **options):
    with pytest.raises(SourceError, match=f'(?s){match}.*allow="{check}"'):
        convert(source, **options)
    return convert(source, allow=check, **options)


@pytest.mark.parametrize("name", ["train-{:05}-of-00003.parquet", "train-{:05}-of-00003-9a3c{:012}.parquet"])
@pytest.mark.parametrize("first", [0, 1])
def test_numbered_files_with_one_missing(name, first):
    paths = [f"d/{name.format(first + n, n)}" for n in range(3)]
    write({path: {"n": [n]} for n, path in enumerate(paths)})
    assert lists(convert("d"))["n"] == [0, 1, 2]
    os.remove(paths[1])
    for source in ("d", "d/*.parquet", paths[::2]):
        assert lists(refused_until_allowed(source, "missing-shards", "lack 1 file"))["n"] == [0, 2]
    assert lists(convert(paths[0]))["n"] == [0]


def test_numbered_tfrecords_with_one_missing_fail_to_convert_index_and_verify():
    manifest = convert({"n": np.arange(3)})
    content = Path(manifest.shard_paths()[0]).read_bytes()
    Path("d").mkdir()
    for number in (0, 2):
        Path(f"d/data-train.tfrecord-0000{number}-of-00003").write_bytes(content)
    done = run("verify", "d")
    assert done.returncode == 1 and "lack 1 file" in done.stdout + done.stderr and not npy2tfrec.verify("d")
    assert refused_until_allowed("d", "missing-shards", "lack 1 file").splits["train"].rows == 6
    with pytest.raises(SourceError, match="lack 1 file"):
        npy2tfrec.index("d")
    assert npy2tfrec.index("d", allow="missing-shards").splits["train"].rows == 6


def test_an_empty_file_among_binary_ones_is_a_failed_download():
    write({"d/1.parquet": {"n": [1]}, "d/2.parquet": ""})
    assert lists(refused_until_allowed("d", "missing-shards", "2.parquet is empty"))["n"] == [1]


def test_an_arrow_stream_without_its_end_marker():
    table = pa.table({"n": [1, 2]})
    with pa.ipc.new_stream("t.arrows", table.schema) as writer:
        writer.write(table)
    os.truncate("t.arrows", os.path.getsize("t.arrows") - 8)
    assert lists(refused_until_allowed("t.arrows", "end-marker", "may be cut short"))["n"] == [1, 2]


@pytest.mark.parametrize("chunks", [None, (2,)])
def test_hdf5_rows_that_were_never_written(chunks):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("x", (4,), "float32", chunks=chunks)
        marked = file.create_dataset("marked", (4,), "float32", chunks=(2,), fillvalue=np.nan)
        marked[:2] = 1
        if chunks:
            dataset[:2] = 1
    found = arrays(refused_until_allowed("a.h5", "unwritten-chunks", "never written"))
    assert found["x"][2:].tolist() == [0, 0]
    assert np.isnan(arrays(convert("a.h5", drop="x"))["marked"][2:]).all()


def test_a_month_in_another_format_is_not_passed_over():
    write({"d/jan.parquet": {"a": [1], "b": [2]}, "d/feb.csv": "a,b\n3,4\n"})
    assert lists(refused_until_allowed("d", "passed-over", "feb.csv has the columns.*d/\\*.csv"))["a"] == [1]
    assert lists(convert(["d/*.parquet", "d/*.csv"]))["a"] == [1, 3]


@pytest.mark.parametrize("other", [{"d/jan.csv": "a,b\n1,2\n"}, {"d/columns.csv": "name,meaning\na,apples\n"}], ids=str)
def test_a_copy_or_a_description_beside_the_data_is_ordinary(other):
    write({"d/jan.parquet": {"a": [1], "b": [2]}, "d/notes.txt": "From the shop.\n"} | other)
    assert lists(convert("d")) == {"a": [1], "b": [2]}


@pytest.mark.parametrize(("other", "text"), [("m/2024/data.csv", "a,b\n1,2\n"), ("m/2023/more.csv", "a,b,c\n1,2,3\n")])
def test_a_file_in_another_folder_or_with_one_more_column_is_not_passed_over(other, text):
    write({"m/2023/data.parquet": {"a": [1], "b": [2]}, other: text})
    with pytest.raises(SourceError, match="passed-over"):
        convert("m")


def test_the_files_of_a_delta_table_listed_one_by_one():
    write({"d/part-0.parquet": {"n": [1]}, "d/part-1.parquet": {"n": [2]}, "d/_delta_log/0.json": "{}"})
    manifest = refused_until_allowed(["d/part-0.parquet", "d/part-1.parquet"], "table-format", "deleted and old rows")
    assert lists(manifest)["n"] == [1, 2]


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_source_that_shrinks_while_it_is_read_is_an_error(order, monkeypatch):
    np.save("x.npy", np.ones((1000, 3000), "float32", order))

    def view_then_shrink(reader, offset, size_bytes, view=local._LocalReader.view):
        data = view(reader, offset, size_bytes)
        if size_bytes >= 1 << 20:  # These are rows, and not a look at the header.
            os.truncate("x.npy", 1000)
        return data

    monkeypatch.setattr(local._LocalReader, "view", view_then_shrink)
    with part_size(5 << 20), pytest.raises(SourceError, match="x.npy"):
        npy2tfrec.convert("x.npy", "data", workers=1)
    assert not Path("data/manifest.json").exists()


@pytest.mark.parametrize("share", ["0.8", ".2", "80", "80%", "0.8,0.2", "80/20"])
def test_a_share_is_no_name_for_a_split(share):
    write({"x.npy": np.arange(10)})
    done = run("convert", "x.npy", "--split", share, "-o", "data")
    assert done.returncode == 2 and "train=0.8,val=0.2" in done.stderr
    with pytest.raises(UsageError, match="a share needs the name of its split"):
        convert("x.npy", split=share)
    assert list(npy2tfrec.read_manifest(folder_of(convert("x.npy", split="2024"))).splits) == ["2024"]
