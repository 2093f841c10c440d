"""The journal, which lets an interrupted run go on."""

import json
from dataclasses import dataclass
from typing import Any

from .._format.manifest import Shard
from .._format.names import WORK_FOLDER
from .._storage import Location
from .shards import BlockPosition


@dataclass(frozen=True)
class Journal:
    """A record of how far a run has got. Each entry is a small JSON file in the dataset's work folder.

    Most entries need not be durable: each is written after what it vouches for, and a half-written one is ignored.
    """

    folder: Location
    #: A text that is written with each entry. Entries with another, as from an attempt with other types, are ignored.
    stamp: str = ""

    @property
    def work(self) -> Location:
        """The work folder, which holds the entries and all unfinished files."""
        return self.folder / WORK_FOLDER

    def _file_of(self, name: str) -> Location:
        return self.work / f"{name}.json"

    def write(self, name: str, content: Any, durable: bool = False) -> None:
        """Write an entry, whose content must be JSON. A `durable` one outlasts a crash of the machine."""
        self._file_of(name).write_bytes(json.dumps([self.stamp, content]).encode(), durable=durable)

    def read(self, name: str) -> Any:
        """Return an entry's content, or None if it is missing, is half-written or has another stamp."""
        file = self._file_of(name)
        if not file.entry():
            return None
        try:
            stamp, content = json.loads(file.read_bytes())
        except (ValueError, TypeError):
            return None
        return content if stamp == self.stamp else None

    def remove(self, name: str) -> None:
        self._file_of(name).remove()

    def record_shard(self, split: str, number: int, shard: Shard, end: BlockPosition) -> None:
        """Record that a shard is finished, and the position after its last block."""
        self.write(_shard_entry(split, number), [shard.to_json(), end.chunk, end.blocks])

    def finished_shards(self, split: str) -> tuple[list[Shard], BlockPosition]:
        """Return a split's shards up to the first that is not whole, and the position at which they end."""
        shards: list[Shard] = []
        end = BlockPosition()
        while entry := self.read(_shard_entry(split, len(shards))):
            document, chunk, blocks = entry
            shard = Shard.from_json(document)
            if not self.is_whole(shard):
                break
            shards.append(shard)
            end = BlockPosition(chunk, blocks)
        return shards, end

    def is_whole(self, shard: Shard) -> bool:
        """Whether a shard's file has the right size, and has its index beside it."""
        file = (self.folder / shard.path).entry()
        if file is None or file.size_bytes != shard.bytes:
            return False
        return (self.folder / shard.index_path).entry() is not None

    @property
    def _rejects_prefix(self) -> str:
        return f"rejects-{self.stamp}-"

    def record_rejects(self, chunk: int, rejects: list[dict[str, Any]]) -> None:
        """Keep the rows of a chunk that could not be read, a line of JSON for each."""
        lines = "".join(json.dumps(reject) + "\n" for reject in rejects)
        (self.work / f"{self._rejects_prefix}{chunk:09d}.jsonl").write_bytes(lines.encode())

    def rejects(self) -> list[Location]:
        """Return the files of rejected rows, in the order of their chunks."""
        files = [entry.location for entry in self.work.entries()]
        return sorted((file for file in files if file.name.startswith(self._rejects_prefix)), key=str)


def _shard_entry(split: str, number: int) -> str:
    return f"shard-{split}-{number}"
