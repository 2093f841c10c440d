"""The steps that make a stored feature ready for a model: gaps, scaling, one-hot and class ids."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._errors import DatasetError, UsageError, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._records.buffers import allocate, strings_from, to_numpy, valid_of
from .._records.columns import Column
from .options import ReadOptions
from .stream import Group, Pick
from .tensors import Tensor

Step = Callable[[Column], Column]

_EXACT_IN_FLOAT = 2**53
# While the mean is within this many deviations of 0, float32 arithmetic is as good as its result.
_FLOAT32_OFFSET = 4


def _as_objects(column: Column) -> Column:
    return Column(
        column.values.to_numpy(zero_copy_only=False).reshape(-1, *column.text_shape), column.lengths, column.valid
    )


def _filled(column: Column, fill: Any, dtype: str, nans_too: bool) -> Column:
    """A ragged row that is missing stays empty."""
    values = column.values.astype(dtype, copy=False)
    holes: Any = False
    if column.valid is not None and not column.lengths:
        holes = ~column.valid.reshape(-1, *[1] * (values.ndim - 1))
    if nans_too:
        holes = holes | np.isnan(values)
    return replace(column, values=np.where(holes, np.asarray(fill, dtype), values) if np.any(holes) else values)


def _positions(column: Column, vocabulary: Any) -> np.ndarray:
    """Each text's place in a vocabulary, or -1."""
    import pyarrow.compute as pc

    found = pc.index_in(column.values, value_set=vocabulary)
    positions, known = to_numpy(found, np.int32), valid_of(found)
    positions = positions if known is None else np.where(known, positions, -1)
    return (
        positions
        if column.valid is None or column.lengths or column.text_shape
        else np.where(column.valid, positions, -1)
    )


def _class_ids(column: Column) -> Column:
    return _filled(column, -1, "int32", False)


def _expanded(ids: np.ndarray, classes: int, dtype: str) -> np.ndarray:
    expanded = np.zeros((*ids.shape, classes), dtype)
    hot = np.flatnonzero((ids >= 0) & (ids < classes))
    expanded.reshape(-1, classes)[hot, ids.ravel()[hot]] = 1
    return expanded


class Steps:
    def __init__(self, manifest: Manifest, split: str, options: ReadOptions) -> None:
        self._manifest, self._options = manifest, options
        self._statistics = manifest.splits[split].statistics
        self._fills = options.missing if isinstance(options.missing, Mapping) else {}
        for name in self._fills:
            manifest.feature(name)
        #: For the warnings: features whose gaps come out as NaN or "", and class ids that include -1.
        self.unfilled: list[str] = []
        self.with_no_class: list[str] = []

    def _tensor(self, feature: Feature, pick: Pick, dtype: str, *steps: Step, shape: tuple | None = None) -> Tensor:
        shape = feature.shape if shape is None else shape
        lead = pick.shape
        if lead and None in shape:
            raise UsageError(
                f"{quoted(feature.name)} is ragged, so it cannot be cut into windows.",
                "Leave it out with features=[...].",
            )

        def make(group: Group) -> Column:
            column = group.columns[pick]
            for step in steps:
                column = step(column)
            return Column(column.values.reshape(group.items, *lead, *shape)) if lead else column

        ragged_rank = feature.ragged_rank if None in shape else 0
        return Tensor(dtype, (*lead, *shape), make, ragged_rank, self._options.pad and ragged_rank > 0)

    def _constants(self, feature: Feature, purpose: str) -> tuple[np.ndarray, np.ndarray]:
        """The train mean and deviation; 0 and 1 where they are unknown or the values are constant."""
        if not self._manifest.training:
            raise UsageError(
                f"{purpose} needs statistics of a train split, and {self._manifest._folder} has none.",
                "Convert a split named train without --no-stats, or use --like with a dataset that has one.",
            )
        constants = self._manifest.training.get(feature.name, {})
        mean, std = (np.array(constants.get(key), np.float64) for key in ("mean", "std"))
        if (np.isnan(std) & ~np.isnan(mean)).any():
            raise UsageError(f"{purpose} cannot use {quoted(feature.name)}: its variance overflows float64.")
        return np.nan_to_num(mean), np.where(std > 0, std, 1.0)

    def _as_float64(self, feature: Feature) -> Step:
        def refusal() -> UsageError:
            return UsageError(
                f"{quoted(feature.name)} has gaps, and integers past 2**53 that float64 would round.",
                f'Use missing="mask", or missing={{{quoted(feature.name)}: 0}}.',
            )

        def check(column: Column) -> Column:
            if (
                column.values.itemsize == 8
                and max(-int(column.values.min(initial=0)), int(column.values.max(initial=0))) > _EXACT_IN_FLOAT
            ):
                raise refusal()
            return column

        facts = self._statistics.get(feature.name, {})
        if any(
            abs(value or 0) > _EXACT_IN_FLOAT
            for key in ("min", "max")
            for value in np.ravel(facts.get(key, 0)).tolist()
        ):
            raise refusal()
        return check

    def _as_one_hot(self, feature: Feature, pick: Pick, dtype: str) -> Tensor:
        classes = feature.classes or 0
        steps = [_class_ids, lambda column: Column(_expanded(column.values, classes, dtype))]
        return self._tensor(feature, pick, dtype, *steps, shape=(*feature.shape, classes))

    def _one_hot(self, feature: Feature, pick: Pick) -> Tensor:
        if self._options.one_hot:
            return self._as_one_hot(feature, pick, feature.one_hot_dtype or "")
        if feature.gaps or np.any(np.array(self._statistics.get(feature.name, {}).get("min") or 0, float) < 0):
            self.with_no_class.append(feature.name)
        return self._tensor(feature, pick, "int32", _class_ids)

    def target(self, feature: Feature, pick: Pick) -> Tensor:
        if missing := self._statistics.get(feature.name, {}).get("missing"):
            raise DatasetError(
                f"The label {quoted(feature.name)} has {missing:,} missing values, and a label is never imputed.",
                "Remove those rows from the source, or load with label=False.",
            )
        if feature.classes:
            return self._one_hot(feature, pick)
        if not feature.is_text:
            return self._tensor(feature, pick, feature.dtype)
        if not self._options.encode:
            return self._tensor(feature, pick, "string", _as_objects)
        names = self._manifest.class_names(feature.name)
        vocabulary = strings_from(name.encode() for name in names)

        def unseen(value: object) -> DatasetError:
            return DatasetError(
                f"The label {quoted(feature.name)} has the class {quoted(value)}, which the train split has not.",
                "Convert with --stratify, so that every class is in train, or load with label=False.",
            )

        def class_ids(column: Column) -> Column:
            ids = _positions(column, vocabulary)
            if (ids < 0).any():
                raise unseen(column.values[int(ids.argmin())].as_py())
            return Column(ids.astype(np.int64).reshape(-1, *column.text_shape), column.lengths)

        for value in sorted(
            {value for value, _ in self._statistics.get(feature.name, {}).get("counts", ())} - set(names)
        ):
            raise unseen(value)
        return self._tensor(feature, pick, "int64", class_ids)

    def input(self, feature: Feature, pick: Pick) -> Tensor:
        options, name = self._options, feature.name
        if feature.classes:
            return self._one_hot(feature, pick)
        if (
            feature.gaps
            and name not in self._fills
            and options.missing != "mask"
            and (options.missing != "mean" or feature.is_text)
        ):
            self.unfilled.append(name)
        if feature.is_text:
            fill = np.array(self._fill_text(feature) or b"", object)
            return self._tensor(
                feature, pick, "string", _as_objects, lambda column: _filled(column, fill, "object", False)
            )
        scaled = options.normalize and name not in self._manifest.ids and not feature.dtype.startswith("complex")
        dtype, steps = self._numbers(feature, scaled, options.missing)
        return self._tensor(feature, pick, dtype, *steps)

    def _numbers(self, feature: Feature, scaled: bool, policy: Any) -> tuple[str, list[Step]]:
        may_have_gaps = feature.gaps or feature.is_float
        if scaled:
            mean, std = self._constants(feature, "encode=True" if self._options.encode else "normalize=True")
            working = (
                np.float32
                if (np.abs(mean) <= _FLOAT32_OFFSET * std).all() and 1e-30 < std.min() <= std.max() < 1e30
                else np.float64
            )

            def scale(column: Column) -> Column:
                centred = np.subtract(column.values, mean.astype(working), dtype=working)
                return replace(
                    column, values=np.divide(centred, std.astype(working), out=allocate(centred.shape, np.float32))
                )

            fill = (
                (self._fill_value(feature) - mean) / std
                if feature.name in self._fills
                else 0
                if policy in ("mean", "mask")
                else np.nan
            )
            nans_too = feature.is_float and (
                policy == "mean" or feature.name in self._fills or (policy == "mask" and bool(feature.members))
            )
            return "float32", [scale, lambda column: _filled(column, fill, "float32", nans_too)]
        if not may_have_gaps or (feature.ragged_rank and not feature.is_float):
            return feature.dtype, []
        if policy == "mask":
            return feature.dtype, [lambda column: _filled(column, 0, feature.dtype, bool(feature.members))]
        dtype, steps = feature.dtype, list[Step]()
        if feature.name in self._fills:
            fill = self._fill_value(feature)
        else:
            fill = self._constants(feature, 'missing="mean"')[0] if policy == "mean" else np.nan
        with np.errstate(all="ignore"):
            keeps_dtype = feature.name in self._fills and np.array_equal(np.asarray(fill).astype(dtype), fill)
        if feature.is_integer and not keeps_dtype:
            dtype, steps = "float64", [self._as_float64(feature)]
        nans_too = feature.is_float and (policy == "mean" or feature.name in self._fills)
        return dtype, [*steps, lambda column: _filled(column, fill, dtype, nans_too)]

    def _fill_text(self, feature: Feature) -> bytes | None:
        if feature.name not in self._fills:
            return None
        if not isinstance(fill := self._fills[feature.name], str | bytes):
            raise UsageError(f"missing: {fill!r} cannot fill the text of {quoted(feature.name)}.")
        return fill.encode() if isinstance(fill, str) else fill

    def _fill_value(self, feature: Feature) -> np.ndarray:
        fill = np.asarray(self._fills[feature.name])
        fits = fill.dtype.kind in ("biufc" if "complex" in feature.dtype else "biuf")
        if fits and feature.is_float:
            fits = bool((np.abs(fill[np.isfinite(fill)]) <= float(np.finfo(feature.dtype).max)).all())
        if not fits or fill.shape not in ((), feature.item_shape[-1:]):
            raise UsageError(
                f"missing: {self._fills[feature.name]!r} cannot fill the numbers of {quoted(feature.name)}."
            )
        return fill

    def mask(self, feature: Feature, pick: Pick) -> Tensor:
        if feature.members and not feature.classes:
            return self._tensor(feature, pick, "bool", lambda column: Column(np.isnan(column.values)))
        return self._tensor(
            feature, pick, "bool", lambda c: Column(np.zeros(len(c), bool) if c.valid is None else ~c.valid), shape=()
        )

    def matrix(self, inputs: Sequence[tuple[Feature, Pick]]) -> Tensor:
        """All inputs side by side, as `Manifest.encoded_names` lists them."""
        self._constants(inputs[0][0], "encode=True")
        width = len(self._manifest.encoded_names([feature.name for feature, _ in inputs]))
        parts = [self._encoded(feature, pick) for feature, pick in inputs]
        lead = inputs[0][1].shape

        def make(group: Group) -> Column:
            rows = group.items * math.prod(lead)
            out = allocate((rows, width), np.float32)
            np.concatenate([part.make(group).values.reshape(rows, -1) for part in parts], axis=1, out=out)
            return Column(out.reshape(group.items, *lead, width))

        return Tensor("float32", (*lead, width), make)

    def _encoded(self, feature: Feature, pick: Pick) -> Tensor:
        if feature.is_text:
            values = self._manifest._vocabulary(feature)
            vocabulary, unknown = strings_from(value.encode() for value in values), len(values)
            fill = self._fill_text(feature)
            for_gaps = next((number for number, value in enumerate(values) if value.encode() == fill), unknown)

            def one_hot(column: Column) -> Column:
                positions = _positions(column, vocabulary)
                positions = np.where(positions < 0, unknown, positions)
                return Column(
                    _expanded(
                        positions if column.valid is None else np.where(column.valid, positions, for_gaps),
                        unknown + 1,
                        "float32",
                    )
                )

            return self._tensor(feature, pick, "float32", one_hot, shape=(unknown + 1,))
        if feature.classes:
            return self._as_one_hot(feature, pick, "float32")
        return self._tensor(feature, pick, "float32", *self._numbers(feature, True, "mean")[1])
