"""`Viewport`: what a crop, a resize, another crop and any flips leave of each row, before any value is touched.

So those steps cost one pass over the values, and a row's image, mask and boxes can all be moved alike.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._integers import ceil_div
from .._native import AXIS


class Axis(NamedTuple):
    """How one axis of one row is made. These are also the fields of `AXIS`.

    The window from `low` to `high` of the `size` old pixels is stretched to `resized` pixels, of which `new_size` are
    kept from `offset` on. Wherever either step reaches outside, there are zeros.
    """

    size: int
    low: float
    high: float
    resized: int
    offset: int
    new_size: int
    is_flipped: bool

    @classmethod
    def whole(cls, size: int, new_size: int) -> "Axis":
        """Return an axis that is only resized."""
        return cls(size, 0, size, new_size, 0, new_size, is_flipped=False)

    @property
    def step(self) -> float:
        """How many old pixels a new one spans."""
        return (self.high - self.low) / self.resized

    @property
    def is_unchanged(self) -> bool:
        return self == Axis.whole(self.size, self.size)

    def mirrored(self) -> "Axis":
        """Return the axis that gives the same result from old pixels that lie in reverse order."""
        return self._replace(
            low=self.size - self.high,
            high=self.size - self.low,
            offset=self.resized - self.offset - self.new_size,
            is_flipped=not self.is_flipped,
        )

    def shrunk(self, factor: int) -> "Axis":
        """Return the same window of old pixels that are `factor` times as large. The last may be incomplete."""
        return self._replace(size=ceil_div(self.size, factor), low=self.low / factor, high=self.high / factor)


@dataclass(frozen=True)
class Viewport:
    """An `Axis` for each row and each of its leading axes. Sizes and positions are arrays of that shape too."""

    axes: np.ndarray
    #: Whether nothing has been cropped or resized yet.
    is_whole: bool = False

    @classmethod
    def of_whole(cls, sizes: np.ndarray) -> "Viewport":
        """Return the viewport that leaves rows of these sizes as they are."""
        axes = np.zeros(sizes.shape, AXIS)
        for field in ("size", "high", "resized", "new_size"):
            axes[field] = sizes
        return cls(axes, is_whole=True)

    @property
    def sizes(self) -> np.ndarray:
        """The sizes that the rows have afterwards."""
        return self.axes["new_size"]

    @property
    def is_resized(self) -> bool:
        return bool((self.axes["high"] - self.axes["low"] != self.axes["resized"]).any())

    def cropped(self, starts: np.ndarray, sizes: np.ndarray) -> "Viewport":
        """Return a part of what it shows. It must not have been cropped since it was first cropped or resized."""
        axes = self.axes.copy()
        starts = np.where(axes["is_flipped"], self.sizes - starts - sizes, starts)
        if self.is_whole:
            axes["low"] = starts
            axes["high"] = starts + sizes
            axes["resized"] = sizes
        else:
            axes["offset"] = starts
        axes["new_size"] = sizes
        return Viewport(axes)

    def resized(self, sizes: np.ndarray) -> "Viewport":
        """Return what it shows at other sizes. It may have been cropped once, and must not have been resized."""
        axes = self.axes.copy()
        axes["resized"] = sizes
        axes["new_size"] = sizes
        return Viewport(axes)

    def flipped(self, is_flipped: np.ndarray) -> "Viewport":
        axes = self.axes.copy()
        axes["is_flipped"] ^= is_flipped
        return Viewport(axes, self.is_whole)

    def on_another(self, sizes: np.ndarray, scale: float) -> "Viewport":
        """Return the same part of rows that show the same at other sizes. Its result is `scale` times as large.

        A viewport that only flips leaves those rows at their own sizes.
        """
        if self.is_whole:
            return Viewport.of_whole(sizes).flipped(self.axes["is_flipped"])
        axes = self.axes.copy()
        for field in ("low", "high"):
            axes[field] = axes[field] * sizes / np.maximum(axes["size"], 1)
        axes["size"] = sizes
        axes["offset"] = np.rint(axes["offset"] * scale)
        for field in ("resized", "new_size"):
            axes[field] = np.maximum(np.rint(axes[field] * scale), 1)
        return Viewport(axes)

    def with_whole_axes(self, sizes: np.ndarray) -> "Viewport":
        """Return the viewport with further axes of these sizes, which stay as they are."""
        return Viewport(np.concatenate([self.axes, Viewport.of_whole(sizes).axes], axis=1))

    def take(self, rows: np.ndarray | slice) -> "Viewport":
        return Viewport(self.axes[rows], self.is_whole)

    def of_each_row(self) -> list[list[Axis]]:
        return [[Axis._make(fields) for fields in row] for row in self.axes.tolist()]


def one_row(axes: list[Axis]) -> Viewport:
    """Return the viewport of a single row."""
    return Viewport(np.array([[tuple(axis) for axis in axes]], AXIS))
