"""Any rows of a split, in any order. Each block that holds one is read and checked whole."""

from collections.abc import Collection
from typing import Any

import numpy as np

from .._codec.buffers import allocate, offsets_of
from .._codec.columns import Column
from .._codec.decoding import Decoder
from .._format.manifest import Manifest
from .blocks import BlockFetch
from .shards import ShardFiles


class RowReader:
    def __init__(self, manifest: Manifest, split: str, names: Collection[str]) -> None:
        self._arguments = manifest, split, names
        self.files, self._decoder = ShardFiles(manifest, split), Decoder(manifest.features, names)

    def __reduce__(self) -> tuple[Any, ...]:
        return RowReader, self._arguments

    def read(self, rows: np.ndarray) -> dict[str, Column]:
        table = self.files.table
        blocks, homes = np.unique(table.block_of(rows), return_inverse=True)
        first_rows, counts, _ = table.describe(blocks)
        fetch = BlockFetch(self.files, blocks)
        with self.files.decoding():
            starts = fetch.whole(data := allocate((fetch.size_bytes,)), self._decoder.record_bytes)
            return self._decoder.decode(data, starts[rows + (offsets_of(counts)[:-1] - first_rows)[homes]])
