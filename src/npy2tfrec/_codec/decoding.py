"""Records to columns. All records are walked side by side, one field at a time, so no step is per row."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from .._format.schema import Feature
from . import varints
from .buffers import allocate, at_every_byte, gather, offsets_of, string_parts
from .columns import Column
from .fields import EXAMPLE_HEADER_BYTES, Field, fields_of
from .framing import FRAME_BYTES, HEADER_BYTES

_FIRST_ENTRY = HEADER_BYTES + EXAMPLE_HEADER_BYTES
# Narrower values are fetched with their neighbours; wider ones go straight into their own array.
_ALONE_FROM_BYTES = 64
_SCALARS_AT_ONCE = 1 << 15  # So that the work stays in the cache.


def _rows_at(data: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    if width < _ALONE_FROM_BYTES:
        rows = at_every_byte(data, f"V{width}")[starts].view(np.uint8) if width else np.empty(0, np.uint8)
    else:
        rows = string_parts(gather(data, starts, np.full(len(starts), width)))[0]
    return rows.reshape(len(starts), width)


def _fixed_column(field: Field, encoded: np.ndarray) -> Column:
    feature = field.feature
    if field.encoding == "int64":
        return Column(varints.read(encoded).astype(feature.dtype))
    return Column(np.ascontiguousarray(encoded.view(feature.dtype)).reshape(len(encoded), *feature.item_shape))


def _scalar_lines(field: Field, matrix: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """A line for each of the scalars like `field` that lie at `starts` in every row."""
    width, step = field.value_bytes or 0, max(1, _SCALARS_AT_ONCE // len(starts))
    lines = allocate((len(starts), len(matrix)), field.feature.dtype)
    places = np.arange(min(step, len(matrix)))[:, None] * matrix.shape[1] + starts
    for first in range(0, len(matrix), step):
        rows = matrix[first : first + step]
        encoded = at_every_byte(rows.reshape(-1), f"V{width}")[places[: len(rows)]].view(np.uint8).reshape(-1, width)
        lines[:, first : first + step] = _fixed_column(field, encoded).values.reshape(len(rows), -1).T
    return lines


def _string_list(data: np.ndarray, starts: np.ndarray, counts: np.ndarray) -> Any:
    """The strings of lists that hold `counts` of them. The loop is as long as the longest list."""
    slots = offsets_of(counts)
    value_starts, value_sizes = np.empty((2, slots[-1]), np.int64)
    walking = np.flatnonzero(counts)
    position, step = starts[walking], 0
    while len(walking):
        sizes, widths = varints.read_at(data, position + 1)
        position = position + 1 + widths
        value_starts[slots[walking] + step], value_sizes[slots[walking] + step] = position, sizes
        step += 1
        more = counts[walking] > step
        walking, position = walking[more], (position + sizes)[more]
    return gather(data, value_starts, value_sizes)


class Stretch:
    """Neighbouring entries that are always there, with one size. Their wanted values are fetched as one matrix."""

    def __init__(self, fields: list[Field], wanted: Collection[str]) -> None:
        self._fields = fields
        self._ends = list(accumulate(field.entry_bytes for field in fields))
        spans = [(f, end - (f.value_bytes or 0), end) for f, end in zip(fields, self._ends, strict=True)]
        spans = [span for span in spans if span[0].feature.name in wanted]
        self.size_bytes = self._ends[-1]
        #: Where in the stretch the matrix starts, and how wide it is.
        self.start = spans[0][1] if spans else 0
        self.width = spans[-1][2] - self.start if spans else 0
        # Scalars of one dtype are decoded together, so that the matrix is swept once for them and not for each.
        self._kinds: dict[object, list[tuple[Field, int]]] = {}
        for field, start, _ in spans:
            kind = field if field.feature.shape else field.feature.dtype
            self._kinds.setdefault(kind, []).append((field, start - self.start))

    def check(self, stretch: np.ndarray) -> None:
        for field, end in zip(self._fields, self._ends, strict=True):
            if stretch[end - field.entry_bytes :][: len(field.header)].tobytes() != field.header:
                raise ValueError(f"{field.feature.name!r} is not stored as the manifest says")

    def columns(self, matrix: np.ndarray) -> dict[str, Column]:
        columns: dict[str, Column] = {}
        for members in self._kinds.values():
            (field, start), *others = members
            if others:
                lines = _scalar_lines(field, matrix, np.array([start for _, start in members]))
                columns |= {own.feature.name: Column(line) for (own, _), line in zip(members, lines, strict=True)}
            else:
                columns[field.feature.name] = _fixed_column(field, matrix[:, start : start + (field.value_bytes or 0)])
        return columns


def _is_plain(field: Field) -> bool:
    return field.value_bytes is not None and not field.feature.is_optional


def _is_narrow(field: Field) -> bool:
    return _is_plain(field) and (field.value_bytes or 0) < _ALONE_FROM_BYTES


class Decoder:
    """Raises ValueError or IndexError if the records do not have the features' layout."""

    def __init__(self, features: Sequence[Feature], wanted: Collection[str]) -> None:
        fields = fields_of(features)
        self._wanted = set(wanted)
        #: The size of every record, if it is fixed.
        self.record_bytes: int | None = None
        if all(map(_is_plain, fields)):
            self.record_bytes = FRAME_BYTES + EXAMPLE_HEADER_BYTES + sum(field.entry_bytes for field in fields)
        #: How far past the last record the decoder may look.
        self.slack_bytes = max(len(field.key) for field in fields) + 32
        while fields and fields[-1].feature.name not in self._wanted:
            fields.pop()
        groups: list[list[Field]] = []
        for field in fields:
            if groups and _is_narrow(field) and _is_narrow(groups[-1][-1]):
                groups[-1].append(field)
            else:
                groups.append([field])
        self._steps = [Stretch(group, self._wanted) if _is_plain(group[0]) else group[0] for group in groups]

    def stretches(self) -> list[tuple[Stretch, int]]:
        """For records of fixed size: each stretch, and where it starts in a record."""
        stretches = [step for step in self._steps if isinstance(step, Stretch)]
        starts = accumulate((stretch.size_bytes for stretch in stretches), initial=_FIRST_ENTRY)
        return list(zip(stretches, starts, strict=False))

    def decode(self, data: np.ndarray, starts: np.ndarray) -> dict[str, Column]:
        """The wanted features of the records at `starts`, in that order."""
        ends = starts + HEADER_BYTES + at_every_byte(data, "<u4")[starts]
        position = starts + _FIRST_ENTRY
        columns: dict[str, Column] = {}
        lengths: dict[str, list[np.ndarray]] = {}
        for field in self._steps:
            if isinstance(field, Stretch):
                field.check(data[position[0] :])
                columns |= field.columns(_rows_at(data, position + field.start, field.width))
                position += field.size_bytes
                continue
            name = field.feature.name
            sizes, widths = varints.read_at(data, position + 1)
            key_starts = position + 1 + widths
            valid = (position < ends) & self._has_key(field, data, key_starts) if field.feature.is_optional else None
            if valid is None and not self._has_key(field, data, key_starts[:1]).all():
                raise ValueError(f"a record lacks the key {name!r}")
            present = slice(None) if valid is None else valid
            position[present] = entry_ends = (key_starts + sizes)[present]
            if name not in self._wanted:
                continue
            if field.value_bytes is not None:
                column = _fixed_column(field, _rows_at(data, entry_ends - field.value_bytes, field.value_bytes))
            else:
                headers = 2 if field.is_string_list else 3
                value_starts = (key_starts + len(field.key) + headers * (1 + widths))[present]
                levels = lengths.setdefault(name, [])
                column = self._varying(field, data, value_starts, entry_ends - value_starts, levels)
                if field.level is not None:
                    levels.append(column.values)
                    continue
            columns[name] = column.spread(valid)
        return columns

    @staticmethod
    def _has_key(field: Field, data: np.ndarray, starts: np.ndarray) -> np.ndarray:
        words = at_every_byte(data, "<u8")
        same = np.ones(len(starts), bool)
        for at in range(0, len(field.key), 8):
            part = field.key[at : at + 8]
            same &= words[starts + at] & np.uint64((1 << 8 * len(part)) - 1) == int.from_bytes(part, "little")
        return same

    @staticmethod
    def _varying(
        field: Field, data: np.ndarray, starts: np.ndarray, sizes: np.ndarray, levels: list[np.ndarray]
    ) -> Column:
        feature = field.feature
        if field.is_string_list:
            counts = np.ones(len(starts), np.int64)
            for level in levels:
                counts = np.diff(offsets_of(level)[offsets_of(counts)])
            counts *= math.prod(feature.item_shape)
            if (2 * counts > sizes).any():
                raise ValueError(f"{feature.name!r} has fewer strings than its lengths say")
            return Column(_string_list(data, starts, counts), tuple(levels), text_shape=feature.item_shape)
        column = Column(gather(data, starts, sizes), tuple(levels))
        if field.encoding == "bytes":
            return column
        content = string_parts(column.values)[0]
        if field.level is not None:
            return Column(varints.read(content.reshape(-1, varints.LENGTH_WIDTH)).view(np.int64))
        return replace(column, values=content.view(feature.dtype).reshape(int(levels[-1].sum()), *feature.item_shape))
