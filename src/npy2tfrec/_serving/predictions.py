"""From a model's output back to the label's own terms: the names of classes, or numbers in their own units."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .._columns.items import ColumnSelection
from .._errors import UsageError
from .._format.profile.classes import class_names
from .._format.profile.scaling import unscale
from .._format.schema import Feature, Shape
from .._preprocess.scaling import is_amount
from .._sources.arrays.tensors import is_narrow_float
from .._wording import counted, listed, quoted
from .fitted import Fitted


def decode_predictions(fitted: Fitted, predictions: Any) -> Any:
    """Decode the predictions of each label. Those of several come as a dict by name, or as a sequence in order."""
    labels = fitted.roles.labels
    if not labels:
        raise UsageError("This preprocessor has no label, so it cannot decode predictions.")
    names = [label.name for label in labels]
    if isinstance(predictions, Mapping) and predictions.keys() >= set(names):
        return {label.name: _decode(fitted, label, predictions[label.name]) for label in labels}
    if len(labels) == 1 and not isinstance(predictions, Mapping):
        return _decode(fitted, labels[0], predictions)
    if not isinstance(predictions, list | tuple) or len(predictions) != len(labels):
        raise UsageError(
            f"Predictions are needed for {listed(names)}.", "Give a dict by name, or a list in that order."
        )
    return tuple(_decode(fitted, label, values) for label, values in zip(labels, predictions, strict=True))


def _decode(fitted: Fitted, label: Feature, predictions: Any) -> np.ndarray:
    values = _as_numbers(label, predictions)
    steps = ColumnSelection(label.name, fitted.roles.label_offsets).shape
    row_shape = _row_shape(fitted, label)
    axes = 1 + len(steps) + len(row_shape)
    is_picture = len(row_shape) > 1 and not steps
    if is_picture and values.ndim == axes + 1 and _has_scores_first(fitted, label, values.shape[1:], row_shape):
        values = np.moveaxis(values, 1, -1)
    if values.ndim == axes + 1 and values.shape[-1] == 1:
        values = values[..., 0]
    has_scores = values.ndim == axes + 1
    if values.ndim not in (axes, axes + 1) or not _fit(values.shape[1:], (*steps, *row_shape)):
        raise UsageError(
            f"Predictions of the shape {np.shape(predictions)} do not fit the label {quoted(label.name)}, "
            f"whose rows have the shape {(*steps, *row_shape)}.",
            "Give the model's output for a batch, with the rows on its first axis.",
        )
    if fitted.options.normalize_label and is_amount(label):
        # Several numbers for each value are quantiles or samples, and are all in the label's units.
        return unscale(fitted.profile, label, values, fold="all")
    classes = _named_classes(fitted, label)
    if classes is None:
        return values.argmax(axis=-1) if has_scores and _may_be_class_ids(fitted, label, values.shape[-1]) else values
    return classes[_class_ids(label, values, len(classes), has_scores=has_scores)]


def _fit(sizes: tuple[int, ...], shape: Shape) -> bool:
    """Whether the first of some sizes are those of a shape."""
    return all(size in (None, found) for size, found in zip(shape, sizes, strict=False))


def _has_scores_first(fitted: Fitted, label: Feature, sizes: tuple[int, ...], row_shape: Shape) -> bool:
    """Whether the scores of one picture come before its positions, as in PyTorch, and not after them, as in Keras.

    If the label's shape does not tell, they are on the end whose length is nearer to the number of classes.
    """
    may_be_first = _fit(sizes[1:], row_shape)
    if not may_be_first or not _fit(sizes, row_shape):
        return may_be_first
    constants = fitted.profile.constants(label)
    classes = len(constants.mask_classes or label.value_names or constants.vocabulary or ())
    return abs(sizes[0] - classes) < abs(sizes[-1] - classes)


def _as_numbers(label: Feature, predictions: Any) -> np.ndarray:
    """Return any framework's array, or nested lists, as a NumPy array of real numbers."""
    if hasattr(predictions, "detach"):  # A PyTorch tensor may need gradients, lie on a GPU, or be bfloat16.
        predictions = predictions.detach().cpu()
        if predictions.is_floating_point() and predictions.element_size() < 4:
            predictions = predictions.float()
    with suppress(ValueError):  # Lists may differ in length.
        values = np.asarray(predictions)
        if is_narrow_float(values.dtype):
            return values.astype(np.float32)
        if values.dtype.kind in "biuf":
            return values
    raise UsageError(f"The predictions for {quoted(label.name)} are not an array of real numbers.")


def _named_classes(fitted: Fitted, label: Feature) -> np.ndarray | None:
    """Return what each class id stands for, or None if the label is plain numbers."""
    if label.value_names and not label.is_category:
        return np.array(label.value_names, object)
    if label.dtype == "bool":
        return np.array([False, True])
    if not label.is_category and not label.classes:
        return None
    names = class_names(fitted.profile, label)
    return np.array(names, object if label.is_text or label.members else label.dtype)


def _may_be_class_ids(fitted: Fitted, label: Feature, scores: int) -> bool:
    """Whether a label of plain numbers may be positions among so many scores, and not amounts, as prices are."""
    constants = fitted.profile.constants(label)
    if constants.vocabulary is None:
        return bool(label.media or (label.is_integer and not constants.are_known))
    if label.shape:  # In a sequence or a mask, one more number may mark the positions that the loss ignores.
        return sum(value >= scores for value in constants.vocabulary) <= 1
    return all(value in range(scores) for value in constants.vocabulary)


def _class_ids(label: Feature, values: np.ndarray, classes: int, *, has_scores: bool) -> np.ndarray:
    """Return the class of each prediction, which is a score for each class, a class id, or one probability."""
    name = quoted(label.name)
    if np.isnan(values).any():
        raise UsageError(f"The predictions for {name} have NaN, so they name no class.")
    if has_scores:
        if values.shape[-1] != classes:
            raise UsageError(f"There are {values.shape[-1]:,} scores for each row, and {name} has {classes:,} classes.")
        return values.argmax(axis=-1)
    is_in_range = (values >= 0) & (values <= classes - 1)
    if is_in_range.all() and (classes == 2 or (values == np.round(values)).all()):
        return np.round(values).astype(np.int64)
    if classes == 2:
        raise UsageError(f"The predictions for {name} are not probabilities.", "If they are logits, apply a sigmoid.")
    raise UsageError(
        f"The predictions for {name} are no class ids.", f"Give {counted(classes, 'score')} for each row, or one id."
    )


def _row_shape(fitted: Fitted, label: Feature) -> Shape:
    """Return the axes on which a row of a label has a value at each position. Those of a mask are height and width."""
    if label.media:
        return (None, None)
    if fitted.input_types and len(label.shape) > 1:  # A transform may have cropped it.
        return (None,) * len(label.shape)
    return () if label.has_one_value else label.shape
