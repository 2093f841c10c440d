"""MATLAB files of every version, against SciPy and against the arrays that they were written from."""

import warnings
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse
from support import arrays, by_split, convert, lists, part_size, same_bits

from npy2tfrec import SourceError, UsageError

REAL_FILES = Path(scipy.io.__file__).parent / "matlab/tests/data"
RANDOM = np.random.default_rng(0)
SPARSE = RANDOM.normal(size=(30, 5)).clip(0)
EXPECTED = {
    "X": RANDOM.normal(size=(30, 3)),
    "cube": RANDOM.integers(0, 255, (30, 4, 2), np.uint8),
    "column": np.arange(30, dtype=np.int32),
    "row": np.arange(30, dtype=np.float32),
    "flags": RANDOM.random((30, 2)) > 0.5,
    "waves": RANDOM.normal(size=(30, 2)) + 1j,
    "sparse": SPARSE,
}
IN_MATLAB = EXPECTED | {
    "column": EXPECTED["column"][:, None],
    "row": EXPECTED["row"][None],
    "sparse": scipy.sparse.csc_matrix(SPARSE),
}
CLASSES = {"float64": "double", "complex128": "double", "float32": "single", "bool": "logical"}


def save_7_3(path, variables):
    """Write the layout of `save -v7.3`."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            class_name = "struct" if isinstance(value, dict) else CLASSES.get(value.dtype.name, value.dtype.name)
            if class_name == "struct":
                file.create_group(name)
            elif scipy.sparse.issparse(value):
                group = file.create_group(name)
                group.update(data=value.data, ir=value.indices.astype("u8"), jc=value.indptr.astype("u8"))
                group.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            elif value.dtype.kind == "U":
                file[name] = value.view("u4").reshape(len(value), -1).astype("u2").T
                class_name = "char"
            elif value.dtype.kind == "c":
                file[name] = value.view([("real", "f8"), ("imag", "f8")]).T
            else:
                file.create_dataset(name, data=(value.view("u1") if value.dtype == bool else value).T, chunks=True)
            file[name].attrs["MATLAB_class"] = np.bytes_(class_name)
        file.create_group("#refs#")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")


def save_7(path, variables):
    scipy.io.savemat(path, variables, do_compression=True, appendmat=False)


def assert_holds(dataset, expected):
    found = arrays(dataset)
    assert found.keys() == expected.keys()
    assert [name for name in expected if not same_bits(found[name], expected[name])] == []


@pytest.mark.parametrize("save", [save_7, save_7_3])
@pytest.mark.parametrize("name", ["a.mat", "a", "a.h5", "a.zip"])
def test_variables_are_as_matlab_shows_them(save, name):
    save("a.mat", IN_MATLAB)
    if name == "a.zip":
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write("a.mat")
    else:
        Path("a.mat").rename(name)
    with part_size(600):
        assert_holds(convert(name), EXPECTED)


def test_version_7_3_is_not_transposed_when_called_hdf5():
    save_7_3("a.mat", {"X": EXPECTED["X"]})
    assert_holds(convert("a.mat", format="hdf5"), {"X": EXPECTED["X"]})


@pytest.mark.parametrize("save", [save_7, save_7_3])
def test_characters_and_splits(save):
    save("a.mat", {"x_train": np.array(["ab", "é!"]), "x_test": np.array(["cd", "ef", "gh"])})
    assert by_split(convert("a.mat")) == {"train": {"x": ["ab", "é!"]}, "test": {"x": ["cd", "ef", "gh"]}}


@pytest.mark.parametrize("save", [save_7, save_7_3])
@pytest.mark.parametrize(("value", "cause"), [({"a": 1}, "MATLAB struct"), (np.ones((1, 1)), "single value")])
def test_what_has_no_rows_is_refused_until_dropped(save, value, cause):
    save("a.mat", {"X": EXPECTED["X"], "info": value})
    with pytest.raises(SourceError, match=f'(?s){cause}.*drop="info"'):
        convert("a.mat")
    assert_holds(convert("a.mat", drop="info"), {"X": EXPECTED["X"]})


@pytest.mark.parametrize("save", [save_7, save_7_3])
@pytest.mark.parametrize("size", [5, 126, 140, 700])
def test_a_file_that_is_cut_short(save, size):
    save("a.mat", IN_MATLAB)
    Path("a.mat").write_bytes(Path("a.mat").read_bytes()[:size])
    with pytest.raises(SourceError, match="a.mat"):
        convert("a.mat")


def test_a_folder_whose_files_could_be_samples():
    Path("data").mkdir()
    samples = EXPECTED["cube"][:3]
    paths = [f"data/{name}.mat" for name in "abc"]
    for path, sample in zip(paths, samples, strict=True):
        save_7(path, {"x": sample})
    with pytest.raises(UsageError, match='(?s)format="samples".*format="matlab"'):
        convert("data")
    assert_holds(convert("data", format="matlab"), {"x": np.concatenate(samples)})
    assert lists(convert("data", format="samples")) == {"x": samples.tolist(), "id": ["a.mat", "b.mat", "c.mat"]}
    assert_holds(convert({"x": scipy.io.loadmat(path)["x"]} for path in paths), {"x": samples})
    for path, sample in zip(paths, samples, strict=True):
        save_7(path, {"x": sample, "y": sample[:, 0]})
    assert_holds(convert("data"), {"x": np.concatenate(samples), "y": samples[..., 0].ravel()})


@pytest.mark.parametrize("save", [save_7, save_7_3])
def test_class_folders_with_a_file_for_each_sample(save):
    paths = [f"{kind}/{number}.mat" for kind in ("ill", "well") for number in (1, 2)]
    for number, path in enumerate(paths):
        Path("data", path).parent.mkdir(parents=True, exist_ok=True)
        variables = {
            "x": EXPECTED["cube"][number],
            "wave": np.arange(2.0 + number)[None],
            "age": np.array([[number]], np.int32),
            "note": np.array(["n" * (number + 1)]),
            "sparse": scipy.sparse.csc_matrix(SPARSE),
            "settings": {"a": 1},
        }
        save(f"data/{path}", variables)
    with pytest.raises(SourceError, match='(?s)MATLAB struct.*drop="settings"'):
        convert("data")
    manifest = convert("data", drop="settings")
    assert list(manifest.labels) == ["label"]
    assert lists(manifest) == {
        "x": EXPECTED["cube"][:4].tolist(),
        "wave": [list(range(length)) for length in (2, 3, 4, 5)],
        "age": [0, 1, 2, 3],
        "note": ["n", "nn", "nnn", "nnnn"],
        "sparse": [SPARSE.tolist()] * 4,
        "label": ["ill", "ill", "well", "well"],
        "id": paths,
    }


def test_what_loadmat_returns():
    save_7("a.mat", IN_MATLAB)
    assert_holds(convert(scipy.io.loadmat("a.mat")), EXPECTED | {"flags": EXPECTED["flags"].view("u1")})


def real_files(*patterns):
    return [pytest.param(path, id=path.name) for pattern in patterns for path in sorted(REAL_FILES.glob(pattern))]


@pytest.mark.parametrize("path", real_files("test3d*", "testcomplex*", "testdouble*", "testmatrix*", "testsparse*"))
def test_real_files_of_numbers(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        [(name, array)] = [item for item in scipy.io.loadmat(path).items() if not item[0].startswith("__")]
    array = array.toarray() if scipy.sparse.issparse(array) else array
    array = array.astype(np.result_type(array, np.float64))  # They are all of the class double.
    assert_holds(convert(path), {name: array.ravel() if len(array) == 1 else array})


@pytest.mark.parametrize("path", real_files("teststringarray*"))
def test_real_files_of_text(path):
    assert lists(convert(path)) == {"teststringarray": scipy.io.loadmat(path)["teststringarray"].tolist()}


@pytest.mark.parametrize("path", real_files("testhdf5*"))
def test_a_real_file_of_version_7_3(path):
    expected = scipy.io.loadmat(REAL_FILES / "testdouble_7.4_GLNX86.mat")["testdouble"]
    assert_holds(convert(path), {"testdouble": expected.ravel()})


@pytest.mark.parametrize("path", real_files("testcell*", "teststruct_*", "testobject*", "corrupted*", "malformed*"))
def test_real_files_that_are_refused(path):
    with pytest.raises(SourceError, match="MATLAB (cell|struct|object)|damaged"):
        convert(path)
