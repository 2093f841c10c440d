"""Rewriting delimiters of several characters, and escaped quotes, as the plain CSV that the rest of the package reads.

Control characters stand in for those delimiters and escapes from when the file is read until its cells are split.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from ....text import MAX_LINE_BYTES, Transform

#: It stands in for a delimiter of several characters.
_PLAIN_DELIMITER = "\x1f"
#: With a digit after it, it stands in for an escaped character.
_ESCAPE_MARK = "\x1e"
_DETECTABLE_DELIMITERS = (",", ";", "|", "\t")


class _Substitution(NamedTuple):
    """Some text in a file, what stands in for it while rows are split, and what it means in a cell."""

    written: str
    stand_in: str
    meaning: str


@dataclass(frozen=True)
class Escapes:
    """The rewriting that --delimiter and --escape call for. A delimiter of one character needs none."""

    delimiter: str | None = None
    escape: str | None = None

    @property
    def plain_delimiter(self) -> str | None:
        """The delimiter once the file is rewritten."""
        return _PLAIN_DELIMITER if self._long_delimiter else self.delimiter

    def make_transform(self) -> Transform | None:
        """Return a function that rewrites the blocks of one stream, or None if there is nothing to rewrite."""
        if not self._substitutions:
            return None
        unfinished_line = b""

        def rewrite(block: pa.Buffer) -> bytes:
            # Only whole lines are rewritten, since a block may end in the middle of a delimiter.
            nonlocal unfinished_line
            data = unfinished_line + block.to_pybytes()
            has_stream_ended = not len(block)
            if has_stream_ended or len(data) > MAX_LINE_BYTES:
                stop = len(data)
            else:
                stop = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            unfinished_line = data[stop:]
            data = data[:stop]
            for substitution in self._substitutions:
                data = data.replace(substitution.written.encode(), substitution.stand_in.encode())
            return data

        return rewrite

    def restore_row(self, row: str) -> str:
        """Return a rewritten row as the file has it."""
        for substitution in reversed(self._substitutions):
            row = row.replace(substitution.stand_in, substitution.written)
        return row

    def restore_cell(self, cell: str) -> str:
        """Return the value of a rewritten cell."""
        for substitution in reversed(self._substitutions):
            cell = cell.replace(substitution.stand_in, substitution.meaning)
        return cell

    def restore_cells(self, cells: pa.Array) -> pa.Array:
        """Return the values of a column of rewritten cells."""
        for substitution in reversed(self._substitutions):
            cells = pc.replace_substring(cells, substitution.stand_in, substitution.meaning)
        return cells

    @property
    def _long_delimiter(self) -> str | None:
        """The delimiter, if it has several characters."""
        return self.delimiter if self.delimiter and len(self.delimiter) > 1 else None

    @cached_property
    def _substitutions(self) -> list[_Substitution]:
        """The substitutions, in the order in which a file is rewritten."""
        long_delimiter = self._long_delimiter
        if not self.escape and not long_delimiter:
            return []

        # The file may hold the control characters themselves, so these are replaced first.
        meanings = {_ESCAPE_MARK: _ESCAPE_MARK}
        if long_delimiter:
            meanings[_PLAIN_DELIMITER] = _PLAIN_DELIMITER
        if self.escape:
            delimiters = (self.delimiter,) if self.delimiter else _DETECTABLE_DELIMITERS
            for special in (self.escape, '"', *delimiters):
                meanings[self.escape + special] = special

        substitutions = [
            _Substitution(written, f"{_ESCAPE_MARK}{number}", meaning)
            for number, (written, meaning) in enumerate(meanings.items())
        ]
        if long_delimiter:
            substitutions.append(_Substitution(long_delimiter, _PLAIN_DELIMITER, long_delimiter))
        return substitutions
