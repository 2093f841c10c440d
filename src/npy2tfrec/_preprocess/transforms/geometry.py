"""The transforms that move pixels: resizing, crops and flips. Each only says what it does to a `Viewport`."""

import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..._geometry.viewport import Viewport
from ..._integers import arange
from ..._options.checks import checked, whole_number
from .transform import Transform

#: Takes a count, and gives each row so many random numbers from 0 up to 1.
Random = Callable[[int], np.ndarray]
Size = int | Sequence[int]
Names = str | Sequence[str] | None

_ATTEMPTS = 10


def _one_or_more(least: int) -> Callable[[Any], int | tuple[int, ...]]:
    """Return a parser of one whole number, or of one for each axis."""
    parse_number = whole_number(least)

    def parse(value: Any) -> int | tuple[int, ...]:
        if not isinstance(value, Iterable) or isinstance(value, str):
            return parse_number(value)
        sizes = tuple(map(parse_number, value))
        if not sizes:
            raise ValueError("give a number, or one for each axis")
        return sizes

    return parse


def _parse_range(value: Any) -> tuple[float, float]:
    bounds = tuple(value) if isinstance(value, Iterable) else ()
    are_numbers = len(bounds) == 2 and all(isinstance(bound, numbers.Real) for bound in bounds)
    if not are_numbers or not 0 < bounds[0] <= bounds[1] < math.inf:
        raise ValueError("give the least and the greatest value, above 0")
    return float(bounds[0]), float(bounds[1])


def _parse_probability(value: Any) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError("give a number from 0 to 1")
    return float(value)


class Geometric(Transform, ABC):
    """A transform that moves the pixels of a row's pictures or arrays, and its masks and boxes with them."""

    #: What it does to a viewport, in order: "c" for a crop, and "r" for a resize.
    _steps = ""

    @property
    def _axes(self) -> int | None:
        """How many leading axes it applies to, or None for all that are not channels."""
        return None

    @property
    def _sizes(self) -> tuple[int, ...]:
        """The sizes that it names."""
        return ()

    @abstractmethod
    def _move(self, viewport: Viewport, random: Random) -> Viewport:
        """Return a viewport after this transform."""


class _Sized(Geometric):
    """A transform to one size, or to one for each leading axis."""

    def __init__(self, size: Size, *, features: Names = None) -> None:
        self.size = checked("size", size, _one_or_more(1))
        super().__init__(features)

    @property
    def _axes(self) -> int | None:
        return len(self.size) if isinstance(self.size, tuple) else None

    @property
    def _sizes(self) -> tuple[int, ...]:
        return self.size if isinstance(self.size, tuple) else (self.size,)

    def _size_of_each_row(self, viewport: Viewport) -> np.ndarray:
        return np.full(viewport.sizes.shape, self.size, np.int64)


class Resize(_Sized):
    """Resize by bilinear resampling with antialiasing. A mask keeps its classes.

    Args:
        size: The new (height, width), or a size for each leading axis. One number is the length of the shorter side,
            and the proportions are kept.
        features: The features to resize. Default: the images with their masks and boxes, or else the arrays.
    """

    _steps = "r"

    def _move(self, viewport: Viewport, random: Random) -> Viewport:
        if isinstance(self.size, tuple):
            return viewport.resized(self._size_of_each_row(viewport))
        sizes = np.maximum(viewport.sizes, 1)
        return viewport.resized(self.size * sizes // sizes.min(axis=1, keepdims=True))


class CenterCrop(_Sized):
    """Take the middle. An input that is too small is padded with zeros on both sides.

    Args:
        size: The (height, width), or a size for each leading axis. One number holds for every axis but the channels.
        features: The features to crop. Default: the images with their masks and boxes, or else the sounds or arrays.
    """

    _steps = "c"

    def _move(self, viewport: Viewport, random: Random) -> Viewport:
        sizes = self._size_of_each_row(viewport)
        spare = viewport.sizes - sizes
        starts = np.where(spare >= 0, np.rint(spare / 2), np.trunc(spare / 2))
        return viewport.cropped(starts.astype(np.int64), sizes)


class RandomCrop(_Sized):
    """Take a part at a random place. An input that is too small is padded with zeros at its end.

    Args:
        size: The (height, width), or a size for each leading axis. One number holds for every axis but the channels.
        padding: First add so many zeros on every side.
        features: The features to crop. Default: the images with their masks and boxes, or else the sounds or arrays.
    """

    _steps = "c"

    def __init__(self, size: Size, padding: int | None = None, *, features: Names = None) -> None:
        super().__init__(size, features=features)
        self.padding = None if padding is None else checked("padding", padding, whole_number(0))

    def _move(self, viewport: Viewport, random: Random) -> Viewport:
        sizes = self._size_of_each_row(viewport)
        padding = self.padding or 0
        places = np.maximum(viewport.sizes + 2 * padding - sizes, 0) + 1
        starts = (random(sizes.shape[1]) * places).astype(np.int64) - padding
        return viewport.cropped(starts, sizes)


class RandomResizedCrop(_Sized):
    """Take a part of a picture that has a random area and random proportions, and resize it.

    Args:
        size: The new (height, width). One number gives a square.
        scale: The least and the greatest share of the area that the part has.
        ratio: The least and the greatest ratio of its width to its height.
        features: The features to crop. Default: the images with their masks and boxes, or else the arrays.
    """

    _steps = "cr"

    def __init__(
        self,
        size: Size,
        scale: Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        *,
        features: Names = None,
    ) -> None:
        super().__init__(size, features=features)
        checked("size", size, self._check_has_two_axes)
        self.scale = checked("scale", scale, _parse_range)
        self.ratio = checked("ratio", ratio, _parse_range)

    def _check_has_two_axes(self, size: Size) -> None:
        if isinstance(self.size, tuple) and len(self.size) != 2:
            raise ValueError("give one number, or (height, width)")

    @property
    def _axes(self) -> int:
        return 2

    def _move(self, viewport: Viewport, random: Random) -> Viewport:
        whole = np.maximum(viewport.sizes, 1)
        of_areas, of_ratios, of_places = np.split(random(2 * _ATTEMPTS + 2), [_ATTEMPTS, 2 * _ATTEMPTS], axis=1)
        areas = whole.prod(axis=1, keepdims=True) * np.interp(of_areas, (0, 1), self.scale)
        ratios = np.exp(np.interp(of_ratios, (0, 1), np.log(self.ratio)))
        attempts = np.rint(np.sqrt(np.stack([areas / ratios, areas * ratios], axis=-1))).astype(np.int64)
        fits = ((attempts > 0) & (attempts <= whole[:, None])).all(axis=-1)
        has_fit = fits.any(axis=1, keepdims=True)

        # The first attempt that fits counts. If none does, the largest part in the middle that has such a ratio does.
        first_fit = attempts[arange(len(whole)), fits.argmax(axis=1)]
        sizes = np.where(has_fit, first_fit, self._largest_part(whole))
        spare = whole - sizes
        starts = np.where(has_fit, (of_places * (spare + 1)).astype(np.int64), spare // 2)
        return viewport.cropped(starts, sizes).resized(self._size_of_each_row(viewport))

    def _largest_part(self, whole: np.ndarray) -> np.ndarray:
        heights, widths = whole.T
        least_ratio, greatest_ratio = self.ratio
        limits = np.rint(np.stack([widths / least_ratio, heights * greatest_ratio], axis=-1)).astype(np.int64)
        return np.clip(limits, 1, whole)


class RandomFlip(Geometric):
    """Mirror some rows, from left to right unless another axis is named.

    Args:
        p: The probability of a flip.
        axis: 0 is the height, and 1 the width. Each of several axes is flipped or not by itself.
        features: The features to flip. Default: the images with their masks and boxes, or else the arrays.
    """

    def __init__(self, p: float = 0.5, axis: int | Sequence[int] = 1, *, features: Names = None) -> None:
        self.p = checked("p", p, _parse_probability)
        self.axis = checked("axis", axis, _one_or_more(0))
        super().__init__(features)

    @property
    def _axes(self) -> int:
        return int(np.max(self.axis)) + 1

    def _move(self, viewport: Viewport, random: Random) -> Viewport:
        axes = viewport.sizes.shape[1]
        may_flip = np.isin(arange(axes), self.axis)
        return viewport.flipped((random(axes) < self.p) & may_flip)
