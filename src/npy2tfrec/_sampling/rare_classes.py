"""Spreading a rare class through a shuffled epoch.

A class that fills only a few blocks would come in a few bursts. So the blocks that hold it are cut into small pieces,
and the sampler shuffles those as it does blocks.
"""

from contextlib import closing
from itertools import pairwise

import numpy as np

from .._format.manifest import BlockRun, Manifest
from .._integers import int64s
from .._options.load import ReadOptions
from .._statistics.clusters import TOGETHER_ROWS, Cluster, Clusters, add_clusters, clusters_from_json, find_clusters
from .._store.scan import scan
from .._store.shards.store import View
from .block_order import BlockTable, buffers_per_worker

# A class is rare with at most this share of all rows, and this share of the commonest class's.
_RARE_SHARE = 0.02
_RARE_SHARE_OF_COMMONEST = 0.1
# With fewer blocks of a class for each shuffle buffer, whole buffers go without it.
_STEADY_BLOCKS_PER_BUFFER = 4
_PIECES_PER_BUFFER = 8
# A piece may cost as much to read as a block. This many are cheap in a dataset of any size.
_CHEAP_PIECES = 1024
_QUICK_SCAN_BYTES = 64 << 20


def table_to_shuffle(view: View, options: ReadOptions) -> BlockTable:
    """Return the blocks that `shuffle=True` draws. Without a rare class that lies together, they are the view's own."""
    table = view.table
    if options.shuffle is not True or options.balance or view.is_reordered:
        return table
    buffers = buffers_per_worker(table.cost(0), options.memory_bytes, options.world_size)
    if buffers == 1:
        return table
    clusters = [cluster for label in view.manifest.labels for cluster in _rare_clusters(view, label)]
    clusters = [cluster for cluster in clusters if cluster.blocks < _STEADY_BLOCKS_PER_BUFFER * buffers]
    if not clusters:
        return table
    cheap_pieces = max(_CHEAP_PIECES, table.blocks // 4) // len(clusters)
    affordable_pieces = max(_CHEAP_PIECES, table.blocks) // len(clusters)
    pieces = max(1, cheap_pieces, min(_PIECES_PER_BUFFER * buffers, affordable_pieces))
    return _cut(table, clusters, pieces)


def _rare_clusters(view: View, label: str) -> list[Cluster]:
    """Return the clusters that hold most of a rare class, with their spans in the view's rows."""
    counts = dict(view.whole_splits().statistics.get(label, {}).get("counts", ()))
    all_rows = sum(counts.values())
    most_rows = min(_RARE_SHARE * all_rows, _RARE_SHARE_OF_COMMONEST * max(counts.values(), default=0))
    rare = {value for value, rows in counts.items() if TOGETHER_ROWS <= rows <= most_rows}
    if not rare or not view.manifest.feature(label).has_one_value:
        return []
    all_blocks = view.table.blocks * all_rows / view.rows
    clusters = []
    for value, cluster in _clusters(view, label).items():
        if value not in rare or not cluster.spans:
            continue
        rows_per_block_if_mixed = counts[value] / all_blocks
        is_dense = cluster.rows / cluster.blocks >= TOGETHER_ROWS * rows_per_block_if_mixed
        if is_dense and 2 * cluster.rows >= counts[value]:
            clusters.append(cluster)
    return clusters


def _clusters(view: View, label: str) -> Clusters:
    clusters: Clusters = {}
    for rows, first_row in zip(view.slices, view.bounds.tolist(), strict=False):
        stored = _clusters_of_split(view, rows.split, label)
        for cluster in stored.values():
            clipped = ([max(start, rows.start), min(stop, rows.stop)] for start, stop in cluster.spans)
            cluster.spans = [[start, stop] for start, stop in clipped if start < stop]
        add_clusters(clusters, stored, first_row - rows.start)
    return clusters


def _clusters_of_split(view: View, name: str, label: str) -> Clusters:
    """Releases before 2.0 did not record clusters. Their rows are read if that is quick, or if a note reports one."""
    split = view.manifest.splits[name]
    is_quick = split._clusters is None and split.bytes <= _QUICK_SCAN_BYTES
    if not is_quick and not (name == "train" and _has_note_of_clusters(view.manifest)):
        return clusters_from_json((split._clusters or {}).get(label, []))
    whole = view.of_splits([name])
    clusters: Clusters = {}
    rows = 0
    with closing(scan(whole, [label])) as pieces:
        for piece in pieces:
            column = piece[label]
            add_clusters(clusters, find_clusters(column, len(column) * whole.table.row_bytes), rows)
            rows += len(column)
    return clusters


def _has_note_of_clusters(manifest: Manifest) -> bool:
    return any("gives them in bursts" in note for run in manifest.runs for note in run["notes"])


def _cut(table: BlockTable, clusters: list[Cluster], pieces: int) -> BlockTable:
    """Return the table with each cluster's rows in about that many pieces."""
    span_edges = [row for cluster in clusters for span in cluster.spans for row in span]
    edges = np.unique(int64s([0, *span_edges, table.rows]))
    piece_rows = np.full(len(edges) - 1, table.rows, np.int64)
    for cluster in clusters:
        for first, stop in np.searchsorted(edges, cluster.spans):
            piece_rows[first:stop] = np.minimum(piece_rows[first:stop], max(1, cluster.rows // pieces))
    runs: list[BlockRun] = []
    for (start, stop), most_rows in zip(pairwise(edges.tolist()), piece_rows.tolist(), strict=True):
        runs += [(rows, min(block_rows, most_rows), size) for rows, block_rows, size in table.runs(start, stop)]
    return BlockTable([runs])
