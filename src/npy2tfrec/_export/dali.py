"""The text indexes that DALI and the `tfrecord` package take: the offset and size of each record."""

import re
from collections.abc import Callable

import pyarrow as pa
from pyarrow import csv

from .._columns.buffers import to_arrow
from .._errors import UsageError
from .._format.manifest import Manifest
from .._storage import Location
from .._store.shards.blocks import shard_contents
from .._store.shards.files import ShardFiles


def _index_name(shard: str) -> str:
    """Another tool's shard may have any path."""
    return re.sub(r"[^\w.-]", "_", shard).removesuffix(".tfrecord") + ".tfrecord.idx"


def export_dali(manifest: Manifest, target: Location, progress: Callable[[int], None]) -> None:
    names = [_index_name(shard.path) for split in manifest.splits.values() for shard in split.shards]
    if len(set(names)) < len(names):
        raise UsageError(f"Two files of {manifest._folder} would have one name for their index.", "Rename one.")
    target.make_folder()
    for split in manifest.splits:
        files = ShardFiles(manifest, [split])
        for number, shard in enumerate(files.shards):
            text, offset = pa.BufferOutputStream(), 0
            for fetched in shard_contents(files, number):
                records = fetched.records()
                columns = [to_arrow(records.offsets[:-1] + offset), to_arrow(records.sizes)]
                options = csv.WriteOptions(include_header=False, delimiter=" ")
                csv.write_csv(pa.Table.from_arrays(columns, ["at", "size"]), text, options)
                offset += len(records.data)
            (target / _index_name(shard.path)).write_bytes(text.getvalue())
            progress(shard.bytes)
