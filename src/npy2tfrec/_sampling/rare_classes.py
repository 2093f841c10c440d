"""Spreading a rare class through a shuffled epoch.

A class that fills only a few blocks would come in a few bursts. So the blocks that hold it are cut into small pieces,
and the sampler shuffles those as it does blocks. A class's *cluster* is those of its rows that lie together.
"""

from itertools import pairwise

import numpy as np

from .._format.manifest import BlockRun
from .._format.schema import Feature
from .._integers import int64s
from .._options.load import ReadOptions
from .._statistics.clusters import TOGETHER_ROWS, Cluster
from .._store.block_table import BlockTable
from .._store.row_store import RowStore
from .block_order import buffers_per_rank

# A class is rare if it has at most the first share of all rows, and at most the second of the commonest class's rows.
_RARE_SHARE = 0.02
_RARE_SHARE_OF_COMMONEST = 0.1
# With fewer blocks of a class for each shuffle buffer, whole buffers go without it.
_STEADY_BLOCKS_PER_BUFFER = 4
_PIECES_PER_BUFFER = 8
# A piece may cost as much to read as a block. This many are cheap in a dataset of any size.
_CHEAP_PIECES = 1024


def blocks_to_shuffle(store: RowStore, options: ReadOptions) -> BlockTable:
    """Return the blocks that `shuffle=True` draws. Without a rare class that lies together, they are the store's."""
    blocks = store.blocks
    if options.shuffle is not True or options.balance:
        return blocks
    buffers = buffers_per_rank(blocks.memory_bytes(), options.memory_bytes, options.world_size)
    if buffers == 1:
        return blocks
    labels = map(store.profile.feature, store.profile.labels)
    clusters = [cluster for label in labels for cluster in _rare_clusters(store, label)]
    clusters = [cluster for cluster in clusters if cluster.blocks < _STEADY_BLOCKS_PER_BUFFER * buffers]
    if not clusters:
        return blocks
    # Each cluster gets as many pieces as are cheap, and more if the buffers need them and that is affordable.
    cheap_pieces = max(_CHEAP_PIECES, blocks.count // 4) // len(clusters)
    affordable_pieces = max(_CHEAP_PIECES, blocks.count) // len(clusters)
    pieces = max(1, cheap_pieces, min(_PIECES_PER_BUFFER * buffers, affordable_pieces))
    return _cut_clusters(blocks, clusters, pieces)


def _rare_clusters(store: RowStore, label: Feature) -> list[Cluster]:
    """Return the clusters that hold most of a rare class."""
    counts = store.statistics.of(label).value_counts
    all_rows = sum(counts.values())
    most_rows = min(_RARE_SHARE * all_rows, _RARE_SHARE_OF_COMMONEST * max(counts.values(), default=0))
    rare_values = {value for value, rows in counts.items() if TOGETHER_ROWS <= rows <= most_rows}
    if not rare_values or not label.has_one_value:
        return []
    # The counts are of whole splits, of which the store may have only slices.
    all_blocks = store.blocks.count * all_rows / store.rows
    clusters = []
    for value, cluster in store.clusters(label).items():
        if value not in rare_values or not cluster.spans:
            continue
        rows_per_block_if_mixed = counts[value] / all_blocks
        # The class must be several times denser in its cluster than if it were mixed in, and have half its rows there.
        is_dense = cluster.rows / cluster.blocks >= TOGETHER_ROWS * rows_per_block_if_mixed
        if is_dense and 2 * cluster.rows >= counts[value]:
            clusters.append(cluster)
    return clusters


def _cut_clusters(blocks: BlockTable, clusters: list[Cluster], pieces: int) -> BlockTable:
    """Return the blocks with each cluster's rows cut into about that many pieces."""
    span_edges = [row for cluster in clusters for span in cluster.spans for row in span]
    edges = np.unique(int64s([0, *span_edges, blocks.rows]))
    # Between two edges, this is the most rows that a block may have.
    limits = np.full(len(edges) - 1, blocks.rows, np.int64)
    for cluster in clusters:
        rows_per_piece = max(1, cluster.rows // pieces)
        for first, stop in np.searchsorted(edges, cluster.spans):
            limits[first:stop] = np.minimum(limits[first:stop], rows_per_piece)
    runs: list[BlockRun] = []
    for (start, stop), limit in zip(pairwise(edges.tolist()), limits.tolist(), strict=True):
        for rows, rows_per_block, size_bytes in blocks.runs(start, stop):
            runs.append((rows, min(rows_per_block, limit), size_bytes))
    return BlockTable([runs])
