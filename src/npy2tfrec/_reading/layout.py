"""Which features go where in a batch."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from .._errors import UsageError, listed, quoted
from .._format.manifest import Manifest
from .options import ReadOptions
from .plan import Sampling
from .steps import Steps
from .stream import Pick


@dataclass(frozen=True)
class Layout:
    #: Tensors, nested as a batch is.
    nest: Any
    picks: list[Pick]
    sampling: Sampling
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


def _check_order(manifest: Manifest, split: str) -> None:
    for run in manifest.runs:
        if split in run["splits"] and (run["shuffled"] or run["split_by"] in ("random", "stratified", "group")):
            how = "shuffled" if run["shuffled"] else "split at random"
            raise UsageError(
                f"{manifest._folder} was {how}, so its neighbouring rows are not consecutive and cannot form windows.",
                "Convert it with --ordered, and without --shuffle.",
            )


def lay_out(manifest: Manifest, split: str, options: ReadOptions) -> Layout:
    labels = list(manifest.labels)
    if options.label is not None:
        labels = [] if options.label is False else _names("label", options.label)
    if options.features is not None:
        inputs = _names("features", options.features)
    else:
        # Choosing one of several labels does not turn the others into inputs.
        hidden = {*manifest.ids, *(() if options.window else labels)}
        hidden.update(manifest.labels if not options.window and set(labels) & set(manifest.labels) else ())
        inputs = [feature.name for feature in manifest.features if feature.name not in hidden]
    if not inputs:
        raise UsageError(
            f"{manifest._folder} has no feature beside its labels and ids.",
            "Name one with features=, or use label=False.",
        )
    label_row = options.window - 1 + options.horizon if options.window and labels else 0
    if options.window:
        _check_order(manifest, split)
        if not options.horizon and options.features is None and labels:
            raise UsageError(
                "With horizon=0 the label would be among its own inputs.", "Name the inputs with features=[...]."
            )
    xs = [(manifest.feature(name), Pick(name, 0, options.window)) for name in inputs]
    ys = [(manifest.feature(name), Pick(name, label_row)) for name in labels]
    steps = Steps(manifest, split, options)
    if options.encode:
        x = steps.matrix(xs)
    else:
        masks = {f"{f.name}_missing": steps.mask(f, pick) for f, pick in xs if f.gaps and options.missing == "mask"}
        if clash := masks.keys() & set(inputs):
            raise UsageError(
                f"{quoted(min(clash))} is both a feature and the name of a mask.", "Leave it out with features=[...]."
            )
        tensors = [*(steps.input(*pair) for pair in xs), *masks.values()]
        x = _nested(options.features, [*inputs, *masks], tensors, options.as_dict or bool(masks))
    nest = (x, _nested(options.label, labels, [steps.target(*pair) for pair in ys], False)) if labels else x
    warnings = []
    if options.window and any(run.get("interleaved") and split in run["splits"] for run in manifest.runs):
        warnings.append(f"Rows of other splits lay between those of {split}, so its windows jump over them.")
    if steps.unfilled:
        warnings.append(
            f'Missing values in {listed(steps.unfilled)} load as NaN, or as "" in text. A model cannot learn from NaN: '
            'pass missing="mean", missing="mask", a dict of fill values, or encode=True.'
        )
    if steps.with_no_class:
        warnings.append(
            f"{listed(steps.with_no_class)} has the class id -1 for all-zero rows: give the loss ignore_class=-1."
        )
    sampling = Sampling(max(options.window or 1, label_row + 1), options.stride)
    return Layout(nest, [pick for _, pick in xs + ys], sampling, warnings)
