"""A batch while its files are checked."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....._columns.batch import Batch, NoteCounts
from ....._errors import SourceError
from ....._media.image.header import ImageHeader
from ....._media.media_type import BadMedia
from ....._options.allow import Check
from ....._wording import option, quoted
from ..paths import SKIP_HINT
from .notes import Oddity
from .rules import MediaRules


class _Sighting(NamedTuple):
    """How often one row has an oddity, and what a message calls that row."""

    times: int
    where: str


class MediaBatch:
    """A batch, with all that the checks of its images, masks and boxes have learnt and changed so far."""

    def __init__(self, original: Batch, rules: MediaRules) -> None:
        self.original = original
        self.rules = rules
        #: A check replaces the columns that it changes.
        self.columns = dict(original.columns)
        #: For each column of images, the header of each row's file before it was shrunk. A row without one has None.
        self.headers: dict[str, list[ImageHeader | None]] = {}
        self._rejects_by_row: dict[int, dict[str, str]] = {}
        self._sightings: dict[Oddity, dict[int, _Sighting]] = {}

    @property
    def rejected_rows(self) -> list[int]:
        """The rows that were set aside for a bad file."""
        return list(self._rejects_by_row)

    def count(self, oddity: Oddity, column: str, row: int, times: int = 1) -> None:
        """Count an oddity of a row, for the notes."""
        if times:
            by_row = self._sightings.setdefault(oddity, {})
            by_row[row] = _Sighting(times, self.original.locate(column, row))

    def refuse_unless_allowed(self, check: Check, column: str, row: int, problem: str, hint: str) -> None:
        """Raise an error for a row that fails a check, unless that is turned off.

        The hint ends with a condition, such as "If it is upright". The option that turns the check off is added to it.
        """
        if check not in self.rules.allow:
            where = self.original.locate(column, row)
            raise SourceError(f"{where}: the {quoted(column)} {problem}.", f"{hint}, use {check.override}.")

    def unknown_value(self, column: str, row: int, error: BadMedia) -> SourceError:
        """Return the error for a mask that has a value which `mask_values=` does not name."""
        return SourceError(
            f"{self.original.locate(column, row)}: the {quoted(column)} {error}.",
            f"Add it to {option('mask_values')}, or correct the mask.",
        )

    def reject(self, column: str, row: int, error: BadMedia) -> None:
        """Set a row aside because its file cannot be used, or raise an error if bad rows are not skipped."""
        where = self.original.locate(column, row)
        reason = f"the {quoted(column)} {error}"
        if not self.rules.skips_bad_rows:
            raise SourceError(f"{where}: {reason}.", f"Replace it, or {SKIP_HINT}") from None
        self._rejects_by_row.setdefault(row, {"file": where, "reason": reason})

    def to_batch(self) -> Batch:
        """Return the batch with its changed columns, its rejected rows, and the oddities of the other rows."""
        note_counts = NoteCounts(self.original.note_counts)
        for oddity, by_row in self._sightings.items():
            sightings = [sighting for row, sighting in by_row.items() if row not in self._rejects_by_row]
            if sightings:
                note_counts[sightings[0].where, oddity.value] += sum(sighting.times for sighting in sightings)
        rejects = [*self.original.rejects, *self._rejects_by_row.values()]
        batch = replace(self.original, columns=self.columns, note_counts=note_counts, rejects=rejects)
        return with_rows_rejected(batch, self.rejected_rows)


def with_rows_rejected(batch: Batch, rows: Sequence[int]) -> Batch:
    """Return a batch whose `rejected` is true for these rows too."""
    if not rows:
        return batch
    rejected = np.zeros(batch.rows, bool) if batch.rejected is None else batch.rejected.copy()
    rejected[rows] = True
    return replace(batch, rejected=rejected)


def size_text(size: tuple[float, ...]) -> str:
    """Return a width and a height as a message shows them."""
    width, height = size
    return f"{width:g} x {height:g}"
