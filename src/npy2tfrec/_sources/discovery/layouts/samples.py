"""The layout of arrays that are a row each, in a folder for each class or all in one.

A NIfTI file is always one sample. NPY, NPZ and MATLAB files may as well be parts of one array, so they are read in this
layout only with `format="samples"`, and `opening/sample_folders.py` says when that is meant. TIFF files are images
until their opener finds otherwise.
"""

import re
from collections import Counter
from functools import partial

from ...._storage import Entry
from ...._wording import named_sources, option
from ..by_id import ID
from ..file_formats import parse_file_name, sample_format
from ..paths import names_below
from .layout import Folder, Reading, extension_of, is_media
from .part_names import are_image_and_mask, is_mask_name

_FEW_NOTES = 3
_FILES_OF_A_SUBJECT = 8
_ENDINGS_OF_NOTES = (".txt", ".json")


def samples(folder: Folder) -> Reading | None:
    arrays = array_samples(folder)
    if not arrays:
        return None
    ((commonest, _),) = Counter(sample_format(entry.location.name) for entry in arrays).most_common(1)
    files = [entry for entry in arrays if sample_format(entry.location.name) == commonest]
    # The Medical Segmentation Decathlon calls its folders imagesTr and labelsTr.
    folder_names = {re.sub("T[rs]$", "", name) for entry in files for name in names_below(entry, folder.root)[:-1]}
    are_some_masks = len(set(map(_is_named_as_mask, files))) > 1
    is_doubtful = are_image_and_mask(folder_names) or are_some_masks or _are_subjects(files, folder)
    return Reading(
        formats=["samples"],
        description="a row of each file, whose folder is its class",
        accounts_for=set(files),
        files=partial(folder.file_set, "samples", dict.fromkeys(files, "data")),
        may_pass_over=_are_notes,
        how_to_choose=_how_to_choose if is_doubtful else None,
        is_doubtful=is_doubtful,
    )


def array_samples(folder: Folder) -> list[Entry]:
    """Return the files of arrays that are known to be one sample each."""
    formats = ("nifti", "npy", "npz", "matlab", "tiff") if folder.options.format == "samples" else ("nifti",)
    return [entry for entry in folder.entries if sample_format(entry.location.name) in formats]


def _is_named_as_mask(entry: Entry) -> bool:
    return any(map(is_mask_name, re.findall("[A-Za-z]+", parse_file_name(entry.location.name).stem)))


def _are_subjects(files: list[Entry], folder: Folder) -> bool:
    """Whether the folders look like numbered subjects with a few files each, such as sub-01/, rather than classes."""
    folders = {"/".join(names_below(entry, folder.root)[:-1]) for entry in files}
    are_numbered = all(any(map(str.isdigit, path)) for path in folders)
    return len(folders) > 1 and are_numbered and len(files) <= len(folders) * max(len(folders), _FILES_OF_A_SUBJECT)


def _are_notes(others: list[Entry]) -> bool:
    return len(others) <= _FEW_NOTES and all(
        is_media(entry) or extension_of(entry) in _ENDINGS_OF_NOTES for entry in others
    )


def _how_to_choose() -> str:
    patterns = named_sources({"image": f"{ID}/t1.nii.gz", "mask": f"{ID}/seg.nii.gz"})
    return f"{option('format', 'samples')}. For a row of several files, give a pattern for each, as in {patterns}"
