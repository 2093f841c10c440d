"""A few rows of a split, as they are stored, for people to look at."""

from collections.abc import Iterable

from .._codec.columns import Column, concatenate_each
from .._format.manifest import Manifest
from .plan import BUFFERS_PER_MEMORY, WindowSampler, plan_epoch
from .stream import ColumnSlice, ColumnStream

_SAMPLE_BYTES = 16 << 20
_SAMPLE_ROWS = 20_000


def _read(
    manifest: Manifest, split: str, names: Iterable[str], rows: int, seed: int | None, buffer_bytes: int
) -> dict[str, Column]:
    memory_bytes = BUFFERS_PER_MEMORY * buffer_bytes
    stream = ColumnStream(manifest, split, map(ColumnSlice, names), WindowSampler(), memory_bytes)
    rows = min(rows, stream.files.table.rows)
    groups = stream.groups(plan_epoch(stream.files.table, WindowSampler(), memory_bytes, seed), rows, rows, 1)
    return {pick.name: column for pick, column in concatenate_each([group.columns for group in groups]).items()}


def first_rows(manifest: Manifest, split: str, rows: int) -> dict[str, Column]:
    return _read(manifest, split, (feature.name for feature in manifest.features), rows, None, 1 << 20)


def random_rows(manifest: Manifest, split: str, names: Iterable[str]) -> dict[str, Column]:
    """Rows from blocks all over the split: the same ones each time, and few enough to read at once."""
    chosen = manifest.splits[split]
    record_bytes = sum(run[2] for shard in chosen.shards for run in shard.blocks)
    return _read(
        manifest, split, names, min(_SAMPLE_ROWS, max(1, _SAMPLE_BYTES * chosen.rows // record_bytes)), 0, _SAMPLE_BYTES
    )
