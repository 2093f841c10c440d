"""The adapters for Keras and PyTorch without a trainer: epochs, ranks and exiting."""

import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT

import npy2tfrec
from npy2tfrec import UsageError, batches

PROGRAMS = ROOT / "tests/programs"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(320, 2)).astype("float32")
    columns = {"n": np.arange(320), "x": x, "w": rng.integers(100, 999, 320), "y": (x[:, 0] > 0).astype("int32")}
    columns["tokens"] = pa.array([[1] * length for length in rng.integers(1, 30, 320)])
    folder = tmp_path_factory.mktemp("resuming")
    return npy2tfrec.convert(columns, folder, id=["n", "tokens"], label="y", shard_mb=0.01).path


def listed(batches):
    return [batch.tolist() for batch in batches]


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300)


def test_to_keras_can_be_indexed_and_moves_on_with_each_epoch(tf, data):
    options = {"features": "n", "label": False, "shuffle": True, "seed": 0}
    indexed, plain = batches(data, **options).to_keras(), batches(data, **options)
    for expected in (list(plain), list(plain)):
        assert len(indexed) == 10
        np.testing.assert_equal([indexed[n][0] for n in (3, 3, 0, 9)], [expected[n] for n in (3, 3, 0, 9)])
        indexed.on_epoch_end()
    with pytest.raises(UsageError, match="pad=True"):
        batches(data, features="tokens").to_keras()
    with pytest.raises(UsageError, match=r"before any map\(\)"):
        npy2tfrec.keras_callback(npy2tfrec.load(data).take(1))


def test_index_i_is_batch_i_for_any_caller_in_any_order(tf, data):
    options = {"features": "n", "label": False, "shuffle": True, "seed": 0, "batch_size": 8}
    indexed, expected = batches(data, **options).to_keras(), list(batches(data, **options))
    order = np.random.default_rng(0).permutation(40).tolist()
    indexed.on_epoch_begin()
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_equal(
            [batch for (batch,) in pool.map(indexed.__getitem__, order)], [expected[i] for i in order]
        )


def test_short_fits_go_on_through_the_epochs(tf, data):
    if not hasattr(tf.keras.utils, "PyDataset"):
        pytest.skip("Keras 2")
    seen = []

    class Recorder(tf.keras.Model):
        def call(self, x):
            return x

        def train_step(self, batch):
            seen.append(tuple(batch[0].numpy().tolist()))
            return {"loss": tf.constant(0.0)}

    model, indexed = Recorder(), batches(data, features="n", shuffle=True, seed=0).to_keras()
    model.compile("sgd", run_eagerly=True)
    for _ in range(5):
        model.fit(indexed, steps_per_epoch=1, verbose=0)
    assert len(set(seen)) >= 4


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.integers(2, 5),
    st.integers(2, 9),
    st.integers(1, 5),
    st.sampled_from([{}, {"shuffle": True}, {"shuffle": "rows"}, {"bucket_by": "tokens", "memory_mb": 0.01}]),
    st.data(),
)
def test_ranks_that_would_be_a_batch_short_divide_their_last_one(data, world_size, size, whole_steps, order, draws):
    rows = world_size * size * whole_steps + draws.draw(st.integers(1, world_size - 1))
    options = {"features": "n", "label": False, "seed": 0, "batch_size": size, "world_size": world_size, **order}
    shares = [listed(batches(data, f"train[:{rows}]", rank=rank, **options)) for rank in range(world_size)]
    assert {len(share) for share in shares} == {whole_steps + 1}
    assert sorted(n for share in shares for batch in share for n in batch) == list(range(rows))
    assert all(0 < len(batch) <= size for share in shares for batch in share)

    done = draws.draw(st.integers(0, whole_steps + 1))
    state = batches(data, f"train[:{rows}]", **options).state_dict(taken=done)
    for rank, share in enumerate(shares):
        resumed = batches(data, f"train[:{rows}]", rank=rank, **options)
        resumed.load_state_dict(state)
        assert len(resumed) == len(share) - done and listed(resumed) == share[done:]
    if order.get("shuffle") == "rows":
        alone = batches(data, f"train[:{rows}]", **options | {"world_size": 1})
        alone.load_state_dict(state)
        assert sorted(n for batch in listed(alone) for n in batch) == sorted(
            n for share in shares for batch in share[done:] for n in batch
        )


def test_ranks_get_equally_many_batches_from_load_and_after_resuming_with_more_of_them(tf, data):
    options = {"features": "n", "label": False, "shuffle": "rows", "seed": 0, "batch_size": 10}
    loaded = [npy2tfrec.load(data, "train[:41]", rank=rank, world_size=2, **options) for rank in range(2)]
    assert [[len(batch) for batch in share] for share in loaded] == [[10, 10, 1], [10, 9, 1]]
    state = batches(data, "train[:311]", **options).state_dict(taken=1)
    after = [batches(data, "train[:311]", rank=rank, world_size=2, **options) for rank in range(2)]
    for share in after:
        share.load_state_dict(state)
    assert [len(share) for share in after] == [len(list(share)) for share in after] == [16, 16]


def test_ranks_with_no_batch_to_divide_are_refused(data):
    options = {"features": "n", "label": False, "batch_size": 1, "world_size": 3}
    with pytest.raises(UsageError, match='(?s)hang.*drop_remainder=True, which leaves out 2 rows.*"uneven-ranks"'):
        batches(data, **options)
    assert [len(batches(data, rank=rank, drop_remainder=True, **options)) for rank in range(3)] == [106] * 3
    assert [len(batches(data, rank=rank, allow="uneven-ranks", **options)) for rank in range(3)] == [106, 107, 107]
    options |= {"shuffle": "rows", "seed": 0, "batch_size": 53}
    with pytest.raises(UsageError, match="3 ranks cannot share 2 rows"):
        batches(data, **options).load_state_dict(batches(data, **options | {"world_size": 1}).state_dict(taken=6))


@pytest.mark.slow
@pytest.mark.parametrize("way", ["thread", "abandoned", "abandoned workers"])
def test_a_program_ends_quietly_whatever_is_still_reading(way):
    pytest.importorskip("torch")
    npy2tfrec.convert({"x": np.zeros((200_000, 100), "float32")}, "data")
    done = python(PROGRAMS / "exiting.py", way)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.split() == (["200000"] * 2 if way == "thread" else [])


def test_the_parser_keeps_a_static_batch_size(tf):
    columns = {"image": np.zeros((40, 3, 2)), "n": pa.array([1, None] * 20), "tokens": pa.array([[1], [2, 3]] * 20)}
    manifest = npy2tfrec.convert(columns | {"hot": np.eye(40)}, "data", one_hot="hot")
    records = tf.data.TFRecordDataset(manifest.shard_paths()).batch(16, drop_remainder=True)
    parsed = records.map(npy2tfrec.parser(manifest, missing="mask"))
    assert {name: spec.shape.as_list() for name, spec in parsed.element_spec.items()} == {
        "image": [16, 3, 2],
        "n": [16],
        "n_missing": [16],
        "tokens": [16, None],
        "hot": [16, 40],
    }
    assert next(iter(parsed))["tokens"].to_list() == [[1], [2, 3]] * 8


@pytest.mark.slow
def test_a_dataloader_gives_each_row_once_with_any_workers_and_resumes(data):
    pytest.importorskip("torch")
    shuffled = {"shuffle": True, "seed": 0, "memory_mb": 0.1}
    loaders = [(0, None, False), *((n, "fork", persistent) for n in (2, 3) for persistent in (False, True))]
    cases = [(*loader, rank, shuffled) for loader in loaders for rank in range(2)]
    cases += [(2, "spawn", False, 0, shuffled), (3, "spawn", True, 1, shuffled)]
    cases += [(n, "fork", False, 0, shuffled | {"split": "train[:289]"}) for n in (2, 3)]  # Its last batch is divided.
    cases += [(3, "fork", False, 1, shuffled | more) for more in ({"shuffle": "rows"}, {"bucket_by": "tokens"})]
    done = python(PROGRAMS / "dataloader.py", data, *map(json.dumps, cases))
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout)
    for (*_, rank, options), epochs in zip(cases, found["epochs"], strict=True):
        own = {"features": "n", "label": False, "batch_size": 16, "rank": rank, "world_size": 2, **options}
        expected = [[batch.tolist() for batch in batches(data, epoch=e, **own)] for e in (0, 1, 7, 7)]
        assert epochs == expected[: len(epochs)] and epochs[0] != epochs[1]
    for first, second in zip(*found["epochs"][:2], strict=True):
        assert sorted(n for batch in first + second for n in batch) == list(range(320))
    assert found["plain"] == {
        "whole": [True, True],
        "one rank's, from outside": [True, True],
        "cut by worker": [False, False],
        "in one worker": [True],
    }
    assert all("state_dict(taken=" in refusal for refusal in found["refusals"])


@pytest.mark.slow
def test_two_tensorflow_workers_get_the_batch_sizes_that_the_docs_state(data):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace, outside which TensorFlow's workers would listen on every interface")
    page = (ROOT / "docs/recipes/frameworks.md").read_text()
    Path("recipe.py").write_text(
        next(c for c in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "strategy" in c)
    )
    Path("data").symlink_to(Path(data).parent)
    command = [*isolated, sys.executable, PROGRAMS / "multi_worker.py", "recipe.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert Path("0.json").exists() and Path("1.json").exists(), done.stderr[-3000:]
    first, second = (json.loads(Path(f"{rank}.json").read_text()) for rank in range(2))
    for way, steps, size in (("from_function", 10, 16), ("from_dataset", 20, 8)):
        assert np.shape(found := [first[way], second[way]]) == (2, steps, size)
        assert sorted(np.ravel(found)) == list(range(320))
    assert first["weights"] == second["weights"] and first["accuracy"] > 0.9
    assert "PerReplica" in first.get("fit", "PerReplica")  # Another version of Keras may fit.
