"""`inspect` on a dataset: it gathers what was asked for, and prints it as text or as JSON."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from ..._errors import Npy2TfrecError
from ..._format.manifest import Manifest
from ..._format.statistics import SplitStatistics
from ..._format.validation import read_manifest
from ..._loader.duplicates import Duplicates, count_duplicates
from ..._progress import ProgressBar
from ..._sampling.preview import first_rows
from ..._store.row_store import Columns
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


@dataclass
class _Inspection:
    """What was found out about the rows that the user chose."""

    store: ShardStore
    #: The statistics of the whole splits that those rows lie in.
    statistics: SplitStatistics
    warnings: list[str]
    #: The first rows, and how many those are.
    head: Columns
    head_rows: int
    #: These are None unless the user asked for them.
    memory: TensorMemory | None = None
    duplicates: list[Duplicates] | None = None


def describe_dataset(
    path: str,
    split: str | None,
    *,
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
    inspection = _inspect_store(ShardStore(manifest, split), head)
    if batch_size:
        inspection.memory = TensorMemory(
            batch_size,
            batch_bytes=manifest.memory_bytes(batch_size, split),
            whole_bytes=manifest.memory_bytes(None, split),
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


def _inspect_store(store: ShardStore, head_rows: int) -> _Inspection:
    """Read a store's first rows, and judge its statistics."""
    head_rows = min(head_rows, store.rows)
    head = first_rows(store, head_rows) if head_rows else {}
    statistics = store.merged_statistics(counted=store.profile.by_name)
    return _Inspection(store, statistics, training_warnings(store.profile, statistics), head, head_rows)


def _inspection_json(manifest: Manifest, inspection: _Inspection) -> dict[str, Any]:
    document = {"path": manifest.path, **manifest.to_json(), "warnings": inspection.warnings}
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
    say(f"Load it with: {load_line(manifest)}")
