"""Telling plain HDF5 from the formats that are built on it, whatever the file is called."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from ...._options.convert import Options
from ...._storage import Entry
from ...arrays.hdf5.files import find_datasets, open_hdf5_item, reporting_hdf5_damage
from ...registry import FORMATS
from ...source import SizedSource
from ..arrays.hdf5.source import open_hdf5
from .matlab import open_matlab
from .netcdf import open_netcdf

_HEAD_BYTES = 8
# A file with a dataset for each sample has too many to look at them all.
_DATASETS_LOOKED_AT = 1000


def open_any_hdf5(entry: Entry, name: str, options: Options) -> SizedSource:
    """Open an HDF5 file as MATLAB or NetCDF if it is one of those, and otherwise as it is."""
    # Releases before 2.0 read all of them as plain HDF5, and appended rows must mean the same as theirs.
    if options.earlier and options.earlier.has_packed_hdf5:
        return open_hdf5(entry, name, options)
    return _opener_for(entry)(entry, name, options)


def is_plain_hdf5(entry: Entry) -> bool:
    return _opener_for(entry) is open_hdf5


def _opener_for(entry: Entry) -> Callable[[Entry, str, Options], SizedSource]:
    with entry.location.reader() as reader:
        head = reader.view(0, _HEAD_BYTES).tobytes()
    if head.startswith(FORMATS["matlab"].magic):
        return open_matlab
    if head.startswith(FORMATS["netcdf"].magic):
        return open_netcdf
    with reporting_hdf5_damage(entry.location), open_hdf5_item(entry.location) as root:
        return open_netcdf if _is_netcdf(root) else open_hdf5


def _is_netcdf(root: Any) -> bool:
    if "_NCProperties" in root.attrs or "_nc3_strict" in root.attrs:
        return True
    # Files from before NetCDF 4.4.1 are marked only on their dimensions.
    links = islice(find_datasets(root), _DATASETS_LOOKED_AT)
    return any(_is_netcdf_dimension(link.dataset) for link in links if not link.refusal)


def _is_netcdf_dimension(dataset: Any) -> bool:
    attributes = dataset.attrs
    return "_Netcdf4Dimid" in attributes or "netCDF dimension" in str(attributes.get("NAME", ""))
