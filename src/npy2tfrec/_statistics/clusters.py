"""Where the rows of a class lie together, which a shuffle of blocks would keep together.

The loader uses these clusters to spread a rare class through an epoch. See `_sampling/rare_classes.py`.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._codec.blocks import BLOCK_BYTES
from .._columns.column import Column
from .._integers import arange, ceil_div

#: A class lies together where each block that it is in has this many of its rows, on average.
TOGETHER_ROWS = 4
_MOST_SPANS = 32


@dataclass
class Cluster:
    """The rows of one class that lie together: how many, in how many blocks, and between which rows."""

    rows: int = 0
    blocks: int = 0
    #: Ascending pairs of a first row and the row after the last. A span may hold rows of other classes too.
    spans: list[list[int]] = field(default_factory=list)

    def add(self, later: "Cluster", offset: int) -> None:
        """Add a cluster of later rows, whose spans count from row `offset`."""
        self.rows += later.rows
        self.blocks += later.blocks
        for start, stop in later.spans:
            self._add_span(offset + start, offset + stop)

    def _add_span(self, start: int, stop: int) -> None:
        """Add a span. The last span is extended instead if the gap is no longer than the new span, or at the limit."""
        if self.spans:
            _, last_stop = self.spans[-1]
            if start - last_stop <= stop - start or len(self.spans) == _MOST_SPANS:
                self.spans[-1][1] = stop
                return
        self.spans.append([start, stop])


#: The cluster of each class, by the class's value as a manifest has it.
Clusters = dict[Any, Cluster]


def find_clusters(label: Column, record_bytes: int) -> Clusters:
    """Return the clusters among some consecutive rows, which take `record_bytes` as records."""
    rows = len(label)
    values, class_ids = label.factorize()
    if len(values) > rows // TOGETHER_ROWS + 1:
        return {}
    # The real blocks are not known here, so their size is estimated from the mean size of a record.
    block_rows = max(1, BLOCK_BYTES * rows // record_bytes)
    blocks = ceil_div(rows, block_rows)
    is_in_block = np.zeros((len(values), blocks), bool)
    is_in_block[class_ids, arange(rows) // block_rows] = True

    class_rows = np.bincount(class_ids, minlength=len(values))
    class_blocks = np.count_nonzero(is_in_block, axis=1)
    clustered_ids = np.flatnonzero(class_rows >= TOGETHER_ROWS * class_blocks)
    # `argmax` finds the first block that has the class, and on the reversed blocks the last.
    blocks_before = is_in_block[clustered_ids].argmax(axis=1)
    blocks_after = is_in_block[clustered_ids, ::-1].argmax(axis=1)
    starts = blocks_before * block_rows
    stops = (blocks - blocks_after) * block_rows

    clusters = {}
    for class_id, start, stop in zip(clustered_ids.tolist(), starts.tolist(), stops.tolist(), strict=True):
        value = values[class_id].decode() if label.is_text else values[class_id]
        span = [start, min(stop, rows)]
        clusters[value] = Cluster(int(class_rows[class_id]), int(class_blocks[class_id]), [span])
    return clusters


def add_clusters(clusters: Clusters, later: Clusters, offset: int) -> None:
    """Add the clusters of later rows, whose spans count from row `offset`."""
    for value, cluster in later.items():
        clusters.setdefault(value, Cluster()).add(cluster, offset)


def clusters_to_json(clusters: Clusters) -> list[list[Any]]:
    return [[value, cluster.rows, cluster.blocks, cluster.spans] for value, cluster in sorted(clusters.items())]


def clusters_from_json(entries: list[list[Any]]) -> Clusters:
    return {value: Cluster(rows, blocks, list(map(list, spans))) for value, rows, blocks, spans in entries}
