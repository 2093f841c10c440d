"""The names that people give to the folders and files of a row's parts, such as images/, masks/ and 1_mask.png."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

_MASK_WORDS = (
    r"masks?|labels?|seg(s|mentations?)?(_?(class|maps?|masks?))?|ann(s|ots?|otations?)?|gts?|ground[-_ ]?truths?"
    r"|trimaps?"
)
_OTHER_WORDS = (
    r"(jpeg)?images?|imgs?|photos?|frames?|inputs?|outputs?|targets?|clean|noisy|blur(red|ry)?|sharp|[hl][rq]|rgb"
    r"|volumes?|vols?|scans?|depths?|left|right|[xy]"
)
_MASK_NAME = re.compile(rf"(.*[-_. ])?({_MASK_WORDS})(\.\w+)?", re.IGNORECASE)
_PART_NAME = re.compile(rf"(.*[-_. ])?({_OTHER_WORDS})", re.IGNORECASE)
_MASK_SUFFIX = re.compile(rf"[-_. ](?P<word>{_MASK_WORDS})$", re.IGNORECASE)

# Each of these finds a word that, in the name of a folder, tells a row's part. A single "mask" is often a class.
_PART_WORDS = [
    re.compile(rf"(?<![a-z])({words})(?![a-z])")
    for words in (r"masks|labels?|[a-z]*annot(ations?|s)?|gts?|ground_?truths?|segmentations?", "images|imgs", "hr")
]
_MASK_WORD = re.compile(r"(?<![a-z])(masks?|labels?|gt|seg(mentation)?)(?![a-z])")
_CAMEL_CASE_OR_SPACE = re.compile(r"(?<=[a-z])(?=[A-Z])|[- ]")
# A part has about as many files as the others have. A class among many has far fewer.
_MOST_PARTS = 5


def is_mask_name(name: str) -> bool:
    """Whether a folder's name, or an ending such as "mask.png", is one that masks have."""
    return bool(_MASK_NAME.fullmatch(name))


def is_part_name(name: str) -> bool:
    """Whether a folder's name is more often that of a row's part than that of a class."""
    return bool(_PART_NAME.fullmatch(name))


def are_image_and_mask(names: Collection[str]) -> bool:
    """Whether some folders are named for images and for their masks. Those of mask/ and no_mask/ are classes."""
    return any(map(is_mask_name, names)) and any(map(is_part_name, names))


def look_like_parts(paths: Sequence[Sequence[str]]) -> bool:
    """Whether names single out a good share of some files as parts of rows, as gtFine/ or 7_mask.png does.

    Each path is the names on the way to a file.
    """
    files_in = Counter(_in_words("/".join(path[:-1])) for path in paths)
    counts = [sum(files for folder, files in files_in.items() if words.search(folder)) for words in _PART_WORDS]
    masks_in = Counter(_in_words("/".join(path[:-1])) for path in paths if _MASK_WORD.search(_in_words(path[-1])))
    counts.append(sum(masks for folder, masks in masks_in.items() if masks < files_in[folder]))
    return any(min(count, len(paths) - count) * _MOST_PARTS >= len(paths) for count in counts)


def _in_words(name: str) -> str:
    return _CAMEL_CASE_OR_SPACE.sub("_", name).lower()


def split_mask_suffix(stem: str) -> tuple[str, str]:
    """Return "1" and "mask" for "1_mask". A stem without such a suffix has an empty one."""
    suffix = _MASK_SUFFIX.search(stem)
    return (stem[: suffix.start()], suffix["word"]) if suffix else (stem, "")
