"""Delimiters of several characters, and escaped quotes, rewritten as the plain CSV that the rest of the package reads.

Control characters stand in for them from the moment that the file is read until its cells have been split.
"""

from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from ..text import MAX_LINE_BYTES, Transform

_DELIMITER, _MARK = "\x1f", "\x1e"


@dataclass(frozen=True)
class Escapes:
    """The user's --delimiter and --escape. It changes nothing for a delimiter of one character and no escape."""

    delimiter: str | None = None
    escape: str | None = None

    @property
    def plain_delimiter(self) -> str | None:
        """The delimiter once the file is rewritten."""
        return _DELIMITER if len(self.delimiter or "") > 1 else self.delimiter

    @cached_property
    def _rules(self) -> list[tuple[str, str, str]]:
        """What is written, what stands in for it, and what it means in a cell; in the order of rewriting."""
        special = dict.fromkeys([self.escape, '"', *([self.delimiter] if self.delimiter else ",;|\t")])
        pairs = [(self.escape + text, text) for text in special if text] if self.escape else []
        long = [(self.delimiter, _DELIMITER, self.delimiter)] if self.delimiter and len(self.delimiter) > 1 else []
        if pairs or long:  # The file may hold the stand-ins themselves.
            pairs = [(mark, mark) for mark in (_MARK, *(_DELIMITER for _ in long))] + pairs
        return [(written, f"{_MARK}{number}", meant) for number, (written, meant) in enumerate(pairs)] + long

    def transform(self) -> Transform | None:
        """Rewrites one stream, in whole lines."""
        rest = b""

        def rewrite(block: pa.Buffer) -> bytes:
            nonlocal rest
            data = rest + block.to_pybytes()
            is_final = not len(block) or len(data) > MAX_LINE_BYTES
            stop = len(data) if is_final else max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            data, rest = data[:stop], data[stop:]
            for written, stand_in, _ in self._rules:
                data = data.replace(written.encode(), stand_in.encode())
            return data

        return rewrite if self._rules else None

    def restore(self, text: str, as_written: bool = False) -> str:
        """A cell's value, or else a row as the file has it."""
        for written, stand_in, meant in reversed(self._rules):
            text = text.replace(stand_in, written if as_written else meant)
        return text

    def restore_cells(self, cells: pa.Array) -> pa.Array:
        for _, stand_in, meant in reversed(self._rules):
            cells = pc.replace_substring(cells, stand_in, meant)
        return cells
