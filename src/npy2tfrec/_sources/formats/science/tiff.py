"""TIFF files that are no ordinary photos, as tifffile reads them. A file is one sample, and is read whole."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from typing import Any

import numpy as np

from ...._errors import Npy2TfrecError, SourceError, require
from ...._storage import Location
from ...._storage.seekable import SeekableFile

# These are the colours of RGB, CMYK, YCbCr and CIELAB, by their photometric interpretation. The others have one.
_COLOURS = {2: 3, 5: 4, 6: 3, 8: 3}
_KINDS_OF_ALPHA = ((1,), (2,))
_UNSIGNED_SAMPLES = 1


def is_array(file: Location, *, pages_count: bool) -> bool:
    """Whether a TIFF has more than an image can hold. Without tifffile, or if it is damaged, it counts as an image."""
    with suppress(Npy2TfrecError), _opened(file) as tiff:
        series = tiff.series[0]
        page = series.keyframe
        has_alpha = tuple(page.extrasamples) in _KINDS_OF_ALPHA
        has_more_bands = page.samplesperpixel > _COLOURS.get(page.photometric, 1) + has_alpha
        most_bits = 16 if page.samplesperpixel == 1 else 8
        has_other_numbers = page.sampleformat != _UNSIGNED_SAMPLES or np.max(page.bitspersample) > most_bits
        is_stack = series.size > page.size or len(_like_the_first(tiff)) > 1
        has_pages = pages_count and is_stack and not _has_other_arrays(tiff)
        return bool(has_more_bands or has_other_numbers or has_pages)
    return False


def read_tiff(file: Location) -> np.ndarray:
    """Return the array that `tifffile.imread` gives, but with all the pages of a stack that was written one by one."""
    with _opened(file) as tiff:
        _check_is_whole(tiff)
        alike = _like_the_first(tiff)
        page = alike[0].keyframe
        if page.compression not in _tifffile().TIFF.DECOMPRESSORS:
            require("imagecodecs", "science", f"The compression of {file}")
        if _has_other_arrays(tiff):
            raise SourceError(f"{file} holds arrays of several shapes or types.", "Save each to a file of its own.")
        arrays = [series.asarray(maxworkers=1) for series in alike]
    return np.stack(arrays) if len(arrays) > 1 else arrays[0]


def _like_the_first(tiff: Any) -> list[Any]:
    """Return the series of pages that have the shape and the type of the first. Smaller ones are previews."""
    first = tiff.series[0]
    return [series for series in tiff.series if (series.shape, series.dtype) == (first.shape, first.dtype)]


def _has_other_arrays(tiff: Any) -> bool:
    """Whether some pages are unlike the first, and are too large to be previews."""
    first = tiff.series[0]
    others = [series for series in tiff.series if (series.shape, series.dtype) != (first.shape, first.dtype)]
    return any(series.keyframe.size >= first.keyframe.size for series in others)


def _check_is_whole(tiff: Any) -> None:
    """Refuse a file whose last page points to a further one. For that, tifffile only logs a line."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    if tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize):
        raise EOFError("some of its pages are missing")


def _tifffile() -> Any:
    return require("tifffile", "science", "Reading TIFF files as arrays")


@contextmanager
def _opened(file: Location) -> Iterator[Any]:
    """Yield the file as tifffile opens it. Whatever tifffile raises inside the block becomes a `SourceError`."""
    tifffile = _tifffile()
    try:
        with BufferedReader(SeekableFile(file)) as stream, tifffile.TiffFile(stream, name=file.name) as tiff:
            yield tiff
    except Npy2TfrecError:
        raise
    except Exception as error:
        raise SourceError(f"{file} cannot be read as a TIFF: {str(error).rstrip('.')}.") from None
