"""A column of cells: which spellings fit it, and its values in one of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..._format.schema import Feature
from ..._records.buffers import BYTES, TEXT, string_parts, strings_from, to_arrow, to_numpy
from ..._records.columns import Column
from ..findings import Finding
from ..protocol import Found
from . import dates, numbers
from .looks import MINUS, MISSING
from .spellings import BLANK, BOOL, GAPS_ONLY, PLAIN_TEXT, TYPED, choose_spelling, family_of, spelled_feature

_HEAD_CELLS = 16
# Up to here, a parse costs much the same for a whole column as for its head.
_MANY_CELLS = 1000


def _is_in(cells: pa.Array, values: tuple[str, ...]) -> np.ndarray:
    return to_numpy(pc.is_in(cells, value_set=strings_from(map(str.encode, values), TEXT)), bool)


@dataclass(frozen=True)
class CellOptions:
    null: tuple[str, ...] = ()
    date_format: str | None = None


class Cells:
    def __init__(self, name: str, strings: pa.Array, options: CellOptions, pin: Feature | None = None) -> None:
        self._name, self.strings, self._options, self._pin = name, strings, options, pin

    @cached_property
    def _typed(self) -> tuple[pa.Array, np.ndarray]:
        """As anything but text sees them: the trimmed cells that are not missing, and which those are."""
        cells = self.strings
        data = string_parts(cells)[0]
        if data.max(initial=0) >= 0x80:
            cells = pc.utf8_trim(pc.replace_substring(cells, MINUS, "-"), " \t\u00a0")
        elif data.min(initial=0xFF) <= ord(" "):
            cells = pc.ascii_trim(cells, " \t")
        if self._options.null or data.max(initial=0) >= ord("?"):
            present = ~(_is_in(pc.ascii_lower(cells), MISSING) | _is_in(cells, self._options.null))
        else:
            present = np.diff(string_parts(cells)[1]) > 0
        return cells if present.all() else cells.filter(to_arrow(present)), present

    def _parse(self, cells: pa.Array, spelling: str) -> tuple[np.ndarray, np.ndarray]:
        if spelling in numbers.SPELLINGS:
            return numbers.parse(cells, spelling, self._pin)
        if spelling == BOOL:
            lowered = pc.ascii_lower(cells)
            return _is_in(lowered, ("true",)), _is_in(lowered, ("true", "false"))
        return dates.parse(cells, spelling, self._options.date_format)

    def read(self, spelling: str) -> Found | int:
        """The column, or else the first row that does not fit."""
        feature = spelled_feature(self._name, spelling, self._options.date_format)
        if spelling in (PLAIN_TEXT, BLANK):
            present = np.diff(string_parts(self.strings)[1]) > 0
            if self._options.null:
                present &= ~_is_in(pc.ascii_trim(self.strings, " \t"), self._options.null)
            if spelling == BLANK and (filled := np.flatnonzero(self._is_filled)).size:
                return int(filled[0])
            kept = self.strings if present.all() else self.strings.filter(to_arrow(present))
            return Found(feature, Column(kept.cast(BYTES)).spread(present))
        cells, present = self._typed
        values, fits = (
            (np.zeros(len(cells)), np.zeros(len(cells), bool))
            if spelling == GAPS_ONLY
            else self._parse(cells, spelling)
        )
        if not fits.all():
            return int(np.flatnonzero(present)[fits.argmin()])
        return Found(feature, Column(values).spread(present))

    @property
    def _is_filled(self) -> np.ndarray:
        return np.diff(string_parts(pc.ascii_trim(self.strings, " \t"))[1]) > 0

    def _spellings(self, cells: pa.Array, among: set[str]) -> set[str]:
        fitting: set[str] = set()
        for spelling in (s for s in (*numbers.SPELLINGS, BOOL) if s in among and s not in fitting):
            values, fits = self._parse(cells, spelling)
            if fits.all():
                fitting |= {BOOL} if spelling == BOOL else numbers.implied(spelling, values, self._pin)
        for layout in dates.LAYOUTS:
            if f"{layout}:D" in among:
                moments = dates.read_moments(cells, layout, self._options.date_format)
                fitting |= {f"{layout}:{precision}" for precision in moments.precisions()}
        return fitting

    def _plausible(self, cells: pa.Array) -> set[str]:
        """The spellings worth trying, going by the first cells. This is what keeps wide tables quick."""
        head, plausible = cells[:_HEAD_CELLS], set[str]()
        if numbers.matches(head, numbers.ANY_NUMBER).all():
            plausible = numbers.shaped_like(head.to_pylist())
            if len(cells) > _MANY_CELLS:
                plausible = self._spellings(head, plausible)
        elif _is_in(pc.ascii_lower(head), ("true", "false")).all():
            plausible.add(BOOL)
        could_be_time = not plausible and numbers.matches(head, r".{0,40}\d[-/.: ,].{0,40}\d.{0,40}").all()
        for layout in dates.LAYOUTS:
            worth_it = self._options.date_format if layout == dates.GIVEN else could_be_time
            if worth_it and numbers.matches(head, dates.pattern_of(layout, self._options.date_format)).all():
                plausible.add(f"{layout}:D")
        return plausible

    def finding(self) -> Finding:
        if self._pin and self._pin.is_text:
            return Finding(fits=frozenset())
        cells, present = self._typed
        gaps = len(cells) < len(present)
        if not len(cells):
            return Finding(fits=TYPED if self._is_filled.any() else None, gaps=gaps)
        fits = frozenset(self._spellings(cells, self._plausible(cells)))
        if fits:
            return Finding(fits=fits, gaps=gaps, numbers=0 if fits.isdisjoint(numbers.SPELLINGS) else len(cells))
        strays = np.flatnonzero(~numbers.matches(cells, numbers.ANY_NUMBER))
        examples = dict.fromkeys(text[:40] for text in cells.take(to_arrow(strays[:20])).to_pylist())
        return Finding(fits=fits, numbers=len(cells) - len(strays), strays=len(strays), examples=tuple(examples)[:3])

    def faults(self) -> np.ndarray:
        """The rows that no spelling of the pinned type can read."""
        assert self._pin
        cells, present = self._typed
        rows = np.flatnonzero(present)
        for spelling in family_of(self._pin, self._options.date_format):
            if not len(rows):
                break
            unread = ~self._parse(cells, spelling)[1]
            cells, rows = cells.filter(to_arrow(unread)), rows[unread]
        return rows


def infer(name: str, texts: list[str]) -> Found:
    """Loose texts, such as the values of a Hive partition key, in the type that a CSV column of them would have."""
    cells = Cells(name, strings_from((text.encode(errors="replace") for text in texts), TEXT), CellOptions())
    found = cells.read(choose_spelling(name, cells.finding(), None, ".", None).spelling)
    assert isinstance(found, Found)
    return found
