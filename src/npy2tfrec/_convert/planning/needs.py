"""What a run has to learn of all its rows before it can write any. Most runs need nothing."""

from dataclasses import dataclass, replace

from ..._format.manifest import Manifest
from ..._format.names import TILE_OFFSET
from ..._format.schema import Feature, identifying_features, time_columns
from ..._format.split_rule import SplitRule
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import SizedSource
from ..._writer.column_plan import Schema
from ..._writer.splitting.splitter import Splitter
from ..splits.rules import binding_rule, groups_cannot_be_compared, must_compare_groups


@dataclass(frozen=True)
class Needs:
    """The columns that must be read of every row, by what they are for. `bool(needs)` is whether any must."""

    #: The features by which two rows are the same, if duplicates are dropped.
    identity: tuple[str, ...] = ()
    #: All features, if rows that are appended a second time have to be found.
    whole_row: tuple[str, ...] = ()
    #: The inputs that hold media, if identical files must share a split.
    media: tuple[Feature, ...] = ()
    #: Whether tiles have to be cut to be compared. Otherwise a source may give a fingerprint of the whole picture.
    compares_tiles: bool = False
    #: The ids that tell which picture a tile is from, if identical pictures have to be recognised by their tiles.
    picture_ids: tuple[str, ...] = ()
    #: The column of groups, if some rows get their split by other means than the hash of their group.
    group: str | None = None
    #: The columns that may be the rows' time.
    times: tuple[Feature, ...] = ()
    #: Whether to check that an append puts no row of train after a held-out one.
    checks_appended_times: bool = False
    #: Whether to check that new shares for an ordered dataset put no row of train after a split that they leave alone.
    checks_kept_splits: bool = False
    #: The dataset that is appended to, if its rows have to be compared with the new ones.
    existing: Manifest | None = None

    def __bool__(self) -> bool:
        return self.compares_rows or bool(self.times)

    @property
    def compares_rows(self) -> bool:
        """Whether rows that are equal in some way have to be found."""
        return bool(self.identity or self.whole_row or self.media or self.group)


def find_needs(
    schema: Schema,
    splitter: Splitter,
    rule: SplitRule | None,
    source: SizedSource,
    options: Options,
    base: Manifest | None,
    is_ordered_on_request: bool,
) -> Needs:
    """Return what a run has to read of all its rows first.

    Args:
        schema: What the run stores.
        splitter: How it chooses each row's split.
        rule: The rule that the dataset will have after the run.
        source: Its rows.
        options: Its options, with those that it inherits.
        base: The dataset that it appends to, or that `like=` names.
        is_ordered_on_request: Whether the user asked for an ordered split, rather than inheriting one.
    """
    existing = base if options.append else None
    needs = _needs_for_equal_rows(schema, splitter, rule, source, options, existing)

    times = tuple(time_columns(schema.features, schema.time))
    checks_order = Check.TIME_ORDER not in options.allow
    cuts_in_order = splitter.method == "ordered"
    # Times in different splits can be compared only if it is clear which column is the time.
    can_compare_splits = checks_order and len(times) == 1
    appends_to_ordered = _trains_on_the_past(binding_rule(existing, options))
    reads_ordered = any(_trains_on_the_past(binding_rule(dataset, options)) for dataset in source.datasets)
    # To repeat `ordered=True` in an append is to ask that the append be cut by itself, whatever the stored times are.
    checks_appended_times = can_compare_splits and appends_to_ordered and not is_ordered_on_request
    reads_times = schema.time or checks_appended_times or (cuts_in_order and checks_order)
    reads_existing = needs.compares_rows or checks_appended_times
    return replace(
        needs,
        times=times if reads_times else (),
        checks_appended_times=checks_appended_times,
        checks_kept_splits=can_compare_splits and reads_ordered and cuts_in_order,
        existing=existing if reads_existing else None,
    )


def _needs_for_equal_rows(
    schema: Schema,
    splitter: Splitter,
    rule: SplitRule | None,
    source: SizedSource,
    options: Options,
    existing: Manifest | None,
) -> Needs:
    """Return the columns by which rows are compared, to drop duplicates and to keep copies and groups in one split."""
    names = [feature.name for feature in schema.features]
    not_inputs = {*schema.labels, *schema.ids}
    inputs = [feature for feature in schema.features if feature.name not in not_inputs]
    has_one_split = _has_one_split(splitter, existing)
    seeks_copies = not has_one_split and not options.split_column and Check.DUPLICATES not in options.allow

    identity: list[str] = []
    if options.drop_duplicates:
        input_names = [feature.name for feature in inputs]
        identity = identifying_features(input_names, names, schema.series, schema.time)

    # A repeated row has its original's group. If the group alone decides the split, no search for repeats is needed.
    is_placed_by_group = rule is not None and rule.method == "group" and rule.placed_every_row
    whole_row = []
    if seeks_copies and existing and not is_placed_by_group:
        whole_row = names
    elif seeks_copies and existing and source.group_key and not any(feature.media for feature in inputs):
        # An array that is appended again may have another id, and so another group.
        whole_row = [name for name in names if name != source.group_key]

    media = []
    if seeks_copies and (splitter.rule or existing):
        media = [feature for feature in inputs if feature.media]

    group = None
    if rule and not has_one_split and must_compare_groups(rule, splitter.rule is not None, source, options):
        # Existing rows can be compared only by a column that is stored.
        readable_columns = names if existing else schema.columns
        if rule.key not in readable_columns:
            raise groups_cannot_be_compared(rule, existing._folder if existing else source.label)
        group = rule.key
    elif media and splitter.method == "group" and (splitter.key in names or not existing):
        group = splitter.key  # A row that follows a copy of its file takes its whole group along.

    needs = Needs(identity=tuple(identity), whole_row=tuple(whole_row), media=tuple(media), group=group)
    return _with_needs_of_tiles(needs, schema, options, existing) if source.group_key else needs


def _with_needs_of_tiles(needs: Needs, schema: Schema, options: Options, existing: Manifest | None) -> Needs:
    """Return the needs of rows that are tiles. Identical tiles, such as blank ones, do not link their pictures."""
    compares_whole_files = options.tile and not options.like and not existing and not needs.identity
    if compares_whole_files:
        return needs
    ids = tuple(name for name in schema.ids if name != TILE_OFFSET)
    if not ids or not needs.media:  # Without ids, nothing tells which tiles make up a picture.
        return replace(needs, compares_tiles=True, media=())
    return replace(needs, compares_tiles=True, picture_ids=ids)


def _has_one_split(splitter: Splitter, existing: Manifest | None) -> bool:
    """Whether the dataset will have only one split, so that nothing can leak between splits."""
    if splitter.method != "single":
        return False
    return existing is None or all(split == splitter.default for split in existing.splits)


def _trains_on_the_past(rule: SplitRule | None) -> bool:
    """Whether a rule cuts the rows in order, and puts no split before train."""
    if rule is None or rule.method != "ordered":
        return False
    later_splits = list(rule.shares)[1:]
    return "train" not in later_splits
