"""Features: what a column is, and how it is stored in an Example."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from .._errors import listed, quoted, safe
from .._media.media_type import MediaType
from .._media.registry import MEDIA_TYPES, media_type_named

ITEM_BYTES = {
    "bool": 1,
    **{f"{sign}int{bits}": bits // 8 for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": bits // 8 for bits in (16, 32, 64)},
    **{f"complex{bits}": bits // 8 for bits in (64, 128)},
}
DTYPES = (*ITEM_BYTES, "string", "binary")
TIME_KINDS = ("date", "datetime", "time", "duration")

MAX_RECORD_BYTES = 2**31 - 1  # Protobuf's bound on a message.
MAX_COLUMNS = 100_000
MAX_RANK = 16
#: The most channels that get statistics each. A pack has no limit.
MAX_CHANNELS = 1 << 20
#: As a `channel_axis`: all values are scaled alike.
NO_CHANNELS = "none"
# An array that cannot be scaled as it is keeps statistics for at most so many positions of its last axis.
_MAX_DOUBTFUL_CHANNELS = 16_384

Shape = tuple[int | None, ...]


class StoredAs(NamedTuple):
    """Where a feature lies in another tool's records. They have no keys for lengths."""

    key: str
    #: "int64", "float" or "bytes" for the values of such a list; "raw" or "tensor" for an array in each string.
    encoding: str
    #: Whether the key is among a SequenceExample's feature lists. Then the first axis is their steps.
    steps: bool
    #: Whether the next axis is the values of the list. Otherwise the list has one value.
    listed: bool


@dataclass(frozen=True)
class Feature:
    """One named value per row. An axis of `shape` is None where rows differ in length."""

    name: str
    dtype: str
    shape: Shape = ()
    #: Whether any row of the dataset lacks a value, or any element of a pack does.
    gaps: bool = False
    #: For a pack: the columns along its one axis.
    members: tuple[str, ...] | None = None
    #: For a one-hot feature, stored as class ids: the length of the axis that was removed.
    classes: int | None = None
    #: For a one-hot feature: the dtype that it had.
    one_hot_dtype: str | None = None
    #: For an int64 that counts time: one of TIME_KINDS, NumPy's code for its unit, and its zone.
    time: str | None = None
    unit: str | None = None
    zone: str | None = None
    #: Whether the dtype was asked for, so that later rows may be rounded to it too.
    cast: bool = False
    #: Whether its values are categories, even if they are numbers, with a vocabulary that may be large.
    categorical: bool = False
    #: If each row is a file that loading decodes: the name of its media type, such as "image".
    media: str | None = None
    #: For boxes: the image in whose upright pixels they are xmin, ymin, xmax and ymax.
    boxes_of: str | None = None
    #: For integers: the name that the source gave to each from 0. For text: the classes that the source declares.
    value_names: tuple[str, ...] | None = None
    #: The axis of its channels, from 0, or NO_CHANNELS. None unless the user has said which.
    channel_axis: int | str | None = None
    #: For records that another tool wrote: how they hold it.
    stored_as: StoredAs | None = None

    def __repr__(self) -> str:
        shape = f", shape {self.shape}" if self.shape else ""
        members = f", of {listed(self.members, 3)}" if self.members else ""
        return f"<Feature {quoted(self.name)}: {self._kind}{shape}{', with gaps' * self.gaps}{members}>"

    @property
    def media_type(self) -> MediaType | None:
        """What knows how to check, measure and decode its files, if it holds any."""
        return media_type_named(self.media) if self.media else None

    @property
    def _kind(self) -> str:
        one_hot = f", one-hot of {self.classes:,}" if self.classes else ""
        return f"{self.type_name}{one_hot}{', categorical' * self.categorical}"

    @property
    def is_text(self) -> bool:
        """Strings and binary alike."""
        return self.dtype not in ITEM_BYTES

    @property
    def is_integer(self) -> bool:
        """Bool included."""
        return "int" in self.dtype or self.dtype == "bool"

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def can_order_rows(self) -> bool:
        """Whether it is one time or one real number."""
        return not (self.shape or self.classes) and (self.is_float or "int" in self.dtype)

    @property
    def is_category(self) -> bool:
        return (self.is_text and not self.media) or self.categorical

    @property
    def has_one_value(self) -> bool:
        return self.shape in ((), (1,))

    @property
    def has_doubtful_channels(self) -> bool:
        """Whether its shape may be that of a grey image, a volume, or signals with their channels first."""
        if len(self.shape) < 2:
            return False
        first, last = self.shape[0], self.shape[-1]
        is_square = last is not None and last == self.shape[-2]
        may_be_channels_first = first is not None and first <= 4 and (last is None or last > 16)
        return is_square or may_be_channels_first

    @cached_property
    def scaled_axis(self) -> int | None:
        """The axis on which each position has its own statistics, if there is one."""
        if self.channel_axis == NO_CHANNELS or self.classes or not self.shape:
            return None
        if isinstance(self.channel_axis, int):
            return self.channel_axis
        limit = _MAX_DOUBTFUL_CHANNELS if self.has_doubtful_channels else MAX_CHANNELS
        last = self.shape[-1]
        return len(self.shape) - 1 if last and (last <= limit or self.members) else None

    @property
    def channels(self) -> int | None:
        """The length of `scaled_axis`."""
        return None if self.scaled_axis is None else self.shape[self.scaled_axis]

    @property
    def is_optional(self) -> bool:
        """Whether a record may lack its key. A pack is always there, with NaN in its gaps."""
        return self.gaps and not self.members

    @property
    def widens_for_gaps(self) -> bool:
        """Whether it loads as float64 where its gaps are to be NaN. A missing ragged row is only empty."""
        return self.is_integer and self.gaps and not self.ragged_rank and not self.classes

    @cached_property
    def ragged_rank(self) -> int:
        """How many leading axes have their lengths stored with each row."""
        return max((axis + 1 for axis, size in enumerate(self.shape) if size is None), default=0)

    @cached_property
    def item_shape(self) -> tuple[int, ...]:
        """The axes after the ragged ones."""
        return tuple(size or 0 for size in self.shape[self.ragged_rank :])

    @property
    def length_keys(self) -> list[str]:
        return [f"{self.name}/lengths{level}" for level in range(0 if self.stored_as else self.ragged_rank)]

    @cached_property
    def encoding(self) -> str:
        if self.stored_as:
            return self.stored_as.encoding
        if self.is_text:
            return "bytes"
        if self.shape == () and self.is_integer:
            return "int64"
        return "float" if self.shape == () and self.dtype == "float32" else "raw"

    @property
    def row_bytes(self) -> int | None:
        """The size of one row's values in memory, if it is fixed."""
        if self.is_text or self.ragged_rank:
            return None
        return ITEM_BYTES[self.dtype] * math.prod(self.item_shape)

    @property
    def type_name(self) -> str:
        """The dtype as people should read it."""
        if self.time:
            return safe(f"{self.time}[{self.unit}{f', {self.zone}' if self.zone else ''}]")
        return self.media or self.dtype

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "name": self.name,
            "dtype": self.dtype,
            "shape": list(self.shape),
            "encoding": self.encoding,
        }
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in document or value is field.default:
                continue
            if field.name == "media":
                document[value] = True
            elif field.name == "stored_as":
                document[field.name] = value._asdict()
            else:
                document[field.name] = list(value) if isinstance(value, tuple) else value
        return document

    def numbers_differ_from(self, other: "Feature") -> bool:
        """Whether a number stands for one class here and for another there."""
        own, others = self.value_names, other.value_names
        return bool(not self.is_text and own and others and own != others)

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Feature":
        values = {field.name: document[field.name] for field in fields(cls) if field.name in document}
        values = {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}
        values["media"] = next((name for name in MEDIA_TYPES if document.get(name)), None)
        if values.get("stored_as"):
            values["stored_as"] = StoredAs(*map(values["stored_as"].get, StoredAs._fields))
        return cls(**values)


def time_columns(features: Sequence[Feature], chosen: str | None) -> list[Feature]:
    """Return the features that the rows may be in the order of: the chosen one, or the dates, or the times of day."""
    if chosen is not None:
        return [feature for feature in features if feature.name == chosen]
    scalars = [feature for feature in features if not feature.shape]
    dates = [feature for feature in scalars if feature.time in ("date", "datetime")]
    return dates or [feature for feature in scalars if feature.time == "time"]


def identifying_features(inputs: Sequence[str], others: Sequence[str], *position: str | None) -> list[str]:
    """Return the features by which two rows are duplicates: the inputs, and a row's `position` in a time series.

    Rows without inputs are told apart by the `others`.
    """
    return list(dict.fromkeys([*(inputs or others), *filter(None, position)]))
