"""Order, epochs, shares and the shape of a batch, in batches() and load() alike."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import arrays, convert, part_size

import npy2tfrec
from npy2tfrec import UsageError, batches, load

ROWS = 3000


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    n = np.arange(ROWS)
    sources = {"n": n, "x": np.stack([n, -n], axis=1).astype("float32"), "y": n % 2, "key": pa.array(map(str, n))}
    with part_size(40_000):
        return npy2tfrec.convert(sources, tmp_path_factory.mktemp("data"), label="y", id="key", shard_mb=0.05).path


def numbers(dataset):
    return [np.asarray(batch).tolist() for batch in dataset]


def flat(dataset):
    return [n for batch in numbers(dataset) for n in batch]


def only_n(data, loader=batches, **options):
    return loader(data, features="n", label=False, **options)


@pytest.mark.parametrize("loader", [batches, load])
def test_each_pass_is_the_next_epoch(tf, data, loader):
    dataset = only_n(data, loader, shuffle=True, seed=3, memory_mb=0.2)
    first, _, third = flat(dataset), next(iter(dataset)), flat(dataset)
    assert sorted(first) == sorted(third) == list(range(ROWS)) != first != third
    assert third == flat(only_n(data, shuffle=True, seed=3, memory_mb=0.2, epoch=2))
    assert flat(only_n(data, loader, memory_mb=0.2)) == list(range(ROWS))
    assert len(dataset) == 94


def test_the_order_ignores_batch_size_features_and_compression(data):
    options = {"shuffle": True, "seed": 1, "memory_mb": 0.2}
    expected = flat(only_n(data, batch_size=1000, **options))
    assert [n for x, _ in batches(data, batch_size=7, **options) for n in x["n"].tolist()] == expected
    plain, packed = (convert({"n": np.arange(50_000)}, compression=c).path for c in ("none", "gzip"))
    assert flat(only_n(plain, **options)) == flat(only_n(packed, **options))
    assert flat(only_n(data, shuffle=True)) != flat(only_n(data, shuffle=True))


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.integers(1, 700), st.booleans(), st.booleans(), st.sampled_from([0.01, 0.3, 256]), st.integers(1, 4), st.data()
)
def test_resuming_gives_exactly_the_rest_of_the_epoch(data, size, shuffle, drop, memory_mb, world_size, draws):
    options = {"batch_size": size, "shuffle": shuffle, "seed": 9, "drop_remainder": drop, "memory_mb": memory_mb}
    options |= {"epoch": 4, "world_size": world_size, "rank": world_size - 1, "allow": "uneven-ranks"}
    whole = numbers(only_n(data, **options))
    start = draws.draw(st.integers(1, len(whole)))
    rest = only_n(data, start_batch=start, **options)
    assert numbers(rest) == numbers(rest) == whole[start:] and len(rest) == len(whole) - start
    assert {len(batch) for batch in whole[: None if drop else -1]} <= {size}


def test_load_resumes_and_shares_as_batches_does(tf, data):
    options = {"shuffle": True, "seed": 2, "start_batch": 5, "rank": 1, "world_size": 3, "drop_remainder": True}
    dataset = only_n(data, load, **options)
    assert numbers(dataset) == numbers(dataset) == numbers(only_n(data, **options))
    assert dataset.element_spec.shape == [32] and len(dataset) == 26


@pytest.mark.parametrize("world_size", [2, 7, 41])
def test_shares_are_disjoint_and_complete_even_with_more_workers_than_shards(data, world_size):
    options = {"shuffle": True, "seed": 0, "world_size": world_size, "batch_size": 9}
    shares = [flat(only_n(data, rank=rank, **options)) for rank in range(world_size)]
    assert sorted(n for share in shares for n in share) == list(range(ROWS))
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    assert len({len(only_n(data, rank=rank, drop_remainder=True, **options)) for rank in range(world_size)}) == 1


def test_sorted_labels_come_out_mixed():
    labels = np.repeat(np.arange(10, dtype="int8"), 200_000)
    manifest = convert({"n": np.arange(len(labels)), "x": np.zeros((len(labels), 64), "int8"), "y": labels}, label="y")
    entropies, seen = [], []
    for n, y in batches(manifest.path, features="n", batch_size=1024, shuffle=True, seed=0):
        shares = np.unique(y, return_counts=True)[1] / len(y)
        entropies.append(-(shares * np.log(shares)).sum() / np.log(10))
        seen.append(n)
    assert np.mean(entropies) >= 0.98
    assert np.array_equal(np.sort(np.concatenate(seen)), np.arange(len(labels)))


def names(nest):
    if isinstance(nest, dict):
        return {key: names(value) for key, value in nest.items()}
    return tuple(map(names, nest)) if isinstance(nest, tuple) else np.asarray(nest).tolist()[1]


@pytest.mark.parametrize(
    ("options", "second_row"),
    [
        ({}, ({"n": 1, "x": [1, -1]}, 1)),
        ({"features": "x"}, ([1, -1], 1)),
        ({"features": ["x"]}, (([1, -1],), 1)),
        ({"features": ("key", "n")}, ((b"1", 1), 1)),
        ({"features": "x", "as_dict": True}, ({"x": [1, -1]}, 1)),
        ({"label": False}, {"n": 1, "x": [1, -1], "y": 1}),
        ({"label": "x"}, ({"n": 1, "y": 1}, [1, -1])),
        ({"label": ["y", "n"]}, ([1, -1], (1, 1))),
    ],
)
def test_what_a_batch_holds(tf, data, options, second_row):
    assert names(next(load(data, **options).as_numpy_iterator())) == second_row
    first = next(iter(batches(data, **options)))
    assert str(tf.nest.map_structure(lambda a: a[1:2].tolist()[0], first)) == str(
        tf.nest.map_structure(lambda a: a[1:2].tolist()[0], next(load(data, **options).as_numpy_iterator()))
    )


def test_several_labels_are_a_dict_and_never_inputs():
    manifest = convert({"x": np.ones(3), "a": np.arange(3), "b": -np.arange(3)}, label=["a", "b"])
    assert names(next(iter(batches(manifest.path)))) == (1, {"a": 1, "b": -1})
    assert names(next(iter(batches(manifest.path, label="b")))) == (1, -1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"split": "val"}, 'no split "val"'),
        ({"features": "xx"}, 'Did you mean "x"'),
        ({"batchsize": 3}, 'Did you mean "batch_size"'),
        ({"batch_size": 0}, "1 or more"),
        ({"batch_size": 4000, "drop_remainder": True}, "leaves no batch"),
        ({"shuffle": True, "world_size": 2}, "needs a seed"),
        ({"shuffle": True, "start_batch": 2}, "needs a seed"),
        ({"rank": 1}, "world_size=1"),
        ({"start_batch": 95}, "has 94 batches"),
        ({"missing": "zero"}, '"mean"'),
        ({"stride": 2}, "window="),
        ({"features": {"n", "x"}}, "a sequence of names"),
        ({"split": ["train"]}, "no split"),
        ({"missing": {"x": 1e300}}, "cannot fill"),
    ],
)
def test_wrong_calls_are_refused_at_once(data, options, message):
    with pytest.raises(UsageError, match=message):
        batches(data, **options)


def open_descriptors():
    """Count this process's own files. Windows has no /dev/fd, and under Wine it lists those of every process."""
    count = 0
    for descriptor in range(4096):
        with suppress(OSError):
            os.fstat(descriptor)
            count += 1
    return count


@pytest.mark.parametrize("loader", [batches, load])
def test_an_abandoned_iterator_leaves_no_thread_or_file(tf, data, loader):
    def ours():
        return [thread for thread in threading.enumerate() if thread.name.startswith("npy2tfrec")]

    gc.collect()
    open_files = open_descriptors()
    with open(__file__):
        assert open_descriptors() == open_files + 1
    for _ in range(3):
        iterator = iter(loader(data, shuffle=True, memory_mb=0.05))
        next(iterator)
        assert ours()
        del iterator
    for _ in range(100):
        time.sleep(0.02 * len(ours()))
    assert not ours() and open_descriptors() <= open_files


def test_without_tensorflow_batches_works_and_load_says_what_to_install(data):
    program = f"""
import sys
sys.modules["tensorflow"] = None
import npy2tfrec
kept = iter(npy2tfrec.batches({data!r}, features="x"))
x, y = next(kept)
x += 1
print(x[2].tolist())
try:
    npy2tfrec.load({data!r})
except npy2tfrec.MissingDependencyError as error:
    print(error)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert "[3.0, -1.0]" in result.stdout and "pip install tensorflow" in result.stdout and not result.stderr


def test_features_that_are_not_asked_for_are_not_decoded(data, monkeypatch):
    monkeypatch.setattr("npy2tfrec._native.copy_lists", None)
    assert flat(only_n(data)) == list(range(ROWS))
    with pytest.raises(TypeError):
        next(iter(batches(data, features="key")))


def test_a_loader_keeps_to_its_folder_when_the_process_moves():
    dataset = only_n(convert({"n": np.arange(5)}).path)
    os.chdir("..")
    assert flat(dataset) == [0, 1, 2, 3, 4]


def test_batches_can_be_sent_to_another_process(data):
    dataset = only_n(data, shuffle=True)
    iter(dataset)
    assert flat(pickle.loads(pickle.dumps(dataset))) == flat(dataset)


def test_memory_of_the_whole_against_a_batch():
    manifest = convert(
        {"x": np.zeros((100, 5, 3), "float32"), "y": np.eye(4)[np.zeros(100, int)]}, label="y", one_hot="y"
    )
    assert (manifest.memory_bytes(), manifest.memory_bytes(10)) == (9200, 920)
    assert sum(values.nbytes for values in arrays(manifest).values()) == 9200
