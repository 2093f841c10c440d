"""Checking every byte of every shard and index against the manifest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from ..._codec.fields import record_bytes_of
from ..._codec.framing import crc32c
from ..._format import index
from ..._format.manifest import Manifest, Shard
from ..._integers import arange
from ..._threads import ordered_map
from ..._wording import counted, listed, quoted, sized
from .blocks import shard_contents
from .files import ShardDamage, ShardFiles

#: It is called with the number of bytes that were just checked.
ReportBytes = Callable[[int], object]


@dataclass(frozen=True)
class Damage:
    """A damaged shard. `rows` are the rows of the split that it holds, counted from 0.

    For a file that belongs to no dataset, `split` is "" and `rows` has its first damaged record.
    """

    split: str
    path: str
    rows: range
    problem: str

    def __repr__(self) -> str:
        where = quoted(self.path, 120)
        if self.split:
            where += f", rows {self.rows.start:,} to {self.rows.stop - 1:,} of {quoted(self.split)}"
        return f"<Damage to {where}: {quoted(self.problem, 120)}>"


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if nothing is damaged."""

    shards: int
    rows: int
    bytes: int
    damage: tuple[Damage, ...]

    def __repr__(self) -> str:
        verdict = "ok"
        if self.damage:
            verdict = f"{len(self.damage):,} damaged: {listed((damage.path for damage in self.damage), 3)}"
        contents = f"{counted(self.rows, 'row')} in {counted(self.shards, 'shard')}, {sized(self.bytes)}"
        return f"<Verification of {contents}: {verdict}>"

    @property
    def ok(self) -> bool:
        return not self.damage

    def __bool__(self) -> bool:
        return self.ok


def verify_dataset(manifest: Manifest, threads: int, progress: ReportBytes) -> Verification:
    """Check all the shards of a dataset, and return the first damage in each."""
    record_bytes = record_bytes_of(manifest.features)
    files_by_split = [ShardFiles(manifest, [split]) for split in manifest.splits]
    shards = [(files, number) for files in files_by_split for number in range(len(files.shards))]

    def find_damage(shard: tuple[ShardFiles, int]) -> Damage | None:
        files, number = shard
        try:
            _check_shard(files, number, record_bytes, progress)
        except ShardDamage as error:
            return _as_damage(error, files, number)
        return None

    damage = tuple(filter(None, ordered_map(find_damage, shards, threads, ahead=4 * threads)))
    splits = manifest.splits.values()
    return Verification(len(shards), sum(split.rows for split in splits), sum(split.bytes for split in splits), damage)


def _as_damage(error: ShardDamage, files: ShardFiles, number: int) -> Damage:
    split, first_row, stop_row = files.rows_in_split[number]
    rows = range(first_row, stop_row)
    problem = error.cause
    if error.rows != rows:
        problem += f", first at rows {error.rows.start:,} to {error.rows.stop - 1:,}"
    return Damage(split, files.shards[number].path, rows, problem)


def _check_shard(files: ShardFiles, number: int, record_bytes: int | None, progress: ReportBytes) -> None:
    """Raise ShardDamage for the first fault in one shard or its index."""
    shard = files.shards[number]
    is_gzip = shard.compression == "gzip"
    contents = shard_contents(files, number)
    blocks = files.blocks_of(number)
    _, entries = files.entries(arange(blocks.start, blocks.stop))
    gzip_crc = 0
    blocks_done = 0
    for chunk in contents:
        try:
            chunk.records(record_bytes, check=True)
        except ValueError as error:
            raise files.block_damage(blocks[blocks_done], f"is badly framed ({error})") from None
        if is_gzip:
            gzip_crc = isal_zlib.crc32(chunk.data.data, gzip_crc)
        progress(int(entries["stored_bytes"][blocks_done : blocks_done + len(chunk.rows)].sum()))
        blocks_done += len(chunk.rows)

    # Each block has matched its own entry. If the entries also join up, only the file's two ends are left to check.
    header = trailer = b""
    if is_gzip:
        header = index.GZIP_HEADER
        trailer = index.gzip_trailer(gzip_crc, int(entries["record_bytes"].sum(dtype=np.int64)))
    if not _entries_cover_shard(entries, shard, header, trailer):
        raise files.damage(number, "is damaged", in_index=True)
    with files.opened(number) as reader:
        has_header = reader.view(0, len(header)).tobytes() == header
        has_trailer = reader.view(shard.bytes - len(trailer), len(trailer)).tobytes() == trailer
    # The index stores crc_after XORed with the whole shard's checksum.
    crc_before_trailer = int(entries["crc_after"][-1]) ^ shard.crc32c
    if not (has_header and has_trailer) or crc32c(trailer, crc_before_trailer) != shard.crc32c:
        raise files.damage(number, "does not match its checksum")


def _entries_cover_shard(entries: np.ndarray, shard: Shard, header: bytes, trailer: bytes) -> bool:
    """Whether the blocks, and their checksums, follow each other from the file's header to its trailer."""
    ends = entries["offset"] + entries["stored_bytes"]
    crcs_after = entries["crc_after"] ^ np.uint32(shard.crc32c)
    return (
        entries["offset"][0] == len(header)
        and entries["crc_before"][0] == crc32c(header)
        and np.array_equal(entries["offset"][1:], ends[:-1])
        and np.array_equal(entries["crc_before"][1:], crcs_after[:-1])
        and ends[-1] == shard.bytes - len(trailer)
        and int(entries["record_bytes"].sum(dtype=np.int64)) == sum(run_bytes for _, _, run_bytes in shard.blocks)
    )
