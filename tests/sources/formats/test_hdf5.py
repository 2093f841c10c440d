"""HDF5 files that h5py wrote, against the values that went in."""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import arrays, convert, lists, notes, part_size, run, same_bits

from npy2tfrec import MissingDependencyError, SourceError, UsageError

X = np.random.default_rng(0).normal(size=(500, 3, 4)).astype(np.float32)
Y = np.arange(500, dtype=np.int16)


def save(members, path="a.h5", **settings):
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, value in members.items():
            if settings:
                file.create_dataset(name, data=value, **settings)
            else:
                file[name] = value
    return path


def ragged(rows, dtype):
    values = np.empty(len(rows), h5py.vlen_dtype(np.dtype(dtype)))
    for number, row in enumerate(rows):
        values[number] = np.array(row, dtype)
    return values


def virtual(*sources, path="a.h5"):
    layout = h5py.VirtualLayout((3 * len(sources),), "i8")
    for number, (file, name) in enumerate(sources):
        layout[3 * number : 3 * number + 3] = h5py.VirtualSource(file, name, (3,))
    with h5py.File(path, "w") as file:
        file.create_virtual_dataset("v", layout)
    return path


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"chunks": (7, 2, 4)},
        {"chunks": (130, 3, 4), "compression": "gzip", "shuffle": True, "fletcher32": True},
        {"chunks": (500, 1, 1), "compression": "lzf"},
    ],
)
def test_every_layout_across_parts(settings):
    with h5py.File(save({"y": Y}), "a") as file:
        file.create_dataset("x", data=X, **settings)
    with part_size(2000):
        manifest = convert("a.h5", label="y")
    found = arrays(manifest)
    assert same_bits(found["x"], X) and same_bits(found["y"], Y) and not notes(manifest)


def test_dtypes():
    members = {name: (Y[:6] % 3).astype(name).reshape(3, 2) for name in ("?", "u8", ">i4", "f2", ">f8", "c8")}
    with h5py.File(save(members), "a") as file:
        file.create_dataset("enum", data=[0, 1, 0], dtype=h5py.enum_dtype({"red": 0, "green": 1}, "i1"))
        file.create_dataset("vectors", (3,), np.dtype(("f4", (4,))))[:] = X[0]
    found = arrays(convert("a.h5"))
    for name, values in (members | {"enum": np.int8([0, 1, 0]), "vectors": X[0]}).items():
        assert same_bits(found[name], values), name


def test_strings():
    members = {"any": ["é", "", "word"], "grid": [["a", "b"], ["", "c"], ["d", "é"]]}
    fixed = {"fixed": np.array([b"a", b"bc", b""]), "bytes": np.array([b"a", b"b", b"\xff"])}
    with part_size(1):
        found = lists(convert(save(members | fixed)))
    assert found == members | {"fixed": ["a", "bc", ""], "bytes": [b"a", b"b", b"\xff"]}


@pytest.mark.parametrize("dtype", ["int16", "uint64", "float32"])
def test_variable_length(dtype):
    rows = [[], [], [1, 2], [3, 4], *([n] * (n % 5) for n in range(40))]
    with part_size(100):
        manifest = convert(save({"v": ragged(rows, dtype)}))
    assert (manifest.feature("v").dtype, lists(manifest)["v"]) == (dtype, rows)


def test_variable_length_in_the_other_byte_order_is_refused_since_h5py_swaps_it():
    with pytest.raises(SourceError, match='byte order.*\n.*drop="v"'):
        convert(save({"v": ragged([[1, 2], [3]], np.dtype("i4").newbyteorder())}))


def test_a_compound_is_a_table():
    kind = [("n", ">i4"), ("at", [("x", "f4"), ("y", "f4")]), ("v", "u1", (2,)), ("name", h5py.string_dtype())]
    save({"t": np.array([(1, (0.5, 1.5), (1, 2), "é"), (2, (2.5, 3.5), (3, 4), "b")], kind)})
    expected = {"t.n": [1, 2], "t.at.x": [0.5, 2.5], "t.at.y": [1.5, 3.5], "t.v": [[1, 2], [3, 4]]}
    assert lists(convert("a.h5", label="t.n")) == expected | {"t.name": ["é", "b"]}
    assert lists(convert("a.h5", select="t", drop="t.name")) == expected


def test_select_takes_paths_and_groups():
    save({"run/x": [1, 2], "run/deep/y": [3, 4], "other": [5, 6, 7]})
    refused = run("convert", "a.h5")
    assert refused.returncode == 1 and "a.h5[other] has 3 rows" in refused.stderr and "--select" in refused.stderr
    assert run("convert", "a.h5", "--select", "/run/x", "-o", "data").returncode == 0
    assert lists("data") == {"run/x": [1, 2]}
    for choice in ({"select": "run"}, {"select": "run/*"}, {"drop": "/other"}):
        assert lists(convert("a.h5", **choice)) == {"run/x": [1, 2], "run/deep/y": [3, 4]}
    with pytest.raises(UsageError, match='Did you mean "run/x"'):
        convert("a.h5", select="run/z")


@pytest.mark.parametrize("drop", ["meta", "/meta/a,meta/b", "meta/*"])
def test_groups_named_for_splits(drop):
    save({"train/x": [1, 2], "train/y": [3, 4], "test/x": [5], "test/y": [6], "meta/a": 1, "meta/b": [1, 2, 3]})
    with pytest.raises(UsageError, match=r'splits "test", "train".*\n.*drop=\["meta/a", "meta/b"\]'):
        convert("a.h5")
    manifest = convert("a.h5", label="y", drop=drop)
    assert (lists(manifest, "train"), lists(manifest, "test")) == ({"x": [1, 2], "y": [3, 4]}, {"x": [5], "y": [6]})
    assert lists(convert("a.h5", select="test")) == {"test/x": [5], "test/y": [6]}


def test_all_that_is_not_rows_is_named_at_once():
    with h5py.File(save({"x": [1, 2], "a": 3, "b": "text", "c": h5py.Empty("f4"), "type": np.dtype("f4")}), "a") as f:
        f.create_dataset("d", data=[f["x"].ref] * 2, dtype=h5py.ref_dtype)
    with pytest.raises(SourceError, match=r'single value.*\n.*drop=\["a", "b", "c", "d"\]'):
        convert("a.h5")
    assert lists(convert("a.h5", drop=["a", "b", "c", "d"])) == {"x": [1, 2]}


def test_links_are_followed():
    save({"g/z": [3, 4]}, "in/other.h5")
    links = {"soft": h5py.SoftLink("/x"), "far": h5py.ExternalLink("other.h5", "/g"), "g/up": h5py.SoftLink("/")}
    assert lists(convert(save({"x": [1, 2]} | links, "in/a.h5"))) == {"x": [1, 2], "soft": [1, 2], "far/z": [3, 4]}


@pytest.mark.parametrize("link", [h5py.SoftLink("/gone"), h5py.SoftLink("/y"), h5py.ExternalLink("gone.h5", "/y")])
def test_a_broken_link_is_refused(link):
    with pytest.raises(SourceError, match='"y".*link to.*\n.*drop="y"'):
        convert(save({"x": [1, 2], "y": link}))
    assert lists(convert("a.h5", drop="y")) == {"x": [1, 2]}


def test_a_virtual_dataset_is_whole_or_refused():
    """HDF5 gives zeros for what it cannot find."""
    save({"n": [1, 2, 3]}, "in/one.h5"), save({"n": [4, 5, 6]}, "in/two.h5")
    assert lists(convert(virtual(("one.h5", "n"), ("two.h5", "n"), path="in/v.h5")))["v"] == [1, 2, 3, 4, 5, 6]
    virtual(("gone.h5", "n"), path="in/hollow.h5")
    for lost in (("gone.h5", "n"), ("two.h5", "gone"), (".", "gone"), ("hollow.h5", "v")):
        with pytest.raises(SourceError, match="virtual.*gone"):
            convert(virtual(("one.h5", "n"), lost, path="in/v.h5"))
        with h5py.File("in/v.h5") as file, pytest.raises(SourceError, match="virtual.*gone"):
            convert(file["v"])


def test_raw_storage_in_another_file_is_whole_or_refused():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", data=Y, external="raw.bin")
    assert same_bits(arrays(convert("a.h5"))["x"], Y)
    os.truncate("raw.bin", 900)
    with pytest.raises(SourceError, match="raw.bin, which is missing or cut short"):
        convert("a.h5")


def test_folders_names_and_a_dry_run():
    save({"x": X[:300], "y": Y[:300]}, "in/part2.hdf5"), save({"x": X[300:], "y": Y[300:]}, "in/part10.h5")
    assert same_bits(arrays(convert("in"))["x"], X)
    assert list(lists(convert(save({b"caf\xe9": [1]}, "no_extension")))) == ["caf\\xe9"]
    shown = run("inspect", "in", "--json", "--head", 2)
    assert [row["y"] for row in json.loads(shown.stdout)["head"]] == [0, 1]


def flip(path, offset):
    data = bytearray(Path(path).read_bytes())
    data[offset] ^= 0xFF
    Path(path).write_bytes(data)


def test_a_cut_file_and_a_damaged_chunk():
    with h5py.File(save({"x": X}, chunks=(100, 3, 4), compression="gzip")) as file:
        offset = file["x"].id.get_chunk_info(4).byte_offset
    flip("a.h5", offset + 100)
    with part_size(2000), pytest.raises(SourceError, match=r"a.h5\[x\] is damaged"):
        convert("a.h5")
    os.truncate("a.h5", offset)
    done = run("convert", "a.h5", "-o", "data")
    assert done.returncode == 1 and "a.h5 is damaged or cut short" in done.stderr and "Traceback" not in done.stderr
    assert not os.path.exists("data")


def test_a_dataset_with_a_damaged_header_is_not_passed_over():
    with h5py.File(save({"x": X, "y": Y})) as file:
        offset = h5py.h5o.get_info(file["y"].id).addr
    flip("a.h5", offset)
    with pytest.raises(SourceError, match="a.h5 is damaged"):
        convert("a.h5")


def test_files_that_cannot_be_read_say_why():
    Path("text.h5").write_text("a,b\n1,2\n")
    Path("a.h5.gz").write_bytes(gzip.compress(Path(save({"x": Y})).read_bytes()))
    with h5py.File(save({"df/block0_values": X}, "pandas.h5"), "a") as file:
        file["df"].attrs["pandas_type"] = "frame"
    with h5py.File("filter.h5", "w") as file:
        file.create_dataset("x", (4,), "i4", compression=32001, allow_unknown_filter=True)
    causes = {"text.h5": "not an HDF5", "a.h5.gz": "Unpack", "pandas.h5": "read_hdf", "filter.h5": "hdf5plugin"}
    for path, cause in (causes | {save({}, "none.h5"): "no datasets"}).items():
        with pytest.raises(SourceError, match=cause):
            convert(path)


def test_a_file_that_another_program_is_writing():
    script = "import h5py; file = h5py.File('a.h5', 'a'); print(flush=True); input()"
    save({"x": Y})
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        with pytest.raises(SourceError, match="open for writing"):
            convert("a.h5")
        other.communicate(b"\n")


def test_without_h5py(monkeypatch):
    save({"x": Y})
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(MissingDependencyError, match="a.h5 needs h5py.*\n.*pip install h5py"):
        convert("a.h5")
