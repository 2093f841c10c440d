"""What a transform draws depends only on the seed, the epoch and the row's place, however the batches are read."""

import pickle

import numpy as np
import pytest
from support import convert

import npy2tfrec
from npy2tfrec import transforms as T

ROWS = 301


def add_draw(row, rng):
    return {**row, "draw": rng.integers(2**62)}


OPTIONS = {
    "transform": [T.RandomCrop((4, 4)), T.RandomFlip(), add_draw],
    "features": ["row", "x", "draw"],
    "label": False,
    "batch_size": 10,
    "seed": 5,
    "epoch": 2,
}
ORDERS = [{}, {"shuffle": True}, {"shuffle": "rows"}, {"shuffle": True, "bucket_by": "tokens"}]


@pytest.fixture
def dataset():
    rows = np.arange(ROWS)
    x = np.tile(np.arange(144, dtype="uint8").reshape(12, 12, 1), (ROWS, 1, 1, 1))
    return convert({"row": rows, "x": x, "y": rows % 20 == 0, "tokens": [[1] * (row % 9) for row in rows]}, label="y")


def loader(dataset, **options):
    return npy2tfrec.batches(dataset, **OPTIONS | options)


def items(batches):
    """Return each row's number, the bytes of its crop, and the number that the function drew."""
    return [
        (int(row), np.asarray(x).tobytes(), int(draw)) for batch in batches for row, x, draw in zip(*batch, strict=True)
    ]


def draws(batches):
    return [item[1:] for item in items(batches)]


@pytest.mark.parametrize("order", ORDERS[1:3])
def test_a_draw_belongs_to_a_place_in_the_epoch(dataset, order):
    assert draws(loader(dataset, batch_size=7, **order)) == draws(loader(dataset))


@pytest.mark.parametrize("order", [ORDERS[0], ORDERS[2]])
def test_memory_does_not_change_the_bytes(dataset, order):
    assert items(loader(dataset, memory_mb=0.03, **order)) == items(loader(dataset, **order))


@pytest.mark.parametrize("order", ORDERS)
def test_ranks_share_the_draws_of_one_loader(dataset, order):
    by_rank = [items(loader(dataset, rank=rank, world_size=2, **order)) for rank in range(2)]
    together = by_rank[0] + by_rank[1]
    assert sorted(item[1:] for item in together) == sorted(draws(loader(dataset)))
    if order.get("shuffle") is not True:
        assert sorted(together) == sorted(items(loader(dataset, **order)))


@pytest.mark.parametrize("order", ORDERS)
def test_a_resumed_run_gives_the_same_bytes(dataset, order):
    options = {"rank": 1, "world_size": 2, "memory_mb": 0.03, **order}
    whole = items(loader(dataset, **options))
    stopped = loader(dataset, **options)
    batches = iter(stopped)
    first = items(next(batches) for _ in range(7))
    resumed = loader(dataset, **options)
    resumed.load_state_dict(stopped.state_dict())
    assert first + items(resumed) == whole
    assert first + items(loader(dataset, start_batch=7, **options)) == whole


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("order", [ORDERS[0], ORDERS[3]])
def test_any_number_of_workers_gives_the_same_bytes(dataset, order):
    pytest.importorskip("torch")
    options = {"rank": 1, "world_size": 2, **order}
    alone = loader(dataset, **options)
    expected = [items(alone), items(alone)]
    for workers in (0, 3):
        dataloader = loader(dataset, **options).to_dataloader(num_workers=workers)
        assert [items(dataloader), items(dataloader)] == expected


@pytest.mark.parametrize("order", ORDERS[:2])
def test_each_epoch_and_each_seed_draws_anew(dataset, order):
    batches = loader(dataset, **order)
    first = draws(batches)
    second = draws(batches)
    assert second == draws(loader(dataset, epoch=3, **order))
    for other in second, draws(loader(dataset, seed=6, **order)):
        same_crops = [crop == other_crop for (crop, _), (other_crop, _) in zip(first, other, strict=True)]
        assert np.mean(same_crops) < 0.05
        assert set(first).isdisjoint(other)


def test_a_repeated_row_gets_a_new_draw(dataset):
    balanced = items(loader(dataset, shuffle=True, balance=True))
    crops_of_one_row = [crop for row, crop, _ in balanced if row == 0]
    assert len(set(crops_of_one_row)) > 3
    assert len({draw for _, _, draw in balanced}) == len(balanced)


def test_rows_draws_as_an_unshuffled_loader_does(dataset):
    rows = npy2tfrec.rows(dataset, features=OPTIONS["features"], transform=OPTIONS["transform"], seed=5)
    expected = items(loader(dataset))
    assert items([rows[:].values()]) != expected
    rows.set_epoch(2)
    assert items([rows[:].values()]) == expected
    assert items([pickle.loads(pickle.dumps(rows))[[200, 3]].values()]) == [expected[200], expected[3]]
    assert [row["draw"] for row in rows] == [draw for _, _, draw in expected]
    assert rows[-1]["draw"] == expected[-1][2]


def test_tensorflow_gets_the_same_rows_with_static_shapes(dataset, tf):
    batches = loader(dataset, shuffle=True)
    loaded = npy2tfrec.load(dataset, shuffle=True, **OPTIONS)
    assert loaded.element_spec[1:] == (tf.TensorSpec((None, 4, 4, 1), "uint8"), tf.TensorSpec((None,), "int64"))
    assert len(loaded) == 31
    for _ in range(2):
        assert items(loaded.as_numpy_iterator()) == items(batches)
