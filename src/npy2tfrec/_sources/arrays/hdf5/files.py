"""Opening an HDF5 file with h5py, and finding the datasets in it."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ...._errors import SourceError, require
from ...._storage import Location
from ...._storage.seekable import SeekableFile
from ...._wording import option, quoted
from ...streams import reporting_damage

#: Why an HDF5 dataset is refused if it refers to other files, while its own file is in a bucket.
ONLY_ON_DISK = "its values are in other files, which can be read only from a disk"

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
#: Other data may come before the signature, if its size is this or a larger power of two.
_SMALLEST_USER_BLOCK_BYTES = 512
_SHOWN_TARGET_CHARACTERS = 200


class DatasetLink(NamedTuple):
    """A name in a file, which leads to a dataset or else to nothing that can be opened."""

    #: Its path from the root, without the first slash. HDF5 does not promise that it is UTF-8.
    path: bytes
    dataset: Any = None
    #: Why there is no dataset.
    refusal: str = ""


def import_h5py(purpose: str = "Reading HDF5") -> Any:
    return require("h5py", "hdf5", purpose)


def is_on_disk(item: Any) -> bool:
    """Return whether h5py opened a group's or a dataset's file by its path, and so can find the files beside it."""
    return item.file.driver != "fileobj"


@contextmanager
def reporting_hdf5_damage(label: object) -> Iterator[None]:
    """Turn the errors that h5py raises for a damaged file into a `SourceError` that names the file."""
    with reporting_damage(label):
        try:
            yield
        except (KeyError, TypeError, OverflowError, UnicodeError) as error:  # These are how it reports damaged headers.
            raise OSError(*error.args[-1:]) from error


@contextmanager
def open_hdf5_item(location: Location, path: bytes = b"/") -> Iterator[Any]:
    """Open a file, and give the group or the dataset that has this path in it."""
    h5py = import_h5py(f"Reading {location}")
    with ExitStack() as closers:
        # h5py opens a local file by its path. It is opened here too, for our better message if it cannot be read.
        raw = closers.enter_context(SeekableFile(location))
        try:
            file = closers.enter_context(h5py.File(location.path if location.is_local else raw, "r"))
        except OSError as error:
            _check_not_locked(location, error)
            _check_has_signature(location, raw)
            raise
        yield file[path]


def _check_not_locked(location: Location, error: OSError) -> None:
    # Only the message tells this failure from others: its errno depends on the system, and Windows gives none.
    if "unable to lock file" in str(error):
        raise SourceError(
            f"{location} cannot be locked, as when it is open for writing in another program.",
            "Close it first. On a file system without locks, set HDF5_USE_FILE_LOCKING=FALSE.",
        ) from None


def _check_has_signature(location: Location, file: SeekableFile) -> None:
    """Refuse a file that has HDF5's signature in none of the places where that may be."""
    offset = 0
    while True:
        file.seek(offset)
        content = file.read(len(_SIGNATURE))
        if content == _SIGNATURE:
            return
        if not content:
            raise SourceError(
                f"{location} is not an HDF5 file.",
                f"If it is in another format, name that with {option('format')}. HDF4 is not read.",
            ) from None
        offset = max(_SMALLEST_USER_BLOCK_BYTES, 2 * offset)


def find_datasets(group: Any, prefix: bytes = b"", ancestors: tuple[Any, ...] = ()) -> Iterator[DatasetLink]:
    """Yield every dataset below a group, and every link that cannot be followed.

    Unlike h5py's `visit`, this follows links, and gives a dataset once for each of its names.
    """
    ancestors = (*ancestors, group)
    for key in group:
        name = key if isinstance(key, bytes) else key.encode()
        path = prefix + name
        item, refusal = follow_link(group, name)
        if refusal:
            yield DatasetLink(path, refusal=refusal)
        elif hasattr(item, "shape"):
            yield DatasetLink(path, item)
        elif hasattr(item, "keys") and item not in ancestors:  # Links may form a cycle.
            yield from find_datasets(item, path + b"/", ancestors)


def follow_link(group: Any, name: bytes) -> tuple[Any, str]:
    """Return what a name in a group leads to and "", or else None and why it leads nowhere."""
    link_types = import_h5py().h5l
    link_type = group.id.links.get_info(name).type
    # Given a file object, h5py would follow an external link into that same file.
    if link_type == link_types.TYPE_EXTERNAL and not is_on_disk(group):
        return None, ONLY_ON_DISK
    try:
        return group[name], ""
    except (KeyError, OSError, RuntimeError):
        if link_type == link_types.TYPE_HARD:  # Only damage can break such a link.
            raise
        target = group.id.links.get_val(name)
        if isinstance(target, tuple):  # An external link has a file, and a path in it.
            target = b":".join(target)
        return None, f"it is a link to {quoted(target, _SHOWN_TARGET_CHARACTERS)}, which cannot be opened"
