"""Which features go where in a batch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._errors import UsageError, quoted
from .._format.manifest import Manifest
from .._options.load import ReadOptions
from .adjacency import window_sampler
from .plan import WindowSampler
from .stream import ColumnSlice
from .transforms import Transforms


@dataclass(frozen=True)
class Layout:
    #: Tensors, nested as a batch is.
    nest: Any
    picks: list[ColumnSlice]
    sampler: WindowSampler
    warnings: list[str]


def _names(option: str, value: Any) -> list[str]:
    names = [value] if isinstance(value, str) else list(value) if isinstance(value, Iterable) else [value]
    if not names or isinstance(value, set | frozenset) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"{option} must be a name or a sequence of names, not {value!r}.")
    return names


def _nested(chosen: Any, names: list[str], tensors: list[Any], as_dict: bool) -> Any:
    """A name gives a tensor and a sequence a tuple. By default one is a tensor and several are a dict."""
    if as_dict or (chosen is None and len(names) > 1):
        return dict(zip(names, tensors, strict=True))
    return tensors[0] if chosen is None or isinstance(chosen, str) else tuple(tensors)


def lay_out(manifest: Manifest, split: str, options: ReadOptions) -> Layout:
    labels = list(manifest.labels)
    if options.label is not None:
        labels = [] if options.label is False else _names("label", options.label)
    if options.features is not None:
        inputs = _names("features", options.features)
    else:
        inputs = manifest._default_inputs(labels, options.window is not None)
    if not inputs:
        raise UsageError(
            f"{manifest._folder} has no feature beside its labels and ids.",
            "Name one with features=, or use label=False.",
        )
    label_row = options.window - 1 + options.horizon if options.window and labels else 0
    sampler, warnings = WindowSampler(), list[str]()
    if options.window:
        sampler, warnings = window_sampler(manifest, split, max(options.window, label_row + 1), options.stride)
        if not options.horizon and options.features is None and labels:
            raise UsageError(
                "With horizon=0 the label would be among its own inputs.", "Name the inputs with features=[...]."
            )
    xs = [(manifest.feature(name), ColumnSlice(name, 0, options.window)) for name in inputs]
    ys = [(manifest.feature(name), ColumnSlice(name, label_row)) for name in labels]
    transforms = Transforms(manifest, split, options)
    if options.encodes_inputs:
        x = transforms.matrix(xs)
    else:
        masked = [(f, pick) for f, pick in xs if options.missing == "mask" and (f.gaps or manifest._holds_nan(f.name))]
        masks = {f"{f.name}_missing": transforms.mask(f, pick) for f, pick in masked}
        if clash := masks.keys() & set(inputs):
            raise UsageError(
                f"{quoted(min(clash))} is both a feature and the name of a mask.", "Leave it out with features=[...]."
            )
        tensors = [*(transforms.input(*pair) for pair in xs), *masks.values()]
        x = _nested(options.features, [*inputs, *masks], tensors, options.as_dict or bool(masks))
    nest = (x, _nested(options.label, labels, [transforms.target(*pair) for pair in ys], False)) if labels else x
    return Layout(nest, [pick for _, pick in xs + ys], sampler, [*warnings, *transforms.warnings()])
