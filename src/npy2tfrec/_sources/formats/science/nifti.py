"""NIfTI files, as nibabel reads them. A file is one sample, and is read whole."""

from contextlib import ExitStack

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from ...._errors import SourceError, require
from ...._storage import Location
from ...._storage.seekable import SeekableFile
from ...streams import decompressed, reporting_damage


def read_nifti(file: Location) -> np.ndarray:
    """Return a file's voxels. They have their stored dtype, unless the header scales them. Colours are a last axis."""
    nibabel = require("nibabel", "science", "Reading NIfTI files")
    with SeekableFile(file) as raw, ExitStack() as closers, reporting_damage(file):
        data = decompressed(file, raw, closers).read()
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
