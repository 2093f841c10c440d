"""`inspect` on a dataset: it gathers what was asked for, and prints it as text or as JSON."""

from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._errors import Npy2TfrecError, UsageError
from ..._format.manifest import Manifest
from ..._format.statistics import SplitStatistics
from ..._format.validation import read_manifest
from ..._loader.duplicates import Duplicates, count_duplicates
from ..._progress import ProgressBar
from ..._sampling.filters import filter_rows
from ..._sampling.preview import first_rows
from ..._statistics.merging import merged_statistics
from ..._store.row_store import Columns, RowStore
from ..._store.shards.store import ShardStore
from ..._wording import counted
from ..advice.loading import load_line
from ..advice.training import training_warnings
from ..terminal import say, say_json, say_wrapped
from ..text.memory import TensorMemory, say_memory
from ..text.rows import rows_json, say_rows
from ..text.splits import main_split
from .duplicates import duplicates_json, say_duplicates
from .features import sample_uncounted_features, say_features
from .splits import say_classes, say_splits


class _Filter(NamedTuple):
    """The condition of --where, and how many rows it chose from."""

    condition: str
    all_rows: int


@dataclass
class _Inspection:
    """What was found out about the rows that the user chose."""

    store: RowStore
    #: The statistics of the whole splits that those rows lie in.
    statistics: SplitStatistics
    warnings: list[str]
    #: The first rows, and how many those are.
    head: Columns
    head_rows: int
    #: These are None unless the user asked for them.
    filter: _Filter | None = None
    memory: TensorMemory | None = None
    duplicates: list[Duplicates] | None = None


def describe_dataset(
    path: str,
    split: str | None,
    *,
    where: str | None,
    head: int,
    batch_size: int | None,
    plot: str | None,
    duplicates: bool,
    as_json: bool,
    bar: ProgressBar,
) -> None:
    """Print a dataset's splits, features and warnings, and whatever else the flags of `inspect` ask for."""
    manifest = read_manifest(path)
    split = split or main_split(manifest)
    if where is not None and duplicates:
        raise UsageError("--duplicates compares all the rows, so it cannot be used with --where.", "Choose one.")
    whole = ShardStore(manifest, split)
    inspection = _inspect_store(whole if where is None else _matching_rows(whole, where), head)
    if where is not None:
        inspection.filter = _Filter(where, whole.rows)
    if batch_size:
        inspection.memory = TensorMemory(
            batch_size,
            batch_bytes=manifest.memory_bytes(min(batch_size, inspection.store.rows), split),
            whole_bytes=manifest.memory_bytes(inspection.store.rows, split),
        )
    if plot:
        from ..plot.figure import save_plot

        save_plot(inspection.store, inspection.statistics, plot)
    if duplicates:
        bar.total_bytes = sum(stored_split.bytes for stored_split in manifest.splits.values())
        with closing(bar):
            inspection.duplicates = count_duplicates(manifest, bar)
    if as_json:
        say_json(_inspection_json(manifest, inspection))
        return
    _say_inspection(manifest, inspection)
    if plot:
        say(f"Drew {plot}.")


def _matching_rows(whole: ShardStore, condition: str) -> RowStore:
    """Return the rows that match a condition, as the only split of a dataset."""
    store = filter_rows(whole, condition, measured=whole.profile.by_name)
    store.splits = [store.name]
    store.profile = replace(store.profile, splits={store.name: store.statistics})
    return store


def _inspect_store(store: RowStore, head_rows: int) -> _Inspection:
    """Read a store's first rows, and judge its statistics."""
    head_rows = min(head_rows, store.rows)
    head = first_rows(store, head_rows) if head_rows else {}
    splits = [store.profile.splits[name] for name in store.splits]
    statistics = merged_statistics(store.profile, splits, counted=store.profile.by_name)
    return _Inspection(store, statistics, training_warnings(store.profile, statistics), head, head_rows)


def _inspection_json(manifest: Manifest, inspection: _Inspection) -> dict[str, Any]:
    document = {"path": manifest.path, **manifest.to_json(), "warnings": inspection.warnings}
    if inspection.filter:
        matching = inspection.statistics
        document["where"] = {
            "condition": inspection.filter.condition,
            "rows": matching.rows,
            "statistics": matching.documents,
        }
    if inspection.head_rows:
        document["head"] = rows_json(manifest.features, inspection.head, inspection.head_rows)
    if inspection.memory:
        document["memory"] = inspection.memory.to_json()
    if inspection.duplicates is not None:
        document["duplicates"] = duplicates_json(inspection.duplicates)
    return document


def _say_inspection(manifest: Manifest, inspection: _Inspection) -> None:
    store = inspection.store
    warnings = list(inspection.warnings)
    say(f"{manifest._folder}: {counted(len(manifest.features), 'feature')}, format {manifest.format_version}")
    say_splits(manifest)
    if inspection.filter:
        all_rows = counted(inspection.filter.all_rows, "row")
        say(f"Of the {all_rows} of {store.name}, {store.rows:,} match --where. What follows is of those.")
    try:
        sample = sample_uncounted_features(store, inspection.statistics)
    except Npy2TfrecError as error:  # The manifest alone still tells much of a dataset whose shards cannot be read.
        sample = {}
        problem, _ = error._with_flags
        warnings.append(problem)
    say_features(store, inspection.statistics, sample)
    for label in manifest.labels:
        say_classes(store.profile, label)
    if inspection.head_rows:
        say()
        say_rows(manifest.features, inspection.head, inspection.head_rows, always=manifest.labels + manifest.ids)
    if inspection.memory:
        say_memory(f"all of {store.name}", inspection.memory)
    if inspection.duplicates is not None:
        say_duplicates(manifest, inspection.duplicates)
    if warnings:
        say()
    for warning in warnings:
        say_wrapped("Warning:", warning)
    say()
    say(f"Load it with: {load_line(manifest, inspection.filter.condition if inspection.filter else None)}")
