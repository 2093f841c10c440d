"""The first rows of a feature in the form that they are drawn in: as pictures, masks or signals."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ..._columns.column import Column
from ..._columns.row_arrays import JaggedRow, row_shapes
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import Statistics
from ..._media.media_type import Waveform

#: An array looks like a picture if two of its axes are at least this long.
_SHORTEST_SIDE = 8
_MOST_PICTURE_CHANNELS = 4
_MOST_AXES = 4
#: A signal has at least this many steps, and this many for each of its channels.
_SHORTEST_SIGNAL = 16
_STEPS_PER_CHANNEL = 8
_MOST_SIGNAL_CHANNELS = 32
#: Sound cards and sensors give these integers. A list of other integers is more often the ids of words.
_SAMPLE_INTEGERS = ("int8", "int16")
#: A label with no more distinct values than this holds classes.
_MOST_CLASSES = 64


class PreviewKind(Enum):
    """How a feature's rows are drawn."""

    PICTURE = auto()
    MASK = auto()
    SIGNAL = auto()


@dataclass(frozen=True)
class RowPreview:
    """The values of one row, with their channels on the last axis."""

    values: np.ndarray
    #: The sizes of the axes before the channels. For a large image they are those of the file, and `values` is smaller.
    sizes: tuple[int, ...]
    #: The length of a sound.
    seconds: float | None = None


@dataclass(frozen=True)
class FeaturePreview:
    """A feature's first rows. One that is missing or empty, or is no array, is None."""

    feature: Feature
    kind: PreviewKind
    rows: list[RowPreview | None]


def preview_of(profile: DataProfile, feature: Feature, statistics: Statistics, rows: Column) -> FeaturePreview | None:
    """Return the preview of a few rows, or None if they look like neither pictures nor signals."""
    is_label = feature.name in profile.labels
    single_rows = [rows.slice(number, number + 1) for number in range(len(rows))]
    if feature.media:
        return _media_preview(feature, statistics, single_rows, is_label=is_label)
    if feature.is_text or feature.boxes_of or feature.members or not 0 < len(feature.shape) <= _MOST_AXES:
        return None
    arrays = [_array_in(row, feature) for row in single_rows]
    largest = max((array for array in arrays if array is not None), key=np.size, default=None)
    if largest is None:
        return None
    axes = [axis for axis, size in enumerate(largest.shape) if size > 1 or feature.shape[axis] is None]
    shape = tuple(largest.shape[axis] for axis in axes)
    holds_classes = is_label and _seems_to_hold_classes(statistics, rows)
    kind = _kind_of_array(feature, shape, holds_classes=holds_classes)
    if kind is None:
        return None
    channel_axis = _channel_axis(shape, kind)
    previews: list[RowPreview | None] = []
    for array in arrays:
        if array is None:
            previews.append(None)
            continue
        values = array.reshape([array.shape[axis] for axis in axes])
        values = values[..., None] if channel_axis is None else np.moveaxis(values, channel_axis, -1)
        previews.append(RowPreview(values, values.shape[:-1]))
    return FeaturePreview(feature, kind, previews)


def _media_preview(feature: Feature, statistics: Statistics, rows: list[Column], *, is_label: bool) -> FeaturePreview:
    assert feature.media_type
    is_mask = feature.mask
    if is_mask is None:  # Releases before 2.0 did not record which labels are photos.
        is_mask = is_label and not (statistics.media and statistics.media.is_surely_no_mask())
    kind = PreviewKind.MASK if is_mask else PreviewKind.PICTURE
    previews: list[RowPreview | None] = []
    for row in rows:
        preview = None if row.missing else feature.media_type.preview(row.values[0].as_py(), is_mask=is_mask)
        if preview is None:
            previews.append(None)
        elif isinstance(preview, Waveform):
            kind = PreviewKind.SIGNAL
            previews.append(RowPreview(preview.samples, preview.samples.shape[:1], preview.seconds))
        else:
            previews.append(RowPreview(preview.pixels, (preview.height, preview.width)))
    return FeaturePreview(feature, kind, previews)


def _array_in(row: Column, feature: Feature) -> np.ndarray | None:
    """Return the array in a column of one row, unless it is missing or empty, or its lines differ in length."""
    if row.missing or not row.values.size:
        return None
    try:
        [shape] = row_shapes(row, feature)
    except JaggedRow:
        return None
    return row.values.reshape(shape)


def _seems_to_hold_classes(statistics: Statistics, rows: Column) -> bool:
    """Return whether a feature has a few whole numbers. Floats are not counted, so they are judged by some rows."""
    if statistics.counts:
        return len(statistics.counts) <= _MOST_CLASSES
    if rows.values.dtype.kind == "c":
        return False
    values = np.unique(rows.values)
    return len(values) <= _MOST_CLASSES and bool((values == np.floor(values)).all())


def _kind_of_array(feature: Feature, shape: tuple[int, ...], *, holds_classes: bool) -> PreviewKind | None:
    """Return how to draw arrays of a shape, which leaves out the axes of length 1."""
    if feature.mask:
        return PreviewKind.MASK if len(shape) >= 2 else None
    are_ids = bool(feature.classes or feature.categorical)
    if _has_shape_of_signal(shape):
        may_be_words = len(shape) == 1 and feature.is_integer and feature.dtype not in _SAMPLE_INTEGERS
        return None if are_ids or may_be_words else PreviewKind.SIGNAL
    if feature.is_complex or sum(size >= _SHORTEST_SIDE for size in shape) < 2:
        return None
    return PreviewKind.MASK if are_ids or holds_classes else PreviewKind.PICTURE


def _has_shape_of_signal(shape: tuple[int, ...]) -> bool:
    """Return whether a shape is that of steps, with a few channels before or after them or with none."""
    if len(shape) not in (1, 2) or max(shape) < _SHORTEST_SIGNAL:
        return False
    channels = min(shape) if len(shape) == 2 else 1
    if channels < _SHORTEST_SIDE:
        return True
    return channels <= _MOST_SIGNAL_CHANNELS and max(shape) >= _STEPS_PER_CHANNEL * channels


def _channel_axis(shape: tuple[int, ...], kind: PreviewKind) -> int | None:
    """Return the axis that holds the channels, if there is one. It is the last or the first."""
    if kind is PreviewKind.SIGNAL:
        return shape.index(min(shape)) if len(shape) == 2 else None
    if len(shape) == 2:
        return None
    if shape[-1] <= _MOST_PICTURE_CHANNELS:
        return -1
    if shape[0] <= _MOST_PICTURE_CHANNELS:
        return 0
    if len(shape) == _MOST_AXES:
        return -1 if shape[-1] <= shape[0] else 0
    return None
