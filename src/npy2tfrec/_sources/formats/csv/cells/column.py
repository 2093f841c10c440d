"""A column of cells: which formats fit it, and its values in one of them.

A format says how cells are written, as "float:comma" and "dmy:D" do. The *typed* formats are those of numbers, dates
and booleans.
"""

from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....._columns.buffers import TEXT, bitmap_of, make_strings, string_parts, strings_from, to_arrow
from ....._columns.evidence import InferredType
from ....._format.schema import Feature
from ..syntax.byte_search import byte_table
from ..values import dates, numbers
from ..values.date_patterns import GIVEN, LAYOUTS, layout_pattern
from ..values.looks import MISSING_MARKERS, UNICODE_MINUS
from ..values.matching import is_in, matches
from ..values.null_numbers import with_tokens_as_nulls
from ..values.number_patterns import ANY_NUMBER
from .formats import BLANK, BOOL, ONLY_MISSING, PLAIN_TEXT, TYPED_FORMATS, FittingFormats, candidate_formats
from .inference import CellEvidence
from .options import CellOptions
from .summary import CellSummary

_HEAD_CELLS = 16
# Up to this many cells, parsing a whole column costs much the same as parsing its first `_HEAD_CELLS`.
_MANY_CELLS = 1000
# Every marker of a missing value, such as NA, has a byte at least this high. Digits are lower, so a column of digits
# need not be searched for markers.
_LOWEST_MARKER_BYTE = min(max(marker.upper().encode()) for marker in MISSING_MARKERS if marker)
_FIRST_NON_ASCII_BYTE = 0x80
# Every layout of a date or time has two numbers with a mark between them, or else a year beside a month or a quarter.
_ROUGHLY_A_TIME = r".{0,40}\d[-/.: ,].{0,40}\d.{0,40}|[A-Za-z.]{3,10}[- ]\d{2,4}|\d{4}[- ]?[A-Za-z]{1,9}\d{0,2}"


class CellDoesNotFit(Exception):
    """A column cannot be read in some format. `row` is the first whose cell does not fit it."""

    def __init__(self, row: int) -> None:
        super().__init__(row)
        self.row = row


class _PresentCells(NamedTuple):
    """The trimmed cells of a column that are not missing, and a mask of the rows that they come from."""

    cells: pa.Array
    mask: np.ndarray


class Cells:
    """One column of some rows, as text. `override` is the type that it must have, if that is fixed beforehand."""

    def __init__(self, strings: pa.Array, options: CellOptions, override: Feature | None = None) -> None:
        self.strings = strings
        self._options = options
        self._override = override
        # "$5" is read as a number, and "yes" as a boolean, only if the user asked for the type with --dtype.
        self._is_cast = override is not None and override.cast and not override.time
        self._true_words = ("true", "yes", "y", "t") if self._is_cast else ("true",)
        false_words = ("false", "no", "n", "f") if self._is_cast else ("false",)
        self._boolean_words = self._true_words + false_words

    def read(self, cell_format: str) -> pa.Array:
        """Return the column's values in a format, or raise `CellDoesNotFit`."""
        if cell_format == PLAIN_TEXT:
            return self._read_text()
        if cell_format in (BLANK, ONLY_MISSING):
            has_value = self._is_filled() if cell_format == BLANK else self._parsable.mask
            if has_value.any():
                raise CellDoesNotFit(int(has_value.argmax()))
            return pa.nulls(len(has_value))

        cells, is_present = self._parsable
        values, fits = self._parse(cells, cell_format)
        if not fits.all():
            raise CellDoesNotFit(int(np.flatnonzero(is_present)[fits.argmin()]))
        if cell_format in dates.FORMATS:
            return _with_nulls(values, is_present, dates.arrow_type(cell_format, self._options.date_format))
        array = _with_nulls(values, is_present)
        if cell_format == BOOL:
            return array
        return with_tokens_as_nulls(array, values.dtype.name, cell_format, self._options.null_tokens)

    def infer(self, family: str) -> InferredType:
        """Return the formats that fit the column, as evidence from which `CellEvidence.decide` later chooses one.

        `family` is the `CsvTable.family` of the file: a key for the files that have the same delimiter and columns.
        """

        def inferred(fitting: FittingFormats, summary: CellSummary, *, has_missing: bool = False) -> InferredType:
            return InferredType(
                has_missing=has_missing, evidence=CellEvidence(self._options, {family: fitting}, summary)
            )

        if self._override and self._override.is_text:
            return inferred(frozenset(), CellSummary())

        cells, is_present = self._parsable
        has_missing = len(cells) < len(is_present)
        if not len(cells):
            # Markers of missing values fit every typed format, while empty cells tell nothing at all.
            has_markers = self._is_filled().any()
            return inferred(TYPED_FORMATS if has_markers else None, CellSummary(), has_missing=has_missing)

        fitting = frozenset(self._fitting_formats(cells, self._plausible_formats(cells)))
        if not fitting:
            return inferred(fitting, CellSummary.of_text(cells))
        number_formats = fitting.intersection(numbers.FORMATS)
        if not number_formats:
            return inferred(fitting, CellSummary(), has_missing=has_missing)
        if self._options.null_tokens:  # --null -200 also matches -200.0, which only parsing shows.
            has_missing = any(map(self._reads_with_nulls, number_formats))
        return inferred(fitting, CellSummary.of_numbers(cells, fitting, family), has_missing=has_missing)

    def unreadable_rows(self) -> np.ndarray:
        """Return the rows that no format of the column's fixed type can read."""
        assert self._override
        cells, is_present = self._parsable
        rows = np.flatnonzero(is_present)
        for cell_format in candidate_formats(self._override, self._options.date_format):
            if not len(rows):
                break
            _, fits = self._parse(cells, cell_format)
            is_unread = ~fits
            cells = cells.filter(to_arrow(is_unread))
            rows = rows[is_unread]
        return rows

    def readings_as_dates(self, layouts: Collection[str]) -> Iterator[np.ndarray]:
        """Yield the cells that are not missing as seconds since 1970, once for each of the layouts that fits all."""
        cells = self._present.cells
        if not len(cells):
            return
        date_format = self._options.date_format
        for cell_format in sorted(self._plausible_formats(cells).intersection(dates.formats_in(layouts))):
            timestamps = dates.read_timestamps(cells, dates.layout_of(cell_format), date_format)
            is_time_of_day = dates.feature_of("", cell_format, date_format).time == "time"
            if timestamps.valid.all() and not is_time_of_day:
                yield timestamps.seconds

    def plain_numbers(self) -> np.ndarray | None:
        """Return the cells that are not missing as floats, or None unless all are numbers such as 12 and 0.5."""
        cells = self._present.cells
        if not matches(cells[:_HEAD_CELLS], ANY_NUMBER).all():
            return None
        values, fits = self._parse(cells, "float:dot")
        return values if fits.all() else None

    def sum_and_count(self, cell_format: str) -> tuple[float, int]:
        """Return the sum of the cells that fit a format of numbers, and how many those are."""
        values, fits = self._parse(self._parsable.cells, cell_format)
        with np.errstate(all="ignore"):
            return float(np.nansum(values[fits])), int(fits.sum())

    @cached_property
    def _present(self) -> _PresentCells:
        """The trimmed cells that have a value. Markers such as NA count as missing here, unlike in `_read_text`."""
        cells = self.strings
        data, _ = string_parts(cells)
        highest_byte = data.max(initial=0)
        if highest_byte >= _FIRST_NON_ASCII_BYTE:
            cells = pc.utf8_trim(pc.replace_substring(cells, UNICODE_MINUS, "-"), " \t\u00a0")
        elif data.min(initial=0xFF) <= ord(" "):
            cells = pc.ascii_trim(cells, " \t")

        null_tokens = self._options.null_tokens
        if null_tokens or highest_byte >= _LOWEST_MARKER_BYTE:
            is_present = ~(is_in(pc.ascii_lower(cells), MISSING_MARKERS) | is_in(cells, null_tokens))
        else:
            is_present = _is_not_empty(cells)
        if not is_present.all():
            cells = cells.filter(to_arrow(is_present))
        return _PresentCells(cells, is_present)

    @cached_property
    def _parsable(self) -> _PresentCells:
        """The cells that have a value, with amounts as bare numbers if the user asked for numbers."""
        cells, is_present = self._present
        if self._is_cast and not byte_table(b"0123456789.,")[string_parts(cells)[0]].all():
            cells = numbers.amounts_as_numbers(cells)
        return _PresentCells(cells, is_present)

    def _reads_with_nulls(self, cell_format: str) -> bool:
        """Whether the column can be read in a format, and then has missing values."""
        try:
            return self.read(cell_format).null_count > 0
        except CellDoesNotFit:
            return False

    def _is_filled(self) -> np.ndarray:
        """Return which cells have anything but spaces in them."""
        return _is_not_empty(pc.ascii_trim(self.strings, " \t"))

    def _read_text(self) -> pa.Array:
        """Return the cells as they are, with a null for each that is empty or one of the user's tokens."""
        data, offsets = string_parts(self.strings)
        is_present = np.diff(offsets) > 0
        if self._options.null_tokens:
            is_present &= ~is_in(pc.ascii_trim(self.strings, " \t"), self._options.null_tokens)
        return make_strings(data, offsets, is_present, TEXT)

    def _parse(self, cells: pa.Array, cell_format: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the values of some cells in a typed format, and which of the cells fit it."""
        if cell_format in numbers.FORMATS:
            return numbers.parse(cells, cell_format, self._override)
        if cell_format == BOOL:
            lowered = pc.ascii_lower(cells)
            return is_in(lowered, self._true_words), is_in(lowered, self._boolean_words)
        return dates.parse(cells, cell_format, self._options.date_format)

    def _plausible_formats(self, cells: pa.Array) -> set[str]:
        """Return the formats worth trying, going by the first cells. This is what keeps wide tables quick.

        A layout of dates is named by its format for whole days, which stands for all its precisions.
        """
        head = cells[:_HEAD_CELLS]
        plausible: set[str] = set()
        if matches(head, ANY_NUMBER).all():
            plausible = numbers.formats_shaped_like(head.to_pylist())
            if len(cells) > _MANY_CELLS:
                plausible = self._fitting_formats(head, plausible)
        elif is_in(pc.ascii_lower(head), self._boolean_words).all():
            plausible.add(BOOL)

        date_format = self._options.date_format
        may_be_times = not plausible and matches(head, _ROUGHLY_A_TIME).all()
        for layout in LAYOUTS:
            is_worth_trying = bool(date_format) if layout == GIVEN else may_be_times
            if is_worth_trying and matches(head, layout_pattern(layout, date_format)).all():
                plausible.add(f"{layout}:D")
        return plausible

    def _fitting_formats(self, cells: pa.Array, plausible: set[str]) -> set[str]:
        """Return the plausible formats that fit every cell, and the formats which they imply."""
        fitting: set[str] = set()
        for cell_format in numbers.FORMATS:
            if cell_format in plausible and cell_format not in fitting:
                values, fits = self._parse(cells, cell_format)
                if fits.all():
                    fitting |= numbers.implied_formats(cell_format, values, self._override)
        if BOOL in plausible and self._parse(cells, BOOL)[1].all():
            fitting.add(BOOL)
        for layout in LAYOUTS:
            if f"{layout}:D" in plausible:
                timestamps = dates.read_timestamps(cells, layout, self._options.date_format)
                fitting |= {f"{layout}:{precision}" for precision in timestamps.exact_precisions()}
        return fitting


def parse_texts(name: str, texts: list[str]) -> pa.Array:
    """Return loose texts, such as the values of a Hive partition key, in the type that a CSV column would give them."""
    strings = strings_from((text.encode(errors="replace") for text in texts), TEXT)
    cells = Cells(strings, CellOptions(decimal="."))
    family = ""
    parsing = CellEvidence.decide({name: cells.infer(family)}, overrides={})[name]
    return cells.read(parsing.format[family])


def _is_not_empty(cells: pa.Array) -> np.ndarray:
    _, offsets = string_parts(cells)
    return np.diff(offsets) > 0


def _with_nulls(values: np.ndarray, is_present: np.ndarray, arrow_type: pa.DataType | None = None) -> pa.Array:
    """Return an array that has `values` in the rows that are present, and nulls in the others."""
    all_values = np.zeros(len(is_present), np.int32 if arrow_type == pa.date32() else values.dtype)
    all_values[is_present] = values
    array = to_arrow(all_values)
    return pa.Array.from_buffers(arrow_type or array.type, len(array), [bitmap_of(is_present), array.buffers()[1]])
