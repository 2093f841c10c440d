"""Following the split rule of the datasets that a run appends to, is like, or reads, and the rule that it leaves."""

from dataclasses import replace

from ..._errors import UsageError, listed, option, quoted
from ..._format.manifest import Manifest
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import Source
from ..._store.shards.adjacency import how_scattered
from ..columns.selection import redrawn_splits

_IGNORE_THE_RULE = f"To ignore how it was split, use {Check.SPLIT_RULE.override}."


def binding_rule(dataset: Manifest | None, options: Options) -> SplitRule | None:
    """Return the dataset's rule, if this run has to follow it."""
    rule = dataset._split_rule if dataset else None
    if rule is None or not rule.is_binding or Check.SPLIT_RULE in options.allow:
        return None
    return rule


def _rule_options(rule: SplitRule) -> dict[str, object]:
    """Return the option that asks for a binding rule."""
    if rule.method == "ordered":
        return {"ordered": True}
    return {"group" if rule.method == "group" else "stratify": rule.key}


def _asked_options(options: Options) -> dict[str, object]:
    return {name: getattr(options, name) for name in ("group", "stratify", "ordered") if getattr(options, name)}


def _was_split_with(dataset: Manifest, rule: SplitRule) -> str:
    [(name, value)] = _rule_options(rule).items()
    return f"{dataset._folder} was split with {option(name, value)}"


def _in_another_way(dataset: Manifest, rule: SplitRule, asked: str) -> UsageError:
    harm = {"group": "leak groups", "ordered": "mix the past with the future", "stratified": "unbalance its classes"}
    return UsageError(
        f"{_was_split_with(dataset, rule)}, and another {asked} could {harm[rule.method]}.",
        f"Leave out {asked} to split as before. {_IGNORE_THE_RULE}",
    )


def follow_rule(options: Options, dataset: Manifest) -> Options:
    """Return the options with the rule of a dataset that this run appends to, is like, or reads."""
    rule = binding_rule(dataset, options)
    if rule is None or not options.has_shares:
        return options
    asked = _asked_options(options)
    if asked and asked != _rule_options(rule):
        raise _in_another_way(dataset, rule, option(next(iter(asked))))
    return replace(options, **_rule_options(rule))  # type: ignore[arg-type]


def follow_rule_of_base(options: Options, base: Manifest) -> Options:
    """As `follow_rule`. New rows join their groups only if they are drawn with the same seed and shares."""
    options = follow_rule(options, base)
    rule = binding_rule(base, options)
    if rule is None or rule.method != "group" or not options.has_shares:
        return options
    if options.append and options.seed not in (None, rule.seed):
        raise _in_another_way(base, rule, option("seed"))
    if options.append and list(options.split or ()) != list(rule.shares.items()):
        shares = option("folds", len(base._profile.folds)) if base._profile.has_folds else option("split", rule.shares)
        raise UsageError(
            f"{_was_split_with(base, rule)}, and other shares could leak groups.",
            f"Repeat its {shares}, or name one split. {_IGNORE_THE_RULE}",
        )
    return options if options.seed is not None else replace(options, seed=rule.seed or None)


def follow_rules_of_sources(options: Options, source: Source, base: Manifest | None) -> Options:
    """Return the options with the rules of the datasets among the sources, once the sources can keep them all."""
    for dataset in source.datasets:
        rule = binding_rule(dataset, options)
        if rule and options.split_column:
            raise _in_another_way(dataset, rule, option("split_column"))
        options = follow_rule(options, dataset)
        if rule and rule.method == "ordered" and options.has_shares:
            _check_order_is_kept(dataset, rule, source, options)
    for dataset in [*filter(None, [base]), *source.datasets]:
        rule = binding_rule(dataset, options)
        if rule and rule.method != "ordered" and options.has_shares and rule.key not in source.types:
            raise UsageError(
                f"{_was_split_with(dataset, rule)}, and {source.label} does not have that column.",
                f"Convert sources that have it, and keep it with {option('id', rule.key)}. {_IGNORE_THE_RULE}",
            )
    return options


def _check_order_is_kept(dataset: Manifest, rule: SplitRule, source: Source, options: Options) -> None:
    """The splits that are cut anew must be one stretch of time, and must stay in their order."""
    earlier = ["train"] if "train" not in rule.shares else []
    in_time_order = [
        split for split in dict.fromkeys([*earlier, *rule.shares, *dataset.splits]) if split in dataset.splits
    ]
    redrawn = set(in_time_order) if options.merges_splits else redrawn_splits(source, options)
    positions = [position for position, split in enumerate(in_time_order) if split in redrawn]
    if not positions:
        return
    named = [split for split, _ in options.split or () if split in in_time_order]
    is_one_stretch = positions[-1] - positions[0] + 1 == len(positions)
    if not is_one_stretch or named != sorted(named, key=in_time_order.index):
        raise UsageError(
            f"{_was_split_with(dataset, rule)} into {listed(in_time_order)}, and these shares would change that order.",
            f"Name neighbouring splits, the earliest first. {_IGNORE_THE_RULE}",
        )
    if not (options.time or dataset.time) and any(how_scattered(dataset, in_time_order[at]) for at in positions):
        raise UsageError(
            f"{_was_split_with(dataset, rule)} and then shuffled, so the order of its rows is lost.",
            f"Name its time column with {option('time')}, or convert the first sources again. {_IGNORE_THE_RULE}",
        )


def rule_to_store(drawn: SplitRule | None, source: Source, options: Options, base: Manifest | None) -> SplitRule | None:
    """Return the dataset's rule after this run. `drawn` is the rule by which the run draws rows, if it draws any."""
    if base and options.append:
        return _rule_after_append(drawn, base._split_rule)
    if drawn:
        return drawn
    if options.split_column or Check.SPLIT_RULE in options.allow:
        return None
    if base:
        return base._split_rule and replace(base._split_rule, placed_every_row=False)
    rules = [dataset._split_rule for dataset in source.datasets]
    known = sorted(filter(None, rules), key=lambda rule: not rule.is_binding)
    if not known:
        return None
    is_unchanged = not options.merges_splits and all(rule == known[0] for rule in rules)
    return known[0] if is_unchanged else replace(known[0], placed_every_row=False)


def _rule_after_append(drawn: SplitRule | None, earlier: SplitRule | None) -> SplitRule | None:
    """A dataset keeps its rule. One that had none to keep takes the append's."""
    rule = earlier
    if earlier is None or (drawn and drawn.is_binding and not earlier.is_binding):
        rule = drawn
    if rule is None or drawn == earlier:
        return rule
    return replace(rule, placed_every_row=False)


def must_compare_groups(rule: SplitRule | None, draws: bool, source: Source, options: Options) -> bool:
    """Whether this run could put a group in two splits, since it does not place all rows by their keys' hash."""
    if rule is None or rule.method != "group" or rule.placed_every_row or Check.SPLIT_RULE in options.allow:
        return False
    return draws or options.append or (len(source.datasets) > 1 and not options.merges_splits)


def groups_cannot_be_compared(rule: SplitRule, dataset: object) -> UsageError:
    return UsageError(
        f"{dataset} is split with {option('group', rule.key)} but does not store {quoted(rule.key)}, so these rows "
        "could put a group in two splits.",
        f"Convert all the rows at once, keeping that column with {option('id', rule.key)}. "
        f"If no group is in two splits, use {Check.SPLIT_RULE.override}.",
    )
