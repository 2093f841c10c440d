"""Setting up a run's splitter from its options, its sources and the dataset that it appends to."""

from dataclasses import replace

from ..._columns.batch import NoteCounts
from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.discovery.split_names import split_of_name
from ..._sources.source import SizedSource
from ..._wording import listed, option, quoted
from ..._writer.splitting.splitter import Splitter
from .history import split_history
from .rules import binding_rule
from .split_columns import SplitColumns, redrawn_splits


def make_splitter(source: SizedSource, columns: SplitColumns, options: Options, base: Manifest | None) -> Splitter:
    """Return a run's splitter. `base` is the dataset that the run appends to, or that `like=` names."""
    if options.has_shares:
        splitter = _drawing_splitter(source, columns, options, base)
    else:
        default = _default_split(source, options, base, columns.naming_column)
        splitter = Splitter(default=default, naming_column=columns.naming_column)
    if base and options.append:
        _check_no_train_beside_folds(splitter, source, base)
    return splitter


def _drawing_splitter(source: SizedSource, columns: SplitColumns, options: Options, base: Manifest | None) -> Splitter:
    """Return a splitter that divides rows by the shares in the options."""
    redrawn = redrawn_splits(source, options)
    left_alone = sorted(set(source.splits) - redrawn) if columns.naming_column else []
    rule = SplitRule(
        method=_method(options),
        shares=dict(options.split or ()),
        key=columns.key,
        seed=options.seed or 0,
        left_alone=tuple(left_alone),
        placed_every_row=not left_alone,
    )
    history = split_history(options, base)
    earlier = base._split_rule if base else None
    if earlier and rule.method == earlier.method == "group" and rule.key == earlier.key:
        # A group must hash to the split that it got before, so the rule keeps what went into the earlier hash.
        history = replace(history, is_grouped=True)
        keeps_misplaced_rows = options.append and not earlier.placed_every_row
        rule = replace(
            rule,
            key_type=earlier.key_type,
            left_alone=earlier.left_alone,
            placed_every_row=rule.placed_every_row and not keeps_misplaced_rows,
        )
    return Splitter(rule, naming_column=columns.naming_column, redrawn=redrawn, history=history)


def _method(options: Options) -> str:
    if options.group:
        return "group"
    if options.ordered:
        return "ordered"
    return "stratified" if options.stratify else "random"


def _default_split(source: SizedSource, options: Options, base: Manifest | None, naming_column: str | None) -> str:
    """Return the split of the rows whose split is neither chosen by shares nor named by a column."""
    if options.split:
        [(name, _)] = options.split
        return name
    if base is None or naming_column:
        return "train"
    if options.append:
        return _split_to_append_to(source, base)
    return "test"  # This is the default with `like=`.


def _split_to_append_to(source: SizedSource, base: Manifest) -> str:
    """Return the dataset's only split. Refuse to guess among several, or against the name of the source's file."""
    hint = f"Say where the new rows go with {option('split')}."
    if len(base.splits) > 1:
        raise UsageError(f"{base._folder} has the splits {listed(base.splits)}.", hint)
    [only_split] = base.splits
    file_name = source.label.rpartition("/")[2]
    named_split = split_of_name(file_name)
    # A name that disagrees matters only between train and a held-out split: test.csv may join val, but not train.
    if named_split and named_split != only_split and "train" in (named_split, only_split):
        raise UsageError(
            f"{source.label} is named for the split {quoted(named_split)}, "
            f"and {base._folder} has only {quoted(only_split)}.",
            hint,
        )
    return only_split


def _check_no_train_beside_folds(splitter: Splitter, source: SizedSource, base: Manifest) -> None:
    """Refuse to append a split "train" to folds. That name stands for the folds, so nothing would read its rows."""
    if not base._profile.has_folds:
        return
    splits = set(splitter.filled_splits)
    if splitter.naming_column:
        splits |= set(source.splits) - splitter.redrawn
    if "train" in splits:
        raise UsageError(
            f'{base._folder} has folds, and "train" stands for all of them.',
            f"Divide the new rows among them with {option('folds', len(base._profile.folds))}.",
        )


def check_group_unit_is_known(
    key_type: Feature | None, source: SizedSource, options: Options, base: Manifest | None
) -> None:
    """Refuse to group by times whose unit may differ from the dataset's. A time in another unit has another hash.

    A dataset from the first release does not record the type of a group column that it does not store. New files are
    then taken to have the same unit if they have the file format of the first run, since usual units differ by format.
    """
    if base is None or key_type is None or not key_type.time:
        return
    rule = binding_rule(base, options)
    if rule is None or rule.method != "group":
        return
    is_unit_recorded = rule.key_type or rule.key in base._profile.by_name
    if is_unit_recorded:
        return
    first_formats = {detected.get("format") for detected in base._runs[0].sources}
    new_formats = {detected["format"] for detected in source.report({}, NoteCounts()).detected}
    if new_formats != first_formats:
        raise UsageError(
            f"{base._folder} does not record the unit of the times in {quoted(rule.key)}, and these rows come in "
            "another format, so its groups could part.",
            f"Convert all the rows at once. If the times were {key_type.type_name} then too, repeat "
            f"{option('group', rule.key)} and any {option('seed')}, with {Check.SPLIT_RULE.override}.",
        )
