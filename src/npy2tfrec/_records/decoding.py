"""Records to columns. All records are walked side by side, one field at a time, so no step is per row."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._format.schema import Feature
from . import varints
from .buffers import at_every_byte, gather, offsets_of, string_parts
from .columns import Column
from .fields import EXAMPLE_HEADER_BYTES, Field, fields_of
from .framing import FRAME_BYTES, HEADER_BYTES

_FIRST_ENTRY = HEADER_BYTES + EXAMPLE_HEADER_BYTES
# Narrower values are fetched with their neighbours; wider ones go straight into their own array.
_ALONE_FROM_BYTES = 64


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


class Decoder:
    """Raises ValueError or IndexError if the records do not have the features' layout."""

    def __init__(self, features: Sequence[Feature], wanted: Collection[str]) -> None:
        fields = fields_of(features)
        self._wanted = set(wanted)
        #: The size of every record, if it is fixed.
        self.record_bytes: int | None = None
        if all(map(self._is_plain, fields)):
            self.record_bytes = FRAME_BYTES + EXAMPLE_HEADER_BYTES + sum(field.entry_bytes for field in fields)
        #: How far past the last record the decoder may look.
        self.slack_bytes = max(len(field.key) for field in fields) + 32
        while fields and fields[-1].feature.name not in self._wanted:
            fields.pop()
        # Neighbouring entries that are always there, with one size, are taken in one step.
        self._steps: list[list[Field]] = []
        for field in fields:
            if self._steps and self._is_narrow(field) and self._is_narrow(self._steps[-1][-1]):
                self._steps[-1].append(field)
            else:
                self._steps.append([field])

    @staticmethod
    def _is_plain(field: Field) -> bool:
        return field.value_bytes is not None and not field.feature.is_optional

    def _is_narrow(self, field: Field) -> bool:
        return self._is_plain(field) and (field.value_bytes or 0) < _ALONE_FROM_BYTES

    def decode(self, data: np.ndarray, starts: np.ndarray) -> dict[str, Column]:
        """The wanted features of the records at `starts`, in that order."""
        ends = None
        if self.record_bytes is None:
            ends = starts + HEADER_BYTES + at_every_byte(data, "<u4")[starts]
        position = starts + _FIRST_ENTRY
        columns: dict[str, Column] = {}
        lengths: dict[str, list[np.ndarray]] = {}
        for step in self._steps:
            field, name = step[0], step[0].feature.name
            if self._is_plain(field):
                position += self._plain(step, data, position, columns)
                continue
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

    def _plain(self, step: list[Field], data: np.ndarray, position: np.ndarray, columns: dict[str, Column]) -> int:
        """Decode neighbouring entries of fixed size, and return their size."""
        spans, end = [], 0
        first = data[position[0] :].data
        for field in step:
            if first[end : end + len(field.header)] != field.header:
                raise ValueError(f"{field.feature.name!r} is not stored as the manifest says")
            if field.feature.name in self._wanted:
                spans.append((field, end + len(field.header), end + field.entry_bytes))
            end += field.entry_bytes
        if spans:
            low, high = spans[0][1], spans[-1][2]
            matrix = _rows_at(data, position + low, high - low)
            for field, start, stop in spans:
                columns[field.feature.name] = _fixed_column(field, matrix[:, start - low : stop - low])
        return end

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
