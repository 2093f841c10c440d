"""Laying the array of one file on that of its row's first file, the *leader*, as a mask lies on its scan."""

from itertools import product
from typing import NamedTuple

import numpy as np

from ..._errors import SourceError
from ..._options.allow import Check
from ..._storage import Location
from ..discovery.file_formats import sample_format
from .arrays.npy_header import read_header
from .science.nifti import SPATIAL_AXES, Grid, read_grid, turned_like

# An axis of up to this length, at either end of a shape, may hold channels.
_MOST_CHANNELS = 16
# An array with a side this short holds points or boxes, and is no picture.
_MOST_COORDINATES = 4
# Sizes that are nearer than this are a mistake, and no other resolution.
_LEAST_SCALE = 1.25
_HINT = f"Check the pair. If it is right, use {Check.MASK_FIT.override}."

Sizes = tuple[int, ...]


class FollowingFile(NamedTuple):
    """A file of one array, and its leader. `must_fit` says whether it is a mask that is refused if it does not fit."""

    file: Location
    leader: Location
    must_fit: bool

    def laid_on_leader(self, array: np.ndarray) -> np.ndarray:
        """Return the file's array with its axes running as the leader's do. Only the leader's header is read."""
        leader_grid = _grid_of(self.leader)
        if leader_grid is None:
            return array
        if leader_grid.affine is not None and sample_format(self.file.name) == "nifti":
            array = self._turned(array, leader_grid)
            positions = (*array.shape, 1, 1)[:SPATIAL_AXES]  # A file of one slice may lack its last axis.
            fits = _are_in_proportion(positions, leader_grid.shape[:SPATIAL_AXES])
        else:
            fits = _may_cover(array.shape, leader_grid.shape)
        if self.must_fit and not fits:
            raise SourceError(
                f"The mask {self.file} has the shape {array.shape}, and {self.leader} has {leader_grid.shape}.", _HINT
            )
        return array

    def _turned(self, voxels: np.ndarray, leader_grid: Grid) -> np.ndarray:
        turned = turned_like(voxels, read_grid(self.file), leader_grid)
        if turned is None and self.must_fit:
            raise SourceError(f"The mask {self.file} has another orientation and place than {self.leader}.", _HINT)
        return voxels if turned is None else turned


def _grid_of(file: Location) -> Grid | None:
    """Return what the header of an NPY or NIfTI file says of its array. Other formats give None."""
    format = sample_format(file.name)
    if format == "nifti":
        return read_grid(file)
    if format != "npy":
        return None
    with file.reader() as reader:
        return Grid(read_header(str(file), reader.size_bytes, reader.view).shape, affine=None)


def _may_cover(mask: Sizes, leader: Sizes) -> bool:
    """Whether a mask has its leader's positions, perhaps at another scale. What is no picture has no need to."""
    if not _is_picture(mask) or not _is_picture(leader):
        return True
    # Two matrices that share an axis may be signals, each with its own length or its own channels.
    if len(mask) == len(leader) == 2 and (mask[0] == leader[0] or mask[1] == leader[1]):
        return True
    readings = product(_positions(mask), _positions(leader))
    return any(_is_within(*pair) or _is_within(*pair[::-1]) or _are_in_proportion(*pair) for pair in readings)


def _is_picture(shape: Sizes) -> bool:
    return 0 not in shape and sum(size > _MOST_COORDINATES for size in shape) >= 2


def _is_within(inner: Sizes, outer: Sizes) -> bool:
    """Whether some consecutive axes of one shape are the other, as a video's frames have the shape of its mask."""
    return any(outer[start : start + len(inner)] == inner for start in range(len(outer)))


def _positions(shape: Sizes) -> list[Sizes]:
    """Return a shape, and what is left of it without each axis that may hold channels."""
    readings = [shape]
    if len(shape) > 2 and shape[0] <= _MOST_CHANNELS:
        readings.append(shape[1:])
    if len(shape) > 2 and shape[-1] <= _MOST_CHANNELS:
        readings.append(shape[:-1])
    return readings


def _are_in_proportion(first: Sizes, second: Sizes) -> bool:
    """Whether one scale turns the smaller sizes into the larger, to within a pixel of the smaller."""
    if len(first) != len(second):
        return False
    smaller, larger = sorted((first, second), key=max)
    scale = max(larger) / max(1, *smaller)
    if scale < _LEAST_SCALE:
        return first == second
    return all(abs(small * scale - large) < scale for small, large in zip(smaller, larger, strict=True))
