"""Which transforms make each stored feature a tensor that is ready for a model."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from .._codec.buffers import allocate
from .._codec.columns import Column
from .._errors import DatasetError, UsageError, counted, listed, quoted
from .._format.manifest import Manifest, Split
from .._format.schema import Feature, Shape
from .._options.load import ReadOptions
from .classes import Vocabulary, expanded, label_ids, stored_ids
from .fills import Fills, filled, filled_text, standardising
from .images import ImageDecoder, resized_boxes
from .padding import Padding, pad_value
from .stream import BatchGroup, Pick
from .tensors import Tensor, Transform


def is_amount(feature: Feature) -> bool:
    """Whether it holds real numbers that may be scaled."""
    is_special = feature.is_text or feature.boxes_of
    return not (is_special or feature.is_category or feature.classes or feature.dtype.startswith("complex"))


class Transforms:
    def __init__(self, manifest: Manifest, split: Split, options: ReadOptions, labels: Sequence[str] = ()) -> None:
        self._manifest, self._options, self._statistics, self._rows = manifest, options, split.statistics, split.rows
        self._fills = Fills(manifest, split.statistics, options)
        #: The inputs and labels so far that a model may not be able to learn from, by what they hold.
        self._unfilled_numbers, self._unfilled_text, self._infinite, self._no_class = (list[str]() for _ in range(4))
        self._label_warnings: list[str] = []
        #: What the tensors so far need beside their own features.
        self.other_picks: list[Pick] = []
        #: A window that would get a missing label, which nothing fills, is left out. These are the picks to look at.
        self.needed_labels: list[Pick] = []
        self._window_labels = set(labels if options.window else ())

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

    def _needs_label(self, feature: Feature, pick: Pick) -> bool:
        """Return whether windows are left out where this pick has no value, and note the pick if it may have none."""
        if feature.name not in self._window_labels:
            return False
        if self._count(feature, "missing") or self._count(feature, "nan"):
            self.needed_labels.append(pick)
        return True

    def _tensor(
        self,
        feature: Feature,
        pick: Pick,
        dtype: str,
        *transforms: Transform,
        own_shape: Shape | None = None,
        pads_with_0: bool = False,
    ) -> Tensor:
        shape: Shape = feature.shape if own_shape is None else own_shape
        lead = pick.shape
        if self._count(feature, "infinite"):
            self._infinite.append(feature.name)
        if lead and None in shape:
            raise UsageError(
                f"{quoted(feature.name)} is ragged, so it cannot be cut into windows.",
                "Leave it out with features=[...].",
            )

        image = Pick(feature.boxes_of) if feature.boxes_of and self._options.image_size else None
        self.other_picks += [image] if image else []

        def make(group: BatchGroup) -> Column:
            column = group.columns[pick]
            if image and self._options.image_size:
                column = resized_boxes(column, group.columns[image], self._options.image_size)
            for transform in transforms:
                column = transform(column)
            if lead and column.is_text:
                return Column(column.values, text_shape=(*lead, *feature.item_shape))
            return Column(column.values.reshape(group.items, *lead, *shape)) if lead else column

        ragged_rank = feature.ragged_rank if None in shape else 0
        text_bytes = self._statistics.get(feature.name, {}).get("bytes", 0) / self._rows if dtype == "string" else 0
        pad, given, padding = self._options.pad, 0 if pads_with_0 else self._options.pad_value, None
        if pad and ragged_rank:
            is_named = isinstance(given, Mapping) and feature.name in given
            value = given.get(feature.name, 0) if isinstance(given, Mapping) else given
            padding = Padding(feature.name, pad_value(feature.name, dtype, value, is_named), self._options.truncate)
            axis = shape.index(None)
            shape = tuple(pad if at == axis and pad is not True else size for at, size in enumerate(shape))
        return Tensor(dtype, (*lead, *shape), make, ragged_rank, padding, text_bytes)

    def _as_one_hot(self, feature: Feature, pick: Pick, dtype: str) -> Tensor:
        classes = feature.classes or 0
        transforms = [stored_ids, lambda column: Column(expanded(column.values, classes, dtype))]
        return self._tensor(feature, pick, dtype, *transforms, own_shape=(*feature.shape, classes))

    def _one_hot(self, feature: Feature, pick: Pick) -> Tensor:
        if self._options.one_hot:
            return self._as_one_hot(feature, pick, feature.one_hot_dtype or "")
        if feature.gaps or np.any(np.array(self._statistics.get(feature.name, {}).get("min") or 0, float) < 0):
            self._no_class.append(feature.name)
        return self._tensor(feature, pick, "int32", stored_ids)

    def _image(self, feature: Feature, pick: Pick, is_mask: bool) -> Tensor:
        decoder = ImageDecoder(feature, is_mask, self._options)
        dtype, shape = form = decoder.form(self._statistics[feature.name]["images"])
        return self._tensor(feature, pick, dtype, partial(decoder.stacked, form=form), own_shape=shape)

    def target(self, feature: Feature, pick: Pick, is_input: bool = False) -> Tensor:
        """An image is a mask, unless it `is_input` too, as for an autoencoder."""
        if feature.image and self._options.decode:
            return self._image(feature, pick, feature.name in self._manifest.labels or not is_input)
        if not self._needs_label(feature, pick):
            self._check_label_is_whole(feature)
        if feature.classes:
            return self._one_hot(feature, pick)
        if self._options.normalize_label and is_amount(feature):
            scale = standardising(*self._manifest._scaling(feature, "normalize_label=True"))
            return self._tensor(feature, pick, "float32", scale)
        if not (feature.is_category and self._options.encode):
            return self._tensor(feature, pick, "string" if feature.is_text else feature.dtype)
        counts = self._statistics.get(feature.name, {}).get("counts", ())
        class_ids = label_ids(feature, self._manifest.class_names(feature.name), [value for value, _ in counts])
        tensor, options = self._tensor(feature, pick, "int64", class_ids), self._options
        is_chosen = isinstance(options.pad_value, Mapping) and feature.name in options.pad_value
        if tensor.padding and not (tensor.padding.value or is_chosen or options.mask or options.sample_weight):
            name, first = quoted(feature.name), listed(self._manifest.class_names(feature.name)[:1])
            self._label_warnings.append(
                f"The label {name} is padded with 0, which is the id of its class {first}. Pass "
                f"pad_value={{{name}: -100}} and have the loss ignore that value, or pass mask=True and apply the mask."
            )
        return tensor

    def _check_label_is_whole(self, feature: Feature) -> None:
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

    def weight(self, feature: Feature, pick: Pick) -> Tensor:
        if not is_amount(feature) or any(self._count(feature, what) for what in ("missing", "nan", "infinite")):
            raise UsageError(
                f"sample_weight: {quoted(feature.name)} must hold finite numbers, with no gaps.",
                "Mend those rows in the source; a weight of 0 takes a row out of the loss.",
            )
        if np.any(np.array(self._statistics.get(feature.name, {}).get("min") or 0, float) < 0):
            self._label_warnings.append(
                f"sample_weight: {quoted(feature.name)} has negative values, and a model learns to get those rows "
                "wrong. A weight of 0 takes a row out of the loss."
            )
        dtype = feature.dtype if feature.is_float else "float32"
        return self._tensor(feature, pick, dtype, partial(filled, fill=0, dtype=dtype), pads_with_0=True)

    def padding_mask(self, feature: Feature, pick: Pick) -> Tensor:
        def ones(column: Column) -> Column:
            return Column(np.ones(column.lengths[-1].sum(), bool), column.lengths)

        return self._tensor(
            feature, pick, "bool", ones, own_shape=feature.shape[: feature.ragged_rank], pads_with_0=True
        )

    def input(self, feature: Feature, pick: Pick) -> Tensor:
        if feature.image and self._options.decode:
            return self._image(feature, pick, feature.name in self._manifest.labels)
        if feature.classes:
            return self._one_hot(feature, pick)
        as_ids = self._options.encode == "ids"
        if as_ids and feature.is_category:
            values = self._manifest._vocabulary(feature, one_hot=False)
            return self._tensor(feature, pick, "int32", Vocabulary(feature, values, self._fills.category(feature)).ids)
        is_unfilled = (feature.gaps or self._count(feature, "nan")) and not self._fills.covers(feature)
        if is_unfilled and not self._needs_label(feature, pick):
            (self._unfilled_text if feature.is_text else self._unfilled_numbers).append(feature.name)
        if feature.is_text:
            return self._tensor(feature, pick, "string", partial(filled_text, fill=self._fills.text(feature)))
        if (self._options.normalize or as_ids) and is_amount(feature) and feature.name not in self._manifest.ids:
            scaled = self._fills.scaled(feature, 'encode="ids"' if as_ids else "normalize=True")
            return self._tensor(feature, pick, "float32", *scaled)
        dtype, transforms = self._fills.unscaled(feature)
        return self._tensor(feature, pick, dtype, *transforms)

    def mask(self, feature: Feature, pick: Pick) -> Tensor:
        """True for each element that is NaN or in a missing row; if the feature holds no NaN, for each missing row."""
        if (feature.members and not feature.classes) or self._manifest._holds_nan(feature.name):
            with_nan = partial(filled, fill=np.nan, dtype=feature.dtype)
            return self._tensor(
                feature, pick, "bool", with_nan, lambda c: Column(np.isnan(c.values), c.lengths), pads_with_0=True
            )
        return self._tensor(
            feature,
            pick,
            "bool",
            lambda c: Column(np.zeros(len(c), bool) if c.valid is None else ~c.valid),
            own_shape=(),
        )

    def matrix(self, inputs: Sequence[tuple[Feature, Pick]]) -> Tensor:
        """All inputs side by side, as `Manifest.encoded_names` lists them."""
        self._manifest._scaling(inputs[0][0], "encode=True")
        width = len(self._manifest.encoded_names([feature.name for feature, _ in inputs]))
        parts = [self._encoded(feature, pick) for feature, pick in inputs]
        lead = inputs[0][1].shape

        def make(group: BatchGroup) -> Column:
            rows = group.items * math.prod(lead)
            out = allocate((rows, width), np.float32)
            np.concatenate([part.make(group).values.reshape(rows, -1) for part in parts], axis=1, out=out)
            return Column(out.reshape(group.items, *lead, width))

        return Tensor("float32", (*lead, width), make)

    def _encoded(self, feature: Feature, pick: Pick) -> Tensor:
        if feature.is_category:
            vocabulary = Vocabulary(feature, self._manifest._vocabulary(feature), self._fills.category(feature))
            return self._tensor(feature, pick, "float32", vocabulary.one_hot, own_shape=(len(vocabulary) + 1,))
        if feature.classes:
            return self._as_one_hot(feature, pick, "float32")
        return self._tensor(feature, pick, "float32", *self._fills.scaled(feature, "encode=True"))
