"""File and folder names that say which split their rows belong to, such as TrainData or test-00000-of-00002."""

import re
from collections.abc import Iterable, Sequence

from ..._errors import UsageError, listed, option, quoted
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options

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


def declared_splits(paths: Sequence[str], files: Sequence[object], options: Options) -> list[str]:
    """Return the split that each path is named for, or nothing if the paths hold no rows out.

    `files` are what to call the paths in a message.
    """
    splits = splits_of(paths)
    if options.merges_splits or set(splits) <= {None, "train"}:
        return []
    unnamed = [file for file, split in zip(files, splits, strict=True) if split is None]
    if unnamed:
        held_out = next(number for number, split in enumerate(splits) if split not in (None, "train"))
        raise UsageError(
            f"{files[held_out]} is named for the split {quoted(splits[held_out])}, "
            f"and no split is in the name of {listed(unnamed)}.",
            f"Rename or leave out some files, or ignore the names with {Check.DECLARED_SPLITS.override}, "
            f"as `convert` does with {option('split', 'train')}.",
        )
    return list(map(str, splits))


def splits_note(splits: Iterable[str], where: object) -> Note:
    return Note(f"Took the splits {listed(dict.fromkeys(splits))} from the names in {where}.")
