"""The statistics of arrays: which features an option needs them of, and the one pass that takes them."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from itertools import accumulate, pairwise
from typing import Any

from ..._format.profile.data_profile import DataProfile
from ..._integers import arange
from ..._options.load import ReadOptions
from ..._options.load_values import names_in
from ..._statistics.features import FeatureStatistics
from ..._statistics.measuring import measure_features
from ..._statistics.running import RunningStatistics
from ..._threads import ordered_map, usable_cores
from ..openable import target_names
from .splits import RowNumbers, positions_between
from .table import ArrayTable

_MAX_THREADS = 4


def names_to_measure(profile: DataProfile, options: ReadOptions) -> set[str]:
    """Return the features whose statistics a loader with these options needs."""
    targets = target_names(profile, options)
    names = set(names_in(options.sample_weight))
    if options.normalize or options.encode in (True, "ids") or options.missing in ("mean", "mask"):
        names.update(names_in(options.features) or set(profile.by_name) - set(profile.ids), options.future)
    if options.encode or options.normalize_label or options.balance or options.window:
        names.update(targets)
    if options.shuffle is True:  # A rare class has to be known to be spread through the epoch.
        names.update(name for name in profile.labels if profile.feature(name).has_one_value)
    return names & profile.by_name.keys()


def measure_splits(
    table: ArrayTable, rows_by_split: Mapping[str, RowNumbers], chunk_rows: Sequence[int], names: Collection[str]
) -> dict[str, dict[str, dict[str, Any]]]:
    """Return each split's statistics of some features, as a manifest holds them.

    The rows are measured in the chunks that `convert` would make of them, so that even the rounding is the same.
    """
    table = table.select(names)
    features = table.schema.features
    labels = table.schema.labels

    def measure(bounds: tuple[int, int]) -> dict[str, dict[str, FeatureStatistics]]:
        start, stop = bounds
        columns = table.read(arange(start, stop))
        by_split = {}
        for split, numbers in rows_by_split.items():
            rows = positions_between(numbers, start, stop)
            if len(rows) == stop - start:
                by_split[split] = measure_features(features, columns, labels, measured=True)
            elif len(rows):
                of_split = {name: column.take(rows) for name, column in columns.items()}
                by_split[split] = measure_features(features, of_split, labels, measured=True)
        return by_split

    running = {split: RunningStatistics(features, labels) for split in rows_by_split}
    chunks = pairwise(accumulate(chunk_rows, initial=0))
    with closing(ordered_map(measure, chunks, min(_MAX_THREADS, usable_cores()))) as results:
        for by_split in results:
            for split, statistics in by_split.items():
                running[split].add(statistics)
    return {split: statistics.documents() for split, statistics in running.items()}
