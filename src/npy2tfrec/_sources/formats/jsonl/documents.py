"""Refusing JSON that is neither JSON Lines nor an array of objects, with the line of Python that converts it."""

import json
from contextlib import closing
from typing import Any

from ...._errors import SourceError
from ...._storage import Location
from ...._wording import option
from ...text import open_text

# Only a document up to this size is parsed, to find out what to advise.
_LARGEST_PARSED_BYTES = 64 << 20
_OPENERS = {"gz": "gzip.open", "bz2": "bz2.open", "xz": "lzma.open"}


def check_is_no_document(location: Location, encoding: str, *, may_be_one_row: bool) -> None:
    """Refuse a file that is one JSON value which holds no rows, or holds them in some way of its own.

    An object is a row if `may_be_one_row`, or if it is on one line and nothing in it is nested.
    """
    with closing(open_text(location, encoding)) as stream:
        data = stream.read(0, _LARGEST_PARSED_BYTES).tobytes()
    text = data.decode("utf-8-sig", "replace").strip()
    is_one_line = "\n" not in text
    if may_be_one_row and text.startswith("{"):
        return
    opener = _OPENERS.get(location.name.rpartition(".")[2].lower(), "open")
    load = f'json.load({opener}({json.dumps(str(location), ensure_ascii=False)}, "rb"))'
    if len(data) == _LARGEST_PARSED_BYTES:
        hint = f'If its rows are under a key, convert them in Python: npy2tfrec.convert(iter({load}["KEY"]), "out")'
        raise SourceError(f"{location} is neither JSON Lines nor an array of objects.", hint)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):  # The parser of lines says where the fault is.
        return

    is_object = isinstance(document, dict)
    if is_object and is_one_line and not any(isinstance(value, dict | list) for value in document.values()):
        return
    description, rows = _how_to_take_rows(document, load)
    hint = f'Convert its rows in Python: npy2tfrec.convert({rows}, "out")'
    if is_object and is_one_line:
        hint = f"If the object is one row, use {option('format', 'jsonl')}. {hint}"
    raise SourceError(f"{location} is neither JSON Lines nor an array of objects, but {description}.", hint)


def _how_to_take_rows(document: Any, load: str) -> tuple[str, str]:
    """Return what a document is, and an expression for its rows. `load` is the expression for the document."""
    if not isinstance(document, dict):
        return "an array of other values", f'pandas.DataFrame({load}).add_prefix("c")'
    if {"columns", "data"} <= document.keys() <= {"columns", "index", "data"}:
        return "a table with its columns' names apart", f"pandas.DataFrame(**{load})"
    lists = _lists_of_objects(document)
    if lists:
        keys = max(lists, key=lambda keys: lists[keys])
        return f"one object, with a list of objects under {' and '.join(lists)}", f"iter({load}{keys})"
    values = list(document.values())
    if values and all(isinstance(value, list) and len(value) == len(values[0]) for value in values):
        return "one object with a list for each column", f"pandas.DataFrame({load})"
    if values and all(isinstance(value, dict) for value in values):
        if all(map(str.isdigit, values[0])) or (len(values[0]) > len(values) and not min(document).isdigit()):
            return "one object with an object for each column", f"pandas.DataFrame({load})"
        return "one object with an object for each row", f'pandas.DataFrame.from_dict({load}, orient="index")'
    return "one object", f"iter([{load}])"


def _lists_of_objects(document: dict[str, Any]) -> dict[str, int]:
    """Return the length of each list of objects, by the subscripts that lead to it."""
    lengths = {}
    for key, value in document.items():
        subscript = f"[{json.dumps(key, ensure_ascii=False)}]"
        if isinstance(value, list) and value and isinstance(value[0], dict):
            lengths[subscript] = len(value)
        elif isinstance(value, dict) and not any(map(str.isdigit, [key, *value])):
            lengths |= {subscript + keys: length for keys, length in _lists_of_objects(value).items()}
    return lengths
