"""Two MultiWorkerMirroredStrategy workers, which write RANK.json: python multi_worker.py FILE_WITH_THE_RECIPE

TensorFlow listens on every interface, whatever address it is given, so run this in a network namespace of its own.
"""

import json
import multiprocessing
import os
import socket
import sys
from pathlib import Path

import keras
import tensorflow as tf  # noqa: F401  Imported once for both workers.

import npy2tfrec


def work(rank):
    cluster = {"worker": ["127.0.0.1:23451", "127.0.0.1:23452"]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})
    keras.utils.set_random_seed(0)
    exec(Path(sys.argv[1]).read_text(), recipe := {"__name__": "recipe"})
    strategy, model = recipe["strategy"], recipe["model"]

    def rows(distributed):
        return [part.numpy().tolist() for step in distributed for part in strategy.experimental_local_results(step)]

    options = {"features": "n", "label": False, "batch_size": 16, "shuffle": True, "seed": 0}
    own = [npy2tfrec.load("data", rank=rank, world_size=2, **options) for _ in range(2)]
    stored = npy2tfrec.rows("data")[:]
    found = {
        "from_function": rows(strategy.distribute_datasets_from_function(lambda _: own[0])),
        "from_dataset": rows(strategy.experimental_distribute_dataset(own[1])),
        "weights": model.get_weights()[0].tolist(),
        "accuracy": (model(stored["x"]).numpy().argmax(axis=1) == stored["y"]).mean(),
    }
    with strategy.scope():
        fitted = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2, "softmax")])
        fitted.compile("sgd", "sparse_categorical_crossentropy")
    try:
        fitted.fit(npy2tfrec.load("data", features="x", rank=rank, world_size=2), shuffle=False, verbose=0)
    except ValueError as error:
        found["fit"] = str(error)
    Path(f"{rank}.json").write_text(json.dumps(found))
    barrier.wait(60)  # A worker that leaves early takes the other with it.


if __name__ == "__main__":
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    context = multiprocessing.get_context("fork")
    barrier, workers = context.Barrier(2), [context.Process(target=work, args=(r,), daemon=True) for r in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(100)
