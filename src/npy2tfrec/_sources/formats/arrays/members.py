"""The arrays in one NPZ or HDF5 file as a source: side by side, or as splits if they are named for splits.

Each array is a *member*, and its *key* is its name or its path in the file, such as x_train or train/images.
"""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from ...._columns.evidence import InferredType
from ...._errors import UsageError
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._storage import Location
from ...._wording import listed, option
from ...combine.adapted import AdaptedSource, SplitsSource
from ...combine.composite import CompositeSource
from ...combine.zip import ZipSource
from ...source import SizedSource

# These are fewer words than file names may use. A member such as x_eval is a feature, and must stay one.
_SPLIT_PATTERN = "(?P<split>train|validation|valid|val|test|dev)"
_MOST_KEYS_IN_HINT = 20


class Member(NamedTuple):
    """One array of a file."""

    source: SizedSource
    #: Whether its dtype has fields, each of which is a column.
    has_fields: bool


#: Opens the array that has a key, and gives it a name.
MemberOpener = Callable[[str, str], Member]


def is_selected_by_name(keys: list[str], options: Options) -> bool:
    """Return whether `select=` names a member, or an HDF5 group of members, by its key in the file.

    The members are then read as plain arrays, even if their keys look like splits or like a sparse matrix.
    """
    for pattern in ColumnSelector(options.select).patterns:
        name = pattern.lstrip("/")
        group_prefix = name.rstrip("/*") + "/"
        if any(key == name or key.startswith(group_prefix) for key in keys):
            return True
    return False


def join_members(
    location: Location,
    keys: list[str],
    open_member: MemberOpener,
    options: Options,
    separators: str = "",
    dropped: Collection[str] = (),
) -> CompositeSource:
    """Return the members of a file as one source.

    Args:
        location: The file.
        keys: The members' names in the file.
        open_member: A function of a key, and of the name to give its array.
        options: The conversion's options.
        separators: The characters that separate groups in a key, if the format has groups.
        dropped: More keys that `drop=` picks, besides those it lists exactly. They need not belong to a split.
    """
    dropped = {*dropped, *options.drop}
    splits = {}
    if not is_selected_by_name(keys, options):
        splits = _find_splits(location, [key for key in keys if key not in dropped], separators)

    source: CompositeSource
    if splits:
        source = SplitsSource([(split, _side_by_side(members, open_member)) for split, members in splits.items()])
        # The dropped members are never opened, but `drop=` must still find their names.
        source.types |= {key: InferredType() for key in keys if key in dropped and key not in source.types}
    else:
        source = _side_by_side({key: key for key in keys}, open_member)
        if not options.select and not options.earlier:
            unwanted = dropped.union(ColumnSelector(options.drop).pick(keys))
            members = {key: member for key, member in zip(keys, source.members, strict=True) if key not in unwanted}
            _check_no_member_hides_splits(location, members, separators, options)
    source.label = str(location)
    source.details = {"path": str(location)}
    return source


def _side_by_side(key_of_feature: dict[str, str], open_member: MemberOpener) -> ZipSource:
    sources = []
    for feature, key in key_of_feature.items():
        source, has_fields = open_member(key, feature)
        if has_fields:
            source = AdaptedSource(source, {field: f"{feature}.{field}" for field in source.types})
        sources.append(source)
    return ZipSource(sources)


def _check_no_member_hides_splits(
    location: Location, members: dict[str, SizedSource], separators: str, options: Options
) -> None:
    """Refuse members that do not line up, if all but some, such as a list of classes, are named for splits."""
    in_splits = [key for key in members if _split_and_feature(key, separators)]
    other_keys = [key for key in members if key not in in_splits]
    row_counts = {getattr(member, "rows", None) for member in members.values()}
    if other_keys and len(row_counts) > 1 and _find_splits(location, in_splits, separators):
        drop = option("drop", [*options.drop, *other_keys[:_MOST_KEYS_IN_HINT]])
        raise UsageError(
            f"In {location}, the rows of {listed(other_keys)} do not line up with those of {listed(in_splits)}.",
            f"Use {drop} to keep the splits, or choose members with {option('select')}.",
        )


def _find_splits(location: Location, keys: list[str], separators: str) -> dict[str, dict[str, str]]:
    """Return the keys by split and by feature, if they all belong to splits that have the same features."""
    splits: dict[str, dict[str, str]] = {}
    for key in keys:
        names = _split_and_feature(key, separators)
        if names:
            split, feature = names
            splits.setdefault(split, {})[feature] = key
    feature_sets = {frozenset(members) for members in splits.values()}
    if len(feature_sets) != 1:
        return {}

    keys_in_splits = {key for members in splits.values() for key in members.values()}
    other_keys = [key for key in keys if key not in keys_in_splits]
    if not other_keys:
        return splits
    # Only HDF5 files are refused. An NPZ file has no separators, and is read side by side as in earlier releases.
    if len(splits) > 1 and separators:
        drop = option("drop", other_keys[:_MOST_KEYS_IN_HINT])
        raise UsageError(
            f"{location} has the splits {listed(splits)}, and none of them holds {listed(other_keys)}.",
            f"Use {drop} to keep the splits, or choose by path with {option('select')}.",
        )
    return {}


def _split_and_feature(key: str, separators: str) -> tuple[str, str] | None:
    """Return the split and the feature that a key names, or None if it names no split."""
    separator = f"[{separators}_.-]"
    patterns = (
        f"(?P<feature>.+){separator}{_SPLIT_PATTERN}",  # images_train
        f"(?P<feature>[xy]){_SPLIT_PATTERN}",  # xtrain
        f"{_SPLIT_PATTERN}{separator}(?P<feature>.+)",  # train_images
        f"{_SPLIT_PATTERN}(?P<feature>[xy])",  # trainx
    )
    for pattern in patterns:
        match = re.fullmatch(pattern, key, re.IGNORECASE)
        if match:
            feature = match["feature"]
            if feature in ("X", "Y", "XY"):
                feature = feature.lower()
            return match["split"].lower(), feature
    return None
