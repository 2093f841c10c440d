"""Which columns a conversion reads and what part each plays. This needs only their names, not their types."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..._errors import SourceError, UsageError, either, listed, named_sources, option, quoted, suggestion
from ..._format.manifest import Manifest
from ..._format.names import SPLIT_COLUMN, is_fold
from ..._format.schema import MAX_CHANNELS, NO_CHANNELS, Feature
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._options.values import channel_axes
from ..._sources.scan import Scan
from ..._sources.source import Source

PACK_FORM = either("NAME=COLS", '{"name": columns}')
_DRAWN_INTO_FOLDS = ("train", "val", "valid", "validation")
# Framing, and the tags and lengths around each feature.
_RECORD_OVERHEAD_BYTES = 22
_FEATURE_OVERHEAD_BYTES = 14


class SplitColumns(NamedTuple):
    """The column that names each row's split, and the one that a rule draws the splits by."""

    names: str | None = None
    key: str | None = None


@dataclass(frozen=True)
class Selection:
    """The columns that a conversion reads, by the part that each plays."""

    #: The source's columns that are stored, alone or in a pack, in order.
    columns: list[str]
    labels: list[str]
    ids: list[str]
    #: Each pack's columns. Of the `open_pack`'s, only the numeric ones will join it.
    packs: dict[str, list[str]]
    open_pack: str | None
    #: The types that were asked for, by column or pack.
    dtypes: dict[str, str]
    one_hot: list[str]
    #: The columns that decide a row's split, stored or not.
    split_columns: SplitColumns
    left_out: list[str]
    #: With --like or --append: the features to fill.
    stored: tuple[Feature, ...] | None = None
    notes: list[Note] = field(default_factory=list)
    #: Whether a split key that is not stored must be read as text, as it was when the dataset was split.
    key_is_text: bool = False
    categorical: list[str] = field(default_factory=list)
    series: str | None = None
    time: str | None = None

    @property
    def type_overrides(self) -> dict[str, Feature]:
        """The type that each column must be read as, where it is not ours to choose."""
        if self.stored is None:
            return {name: Feature(name, self.dtypes[name], cast=True) for name in self.columns if name in self.dtypes}
        type_overrides = {}
        if self.split_columns.key and self.key_is_text:
            type_overrides[self.split_columns.key] = Feature(self.split_columns.key, "string")
        for feature in self.stored:
            dtype = feature.one_hot_dtype or feature.dtype
            if feature.name in self.packs:
                type_overrides |= {name: Feature(name, dtype, cast=feature.cast) for name in self.packs[feature.name]}
            elif feature.classes:
                type_overrides[feature.name] = Feature(
                    feature.name, dtype, (*feature.shape, feature.classes), cast=feature.cast
                )
            else:
                type_overrides[feature.name] = feature
        return type_overrides

    def scan(self) -> Scan:
        packed = {name for members in self.packs.values() for name in members}
        keys = [*self.packs, *(name for name in self.columns if name not in packed)]
        overhead = _RECORD_OVERHEAD_BYTES + sum(len(key) + _FEATURE_OVERHEAD_BYTES for key in keys)
        return Scan(frozenset(self.columns).union(filter(None, self.split_columns)), overhead, self.type_overrides)


def with_channel_axes(features: Collection[Feature], options: Options) -> list[Feature]:
    """Return the features with the channel axes that the options give them."""
    names = [feature.name for feature in features]
    axes: dict[str, int | str] = {}
    for spec, axis in channel_axes(options.channel_axis).items():
        axes |= dict.fromkeys(ColumnSelector([spec]).require(names, "channel_axis"), axis)
    return [replace(f, channel_axis=_checked_axis(f, axes[f.name])) if f.name in axes else f for f in features]


def _checked_axis(feature: Feature, axis: int | str) -> int | str:
    """Return the axis as counted from 0."""
    problem = f"{option('channel_axis')}: {quoted(feature.name)}"
    if feature.is_text or feature.classes or not feature.shape:
        raise UsageError(f"{problem} is not an array of numbers.", "Leave it out.")
    if isinstance(axis, str):
        return axis
    rank = len(feature.shape)
    if not -rank <= axis < rank:
        raise UsageError(
            f"{problem} has rows of the shape {feature.shape}, and so no axis {axis}.",
            "Count the axes of one row, from 0.",
        )
    channels = feature.shape[axis]
    if not channels or channels > MAX_CHANNELS:
        raise UsageError(
            f"{problem} has rows of the shape {feature.shape}, and channels need an axis that has one length in "
            f"every row, from 1 to {MAX_CHANNELS:,}.",
            f"Choose another, or {option('channel_axis', {feature.name: NO_CHANNELS})}.",
        )
    return axis % rank


def redrawn_splits(source: Source, options: Options) -> frozenset[str]:
    """Return the splits of the source whose rows the shares divide anew: those that they name."""
    if not options.has_shares:
        return frozenset()
    if len(source.splits) == 1:
        return frozenset(source.splits)
    named = {name for name, _ in options.split or ()}
    if options.folds:
        named.update(_DRAWN_INTO_FOLDS)
    if "train" in named:  # It stands for all the folds.
        named.update(filter(is_fold, source.splits))
    return frozenset(named.intersection(source.splits))


def _naming_column(source: Source, options: Options) -> str | None:
    if options.split_column:
        return options.split_column
    if options.merges_splits or not source.splits:
        return None
    redrawn = redrawn_splits(source, options)
    if options.has_shares and not redrawn:
        raise UsageError(
            f"{source.label} has its own splits, {listed(source.splits)}, and "
            f"{option('folds' if options.folds else 'split')} divides none of them.",
            f"Name one of those among the shares, or merge them all first with {Check.DECLARED_SPLITS.override}.",
        )
    return None if redrawn.issuperset(source.splits) else SPLIT_COLUMN


def split_columns(source: Source, options: Options) -> SplitColumns:
    names = [name for name in source.types if name != SPLIT_COLUMN]
    for keyword in ("stratify", "group", "split_column"):
        name = getattr(options, keyword)
        if name is not None and name not in names:
            raise UsageError(f"{option(keyword)}: there is no column {quoted(name)}.", suggestion(name, names))
    key = options.series if options.ordered else options.stratify or options.group
    return SplitColumns(_naming_column(source, options), key)


def select(source: Source, options: Options, base: Manifest | None) -> Selection:
    """A series or a time that the user does not name carries over from a dataset, as long as it is stored."""
    datasets = [base] if base else source.datasets
    series = options.series or next((own.series for own in datasets if own.series), None)
    time = options.time or next((own.time for own in datasets if own.time), None)
    roles = replace(options, series=series if series in source.types else None)
    roles = replace(roles, time=time if time in source.types else None)
    selection = _select(source, roles, base)
    for keyword in ("series", "time"):
        name = getattr(options, keyword)
        if name is None or name in selection.columns:
            continue
        hint = f"Mark it with {option('id')} instead." if name in source.types else suggestion(name, source.types)
        raise UsageError(f"{option(keyword)}: {quoted(name)} is not among the columns that are stored.", hint)
    if series in selection.columns:
        if options.series or options.append:
            options.check_series(series)
        selection = replace(selection, series=series)
    if time in selection.columns:
        selection = replace(selection, time=time)
    return selection


def _select(source: Source, options: Options, base: Manifest | None) -> Selection:
    names = [name for name in source.types if name != SPLIT_COLUMN]
    deciding = split_columns(source, options)
    dropped = set(ColumnSelector(options.drop).require(names, "drop"))
    wanted = set(ColumnSelector(options.select).require(names, "select") if options.select else names) - dropped
    if options.split_column and not options.select:
        wanted.discard(options.split_column)
    if base is not None:
        return _select_stored(source, options, base, names, wanted, deciding)
    ColumnSelector(options.array).require(names, "array")  # No one file can tell that a name is wrong.
    known = [*names, *(name for name, _ in options.pack if name not in source.types)]
    labels = [name for spec in options.label for name in ColumnSelector([spec]).require(known, "label")]
    ids = ColumnSelector(options.id).require(known, "id")
    if clash := [name for name in labels + ids if name in dropped or (name in labels and name in ids)]:
        raise UsageError(f"{quoted(clash[0])} can be only one of label, id and dropped.")
    position = list(filter(None, [options.series, options.time]))
    wanted |= {*labels, *ids} | set(position) - dropped
    labels = labels or [name for name in source.labels if name in wanted and name not in ids]
    ids += [name for name in source.ids if name in wanted and name not in labels + ids]
    columns = [name for name in names if name in wanted]
    if not columns:
        raise UsageError("No column is left to convert.", f"Check {option('select')} and {option('drop')}.")
    categorical = ColumnSelector(options.categorical).require(columns, "categorical")
    packs, open_pack = _packs(options, columns, [*labels, *ids, *categorical, *position])
    packed = {name for pack, members in packs.items() if pack != open_pack for name in members}
    stored = [*(name for name in columns if name not in packs), *packs]
    return Selection(
        columns,
        list(dict.fromkeys(labels)),
        ids,
        packs,
        open_pack,
        {name: dtype for spec, dtype in options.dtype for name in ColumnSelector([spec]).require(stored, "dtype")},
        ColumnSelector(options.one_hot).require(
            [name for name in stored if name not in packed or name in packs], "one_hot"
        ),
        deciding,
        [name for name in names if name not in wanted],
        categorical=categorical,
    )


def _packs(options: Options, columns: list[str], roles: list[str]) -> tuple[dict[str, list[str]], str | None]:
    packs: dict[str, list[str]] = {}
    taken = set(roles)
    for name, specs in sorted(options.pack, key=lambda pack: not pack[1]):
        members = ColumnSelector(specs).require(columns, "pack") if specs else columns
        named = {part.strip() for spec in specs for part in (spec, *spec.split(","))}
        if clash := [member for member in members if member in taken and member in named]:
            raise UsageError(
                f"{option('pack')}: {quoted(clash[0])} is already a label, an id, a category or in another pack."
            )
        packs[name] = [member for member in members if member not in taken]
        taken.update(members)
        if not packs[name]:
            raise UsageError(
                f"{option('pack')}: no column is left for {quoted(name)}.", f"Name its columns, as {PACK_FORM}."
            )
    return packs, next((name for name, specs in options.pack if not specs), None)


def _select_stored(
    source: Source, options: Options, base: Manifest, names: list[str], wanted: set[str], deciding: SplitColumns
) -> Selection:
    _check_repeated_options(options, base)
    stored, packs = [], {}
    for feature in base.features:
        needs = list(feature.members or ()) or [feature.name]
        if feature.name in wanted and wanted.isdisjoint(needs):  # A pack may come as an array, packed already.
            needs = [feature.name]
        elif feature.members:
            packs[feature.name] = needs
        absent = [name for name in needs if name not in wanted and name not in deciding]
        if not absent:
            stored.append(replace(feature, stored_as=None))
        elif options.append or feature.name in base.inputs or len(absent) < len(needs):
            raise SourceError(
                f"{source.label} lacks {listed(absent)}, which {base._folder} has.",
                f"{suggestion(absent[0], names)} An array is named with {named_sources({absent[0]: 'PATH'})}.",
            )
        else:
            packs.pop(feature.name, None)
    used = {name for feature in stored for name in packs.get(feature.name, [feature.name])}
    left_before = {name for run in base.runs for name in run["left_out"]}
    extra = [name for name in names if name in wanted and name not in used and name not in left_before]
    if options.append and (named := [name for name in extra if not source.types[name].unnamed]):
        raise SourceError(
            f"{source.label} has {listed(named)}, which {base._folder} lacks.",
            f"Use {option('drop', ','.join(named[:8]))} to append the rest.",
        )
    kept = [feature.name for feature in stored]
    return Selection(
        [name for name in names if name in used],
        [name for name in base.labels if name in kept],
        [name for name in base.ids if name in kept],
        packs,
        None,
        {},
        [feature.name for feature in stored if feature.classes],
        deciding,
        [name for name in names if name not in used],
        tuple(stored),
        [Note(f"Left out {listed(extra)}, which {base._folder} does not have.")] if extra else [],
    )


def _check_repeated_options(options: Options, base: Manifest) -> None:
    """A script may pass again what made the schema, but nothing that would change it."""
    features = {feature.name: feature for feature in base.features}
    dtypes = {n: f.one_hot_dtype or f.dtype for f in base.features for n in (f.name, *(f.members or ()))}
    agrees = {
        "label": lambda: set(ColumnSelector(options.label).require(features, "label")) == set(base.labels),
        "id": lambda: set(ColumnSelector(options.id).require(features, "id")) <= set(base.ids),
        "pack": lambda: all(name in features and features[name].members for name, _ in options.pack),
        "dtype": lambda: all(
            dtypes[n] == dtype for spec, dtype in options.dtype for n in ColumnSelector([spec]).require(dtypes, "dtype")
        ),
        "categorical": lambda: all(
            features[n].categorical for n in ColumnSelector(options.categorical).require(features, "categorical")
        ),
        "channel_axis": lambda: with_channel_axes(base.features, options) == list(base.features),
        "series": lambda: options.series == base.series,
        "time": lambda: base.time in (None, options.time),
        "folds": lambda: options.folds == len(base._profile.folds),
        "float32": lambda: all(dtype != "float64" or name == base.time for name, dtype in dtypes.items()),
        "one_hot": lambda: all(
            features[name].classes for name in ColumnSelector(options.one_hot).require(features, "one_hot")
        ),
    }
    for name, check in agrees.items():
        if getattr(options, name) and not check():
            mode = option("append", True) if options.append else option("like")
            raise UsageError(
                f"{option(name)} would change the schema that {mode} takes from {base._folder}.", "Leave it out."
            )
