"""Following the split rule of the datasets that a run appends to, names with `like=`, or reads as sources.

A dataset that was split by group, in order or stratified *binds* later runs: if they give shares, they have to divide
their rows in the same way. A random split binds nothing. To *draw* a row is to choose its split by a rule.
"""

from dataclasses import replace
from typing import Any

from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import SizedSource
from ..._store.shards.adjacency import how_scattered
from ..._wording import listed, option, quoted
from .split_columns import redrawn_splits

_IGNORE_THE_RULE = f"To ignore how it was split, use {Check.SPLIT_RULE.override}."
#: What could come of breaking a rule, by its method.
_HARMS = {"group": "leak groups", "ordered": "mix the past with the future", "stratified": "unbalance its classes"}


def binding_rule(dataset: Manifest | None, options: Options) -> SplitRule | None:
    """Return the dataset's rule, if this run has to follow it."""
    rule = dataset._split_rule if dataset else None
    if rule is None or not rule.is_binding or Check.SPLIT_RULE in options.allow:
        return None
    return rule


def follow_rule_of_base(options: Options, base: Manifest) -> Options:
    """Return the options with the rule of the dataset that this run appends to, or that `like=` names."""
    options = _follow_rule(options, base)
    rule = binding_rule(base, options)
    if rule is None or rule.method != "group" or not options.has_shares:
        return options
    if options.append:
        _check_draws_groups_alike(options, base, rule)
    if options.seed is None:
        return replace(options, seed=rule.seed or None)
    return options


def _check_draws_groups_alike(options: Options, base: Manifest, rule: SplitRule) -> None:
    """Refuse another seed or other shares, with which new rows would not join their groups."""
    if options.seed not in (None, rule.seed):
        raise _breaks_rule(base, rule, "seed")
    if list(options.split or ()) == list(rule.shares.items()):
        return
    profile = base._profile
    shares = option("folds", len(profile.folds)) if profile.has_folds else option("split", rule.shares)
    raise UsageError(
        f"{_was_split_with(base, rule)}, and other shares could leak groups.",
        f"Repeat its {shares}, or name one split. {_IGNORE_THE_RULE}",
    )


def follow_rules_of_sources(options: Options, source: SizedSource, base: Manifest | None) -> Options:
    """Return the options with the rules of the datasets among the sources. Refuse sources that cannot keep a rule."""
    for dataset in source.datasets:
        rule = binding_rule(dataset, options)
        if rule is None:
            continue
        if options.split_column:
            raise _breaks_rule(dataset, rule, "split_column")
        options = _follow_rule(options, dataset)
        if rule.method == "ordered" and options.has_shares:
            _check_order_is_kept(dataset, rule, source, options)
    if base:
        _check_source_has_key(base, source, options)
    for dataset in source.datasets:
        _check_source_has_key(dataset, source, options)
    return _keep_tiles_together(options, source)


def _keep_tiles_together(options: Options, source: SizedSource) -> Options:
    """Return the options with the group that keeps the tiles of one picture in one split, unless they have another."""
    key = source.group_key
    if key is None or not options.has_shares or options.group:
        return options
    keyword = next((name for name in ("stratify", "ordered") if getattr(options, name)), None)
    if Check.SPLIT_RULE in options.allow and (keyword or key not in source.types):
        return options
    if keyword:
        raise UsageError(
            f"A split with {option(keyword)} would put tiles of one picture in several splits.",
            f"Split the whole pictures first, and then convert that dataset with {option('tile')} and no shares.",
        )
    if key not in source.types:
        raise UsageError(
            f"{source.label} has tiles without the id of their picture, so its tiles could land in several splits.",
            f"Convert the whole pictures again. If that does no harm, use {Check.SPLIT_RULE.override}.",
        )
    return replace(options, group=key)


def _follow_rule(options: Options, dataset: Manifest) -> Options:
    """Return the options with `group`, `stratify` or `ordered` set as the dataset's rule needs. Refuse a conflict."""
    rule = binding_rule(dataset, options)
    if rule is None or not options.has_shares:
        return options
    keyword, value = _option_for(rule)
    requested = {name: getattr(options, name) for name in ("group", "stratify", "ordered") if getattr(options, name)}
    if requested and requested != {keyword: value}:
        raise _breaks_rule(dataset, rule, next(iter(requested)))
    return replace(options, **{keyword: value})


def _check_source_has_key(dataset: Manifest, source: SizedSource, options: Options) -> None:
    """Refuse to draw the rows of a source that lacks the groups or classes by which a dataset was split."""
    rule = binding_rule(dataset, options)
    if rule is None or rule.method == "ordered" or not options.has_shares:
        return
    if rule.key not in source.types:
        raise UsageError(
            f"{_was_split_with(dataset, rule)}, and {source.label} does not have that column.",
            f"Convert sources that have it, and keep it with {option('id', rule.key)}. {_IGNORE_THE_RULE}",
        )


def _check_order_is_kept(dataset: Manifest, rule: SplitRule, source: SizedSource, options: Options) -> None:
    """Refuse to cut ordered splits anew, unless they are one stretch of time and stay in their order."""
    in_time_order = _splits_in_time_order(dataset, rule)
    redrawn = set(in_time_order) if options.merges_splits else redrawn_splits(source, options)
    positions = [position for position, split in enumerate(in_time_order) if split in redrawn]
    if not positions:
        return
    is_one_stretch = positions[-1] - positions[0] + 1 == len(positions)
    named = [split for split, _ in options.split or () if split in in_time_order]
    are_named_in_order = named == sorted(named, key=in_time_order.index)
    if not is_one_stretch or not are_named_in_order:
        raise UsageError(
            f"{_was_split_with(dataset, rule)} into {listed(in_time_order)}, and these shares would change that order.",
            f"Name neighbouring splits, the earliest first. {_IGNORE_THE_RULE}",
        )
    can_be_sorted = options.time or dataset.time
    if not can_be_sorted and any(how_scattered(dataset, in_time_order[position]) for position in positions):
        raise UsageError(
            f"{_was_split_with(dataset, rule)} and then shuffled, so the order of its rows is lost.",
            f"Name its time column with {option('time')}, or convert the first sources again. {_IGNORE_THE_RULE}",
        )


def _splits_in_time_order(dataset: Manifest, rule: SplitRule) -> list[str]:
    """Return an ordered dataset's splits, the earliest first. Of those that the rule did not cut, train is first."""
    names = [*rule.shares, *dataset.splits]
    if "train" not in rule.shares:
        names.insert(0, "train")
    return [name for name in dict.fromkeys(names) if name in dataset.splits]


def must_compare_groups(rule: SplitRule | None, draws: bool, source: SizedSource, options: Options) -> bool:
    """Whether this run could put a group in two splits, since it does not place all rows by their keys' hash.

    `rule` is the one that the dataset has after the run, and `draws` is whether the run draws any row's split.
    """
    if rule is None or rule.method != "group" or rule.placed_every_row or Check.SPLIT_RULE in options.allow:
        return False
    joins_datasets = len(source.datasets) > 1 and not options.merges_splits
    return draws or options.append or joins_datasets


def groups_cannot_be_compared(rule: SplitRule, dataset: object) -> UsageError:
    """Return the error for a dataset that does not store the key of its groups."""
    return UsageError(
        f"{dataset} is split with {option('group', rule.key)} but does not store {quoted(rule.key)}, so these rows "
        "could put a group in two splits.",
        f"Convert all the rows at once, keeping that column with {option('id', rule.key)}. "
        f"If no group is in two splits, use {Check.SPLIT_RULE.override}.",
    )


def _option_for(rule: SplitRule) -> tuple[str, Any]:
    """Return the keyword and the value of the option that asks for a binding rule."""
    if rule.method == "ordered":
        return "ordered", True
    if rule.method == "group":
        return "group", rule.key
    return "stratify", rule.key


def _was_split_with(dataset: Manifest, rule: SplitRule) -> str:
    """Return the start of a message about a dataset's rule."""
    keyword, value = _option_for(rule)
    return f"{dataset._folder} was split with {option(keyword, value)}"


def _breaks_rule(dataset: Manifest, rule: SplitRule, keyword: str) -> UsageError:
    """Return the error for an option that would split rows in another way than the dataset's."""
    return UsageError(
        f"{_was_split_with(dataset, rule)}, and another {option(keyword)} could {_HARMS[rule.method]}.",
        f"Leave out {option(keyword)} to split as before. {_IGNORE_THE_RULE}",
    )
