"""The text indexes that DALI and the `tfrecord` package take: the offset and size of each record."""

from collections.abc import Callable

import pyarrow as pa
from pyarrow import csv

from .._codec.buffers import to_arrow
from .._format.manifest import Manifest
from .._reader.blocks import shard_contents
from .._reader.shards import ShardFiles
from .._storage import Location


def export_dali(manifest: Manifest, target: Location, progress: Callable[[int], None]) -> None:
    target.make_folder()
    for split in manifest.splits:
        files = ShardFiles(manifest, split)
        for number, shard in enumerate(files.shards):
            text, offset = pa.BufferOutputStream(), 0
            for fetched in shard_contents(files, number):
                records = fetched.records()
                columns = [to_arrow(records.offsets[:-1] + offset), to_arrow(records.sizes)]
                options = csv.WriteOptions(include_header=False, delimiter=" ")
                csv.write_csv(pa.Table.from_arrays(columns, ["at", "size"]), text, options)
                offset += len(records.data)
            (target / f"{shard.path}.idx").write_bytes(text.getvalue())
            progress(shard.bytes)
