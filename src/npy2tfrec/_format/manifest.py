"""The manifest: everything that is known of a dataset without reading its shards.

A *run* is one write to the dataset: its first conversion, or an append. A `BlockRun` is unrelated to those runs.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from .._errors import UsageError
from .._storage import Location
from .._wording import counted, listed, quoted, sized
from .names import INDEX_FOLDER, MANIFEST, fold_name, index_name, tag_of
from .notebook import SplitSize, manifest_html
from .profile.categories import vocabulary_of
from .profile.classes import class_names, class_weights
from .profile.data_profile import DataProfile
from .profile.encoded_names import encoded_names
from .profile.scaling import unscale
from .profile.tensor_bytes import tensor_bytes
from .run import Run, reading_rules
from .schema import Feature
from .split_rule import SplitRule
from .statistics import SplitStatistics

#: The newest version that we read. A dataset is written in the oldest version whose readers do not misread it.
FORMAT_VERSION = 3

#: Some consecutive blocks, as (rows in all, rows per block, bytes of all records). The last block may have fewer rows.
BlockRun = tuple[int, int, int]

_SPLITS_IN_A_REPR = 5
# With an option, `json.dumps` would build an encoder for each line.
_STRICT_JSON = json.JSONEncoder(allow_nan=False)


@dataclass(frozen=True)
class Shard:
    """One TFRecord file. `path` is relative to the dataset's folder."""

    path: str
    rows: int
    bytes: int
    crc32c: int
    compression: str
    blocks: tuple[BlockRun, ...]
    #: Whether another tool wrote the file, and `npy2tfrec index` only added its block index.
    foreign: bool = False

    def __repr__(self) -> str:
        return f"<Shard {quoted(self.path, 120)}: {counted(self.rows, 'row')}, {sized(self.bytes)}>"

    @property
    def index_path(self) -> str:
        """The path of its block index, relative to the dataset's folder."""
        if self.foreign:
            return f"{INDEX_FOLDER}/{self.crc32c:08x}-{self.bytes}.index"
        return index_name(self.path)

    def to_json(self) -> dict[str, Any]:
        document = dict(vars(self))
        if not self.foreign:
            del document["foreign"]
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Shard":
        scalars = {name: document[name] for name in ("path", "rows", "bytes", "crc32c", "compression")}
        return cls(**scalars, blocks=tuple(map(tuple, document["blocks"])), foreign=bool(document.get("foreign")))


@dataclass(frozen=True)
class Split:
    """A named part of a dataset, such as train: its shards, and the statistics of its rows."""

    shards: tuple[Shard, ...]
    #: A dict for each feature's name. docs/reference/format.md lists its keys.
    statistics: dict[str, dict[str, Any]]
    #: For each label, the classes whose rows lie close together. None if a release before 2.0 wrote the split.
    _clusters: dict[str, list[Any]] | None = field(default=None, compare=False)

    def __repr__(self) -> str:
        return f"<Split: {self._summary}>"

    @property
    def _summary(self) -> str:
        return f"{counted(self.rows, 'row')} in {counted(len(self.shards), 'shard')}, {sized(self.bytes)}"

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)

    def _to_json(self) -> dict[str, Any]:
        shards = [shard.to_json() for shard in self.shards]
        document: dict[str, Any] = {"rows": self.rows, "shards": shards, "statistics": self.statistics}
        if self._clusters is not None:
            document["clusters"] = self._clusters
        return document


@dataclass(frozen=True)
class Manifest:
    """A dataset's schema, splits and statistics. `read_manifest` and `convert` return one.

    Members that start with an underscore are for the rest of this package, and not for users.
    """

    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    splits: dict[str, Split]
    largest_record_bytes: int
    #: Each feature's vocabulary and scaling constants, fixed when the train split was first written.
    training: dict[str, dict[str, Any]]
    #: The conversion and each append, as JSON.
    runs: tuple[dict[str, Any], ...]
    _folder: Location = field(compare=False)
    format_version: int = 1
    #: The feature whose value says which time series a row belongs to.
    series: str | None = None
    #: The feature by which the rows were put in order.
    time: str | None = None
    #: How the rows were divided among the splits. None if the sources or the user named every row's split.
    _split_rule: SplitRule | None = None

    def __hash__(self) -> int:
        """Let a manifest be a key of the dict that `mix` takes."""
        return hash(self.features)

    def __repr__(self) -> str:
        lines = [f"split {quoted(name)}: {split._summary}" for name, split in self.splits.items()]
        if len(lines) > _SPLITS_IN_A_REPR:
            shown = _SPLITS_IN_A_REPR - 1
            lines[shown:] = [f"and {len(lines) - shown:,} more splits"]
        roles = {"inputs": self.inputs, "labels": self.labels, "ids": self.ids}
        lines += [f"{role}: {listed(names, 5)}" for role, names in roles.items() if names]
        return "\n  ".join([f"<Manifest of {quoted(self._folder, 200)}", *lines]) + ">"

    def _repr_html_(self) -> str:
        splits = {name: SplitSize(split.rows, len(split.shards), split.bytes) for name, split in self.splits.items()}
        roles = dict.fromkeys(self.ids, "id") | dict.fromkeys(self.labels, "label")
        return manifest_html(str(self._folder), splits, self.features, roles)

    @property
    def path(self) -> str:
        """Where the manifest is."""
        return str(self._folder / MANIFEST)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The features that a model gets by default: all but labels and ids."""
        return self._profile.inputs

    def feature(self, name: str) -> Feature:
        """Return the feature of this name."""
        return self._profile.feature(name)

    def shard_paths(self, split: str | None = None) -> list[str]:
        """Return the TFRecord files of a split, or of several as in "train+val", in row order."""
        slices = self._profile.slices(split)
        if any(split_slice.rows < self.splits[split_slice.split].rows for split_slice in slices):
            raise UsageError(f"{quoted(split)} is not whole files.", "Name whole splits, or read it with load().")
        folder = self._folder.absolute()
        return [str(folder / shard.path) for split_slice in slices for shard in self.splits[split_slice.split].shards]

    def class_names(self, label: str | None = None) -> list[Any]:
        """Return what each class id stands for. The number that a loader gives for a class is its index here.

        Raises:
            UsageError: The label is numbers that do not count from 0, and was not converted as `categorical`.
        """
        return class_names(self._profile, self._profile.label(label))

    def class_weights(self, label: str | None = None) -> dict[int, float]:
        """Return weights that make the classes of the train split count equally, for Keras's `class_weight=`."""
        return class_weights(self._profile, self._profile.label(label))

    def vocabulary(self, name: str) -> list[Any]:
        """Return a category's values in the order of their ids, which start at 1. For a label, its `class_names`.

        For integers that the source gave names, as Hugging Face's ClassLabel does, these are the names from 0.
        """
        return vocabulary_of(self._profile, self.feature(name))

    def unscale(self, values: Any, label: str | None = None, fold: int | Literal["all"] | None = None) -> Any:
        """Return predictions in the label's own units, as a float64 array: the inverse of `normalize_label=True`.

        With folds, `fold` is the one that the model's loader had, or "all" if it had none.
        """
        return unscale(self._profile, self._profile.label(label), values, fold)

    def encoded_names(
        self,
        features: str | Sequence[str] | None = None,
        *,
        label: str | Sequence[str] | Literal[False] | None = None,
        window: int | None = None,
    ) -> list[str]:
        """Return the name of each column of the matrix that `encode=True` gives, with these options of `load`."""
        if features is None:
            labels = self.labels if label is None else _as_names(label or ())
            features = self._profile.default_inputs(labels, in_windows=window is not None)
        return encoded_names(self._profile, map(self.feature, _as_names(features)))

    def memory_bytes(self, batch_size: int | None = None, split: str | None = None) -> int:
        """Return the bytes that one batch takes as tensors; without `batch_size`, the whole split.

        Text and ragged features count at their mean size, and images as RGB at their largest. The
        model's own memory comes on top.
        """
        return tensor_bytes(self._profile, self._profile.slices(split), batch_size)

    def to_json(self) -> dict[str, Any]:
        """Return the manifest as it is on disk."""
        document: dict[str, Any] = {
            "format_version": self.format_version,
            "features": [feature.to_json() for feature in self.features],
            "labels": list(self.labels),
            "ids": list(self.ids),
        }
        if self.series is not None:
            document["series"] = self.series
        if self.time is not None:
            document["time"] = self.time
        return document | {
            "split_rule": self._split_rule.to_json() if self._split_rule else None,
            "largest_record_bytes": self.largest_record_bytes,
            "splits": {name: split._to_json() for name, split in self.splits.items()},
            "training": self.training,
            "runs": list(self.runs),
        }

    @cached_property
    def _runs(self) -> tuple[Run, ...]:
        return tuple(map(Run.from_json, self.runs))

    @cached_property
    def _profile(self) -> DataProfile:
        """What the manifest says of the values, apart from where the rows are stored."""
        runs = self._runs
        rule = self._split_rule
        fold_count = next((run.fold_count for run in runs if run.fold_count), 0)
        return DataProfile(
            name=str(self._folder),
            features=self.features,
            labels=self.labels,
            ids=self.ids,
            splits={name: SplitStatistics(split.rows, split.statistics) for name, split in self.splits.items()},
            training=self.training,
            series=self.series,
            time=self.time,
            group_key=rule.key if rule and rule.method == "group" else None,
            folds=tuple(map(fold_name, range(fold_count))),
            is_like_another=any(run.like for run in runs),
            inherited_nan=frozenset(name for run in runs for name in run.inherited_nan),
            was_appended_to=len(runs) > 1,
            is_from_csv=all(source.get("format") == "csv" for run in runs for source in run.sources),
            reading=reading_rules(runs),
        )

    @property
    def _is_indexed(self) -> bool:
        """Whether its records are another tool's. Either all features have `stored_as`, or none has."""
        return self.features[0].stored_as is not None

    @property
    def _newest_first(self) -> str | None:
        """A column of dates that ran backwards in a source, and that is not stored as dates. `window=` refuses it."""
        return next((run.newest_first for run in self._runs if run.newest_first is not None), None)

    @property
    def _dropped_times(self) -> list[Any]:
        """The `dropped_times` of all runs, in ascending order. Each is the time of a row that follows dropped rows."""
        return sorted({time for run in self._runs for time in run.dropped_times})

    def _rows_by_run(self, split: str) -> list[int]:
        """Return how many of a split's rows each run wrote."""
        shards = self.splits[split].shards if split in self.splits else ()
        if self._is_indexed:
            return [sum(shard.rows for shard in shards)]
        # A shard's name has the tag of the run that wrote it, and the shards are in the order of the runs.
        shards_by_run = groupby(shards, lambda shard: tag_of(shard.path))
        row_counts = (sum(shard.rows for shard in run_shards) for _, run_shards in shards_by_run)
        return [next(row_counts, 0) if split in run.splits else 0 for run in self._runs]


def _as_names(names: str | Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def serialise(manifest: Manifest) -> bytes:
    """Return the manifest's file: strict JSON, with a line for each feature, shard and run."""
    return (_render(manifest.to_json(), levels=4, indent="") + "\n").encode()


def _render(value: Any, levels: int, indent: str) -> str:
    """Return JSON in which the outer `levels` of dicts, and the lists directly in those, have a line for each item."""
    if not levels or not value or not isinstance(value, dict | list):
        return _STRICT_JSON.encode(value)
    inner = indent + " "
    if isinstance(value, list):
        lines = [inner + _render(item, 0, inner) for item in value]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = []
    for key, item in value.items():
        # Each feature's training constants go on one line, as its statistics do.
        item_levels = 1 if key == "training" else levels - 1
        lines.append(f"{inner}{json.dumps(key)}: {_render(item, item_levels, inner)}")
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
