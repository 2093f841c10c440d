"""Features as a model takes them: one encoded matrix, one-hot labels and padded lists."""

import numpy as np
import pyarrow as pa
import pytest
from numpy import nan
from numpy.testing import assert_allclose
from support import convert, first_batch, run, same_bits

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, UsageError, batches, load


def test_encode_makes_one_matrix_from_train_statistics(tf, table):
    assert table.encoded_names() == ["n", "f", "t=a", "t=b", "t=é", "t=<unknown>", "same"]
    x, y = first_batch(table, encode=True)
    z = 2 / np.std([1, 5, 3])
    expected = [[-z, -1, 0, 1, 0, 0, 0], [0, 1, 0, 0, 1, 0, 0], [z, 0, 0, 0, 0, 1, 0], [0, 0, 1, 0, 0, 0, 0]]
    assert (x.dtype, x.shape) == (np.float32, np.shape(expected))
    assert_allclose(x, np.float32(expected), rtol=1e-6)
    assert (y.tolist(), table.class_names(), table.class_weights()) == ([1, 0, 1, 1], ["cat", "dog"], {0: 2, 1: 2 / 3})
    assert_allclose(first_batch(table, "val", encode=True)[0], [[97 * z / 2, 0, 0, 0, 0, 1, 1]], rtol=1e-6)
    assert same_bits(next(load(table.path, encode=True).as_numpy_iterator())[0], x)


def test_encode_refuses_by_name():
    manifest = convert(pa.table({"name": [f"p{i}" for i in range(50)], "x": range(50)}))
    with pytest.raises(UsageError, match='"name": nearly every'):
        batches(manifest.path, encode=True)
    with pytest.raises(UsageError, match='"code": it has too many'):
        batches(convert(pa.table({"code": [f"p{i % 1001}" for i in range(9000)]})).path, encode=True)
    unseen = convert(pa.table({"x": [1, 2], "y": ["a", "b"], "s": ["train", "val"]}), label="y", split_column="s")
    with pytest.raises(DatasetError, match='class "b"'):
        batches(unseen.path, "val", encode=True)
    with pytest.raises(UsageError, match="stats=False"):
        batches(convert(np.ones(3), stats=False).path, normalize=True)


def test_one_hot_is_stored_as_ids_and_comes_back(tf):
    ids = np.array([[0, 2, -1], [3, 3, 1]])
    target = (ids[..., None] == np.arange(4)).astype("float16")
    manifest = convert({"x": np.ones(2), "y": target}, label="y", one_hot="y")
    assert same_bits(first_batch(manifest)[1], target)
    records = next(iter(tf.data.TFRecordDataset(manifest.shard_paths()).batch(2)))
    assert same_bits(npy2tfrec.parser(manifest.path)(records)["y"].numpy(), target)
    assert first_batch(manifest, one_hot=False, allow="class-ids")[1].tolist() == ids.tolist()


@pytest.mark.parametrize("row", [[1, 1, 0], [0, 0.5, 0], [nan, 0, 0], [1, 0, -1]])
def test_one_hot_is_verified(row):
    with pytest.raises(SourceError, match=r"(?i)row 1.*not one 1"):
        convert({"y": np.array([[0, 0, 1], row])}, one_hot="y")


def test_ragged_features_come_ragged_or_padded(tf):
    rows = [[[1], [2, 3]], [], [[4, 5, 6]], [[7]], [[], [8]]]
    manifest = convert({"r": pa.array(rows), "t": pa.array([["a"], ["b", "c"], [], ["d"], ["e"]])})
    assert [row for batch in load(manifest.path, batch_size=2) for row in batch["r"].to_list()] == rows
    for loader in (batches, load):
        padded = list(loader(manifest.path, batch_size=2, pad=True))
        expected = [[[[1, 0], [2, 3]], [[0, 0], [0, 0]]], [[[4, 5, 6]], [[7, 0, 0]]], [[[0], [8]]]]
        assert [np.asarray(batch["r"]).tolist() for batch in padded] == expected
        assert np.asarray(padded[0]["t"]).tolist() == [[b"a", b""], [b"b", b"c"]]


def test_encoded_names_follow_the_options_of_load():
    table = {"heat": np.arange(9.0), "demand": np.arange(9.0) ** 2, "day": np.array(list("abcabcabc"))}
    manifest = convert(table, label="demand")
    days = ["day=a", "day=b", "day=c", "day=<unknown>"]
    for options, names in (
        ({"window": 2}, ["heat", "demand", *days]),
        ({"label": "heat"}, ["demand", *days]),
        ({"features": "heat"}, ["heat"]),
    ):
        assert manifest.encoded_names(**options) == names
        assert next(iter(batches(manifest, encode=True, **options)))[0].shape[-1] == len(names)


def test_the_printed_line_trains_on_images_with_a_text_label(tf):
    y = np.arange(256) % 2
    np.save("x.npy", (np.random.default_rng(0).normal(size=(256, 4, 4, 3)) + y[:, None, None, None]).astype("float32"))
    np.save("y.npy", np.array(["cat", "dog"])[y])
    line = run("convert", "x.npy", "y.npy", "--label", "y", "-o", "data").stdout.rpartition("Load it with: ")[2]
    assert 'encode="labels"' in line
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential([tf.keras.layers.Flatten(), tf.keras.layers.Dense(2, "softmax")])
    model.compile(tf.keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"])
    assert model.fit(eval(line), epochs=5, shuffle=False, verbose=0).history["accuracy"][-1] > 0.9
    x, ids = next(iter(batches("data", encode="labels", batch_size=256)))
    assert np.array_equal(x, np.load("x.npy")) and np.array_equal(ids, y)
