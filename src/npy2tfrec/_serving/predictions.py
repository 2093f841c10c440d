"""From a model's output back to the label's own terms: the names of classes, or numbers in their own units."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from .._columns.items import ColumnSelection
from .._errors import UsageError
from .._format.profile.classes import class_names
from .._format.profile.coordinates import NAME_OF_MASKS
from .._format.profile.scaling import unscale
from .._format.schema import Feature, Shape
from .._preprocess.scaling import is_amount
from .._sources.arrays.tensors import is_narrow_float
from .._wording import counted, listed, quoted
from .fitted import Fitted


def decode_predictions(fitted: Fitted, predictions: Any, axis: int | None) -> Any:
    """Decode the predictions of each label. Those of several come as a dict by name, or as a sequence in order."""
    if axis not in (None, 1, -1):
        raise UsageError(f"axis is {axis!r}.", "Give 1 for scores that come before the positions, or -1 for after.")
    labels = fitted.roles.labels
    if not labels:
        raise UsageError("This preprocessor has no label, so it cannot decode predictions.")
    names = [label.name for label in labels]
    if isinstance(predictions, Mapping) and predictions.keys() >= set(names):
        return {label.name: _decode(fitted, label, predictions[label.name], axis) for label in labels}
    if len(labels) == 1 and not isinstance(predictions, Mapping):
        return _decode(fitted, labels[0], predictions, axis)
    if not isinstance(predictions, list | tuple) or len(predictions) != len(labels):
        raise UsageError(
            f"Predictions are needed for {listed(names)}.", "Give a dict by name, or a list in that order."
        )
    return tuple(_decode(fitted, label, values, axis) for label, values in zip(labels, predictions, strict=True))


def _decode(fitted: Fitted, label: Feature, predictions: Any, axis: int | None) -> np.ndarray:
    values = _as_numbers(label, predictions)
    steps = ColumnSelection(label.name, fitted.roles.label_offsets).shape
    row_shape = _row_shape(fitted, label)
    axes = 1 + len(steps) + len(row_shape)
    if values.ndim == axes + 1:
        if axis is None and not steps and _is_mask(fitted, label):
            axis = _axis_of_mask_scores(fitted, label, values.shape)
        values = np.moveaxis(values, axis or -1, -1)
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


def _is_mask(fitted: Fitted, label: Feature) -> bool:
    """Whether a label has a class at each position of a picture or a volume."""
    is_scaled = fitted.options.normalize_label and is_amount(label)
    has_classes = label.is_integer or label.mask or NAME_OF_MASKS.search(label.name)
    return bool(label.media or (len(label.shape) > 1 and has_classes and not is_scaled))


def _axis_of_mask_scores(fitted: Fitted, label: Feature, shape: tuple[int, ...]) -> int:
    """Return 1 if a batch's scores come before its positions, as in PyTorch, or -1 if after them, as in Keras."""
    positions = {1: shape[2:], -1: shape[1:-1]}
    input_shapes = [input_shape for _, input_shape in fitted.trained_types.values()]
    constants = fitted.profile.constants(label)
    classes = len(constants.mask_classes or label.value_names or constants.vocabulary or ())

    def has_shape_of_label(axis: int) -> bool:
        return _fit(positions[axis], _row_shape(fitted, label))

    def has_shape_of_input(axis: int) -> bool:
        ends = (input_shape[start:] for input_shape in input_shapes for start in (0, 1))
        return any(len(end) >= len(positions[axis]) and _fit(positions[axis], end) for end in ends)

    def has_a_score_for_each_class(axis: int) -> bool:
        return shape[axis] in (1, classes, classes - 1)  # One of the values may mark what the loss ignores.

    for is_likely in (has_shape_of_label, has_shape_of_input, has_a_score_for_each_class):
        axes = list(filter(is_likely, positions))
        if len(axes) == 1:
            return axes[0]
    raise UsageError(
        f"Predictions of the shape {shape} do not tell which axis has the scores for {quoted(label.name)}.",
        "Pass axis=1 if they come before the positions, as in PyTorch, or axis=-1 if they come last, as in Keras.",
    )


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
        is_float_mask = label.is_float and _is_mask(fitted, label)
        return bool(label.media or is_float_mask or (label.is_integer and not constants.are_known))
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
    if fitted.input_types and _is_mask(fitted, label):  # A transform may have cropped it.
        return (None,) * len(label.shape)
    return () if label.has_one_value else label.shape
