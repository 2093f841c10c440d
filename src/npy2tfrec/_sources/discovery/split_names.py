"""File and folder names that say which split their rows belong to, such as TrainData or test-00000-of-00002."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_SPLITS = "training|train|validation|valid|val|testing|test|dev|eval"
# This matches a whole word such as train, testset or valdata. The x or y of Xtrain and trainy names a feature.
_SPLIT_WORD = re.compile(rf"(?<![a-z])(?P<before>[xy])?(?P<split>{_SPLITS})(?:set|data|(?P<after>[xy]))?(?![a-z])")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


class SplitName(NamedTuple):
    """A name taken apart, in lower case: Test_Images is the split "test" and the rest "images"."""

    split: str
    rest: str


def split_in(name: str) -> SplitName | None:
    """Return the split in a file's or folder's name, if it has just one such word."""
    name = _CAMEL_CASE.sub("_", name).lower()
    words = list(_SPLIT_WORD.finditer(name))
    if len(words) != 1:
        return None
    word = words[0]
    others = [name[: word.start()], word["before"], word["after"], name[word.end() :]]
    stripped = [text.strip("_-. ") for text in others if text]
    return SplitName(word["split"].removesuffix("ing"), "_".join(filter(None, stripped)))


def split_of_name(name: str) -> str | None:
    named = split_in(name)
    return named.split if named else None


def _splits_in_path(path: str) -> list[str]:
    """Return the splits that the names in a path are named for, the outermost first."""
    return list(filter(None, map(split_of_name, path.split("/"))))


def innermost_split(path: str) -> str | None:
    """Return the split of the last file or folder name in a path that names a split, or None."""
    splits = _splits_in_path(path)
    return splits[-1] if splits else None


def splits_of(paths: Iterable[str]) -> list[str | None]:
    """Return the split that each path is named for, or None. The outermost name that tells them apart counts."""
    splits_by_path = list(map(_splits_in_path, paths))
    # A word that all paths share, as in test_run/train.csv, tells nothing.
    while all(splits_by_path) and len({splits[0] for splits in splits_by_path}) == 1:
        splits_by_path = [splits[1:] for splits in splits_by_path]
    return [splits[0] if splits else None for splits in splits_by_path]
