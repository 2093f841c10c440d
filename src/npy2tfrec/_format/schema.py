"""Features: what a column is, and how it is stored in an Example.

A *pack* is several numeric columns stored as one vector (`pack=`), and those columns are its *members*. A feature has
*gaps* if some of its values are missing. Its *channels* are the positions on one axis that each get their own mean and
deviation, such as the three colours of an RGB array.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

from .._media.media_type import MediaType
from .._media.registry import MEDIA_TYPES, media_type_named
from .._wording import listed, quoted, safe

#: The size of one element of each numeric dtype.
ITEM_BYTES = {
    "bool": 1,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "uint8": 1,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
    "float16": 2,
    "float32": 4,
    "float64": 8,
    "complex64": 8,
    "complex128": 16,
}
DTYPES = (*ITEM_BYTES, "string", "binary")
TIME_KINDS = ("date", "datetime", "time", "duration")

#: Protobuf allows no larger message.
MAX_RECORD_BYTES = 2**31 - 1
MAX_COLUMNS = 100_000
MAX_RANK = 16
#: A feature with more channels than this gets one set of statistics for all of them. A pack has no limit.
MAX_CHANNELS = 1 << 20
#: As a `channel_axis`: all values are scaled alike.
NO_CHANNELS = "none"
# This replaces MAX_CHANNELS if the shape leaves doubt which axis has the channels, and no `channel_axis` settles it.
_MAX_DOUBTFUL_CHANNELS = 16_384
# A short first axis may hold the channels, unless the last axis is short enough to hold them too.
_MOST_LIKELY_CHANNELS_FIRST = 4
_MOST_LIKELY_CHANNELS_LAST = 16

Shape = tuple[int | None, ...]


class StoredAs(NamedTuple):
    """Where a feature lies in another tool's records. Unlike ours, those have no keys for ragged lengths."""

    key: str
    #: "int64", "float" or "bytes" for the values of such a list; "raw" or "tensor" for an array in each string.
    encoding: str
    #: Whether the key is among a SequenceExample's feature lists. Then the first axis is their steps.
    steps: bool
    #: Whether the next axis is the values of the list. Otherwise the list has one value.
    listed: bool

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "StoredAs":
        """Read the fields, and ignore other keys. An absent field becomes None, which the manifest's checks refuse."""
        return cls._make(document.get(name) for name in cls._fields)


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
    #: Whether its values were declared categories, even if they are numbers, with a vocabulary that may be large.
    #: `is_category` is the wider test, which holds for undeclared text too.
    categorical: bool = False
    #: If each row is a file that loading decodes: the name of its media type, such as "image".
    media: str | None = None
    #: For boxes: the image or array in whose upright pixels they are xmin, ymin, xmax and ymax.
    boxes_of: str | None = None
    #: For integers: the names that the source gave to 0, 1, 2 and so on. For text: the classes that it declares.
    value_names: tuple[str, ...] | None = None
    #: The axis of its channels, from 0, or NO_CHANNELS. None unless the user has said which.
    channel_axis: int | str | None = None
    #: For records that another tool wrote: how those records hold this feature.
    stored_as: StoredAs | None = None
    #: Whether an image or an array holds a class for each pixel. If it is None, an image does if it is a label.
    mask: bool | None = None

    def __repr__(self) -> str:
        details = [self._type_description]
        if self.shape:
            details.append(f"shape {self.shape}")
        if self.gaps:
            details.append("with missing values")
        if self.members:
            details.append(f"of {listed(self.members, 3)}")
        return f"<Feature {quoted(self.name)}: {', '.join(details)}>"

    @property
    def _type_description(self) -> str:
        """The name of its type, and whether it is one-hot or categorical."""
        details = [self.type_name]
        if self.classes:
            details.append(f"one-hot of {self.classes:,}")
        if self.categorical:
            details.append("categorical")
        return ", ".join(details)

    @property
    def type_name(self) -> str:
        """The dtype as people should read it."""
        if self.time:
            zone = f", {self.zone}" if self.zone else ""
            return safe(f"{self.time}[{self.unit}{zone}]")
        return self.media or self.dtype

    @property
    def media_type(self) -> MediaType | None:
        """The object that checks, measures and decodes its files, if it holds any."""
        return media_type_named(self.media) if self.media else None

    @property
    def is_text(self) -> bool:
        """Whether it holds strings or binary."""
        return self.dtype not in ITEM_BYTES

    @property
    def is_integer(self) -> bool:
        """Whether it holds integers or bools."""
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
        if self.shape or self.classes or self.dtype == "bool":
            return False
        return self.is_float or self.is_integer

    @property
    def is_category(self) -> bool:
        """Whether its values are names and not amounts: text other than media, or anything marked categorical."""
        return (self.is_text and not self.media) or self.categorical

    @property
    def has_one_value(self) -> bool:
        return self.shape in ((), (1,))

    @property
    def has_doubtful_channels(self) -> bool:
        """Whether its shape may be that of a grey image, a volume, or signals with their channels first."""
        if len(self.shape) < 2:
            return False
        first = self.shape[0]
        last = self.shape[-1]
        is_square = last is not None and last == self.shape[-2]
        first_is_short = first is not None and first <= _MOST_LIKELY_CHANNELS_FIRST
        last_is_long = last is None or last > _MOST_LIKELY_CHANNELS_LAST
        return is_square or (first_is_short and last_is_long)

    @cached_property
    def scaled_axis(self) -> int | None:
        """The axis on which each position has its own statistics, if there is one."""
        if self.channel_axis == NO_CHANNELS or self.classes or not self.shape:
            return None
        if isinstance(self.channel_axis, int):
            return self.channel_axis
        last_size = self.shape[-1]
        if not last_size:
            return None
        limit = _MAX_DOUBTFUL_CHANNELS if self.has_doubtful_channels else MAX_CHANNELS
        if last_size > limit and not self.members:
            return None
        return len(self.shape) - 1

    @property
    def channels(self) -> int | None:
        """The length of `scaled_axis`."""
        return None if self.scaled_axis is None else self.shape[self.scaled_axis]

    @property
    def is_optional(self) -> bool:
        """Whether a record may lack its key. A pack is always there, with NaN for its missing values."""
        return self.gaps and not self.members

    @property
    def widens_for_gaps(self) -> bool:
        """Whether it loads as float64 where missing values are to be NaN. A missing ragged row is only empty."""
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
        """The keys of an Example that hold the lengths of its ragged axes. Another tool's records have none."""
        if self.stored_as:
            return []
        return [f"{self.name}/lengths{level}" for level in range(self.ragged_rank)]

    @cached_property
    def encoding(self) -> str:
        """How an Example holds it: as an "int64", "float" or "bytes" list, or as an array's "raw" bytes."""
        if self.stored_as:
            return self.stored_as.encoding
        if self.is_text:
            return "bytes"
        if self.shape == () and self.is_integer:
            return "int64"
        if self.shape == () and self.dtype == "float32":
            return "float"
        return "raw"

    @property
    def row_bytes(self) -> int | None:
        """The size of one row's values in memory, if it is fixed."""
        if self.is_text or self.ragged_rank:
            return None
        return ITEM_BYTES[self.dtype] * math.prod(self.item_shape)

    def numbers_differ_from(self, other: "Feature") -> bool:
        """Whether a number stands for one class here and for another there."""
        if self.is_text or not self.value_names or not other.value_names:
            return False
        return self.value_names != other.value_names

    def to_json(self) -> dict[str, Any]:
        """Return the feature as a manifest has it, without the optional fields that have their defaults."""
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
                # A media type is a key of its own, as in "image": true.
                document[value] = True
            elif field.name == "stored_as":
                document[field.name] = value._asdict()
            else:
                document[field.name] = list(value) if isinstance(value, tuple) else value
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Feature":
        values: dict[str, Any] = {}
        for field in fields(cls):
            if field.name in document:
                value = document[field.name]
                values[field.name] = tuple(value) if isinstance(value, list) else value
        values["media"] = next((name for name in MEDIA_TYPES if document.get(name)), None)
        if values.get("stored_as"):
            values["stored_as"] = StoredAs.from_json(values["stored_as"])
        return cls(**values)


def time_columns(features: Sequence[Feature], chosen: str | None) -> list[Feature]:
    """Return the features by which the rows may be sorted: the `chosen` one, else the dates, else the times of day."""
    if chosen is not None:
        return [feature for feature in features if feature.name == chosen]
    scalars = [feature for feature in features if not feature.shape]
    dates = [feature for feature in scalars if feature.time in ("date", "datetime")]
    return dates or [feature for feature in scalars if feature.time == "time"]


def identifying_features(inputs: Sequence[str], others: Sequence[str], *position: str | None) -> list[str]:
    """Return the names of the features in which two rows must be equal to count as duplicates.

    These are the `inputs`, or the `others` if there are no inputs. `position` adds the series and time features, each
    of which may be None.
    """
    names = list(inputs or others)
    names += [name for name in position if name]
    return list(dict.fromkeys(names))
