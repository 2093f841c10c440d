"""`where=` with the loader's other options."""

import json

import numpy as np
import pandas as pd
import pytest
from support import convert, folder_of, run

import npy2tfrec
from npy2tfrec import DatasetError, UsageError

N = np.arange(3000)
KEPT = N[N % 7 > 2].tolist()


@pytest.fixture
def dataset():
    return convert({"n": N, "pad": np.zeros((len(N), 40)), "y": N % 10 == 0}, label="y", shard_mb=0.2)


def numbers(batches):
    return np.concatenate([n for n, _ in batches]).tolist()


@pytest.mark.parametrize("shuffle", [False, True, "rows"])
def test_ranks_share_the_matching_rows_and_resume(dataset, shuffle):
    options = {"where": "n % 7 > 2", "features": "n", "shuffle": shuffle, "seed": 0, "memory_mb": 1, "world_size": 2}
    ranks = [npy2tfrec.batches(dataset, rank=rank, **options) for rank in (0, 1)]
    assert len(ranks[0]) == len(ranks[1]) == 27
    first, second = map(numbers, ranks)
    assert sorted(first + second) == KEPT

    interrupted = npy2tfrec.batches(dataset, **options)
    next(iter(interrupted))
    resumed = npy2tfrec.batches(dataset, **options)
    resumed.load_state_dict(interrupted.state_dict())
    assert numbers(resumed) == first[32:]
    with pytest.raises(UsageError, match="another where="):
        npy2tfrec.batches(dataset, **options | {"where": None}).load_state_dict(interrupted.state_dict())


def test_tensorflow_has_the_exact_length(tf, dataset):
    loaded = npy2tfrec.load(dataset, where="n % 7 > 2", features="n", batch_size=100)
    assert len(loaded) == 18
    assert numbers(loaded) == KEPT


def test_only_matching_rows_are_balanced(dataset):
    drawn = np.array(numbers(npy2tfrec.batches(dataset, where="n < 100", features="n", balance=True, shuffle=True)))
    assert (len(drawn), drawn.max() < 100, (drawn % 10 == 0).sum()) == (100, True, 50)


def test_rows_that_a_loader_refuses_can_be_left_out():
    frame = pd.DataFrame(
        {"x": [1.0, 2, np.inf, None, 5], "w": [1, 1, 1, 1, -1], "the label": ["a", None, "b", "b", "b"]}
    )
    dataset = convert(frame, label="the label")
    with pytest.raises(DatasetError, match='where="`the label` is not None"'):
        npy2tfrec.batches(dataset, features="w")
    assert len(npy2tfrec.rows(dataset, where="`the label` is not None", encode="labels")) == 4
    condition = "`the label` is not None and x < 9 and w > 0"
    [(x, y, w)] = npy2tfrec.batches(dataset, where=condition, sample_weight="w", encode="labels")
    assert (x.tolist(), y.tolist(), w.tolist()) == ([1], [0], [1])
    with pytest.raises(UsageError, match="infinite"):
        npy2tfrec.batches(dataset, where="`the label` is not None and x > 0")


def test_scaling_is_that_of_the_whole_train_split(dataset):
    options = {"features": "n", "normalize": True, "batch_size": len(N)}
    [(filtered, _)] = npy2tfrec.batches(dataset, where="n >= 2000", **options)
    [(unfiltered, _)] = npy2tfrec.batches(dataset, **options)
    np.testing.assert_array_equal(filtered, unfiltered[2000:])


def test_a_window_has_only_matching_rows():
    steps = np.arange(40)
    dataset = convert({"store": steps % 2, "step": steps // 2}, series="store", label="step", id="store")
    [(x, y)] = npy2tfrec.batches(dataset, window=3, where="store == 1 and step != 10")
    assert x[:, 0].tolist() == [*range(7), *range(11, 17)]
    assert (np.diff(np.column_stack([x, y])) == 1).all()
    with pytest.raises(UsageError, match="leaves no 4 consecutive rows"):
        npy2tfrec.batches(dataset, window=3, where="step % 3 > 0")


def test_rows_gives_class_ids():
    dataset = convert({"x": np.array(["p", "q", "p"]), "y": np.array(["dog", "cat", "dog"])}, label="y")
    rows = npy2tfrec.rows(dataset, encode="labels")
    assert (rows[:]["y"].tolist(), rows[1]) == ([1, 0, 1], {"x": b"q", "y": 0})
    with pytest.raises(UsageError, match='only encode="labels"'):
        npy2tfrec.rows(dataset, encode=True)


def test_inspect_describes_the_matching_rows(dataset):
    arguments = ["inspect", folder_of(dataset), "--where", "n >= 2990", "--head", 2]
    shown = run(*arguments).stdout
    assert "10 match --where" in shown
    assert 'where="n >= 2990"' in shown
    document = json.loads(run(*arguments, "--json").stdout)
    assert [row["n"] for row in document["head"]] == [2990, 2991]
    assert (document["where"]["rows"], document["where"]["statistics"]["n"]["mean"]) == (10, 2994.5)
