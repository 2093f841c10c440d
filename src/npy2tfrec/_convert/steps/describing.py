"""The last step before the commit: describing a run's shards in a manifest."""

from functools import reduce

from ..._format.conventions import TextConventions
from ..._format.manifest import Manifest
from ..._format.run import Run
from ..._format.schema import Feature
from ..._media.media_type import MediaStatistics
from ..._notes import Note
from ..._options.convert import Options
from ..._storage import Location
from ..._writer.manifest.assemble import assemble
from ..._writer.manifest.lineage import Lineage
from ..._writer.manifest.run_record import describe_run, describe_sorting, notes_of
from .empty_splits import check_has_rows, check_no_split_is_empty
from .opening import OpenedSources
from .reading_options import reading_options
from .writing import Outcome


def describe_outcome(
    outcome: Outcome,
    opened: OpenedSources,
    base: Manifest | None,
    folder: Location,
    run_id: str,
    *,
    has_one_source: bool,
) -> tuple[Manifest, list[Note]]:
    """Return the manifest to commit, and the run's notes. Refuse a run that would leave a split empty."""
    source = opened.source
    options = opened.options
    encoder = outcome.job.encoder
    totals = outcome.written.totals
    report = source.report(outcome.columns, totals.note_counts)
    check_has_rows(source, report, totals)
    existing_splits = base.splits if base and options.append else ()
    check_no_split_is_empty(encoder, totals, existing_splits)

    notes = report.notes + outcome.plan.notes + notes_of(encoder.schema, totals)
    run = describe_run(run_id, report.detected, notes, encoder, totals, options)
    run.newest_first = outcome.newest_first
    earlier_datasets = [base] if base else source.datasets
    earlier_conventions = [dataset._profile.reading.text for dataset in earlier_datasets]
    run.conventions = TextConventions.combined([*earlier_conventions, report.conventions]).to_json()
    if outcome.plan.time_range is not None:
        describe_sorting(run, outcome.plan.dropped_times)

    # A run whose only source is a dataset converts it again. It makes a copy if each split keeps the rows that it had.
    copied = None
    if has_one_source and source.datasets and base is None:
        original = source.datasets[0]
        _carry_over(run, original, outcome)
        may_change_rows = options.split or options.merges_splits or options.null or options.where or options.tile
        if not may_change_rows and not outcome.plan.has_left_out_rows:
            copied = original
    lineage = Lineage(base, copied, outcome.rule)
    manifest = assemble(folder, lineage, encoder.schema, outcome.written, run, options)
    _check_masks_agree(manifest, base, options)
    return manifest, notes


def _check_masks_agree(manifest: Manifest, base: Manifest | None, options: Options) -> None:
    """Refuse masks whose values do not mean the same in every file, here and in the dataset that `like=` names."""
    for feature in manifest.features:
        if not feature.mask or not feature.media:
            continue
        earlier = _media_by_split(base, feature) if base else []
        if earlier and options.mask_values:
            _merged(earlier).check_masks_match(feature.name, options.mask_values)
        by_split = _media_by_split(manifest, feature)
        if not options.append:  # After an append, the manifest has the earlier masks already.
            by_split += earlier
        if by_split:
            _merged(by_split).check_masks_agree(feature.name)


def _media_by_split(dataset: Manifest, feature: Feature) -> list[MediaStatistics]:
    return [split.media for split in dataset._profile.statistics_in_each_split(feature) if split.media]


def _merged(statistics: list[MediaStatistics]) -> MediaStatistics:
    return reduce(lambda first, second: first.merge(second), statistics)


def _carry_over(run: Run, original: Manifest, outcome: Outcome) -> None:
    """Add to `run`, which converts the dataset `original` again, what is recorded of that dataset's own sources.

    Later appends need their reading options and the columns that were left out. The loader's windows need to know
    which rows were neighbours.
    """
    left_out_before = [name for earlier in original._runs for name in earlier.left_out]
    run.left_out = list(dict.fromkeys([*left_out_before, *run.left_out]))
    run.earlier_options = reading_options(original)
    if outcome.job.encoder.schema.time == original.time and original._dropped_times:
        run.dropped_times = sorted({*original._dropped_times, *run.dropped_times})
    is_ordered = outcome.rule is not None and outcome.rule.method == "ordered"
    stretches = outcome.written.totals.stretches
    # If the rows kept their splits and their order, record in what order the splits came, and with how many rows.
    if is_ordered and run.split_by == "column" and stretches and not run.sorted:
        run.stretches = stretches
