"""Where the rows of a class lie together, which a shuffle of blocks would keep together."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._codec.blocks import BLOCK_BYTES
from .._columns.column import Column
from .._integers import arange

#: A class lies together where each block that it is in has this many of its rows, on average.
TOGETHER_ROWS = 4
_MOST_SPANS = 32


@dataclass
class Cluster:
    """The rows of one class that lie together: how many, in how many blocks, and between which rows."""

    rows: int = 0
    blocks: int = 0
    #: Ascending pairs of a first row and the row after the last. They may hold other classes too.
    spans: list[list[int]] = field(default_factory=list)

    def add(self, later: "Cluster", offset: int) -> None:
        """Add rows that are numbered from `offset`."""
        self.rows += later.rows
        self.blocks += later.blocks
        for start, stop in later.spans:
            is_near = bool(self.spans) and offset + start - self.spans[-1][1] <= stop - start
            if is_near or len(self.spans) == _MOST_SPANS:
                self.spans[-1][1] = offset + stop
            else:
                self.spans.append([offset + start, offset + stop])


#: By the class's value, as a manifest has it.
Clusters = dict[Any, Cluster]


def find_clusters(label: Column, record_bytes: int) -> Clusters:
    """Return the clusters among some consecutive rows, which take `record_bytes` as records."""
    rows = len(label)
    values, classes = label.factorize()
    if len(values) > rows // TOGETHER_ROWS + 1:
        return {}
    block_rows = max(1, BLOCK_BYTES * rows // record_bytes)
    is_in_block = np.zeros((len(values), -(-rows // block_rows)), bool)
    is_in_block[classes, arange(rows) // block_rows] = True
    class_rows = np.bincount(classes, minlength=len(values))
    class_blocks = np.count_nonzero(is_in_block, axis=1)
    together = np.flatnonzero(class_rows >= TOGETHER_ROWS * class_blocks)
    starts = is_in_block[together].argmax(axis=1) * block_rows
    stops = (is_in_block.shape[1] - is_in_block[together, ::-1].argmax(axis=1)) * block_rows
    clusters = {}
    for number, start, stop in zip(together.tolist(), starts.tolist(), stops.tolist(), strict=True):
        value = values[number].decode() if label.is_text else values[number]
        clusters[value] = Cluster(int(class_rows[number]), int(class_blocks[number]), [[start, min(stop, rows)]])
    return clusters


def add_clusters(clusters: Clusters, later: Clusters, offset: int) -> None:
    for value, cluster in later.items():
        clusters.setdefault(value, Cluster()).add(cluster, offset)


def clusters_to_json(clusters: Clusters) -> list[list[Any]]:
    return [[value, own.rows, own.blocks, own.spans] for value, own in sorted(clusters.items())]


def clusters_from_json(entries: list[list[Any]]) -> Clusters:
    return {value: Cluster(rows, blocks, list(map(list, spans))) for value, rows, blocks, spans in entries}
