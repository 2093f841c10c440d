"""Taking a zip or tar archive for the folder that it holds."""

from ..._media.registry import media_type_of_file
from ..._storage import Entry, Location, is_archive_name
from ..._storage.archive import inside_of
from .file_formats import format_by_name, is_documentation
from .paths import is_hidden, list_files

# A zip archive of one file in these formats is that file, compressed. Their readers take it as a stream.
_STREAMED_FORMATS = ("csv", "jsonl", "npy")


def list_with_archives(path: Location, output: Location | None) -> tuple[Location, Location, list[Entry]]:
    """Return a path, the folder that was searched, and its files, with the members of archives in place of those.

    In a folder that has other data too, archives are passed over. They are often what that data was unpacked from.
    """
    root, entries = list_files(path, output)
    data = [
        entry for entry in entries if not is_hidden(entry.location.name) and not is_documentation(entry.location.name)
    ]
    others = [entry for entry in data if not is_archive_name(entry.location.name)]
    if len(others) == len(data) or any(map(_may_be_data, others)):
        return path, root, entries
    archives = [entry for entry in data if entry not in others]
    if all(map(_is_one_compressed_file, archives)):
        return path, root, entries
    members = [member for archive in archives for member in inside_of(archive).entries(recursive=True)]
    if archives[0].location != path:
        return path, root, members
    top = _below_wrappers(inside_of(archives[0]))
    return top, top, top.entries(recursive=True)


def _may_be_data(entry: Entry) -> bool:
    name = entry.location.name
    return not name.endswith(".json") and bool(format_by_name(name) or media_type_of_file(name))


def _is_one_compressed_file(archive: Entry) -> bool:
    if not archive.location.name.lower().endswith(".zip"):
        return False
    names = list(inside_of(archive).archive.members)
    if len(names) != 1:
        return "[Content_Types].xml" in names  # An Office document is refused as such later.
    format = format_by_name(names[0])
    return format.name in _STREAMED_FORMATS if format else not media_type_of_file(names[0])


def _below_wrappers(folder: Location) -> Location:
    """Return the folder that was packed, which most archives have as their only entry."""
    entries = [entry for entry in folder.entries() if not entry.location.name.startswith(".")]
    if len(entries) == 1 and entries[0].is_folder:
        return entries[0].location
    return folder
