"""The names that people give to the folders and files of a row's parts, such as images/, masks/ and 1_mask.png."""

import re
from collections.abc import Collection

_MASK_WORDS = (
    r"masks?|labels?|seg(s|mentations?)?(_?(class|maps?|masks?))?|ann(s|otations?)?|gts?|ground_?truths?|trimaps?"
)
_OTHER_WORDS = (
    r"(jpeg)?images?|imgs?|photos?|frames?|inputs?|outputs?|targets?|clean|noisy|blur(red|ry)?|sharp|[hl][rq]|rgb"
    r"|volumes?|vols?|scans?|depths?|left|right|[xy]"
)
_MASK_NAME = re.compile(rf"(.*[-_. ])?({_MASK_WORDS})(\.\w+)?", re.IGNORECASE)
_PART_NAME = re.compile(rf"(.*[-_. ])?({_OTHER_WORDS})", re.IGNORECASE)
_MASK_SUFFIX = re.compile(rf"[-_. ](?P<word>{_MASK_WORDS})$", re.IGNORECASE)


def is_mask_name(name: str) -> bool:
    """Whether a folder's name, or an ending such as "mask.png", is one that masks have."""
    return bool(_MASK_NAME.fullmatch(name))


def is_part_name(name: str) -> bool:
    """Whether a folder's name is more often that of a row's part than that of a class."""
    return bool(_PART_NAME.fullmatch(name))


def are_image_and_mask(names: Collection[str]) -> bool:
    """Whether some folders are named for images and for their masks. Those of mask/ and no_mask/ are classes."""
    return any(map(is_mask_name, names)) and any(map(is_part_name, names))


def split_mask_suffix(stem: str) -> tuple[str, str]:
    """Return "1" and "mask" for "1_mask". A stem without such a suffix has an empty one."""
    suffix = _MASK_SUFFIX.search(stem)
    return (stem[: suffix.start()], suffix["word"]) if suffix else (stem, "")
