"""A *layout* is a function that takes a `Folder`, and returns a `Reading` of it if it recognises any of its files.

A reading says which files it accounts for. `choose.py` takes the one that accounts for all of the folder's data, and
refuses the folder if several do or none does. So no layout has to know of another.

To add one, write its function in this package, add it to `LAYOUTS`, and give its format a line in `registry.py`.
"""

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ...._media.media_type import MediaType
from ...._media.registry import all_media_types, media_type_of_file
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import option
from ...registry import FORMATS
from ..file_set import DataFile, FileSet, Role
from ..paths import names_below, natural_key

# Operating systems leave these in folders.
_LITTER = ("thumbs.db", "desktop.ini", "__macosx")


class Folder:
    """The files that a folder, a glob or an archive holds, in natural order and without litter."""

    def __init__(self, path: Location, root: Location, entries: Sequence[Entry], options: Options) -> None:
        #: The path as the user gave it, and the folder that was searched.
        self.path = path
        self.root = root
        self.options = options
        self.all_entries = list(entries)
        #: The files that some layout has taken for annotations of images. No reading may pass those over.
        self.annotations: set[Entry] = set()
        kept = [entry for entry in entries if not any(map(_is_litter, names_below(entry, root)))]
        self.entries = sorted(kept, key=lambda entry: natural_key(entry.location.path))

    def ending_in(self, *extensions: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.location.name.lower().endswith(extensions)]

    @cached_property
    def media(self) -> dict[MediaType, list[Entry]]:
        """The files of each type of media that it has, the commonest type first."""
        by_type = {media: self.ending_in(*media.extensions) for media in all_media_types()}
        commonest_first = sorted(by_type.items(), key=lambda item: -len(item[1]))
        return {media: files for media, files in commonest_first if files}

    @cached_property
    def images(self) -> list[Entry]:
        return [entry for media, files in self.media.items() if media.is_picture for entry in files]

    @cached_property
    def media_stems(self) -> set[str]:
        return {stem_of(entry) for files in self.media.values() for entry in files}

    def file_set(self, format: str, roles: Mapping[Entry, Role]) -> FileSet:
        """Return all its files for the opener of a format. Those that have no role are of no use to it."""
        files = [DataFile(entry, FORMATS[format], roles.get(entry, "other")) for entry in self.entries]
        return FileSet(self.path, self.root, files)


@dataclass(frozen=True)
class Reading:
    """One way to read a folder."""

    #: The values of `format=` that choose it, of which the first is shown.
    formats: Sequence[str]
    #: What it takes the folder for, as in "images in a folder for each class".
    description: str
    accounts_for: Collection[Entry]
    #: Returns the files for their opener.
    files: Callable[[], FileSet]
    #: Says of the data that other readings account for, and this one does not, whether it may be passed over.
    may_pass_over: Callable[[list[Entry]], bool] = field(default=lambda entries: False)
    #: The options that choose it, if `format=` alone does not.
    how_to_choose: Callable[[], str] | None = None
    #: Whether the files' names say that it is meant, so that it wins over a reading that merely fits too.
    is_named: bool = False
    #: Whether the files' names speak against it, so that it is taken only on request.
    is_doubtful: bool = False

    @property
    def options_text(self) -> str:
        return self.how_to_choose() if self.how_to_choose else option("format", self.formats[0])


Layout = Callable[[Folder], Reading | None]


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def stem_of(entry: Entry) -> str:
    """Return a file's name without its last extension."""
    return posixpath.splitext(entry.location.name)[0]


def extension_of(entry: Entry) -> str:
    return posixpath.splitext(entry.location.name)[1].lower()


def is_media(entry: Entry) -> bool:
    return media_type_of_file(entry.location.name) is not None


def head_of(entry: Entry, size_bytes: int) -> bytes:
    with entry.location.reader() as reader:
        return reader.view(0, size_bytes).tobytes()
