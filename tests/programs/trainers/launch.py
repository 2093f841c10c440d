"""Trains a model in several ways, and logs the rows of each step: python launch.py MODULE DATASET JOB...

A job is JSON: a `trainer` of the module, its `options`, a `folder`, the `processes`, and the steps to `stop` after.
It is killed at each of those steps and started again. Every start is forked, so that the framework is imported once.
"""

import contextlib
import importlib
import json
import multiprocessing
import os
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import npy2tfrec


@dataclass
class Run:
    """One process of one start. It works in the job's folder, where the checkpoints of earlier starts are."""

    dataset: str
    rank: int
    processes: int
    start: int
    stop: int | None
    #: Whether to save after every step, and not only after each epoch.
    saves_steps: bool
    options: dict

    def batches(self, by_rank=True, read=npy2tfrec.batches, **more):
        ranks = {"rank": self.rank, "world_size": self.processes} if by_rank else {}
        return read(self.dataset, **self.options | ranks | more)

    def before_step(self):
        log = Path(f"{self.rank}.log")
        if log.exists() and len(log.read_text().splitlines()) == self.stop:
            os.killpg(0, signal.SIGKILL)  # This takes a DataLoader's workers too.

    def log(self, rows):
        with open(f"{self.rank}.log", "a") as file:
            print(json.dumps(sorted(rows)), file=file)

    def finish(self, predict):
        """`predict` gives the scores of some inputs."""
        stored = npy2tfrec.rows(self.dataset)[:]
        accuracy = (predict(stored["x"]).argmax(1) == stored["y"]).mean()
        Path("accuracy").write_text(str(accuracy))


def work(module, job, run):
    os.setsid()
    os.chdir(job["folder"])
    module.join(run)
    try:
        getattr(module, job["trainer"])(run, **job["options"])
    except npy2tfrec.UsageError as error:
        Path(f"{run.rank}.refusal").write_text(str(error))
    module.leave(run)


def start(module, dataset, job, number, stop):
    Path(job["folder"], "meeting").unlink(missing_ok=True)
    context = multiprocessing.get_context("fork")
    shared = job["processes"], number, stop, job["saves_steps"], job["reading"]
    runs = [Run(dataset, rank, *shared) for rank in range(job["processes"])]
    processes = [context.Process(target=work, args=(module, job, run)) for run in runs]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    hung = [process for process in processes if process.is_alive()]
    for process in hung:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    assert not hung, (job, stop)
    assert processes[0].exitcode == (0 if stop is None else -signal.SIGKILL), (job, stop, processes[0].exitcode)


if __name__ == "__main__":
    module = importlib.import_module(sys.argv[1])
    for job in map(json.loads, sys.argv[3:]):
        Path(job["folder"]).mkdir(exist_ok=True)
        for number, stop in enumerate([*job["stop"], None]):
            start(module, sys.argv[2], job, number, stop)
