"""Choosing the reading that accounts for a folder's data."""

from typing import NamedTuple

from ...._errors import UsageError
from ...._options.allow import Check
from ...._storage import Entry
from ...._wording import counted, listed
from ..paths import names_below
from .annotated import coco, voc, yolo
from .class_folders import class_folders
from .layout import Folder, Layout, Reading
from .pairs import pairs
from .samples import samples
from .tables import tables
from .zarr_stores import zarr_stores

# `pairs` follows the layouts with boxes, since it asks which files they took for annotations.
LAYOUTS: list[Layout] = [tables, class_folders, samples, coco, voc, yolo, pairs, zarr_stores]


class _Candidate(NamedTuple):
    """A reading, and the files that only other readings account for."""

    reading: Reading
    left_out: list[Entry]

    @property
    def is_complete(self) -> bool:
        return not self.reading.is_doubtful and (not self.left_out or self.reading.may_pass_over(self.left_out))


def choose_reading(folder: Folder) -> Reading | None:
    """Return the one reading of a folder, or None if no layout knows any of its files. Refuse a folder in doubt."""
    readings = list(filter(None, (layout(folder) for layout in LAYOUTS)))
    if folder.options.format or not readings:
        return _named_by(folder.options.format, readings)
    data = {entry for reading in readings for entry in reading.accounts_for}
    in_order = [entry for entry in folder.entries if entry in data]
    candidates = [
        _Candidate(reading, [file for file in in_order if file not in reading.accounts_for]) for reading in readings
    ]
    complete = [candidate for candidate in candidates if candidate.is_complete]
    best = _only_best(complete)
    if best:
        return best
    if not complete and Check.PASSED_OVER in folder.options.allow:
        return min(candidates, key=lambda candidate: len(candidate.left_out)).reading
    problem = "can be read in several ways" if complete else "has no layout that accounts for all its data"
    choices = [_describe(candidate, folder) for candidate in complete or candidates]
    raise UsageError(f"{folder.path} {problem}.", " ".join(choices))


def _only_best(complete: list[_Candidate]) -> Reading | None:
    """Return the only reading, or else the only one that passes over nothing, or else the one that names suggest."""
    exact = [candidate for candidate in complete if not candidate.left_out] or complete
    named = [candidate for candidate in exact if candidate.reading.is_named] or exact
    return named[0].reading if len(named) == 1 else None


def _named_by(format: str | None, readings: list[Reading]) -> Reading | None:
    """Return the reading that a format names. Of several, the last counts, since it makes more of the same files."""
    return next((reading for reading in reversed(readings) if format in reading.formats), None)


def _describe(candidate: _Candidate, folder: Folder) -> str:
    reading, left_out = candidate
    text = f"For {reading.description}, use {reading.options_text}"
    if not left_out or reading.how_to_choose:
        return f"{text}."
    examples = listed(("/".join(names_below(entry, folder.root)) for entry in left_out), 2)
    return f"{text}, which leaves out {counted(len(left_out), 'file')}: {examples}."
