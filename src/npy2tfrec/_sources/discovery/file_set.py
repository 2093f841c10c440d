"""What discovery finds for a path."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..._notes import Note
from ..._storage import Entry, Location
from ..registry import Format

#: What a file is for. Among images, some files annotate them, and others are of no use.
Role = Literal["data", "coco", "voc", "yolo", "other"]


class Place(NamedTuple):
    """Where a file that holds one value belongs: the key of its row, and its column."""

    key: str
    column: str


@dataclass(frozen=True)
class DataFile:
    """A file, with all that its name, its place and its first bytes tell."""

    entry: Entry
    format: Format
    role: Role = "data"
    #: The split that its path names. It is None in every file if no path names a split other than "train".
    split: str | None = None
    #: The Hive keys of the folders that it lies in, as in year=2024/. A null is an empty string.
    partition: Mapping[str, str] = field(default_factory=dict)
    place: Place | None = None


@dataclass(frozen=True)
class FileSet:
    """The files that one path, folder or glob stands for, in the order in which they are read."""

    #: The path as the user gave it.
    path: Location
    #: The folder that the files were looked for in.
    root: Location
    files: Sequence[DataFile]
    notes: Sequence[Note] = ()
    #: The files of a folder that are not read, since they have another format.
    passed_over: Sequence[Entry] = ()
    #: The Hive key that names the files' splits, if one does. It is not among their partitions.
    split_key: str | None = None
    #: Whether the user named nothing else.
    is_only_source: bool = True
    #: The columns that the layout takes for paths of media, as the values of the options `image` and `audio`.
    media_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def format(self) -> Format:
        """The format of the first file. Only formats that are opened file by file may be mixed."""
        return self.files[0].format

    @property
    def entries(self) -> list[Entry]:
        return [file.entry for file in self.files]

    @property
    def is_one_named_file(self) -> bool:
        """Whether the path is itself the file, and no folder or glob."""
        return self.files[0].entry.location == self.path

    def with_role(self, role: Role) -> list[Entry]:
        return [file.entry for file in self.files if file.role == role]
