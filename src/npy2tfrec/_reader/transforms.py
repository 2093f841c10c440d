"""Which transforms make each stored feature a tensor that is ready for a model."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from .._codec.buffers import allocate
from .._codec.columns import Column
from .._errors import DatasetError, UsageError, counted, listed, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._options.load import ReadOptions
from .classes import expanded, label_ids, stored_ids, text_one_hot
from .fills import Fills, filled, filled_text
from .stream import BatchGroup, ColumnSlice
from .tensors import Tensor, Transform


class Transforms:
    def __init__(self, manifest: Manifest, split: str, options: ReadOptions) -> None:
        self._manifest, self._options = manifest, options
        self._statistics, self._rows = manifest.splits[split].statistics, manifest.splits[split].rows
        self._fills = Fills(manifest, split, options)
        #: The inputs and labels so far that a model may not be able to learn from, by what they hold.
        self._unfilled_numbers, self._unfilled_text, self._infinite, self._no_class = (list[str]() for _ in range(4))
        self._label_warnings: list[str] = []

    def warnings(self) -> Iterator[str]:
        """Of the tensors made so far."""
        numbers, text = self._unfilled_numbers, self._unfilled_text
        if numbers or text:
            forms = " or ".join(form for form, names in (("NaN", numbers), ('""', text)) if names)
            warning = f"Missing values in {listed(numbers + text)} load as {forms}."
            if numbers:
                warning += ' A model cannot learn from NaN: pass missing="mean", missing="mask" or encode=True.'
            if text:
                warning += (
                    f' To fill text, pass missing={{{quoted(text[0])}: "unknown"}}, or mark it with missing="mask".'
                )
            yield warning
        if self._infinite:
            yield f"Infinite values in {listed(dict.fromkeys(self._infinite))} load as they are, and make a loss NaN."
        if self._no_class:
            yield f"{listed(self._no_class)} has the class id -1 for all-zero rows: give the loss ignore_class=-1."
        yield from self._label_warnings

    def _count(self, feature: Feature, what: str) -> int:
        return self._statistics.get(feature.name, {}).get(what, 0)

    def _tensor(
        self, feature: Feature, pick: ColumnSlice, dtype: str, *transforms: Transform, shape: tuple | None = None
    ) -> Tensor:
        shape = feature.shape if shape is None else shape
        lead = pick.shape
        if self._count(feature, "infinite"):
            self._infinite.append(feature.name)
        if lead and None in shape:
            raise UsageError(
                f"{quoted(feature.name)} is ragged, so it cannot be cut into windows.",
                "Leave it out with features=[...].",
            )

        def make(group: BatchGroup) -> Column:
            column = group.columns[pick]
            for transform in transforms:
                column = transform(column)
            if lead and column.is_text:
                return Column(column.values, text_shape=(*lead, *shape))
            return Column(column.values.reshape(group.items, *lead, *shape)) if lead else column

        ragged_rank = feature.ragged_rank if None in shape else 0
        text_bytes = self._statistics.get(feature.name, {}).get("bytes", 0) / self._rows if dtype == "string" else 0
        return Tensor(dtype, (*lead, *shape), make, ragged_rank, self._options.pad and ragged_rank > 0, text_bytes)

    def _as_one_hot(self, feature: Feature, pick: ColumnSlice, dtype: str) -> Tensor:
        classes = feature.classes or 0
        transforms = [stored_ids, lambda column: Column(expanded(column.values, classes, dtype))]
        return self._tensor(feature, pick, dtype, *transforms, shape=(*feature.shape, classes))

    def _one_hot(self, feature: Feature, pick: ColumnSlice) -> Tensor:
        if self._options.one_hot:
            return self._as_one_hot(feature, pick, feature.one_hot_dtype or "")
        if feature.gaps or np.any(np.array(self._statistics.get(feature.name, {}).get("min") or 0, float) < 0):
            self._no_class.append(feature.name)
        return self._tensor(feature, pick, "int32", stored_ids)

    def target(self, feature: Feature, pick: ColumnSlice) -> Tensor:
        if missing := self._count(feature, "missing"):
            raise DatasetError(
                f"The label {quoted(feature.name)} has {missing:,} missing values, and a label is never imputed.",
                "Remove those rows from the source, or load with label=False.",
            )
        if nan := self._count(feature, "nan"):
            self._label_warnings.append(
                f"The label {quoted(feature.name)} has {counted(nan, 'NaN value')}, and a label is never imputed. "
                "Unless the loss masks them, it becomes NaN: remove those rows from the source."
            )
        if feature.classes:
            return self._one_hot(feature, pick)
        if not feature.is_text:
            return self._tensor(feature, pick, feature.dtype)
        if not self._options.encode:
            return self._tensor(feature, pick, "string")
        counts = self._statistics.get(feature.name, {}).get("counts", ())
        class_ids = label_ids(feature.name, self._manifest.class_names(feature.name), [value for value, _ in counts])
        return self._tensor(feature, pick, "int64", class_ids)

    def input(self, feature: Feature, pick: ColumnSlice) -> Tensor:
        if feature.classes:
            return self._one_hot(feature, pick)
        if (feature.gaps or self._count(feature, "nan")) and not self._fills.covers(feature):
            (self._unfilled_text if feature.is_text else self._unfilled_numbers).append(feature.name)
        if feature.is_text:
            return self._tensor(feature, pick, "string", partial(filled_text, fill=self._fills.text(feature)))
        is_scalable = feature.name not in self._manifest.ids and not feature.dtype.startswith("complex")
        if self._options.normalize and is_scalable:
            return self._tensor(feature, pick, "float32", *self._fills.scaled(feature))
        dtype, transforms = self._fills.unscaled(feature)
        return self._tensor(feature, pick, dtype, *transforms)

    def mask(self, feature: Feature, pick: ColumnSlice) -> Tensor:
        """True for each element that is NaN or in a missing row; if the feature holds no NaN, for each missing row."""
        if (feature.members and not feature.classes) or self._manifest._holds_nan(feature.name):
            with_nan = partial(filled, fill=np.nan, dtype=feature.dtype)
            return self._tensor(feature, pick, "bool", with_nan, lambda c: Column(np.isnan(c.values), c.lengths))
        return self._tensor(
            feature, pick, "bool", lambda c: Column(np.zeros(len(c), bool) if c.valid is None else ~c.valid), shape=()
        )

    def matrix(self, inputs: Sequence[tuple[Feature, ColumnSlice]]) -> Tensor:
        """All inputs side by side, as `Manifest.encoded_names` lists them."""
        self._fills.constants(inputs[0][0], "encode=True")
        width = len(self._manifest.encoded_names([feature.name for feature, _ in inputs]))
        parts = [self._encoded(feature, pick) for feature, pick in inputs]
        lead = inputs[0][1].shape

        def make(group: BatchGroup) -> Column:
            rows = group.items * math.prod(lead)
            out = allocate((rows, width), np.float32)
            np.concatenate([part.make(group).values.reshape(rows, -1) for part in parts], axis=1, out=out)
            return Column(out.reshape(group.items, *lead, width))

        return Tensor("float32", (*lead, width), make)

    def _encoded(self, feature: Feature, pick: ColumnSlice) -> Tensor:
        if feature.is_text:
            vocabulary = self._manifest._vocabulary(feature)
            one_hot = text_one_hot(vocabulary, self._fills.text(feature))
            return self._tensor(feature, pick, "float32", one_hot, shape=(len(vocabulary) + 1,))
        if feature.classes:
            return self._as_one_hot(feature, pick, "float32")
        return self._tensor(feature, pick, "float32", *self._fills.scaled(feature))
