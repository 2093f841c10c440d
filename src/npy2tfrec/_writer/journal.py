"""The notes that let an interrupted run go on: small JSON files in the dataset's work folder.

None needs to be durable. A note is written after what it vouches for, and one that is torn is ignored.
"""

import json
from dataclasses import dataclass
from typing import Any

from .._format.manifest import Shard
from .._format.names import WORK_FOLDER
from .._storage import Location
from .shards import BlockPosition


@dataclass(frozen=True)
class Journal:
    folder: Location
    #: Notes made under another stamp, such as another guess at the types, are ignored.
    stamp: str = ""

    @property
    def work(self) -> Location:
        return self.folder / WORK_FOLDER

    def write(self, name: str, content: Any, durable: bool = False) -> None:
        (self.work / f"{name}.json").write_bytes(json.dumps([self.stamp, content]).encode(), durable=durable)

    def read(self, name: str) -> Any:
        location = self.work / f"{name}.json"
        try:
            stamp, content = json.loads(location.read_bytes()) if location.entry() else (None, None)
        except (ValueError, TypeError):
            return None
        return content if stamp == self.stamp else None

    def note_shard(self, split: str, number: int, shard: Shard, end: BlockPosition) -> None:
        self.write(f"shard-{split}-{number}", [shard.to_json(), end.chunk, end.blocks])

    def finished_shards(self, split: str) -> tuple[list[Shard], BlockPosition]:
        """The split's shards that are whole, up to the first that is not, and where they end."""
        shards: list[Shard] = []
        end = BlockPosition()
        while (note := self.read(f"shard-{split}-{len(shards)}")) and self.is_whole(shard := Shard.from_json(note[0])):
            shards.append(shard)
            end = BlockPosition(*note[1:])
        return shards, end

    def is_whole(self, shard: Shard) -> bool:
        entry = (self.folder / shard.path).entry()
        return bool(entry and entry.size_bytes == shard.bytes and (self.folder / shard.index_path).entry())

    def note_rejects(self, chunk: int, rejects: list[dict[str, Any]]) -> None:
        lines = "".join(json.dumps(reject) + "\n" for reject in rejects)
        (self.work / f"rejects-{self.stamp}-{chunk:09d}.jsonl").write_bytes(lines.encode())

    def rejects(self) -> list[Location]:
        found = (entry.location for entry in self.work.entries())
        return sorted((one for one in found if one.name.startswith(f"rejects-{self.stamp}-")), key=str)
