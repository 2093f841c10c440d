"""Records to columns: which keys hold each feature, and how their lists take its shape."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from .._columns.buffers import make_strings
from .._columns.column import Column
from .._errors import quoted
from .._format.schema import ITEM_BYTES, Feature
from . import foreign
from .fields import Field, fields_of, record_bytes_of
from .parsing import Key, Lists, Parser


def _key(field: Field) -> Key:
    feature = field.feature
    if field.value_bytes is None:
        return Key(field.name, field.kind, None, feature.is_optional)
    return Key(field.name, field.kind, feature.row_bytes, feature.is_optional, ITEM_BYTES[feature.dtype])


def _fixed_column(feature: Feature, data: np.ndarray, rows: int, valid: np.ndarray | None = None) -> Column:
    return Column(data.view(feature.dtype).reshape(rows, *feature.item_shape), valid=valid)


def _varying_column(feature: Feature, own: Lists, levels: list[Lists]) -> Column:
    lengths, valid = tuple(level.data.view(np.int64) for level in levels), (levels or [own])[0].valid
    items = len(own.counts) if valid is None else int(np.count_nonzero(valid))
    is_sound = True
    for level in lengths:
        is_sound &= len(level) == items and level.view(np.uint64).max(initial=0) < 2**35
        items = int(level.sum())
    if feature.is_text:
        is_sound &= len(own.offsets) - 1 == items * math.prod(feature.item_shape)
    else:
        is_sound &= len(own.data) == items * math.prod(feature.item_shape) * ITEM_BYTES[feature.dtype]
    if not is_sound:
        raise ValueError(f"{quoted(feature.name)} has other lengths than its shape says")
    if feature.is_text:
        return Column(make_strings(own.data, own.offsets), lengths, text_shape=feature.item_shape).spread(valid)
    return Column(_fixed_column(feature, own.data, items).values, lengths).spread(valid)


class Decoder:
    """Raises ValueError if the records do not hold the features."""

    def __init__(self, features: Sequence[Feature], wanted: Collection[str]) -> None:
        #: The size of every record, if it is fixed.
        self.record_bytes, names = record_bytes_of(features), set(wanted)
        self._features = [feature for feature in features if feature.name in names]
        own = fields_of(feature for feature in self._features if not feature.stored_as)
        keys = {(field.feature.name, field.level): _key(field) for field in own}
        keys |= {(feature.name, None): foreign.key_of(feature) for feature in self._features if feature.stored_as}
        self._numbers = {place: number for number, place in enumerate(keys)}
        self.parser = Parser(list(keys.values()))

    @property
    def is_fixed(self) -> bool:
        """Whether every wanted feature is in every record, with one size."""
        return all(key.fixed_bytes is not None and not key.is_optional for key in self.parser.keys)

    def fixed_columns(self, memory: np.ndarray, rows: int) -> dict[str, Column]:
        """The columns that `Parser.scatter` fills."""
        values = self.parser.fixed_values(memory, rows)
        return {f.name: _fixed_column(f, values[self._numbers[f.name, None]], rows) for f in self._features}

    def decode(self, data: np.ndarray, starts: np.ndarray) -> dict[str, Column]:
        """The wanted features of the records at `starts`, in that order."""
        found, columns = self.parser.parse(data, starts), {}
        for feature in self._features:
            own = found[number := self._numbers[feature.name, None]]
            if self.parser.keys[number].fixed_bytes is not None:
                columns[feature.name] = _fixed_column(feature, own.data, len(starts), own.valid)
            elif feature.stored_as:
                columns[feature.name] = foreign.column_of(feature, own)
            else:
                levels = [found[self._numbers[feature.name, level]] for level in range(feature.ragged_rank)]
                columns[feature.name] = _varying_column(feature, own, levels)
        return columns
