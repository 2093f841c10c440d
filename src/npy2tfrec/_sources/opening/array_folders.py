"""Refusing a folder of arrays that could be separate features, such as images and their masks, or a sample each."""

import calendar
import re
from collections.abc import Iterable
from glob import escape
from itertools import takewhile
from string import ascii_lowercase

from ..._errors import UsageError
from ..._options.convert import Options
from ..._wording import listed, named_sources, option
from ..discovery.file_set import FileSet
from ..discovery.split_names import split_in
from ..discovery.splits import bare_path
from ..partition import pieces_of
from ..scan import Scan
from ..source import SizedSource
from .sample_folders import are_named_as_parts, samples_or_parts_error

# With more kinds of names than this, the arrays are no separate features.
_MAX_FEATURES = 8
_CALENDAR_WORDS = (*calendar.month_name, *calendar.month_abbr, *calendar.day_name, *calendar.day_abbr)
_SERIES_WORDS = {word.lower() for word in _CALENDAR_WORDS if word} | {"first", "second", "third"}
# This matches an id such as 3fa9: four or more hexadecimal digits, not all letters, and not inside a word.
_HEXADECIMAL_ID = re.compile(r"(?<![a-z])(?=[a-f]*\d)[\da-f]{4,}(?![a-z])")
# This matches a sequence of letters, in any script.
_WORD = re.compile(r"[^\W\d_]+")


def check_arrays_are_parts_of_one(files: FileSet, arrays: list[SizedSource], name: str, options: Options) -> None:
    """Refuse arrays whose files or folders have several kinds of names that are no series, as jan and feb are.

    They may be separate features, such as img_1.npy, img_2.npy, mask_1.npy and mask_2.npy, if there are few kinds and
    each has the same number of rows. They may be a sample each, such as cat1.npy and dog1.npy, if all have one shape.
    """
    paths = [bare_path(entry, files.root).rpartition("/") for entry in files.entries]
    stems = [stem for _, _, stem in paths]
    folders = [folder for folder, _, _ in paths]
    has_several_kinds = False
    for names in (stems, folders):
        numbers_by_kind: dict[str, list[int]] = {}
        for number, kind in enumerate(map(_kind_of_name, names)):
            numbers_by_kind.setdefault(kind, []).append(number)
        if len(numbers_by_kind) == 1 or _is_series(list(numbers_by_kind)):
            continue
        has_several_kinds = True
        if len(numbers_by_kind) > _MAX_FEATURES:
            continue
        row_totals = {sum(row_count(arrays[number]) for number in numbers) for numbers in numbers_by_kind.values()}
        if len(row_totals) == 1:
            raise _two_readings_error(files, numbers_by_kind, name)
    is_open = files.format.name == "npy" and files.is_only_source and not options.format
    if has_several_kinds and is_open and not are_named_as_parts(files) and len(set(map(_shape_of, arrays))) == 1:
        raise samples_or_parts_error(files)


def _shape_of(array: SizedSource) -> tuple[int | None, ...]:
    (inferred,) = array.types.values()
    row_shape = inferred.feature.shape if inferred.feature else ()
    return row_count(array), *row_shape


def row_count(array: SizedSource) -> int:
    return sum(piece.rows or 0 for piece in pieces_of(array, Scan(frozenset(array.types))))


def _kind_of_name(path: str) -> str:
    """Return the words that are left of a path without its splits, its numbers and any hexadecimal id."""

    def without_split(name: str) -> str:
        named = split_in(name)
        return named.rest if named else name.lower()

    text = " ".join(map(without_split, path.split("/")))
    return "_".join(_WORD.findall(_HEXADECIMAL_ID.sub("", text)))


def _is_series(kinds: list[str]) -> bool:
    """Whether the words in which some names differ count something, as in jan and feb, or part_a and part_b."""
    shared_words = set.intersection(*(set(kind.split("_")) for kind in kinds))
    differences = sorted("_".join(word for word in kind.split("_") if word not in shared_words) for kind in kinds)
    stem = differences[0][:-1]
    lettered = [stem + letter for letter in ascii_lowercase[: len(differences)]]
    return set(differences) <= _SERIES_WORDS or differences == lettered


def _two_readings_error(files: FileSet, numbers_by_kind: dict[str, list[int]], name: str) -> UsageError:
    paths = [str(entry.location) for entry in files.entries]
    globs = {kind or "x": _glob_of([paths[number] for number in numbers]) for kind, numbers in numbers_by_kind.items()}
    return UsageError(
        f"The arrays in {files.path} could be separate features, or parts of one: {listed(globs.values())}.",
        f"Side by side: {named_sources(globs)}. End to end: {named_sources({name: files.path})}. "
        f"If each file is of one sample, use {option('format', 'samples')}.",
    )


def _glob_of(paths: list[str]) -> str:
    """Return a glob that matches these paths."""
    if len(paths) == 1:
        return paths[0]
    levels = zip(*(path.split("/") for path in paths), strict=False)
    return "/".join(map(_glob_of_names, levels))


def _common_start(texts: list[str]) -> str:
    columns = takewhile(lambda letters: len(set(letters)) == 1, zip(*texts, strict=False))
    return "".join(letters[0] for letters in columns)


def _glob_of_names(names: Iterable[str]) -> str:
    distinct = sorted(set(names))
    start = _common_start(distinct)
    if len(distinct) == 1:
        return escape(start)
    end = _common_start([name[len(start) :][::-1] for name in distinct])[::-1]
    return f"{escape(start)}*{escape(end)}"
