"""Training from arrays where they are. A dataset that is converted from the same arrays is the reference."""

import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import convert, part_size, same_bits

import npy2tfrec
from npy2tfrec import Npy2TfrecError, SourceError, UsageError, from_arrays

ROWS = 240
X = np.arange(ROWS * 6, dtype=np.float32).reshape(ROWS, 2, 3)
Y = np.arange(ROWS) % 3


def all_batches(data, split=None, **options):
    return list(npy2tfrec.batches(data, split, **options))


def whole(data, split=None, **options):
    [batch] = all_batches(data, split, batch_size=10**6, **options)
    return batch


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for item, expected_item in zip(found, expected, strict=True):
            assert_same(item, expected_item)
    elif expected.dtype == object:
        assert found.tolist() == expected.tolist()
    else:
        assert same_bits(found, expected)


def in_file(array, name):
    np.save(name, array)
    return f"{name}.npy"


def in_hdf5(array, name):
    if array.dtype.kind in "UM":
        return array
    with h5py.File(f"{name}.h5", "w") as file:
        file.create_dataset("values", data=array, chunks=(7, *array.shape[1:]), compression="gzip")
    return h5py.File(f"{name}.h5")["values"]


def as_strided_memmap(array, name):
    return np.load(in_file(np.repeat(array, 2, axis=0)[::-1], name), mmap_mode="r")[::-2]


PLACES = {
    "memory": lambda array, name: array,
    "strided": lambda array, name: np.repeat(array, 2, axis=0)[::2],
    "file": in_file,
    "fortran file": lambda array, name: in_file(np.asfortranarray(array), name),
    "memmap": lambda array, name: np.load(in_file(array, name), mmap_mode="r"),
    "end of a memmap": lambda array, name: np.load(in_file(np.concatenate([array, array]), name), "r+")[len(array) :],
    "strided memmap": as_strided_memmap,
    "hdf5": in_hdf5,
}
SHARES = {"train": 0.7, "val": 0.2, "test": 0.1}
SPLITS = [
    {},
    {"split": "test"},
    {"split": SHARES},
    {"split": SHARES, "stratify": "y"},
    {"split": SHARES, "group": "user", "id": "user"},
    {"split": SHARES, "ordered": True},
    {"folds": 3},
    {"folds": 3, "stratify": "y", "categorical": "y"},
]


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    dtype=st.sampled_from(["float32", ">f8", "float16", "int8", "uint64", "bool", "complex64", "U3", "M8[s]"]),
    shape=st.sampled_from([(), (1,), (5,), (2, 3), (5, 2000)]),
    places=st.lists(st.sampled_from(sorted(PLACES)), min_size=3, max_size=3),
    splitting=st.sampled_from(SPLITS),
    text_label=st.booleans(),
)
def test_arrays_give_the_rows_splits_and_values_of_their_dataset(
    tmp_path_factory, seed, dtype, shape, places, splitting, text_label
):
    os.chdir(tmp_path_factory.mktemp("arrays"))
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(100, 200))
    if dtype == "U3":
        shape = shape[:1]
    arrays = {
        "x": rng.integers(0, 100, (rows, *shape)).astype(dtype),
        "y": np.array(["cat", "dog", "eel"])[np.arange(rows) % 3] if text_label else rng.permutation(rows) % 3,
        "user": rng.integers(0, 60, rows),
    }
    placed = {name: PLACES[place](array, name) for (name, array), place in zip(arrays.items(), places, strict=True)}
    with part_size(max(2000, arrays["x"].nbytes // 3)):
        manifest = convert(arrays, label="y", seed=seed, **splitting)
        data = from_arrays(placed, label="y", seed=seed, **splitting)

    for split in manifest.splits:
        assert_same(all_batches(data, split), all_batches(manifest, split))
    first_split = next(iter(manifest.splits))
    assert_same(npy2tfrec.rows(data, first_split)[[5, -1, 5, 2]], npy2tfrec.rows(manifest, first_split)[[5, -1, 5, 2]])
    loadings = [{"split": "all[10%:-3]+" + first_split, "shuffle": "rows", "seed": 1, "allow": "held-out"}]
    if first_split != "test" and dtype not in ("complex64", "U3"):
        fold = {"fold": 1} if "folds" in splitting else {}
        loadings.append({"split": "val" if splitting else "train", "encode": True, **fold})
        loadings.append({"split": "train", "normalize": True, "balance": True, "shuffle": True, "seed": 2, **fold})
    for options in loadings:
        assert_same(all_batches(data, **options), all_batches(manifest, **options))


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": "rows", "rank": 1, "world_size": 3, "start_batch": 1, "batch_size": 7},
        {"window": 4, "horizon": (1, 3), "stride": 2, "normalize": True},
        {"window": 3, "split": "train[:20%]+train[50%:]+val"},
        {"where": "y != 1", "drop_remainder": True},
        {"encode": "labels", "sample_weight": "w"},
    ],
)
def test_options_of_the_loader_work_as_with_a_dataset(options):
    arrays = {"x": X, "y": Y, "w": Y + 0.5}
    splitting = {"label": "y", "split": SHARES, "ordered": True}
    expected = all_batches(convert(arrays, **splitting), seed=3, **options)
    assert_same(all_batches(from_arrays(arrays, **splitting), seed=3, **options), expected)


@pytest.mark.parametrize("place", sorted(PLACES))
@pytest.mark.parametrize("width", [3, 9000])
def test_a_shuffled_epoch_has_each_row_once_and_resumes(place, width):
    x = np.arange(400, dtype=np.float32)[:, None] + np.zeros(width, np.float32)
    data = (PLACES[place](x, "x"), PLACES[place](np.arange(400), "y"))
    options = {"shuffle": True, "seed": 4, "batch_size": 16, "memory_mb": 1}
    epoch = all_batches(data, **options)
    numbers = np.concatenate([y for _, y in epoch])
    assert sorted(numbers) == list(range(400)) != list(numbers)
    assert same_bits(np.concatenate([x for x, _ in epoch]), x[numbers])

    interrupted = npy2tfrec.batches(data, **options)
    next(iter(interrupted))
    resumed = npy2tfrec.batches(data, **options)
    resumed.load_state_dict(interrupted.state_dict())
    assert_same(list(resumed), epoch[1:])
    with pytest.raises(UsageError, match="another dataset"):
        npy2tfrec.batches((x + 1, np.arange(400)), **options).load_state_dict(interrupted.state_dict())


def test_batches_are_nested_as_the_arrays_were():
    weights = Y + 0.5
    assert_same(whole(X), X)
    assert_same(whole(in_file(X, "train_x")), X)
    assert_same(whole((Path("train_x.npy"), in_file(Y, "train_y"))), (X, Y))
    assert_same(whole(([X, Y], X)), ((X, Y), X))
    assert_same(whole(({"a": X}, [Y, X])), ({"a": X}, (Y, X)))
    assert_same(whole((X, {"p": Y, "q": X}, weights)), (X, {"p": Y, "q": X}, weights))
    assert_same(whole((X, Y, weights), label=False), X)
    assert whole(({"a": X, "b": Y}, Y), encode=True, allow="own-statistics")[0].shape == (ROWS, 7)
    assert whole((X, Y), window=5)[0].shape == (ROWS - 5, 5, 2, 3)


def test_a_batch_is_a_copy_that_may_be_changed():
    x = X.copy()
    for batch in npy2tfrec.batches(x):
        batch[...] = 0
    assert same_bits(x, X)


@pytest.mark.slow
def test_keras_fits_and_predicts_from_arrays(tf):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 600, 4)).astype(np.float32)
    y = (a[:, 0] + b[:, 1] > 0).astype(np.int64)
    tf.keras.utils.set_random_seed(0)
    inputs = [tf.keras.Input((4,)), tf.keras.Input((4,))]
    model = tf.keras.Model(inputs, tf.keras.layers.Dense(2, "softmax")(tf.keras.layers.Concatenate()(inputs)))
    model.compile(tf.keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    model.fit(npy2tfrec.load(([a, b], y), shuffle=True), epochs=5, verbose=0, shuffle=False)
    predictions = model.predict(npy2tfrec.load([a, b]), verbose=0)
    assert (predictions.argmax(axis=1) == y).mean() > 0.95


class CountingArray:
    """An array of another library, which counts the rows that are read from it."""

    def __init__(self, array):
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype
        self.rows_read = 0

    def __getitem__(self, rows):
        self.rows_read += len(self.array[rows])
        return self.array[rows]


def test_statistics_take_one_pass_and_only_when_an_option_needs_them():
    x = CountingArray(X)
    data = from_arrays({"x": x, "y": Y}, label="y", split=SHARES, stratify="y")
    npy2tfrec.batches(data, shuffle=True, encode="labels", where="y > 0")
    before = x.rows_read
    assert before < 5
    npy2tfrec.batches(data, normalize=True)
    npy2tfrec.batches(data, "val", normalize=True)
    assert x.rows_read == before + ROWS
    assert not list(Path().iterdir())


def test_nan_is_refused_without_statistics_too():
    x = X.copy()
    x[200, 1, 1] = np.nan
    with pytest.raises(UsageError, match='"x" has NaN.*\n.*missing="mean"'):
        whole((x, Y))
    with pytest.raises(UsageError, match='where="y is not None"'):
        whole((X, x))
    with pytest.raises(UsageError, match="infinite"):
        whole(np.where(np.isnan(x), np.inf, x))
    assert np.isnan(whole(x, missing="nan")).sum() == 1
    assert whole(x, missing={"x": -1})[200, 1, 1] == -1
    assert len(whole((X, x), where="y is not None")[0]) == ROWS - 1
    assert_same(whole(x, missing="mask"), whole(convert({"x": x}), missing="mask"))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "complex64"])
def test_nan_and_infinity_are_found_at_every_position(dtype):
    finite = np.full(75, np.finfo(dtype).min, dtype)
    assert same_bits(whole(finite), finite)
    for position in range(len(finite)):
        values = finite.copy()
        values[position] = [np.nan, np.inf, -np.inf][position % 3]
        with pytest.raises(UsageError, match="NaN"):
            whole(values)


def test_a_rare_class_that_lies_together_is_spread_through_the_epoch():
    y = np.zeros(40_000, np.int8)
    y[-400:] = 1
    epoch = all_batches((np.zeros((len(y), 64), np.float32), y), shuffle=True, seed=0, memory_mb=4, batch_size=4000)
    assert all(labels.any() for _, labels in epoch)


def test_missing_times_and_hdf5_fill_values_are_missing_values():
    times = np.array(["2024-01-01", "NaT", "2024-01-03"], "M8[D]")
    with h5py.File("a.h5", "w") as file:
        file["count"] = [4, -9, 6]
        file["count"].attrs["_FillValue"] = -9
        file["name"] = ["a", "é", "c"]
    file = h5py.File("a.h5")
    arrays = {"time": times, "count": file["count"], "name": file["name"]}
    found = whole(from_arrays(arrays), missing="mask")
    assert found["count_missing"].tolist() == found["time_missing"].tolist() == [False, True, False]
    assert_same(found, whole(convert(arrays), missing="mask"))


def test_zarr_arrays_are_read_in_any_order():
    zarr = pytest.importorskip("zarr")
    stored = zarr.open("x.zarr", mode="w", shape=X.shape, chunks=(50, 1, 3), dtype=X.dtype)
    stored[:] = X
    x, numbers = whole((stored, np.arange(ROWS)), shuffle=True)
    assert same_bits(x, X[numbers])


@pytest.mark.parametrize("place", ["file", "fortran file", "memmap", "strided memmap", "hdf5"])
def test_a_worker_gets_where_an_array_lies_and_not_its_values(place):
    x = np.random.default_rng(0).random((500, 100))
    pickled = pickle.dumps(npy2tfrec.rows(PLACES[place](x, "x")))
    assert len(pickled) < x.nbytes / 20
    assert same_bits(pickle.loads(pickled)[[7, 3]]["x"], x[[7, 3]])


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps an open file as it is")
@pytest.mark.parametrize("place", ["file", "fortran file", "memmap", "strided memmap", "hdf5"])
def test_a_file_that_shrinks_is_an_error(place):
    x = np.random.default_rng(0).random((500, 100))
    batches = npy2tfrec.batches(PLACES[place](x, "x"))
    [file] = Path().iterdir()
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(SourceError, match="cut short|Cannot read"):
        list(batches)


@pytest.mark.skipif(os.name == "nt", reason="Windows keeps an open file as it is")
def test_a_memmap_keeps_its_values_when_its_file_is_replaced():
    memmap = np.load(in_file(X, "x"), mmap_mode="r")
    os.replace(in_file(-X, "other"), "x.npy")
    assert same_bits(whole(memmap), X)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ((X, Y[:-1]), {}, '"x" has 240 rows, but "y" has 239'),
        ((np.array([[1], [2, 3]], object), Y[:2]), {}, "holds Python objects"),
        ("objects.npy", {}, "holds Python objects"),
        ((X[:0], Y[:0]), {}, "has no rows"),
        (np.array(3), {}, "single value"),
        ((X, list(Y)), {}, r"np.asarray\(y\)"),
        ((X, Y, Y, Y), {}, "tuple of 4"),
        (({"a": X}, {"a": Y}), {}, 'Two arrays are called "a"'),
        (np.ma.masked_equal(Y, 1), {}, "masked values"),
        ("absent.npy", {}, "absent.npy does not exist"),
        ("my table.csv", {}, 'npy2tfrec convert "my table.csv"'),
        ((X, "my table.csv"), {}, 'npy2tfrec convert "my table.csv"'),
        (None, {}, "Cannot load a value of the type NoneType"),
        (X, {"split": "val"}, 'has no split "val"'),
        (X, {"cache_dir": "cache"}, "arrays have none"),
        (np.zeros((9, 28, 28)), {"normalize": True, "shuffle": True}, 'from_arrays with channel_axis={"x": "none"}'),
    ],
)
def test_bad_input_gets_a_clear_error(data, options, message):
    np.save("objects.npy", np.array([{}, {}]))
    Path("my table.csv").write_text("a\n1\n")
    with pytest.raises(Npy2TfrecError, match=message):
        npy2tfrec.batches(data, **options)


def test_splits_that_would_mislead_are_refused():
    with pytest.raises(UsageError, match="split at random"):
        npy2tfrec.batches(from_arrays({"x": X}, split=SHARES), window=3)
    newest_first = {"x": X, "day": np.arange(ROWS)[::-1].astype("M8[D]")}
    with pytest.raises(SourceError, match='"day" goes back'):
        from_arrays(newest_first, split=SHARES, ordered=True)
    assert len(npy2tfrec.rows(from_arrays(newest_first, split=SHARES, ordered=True, allow="time-order"), "test")) == 24
    with pytest.raises(SourceError, match="would be empty"):
        from_arrays(X[:2], split=SHARES)


def test_a_series_of_text_is_a_label():
    [(_, y)] = npy2tfrec.batches((np.ones((4, 2)), pd.Series(["b", "a"] * 2)), encode="labels", allow="own-statistics")
    assert y.tolist() == [1, 0, 1, 0]


def pets():
    n = np.arange(60)
    return pd.DataFrame(
        {
            "home": np.array([None, "farm", "flat", "flat"], object)[n % 4],
            "size": pd.Categorical(np.array(["big", "small"])[n % 2]),
            "grade": pd.Categorical(n % 5),
            "kg": np.where(n % 7, n / 2, np.nan),
            "kind": np.array(["cat", "dog", "goat"], object)[n % 3],
        }
    )


def test_a_dataframe_gives_the_batches_of_its_conversion():
    frame = pets()
    options = {"label": "kind", "split": {"train": 0.8, "val": 0.2}}
    in_memory = npy2tfrec.from_arrays(frame, **options)
    converted = npy2tfrec.convert(frame, "pets", **options)
    for split in ("train", "val"):
        found, expected = (list(npy2tfrec.batches(data, split, encode=True)) for data in (in_memory, converted))
        np.testing.assert_equal(found, expected)
    preprocessor = npy2tfrec.Preprocessor(pickle.loads(pickle.dumps(in_memory)), encode=True)
    assert preprocessor.class_names() == ["cat", "dog", "goat"]
    [x] = npy2tfrec.batches(frame.drop(columns="kind"), batch_size=60, preprocessor=preprocessor)
    np.testing.assert_array_equal(x, preprocessor(frame))


def test_a_dataframe_and_its_labels_as_keras_takes_them():
    frame = pets()
    inputs = frame.drop(columns="kind")
    for labels in (frame["kind"], frame["kind"].to_numpy(object)):
        train = npy2tfrec.batches((inputs, labels), encode=True, shuffle=True)
        [(x, y)] = npy2tfrec.batches((inputs, labels), batch_size=60, preprocessor=train.preprocessor)
        np.testing.assert_array_equal(x, train.preprocessor(inputs))
        assert y.tolist() == [0, 1, 2] * 20


def test_new_arrays_get_the_names_of_training_in_order():
    wide, deep, target = np.arange(20.0).reshape(10, 2), np.arange(30.0).reshape(10, 3) ** 2, np.arange(10) % 2
    data = npy2tfrec.from_arrays({"wide": wide, "deep": deep, "target": target}, label="target")
    one = npy2tfrec.Preprocessor(data, features="deep", normalize=True)
    [(x, y)] = npy2tfrec.batches((deep[:4], target[:4]), preprocessor=one)
    np.testing.assert_allclose(x, ((deep - deep.mean(0)) / deep.std(0))[:4], rtol=1e-5)
    assert y.tolist() == [0, 1, 0, 1]
    both = npy2tfrec.Preprocessor(data, normalize=True)
    [inputs] = npy2tfrec.batches([wide[:4], deep[:4]], preprocessor=both)
    np.testing.assert_equal(inputs, both({"wide": wide[:4], "deep": deep[:4]}))
    with pytest.raises(npy2tfrec.UsageError, match=r"\(2,\) in training, and \(3,\) in these rows"):
        npy2tfrec.batches([deep, wide], preprocessor=both)


def test_a_model_with_two_inputs_predicts_on_rows_without_labels(tf):
    a, b = np.arange(20, dtype="float32").reshape(10, 2), np.ones((10, 2), "float32")
    data = npy2tfrec.from_arrays({"a": a, "b": b, "y": np.arange(10)}, label="y")
    preprocessor = npy2tfrec.Preprocessor(data, features=["a", "b"])
    inputs = [tf.keras.Input((2,)), tf.keras.Input((2,))]
    model = tf.keras.Model(inputs, tf.keras.layers.Subtract()(inputs))
    for new in ({"a": a, "b": b}, [a, b], npy2tfrec.convert({"b": b, "a": a}, "new")):
        np.testing.assert_array_equal(model.predict(npy2tfrec.load(new, preprocessor=preprocessor), verbose=0), a - b)
