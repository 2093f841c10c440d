"""Reading text as the values of a feature, in the way that the training CSV was read."""

import re
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from .._columns.buffers import BYTES, TEXT, strings_from
from .._errors import SourceError
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._sources.formats.csv.cells import CellDoesNotFit, CellOptions, Cells
from .._sources.formats.csv.cells.arrays import ArrayCells
from .._sources.formats.csv.cells.formats import BOOL, PLAIN_TEXT
from .._sources.formats.csv.values import dates, numbers
from .._sources.formats.csv.values.date_patterns import GIVEN, PERIOD_LAYOUTS, layout_pattern
from .._sources.formats.csv.values.looks import MISSING_MARKERS
from .._storage import locate
from .._wording import quoted

# These layouts cannot be read in two ways, so they are taken whatever the training data had.
_UNAMBIGUOUS_LAYOUTS = ("ymd", "dby", "bdy", "clock", *PERIOD_LAYOUTS)
_ORDERS_IN_WORDS = {"dmy": "day, month and year", "mdy": "month, day and year"}
_NO_TEXT = strings_from([b""], TEXT)[0]


class TextReader:
    """Reads the text that is given for one column, whose values are stored as `feature`."""

    def __init__(self, feature: Feature, profile: DataProfile, *, had_missing_values: bool) -> None:
        rules = profile.reading
        self._had_missing_values = had_missing_values
        self._feature = feature
        self._is_from_csv = profile.is_from_csv
        self._is_padded = rules.text.is_padded
        self._options = CellOptions(null_tokens=rules.null, date_format=rules.date_format)
        self._date_order = rules.text.date_orders.get(feature.name)
        self._has_decimal_commas = rules.decimal == "," or (rules.text.has_decimal_commas and not rules.decimal)
        self._formats = self._date_formats() if feature.time else self._number_formats()
        self._vocabulary = profile.constants(feature).vocabulary or []

    def __call__(self, texts: pa.Array) -> pa.Array:
        feature = self._feature
        if feature.media:
            return self._read_files(texts)
        if feature.is_text and not self._is_from_csv:
            return texts
        texts = texts.cast(TEXT)
        if texts.null_count:
            texts = pc.fill_null(texts, _NO_TEXT)
        if feature.is_text:
            return Cells(pc.ascii_trim(texts, " \t") if self._is_padded else texts, self._options).read(PLAIN_TEXT)
        if feature.shape and not feature.time:
            return self._read_arrays(texts)
        return self._read_cells(texts)

    def undo_parsing(self, values: pa.Array) -> pa.Array:
        """Return a column as the training CSV had it, where a reader such as pandas's has made other values of it.

        Such a reader takes the text NA for a missing value, and the text 007 or the date 20240309 for a number.
        """
        feature = self._feature
        if not self._is_from_csv or feature.shape or feature.media:
            return values
        if pa.types.is_integer(values.type) and (feature.is_text or self._has_given_dates):
            texts = values.cast(TEXT)
            if feature.is_text and not set(texts.drop_null().to_pylist()) <= set(self._vocabulary):
                raise SourceError(
                    f"{quoted(feature.name)} is given as numbers, and was text in training, where 007 is not 7.",
                    f"Give it as text, as with pandas.read_csv(..., dtype={{{quoted(feature.name)}: str}}).",
                )
            values = self(texts)
        if feature.is_text and values.null_count and self._missing_mark:
            return pc.fill_null(values.cast(TEXT), self._missing_mark)
        return values

    @property
    def _has_given_dates(self) -> bool:
        return bool(self._feature.time and self._options.date_format)

    @cached_property
    def _missing_mark(self) -> str | None:
        """The category that stood for a missing value in training, such as NA, if there was just one."""
        marks = [value for value in self._vocabulary if value.lower() in MISSING_MARKERS]
        return marks[0] if len(marks) == 1 and not self._had_missing_values else None

    def _date_formats(self) -> list[str]:
        """Return the formats to try. Day and month are never guessed at, since one row cannot tell which is first."""
        layouts = [*_UNAMBIGUOUS_LAYOUTS, *filter(None, [self._date_order])]
        if self._options.date_format:
            layouts.insert(0, GIVEN)
        formats = dates.formats_in(layouts)
        return sorted(formats, key=lambda cell_format: layouts.index(dates.layout_of(cell_format)))

    def _number_formats(self) -> list[str]:
        """Return the formats to try. A decimal point is always taken, where it cannot be a mark of thousands."""
        style = ":comma" if self._has_decimal_commas else ":dot"
        return [*(cell_format for cell_format in numbers.FORMATS if style in cell_format), "float:dot", BOOL]

    def _plausible_formats(self, texts: pa.Array) -> list[str]:
        """Return the formats to try. Failing to read dates is slow, so the first text narrows them down."""
        if not self._feature.time:
            return self._formats
        first_text = texts[0].as_py().strip()
        date_format = self._options.date_format
        plausible = [
            cell_format
            for cell_format in self._formats
            if re.fullmatch(layout_pattern(dates.layout_of(cell_format), date_format), first_text)
        ]
        return plausible or self._formats

    def _read_cells(self, texts: pa.Array) -> pa.Array:
        cells = Cells(texts, self._options, self._feature)
        bad_row = 0
        for cell_format in self._plausible_formats(texts):
            try:
                return cells.read(cell_format)
            except CellDoesNotFit as error:  # The format that gets furthest is most likely the one that was meant.
                bad_row = max(bad_row, error.row)
        if not self._feature.time:
            raise self._error(texts, bad_row, "a number")
        if len(texts) > 1:  # Rows that come from several senders may each have a layout of their own.
            return pa.array([self._read_cells(texts[row : row + 1])[0].as_py() for row in range(len(texts))])
        forms = ["ISO 8601, such as 2024-03-09 14:30:00"]
        if self._options.date_format:
            forms.insert(0, quoted(self._options.date_format))
        elif self._date_order:
            forms.insert(0, f"{_ORDERS_IN_WORDS[self._date_order]}, as in training")
        raise self._error(texts, bad_row, "a date or time", f"Write it as {', or as '.join(forms)}.")

    def _read_arrays(self, texts: pa.Array) -> pa.Array:
        cells = ArrayCells(texts, self._options, self._feature)
        bad_rows = cells.unreadable_rows()
        if len(bad_rows):
            raise self._error(texts, int(bad_rows[0]), "an array of numbers")
        return cells.read_lists()

    def _read_files(self, paths: pa.Array) -> pa.Array:
        return pa.array([locate(path).read_bytes() if path else None for path in paths.to_pylist()], BYTES)

    def _error(self, texts: pa.Array, row: int, expected: str, hint: str = "") -> SourceError:
        return SourceError(f"{quoted(self._feature.name)}: {quoted(texts[row].as_py())} is not {expected}.", hint)
