"""Choosing the steps that make each feature a tensor that is ready for a model.

A feature has `classes` if it was converted with `one_hot=`, and is stored as class ids. It `is_category` if its values
are names: text, or numbers that were marked `categorical=`. It is an *amount* if it holds numbers that may be scaled.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from .._columns.column import Column
from .._columns.items import BatchGroup, ColumnSelection
from .._columns.one_hot import to_one_hot
from .._errors import UsageError
from .._format.profile.categories import values_to_encode
from .._format.profile.classes import class_names
from .._format.profile.data_profile import DataProfile
from .._format.profile.encoded_names import encoded_names
from .._format.schema import Feature, Shape
from .._format.statistics import SplitStatistics
from .._memory import allocate
from .._options.load import ReadOptions
from .._wording import quoted
from .categories import Vocabulary, looking_up_classes, stored_class_ids
from .fills import Fills, filled, filled_text
from .finite import checking_finite
from .padding import Padding, pad_value_for
from .scaling import is_amount, standardising
from .tensors import ColumnStep, Tensor
from .transforms.transform import is_decoded


class TensorBuilder:
    """Builds tensors of the features at some `offsets` in each item. There is a method for each part of a batch.

    The features that it is given are as the transforms leave them, so a decoded image has its pixels' dtype and shape.
    """

    def __init__(
        self,
        profile: DataProfile,
        statistics: SplitStatistics,
        options: ReadOptions,
        offsets: int | range | tuple[int, ...] = 0,
    ) -> None:
        self._profile = profile
        self._statistics = statistics
        self._options = options
        self._offsets = offsets
        #: The axis of time steps that a window adds to each item, if any. They have nothing to do with a `ColumnStep`.
        self._steps_shape = ColumnSelection("", offsets).shape
        self._fills = Fills(profile, statistics, options)

    def input(self, feature: Feature, *, is_repeated: bool = False) -> Tensor:
        """Return an input, filled, scaled or encoded as the options ask. It is repeated if the batch has it already."""
        if is_decoded(feature):
            return self._decoded_media(feature, is_repeated=is_repeated)
        if feature.classes:
            return self._stored_one_hot(feature)
        as_ids = self._options.encode == "ids"
        if as_ids and feature.is_category:
            return self._tensor(feature, "int32", [self._vocabulary(feature, one_hot=False).ids])
        if feature.is_text:
            return self._tensor(feature, "string", [partial(filled_text, fill=self._fills.named_text(feature))])
        is_scaled = (self._options.normalize or as_ids) and is_amount(feature) and feature.name not in self._profile.ids
        if is_scaled:
            purpose = 'encode="ids"' if as_ids else "normalize=True"
            return self._tensor(feature, "float32", self._fills.scaled_steps(feature, purpose))
        dtype, steps = self._fills.unscaled_steps(feature)
        return self._tensor(feature, dtype, steps + self._value_checks(feature, is_input=True))

    def passes_missing_values(self, feature: Feature) -> bool:
        """Whether `input` leaves the feature's missing values as NaN or empty text."""
        gets_ids = feature.classes or (feature.is_category and self._options.encode == "ids")
        return not (self._options.encodes_inputs or gets_ids or self._fills.covers(feature))

    def label(self, feature: Feature, *, is_repeated: bool) -> Tensor:
        """Return a label, scaled or as class ids if the options ask for that. It is never filled."""
        if is_decoded(feature):
            return self._decoded_media(feature, is_repeated=is_repeated)
        if feature.classes:
            return self._stored_one_hot(feature)
        if self._options.normalize_label and is_amount(feature):
            scaling = standardising(self._profile, feature, "normalize_label=True")
            return self._tensor(feature, "float32", [*self._value_checks(feature, is_input=False), scaling])
        if feature.is_category and self._options.encode:
            classes = class_names(self._profile, feature)
            counted_values = self._statistics.of(feature).value_counts
            return self._tensor(feature, "int64", [looking_up_classes(feature, classes, counted_values)])
        dtype = "string" if feature.is_text else feature.dtype
        return self._tensor(feature, dtype, self._value_checks(feature, is_input=False))

    def weight(self, feature: Feature) -> Tensor:
        """Return the sample weights, as floats."""
        statistics = self._statistics.of(feature)
        if not is_amount(feature) or statistics.has_missing_values or statistics.infinite:
            raise UsageError(
                f"sample_weight: {quoted(feature.name)} must hold finite numbers, with no missing values.",
                "Correct those rows in the source; a weight of 0 takes a row out of the loss.",
            )
        dtype = feature.dtype if feature.is_float else "float32"
        return self._tensor(feature, dtype, [partial(filled, fill=0, dtype=dtype)], pads_with_zero=True)

    def padding_mask(self, feature: Feature) -> Tensor:
        """Return a mask of a ragged feature that is false where it is padded."""

        def all_true(column: Column) -> Column:
            return Column(np.ones(column.lengths[-1].sum(), bool), column.lengths)

        ragged_axes = feature.shape[: feature.ragged_rank]
        return self._tensor(feature, "bool", [all_true], shape=ragged_axes, pads_with_zero=True)

    def missing_mask(self, feature: Feature) -> Tensor:
        """Return a mask that is true where values are missing. It has an item for each element if any may be NaN."""

        def for_each_element(column: Column) -> Column:
            return Column(np.isnan(filled(column, np.nan, feature.dtype).values), column.lengths)

        def for_each_row(column: Column) -> Column:
            return Column(np.zeros(len(column), bool) if column.valid is None else ~column.valid)

        # A pack is several columns stacked into one feature. Each of them may be missing on its own, as a NaN.
        is_pack = feature.members and not feature.classes
        if is_pack or self._profile.holds_nan(feature):
            return self._tensor(feature, "bool", [for_each_element], pads_with_zero=True)
        return self._tensor(feature, "bool", [for_each_row], shape=())

    def matrix(self, features: Sequence[Feature]) -> Tensor:
        """Return all the inputs side by side as float32, in the columns that `Manifest.encoded_names` lists."""
        self._profile.check_has_constants("encode=True")
        width = len(encoded_names(self._profile, features))
        parts = [self._columns_of_matrix(feature) for feature in features]
        steps_shape = self._steps_shape

        def make(group: BatchGroup) -> Column:
            rows = group.items * math.prod(steps_shape)
            matrix = allocate((rows, width), np.float32)
            np.concatenate([part.make(group).values.reshape(rows, -1) for part in parts], axis=1, out=matrix)
            return Column(matrix.reshape(group.items, *steps_shape, width))

        return Tensor("float32", (*steps_shape, width), make)

    def _value_checks(self, feature: Feature, *, is_input: bool) -> list[ColumnStep]:
        """Return a step that checks values as they come, if no statistics can tell beforehand that they are finite."""
        may_be_nan = feature.is_float or feature.is_complex
        if may_be_nan and self._options.refuses_not_finite and not self._statistics.knows(feature):
            return [checking_finite(feature, self._options, is_input=is_input)]
        return []

    def _decoded_media(self, feature: Feature, *, is_repeated: bool) -> Tensor:
        # An autoencoder's input may be changed in place, as by adding noise, and its label must not change too.
        return self._tensor(feature, feature.dtype, [_copied] if is_repeated else [])

    def _columns_of_matrix(self, feature: Feature) -> Tensor:
        if feature.is_category:
            vocabulary = self._vocabulary(feature, one_hot=True)
            return self._tensor(feature, "float32", [vocabulary.one_hot], shape=(len(vocabulary) + 1,))
        if feature.classes:
            return self._one_hot_vectors(feature, "float32")
        return self._tensor(feature, "float32", self._fills.scaled_steps(feature, "encode=True"))

    def _vocabulary(self, feature: Feature, *, one_hot: bool) -> Vocabulary:
        values = values_to_encode(self._profile, feature, one_hot=one_hot)
        return Vocabulary(feature, values, self._fills.named_category(feature))

    def _stored_one_hot(self, feature: Feature) -> Tensor:
        """Return a feature that was converted with `one_hot=`: as it was given, or as class ids."""
        if self._options.one_hot:
            return self._one_hot_vectors(feature, feature.one_hot_dtype or "")
        return self._tensor(feature, "int32", [stored_class_ids])

    def _one_hot_vectors(self, feature: Feature, dtype: str) -> Tensor:
        classes = feature.classes or 0

        def as_vectors(column: Column) -> Column:
            return Column(to_one_hot(column.values, classes, dtype))

        return self._tensor(feature, dtype, [stored_class_ids, as_vectors], shape=(*feature.shape, classes))

    def _tensor(
        self,
        feature: Feature,
        dtype: str,
        steps: Sequence[ColumnStep] = (),
        *,
        shape: Shape | None = None,
        pads_with_zero: bool = False,
    ) -> Tensor:
        """Return the tensor that some steps make of a feature. Its rows keep their shape unless one is given."""
        row_shape = feature.shape if shape is None else shape
        selection = ColumnSelection(feature.name, self._offsets)
        steps_shape = self._steps_shape
        is_ragged = None in row_shape
        if steps_shape and is_ragged:
            raise UsageError(
                f"{quoted(feature.name)} is ragged, so it cannot be cut into windows.",
                "Leave it out with features=[...].",
            )

        def make(group: BatchGroup) -> Column:
            column = group.columns[selection]
            for step in steps:
                column = step(column)
            if not steps_shape:
                return column
            if column.is_text:
                return Column(column.values, text_shape=(*steps_shape, *feature.item_shape))
            return Column(column.values.reshape(group.items, *steps_shape, *row_shape))

        text_bytes = self._statistics.of(feature).size_bytes / self._statistics.rows if dtype == "string" else 0
        tensor = Tensor(dtype, (*steps_shape, *row_shape), make, text_bytes=text_bytes)
        if is_ragged:
            return self._ragged(tensor, feature, pads_with_zero=pads_with_zero)
        return tensor

    def _ragged(self, tensor: Tensor, feature: Feature, *, pads_with_zero: bool) -> Tensor:
        """Return a ragged feature's tensor, padded if the options ask for that."""
        options = self._options
        tensor = replace(tensor, ragged_rank=feature.ragged_rank)
        if not options.pad:
            return tensor
        requested = 0 if pads_with_zero else options.pad_value
        padding = Padding(feature.name, pad_value_for(feature.name, tensor.dtype, requested or 0), options.truncate)
        shape = list(tensor.shape)
        if options.pad is not True:  # It is the length of the first ragged axis.
            shape[shape.index(None)] = options.pad
        return replace(tensor, shape=tuple(shape), padding=padding)


def _copied(column: Column) -> Column:
    copy = allocate(column.values.shape, column.values.dtype)
    copy[...] = column.values
    return replace(column, values=copy)
