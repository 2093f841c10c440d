"""Keras on each back end, and PyTorch's DataLoader: every row once, and the same batches after a restart."""

import importlib.util
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import npy2tfrec
from npy2tfrec import UsageError, batches

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(320, 2)).astype("float32")
    columns = {"n": np.arange(320), "x": x, "w": rng.integers(100, 999, 320), "y": (x[:, 0] > 0).astype("int32")}
    columns["tokens"] = pa.array([[1] * length for length in rng.integers(1, 30, 320)])
    folder = tmp_path_factory.mktemp("resuming")
    return npy2tfrec.convert(columns, folder, id=["n", "tokens"], label="y", shard_mb=0.01).path


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_a_killed_fit_goes_on_with_the_batches_of_an_unbroken_one(data, backend):
    if not importlib.util.find_spec(backend):
        pytest.skip("the back end is not installed")
    ways = ["to_keras", *["load", "mirrored"] * (backend == "tensorflow")]
    done = python(PROGRAMS / "restored_fit.py", data, backend, *ways)
    assert done.returncode == 0, done.stderr[-3000:]
    weights = batches(data, batch_size=40, shuffle=True, seed=1, sample_weight="w")
    unbroken = [
        f"{epoch} {batch} {total}"
        for epoch in range(4)
        for batch, total in enumerate(np.cumsum([int(w.sum()) for _, _, w in weights]))
    ]
    for way in ways:
        assert Path(f"{way}.log").read_text().splitlines() == unbroken[:20] + unbroken[16:], way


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


def test_a_dataloader_gives_each_row_once_with_any_workers_and_resumes(data):
    pytest.importorskip("torch")
    shuffled = {"shuffle": True, "seed": 0, "memory_mb": 0.1}
    loaders = [(0, None, False), *((n, "fork", persistent) for n in (2, 3) for persistent in (False, True))]
    cases = [(*loader, rank, shuffled) for loader in loaders for rank in range(2)]
    cases += [(2, "spawn", False, 0, shuffled), (3, "spawn", True, 1, shuffled)]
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
    }
    assert all("state_dict(taken=" in refusal for refusal in found["refusals"])


def test_two_tensorflow_workers_get_the_batch_sizes_that_the_docs_state(data):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("no network namespace, outside which TensorFlow's workers would listen on every interface")
    page = (Path(__file__).parents[1] / "docs/scale.md").read_text()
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
