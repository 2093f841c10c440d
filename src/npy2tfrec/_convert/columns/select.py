"""Making a `Selection` from the options and the names of a source's columns. No row is read for it."""

from dataclasses import replace

from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.names import SPLIT_COLUMN
from ..._format.profile.coordinates import Resemblance, resemblance_of
from ..._format.schema import Feature
from ..._options.allow import Check
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._sources.source import SizedSource
from ..._wording import option, quoted, suggestion
from ..splits.split_columns import SplitColumns, find_split_columns
from .inherited import select_inherited
from .packs import choose_packs, open_pack_of
from .selection import Selection


def select(source: SizedSource, options: Options, base: Manifest | None) -> Selection:
    """Choose the columns to store, and their roles. `base` is the dataset that is appended to or that `like=` names.

    Unless the user names a `series` or a `time` column, that of `base` or of a dataset among the sources carries over,
    as long as the column is stored.
    """
    datasets = [base] if base else source.datasets
    series = options.series or next((dataset.series for dataset in datasets if dataset.series), None)
    time = options.time or next((dataset.time for dataset in datasets if dataset.time), None)
    options_for_source = replace(
        options,
        series=series if series in source.types else None,
        time=time if time in source.types else None,
    )
    selection = _select_columns(source, options_for_source, base)
    _check_is_stored("series", options.series, selection, source)
    _check_is_stored("time", options.time, selection, source)
    if series in selection.columns:
        if options.series or options.append:
            options.check_series(series)
        selection = replace(selection, series=series)
    if time in selection.columns:
        selection = replace(selection, time=time)
    if options.where is not None:
        from ..._expressions.condition import Condition  # Arrow's kernels take a while to import.

        features = {name: inferred.feature for name, inferred in source.types.items() if name != SPLIT_COLUMN}
        selection = replace(selection, condition=Condition(options.where, features))
    return selection


def _check_is_stored(keyword: str, name: str | None, selection: Selection, source: SizedSource) -> None:
    """Refuse a column that the option `keyword` names, if it is not stored."""
    if name is None or name in selection.columns:
        return
    problem = f"{option(keyword)}: {quoted(name)} is not among the columns that are stored."
    if name in source.types:
        raise UsageError(problem, f"Mark it with {option('id')} instead.")
    raise UsageError(problem, suggestion(name, source.types))


def _select_columns(source: SizedSource, options: Options, base: Manifest | None) -> Selection:
    names = [name for name in source.types if name != SPLIT_COLUMN]
    split_columns = find_split_columns(source, options)
    dropped = set(ColumnSelector(options.drop).require(names, "drop"))
    if options.select:
        wanted = set(ColumnSelector(options.select).require(names, "select")) - dropped
    else:
        wanted = set(names) - dropped
        if options.split_column:
            wanted.discard(options.split_column)
    if base is not None:
        return select_inherited(source, options, base, names, wanted, split_columns)
    return _select_new(source, options, names, wanted, dropped, split_columns)


def _select_new(
    source: SizedSource,
    options: Options,
    names: list[str],
    wanted: set[str],
    dropped: set[str],
    split_columns: SplitColumns,
) -> Selection:
    """Choose among the columns `names` for a new schema. The user's options keep `wanted`, and refuse `dropped`."""
    # Each file applies `array=` for itself, so only here can it be seen that a name in that option matches no column.
    ColumnSelector(options.array).require(names, "array")

    labels, ids = _requested_labels_and_ids(source, options, names, dropped)
    series_and_time = [name for name in (options.series, options.time) if name]
    wanted = wanted.union(labels, ids, set(series_and_time) - dropped)
    if not labels:
        labels = [name for name in source.labels if name in wanted and name not in ids]
    ids += [name for name in source.ids if name in wanted and name not in labels + ids]

    columns = [name for name in names if name in wanted]
    if not columns:
        raise UsageError("No column is left to convert.", f"Check {option('select')} and {option('drop')}.")
    categorical = ColumnSelector(options.categorical).require(columns, "categorical")
    packs = choose_packs(options, columns, never_packed=[*labels, *ids, *categorical, *series_and_time])
    open_pack = open_pack_of(options)

    columns_and_packs = [name for name in columns if name not in packs] + list(packs)
    boxes = ColumnSelector(options.boxes).require(columns_and_packs, "boxes")
    _check_packs_may_stay(packs, boxes, labels, options)
    dtypes = {name: "float32" for name in boxes if not _is_declared_float(source, name)}  # Resizing gives fractions.
    for spec, dtype in options.dtype:
        dtypes |= dict.fromkeys(ColumnSelector([spec]).require(columns_and_packs, "dtype"), dtype)
    # The open pack, whose columns the user did not name, will leave out those that turn out not to be numbers.
    surely_packed = {name for pack, members in packs.items() if pack != open_pack for name in members}
    possible_features = [name for name in columns_and_packs if name in packs or name not in surely_packed]
    return Selection(
        columns=columns,
        left_out=[name for name in names if name not in wanted],
        labels=list(dict.fromkeys(labels)),
        ids=ids,
        split_columns=split_columns,
        packs=packs,
        open_pack=open_pack,
        dtypes=dtypes,
        one_hot=ColumnSelector(options.one_hot).require(possible_features, "one_hot"),
        categorical=categorical,
        masks=[name for name in source.masks if name in columns],
    )


def _is_declared_float(source: SizedSource, name: str) -> bool:
    feature = source.types[name].feature if name in source.types else None
    return feature is not None and not feature.is_integer


def _check_packs_may_stay(packs: dict[str, list[str]], boxes: list[str], labels: list[str], options: Options) -> None:
    """Refuse to resize or tile beside a pack that holds a box, or seems to. Packs are made after those steps."""
    if not options.resize and not options.tile:
        return
    change = "tile" if options.tile else "resize"
    for name, members in packs.items():
        if name in boxes:
            raise UsageError(
                f"{option(change)} cannot move the pack {quoted(name)}.",
                "Convert without it first, and then convert that dataset with it.",
            )
        if name in labels and Check.UNMOVED_LABEL not in options.allow:
            pack = Feature(name, "float32", (len(members),), members=tuple(members))
            looks = resemblance_of(pack, None, only_resized=not options.tile)
            if looks is not Resemblance.NONE:
                raise UsageError(*looks.refusal(name, f"{option(change)} changes its image"))


def _requested_labels_and_ids(
    source: SizedSource, options: Options, names: list[str], dropped: set[str]
) -> tuple[list[str], list[str]]:
    """Return the columns and packs that the user made labels, and those that they made ids."""
    candidates = names + [pack for pack, _ in options.pack if pack not in source.types]
    # Labels keep the order in which they were named.
    labels = [name for spec in options.label for name in ColumnSelector([spec]).require(candidates, "label")]
    ids = ColumnSelector(options.id).require(candidates, "id")
    for name in labels + ids:
        if name in dropped or (name in labels and name in ids):
            raise UsageError(f"{quoted(name)} can be only one of label, id and dropped.")
    return labels, ids
