"""Which transforms make each stored feature a tensor that is ready for a model."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from .._columns.buffers import allocate
from .._columns.column import Column
from .._errors import UsageError, quoted
from .._format.manifest import Manifest, Split
from .._format.schema import Feature, Shape
from .._loader.stream import BatchGroup, Pick
from .._options.load import ReadOptions
from .categories import Vocabulary, expanded, label_ids, stored_ids
from .fills import Fills, filled, filled_text, standardising
from .images import ImageDecoder, resized_boxes
from .padding import Padding, pad_value
from .tensors import Tensor, Transform


def is_amount(feature: Feature) -> bool:
    """Whether it holds real numbers that may be scaled."""
    is_special = feature.is_text or feature.boxes_of
    return not (is_special or feature.is_category or feature.classes or feature.dtype.startswith("complex"))


class Transforms:
    def __init__(self, manifest: Manifest, split: Split, options: ReadOptions, labels: Sequence[str] = ()) -> None:
        self._manifest, self._options, self._statistics, self._rows = manifest, options, split.statistics, split.rows
        self._fills = Fills(manifest, split.statistics, options)
        #: What the tensors so far need beside their own features.
        self.other_picks: list[Pick] = []
        #: A window that would get a missing label, which nothing fills, is left out. These are the picks to look at.
        self.needed_labels: list[Pick] = []
        self._window_labels = set(labels if options.window else ())

    def _count(self, feature: Feature, what: str) -> int:
        return self._statistics.get(feature.name, {}).get(what, 0)

    def _note_needed_label(self, feature: Feature, pick: Pick) -> None:
        if feature.name in self._window_labels and (self._count(feature, "missing") or self._count(feature, "nan")):
            self.needed_labels.append(pick)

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
        pad, given, padding = self._options.pad, 0 if pads_with_0 else self._options.pad_value or 0, None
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
        return self._tensor(feature, pick, "int32", stored_ids)

    def _image(self, feature: Feature, pick: Pick, is_mask: bool) -> Tensor:
        decoder = ImageDecoder(feature, is_mask, self._options)
        dtype, shape = form = decoder.form(self._statistics[feature.name]["images"])
        return self._tensor(feature, pick, dtype, partial(decoder.stacked, form=form), own_shape=shape)

    def target(self, feature: Feature, pick: Pick, is_input: bool = False) -> Tensor:
        """An image is a mask, unless it `is_input` too, as for an autoencoder."""
        if feature.image and self._options.decode:
            return self._image(feature, pick, feature.name in self._manifest.labels or not is_input)
        self._note_needed_label(feature, pick)
        if feature.classes:
            return self._one_hot(feature, pick)
        if self._options.normalize_label and is_amount(feature):
            scale = standardising(feature, *self._manifest._scaling(feature, "normalize_label=True"))
            return self._tensor(feature, pick, "float32", scale)
        if not (feature.is_category and self._options.encode):
            return self._tensor(feature, pick, "string" if feature.is_text else feature.dtype)
        counts = self._statistics.get(feature.name, {}).get("counts", ())
        class_ids = label_ids(feature, self._manifest.class_names(feature.name), [value for value, _ in counts])
        return self._tensor(feature, pick, "int64", class_ids)

    def weight(self, feature: Feature, pick: Pick) -> Tensor:
        if not is_amount(feature) or any(self._count(feature, what) for what in ("missing", "nan", "infinite")):
            raise UsageError(
                f"sample_weight: {quoted(feature.name)} must hold finite numbers, with no gaps.",
                "Mend those rows in the source; a weight of 0 takes a row out of the loss.",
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
        if not self._fills.covers(feature):
            self._note_needed_label(feature, pick)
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
        self._manifest._check_has_training("encode=True")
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
