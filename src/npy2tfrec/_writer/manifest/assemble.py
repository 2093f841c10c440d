"""The manifest of a finished run, alone or added to the dataset that it appends to."""

from collections.abc import Sequence
from dataclasses import replace

from ..._errors import SourceError
from ..._format.manifest import Manifest, Shard, Split
from ..._format.run import Run
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._options.convert import Options
from ..._storage import Location
from ..._wording import counted, quoted
from ..column_plan import Schema
from ..totals import SplitTotals, Totals
from ..writer import Written
from .lineage import Lineage
from .training import choose_training, with_new_categories
from .version import oldest_format_version


def assemble(
    folder: Location, lineage: Lineage, schema: Schema, written: Written, run: Run, options: Options
) -> Manifest:
    """Return the manifest that commits a run. The totals in `written` are changed, and are of no use afterwards."""
    appended_to = lineage.base if options.append else None
    # These are taken first, since they are about to be merged with the statistics of earlier rows.
    new_statistics = [
        SplitStatistics(written.totals.splits[name].rows, written.totals.statistics(name, schema))
        for name in run.splits
    ]
    _forget_moved_clusters(written.totals, run)
    totals = _totals_of(appended_to, schema)
    totals.merge(written.totals, schema)
    splits = {
        name: Split(shards, totals.statistics(name, schema), totals.splits[name].clusters_to_json())
        for name, shards in _all_shards(appended_to, written, run).items()
    }
    _check_rows_have_series(schema, new_statistics)

    features = _mark_missing_values(schema.features, totals, lineage.copied)
    training = choose_training(features, schema.labels, splits, lineage, options)
    run = replace(run, folds=training.fold_count)
    if not appended_to:
        run = _with_inheritance(run, features, lineage)
    earlier_runs = appended_to.runs if appended_to else ()
    manifest = Manifest(
        features=features,
        labels=schema.labels,
        ids=schema.ids,
        splits=splits,
        largest_record_bytes=totals.largest_record_bytes,
        training=training.constants,
        runs=(*earlier_runs, run.to_json()),
        series=schema.series,
        time=schema.time,
        _folder=folder,
        _split_rule=lineage.split_rule,
    )
    if appended_to or lineage.copied:
        manifest = with_new_categories(manifest)
    return replace(manifest, format_version=oldest_format_version(manifest))


def _forget_moved_clusters(totals: Totals, run: Run) -> None:
    """Forget the clusters, which say where the rows of a class lie together, if the rows have been moved since."""
    for split in totals.splits.values():
        if run.shuffled:
            split.clusters.clear()
        elif run.sorted:
            # The classes may still lie together, but anywhere in the split.
            for clusters in split.clusters.values():
                for cluster in clusters.values():
                    cluster.spans = [[0, split.rows]]


def _totals_of(dataset: Manifest | None, schema: Schema) -> Totals:
    """Return the totals of the rows that a dataset already has."""
    if dataset is None:
        return Totals()
    splits = {
        name: SplitTotals.from_json(schema, 0, split.rows, split.statistics, split._clusters)
        for name, split in dataset.splits.items()
    }
    return Totals(splits=splits, largest_record_bytes=dataset.largest_record_bytes)


def _all_shards(appended_to: Manifest | None, written: Written, run: Run) -> dict[str, tuple[Shard, ...]]:
    """Return each split's earlier shards, followed by those of this run."""
    shards = {}
    if appended_to:
        shards = {name: split.shards for name, split in appended_to.splits.items()}
    for name in run.splits:
        shards[name] = (*shards.get(name, ()), *written.shards[name])
    return shards


def _check_rows_have_series(schema: Schema, splits: list[SplitStatistics]) -> None:
    if not schema.series:
        return
    series = next(feature for feature in schema.features if feature.name == schema.series)
    statistics = [split.of(series) for split in splits]
    rows_without = sum(each.missing + each.nan for each in statistics)
    if rows_without:
        raise SourceError(
            f"{quoted(schema.series)} does not say which series {counted(rows_without, 'row')} belong to.",
            "Give each a value.",
        )


def _mark_missing_values(features: Sequence[Feature], totals: Totals, copied: Manifest | None) -> tuple[Feature, ...]:
    """Return the features, with `gaps` set on those that lack a value here or in the dataset that was copied."""
    incomplete: set[str] = set()
    for split in totals.splits.values():
        incomplete.update(name for name, statistics in split.features.items() if statistics.missing)
    if copied:
        incomplete.update(feature.name for feature in copied.features if feature.gaps)
    return tuple(replace(feature, gaps=feature.gaps or feature.name in incomplete) for feature in features)


def _with_inheritance(run: Run, features: Sequence[Feature], lineage: Lineage) -> Run:
    """Return a dataset's first run, with what it takes from the dataset that `like=` names or that it copies.

    That is which features hold NaN there, and whether the training constants (class ids and scaling) are borrowed.
    """
    origin = lineage.base or lineage.copied
    if origin is None:
        return run
    floats = [feature for feature in features if feature.is_float]
    with_nan = [feature.name for feature in floats if origin._profile.holds_nan(feature)]
    is_like_another = lineage.base is not None or origin._profile.is_like_another
    return replace(run, inherited_nan=with_nan, like=is_like_another)
