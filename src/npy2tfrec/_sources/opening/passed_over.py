"""Refusing a folder in which some rows would be passed over, because their files have another format."""

import re
from contextlib import suppress

from ..._errors import Npy2TfrecError, SourceError
from ..._format.names import SPLIT_COLUMN
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location
from ..._wording import listed
from ..discovery.file_formats import format_by_name, format_of, parse_file_name
from ..discovery.file_set import FileSet
from ..discovery.json_files import holds_json_rows, is_json
from ..source import SizedSource

_MOST_FILES_TRIED = 20


def check_no_rows_are_passed_over(source: SizedSource, files: FileSet, options: Options) -> None:
    """Refuse a folder in which a file of another format has the same columns as those that are read.

    A file with the folder and stem of one that is read is taken for the same rows in another format.
    """
    if Check.PASSED_OVER in options.allow or options.format or not files.passed_over:
        return
    stems_read = set(map(_without_extension, files.entries))
    readable = [
        entry for entry in files.passed_over if format_by_name(entry.location.name) or is_json(entry.location.name)
    ]
    candidates = [entry for entry in readable if _without_extension(entry) not in stems_read]
    # Of files whose paths differ only in digits, only the first is tried. In reverse order, it overwrites the others.
    by_pattern = {re.sub(r"\d+", "0", entry.location.path): entry for entry in reversed(candidates)}
    json_last = sorted(by_pattern.values(), key=lambda entry: is_json(entry.location.name))
    for entry in json_last[:_MOST_FILES_TRIED]:
        if _has_similar_columns(entry, source, options):
            raise _passed_over_error(entry.location, files.entries[0].location)


def _passed_over_error(file: Location, first_read: Location) -> SourceError:
    globs = [path.parent / f"*{parse_file_name(path.name).extension}" for path in (first_read, file)]
    return SourceError(
        f"{file} has the columns of {first_read} in another format, and only one format of a folder is read.",
        f"To read both, name them, as in {listed(globs)}. To leave it out, use {Check.PASSED_OVER.override}.",
    )


def _without_extension(entry: Entry) -> Location:
    return entry.location.parent / parse_file_name(entry.location.name).stem


def _has_similar_columns(entry: Entry, source: SizedSource, options: Options) -> bool:
    """Whether a file looks like more rows of a source: it shares over half of all columns, or an array's row shape."""
    if is_json(entry.location.name) and not holds_json_rows(entry):
        return False
    with suppress(Npy2TfrecError):  # Notes and other files that are no tables cannot be opened.
        other = format_of(entry, None).load_opener()(entry, "x", options)
        if other.is_array or source.is_array:
            return other.is_array and source.is_array and _row_shapes(other) == _row_shapes(source)
        shared = _column_names(other) & _column_names(source)
        return 2 * len(shared) > len(_column_names(other) | _column_names(source))
    return False


def _column_names(source: SizedSource) -> set[str]:
    return set(source.types) - {SPLIT_COLUMN}


def _row_shapes(source: SizedSource) -> list[object]:
    features = (source.types[name].feature for name in _column_names(source))
    return [feature.shape for feature in features if feature]
