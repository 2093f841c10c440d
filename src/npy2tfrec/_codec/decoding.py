"""Decodes records to columns. It knows which keys hold each feature, and how their lists take its shape.

In our own records, a feature has a key for its values, and a key for the lengths on each ragged axis, or *level*.
A feature with `stored_as` lies in another tool's records, and has one key, which `foreign.py` decodes.
"""

import math
from collections.abc import Collection, Sequence

import numpy as np

from .._columns.buffers import make_strings
from .._columns.column import Column
from .._format.schema import ITEM_BYTES, Feature
from .._wording import quoted
from . import foreign
from .fields import LENGTH_WIDTH, Field, fields_of, record_bytes_of
from .parsing import Key, Lists, Parser

# Each byte of a varint holds seven bits, so no ragged length that we write reaches this.
_LENGTH_LIMIT = 2 ** (7 * LENGTH_WIDTH)


class Decoder:
    """A decoder of the wanted features from records that hold all of `features`.

    Its methods raise ValueError if the records do not hold the features.
    """

    def __init__(self, features: Sequence[Feature], wanted: Collection[str]) -> None:
        #: The size of every record, or None if it varies.
        self.record_bytes = record_bytes_of(features)
        wanted_names = set(wanted)
        self._features = [feature for feature in features if feature.name in wanted_names]

        # A key is identified by its feature's name and its ragged axis, which is None for the values.
        keys: dict[tuple[str, int | None], Key] = {}
        for field in fields_of(feature for feature in self._features if not feature.stored_as):
            keys[field.feature.name, field.level] = _key_of(field)
        for feature in self._features:
            if feature.stored_as:
                keys[feature.name, None] = foreign.key_of(feature)
        self._key_numbers = {identity: number for number, identity in enumerate(keys)}
        self.parser = Parser(list(keys.values()))

    @property
    def is_fixed(self) -> bool:
        """Whether every wanted feature is in every record, with one size, as `Parser.scatter` requires."""
        return all(key.fixed_bytes is not None and not key.is_optional for key in self.parser.keys)

    def fixed_columns(self, memory: np.ndarray, rows: int) -> dict[str, Column]:
        """Return the columns that `Parser.scatter` fills, as views of `memory`."""
        data_by_key = self.parser.fixed_values(memory, rows)
        columns = {}
        for feature in self._features:
            data = data_by_key[self._key_numbers[feature.name, None]]
            columns[feature.name] = Column(_view_as_items(data, feature, rows))
        return columns

    def decode(self, data: np.ndarray, starts: np.ndarray) -> dict[str, Column]:
        """Return the wanted features of the records at the offsets `starts`, in that order."""
        lists_by_key = self.parser.parse(data, starts)
        return {feature.name: self._column(feature, lists_by_key, len(starts)) for feature in self._features}

    def _column(self, feature: Feature, lists_by_key: list[Lists], rows: int) -> Column:
        key_number = self._key_numbers[feature.name, None]
        values = lists_by_key[key_number]
        if self.parser.keys[key_number].fixed_bytes is not None:
            return Column(_view_as_items(values.data, feature, rows), valid=values.valid)
        if feature.stored_as:
            return foreign.column_of(feature, values)
        levels = [lists_by_key[self._key_numbers[feature.name, level]] for level in range(feature.ragged_rank)]
        return _varying_column(feature, values, levels)


def _key_of(field: Field) -> Key:
    """Describe one of our own fields to the parser."""
    feature = field.feature
    if field.value_bytes is None:
        return Key(field.name, field.kind, is_optional=feature.is_optional)
    return Key(
        field.name,
        field.kind,
        fixed_bytes=feature.row_bytes,
        is_optional=feature.is_optional,
        item_bytes=ITEM_BYTES[feature.dtype],
    )


def _view_as_items(data: np.ndarray, feature: Feature, item_count: int) -> np.ndarray:
    return data.view(feature.dtype).reshape(item_count, *feature.item_shape)


def _varying_column(feature: Feature, values: Lists, levels: list[Lists]) -> Column:
    """Return a column of text or ragged rows, from the key with its values and the keys with its ragged lengths."""
    valid = levels[0].valid if levels else values.valid
    present_rows = len(values.counts) if valid is None else int(np.count_nonzero(valid))
    lengths = tuple(level.data.view(np.int64) for level in levels)

    # Each axis must have as many lengths as the axis before it has items.
    item_count = present_rows
    for axis_lengths in lengths:
        longest = axis_lengths.view(np.uint64).max(initial=0)  # As unsigned numbers, negative lengths are too long.
        if len(axis_lengths) != item_count or longest >= _LENGTH_LIMIT:
            raise _wrong_lengths(feature)
        item_count = int(axis_lengths.sum())

    value_count = item_count * math.prod(feature.item_shape)
    if feature.is_text:
        if len(values.offsets) - 1 != value_count:
            raise _wrong_lengths(feature)
        present = Column(make_strings(values.data, values.offsets), lengths, text_shape=feature.item_shape)
    else:
        if len(values.data) != value_count * ITEM_BYTES[feature.dtype]:
            raise _wrong_lengths(feature)
        present = Column(_view_as_items(values.data, feature, item_count), lengths)
    return present.spread(valid)


def _wrong_lengths(feature: Feature) -> ValueError:
    return ValueError(f"{quoted(feature.name)} has other lengths than its shape says")
