"""Setting up a run's splitter from its options, its sources and the dataset that it appends to."""

from dataclasses import replace
from itertools import compress

from ..._columns.batch import Remarks
from ..._errors import UsageError, listed, option, quoted
from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.discovery.split_names import split_in
from ..._sources.source import Source
from ..._writer.splitting.classes import NO_CLASS, class_name
from ..._writer.splitting.splitter import SplitHistory, Splitter
from ..columns.selection import SplitColumns, redrawn_splits
from .rules import binding_rule


def make_splitter(source: Source, columns: SplitColumns, options: Options, base: Manifest | None) -> Splitter:
    naming_column, key = columns
    redrawn = redrawn_splits(source, options)
    if not options.has_shares:
        splitter = Splitter(None, _default_split(source, options, base, naming_column), naming_column)
        _check_no_train_beside_folds(splitter, source, options, base)
        return splitter
    left_alone = tuple(sorted(set(source.splits) - redrawn)) if naming_column else ()
    rule = SplitRule(
        _method(options), dict(options.split or ()), key, options.seed or 0, None, left_alone, not left_alone
    )
    history = _history(options, base)
    earlier = base._split_rule if base else None
    if earlier and rule.method == earlier.method == "group" and rule.key == earlier.key:
        history = replace(history, is_grouped=True)
        is_whole = rule.placed_every_row and (earlier.placed_every_row or not options.append)
        rule = replace(rule, key_type=earlier.key_type, left_alone=earlier.left_alone, placed_every_row=is_whole)
    splitter = Splitter(rule, naming_column=naming_column, redrawn=redrawn, history=history)
    _check_no_train_beside_folds(splitter, source, options, base)
    return splitter


def _method(options: Options) -> str:
    if options.group:
        return "group"
    if options.ordered:
        return "ordered"
    return "stratified" if options.stratify else "random"


def _default_split(source: Source, options: Options, base: Manifest | None, naming_column: str | None) -> str:
    if options.split:
        return options.split[0][0]
    if base is None or naming_column:
        return "train"
    if not options.append:
        return "test"
    say_where = f"Say where the new rows go with {option('split')}."
    if len(base.splits) > 1:
        raise UsageError(f"{base._folder} has the splits {listed(base.splits)}.", say_where)
    [only_split] = base.splits
    named = split_in(source.label.rpartition("/")[2])
    if named and named[0] != only_split and "train" in (named[0], only_split):
        raise UsageError(
            f"{source.label} is named for the split {quoted(named[0])}, "
            f"and {base._folder} has only {quoted(only_split)}.",
            say_where,
        )
    return only_split


def _check_no_train_beside_folds(splitter: Splitter, source: Source, options: Options, base: Manifest | None) -> None:
    """With folds, "train" stands for them, so rows in a split of that name would never be trained on."""
    if not (options.append and base and base._profile.has_folds):
        return
    declared = set(source.splits) - splitter.redrawn if splitter.naming_column else set()
    if "train" in declared.union(splitter.own_splits):
        raise UsageError(
            f'{base._folder} has folds, and "train" stands for all of them.',
            f"Divide the new rows among them with {option('folds', len(base._profile.folds))}.",
        )


def _history(options: Options, base: Manifest | None) -> SplitHistory:
    if base is None or not options.append:
        return SplitHistory()
    shares = dict(options.split or ())
    counted = [run["split_by"] in ("random", "stratified", "ordered") for run in base.runs]
    alike = [c and dict(run["options"].get("split", ())) == shares for c, run in zip(counted, base.runs, strict=True)]
    rows = {split: sum(compress(base._rows_by_run(split), alike)) for split in shares}
    drawn = [run for run in base.runs if run["split_by"] in ("random", "stratified")]
    draws = sum((run["options"].get("seed") or 0) == (options.seed or 0) for run in drawn)
    key = base.series if options.ordered else options.stratify
    return SplitHistory(draws, tuple(rows.values()) if any(rows.values()) else (), _class_rows(base, key, rows))


def _class_rows(base: Manifest, key: str | None, rows: dict[str, int]) -> dict[str, list[int]] | None:
    """Each class's rows in each split, if the statistics count it and cover just these `rows`."""
    found: dict[str, list[int]] = {}
    for number, (split, own_rows) in enumerate(rows.items()):
        facts = base.splits[split].statistics.get(key or "", {}) if split in base.splits else {}
        if "counts" not in facts or base.splits[split].rows != own_rows:
            return None
        counts = {class_name(v.encode() if isinstance(v, str) else v): count for v, count in facts["counts"]}
        for name, count in (counts | {NO_CLASS: facts["missing"]}).items():
            found.setdefault(name, [0] * len(rows))[number] = count
    return found


def check_group_unit_is_known(
    key_type: Feature | None, source: Source, options: Options, base: Manifest | None
) -> None:
    """Format 1 does not record the type of a key that was dropped, and a time in another unit is another group.

    Files of the first run's format are taken to have its unit. Other formats have other usual ones.
    """
    rule = binding_rule(base, options)
    if not (base and rule and rule.method == "group" and key_type and key_type.time):
        return
    if rule.key_type or rule.key in base._profile.by_name:
        return
    earlier_formats = {facts.get("format") for facts in base.runs[0]["sources"]}
    if {facts["format"] for facts in source.report({}, Remarks()).detected} != earlier_formats:
        raise UsageError(
            f"{base._folder} does not record the unit of the times in {quoted(rule.key)}, and these rows come in "
            "another format, so its groups could part.",
            f"Convert all the rows at once. If the times were {key_type.type_name} then too, repeat "
            f"{option('group', rule.key)} and any {option('seed')}, with {Check.SPLIT_RULE.override}.",
        )
