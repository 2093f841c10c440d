"""The manifest: everything that is known of a dataset without reading its shards."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any, Literal

from .._errors import UsageError, counted, listed, option, quoted, sized, suggestion
from .._storage import Location
from .classes import are_classes, class_numbers, unknown_class
from .names import INDEX_FOLDER, MANIFEST, fold_name, index_name, tag_of
from .notebook import manifest_html
from .scaling import scaling_of
from .schema import ITEM_BYTES, Feature
from .split_expressions import SplitSlice, parse_splits
from .split_rule import SplitRule

#: The newest that we read. A dataset is written in the oldest that holds it.
FORMAT_VERSION = 3
#: How many distinct values are counted, and can be one-hot encoded, unless they are a label's.
MAX_DISTINCT = 1000

#: Rows, rows per block (the last block may have fewer), and the bytes of their records.
BlockRun = tuple[int, int, int]


@dataclass(frozen=True)
class Shard:
    """One TFRecord file. `path` is relative to the dataset's folder."""

    path: str
    rows: int
    bytes: int
    crc32c: int
    compression: str
    blocks: tuple[BlockRun, ...]
    #: Whether another tool wrote it, so that it was only indexed.
    foreign: bool = False

    def __repr__(self) -> str:
        return f"<Shard {quoted(self.path, 120)}: {counted(self.rows, 'row')}, {sized(self.bytes)}>"

    @property
    def index_path(self) -> str:
        return f"{INDEX_FOLDER}/{self.crc32c:08x}-{self.bytes}.index" if self.foreign else index_name(self.path)

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not False}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Shard":
        scalars = {name: document[name] for name in ("path", "rows", "bytes", "crc32c", "compression")}
        return cls(**scalars, blocks=tuple(map(tuple, document["blocks"])), foreign=bool(document.get("foreign")))


@dataclass(frozen=True)
class Split:
    """`statistics` maps each feature's name to a dict; docs/format.md lists its keys."""

    shards: tuple[Shard, ...]
    statistics: dict[str, dict[str, Any]]
    #: For each label: where its classes lie together. None if an earlier release wrote the split.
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


@dataclass(frozen=True)
class Manifest:
    """A dataset's schema, splits and statistics. `read_manifest` and `convert` return one."""

    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    splits: dict[str, Split]
    largest_record_bytes: int
    #: Each feature's vocabulary and scaling constants, fixed when the train split was first written.
    training: dict[str, dict[str, Any]]
    runs: tuple[dict[str, Any], ...]
    _folder: Location = field(compare=False)
    format_version: int = 1
    #: The feature whose value says which time series a row belongs to.
    series: str | None = None
    #: The feature by which the rows were put in order.
    time: str | None = None
    #: How the rows were divided among the splits. None if the sources or the user named every row's split.
    _split_rule: SplitRule | None = None

    def __repr__(self) -> str:
        lines = [f"split {quoted(name)}: {split._summary}" for name, split in self.splits.items()]
        if len(lines) > 5:
            lines[4:] = [f"and {len(lines) - 4:,} more splits"]
        roles = {"inputs": self.inputs, "labels": self.labels, "ids": self.ids}
        lines += [f"{role}: {listed(names, 5)}" for role, names in roles.items() if names]
        return "\n  ".join([f"<Manifest of {quoted(self._folder, 200)}", *lines]) + ">"

    def _repr_html_(self) -> str:
        splits = {name: (split.rows, len(split.shards), split.bytes) for name, split in self.splits.items()}
        roles = dict.fromkeys(self.ids, "id") | dict.fromkeys(self.labels, "label")
        return manifest_html(str(self._folder), splits, self.features, roles)

    @property
    def path(self) -> str:
        """Where the manifest is."""
        return str(self._folder / MANIFEST)

    @property
    def inputs(self) -> tuple[str, ...]:
        """The features that a model gets by default: all but labels and ids."""
        others = {*self.labels, *self.ids}
        return tuple(feature.name for feature in self.features if feature.name not in others)

    @cached_property
    def _by_name(self) -> dict[str, Feature]:
        return {feature.name: feature for feature in self.features}

    def feature(self, name: str) -> Feature:
        if name in self._by_name:
            return self._by_name[name]
        packs = [feature.name for feature in self.features if name in (feature.members or ())]
        raise UsageError(
            f"{self._folder} has no feature {quoted(name)}.",
            f"It is part of the pack {quoted(packs[0])}."
            if packs
            else suggestion(name, (f.name for f in self.features)),
        )

    @property
    def _is_indexed(self) -> bool:
        """Whether its records are another tool's."""
        return self.features[0].stored_as is not None

    @property
    def _folds(self) -> list[str]:
        """Its own, or those of the dataset that it is like."""
        given = (run.get("folds") or run["options"].get("folds") for run in self.runs)
        return [fold_name(number) for number in range(next(filter(None, given), 0))]

    @property
    def _has_folds(self) -> bool:
        """Whether the folds are splits of its own."""
        return bool(self._folds) and self.splits.keys() >= set(self._folds)

    @property
    def _newest_first(self) -> str | None:
        """A column of dates that ran backwards in a source, and that is not stored as dates."""
        return next((run["newest_first"] for run in self.runs if "newest_first" in run), None)

    def _for_fold(self, fold: int | None) -> "Manifest":
        """With the scaling of the folds that are trained on while this one is held out."""
        if fold is None:
            return self
        if not self._folds:
            raise UsageError(f"fold={fold}: {self._folder} has no folds.", f"Convert it with {option('folds', 5)}.")
        if fold not in range(len(self._folds)):
            raise UsageError(f"fold={fold!r}: the folds of {self._folder} are 0 to {len(self._folds) - 1}.")
        training = {name: own | own["folds"][fold] if "folds" in own else own for name, own in self.training.items()}
        return replace(self, training=training)

    def _split_name(self, split: str | None) -> str:
        return split if split is not None else next(iter(self.splits)) if len(self.splits) == 1 else "train"

    def _slices(self, split: str | None, fold: int | None = None) -> list[SplitSlice]:
        groups = {}
        if self._has_folds and fold is not None:
            groups = {"train": [name for name in self._folds if name != fold_name(fold)], "val": [fold_name(fold)]}
        elif self._has_folds and "train" not in self.splits:
            groups = {"train": self._folds}
        rows = {name: own.rows for name, own in self.splits.items()}
        return parse_splits(self._split_name(split), rows, groups, str(self._folder))

    def shard_paths(self, split: str | None = None) -> list[str]:
        """The TFRecord files of a split, or of several as in "train+val", in row order."""
        folder, slices = self._folder.absolute(), self._slices(split)
        if any(own.rows < self.splits[own.split].rows for own in slices):
            raise UsageError(f"{quoted(split)} is not whole files.", "Name whole splits, or read it with load().")
        return [str(folder / shard.path) for own in slices for shard in self.splits[own.split].shards]

    def _rows_by_run(self, split: str) -> list[int]:
        """How many of a split's rows each run wrote. A shard's name has the tag of its run."""
        shards = self.splits[split].shards if split in self.splits else ()
        rows = (sum(shard.rows for shard in own) for _, own in groupby(shards, lambda shard: tag_of(shard.path)))
        if self._is_indexed:
            return [sum(rows)]
        return [next(rows, 0) if split in run["splits"] else 0 for run in self.runs]

    def _holds_nan(self, name: str) -> bool:
        """In any split, or in the dataset that this one is like, so that all of them load in one form."""
        in_splits = any(split.statistics.get(name, {}).get("nan") for split in self.splits.values())
        return in_splits or any(name in run.get("inherited_nan", ()) for run in self.runs)

    def _default_inputs(self, labels: Sequence[str], in_windows: bool) -> list[str]:
        """A window holds the label's own past. Choosing one of several labels does not make inputs of the others."""
        hidden = set(self.ids)
        if not in_windows:
            hidden.update(labels, self.labels if set(labels) & set(self.labels) else ())
        return [feature.name for feature in self.features if feature.name not in hidden]

    def _label(self, label: str | None) -> Feature:
        if label is None and len(self.labels) != 1:
            raise UsageError(f"{self._folder} has {len(self.labels) or 'no'} labels.", "Name the feature to use.")
        return self.feature(self.labels[0] if label is None else label)

    def _counted_values(self, feature: Feature) -> set[Any]:
        """Return a feature's values in all the splits that count them."""
        counts = (split.statistics.get(feature.name, {}).get("counts", ()) for split in self.splits.values())
        return {value for pairs in counts for value, _ in pairs}

    def _holds_classes(self, label: Feature) -> bool:
        """Whether a label names classes, and not amounts."""
        if label.is_category or label.value_names:
            return True
        counts = [split.statistics.get(label.name, {}).get("counts") for split in self.splits.values()]
        return not label.time and all(counts) and any(are_classes(label, pairs or ()) for pairs in counts)

    @staticmethod
    def _ignored_id(label: Feature) -> int:
        """Return a number to pad a label's class ids with, for a loss to ignore."""
        if label.dtype.startswith("uint") and not label.categorical:
            return 2 ** (8 * ITEM_BYTES[label.dtype]) - 1
        return -100

    def _training_counts(self, feature: Feature) -> Counter[Any]:
        counts = Counter[Any]()
        for split in self._folds if self._has_folds else ["train"]:
            if split in self.splits:
                counts.update(dict(self.splits[split].statistics.get(feature.name, {}).get("counts", ())))
        return counts

    def _owns_vocabulary(self, feature: Feature) -> bool:
        """Whether the ids come from its own train split, and not from a dataset that it is like."""
        if any(run.get("like") for run in self.runs):
            return False
        # Releases before 2.0 did not record that, but a dataset's own vocabulary has only values of its rows.
        counts = self._training_counts(feature)
        vocabulary = self.training.get(feature.name, {}).get("vocabulary", ())
        return not counts or {*counts, *(feature.value_names or ())}.issuperset(vocabulary)

    def _class_values(self, feature: Feature) -> list[Any]:
        if feature.classes:
            return list(feature.members or range(feature.classes))
        values = self.training.get(feature.name, {}).get("vocabulary")
        if values is None:
            raise UsageError(
                f"The classes of {quoted(feature.name)} are not known.",
                "They are kept for text and whole numbers of a train split converted without "
                f"{option('stats', False)}.",
            )
        return list(values)

    def class_names(self, label: str | None = None) -> list[Any]:
        """What each class id stands for. The number that a loader gives for a class is its index here.

        Raises:
            UsageError: The label is numbers that do not count from 0, and was not converted as `categorical`.
        """
        feature = self._label(label)
        values = self._class_values(feature)
        if feature.classes or feature.is_category:
            return values
        return class_numbers(feature, values, self._counted_values(feature))

    def class_weights(self, label: str | None = None) -> dict[int, float]:
        """For Keras's `class_weight=`: weights that make the classes of the train split count equally."""
        feature = self._label(label)
        values = self._class_values(feature)
        counts = self._training_counts(feature)
        if feature.is_category:
            present = {class_id: counts.pop(value) for class_id, value in enumerate(values) if value in counts}
            if counts:
                raise UsageError(*unknown_class(feature, min(counts)))
        else:  # A number is its own id. In a one-hot feature, and among named classes, -1 is none.
            has_no_negative_class = feature.classes or feature.value_names
            present = {int(value): count for value, count in counts.items() if value >= 0 or not has_no_negative_class}
        if not present:
            raise UsageError(f"The train split has no class counts for {quoted(feature.name)}.")
        total = sum(present.values())
        return {class_id: total / (len(present) * count) for class_id, count in present.items()}

    def vocabulary(self, name: str) -> list[Any]:
        """A category's values in the order of their ids, which start at 1. For a label, its `class_names`.

        For integers that the source gave names, as Hugging Face's ClassLabel does, those names from 0.
        """
        feature = self.feature(name)
        if feature.value_names and not feature.is_category:
            return list(feature.value_names)
        if name in self.labels or feature.classes:
            return self.class_names(name)
        if not feature.is_category:
            raise UsageError(
                f"{quoted(name)} holds {'images' if feature.image else 'numbers'}, not categories.",
                f"Convert with {option('categorical', name)}.",
            )
        return list(self._vocabulary(feature, one_hot=False, any_share=True))

    def _vocabulary(self, feature: Feature, one_hot: bool = True, any_share: bool = False) -> list[Any]:
        """The values that get an id each, or a column each. `any_share` allows text that seldom repeats."""
        fixed = self.training.get(feature.name, {})
        is_near_unique = fixed.get("near_unique") and not any_share and (one_hot or not feature.categorical)
        if "vocabulary" in fixed and not is_near_unique and (len(fixed["vocabulary"]) <= MAX_DISTINCT or not one_hot):
            return fixed["vocabulary"]
        problem = "nearly every value differs" if is_near_unique else "it has too many or too long values"
        ids = "" if feature.categorical else f"convert with {option('categorical', feature.name)} and "
        raise UsageError(
            f"Cannot encode the {'text ' * feature.is_text}feature {quoted(feature.name)}: "
            f"{problem if fixed else 'it has no vocabulary'}.",
            f"Leave it out with features=[...], or mark it with {option('id')} when converting. "
            f'For an embedding, {ids}load with encode="ids".',
        )

    def unscale(self, values: Any, label: str | None = None, fold: int | Literal["all"] | None = None) -> Any:
        """Predictions in the label's own units, as a float64 array: the inverse of `normalize_label=True`.

        With folds, `fold` is the one that the model's loader had, or "all" if it had none.
        """
        import numpy as np

        feature = self._label(label)
        if feature.is_category or feature.classes:
            raise UsageError(f"The label {quoted(feature.name)} holds classes, which are never scaled.")
        if fold is None and "folds" in self.training.get(feature.name, {}):
            raise UsageError(
                f"{self._folder} has folds, and each scales {quoted(feature.name)} in its own way.",
                'Give unscale() the fold= that the model was trained with, or fold="all" if it had none.',
            )
        mean, std = self._for_fold(None if fold == "all" else fold)._scaling(feature, "unscale()")
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, np.float64) * std + mean

    def _scaling(self, feature: Feature, purpose: str) -> tuple[Any, Any]:
        """Return the train mean and deviation of each channel. `purpose` is the option that needs them."""
        self._check_has_training(purpose)
        return scaling_of(feature, self.training.get(feature.name, {}), purpose)

    def _check_has_training(self, purpose: str) -> None:
        if not self.training:
            raise UsageError(
                f"{purpose} needs statistics of a train split, and {self._folder} has none.",
                f"Convert a split named train without {option('stats', False)}, "
                f"or use {option('like')} with a dataset that has one.",
            )

    def encoded_names(
        self,
        features: str | Sequence[str] | None = None,
        *,
        label: str | Sequence[str] | Literal[False] | None = None,
        window: int | None = None,
    ) -> list[str]:
        """The name of each column of the matrix that `encode=True` gives, with these options of `load`."""
        if features is None:
            labels = self.labels if label is None else [label] if isinstance(label, str) else label or ()
            features = self._default_inputs(labels, window is not None)
        names = []
        for feature in map(self.feature, [features] if isinstance(features, str) else features):
            if feature.image:
                raise UsageError(
                    f"encode=True makes one matrix, and {quoted(feature.name)} is an image.",
                    'For class ids, pass encode="labels".',
                )
            if feature.ragged_rank or (feature.is_category and feature.shape) or "complex" in feature.dtype:
                raise UsageError(
                    f"Cannot encode {quoted(feature.name)}: it is not text or a fixed number of real numbers.",
                    'Load with encode="ids", or leave it out with features=[...].'
                    if feature.is_category
                    else "Leave it out with features=[...].",
                )
            if feature.is_category:
                names += [f"{feature.name}={value}" for value in (*self._vocabulary(feature), "<unknown>")]
            elif feature.members:
                names += feature.members
            elif feature.shape or feature.classes:
                size = math.prod(feature.item_shape) * (feature.classes or 1)
                names += [f"{feature.name}[{position}]" for position in range(size)]
            else:
                names.append(feature.name)
        return names

    def memory_bytes(self, batch_size: int | None = None, split: str | None = None) -> int:
        """The bytes that one batch takes as tensors; without `batch_size`, the whole split.

        Text and ragged features count at their mean size, and images as RGB at their largest. The
        model's own memory comes on top.
        """
        slices = self._slices(split)
        rows, row_bytes = sum(own.rows for own in slices), 0.0
        for feature in map(self.feature, self.inputs + self.labels):
            if feature.one_hot_dtype and feature.classes:
                row_bytes += math.prod(feature.item_shape) * feature.classes * ITEM_BYTES[feature.one_hot_dtype]
            elif feature.image:
                sizes = [self.splits[own.split].statistics[feature.name]["images"] for own in slices]
                row_bytes += 3 * math.prod(max(own[side][1] for own in sizes) for side in ("width", "height"))
            elif feature.row_bytes is None:
                for own in slices:
                    whole = self.splits[own.split]
                    row_bytes += whole.statistics.get(feature.name, {}).get("bytes", 0) / whole.rows * own.rows / rows
            elif feature.widens_for_gaps:
                row_bytes += math.prod(feature.item_shape) * ITEM_BYTES["float64"]
            else:
                row_bytes += feature.row_bytes
        return round(row_bytes * min(batch_size or rows, rows))

    def to_json(self) -> dict[str, Any]:
        """The manifest as it is on disk."""
        return {
            "format_version": self.format_version,
            "features": [feature.to_json() for feature in self.features],
            "labels": list(self.labels),
            "ids": list(self.ids),
            **({} if self.series is None else {"series": self.series}),
            **({} if self.time is None else {"time": self.time}),
            "split_rule": self._split_rule and self._split_rule.to_json(),
            "largest_record_bytes": self.largest_record_bytes,
            "splits": {
                name: {
                    "rows": split.rows,
                    "shards": [shard.to_json() for shard in split.shards],
                    "statistics": split.statistics,
                    **({} if split._clusters is None else {"clusters": split._clusters}),
                }
                for name, split in self.splits.items()
            },
            "training": self.training,
            "runs": list(self.runs),
        }


def serialise(manifest: Manifest) -> bytes:
    """Strict JSON, with a line for each feature, shard and run."""

    def render(value: Any, levels: int, indent: str) -> str:
        if not levels or not value or not isinstance(value, dict | list):
            return json.dumps(value, allow_nan=False)
        inner = indent + " "
        if isinstance(value, list):
            return "[\n" + ",\n".join(inner + render(item, 0, inner) for item in value) + f"\n{indent}]"
        lines = (
            f"{inner}{json.dumps(key)}: {render(item, 1 if key == 'training' else levels - 1, inner)}"
            for key, item in value.items()
        )
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"

    return (render(manifest.to_json(), 4, "") + "\n").encode()
