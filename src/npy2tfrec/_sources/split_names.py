"""File and folder names that say which split their rows belong to, such as TrainData or test-00000-of-00002."""

import re
from collections.abc import Iterable

_SPLITS = "training|train|validation|valid|val|testing|test|dev|eval"
_WORD = re.compile(rf"(?<![a-z])([xy])?({_SPLITS})(?:set|data|([xy]))?(?![a-z])")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")


def split_in(name: str) -> tuple[str, str] | None:
    """The split and the rest of the name, in lower case, if the name has just one such word."""
    name = _CAMEL_CASE.sub("_", name).lower()
    if len(found := list(_WORD.finditer(name))) != 1:
        return None
    word = found[0]
    rest = (name[: word.start()], word[1], word[3], name[word.end() :])
    return word[2].removesuffix("ing"), "_".join(filter(None, (text and text.strip("_-. ") for text in rest)))


def splits_of(paths: Iterable[str]) -> list[str | None]:
    """The split that each path is named for, or None. The outermost name counts."""
    found = [[split[0] for name in path.split("/") if (split := split_in(name))] for path in paths]
    # A word that all paths share, as in test_run/train.csv, tells nothing.
    while all(found) and len({words[0] for words in found}) == 1:
        found = [words[1:] for words in found]
    return [words[0] if words else None for words in found]


def merged_splits_note(paths: list[str], fix: str) -> list[str]:
    """For files that become one split, although some are named for one that is held out from training."""
    named = [path for path, split in zip(paths, splits_of(paths), strict=True) if split not in (None, "train")]
    return (
        [f"{named[0]} is named for a split of its own, but its rows were merged with the others. {fix}"]
        if named
        else []
    )
