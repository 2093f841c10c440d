"""Deciding which sources go end to end (more rows), and which side by side (more columns)."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._errors import UsageError
from ..._format.names import SPLIT_COLUMN
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Location
from ..._wording import listed, named_sources
from ..combine.adapted import AdaptedSource, SplitsSource
from ..combine.concat import ConcatSource, shares_columns
from ..combine.zip import ZipSource
from ..discovery.splits import splits_note, splits_of_listed_paths
from ..source import SizedSource
from .named import NamedSource


class Side(NamedTuple):
    """One of the sources that go side by side, and the name that the user gave it, if any."""

    name: str | None
    source: SizedSource


def arrange(named: list[NamedSource], sources: list[SizedSource], options: Options) -> SizedSource:
    """Join the sources. Those of one name, and unnamed tables of the same columns, go end to end."""
    _check_arrays_are_not_numbered(
        [argument for argument, source in zip(named, sources, strict=True) if source.is_array]
    )
    # A group's key is the user's name, or an unnamed table's columns, or an unnamed array's number.
    groups: dict[object, list[tuple[Any, SizedSource]]] = {}
    for number, (argument, source) in enumerate(zip(named, sources, strict=True)):
        key = argument.name or _key_of_unnamed(number, source, groups)
        groups.setdefault(key, []).append((argument.value, source))
    sides = [Side(key if isinstance(key, str) else None, end_to_end(group, options)) for key, group in groups.items()]
    sides_with_splits = sum(bool(side.source.splits) for side in sides)
    # Splits that only one side has apply to the joined rows, unless they come from the names of a folder's files.
    if len(sides) > 1 and (sides_with_splits > 1 or any(_is_folder_of_splits(side.source) for side in sides)):
        return _side_by_side_in_each_split(sides)
    return _side_by_side(sides)


def _key_of_unnamed(number: int, source: SizedSource, groups: dict[object, list[tuple[Any, SizedSource]]]) -> object:
    """Return the key of an unnamed source's group. Where columns may vary, mostly the same columns are enough."""
    if source.columns_vary:
        for key, group in groups.items():
            _, first = group[0]
            if isinstance(key, frozenset) and first.columns_vary and shares_columns(first, source):
                return key
    return number if source.is_array else frozenset(source.types)


def _is_folder_of_splits(source: SizedSource) -> bool:
    """Whether a source is a folder or a glob whose files name splits. Only `join_folder` records "files"."""
    return isinstance(source, SplitsSource) and "files" in (source.details or {})


def _check_arrays_are_not_numbered(arrays: list[NamedSource]) -> None:
    """Refuse unnamed arrays such as x1.npy and x2.npy, which could be parts of one array or separate features."""
    by_letters: dict[str, list[NamedSource]] = {}
    for array in arrays:
        if not array.name:
            by_letters.setdefault(re.sub(r"\d+", "", array.stem), []).append(array)
    for letters, alike in by_letters.items():
        if len(alike) == 1:
            continue
        if not all(array.path for array in alike):
            raise UsageError("Several arrays need a name each.", 'Pass a dict, such as {"x": x, "y": y}.')
        paths = [array.path for array in alike]
        more = " ..." if len(paths) > 2 else ""
        as_parts = named_sources({letters.strip("_-. ") or "x": paths[:2]})
        as_features = named_sources({"a": paths[0], "b": paths[1]})
        raise UsageError(
            f"{listed(paths)} could be parts of one array, or separate features.",
            f"To read them end to end: {as_parts}{more}. Side by side: {as_features}{more}.",
        )


def end_to_end(group: Sequence[tuple[Any, SizedSource]], options: Options) -> SizedSource:
    """Join sources that each come with their path or their value in memory. The paths may be named for splits."""
    members = [member for _, member in group]
    if len(members) == 1:
        return members[0]
    source = ConcatSource(members)
    paths = [value for value, _ in group if isinstance(value, Location)]
    if source.splits or len(paths) < len(members):
        return source
    splits = splits_of_listed_paths(paths, options)
    if not splits:
        return source
    source = SplitsSource(list(zip(splits, members, strict=True)))
    source.notes = [splits_note(splits, source.label)]
    return source


def _side_by_side_in_each_split(sides: Sequence[Side]) -> SizedSource:
    """Pair the rows within each split, so that a difference in one cannot shift the rows of the next."""
    by_split = [side.source.by_split if isinstance(side.source, SplitsSource) else {} for side in sides]
    if not by_split[0] or any(members.keys() != by_split[0].keys() for members in by_split):
        splits_of_each = "; ".join(
            f"{side.source.label} has {listed(members) or 'none'}"
            for side, members in zip(sides, by_split, strict=True)
        )
        raise UsageError(
            f"Sources side by side must have the same splits: {splits_of_each}.",
            f"Name their files alike, or merge them with {Check.DECLARED_SPLITS.override}.",
        )
    joined = []
    for split in by_split[0]:
        in_split = [
            Side(side.name, ConcatSource(members[split])) for side, members in zip(sides, by_split, strict=True)
        ]
        joined.append((split, _side_by_side(in_split)))
    source = SplitsSource(joined)
    source.notes = [note for side in sides for note in side.source.notes]
    source.datasets = [dataset for side in sides for dataset in side.source.datasets]
    return source


def _side_by_side(sides: Sequence[Side]) -> SizedSource:
    uses_of_column = Counter(column for side in sides for column in side.source.types)
    members = [with_its_name(side, uses_of_column) for side in sides]
    return ZipSource(members) if len(members) > 1 else members[0]


def with_its_name(side: Side, uses_of_column: Counter[str]) -> SizedSource:
    """Rename a table's only column to the user's name. Make several columns NAME.COLUMN if another side has one too."""
    name, source = side
    if name is None or source.is_array:
        return source
    columns = [column for column in source.types if column != SPLIT_COLUMN]
    if len(columns) == 1:
        return AdaptedSource(source, {columns[0]: name})
    if any(uses_of_column[column] > 1 for column in columns):
        return AdaptedSource(source, {column: f"{name}.{column}" for column in columns})
    return source
