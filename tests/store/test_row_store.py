"""A store that implements only the contract gets every order, rank, window and preprocessing step."""

import numpy as np
import pytest
from support import convert

import npy2tfrec
from npy2tfrec._columns.column import Column
from npy2tfrec._loader.loader import Loader
from npy2tfrec._options.load import ReadOptions
from npy2tfrec._store.row_store import RowReader, RowStore
from npy2tfrec._store.shards.store import ShardStore

ARRAYS = {"x": np.arange(6000, dtype=np.float32).reshape(-1, 3), "y": np.arange(2000) % 7 // 5}


class ArrayReader(RowReader):
    def __init__(self, names):
        self.names = names

    def read(self, rows):
        return {name: Column(ARRAYS[name][rows]) for name in self.names}


class ArrayStore(RowStore):
    """The arrays themselves, described as a dataset of them is."""

    def __init__(self, model):
        for attribute in ("name", "profile", "splits", "statistics", "blocks"):
            setattr(self, attribute, getattr(model, attribute))

    def reader(self, names):
        return ArrayReader(names)

    def of_splits(self, splits):
        return self

    def fingerprint(self):
        return 0


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "memory_mb": 0.1, "normalize": True},
        {"shuffle": "rows", "rank": 1, "world_size": 3, "start_batch": 4},
        {"shuffle": True, "balance": True},
        {"shuffle": True, "window": 4, "horizon": (1, 3)},
    ],
)
def test_arrays_give_the_batches_of_their_dataset(options):
    manifest = convert(ARRAYS, label="y", shard_mb=0.02)
    loader = Loader(ArrayStore(ShardStore(manifest, None)), ReadOptions.parse(seed=1, **options))
    expected = list(npy2tfrec.batches(manifest, seed=1, **options))
    assert expected
    for batch, expected_batch in zip(npy2tfrec.Batches(loader), expected, strict=True):
        np.testing.assert_equal(batch, expected_batch)
