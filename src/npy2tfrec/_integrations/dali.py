"""The text indexes that DALI and the `tfrecord` package take: the offset and size of each record."""

from collections.abc import Callable

import numpy as np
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
                starts, end = fetched.record_starts(None), int(fetched.bounds[-1])
                lines = pa.Table.from_arrays(
                    [to_arrow(starts + offset), to_arrow(np.diff(starts, append=end))], ["at", "size"]
                )
                csv.write_csv(lines, text, csv.WriteOptions(include_header=False, delimiter=" "))
                offset += end
            (target / f"{shard.path}.idx").write_bytes(text.getvalue())
            progress(shard.bytes)
