"""Every byte of every shard and index, checked against the manifest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from isal import isal_zlib

from ..._codec.fields import record_bytes_of
from ..._codec.framing import crc32c
from ..._errors import counted, listed, quoted, sized
from ..._format import index
from ..._format.manifest import Manifest
from ..._integers import arange
from ..._threads import ordered_map
from .blocks import shard_contents
from .files import ShardDamage, ShardFiles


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
        rows = f", rows {self.rows.start:,} to {self.rows.stop - 1:,} of {quoted(self.split)}" * bool(self.split)
        return f"<Damage to {quoted(self.path, 120)}{rows}: {quoted(self.problem, 120)}>"


@dataclass(frozen=True)
class Verification:
    """What `verify` found. It is true if nothing is damaged."""

    shards: int
    rows: int
    bytes: int
    damage: tuple[Damage, ...]

    def __repr__(self) -> str:
        verdict = "ok" if self.ok else f"{len(self.damage):,} damaged: {listed((one.path for one in self.damage), 3)}"
        whole = f"{counted(self.rows, 'row')} in {counted(self.shards, 'shard')}, {sized(self.bytes)}"
        return f"<Verification of {whole}: {verdict}>"

    @property
    def ok(self) -> bool:
        return not self.damage

    def __bool__(self) -> bool:
        return self.ok


def verify_dataset(manifest: Manifest, threads: int, progress: Callable[[int], object]) -> Verification:
    record_bytes = record_bytes_of(manifest.features)
    split_files = [ShardFiles(manifest, [split]) for split in manifest.splits]
    jobs = [(files, number) for files in split_files for number in range(len(files.shards))]

    def check(job: tuple[ShardFiles, int]) -> Damage | None:
        files, number = job
        try:
            _check_shard(files, number, record_bytes, progress)
        except ShardDamage as damage:
            split, rows = files.homes[number]
            where = "" if damage.rows == rows else f", first at rows {damage.rows.start:,} to {damage.rows.stop - 1:,}"
            return Damage(split, files.shards[number].path, rows, damage.cause + where)
        return None

    damage = tuple(filter(None, ordered_map(check, jobs, threads, ahead=4 * threads)))
    splits = manifest.splits.values()
    return Verification(len(jobs), sum(split.rows for split in splits), sum(split.bytes for split in splits), damage)


def _check_shard(files: ShardFiles, number: int, record_bytes: int | None, progress: Callable[[int], object]) -> None:
    shard, is_gzip = files.shards[number], files.shards[number].compression == "gzip"
    contents, blocks = shard_contents(files, number), files.blocks_of(number)
    table, gzip_crc, done = files.entries(arange(blocks.start, blocks.stop))[1], 0, 0
    for fetched in contents:
        try:
            fetched.records(record_bytes, check=True)
        except ValueError as error:
            raise files.block_damage(blocks[done], f"is badly framed ({error})") from None
        if is_gzip:
            gzip_crc = isal_zlib.crc32(fetched.data.data, gzip_crc)
        progress(int(table["stored_bytes"][done : done + len(fetched.rows)].sum()))
        done += len(fetched.rows)
    total_bytes = int(table["record_bytes"].sum(dtype=np.int64))
    head, tail = (index.GZIP_HEADER, index.gzip_trailer(gzip_crc, total_bytes)) if is_gzip else (b"", b"")
    # Each block has matched its own entry. If the entries also join up, the whole file matches the manifest.
    ends, crcs = table["offset"] + table["stored_bytes"], table["crc_after"] ^ np.uint32(shard.crc32c)
    joined = np.array_equal(table["offset"][1:], ends[:-1]) and np.array_equal(table["crc_before"][1:], crcs[:-1])
    joined &= table["offset"][0] == len(head) and table["crc_before"][0] == crc32c(head)
    joined &= ends[-1] == shard.bytes - len(tail)
    if not joined or total_bytes != sum(run[2] for run in shard.blocks):
        raise files.damage(number, "is damaged", in_index=True)
    with files.opened(number) as reader:
        found = reader.view(0, len(head)).tobytes(), reader.view(shard.bytes - len(tail), len(tail)).tobytes()
    if found != (head, tail) or crc32c(tail, int(crcs[-1])) != shard.crc32c:
        raise files.damage(number, "does not match its checksum")
