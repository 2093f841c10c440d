"""Other libraries' arrays, tensors and sparse matrices, against the NumPy arrays that they were made from."""

import h5py
import numpy as np
import pytest
import scipy.sparse
import zarr
from support import arrays, convert, lists, part_size, same_bits

import npy2tfrec
from npy2tfrec import SourceError, UsageError

# Whole numbers up to 256 are exact in bfloat16.
X = np.random.default_rng(0).integers(-200, 200, (90, 2, 4)).clip(0).astype(np.float32)
X[::9] = 0
MATRIX = X.reshape(90, 8)


def assert_stored(array, expected):
    with part_size(600):
        assert same_bits(arrays(convert({"x": array}))["x"], expected)


def assert_written(batch, expected):
    """As one batch, and as one row."""
    with npy2tfrec.Writer("batch", overwrite=True) as writer:
        writer.write_batch({"x": batch})
    with npy2tfrec.Writer("row", overwrite=True) as writer:
        writer.write({"x": batch})
    assert same_bits(arrays("batch")["x"], expected) and same_bits(arrays("row")["x"], expected[None])


class Watched:
    """All that an array needs."""

    shape, dtype = X.shape, X.dtype

    def __init__(self, chunks=None):
        self.chunks, self.slices = chunks, []

    def __getitem__(self, rows):
        self.slices.append(rows)
        return X[rows]


def test_an_array_is_never_read_whole_and_a_chunked_one_by_whole_chunks():
    assert_stored(plain := Watched(), X)
    assert max(rows.stop - rows.start for rows in plain.slices) < 20
    assert_stored(chunked := Watched((30, 2, 4)), X)
    assert [(rows.start, rows.stop) for rows in chunked.slices[-3:]] == [(0, 30), (30, 60), (60, 90)]


def test_h5py():
    with h5py.File("a.h5", "w") as file:
        x = file.create_dataset("x", data=X, chunks=(7, 1, 4), compression="gzip")
        file["text"], file["group/one"] = [f"é{n}" for n in range(90)], 1
        assert_stored(x, X)
        assert_written(x, X)
        assert lists(convert({"x": x, "text": file["text"]}))["text"] == [f"é{n}" for n in range(90)]
        with pytest.raises(UsageError, match="file's path"):
            convert(file)
        with pytest.raises(SourceError, match="single value"):
            convert(file["group/one"])
    with pytest.raises(SourceError, match="keep that open"):
        convert(x)


def test_zarr():
    stored = zarr.open_array("x.zarr", mode="w", shape=X.shape, chunks=(25, 1, 3), dtype=X.dtype)
    stored[:] = X
    assert_stored(stored, X)
    words = zarr.open_array("words.zarr", mode="w", shape=(3,), dtype=str)
    words[:] = np.array(["a", "", "é"])
    assert lists(convert(words)) == {"x": ["a", "", "é"]}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_pytorch():
    torch = pytest.importorskip("torch")
    x, matrix = torch.tensor(X), torch.tensor(MATRIX)
    with_gradient = x.clone().requires_grad_() * 1
    for tensor in (x, x.bfloat16(), with_gradient, x.to_sparse(), x.to_sparse(1), with_gradient.bfloat16().to_sparse()):
        assert_stored(tensor, X)
        assert_written(tensor, X)
    for tensor in (matrix.to_sparse_csr(), matrix.to_sparse_csc(), matrix.T.contiguous().T):
        assert_stored(tensor, MATRIX)
    assert_stored((x * 1j).conj(), (X * 1j).conj())
    assert_stored(torch.sparse_coo_tensor([[2, 0, 2]], [1, 2, 3], (4,)), np.array([2, 0, 4, 0]))
    with pytest.raises(SourceError, match='"x" cannot be read by slices'):
        convert(x.to("meta"))


def test_tensorflow(tf):
    for tensor in (tf.constant(X), tf.Variable(X), tf.cast(X, tf.bfloat16), tf.sparse.from_dense(X)):
        assert_stored(tensor, X)
        assert_written(tensor, X)
    rows = [[1, 2], [3, 4], [5, 6], [], [7]]
    with part_size(60):
        assert lists(convert(tf.ragged.constant(rows)))["x"] == rows
    assert lists(convert(tf.constant([b"a\0", b"\xff"])))["x"] == [b"a\0", b"\xff"]
    assert lists(convert(tf.constant(["a", "é"]), dtype={"x": "string"}))["x"] == ["a", "é"]


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    for array in (jnp.array(X), jnp.array(X, jnp.bfloat16), np.asarray(jnp.array(X, jnp.bfloat16))):
        assert_stored(array, X)
        assert_written(array, X)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr", "dia"])
@pytest.mark.parametrize("kind", ["matrix", "array"])
def test_scipy(layout, kind):
    sparse = getattr(scipy.sparse, f"{layout}_{kind}")(MATRIX)
    assert_stored(sparse, MATRIX)
    assert_written(sparse, MATRIX)
    assert same_bits(arrays(convert(sparse))["x"], MATRIX)


def test_sparse_entries_at_one_place_add_up():
    assert_stored(scipy.sparse.coo_matrix(([1, 2, 3], ([1, 0, 1], [0, 1, 0]))), np.array([[0, 2], [4, 0]]))


def test_resume_tells_changed_values_apart():
    first = npy2tfrec.convert(scipy.sparse.csr_matrix(MATRIX), "data", resume=True)
    assert npy2tfrec.convert(scipy.sparse.csr_matrix(MATRIX), "data", resume=True).runs == first.runs
    with pytest.raises(UsageError):
        npy2tfrec.convert(scipy.sparse.csr_matrix(2 * MATRIX), "data", resume=True)
