"""The text indexes that DALI and the `tfrecord` package take: the offset and size of each record."""

import re

import pyarrow as pa
from pyarrow import csv

from .._columns.buffers import to_arrow
from .._errors import UsageError
from .._format.manifest import Manifest
from .._storage import Location
from .._store.shards.blocks import shard_contents
from .._store.shards.files import ShardFiles
from .splits import ReportBytes


def export_dali(manifest: Manifest, target: Location, report_bytes: ReportBytes) -> None:
    """Write an index for each shard."""
    names = [_index_name(shard.path) for split in manifest.splits.values() for shard in split.shards]
    if len(set(names)) < len(names):
        raise UsageError(f"Two files of {manifest._folder} would have one name for their index.", "Rename one.")
    target.make_folder()
    for split in manifest.splits:
        files = ShardFiles(manifest, [split])
        for number, shard in enumerate(files.shards):
            (target / _index_name(shard.path)).write_bytes(_index_text(files, number))
            report_bytes(shard.bytes)


def _index_name(shard_path: str) -> str:
    """Return the name of a shard's index. Another tool's shard may have any path: "a/b" gives "a_b.tfrecord.idx"."""
    safe_name = re.sub(r"[^\w.-]", "_", shard_path)
    return safe_name.removesuffix(".tfrecord") + ".tfrecord.idx"


def _index_text(files: ShardFiles, shard_number: int) -> pa.Buffer:
    """Return a line for each record of a shard, with its offset and size."""
    text = pa.BufferOutputStream()
    options = csv.WriteOptions(include_header=False, delimiter=" ")
    bytes_before = 0
    for blocks in shard_contents(files, shard_number):
        records = blocks.records()
        offsets = records.offsets[:-1] + bytes_before
        table = pa.Table.from_arrays([to_arrow(offsets), to_arrow(records.sizes)], ["offset", "size"])
        csv.write_csv(table, text, options)
        bytes_before += len(records.data)
    return text.getvalue()
