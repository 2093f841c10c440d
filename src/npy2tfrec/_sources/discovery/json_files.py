"""Telling the .json files that hold rows from the many that only describe other files.

The extension says too little, so no format has it. In a folder, such files are read only if it has no other tables.
"""

import json
import re
from contextlib import closing, suppress
from typing import Literal

from ..._errors import SourceError
from ..._storage import Entry, Location
from ..text import MAX_LINE_BYTES, detect_encoding, open_text
from .file_formats import format_by_name, is_documentation, parse_file_name
from .split_names import split_of_name

_HEAD_BYTES = 4096
_METADATA = re.compile(
    r"(dataset[-_]?)?(infos?|state|meta(data)?|manifest|config|schema|features|stats|index|classes|categories|label_?map)"
)

#: JSON is an array of objects, several objects on a line each, or anything else.
JsonKind = Literal["array", "lines", "other"]


def is_json(name: str) -> bool:
    return parse_file_name(name).extension == ".json"


def json_kind(location: Location, encoding: str) -> JsonKind:
    """Return what a file's start shows it to be."""
    size_bytes = _HEAD_BYTES
    with closing(open_text(location, encoding)) as stream:
        data = b""
        while len(data) < MAX_LINE_BYTES and (more := stream.read(stream.position, size_bytes).tobytes()):
            data += more
            size_bytes *= 2
            text = data.removeprefix(b"\xef\xbb\xbf").lstrip()
            if re.match(rb"\[\s*[{\]]", text):
                return "array"
            first_line, _, rest = text.partition(b"\n")
            if rest.strip():
                return "lines" if _is_object(first_line) else "other"
    return "other"


def _is_object(line: bytes) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line.decode(errors="replace")), dict)
    return False


def holds_json_rows(entry: Entry) -> bool:
    """Whether a file is named .json, and is an array of objects or has several lines of them."""
    if not is_json(entry.location.name):
        return False
    with suppress(SourceError):
        return json_kind(entry.location, detect_encoding(entry.location)) != "other"
    return False


def json_tables(entries: list[Entry]) -> list[Entry]:
    """Return the .json files that are the data, among the files of a folder that has no other tables."""
    json_files = [entry for entry in entries if is_json(entry.location.name)]
    named_as_data = [entry for entry in json_files if not _METADATA.fullmatch(_stem(entry))] or json_files
    with_rows = set(filter(holds_json_rows, named_as_data))
    if not with_rows:
        names = (entry.location.name for entry in entries)
        has_other_files = any(not (is_json(name) or is_documentation(name) or format_by_name(name)) for name in names)
        return [] if has_other_files else named_as_data
    # A part or a split may have just one row, or be damaged.
    stems = set(map(_stem, with_rows))
    return [entry for entry in named_as_data if _stem(entry) in stems or split_of_name(_stem(entry))]


def _stem(entry: Entry) -> str:
    """Return a file's stem in lower case, with 0 for each number."""
    return re.sub(r"\d+", "0", parse_file_name(entry.location.name).stem.lower())
