"""A column of cells: which formats fit it, and its values in one of them."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...._columns.buffers import TEXT, bitmap_of, make_strings, string_parts, strings_from, to_arrow, to_numpy
from ...._columns.evidence import InferredType
from ...._format.schema import Feature
from . import dates, numbers
from .inference import BLANK, BOOL, GAPS_ONLY, PLAIN_TEXT, TYPED, CellEvidence, CellOptions, Fits, candidates
from .looks import MINUS, MISSING
from .notes import CellSummary
from .rows import lookup

_HEAD_CELLS = 16
# Up to here, a parse costs much the same for a whole column as for its head.
_MANY_CELLS = 1000
# Every word for a missing value has a byte this high, which a column of digits lacks.
_MISSING_BYTE = min(max(token.upper().encode()) for token in MISSING if token)


def _is_in(cells: pa.Array, values: tuple[str, ...]) -> np.ndarray:
    return to_numpy(pc.is_in(cells, value_set=strings_from(map(str.encode, values), TEXT)), bool)


def _with_nulls(values: np.ndarray, present: np.ndarray, kind: pa.DataType | None) -> pa.Array:
    """`values` in the places where `present` is true."""
    full = np.zeros(len(present), np.int32 if kind == pa.date32() else values.dtype)
    full[present] = values
    array = to_arrow(full)
    return pa.Array.from_buffers(kind or array.type, len(full), [bitmap_of(present), array.buffers()[1]])


class Cells:
    """One column of a part, as text. `override` is the type that it must have, if that is fixed."""

    def __init__(self, strings: pa.Array, options: CellOptions, override: Feature | None = None) -> None:
        self.strings, self._options, self._override = strings, options, override
        # Only --dtype makes numbers of $5 and booleans of yes.
        self._is_cast = override is not None and override.cast and not override.time
        self._true = ("true", "yes", "y", "t") if self._is_cast else ("true",)
        self._booleans = self._true + (("false", "no", "n", "f") if self._is_cast else ("false",))

    @cached_property
    def _present(self) -> tuple[pa.Array, np.ndarray]:
        """As anything but text sees them: the trimmed cells that are not missing, and which those are."""
        cells = self.strings
        data = string_parts(cells)[0]
        if data.max(initial=0) >= 0x80:
            cells = pc.utf8_trim(pc.replace_substring(cells, MINUS, "-"), " \t\u00a0")
        elif data.min(initial=0xFF) <= ord(" "):
            cells = pc.ascii_trim(cells, " \t")
        if self._options.null or data.max(initial=0) >= _MISSING_BYTE:
            present = ~(_is_in(pc.ascii_lower(cells), MISSING) | _is_in(cells, self._options.null))
        else:
            present = np.diff(string_parts(cells)[1]) > 0
        return cells if present.all() else cells.filter(to_arrow(present)), present

    @cached_property
    def _typed(self) -> tuple[pa.Array, np.ndarray]:
        """As `_present`, with amounts as bare numbers if the user asked for numbers."""
        cells, present = self._present
        if self._is_cast and not lookup(b"0123456789.,")[string_parts(cells)[0]].all():
            cells = numbers.plain_amounts(cells)
        return cells, present

    def _parse(self, cells: pa.Array, cell_format: str) -> tuple[np.ndarray, np.ndarray]:
        """The values in one format, and which cells fit it."""
        if cell_format in numbers.FORMATS:
            return numbers.parse(cells, cell_format, self._override)
        if cell_format == BOOL:
            lowered = pc.ascii_lower(cells)
            return _is_in(lowered, self._true), _is_in(lowered, self._booleans)
        return dates.parse(cells, cell_format, self._options.date_format)

    def read(self, cell_format: str) -> pa.Array | int:
        """The column, or else the first row that does not fit."""
        if cell_format == PLAIN_TEXT:
            data, offsets = string_parts(self.strings)
            present = np.diff(offsets) > 0
            if self._options.null:
                present &= ~_is_in(pc.ascii_trim(self.strings, " \t"), self._options.null)
            return make_strings(data, offsets, present, TEXT)
        if cell_format in (BLANK, GAPS_ONLY):
            filled = self._is_filled if cell_format == BLANK else self._typed[1]
            return int(filled.argmax()) if filled.any() else pa.nulls(len(filled))
        cells, present = self._typed
        values, fits = self._parse(cells, cell_format)
        if not fits.all():
            return int(np.flatnonzero(present)[fits.argmin()])
        if cell_format in dates.FORMATS:
            return _with_nulls(values, present, dates.arrow_type(cell_format, self._options.date_format))
        array = _with_nulls(values, present, None)
        return array if cell_format == BOOL else numbers.without_nulls(array, cell_format, self._options.null)

    def readings_as_dates(self) -> Iterator[np.ndarray]:
        """Yield the seconds of the cells that are not missing, for each layout of dates that fits them all."""
        cells = self._present[0]
        for cell_format in sorted(self._plausible(cells).intersection(dates.FORMATS)) if len(cells) else ():
            timestamps = dates.read_timestamps(cells, cell_format.partition(":")[0], self._options.date_format)
            is_clock = dates.feature_of("", cell_format, self._options.date_format).time == "time"
            if timestamps.valid.all() and not is_clock:
                yield timestamps.seconds

    @property
    def _is_filled(self) -> np.ndarray:
        return np.diff(string_parts(pc.ascii_trim(self.strings, " \t"))[1]) > 0

    def _formats(self, cells: pa.Array, among: set[str]) -> set[str]:
        """Those of some formats that fit every cell, and the formats which they imply."""
        fitting: set[str] = set()
        for cell_format in (s for s in (*numbers.FORMATS, BOOL) if s in among and s not in fitting):
            values, fits = self._parse(cells, cell_format)
            if fits.all():
                fitting |= {BOOL} if cell_format == BOOL else numbers.implied(cell_format, values, self._override)
        for layout in dates.LAYOUTS:
            if f"{layout}:D" in among:
                timestamps = dates.read_timestamps(cells, layout, self._options.date_format)
                fitting |= {f"{layout}:{precision}" for precision in timestamps.precisions()}
        return fitting

    def _plausible(self, cells: pa.Array) -> set[str]:
        """The formats worth trying, going by the first cells. This is what keeps wide tables quick."""
        head, plausible = cells[:_HEAD_CELLS], set[str]()
        if numbers.matches(head, numbers.ANY_NUMBER).all():
            plausible = numbers.shaped_like(head.to_pylist())
            if len(cells) > _MANY_CELLS:
                plausible = self._formats(head, plausible)
        elif _is_in(pc.ascii_lower(head), self._booleans).all():
            plausible.add(BOOL)
        could_be_time = not plausible and numbers.matches(head, r".{0,40}\d[-/.: ,].{0,40}\d.{0,40}").all()
        for layout in dates.LAYOUTS:
            worth_it = self._options.date_format if layout == dates.GIVEN else could_be_time
            if worth_it and numbers.matches(head, dates.pattern_of(layout, self._options.date_format)).all():
                plausible.add(f"{layout}:D")
        return plausible

    def infer(self, family: str) -> InferredType:
        """The formats that fit, as evidence for a family of files."""

        def seen(fits: Fits, has_gaps: bool = False, summary: CellSummary | None = None) -> InferredType:
            evidence = CellEvidence(self._options, {family: fits}, summary or CellSummary())
            return InferredType(has_gaps=has_gaps, evidence=evidence)

        if self._override and self._override.is_text:
            return seen(frozenset())
        cells, present = self._typed
        has_gaps = len(cells) < len(present)
        if not len(cells):
            return seen(TYPED if self._is_filled.any() else None, has_gaps)
        if fits := frozenset(self._formats(cells, self._plausible(cells))):
            is_numeric = not fits.isdisjoint(numbers.FORMATS)
            if is_numeric and self._options.null:
                arrays = map(self.read, fits.intersection(numbers.FORMATS))
                has_gaps = any(not isinstance(array, int) and array.null_count for array in arrays)
            return seen(fits, has_gaps, CellSummary.of_numbers(cells, fits, family) if is_numeric else None)
        return seen(fits, False, CellSummary.of_text(cells))

    def total(self, cell_format: str) -> tuple[float, int]:
        """The sum of the cells that fit a format of numbers, and how many those are."""
        values, fits = self._parse(self._typed[0], cell_format)
        with np.errstate(all="ignore"):
            return float(np.nansum(values[fits])), int(fits.sum())

    def faults(self) -> np.ndarray:
        """The rows that no format of the overridden type can read."""
        assert self._override
        cells, present = self._typed
        rows = np.flatnonzero(present)
        for cell_format in candidates(self._override, self._options.date_format):
            if not len(rows):
                break
            unread = ~self._parse(cells, cell_format)[1]
            cells, rows = cells.filter(to_arrow(unread)), rows[unread]
        return rows


def parse_texts(name: str, texts: list[str]) -> pa.Array:
    """Loose texts, such as the values of a Hive partition key, in the type that a CSV column of them would have."""
    cells = Cells(strings_from((text.encode(errors="replace") for text in texts), TEXT), CellOptions(decimal="."))
    return cells.read(CellEvidence.decide({name: cells.infer("")}, {})[name].format[""])
