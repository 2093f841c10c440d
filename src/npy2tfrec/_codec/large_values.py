"""Where the large arrays lie in our own records, so that they can be read straight into a batch.

Keys of a fixed size come first in a record, and so start at the same offset in every record, up to the first key that
some rows lack. Without its large entries, and with its lengths made shorter, a record is one of the other features.
"""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from .._format.schema import Feature
from .._integers import arange
from .._native import INT64_LIST
from .fields import LENGTH_WIDTH, Field, fields_of
from .framing import FRAME_BYTES, HEADER_BYTES

_LARGE_VALUE_BYTES = 4 << 10
_LENGTH_BYTES = 8
# A payload starts with the tag of the Example's map, and then the map's length.
_MAP_LENGTH_START = HEADER_BYTES + 1
_MAP_START = _MAP_LENGTH_START + LENGTH_WIDTH
# Each byte of a padded varint holds seven bits, and all but the last have the top bit set.
_VARINT_SHIFTS = 7 * arange(LENGTH_WIDTH)
_VARINT_MARKS = np.where(arange(LENGTH_WIDTH) < LENGTH_WIDTH - 1, 0x80, 0)


class LargeEntry(NamedTuple):
    """A key whose value is a large array, which the record holds as it lies in memory."""

    field: Field
    #: Where it starts in a framed record from which the large entries before it were taken out.
    start: int


def large_entries(features: Sequence[Feature], wanted: Collection[str]) -> list[LargeEntry]:
    """Return the large entries of the wanted features that every record has at the same offset."""
    if any(feature.stored_as for feature in features):
        return []
    entries = []
    start = _MAP_START
    for field in fields_of(features):
        if field.value_bytes is None or field.feature.is_optional:
            break
        if field.name in wanted and field.kind != INT64_LIST and field.value_bytes >= _LARGE_VALUE_BYTES:
            entries.append(LargeEntry(field, start))
        else:
            start += field.entry_bytes
    return entries


def shorten_records(data: np.ndarray, offsets: np.ndarray) -> None:
    """Make records that have lost some entries state their new lengths. Their checksums stay as they were."""
    starts = offsets[:-1, None]
    payload_bytes = offsets[1:, None] - starts - FRAME_BYTES
    map_bytes = payload_bytes - (_MAP_START - HEADER_BYTES)
    data[starts + arange(_LENGTH_BYTES)] = payload_bytes.view(np.uint8)
    data[starts + arange(_MAP_LENGTH_START, _MAP_START)] = map_bytes >> _VARINT_SHIFTS & 0x7F | _VARINT_MARKS
