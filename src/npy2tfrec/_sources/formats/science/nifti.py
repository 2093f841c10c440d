"""NIfTI files, as nibabel reads them. A file is one sample, and is read whole."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ...._errors import SourceError, require
from ...._storage import Location
from ...._storage.seekable import SeekableFile
from ...streams import decompressed, reporting_damage

# This is the size of a NIfTI-2 header, which is the longer kind.
_HEADER_BYTES = 540
SPATIAL_AXES = 3


class Grid(NamedTuple):
    """The shape of a file's array, and the matrix that places its voxels in the world, if it has one."""

    shape: tuple[int, ...]
    affine: np.ndarray | None
    #: Whether each voxel has colours, which are read as one more axis.
    has_colours: bool = False


def read_nifti(file: Location) -> np.ndarray:
    """Return a file's voxels. They have their stored dtype, unless the header scales them. Colours are a last axis."""
    nibabel = _nibabel()
    data = _content_of(file)
    # A CIFTI file is a NIfTI-2 file too, so it is tried first.
    kinds = (nibabel.Nifti1Image, nibabel.Cifti2Image, nibabel.Nifti2Image)
    kind = next((kind for kind in kinds if kind.header_class.may_contain_header(data)), None)
    if kind is None:
        raise SourceError(f"{file} is not a NIfTI file: it does not start as one.", "Get a whole copy of the file.")
    try:
        voxels = np.asarray(kind.from_bytes(data).dataobj)
    except Exception as error:  # The errors of nibabel have no base class of their own.
        cause = str(error).partition("\n")[0].strip(". ")
        raise SourceError(f"{file} is damaged or cut short: {cause}.", "Get a whole copy of the file.") from None
    return structured_to_unstructured(voxels) if voxels.dtype.names else voxels


def read_grid(file: Location) -> Grid | None:
    """Return what a file's header says, or None if it has none that can be read. `read_nifti` reports such a file."""
    nibabel = _nibabel()
    data = _content_of(file, _HEADER_BYTES)
    kind = next((kind for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header) if kind.may_contain_header(data)), None)
    if kind is None:
        return None
    try:
        header = kind(data[: kind.sizeof_hdr], check=False)
        shape = header.get_data_shape()
        affine = header.get_best_affine()
        has_colours = bool(header.get_data_dtype().names)
    except Exception:  # The errors of nibabel have no base class of their own.
        return None
    is_placed = len(shape) >= SPATIAL_AXES and (header["qform_code"] or header["sform_code"])
    return Grid(
        shape, affine if is_placed and np.isfinite(affine).all() and np.linalg.det(affine) else None, has_colours
    )


def is_one_volume(file: Location) -> bool:
    """Whether a file's voxels have three axes of space and one number each, and so no axis of channels."""
    grid = read_grid(file)
    return grid is not None and len(grid.shape) == SPATIAL_AXES and not grid.has_colours


def turned_like(voxels: np.ndarray, grid: Grid | None, other: Grid) -> np.ndarray | None:
    """Return voxels with their axes swapped and flipped as another file's are, or None if they then lie elsewhere."""
    if grid is None or grid.affine is None or other.affine is None:
        return voxels
    orientations = _nibabel().orientations
    own_axes = orientations.io_orientation(grid.affine)
    other_axes = orientations.io_orientation(other.affine)
    if np.array_equal(own_axes, other_axes):
        return voxels
    turn = orientations.ornt_transform(own_axes, other_axes)
    turned_affine = grid.affine @ orientations.inv_ornt_aff(turn, grid.shape[:SPATIAL_AXES])
    if _have_same_corners(turned_affine, other.affine, other.shape):
        return orientations.apply_orientation(voxels, turn)
    # Programs often save a mask voxel for voxel, with a matrix that has no origin, such as np.eye(4).
    have_origins = all(affine[:SPATIAL_AXES, -1].any() for affine in (grid.affine, other.affine))
    return None if have_origins else voxels


def _have_same_corners(first: np.ndarray, second: np.ndarray, shape: tuple[int, ...]) -> bool:
    """Whether two affines put the first voxel of a grid, and the end of each axis, within half a voxel."""
    corners = np.eye(SPATIAL_AXES + 1)
    corners[:SPATIAL_AXES] *= np.array(shape[:SPATIAL_AXES])[:, None]
    corners[-1] = 1
    return bool(np.abs(np.linalg.solve(second, first @ corners) - corners).max() < 0.5)


def _nibabel() -> Any:
    return require("nibabel", "science", "Reading NIfTI files")


def _content_of(file: Location, size_bytes: int | None = None) -> bytes:
    with SeekableFile(file) as raw, ExitStack() as closers, reporting_damage(file):
        content = decompressed(file, raw, closers)
        return content.read() if size_bytes is None else content.read(size_bytes)
