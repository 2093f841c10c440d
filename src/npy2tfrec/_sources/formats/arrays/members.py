"""The arrays in one NPZ or HDF5 file as a source: side by side, or as splits if they are named for splits."""

import re
from collections.abc import Callable, Collection

from ...._columns.evidence import InferredType
from ...._errors import UsageError, listed, option
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._storage import Location
from ...combine.adapted import AdaptedSource, SplitsSource
from ...combine.composite import CompositeSource
from ...combine.zip import ZipSource
from ...source import Source

#: An array as a source, and whether it has fields.
Member = tuple[Source, bool]

# Stricter than for files, since members that do not match are features, and must stay so.
_SPLITS = "train|validation|valid|val|test|dev"


def _named_for_splits(keys: list[str], separators: str) -> dict[str, dict[str, str]]:
    """Members such as x_train and ytest by split and feature; empty unless every split has the same features."""
    mark = f"[{separators}_.-]"
    pattern = (
        rf"(?P<a>.+){mark}(?P<s>{_SPLITS})|(?P<b>[xy])(?P<t>{_SPLITS})|(?P<u>{_SPLITS})(?:{mark}(?P<c>.+)|(?P<d>[xy]))"
    )
    splits: dict[str, dict[str, str]] = {}
    for key in keys:
        if match := re.fullmatch(pattern, key, re.IGNORECASE):
            feature = match["a"] or match["b"] or match["c"] or match["d"]
            features = splits.setdefault((match["s"] or match["t"] or match["u"]).lower(), {})
            features[feature.lower() if feature in "XY" else feature] = key
    return splits if len({frozenset(features) for features in splits.values()}) == 1 else {}


def is_selected_by_name(keys: list[str], options: Options) -> bool:
    """Choosing members by their own names is the way out when they only look like splits or a sparse matrix."""
    names = [pattern.lstrip("/") for pattern in ColumnSelector(options.select).patterns]
    return any(key == name or key.startswith(f"{name.rstrip('/*')}/") for name in names for key in keys)


def join_members(
    location: Location,
    keys: list[str],
    open_member: Callable[[str, str], Member],
    options: Options,
    separators: str = "",
    dropped: Collection[str] = (),
) -> CompositeSource:
    """`open_member` takes a key, and the name to give the array. `separators` may also set a split's name apart.

    `dropped` are keys that `drop` picks without naming them. A dropped member need not belong to a split.
    """

    def member(feature: str, key: str) -> Source:
        own, has_fields = open_member(key, feature)
        return AdaptedSource(own, {field: f"{feature}.{field}" for field in own.types}) if has_fields else own

    source: CompositeSource
    dropped = {*dropped, *options.drop}
    kept = [key for key in keys if key not in dropped]
    splits = {} if is_selected_by_name(keys, options) else _named_for_splits(kept, separators)
    in_splits = {key for own in splits.values() for key in own.values()}
    strays = [key for key in kept if key not in in_splits]
    if strays and len(splits) > 1 and separators:  # An NPZ file is read side by side, as released programs expect.
        raise UsageError(
            f"{location} has the splits {listed(splits)}, and none of them holds {listed(strays)}.",
            f"Use {option('drop', strays[:20])} to keep the splits, or choose by path with {option('select')}.",
        )
    if splits and not strays:
        source = SplitsSource(
            [(split, ZipSource(list(map(member, own, own.values())))) for split, own in splits.items()]
        )
        source.types |= {key: InferredType() for key in keys if key in dropped and key not in source.types}
    else:
        source = ZipSource([member(key, key) for key in keys])
    source.label, source.details = str(location), {"path": str(location)}
    return source
