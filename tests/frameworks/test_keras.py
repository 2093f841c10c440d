"""load() under Keras. A finite loss proves nothing, so every test asserts accuracy."""

import os

import numpy as np
import pytest

import npy2tfrec
from npy2tfrec import load


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    x = np.random.default_rng(0).normal(size=(2000, 6)).astype("float32")
    x = x[np.argsort(x[:, 0] > x[:, 1], kind="stable")]
    y = (x[:, 0] > x[:, 1]).astype("int32")
    return npy2tfrec.convert({"x": x, "y": y}, tmp_path_factory.mktemp("keras"), label="y", shard_mb=0.03).path, y


def classifier(tf, **options):
    tf.keras.utils.set_random_seed(0)
    model = tf.keras.Sequential([tf.keras.Input((6,)), tf.keras.layers.Dense(2, activation="softmax")])
    model.compile(tf.keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


@pytest.mark.parametrize("jit_compile", [False, True])
def test_fit_evaluate_and_predict(tf, problem, jit_compile):
    if jit_compile and os.name == "nt":
        pytest.skip("on Windows, LLVM aborts the process if XLA's code and its data happen to lie far apart")
    path, y = problem
    model = classifier(tf, jit_compile=jit_compile)
    model.fit(load(path, shuffle=True, seed=0), epochs=3, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations) == 3 * 63
    assert model.evaluate(load(path), verbose=0)[1] > 0.95
    assert (model.predict(load(path, batch_size=300), verbose=0).argmax(axis=1) == y).mean() > 0.95


def test_steps_per_epoch(tf, problem):
    model = classifier(tf)
    model.fit(load(problem[0], shuffle=True, seed=0).repeat(), epochs=4, steps_per_epoch=40, shuffle=False, verbose=0)
    assert int(model.optimizer.iterations) == 160 and model.evaluate(load(problem[0]), verbose=0)[1] > 0.95


@pytest.mark.slow
def test_mirrored_strategy_sees_every_row_once(tf, problem):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    shared = strategy.experimental_distribute_dataset(load(problem[0], shuffle=True))
    rows = np.concatenate([part for x, _ in shared for part in strategy.experimental_local_results(x)])
    assert len(np.unique(rows, axis=0)) == len(rows) == 2000
    with strategy.scope():
        model = classifier(tf)
    model.fit(load(problem[0], shuffle=True, seed=0), epochs=3, shuffle=False, verbose=0)
    assert model.evaluate(load(problem[0]), verbose=0)[1] > 0.95


def test_the_pipeline_is_on_the_cpu_with_static_shapes_and_holds_no_data(tf):
    manifest = npy2tfrec.convert(np.ones((2000, 50, 10), "float32"), "big")
    dataset = load(manifest.path)
    assert dataset.element_spec == tf.TensorSpec((None, 50, 10), tf.float32)
    assert next(iter(dataset)).device.endswith("CPU:0")
    assert len(dataset._as_serialized_graph().numpy()) < 20_000
