"""NPY and NPZ files."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from support import arrays, convert, lists, part_size, refusal, same_bits, write

from npy2tfrec import Npy2TfrecError, SourceError, _native

CUBE = np.arange(60, dtype=">i2").reshape(5, 4, 3)


def write_npy(array, version=None):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, array, version)
    return "x.npy"


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_format_versions(version):
    assert same_bits(arrays(convert(write_npy(CUBE, version)))["x"], CUBE)


@pytest.mark.parametrize(
    ("array", "type_name", "expected"),
    [
        (np.array(["é😀", "", "a\0b"]), "string", ["é😀", "", "a\0b"]),
        (np.array([["a", "bc"], ["d", ""]], ">U2", order="F"), "string", [["a", "bc"], ["d", ""]]),
        (np.array([b"a\0b", b"\xff"]), "binary", [b"a\0b", b"\xff"]),
        (np.array(["1970-01-02", "NaT"], "M8[D]"), "date[D]", [1, None]),
        (np.array([5, 6], ">M8[ns]"), "datetime[ns]", [5, 6]),
        (np.array([5, "NaT"], "m8[s]"), "duration[s]", [5, None]),
        (np.zeros((2, 0), "f4"), "float32", [[], []]),
    ],
)
def test_text_and_times(array, type_name, expected):
    manifest = convert(write_npy(array))
    assert (manifest.features[0].type_name, lists(manifest)["x"]) == (type_name, expected)


def test_a_structured_array_is_a_table():
    dtype = np.dtype([("名", "u1"), ("v", ">f8", (2,)), ("in", [("t", "U2")])], align=True)
    path = write_npy(np.array([(1, [2, 3], ("é",)), (4, [5, 6], ("ab",))], dtype), (3, 0))
    assert lists(convert(path)) == {"名": [1, 4], "v": [[2, 3], [5, 6]], "in.t": ["é", "ab"]}


def test_a_header_longer_than_numpy_allows():
    array = np.ones(2, [(f"a_long_field_name_{n}", "i1") for n in range(500)])
    assert lists(convert(write_npy(array), pack="x")) == {"x": [[1] * 500] * 2}


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}, 1], object), "never unpickled"),
        (np.zeros(2, "V2"), "bfloat16"),
        *[(np.zeros(2, np.longdouble), 'dtype={"x": "float64"}')] * (np.dtype(np.longdouble).itemsize > 8),
        (np.array(1.0), "single value"),
        (np.zeros((0, 3)), "no rows"),
        (np.zeros([1] * 18), "limit is 16"),
        (np.array(["a", "\ud800"]), r"row 1.*U\+D800"),
    ],
)
def test_what_cannot_be_kept_is_refused(array, message):
    with pytest.raises(SourceError, match=message):
        convert(write_npy(array))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-1], "cut short"),
        (lambda whole: whole[:20], "inside its header"),
        (lambda whole: whole * 2, "several arrays"),
        (lambda whole: b"a,b\n1,2\n" * 3, "not an NPY file"),
        (lambda whole: whole.replace(b"shape", b"shave"), "damaged NPY header"),
        (lambda whole: whole[:6] + b"\2\0" + (5 << 20).to_bytes(4, "little") + bytes(6 << 20), "limit of 4 MiB"),
    ],
)
def test_damage(damage, message):
    path = Path(write_npy(CUBE))
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SourceError, match=message):
        convert(path)


def test_a_row_of_2_gib_is_refused_from_the_header():
    np.lib.format.open_memmap("x.npy", "w+", "u1", (1, 2**31))
    with pytest.raises(SourceError, match="limit is 2 GiB"):
        convert("x.npy")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("size", [1, 300, 1 << 20])
def test_npz_members_are_features(save, size):
    members = {"c": CUBE, "f": np.asfortranarray(CUBE), "y": np.arange(5.0)}
    save("t.npz", **members)
    with part_size(size):
        found = arrays(convert("t.npz"))
    assert list(found) == list(members)
    assert all(same_bits(found[name], members[name]) for name in members)


def test_npz_members_named_by_split():
    np.savez("t.npz", x_train=CUBE[:3], y_train=[0, 1, 2], X_test=CUBE[3:], ytest=[3, 4])
    manifest = convert("t.npz", label="y")
    assert lists(manifest, "train") == {"x": CUBE[:3].tolist(), "y": [0, 1, 2]}
    assert lists(manifest, "test") == {"x": CUBE[3:].tolist(), "y": [3, 4]}
    assert lists(convert("t.npz", select="ytest")) == {"ytest": [3, 4]}
    with pytest.raises(Npy2TfrecError, match="its own splits"):
        convert("t.npz", split="a=0.5,b=0.5")


def test_npz_members_that_do_not_line_up():
    np.savez("t.npz", x=CUBE, classes=["a", "b"], version=1)
    with pytest.raises(SourceError, match='drop="version"'):
        convert("t.npz")
    with pytest.raises(SourceError, match=r"(?s)5 rows.*has 2.*select="):
        convert("t.npz", drop="version")
    assert lists(convert("t.npz", select="x")) == {"x": CUBE.tolist()}


def test_npz_checksums_are_verified():
    np.savez("t.npz", x=np.array([b"padding"] * 20_000 + [b"needle"]))
    Path("t.npz").write_bytes(Path("t.npz").read_bytes().replace(b"needle", b"noodle"))
    with pytest.raises(SourceError, match="damaged"):
        convert("t.npz")


@pytest.mark.skipif(os.name == "nt", reason="Windows does not use read_spans")
def test_a_fortran_array_that_shrinks_while_it_is_read_is_refused(monkeypatch):
    values = np.asfortranarray(np.arange(5000 * 300).reshape(5000, 300))
    np.save("f.npy", values)
    assert np.array_equal(arrays(convert("f.npy", memory_mb=4))["f"], values)
    read = _native.read_spans

    def shrinking(*arguments):
        os.truncate("f.npy", values.nbytes // 2)
        return read(*arguments)

    monkeypatch.setattr(_native, "read_spans", shrinking)
    with pytest.raises(SourceError, match="cut short while it was being read"):
        convert("f.npy")


def test_a_field_named_like_a_python_2_integer_keeps_its_name():
    write({"t.npy": np.ones(1, [("engine (2L)", int), ("it's 3L)", int)])})
    assert list(lists(convert("t.npy"))) == ["engine (2L)", "it's 3L)"]


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("size", [100, 1 << 20])
def test_sparse_matrices_come_as_dense_rows(layout, size):
    matrix = scipy.sparse.random(50, 7, 0.2, layout, "float32", np.random.default_rng(0))
    scipy.sparse.save_npz("m.npz", matrix)
    with part_size(size):
        assert same_bits(arrays(convert("m.npz"))["m"], matrix.toarray())
    write({"y.npy": np.arange(50)})
    assert convert(["m.npz", "y.npy"], label="y").inputs == ("m",)
    scipy.sparse.save_npz("other.npz", matrix.tobsr())
    assert "tocsr()" in refusal("other.npz")


def test_converting_leaves_the_filters_of_warnings_alone(monkeypatch):
    for number in range(40):
        np.save(f"{number}.npy", np.zeros(number + 1))
    with monkeypatch.context() as patch:
        patch.setattr(warnings.catch_warnings, "__enter__", lambda self: pytest.fail("it is not thread-safe"))
        manifest = convert("x={id}.npy", workers=4)
    assert manifest.splits["train"].rows == 40
