"""A transform is told the seed, the epoch and each row's position, however the batches are read."""

import numpy as np
import pytest
from support import convert

from npy2tfrec._columns.column import Column
from npy2tfrec._columns.items import ColumnSelection
from npy2tfrec._loader.loader import Position, open_loader
from npy2tfrec._preprocess.transform import Transform

ROWS = 601
EPOCH = Position(seed=5, epoch=2)


class StampPositions(Transform):
    def __call__(self, group, context):
        assert (context.seed, context.epoch) == (EPOCH.seed, EPOCH.epoch)
        return group.replacing({ColumnSelection("stamp"): Column(context.positions)})


@pytest.fixture
def dataset():
    rows = np.arange(ROWS)
    return convert({"row": rows, "stamp": 0 * rows, "tokens": [[1] * (row % 9) for row in rows]})


def positions(dataset, start=EPOCH, every=1, **options):
    """Return the position that each row was given."""
    options |= {"features": ["row", "stamp"], "batch_size": 10, "seed": EPOCH.seed, "memory_mb": 0.03}
    loader = open_loader(dataset, None, options)
    loader.pipeline.transforms.append(StampPositions())
    return {row: stamp for rows, stamps in loader.arrays(start, every) for row, stamp in zip(rows, stamps, strict=True)}


@pytest.mark.parametrize("shuffle", [True, "rows"])
def test_positions_count_the_rows_of_an_epoch(dataset, shuffle):
    assert list(positions(dataset, shuffle=shuffle).values()) == list(range(ROWS))


@pytest.mark.parametrize("options", [{"shuffle": True}, {"shuffle": "rows"}, {"shuffle": True, "bucket_by": "tokens"}])
def test_workers_and_resuming_do_not_change_a_position(dataset, options):
    all_ranks = {}
    for rank in range(2):  # One of the two divides its last batch.
        whole = positions(dataset, rank=rank, world_size=2, **options)
        from_workers = {}
        for worker in range(3):
            from_workers |= positions(dataset, EPOCH.after(worker), 3, rank=rank, world_size=2, **options)
        assert from_workers == whole
        resumed = positions(dataset, EPOCH.after(17), rank=rank, world_size=2, **options)
        assert list(resumed.items()) == list(whole.items())[170:]
        all_ranks |= whole
    assert sorted(all_ranks.values()) == list(range(ROWS))
