"""Which features go where in a batch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._errors import UsageError, listed, option, quoted
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._loader.stream import Pick
from .._notes import Note
from .._options.load import ReadOptions
from .._store.shards.store import View
from .tensor_builder import Transforms, is_amount
from .tensors import Tensor, leaves
from .value_checks import ValueChecks

_FOR_IMAGES = f"Bytes are decoded only if they were converted with {option('image')}. Arrays are never resized."


@dataclass(frozen=True)
class Layout:
    #: Tensors, nested as a batch is.
    nest: Any
    has_labels: bool
    #: All that is read of an item, and the rows from its first to its last.
    picks: list[Pick]
    span: int
    #: What `balance` and `bucket_by` look at.
    classes: Pick | None
    lengths: Pick | None
    #: Of labels with missing values: the rows of a window that must have one.
    needed_labels: list[Pick]
    warnings: list[Note]


def feature_names(option: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else list(value) if isinstance(value, Iterable) else [value]
    if not names or isinstance(value, set | frozenset) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"{option} must be a name or a sequence of names, not {value!r}.")
    return names


def _nested(chosen: Any, names: list[str], tensors: list[Any], as_dict: bool) -> Any:
    """A name gives a tensor and a sequence a tuple. By default one is a tensor and several are a dict."""
    if as_dict or (chosen is None and len(names) > 1):
        return dict(zip(names, tensors, strict=True))
    return tensors[0] if chosen is None or isinstance(chosen, str) else tuple(tensors)


def _label_offsets(options: ReadOptions) -> int | tuple[int, ...]:
    if not options.window:
        return 0
    last, horizon = options.window - 1, options.horizon
    return tuple(last + steps for steps in horizon) if isinstance(horizon, tuple) else last + horizon


def _inputs(manifest: Manifest, xs: list[tuple[Feature, Pick]], transforms: Transforms, options: ReadOptions) -> Any:
    if options.encodes_inputs:
        return transforms.matrix(xs)
    masked = [(f, pick) for f, pick in xs if options.missing == "mask" and (f.gaps or manifest._holds_nan(f.name))]
    masks: dict[str, Tensor] = {f"{f.name}_missing": transforms.mask(f, pick) for f, pick in masked}
    masks |= {f"{f.name}_mask": transforms.padding_mask(f, pick) for f, pick in xs if options.mask and f.ragged_rank}
    names = [feature.name for feature, _ in xs]
    if clash := masks.keys() & set(names):
        raise UsageError(
            f"{quoted(min(clash))} is both a feature and the name of a mask.", "Leave it out with features=[...]."
        )
    tensors = [*(transforms.input(*pair) for pair in xs), *masks.values()]
    return _nested(
        options.features, [*names, *masks], tensors, options.as_dict or bool(masks) or options.encode == "ids"
    )


def _balanced_label(manifest: Manifest, labels: list[str], options: ReadOptions) -> Pick:
    if len(names := labels or manifest.labels) != 1:
        raise UsageError(f"balance needs one label, and there are {len(names)}.", "Name it with label=.")
    if isinstance(offsets := _label_offsets(options), tuple):
        raise UsageError("balance cannot be used with several steps of horizon: a window would have several classes.")
    return Pick(names[0], offsets)


def _check_used(manifest: Manifest, nest: Any, labels: list[str], options: ReadOptions) -> None:
    """An option that would do nothing is most likely a mistake."""
    padded = {tensor.padding.name for tensor in leaves(nest) if tensor.padding}
    if isinstance(options.pad_value, Mapping):
        for name in options.pad_value:
            if not manifest.feature(name).ragged_rank:
                raise UsageError(f"pad_value: {quoted(name)} is not ragged, so it is never padded.")
    if not padded and (options.mask or not isinstance(options.pad, bool)):
        raise UsageError(
            f"{'mask=True' if options.mask else f'pad={options.pad}'} is for ragged features, and none is loaded.",
            "Rows that all have one length are stored with a fixed shape.",
        )
    if options.normalize_label and not any(is_amount(manifest.feature(name)) for name in labels or manifest.labels):
        raise UsageError(f"normalize_label=True needs a label of numbers, and there is {listed(labels) or 'none'}.")
    if options.bucket_by is not None and manifest.feature(options.bucket_by).row_bytes is not None:
        raise UsageError(f"bucket_by: {quoted(options.bucket_by)} has one length in every row.")


def check_image_options(features: list[Feature], options: ReadOptions) -> None:
    has_images = any(feature.image for feature in features)
    if options.image_size and not (has_images or any(feature.boxes_of for feature in features)):
        raise UsageError("image_size is for images, and none is loaded.", _FOR_IMAGES)
    if options.channels != 3 and not has_images:
        raise UsageError("channels is for images, and none is loaded.", _FOR_IMAGES)


def lay_out(view: View, options: ReadOptions) -> Layout:
    manifest, weights = view.manifest, [] if options.sample_weight is None else [options.sample_weight]
    labels = [name for name in manifest.labels if name not in weights]
    if options.label is not None:
        labels = [] if options.label is False else feature_names("label", options.label)
    if options.features is not None:
        inputs = feature_names("features", options.features)
    else:
        inputs = [name for name in manifest._default_inputs(labels, options.window is not None) if name not in weights]
    if not inputs:
        raise UsageError(
            f"{manifest._folder} has no feature beside its labels and ids.",
            "Name one with features=, or use label=False.",
        )
    if options.normalize and all(manifest.feature(name).image for name in inputs):
        raise UsageError("normalize=True does not scale images.", "Scale them in the model, as Rescaling does.")
    if weights and not labels:
        raise UsageError("sample_weight needs a label to weigh.", "Name one with label=.")
    offsets = _label_offsets(options)
    if options.window and options.features is None and labels and options.window - 1 in np.ravel(offsets):
        raise UsageError(
            "With horizon=0 the label would be among its own inputs.", "Name the inputs with features=[...]."
        )
    xs = [(manifest.feature(name), Pick(name, range(options.window) if options.window else 0)) for name in inputs]
    ys, ws = ([(manifest.feature(name), Pick(name, offsets)) for name in names] for names in (labels, weights))
    transforms = Transforms(manifest, view.whole_splits(), options, labels)
    nest = _inputs(manifest, xs, transforms, options)
    if labels:
        y = _nested(options.label, labels, [transforms.target(f, pick, f.name in inputs) for f, pick in ys], False)
        nest = (nest, y, *(transforms.weight(*pair) for pair in ws))
    _check_used(manifest, nest, labels, options)
    check_image_options([feature for feature, _ in xs + ys], options)
    classes = _balanced_label(manifest, labels, options) if options.balance else None
    lengths = None if options.bucket_by is None else Pick(options.bucket_by)
    picks = [*(pick for _, pick in xs + ys + ws), *transforms.other_picks, *filter(None, [lengths])]
    span = max(options.window or 1, int(np.max(offsets)) + 1 if labels or classes else 1)
    roles = ([feature for feature, _ in pairs] for pairs in (xs, ys, ws))
    warnings = ValueChecks(view, options).check(*roles)
    return Layout(nest, bool(labels), picks, span, classes, lengths, transforms.needed_labels, warnings)
