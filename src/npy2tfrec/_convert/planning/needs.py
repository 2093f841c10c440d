"""What a run has to learn of all its rows before it can write any. Most runs need nothing."""

from dataclasses import dataclass

from ..._format.manifest import Manifest
from ..._format.schema import Feature, identifying_features, time_columns
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.base import Source
from ..._writer.column_plan import Schema
from ..._writer.splitting.splitter import Splitter
from ..split_rules import binding_rule, groups_cannot_be_compared, must_compare_groups


@dataclass(frozen=True)
class Needs:
    """The columns to read of every row, by what they are for."""

    #: To drop duplicates: the features by which two rows are the same.
    identity: tuple[str, ...] = ()
    #: To find rows that are appended a second time: all features.
    whole_row: tuple[str, ...] = ()
    #: The inputs whose identical files must share a split.
    images: tuple[str, ...] = ()
    #: The column of groups, if some rows are placed by other means than its hash.
    group: str | None = None
    #: The columns that may be the rows' time.
    times: tuple[Feature, ...] = ()
    #: Whether to check that an append puts no row of train after a held-out one.
    checks_appended_times: bool = False
    #: Whether to check the same of an ordered dataset that is divided anew.
    checks_kept_splits: bool = False
    #: The dataset that is appended to, if its rows have to be compared with the new ones.
    existing: Manifest | None = None

    def __bool__(self) -> bool:
        return bool(self.identity or self.whole_row or self.images or self.group or self.times)


def find_needs(
    schema: Schema,
    splitter: Splitter,
    rule: SplitRule | None,
    source: Source,
    options: Options,
    base: Manifest | None,
    is_ordered_on_request: bool,
) -> Needs:
    """`rule` is the one that the dataset will have after the run."""
    existing = base if options.append else None
    names = [feature.name for feature in schema.features]
    inputs = [name for name in names if name not in (*schema.labels, *schema.ids)]
    has_one_split = splitter.method == "single" and set(existing.splits if existing else ()) <= {splitter.default}
    seeks_copies = not (has_one_split or options.split_column) and Check.DUPLICATES not in options.allow

    identity = identifying_features(inputs, names, schema.series, schema.time) if options.drop_duplicates else []
    # A copy has the group of its original, and so joins it.
    is_placed_by_group = bool(rule and rule.method == "group" and rule.placed_every_row)
    whole_row = names if existing and seeks_copies and not is_placed_by_group else []
    images = []
    if seeks_copies and (splitter.rule or existing):
        images = [feature.name for feature in schema.features if feature.media and feature.name in inputs]

    group = None
    if rule and not has_one_split and must_compare_groups(rule, splitter.rule is not None, source, options):
        if rule.key not in (names if existing else schema.columns):
            raise groups_cannot_be_compared(rule, existing._folder if existing else source.label)
        group = rule.key
    elif images and splitter.method == "group" and (splitter.key in names or not existing):
        group = splitter.key

    times = time_columns(schema.features, schema.time)
    checks_time = Check.TIME_ORDER not in options.allow
    was_ordered = _trains_on_the_past(binding_rule(existing, options))
    checks_appended_times = was_ordered and checks_time and len(times) == 1 and not is_ordered_on_request
    reads_ordered = any(_trains_on_the_past(binding_rule(dataset, options)) for dataset in source.datasets)
    checks_kept_splits = reads_ordered and checks_time and len(times) == 1 and splitter.method == "ordered"
    if not (schema.time or checks_appended_times or (splitter.method == "ordered" and checks_time)):
        times = []

    compares = identity or whole_row or images or group or checks_appended_times
    existing = existing if compares else None
    return Needs(
        identity=tuple(identity),
        whole_row=tuple(whole_row),
        images=tuple(images),
        group=group,
        times=tuple(times),
        checks_appended_times=checks_appended_times,
        checks_kept_splits=checks_kept_splits,
        existing=existing,
    )


def _trains_on_the_past(rule: SplitRule | None) -> bool:
    return rule is not None and rule.method == "ordered" and "train" not in list(rule.shares)[1:]
