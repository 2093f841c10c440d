"""An array in a file that a library opens anew whenever its rows are read."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ...arrays.hdf5.files import reporting_hdf5_damage
from ...arrays.sliced import Opener, SlicedArray


@contextmanager
def reporting_library_failures(label: object) -> Iterator[None]:
    """Turn the errors that h5py, SciPy and Zarr raise for a damaged file into a `SourceError` that names the file."""
    with reporting_hdf5_damage(label):
        try:
            yield
        except IndexError as error:  # SciPy raises it for a header that ends too early.
            raise EOFError from error


class ReopenedArray(SlicedArray):
    """One array of a file. It holds a function that opens the file and no open file, so that it can be pickled."""

    def __init__(self, array: Any, opener: Opener, name: str, label: str, format: str) -> None:
        self.format = format
        super().__init__(array, opener, name, label)

    def reading(self) -> AbstractContextManager[Any]:
        return reporting_library_failures(self.label)
