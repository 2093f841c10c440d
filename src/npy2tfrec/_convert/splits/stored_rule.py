"""The split rule that a run leaves in the manifest, for later runs to follow.

`placed_every_row` is cleared whenever some rows may have got their split in another way than by that rule. A later run
then cannot tell a group's split from its key alone.
"""

from dataclasses import replace

from ..._format.manifest import Manifest
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import SizedSource


def rule_to_store(
    drawn: SplitRule | None, source: SizedSource, options: Options, base: Manifest | None
) -> SplitRule | None:
    """Return the dataset's rule after this run. `drawn` is the rule by which the run itself divides rows, if any."""
    if base and options.append:
        return _rule_after_append(drawn, base._split_rule)
    if drawn:
        return drawn
    if options.split_column or Check.SPLIT_RULE in options.allow:
        return None
    if base is None:
        return _rule_of_sources(source, options)
    if base._split_rule is None:
        return None
    return replace(base._split_rule, placed_every_row=False)


def _rule_after_append(drawn: SplitRule | None, earlier: SplitRule | None) -> SplitRule | None:
    """Return the earlier rule. The append's takes over if there was none, or if only the append's binds later runs."""
    if drawn == earlier:
        return earlier
    if drawn and (earlier is None or (drawn.is_binding and not earlier.is_binding)):
        return replace(drawn, placed_every_row=False)
    assert earlier
    return replace(earlier, placed_every_row=False)


def _rule_of_sources(source: SizedSource, options: Options) -> SplitRule | None:
    """Return the first binding rule of the datasets among the sources, or else the first rule that they have."""
    rules = [dataset._split_rule for dataset in source.datasets if dataset._split_rule]
    if not rules:
        return None
    chosen = next((rule for rule in rules if rule.is_binding), rules[0])
    all_follow_it = all(dataset._split_rule == chosen for dataset in source.datasets)
    if all_follow_it and not options.merges_splits:
        return chosen
    return replace(chosen, placed_every_row=False)
