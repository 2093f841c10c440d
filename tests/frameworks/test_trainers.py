"""Under each real trainer, a model sees every row once in a pass, and a killed run goes on as if it had not been."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

import npy2tfrec

LAUNCH = ROOT / "tests/programs/trainers/launch.py"
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
NEEDS = {"with_torch": "torchdata", "with_lightning": "lightning", "with_accelerate": "transformers"}
PASSES = 3

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="the runs are forked")]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Row n has the weight 1 + n / 512, by which a model tells what it has seen."""
    x = np.random.default_rng(0).normal(size=(322, 2)).astype("float32")
    columns = {"x": x, "w": 1 + np.arange(322, dtype="float32") / 512, "y": (x[:, 0] > 0).astype("int64")}
    return npy2tfrec.convert(columns, tmp_path_factory.mktemp("trainers") / "data", id="w", label="y").path


def job(trainer, processes=1, rows=321, reading=(), **options):
    """With 321 rows, one of two ranks has to divide its last batch."""
    reading = {"split": f"train[:{rows}]", "batch_size": 32, "shuffle": True, "seed": 1, **dict(reading)}
    stops = {"stop": [], "saves_steps": False, "folder": "run"}
    return {"trainer": trainer, "options": options, "processes": processes, "rows": rows, "reading": reading, **stops}


def launch(module, data, jobs):
    """`module` may be a back end of Keras."""
    environment = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1"}
    if not importlib.util.find_spec(NEEDS.get(module, module)):
        pytest.skip("the trainer is not installed")
    command = [sys.executable, LAUNCH, module if module in NEEDS else "with_keras", data, *map(json.dumps, jobs)]
    if module not in NEEDS:
        environment["KERAS_BACKEND"] = module
    if module == "jax" and jobs[0]["processes"] > 1:
        if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
            pytest.skip("no network namespace, outside which JAX's processes would listen on every interface")
        command = ISOLATED + command
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stderr[-4000:]


def steps_of(run):
    """For each step, the rows that each process had."""
    logs = [Path(run["folder"], f"{rank}.log").read_text().splitlines() for rank in range(run["processes"])]
    assert float(Path(run["folder"], "accuracy").read_text()) > 0.9
    return [list(map(json.loads, step)) for step in zip(*logs, strict=True)]


def steps_in_a_pass(run):
    return -(-run["rows"] // (32 * run["processes"]))


KERAS_320 = {"rows": 320}
KERAS = [job("fit"), job("fit", steps=5, **KERAS_320), job("fit", steps=2, workers=4, **KERAS_320)]
CASES = {
    **{f"keras on {backend}": (backend, KERAS) for backend in ("tensorflow", "jax", "torch")},
    "keras with load": ("tensorflow", [job("fit", given="load"), job("fit", given="load", mirrored=True, **KERAS_320)]),
    "keras with a DataLoader": ("torch", [job("fit", given="to_dataloader")]),
    "keras mirrored": ("tensorflow", [job("fit", steps=5, mirrored=True, **KERAS_320)]),
    "keras in two processes": ("jax", [job("fit", 2, reading={"drop_remainder": True}, **KERAS_320)]),
    "DataLoader": (
        "with_torch",
        [
            job("dataloader"),
            job("dataloader", workers=2),
            job("dataloader", 2, workers=3),
            job("dataloader", 2, reading={"shuffle": "rows"}),
        ],
    ),
    "StatefulDataLoader": (
        "with_torch",
        [
            job("stateful"),
            job("stateful", sets_epoch=True),
            job("stateful", workers=2),
            job("stateful", workers=2, sets_epoch=True),
            job("stateful", 2, reading={"shuffle": "rows"}, workers=3, persistent=True),
        ],
    ),
    "Lightning": ("with_lightning", [job("fit"), job("fit", workers=2, validates=True), job("fit", 2)]),
    "Lightning with max_steps": (
        "with_lightning",
        [job("fit", stops_by_steps=True), job("fit", stops_by_steps=True, validates=True)],
    ),
    "Lightning Fabric": ("with_lightning", [job("fabric")]),
    "Accelerate": (
        "with_accelerate",
        [
            job("loop"),
            job("loop", resumes_by="stateful"),
            job("loop", resumes_by="stateful", workers=2),
            job("loop", resumes_by="skipping"),
        ],
    ),
    "Accelerate in two processes": (
        "with_accelerate",
        [
            job("loop", 2, prepared=False, by_rank=True),
            job("loop", 2, rows=322),
            job("loop", 2, rows=322, resumes_by="skipping"),
        ],
    ),
    "Trainer": ("with_accelerate", [job("trainer"), job("trainer", workers=2), job("trainer", 2, rows=322)]),
}


def runs_of(number, one):
    """A job unbroken, stopped at the end of epochs, and stopped inside them: also just before and after a last step."""
    steps = steps_in_a_pass(one)
    epoch = one["options"].get("steps", steps)
    unbroken = one | {"folder": f"{number} unbroken"}
    at_ends = one | {"folder": f"{number} at ends", "stop": [steps + epoch]}
    inside = one | {"folder": f"{number} inside", "stop": [steps + 3, 2 * steps - 1, 2 * steps], "saves_steps": True}
    return unbroken, at_ends, inside


@pytest.mark.parametrize(("module", "jobs"), CASES.values(), ids=CASES)
def test_a_model_sees_every_row_once_and_a_killed_run_goes_on(data, module, jobs):
    is_keras = module not in NEEDS
    runs = [runs_of(number, one) for number, one in enumerate(jobs)]
    for _, _, inside in runs if is_keras else ():
        inside["stop"] = inside["stop"][:1]
    launch(module, data, [run for three in runs for run in three])

    for unbroken, at_ends, inside in runs:
        steps, length = steps_of(unbroken), steps_in_a_pass(unbroken)
        passes = [steps[first : first + length] for first in range(0, len(steps), length)]
        assert len(passes) == PASSES and passes[0] != passes[1] != passes[2], unbroken
        for one in passes:
            assert sorted(row for step in one for rows in step for row in rows) == list(range(unbroken["rows"]))
        assert steps_of(at_ends) == steps, at_ends
        if is_keras:  # It starts the interrupted epoch again.
            [stop] = inside["stop"]
            steps = steps[:stop] + steps[stop - stop % unbroken["options"].get("steps", length) :]
        assert steps_of(inside) == steps, inside


def test_a_wrapper_around_to_keras_sees_every_row_once_in_a_pass(data):
    run = job("fit", given="wrapper", steps=5, rows=320)
    launch("tensorflow", data, [run])
    passes = np.reshape(steps_of(run), (PASSES, 10, 32))
    assert [sorted(one.ravel()) for one in passes] == [list(range(320))] * PASSES
    assert len({tuple(batch) for batch in passes.reshape(30, 32)}) == 30


@pytest.mark.parametrize(
    ("module", "refused", "advice"),
    [
        ("jax", job("fit", 2, auto_shard=True), "drop_remainder=True to batches.*auto_shard_dataset=False"),
        ("with_torch", job("dataloader", 2, by_rank=False), "Pass rank= and world_size="),
        ("with_lightning", job("fit", loader="to_torch") | {"stop": [14]}, "Give it .*to_dataloader"),
        ("with_accelerate", job("loop", 2, by_rank=True), "Do not pass this loader.*or leave out rank"),
        ("with_accelerate", job("loop", 2, resumes_by="stateful"), "register_for_checkpointing"),
        ("with_accelerate", job("loop", resumes_by="skipping", sets_epoch=False) | {"stop": [14]}, "Call set_epoch"),
    ],
)
def test_what_would_lose_rows_is_refused_with_advice_that_the_cases_above_follow(data, module, refused, advice):
    launch(module, data, [refused | {"saves_steps": True}])
    for rank in range(refused["processes"]):
        assert re.search(advice, Path(f"run/{rank}.refusal").read_text())


@pytest.mark.parametrize(
    ("heading", "module", "processes"),
    [
        ("StatefulDataLoader", "with_torch", [1]),
        ("Lightning", "with_lightning", [1, 2]),
        ("Accelerate", "with_accelerate", [1, 2]),
        ("Hugging Face's Trainer", "with_accelerate", [1, 2]),
        ("Keras on several processes", "jax", [2]),
    ],
)
def test_the_recipe_learns_and_resumes(heading, module, processes):
    page = (ROOT / "docs/recipes/frameworks.md").read_text()
    code = re.search(rf"^## {heading}\n.*?```python\n(.*?)```", page, re.MULTILINE | re.DOTALL)[1]
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=600)
    columns = {"x": rng.normal(rng.normal(size=(3, 20))[y]).astype("float32"), "y": y}
    jobs = [job("recipe", count, code=code) | {"folder": f"in {count}"} for count in processes]
    datasets = [npy2tfrec.convert(columns, f"{one['folder']}/data", label="y").path for one in jobs]
    launch(module, Path(datasets[0]).absolute(), jobs + jobs)  # The second time, each finds its checkpoint.
    assert all(float(Path(one["folder"], "accuracy").read_text()) > 0.9 for one in jobs)
