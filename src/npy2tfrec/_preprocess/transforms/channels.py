"""The transforms that work on channels: `Normalize`, `ChannelsFirst` and `ChannelsLast`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._columns.row_arrays import column_of_rows, row_shapes, row_views
from ..._errors import UsageError
from ..._format.schema import NO_CHANNELS, Feature
from ..._integers import arange
from ..._memory import allocate
from ..._options.checks import checked
from ..._wording import counted, option, quoted
from .axes import has_channels_first, has_channels_last
from .transform import Context, RowType, Stage, Table, Transform, is_array, is_decoded, is_picture, no_target

# A mean or a deviation of this size was meant for integers as they are, and not for the range 0 to 1.
_PLAINLY_UNSCALED = 10


class _EachColumn(Stage):
    """Gives each of some features a new type, by a function of its column and its old and new types."""

    def __init__(
        self, row_type: RowType, changed: list[Feature], change: Callable[[Column, Feature, Feature], Column]
    ) -> None:
        self._types = [(row_type.features[new.name], new) for new in changed]
        self._change = change
        self.row_type = row_type.replacing(changed)

    def __call__(self, table: Table, context: Context) -> Table:
        changed = dict(table)
        for old, new in self._types:
            if old.name in table:
                changed[old.name] = self._change(table[old.name], old, new)
        return changed


def _usual_features(row_type: RowType) -> list[Feature]:
    """Return a row's images, or else its sounds, or else those of its input arrays that have the most axes."""
    features = list(row_type.features.values())
    arrays = [feature for feature in features if is_array(feature) and row_type.is_input(feature)]
    most_axes = max((len(array.shape) for array in arrays), default=0)
    with_most_axes = [array for array in arrays if len(array.shape) == most_axes]
    return list(filter(is_picture, features)) or list(filter(is_decoded, features)) or with_most_axes


def _parse_numbers(value: Any) -> tuple[float, ...]:
    numbers = np.asarray(value)
    if numbers.dtype.kind not in "iuf" or numbers.ndim > 1 or not numbers.size or not np.isfinite(numbers).all():
        raise ValueError("give a number, or one for each channel")
    return tuple(numbers.astype(np.float64).ravel().tolist())


def _parse_deviations(value: Any) -> tuple[float, ...]:
    deviations = _parse_numbers(value)
    if min(deviations) <= 0:
        raise ValueError("it must be above 0")
    return deviations


class Normalize(Transform):
    """Subtract a mean and divide by a deviation, as float32. Integer pixels are first scaled to the range 0 to 1.

    Args:
        mean: One number, or one for each channel.
        std: The same for the standard deviation.
        features: Default: the images other than masks, or else the sounds or the input arrays.
    """

    def __init__(
        self,
        mean: float | Sequence[float],
        std: float | Sequence[float],
        *,
        features: str | Sequence[str] | None = None,
    ) -> None:
        self.mean = checked("mean", mean, _parse_numbers)
        self.std = checked("std", std, _parse_deviations)
        if len({len(self.mean), len(self.std)} - {1}) > 1:
            raise UsageError(
                f"Normalize has {counted(len(self.mean), 'mean')} and {counted(len(self.std), 'deviation')}."
            )
        super().__init__(features)

    def _stage(self, row_type: RowType) -> Stage:
        features = self._named_features(row_type) or [item for item in _usual_features(row_type) if not item.mask]
        if not features:
            raise no_target(self, "image, sound or array")
        for feature in features:
            self._check_suits(feature)
        normalized = row_type.normalized.union(feature.name for feature in features)
        as_floats = [replace(feature, dtype="float32") for feature in features]
        return _EachColumn(replace(row_type, normalized=normalized), as_floats, self._normalize)

    def _check_suits(self, feature: Feature) -> None:
        name = quoted(feature.name)
        if feature.is_text or feature.is_complex or feature.classes or feature.time or feature.categorical:
            raise UsageError(f"Normalize is for amounts, and {name} holds none.")
        if feature.is_integer and feature.dtype not in ("bool", "int8", "uint8", "int16", "uint16"):
            raise UsageError(
                f"Normalize divides integers by the greatest of their dtype, and {name} is {feature.dtype}.",
                "Convert it to uint8 if it holds pixels, and else to float32.",
            )
        if "int" in feature.dtype and max(map(abs, (*self.mean, *self.std))) >= _PLAINLY_UNSCALED:
            white = np.iinfo(feature.dtype).max
            raise UsageError(
                f"Normalize first divides {name} by {white:,}, and this mean or deviation is far above 1.",
                f"Divide them by {white:,} too.",
            )
        channels = max(len(self.mean), len(self.std))
        axis = 0 if has_channels_first(feature) else -1
        if channels > 1 and (not feature.shape or feature.shape[axis] != channels):
            raise UsageError(
                f"Normalize has numbers for {channels} channels, and {name} has the shape {feature.shape}."
            )

    def _normalize(self, column: Column, old: Feature, new: Feature) -> Column:
        white = np.iinfo(old.dtype).max if "int" in old.dtype else 1
        means, deviations = np.broadcast_arrays(self.mean, self.std)
        # (value / white - mean) / deviation takes one pass less as value * factor + term.
        factors = 1 / (white * deviations)
        terms = -means / deviations
        values = column.values
        if len(factors) > 1 and has_channels_first(old):
            channel_of_value = _first_axis_positions(column)
            factors = factors[channel_of_value]
            terms = terms[channel_of_value]
        elif len(factors) > 1 and values.ndim > 2:
            # NumPy is slow along a short last axis, so a whole line of pixels is taken as one.
            width = values.shape[-2]
            values = values.reshape(-1, width * len(factors))
            factors = np.tile(factors, width)
            terms = np.tile(terms, width)
        working_dtype = np.promote_types(values.dtype, np.float32)
        out = allocate(values.shape, np.float32)
        scaled = np.multiply(values, factors.astype(working_dtype), out=out if working_dtype == out.dtype else None)
        np.add(scaled, terms.astype(working_dtype), out=out)
        return replace(column, values=out.reshape(column.values.shape))


def _first_axis_positions(column: Column) -> np.ndarray:
    """Return where each value lies on the first axis of its row, in a shape that broadcasts to `column.values`."""
    positions = column.positions_on(0) if column.lengths else arange(column.values.shape[1])[None]
    return np.expand_dims(positions, tuple(range(positions.ndim, column.values.ndim)))


class ChannelsFirst(Transform):
    """Move the channels from the last axis to the first, as PyTorch wants them. An input without any gets one.

    Args:
        features: Default: the images and their masks, or else the sounds, or else the arrays that have the most axes.
    """

    def __init__(self, *, features: str | Sequence[str] | None = None) -> None:
        super().__init__(features)

    def _stage(self, row_type: RowType) -> Stage:
        features = self._named_features(row_type) or self._with_labels_like(_usual_features(row_type), row_type)
        if not features:
            raise no_target(self, "image, sound or array")
        for feature in features:
            if not (is_decoded(feature) or is_array(feature)) or has_channels_first(feature):
                raise UsageError(f"ChannelsFirst does not suit {quoted(feature.name)}, of the shape {feature.shape}.")
        _check_last_axis_is_known(features[0])
        return _EachColumn(row_type, list(map(_with_channels_first, features)), _move_channels)

    def _with_labels_like(self, features: list[Feature], row_type: RowType) -> list[Feature]:
        """Return some features, and the arrays among the labels that have the same positions and channels last."""
        if not features or has_channels_last(features[0]) is False:
            return features
        positions = features[0].shape[:-1]
        labels = [
            feature for feature in row_type.features.values() if is_array(feature) and not row_type.is_input(feature)
        ]
        return features + [label for label in labels if label.shape[:-1] == positions]


class ChannelsLast(Transform):
    """Move the channels from the first axis to the last, where Keras and the other transforms want them.

    Args:
        features: Default: the arrays that have their channels first.
    """

    def __init__(self, *, features: str | Sequence[str] | None = None) -> None:
        super().__init__(features)

    def _stage(self, row_type: RowType) -> Stage:
        arrays = [feature for feature in row_type.features.values() if is_array(feature) or is_decoded(feature)]
        features = self._named_features(row_type) or list(filter(has_channels_first, arrays))
        if not features:
            raise no_target(self, "array with its channels first")
        for feature in features:
            if feature not in arrays or len(feature.shape) < 2 or feature.shape[0] is None:
                raise UsageError(f"ChannelsLast does not suit {quoted(feature.name)}, of the shape {feature.shape}.")
        return _EachColumn(row_type, list(map(_with_channels_last, features)), _move_channels)


def _check_last_axis_is_known(feature: Feature) -> None:
    """Refuse an array whose last axis may as well hold slices or columns as channels."""
    if has_channels_last(feature) is None:
        name = feature.name
        raise UsageError(
            f"ChannelsFirst: the shape {feature.shape} of {quoted(name)} does not tell whether its last axis holds "
            "channels.",
            f"If it does, convert with {option('channel_axis', {name: -1})}. "
            f"For a volume or a grey image, use {option('channel_axis', {name: NO_CHANNELS})}.",
        )


def _with_channels_last(feature: Feature) -> Feature:
    channels, *positions = feature.shape
    return replace(feature, shape=(*positions, channels), channel_axis=len(positions))


def _with_channels_first(feature: Feature) -> Feature:
    if has_channels_last(feature) is False:
        return replace(feature, shape=(1, *feature.shape), channel_axis=0)
    *positions, channels = feature.shape
    return replace(feature, shape=(channels, *positions), channel_axis=0)


def _move_channels(column: Column, old: Feature, new: Feature) -> Column:
    has_channels = len(old.shape) == len(new.shape)
    last = len(new.shape) - 1
    source, destination = (last, 0) if new.channel_axis == 0 else (0, last)
    if column.lengths:
        rows = row_views(column, row_shapes(column, old))
        moved = column_of_rows(
            [np.moveaxis(row, source, destination) if has_channels else row[None] for row in rows], new
        )
        return replace(moved, valid=column.valid)
    if not has_channels:
        return replace(column, values=column.values[:, None])
    by_channel = np.moveaxis(column.values, source + 1, destination + 1)
    values = allocate(by_channel.shape, by_channel.dtype)
    values[...] = by_channel
    return replace(column, values=values)
