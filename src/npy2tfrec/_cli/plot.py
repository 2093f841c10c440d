"""`inspect --plot`: distributions, class balance and thumbnails in one picture."""

import io
import warnings
from typing import Any

import numpy as np

from .._errors import UsageError, counted, require
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._reading.sample import random_rows
from .._records.columns import Column
from .._storage import locate
from .describe import role_of, shown_features
from .distributions import Distribution, distribution
from .summary import class_counts
from .terminal import safe
from .values import number_text

_COLUMNS = 4
_PANELS = 24
_BINS = 30
_CLASSES = 12
_THUMBNAILS = 8
_IMAGE_FEATURES = 3
_SMALLEST_IMAGE = 8


def _short(text: object, limit: int = 28) -> str:
    text = safe(text)
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _is_image(feature: Feature) -> bool:
    if feature.is_text or feature.classes or "complex" in feature.dtype or not 2 <= len(feature.shape) <= 4:
        return False
    return sum(size is None or size >= _SMALLEST_IMAGE for size in feature.shape) >= 2


def _picture(column: Column) -> np.ndarray | None:
    """One row as height, width and maybe colours, scaled to 0..1. A volume shows its middle slice."""
    if any(not len(level) or level.min() != level.max() for level in column.lengths):
        return None
    values = column.values.reshape(*(int(level[0]) for level in column.lengths), *column.values.shape[1:]).squeeze()
    if values.ndim == 3 and values.shape[0] == 3 and values.shape[-1] > 4:
        values = values.transpose(1, 2, 0)
    while values.ndim > 2 and not (values.ndim == 3 and values.shape[-1] == 3):
        values = values[..., 0] if values.shape[-1] <= 4 else values[len(values) // 2]
    if values.ndim < 2 or not values.size:
        return None
    values = np.nan_to_num(
        values[:: -(-len(values) // 256), :: -(-values.shape[1] // 256)].astype(np.float64), posinf=0, neginf=0
    )
    return (values - values.min()) / (np.ptp(values) or 1)


def _draw_distribution(axes: Any, title: str, feature: Feature, found: Distribution) -> None:
    if found.names is not None:
        axes.barh(range(len(found.names[:_CLASSES])), found.heights[:_CLASSES])
        axes.set_yticks(range(len(found.names[:_CLASSES])), [_short(name, 18) for name in found.names[:_CLASSES]])
        axes.invert_yaxis()
    else:
        axes.stairs(found.heights, found.edges, fill=True)
        axes.set_yticks([])
        if feature.time and found.edges is not None:
            ends = found.edges[[0, -1]]
            axes.set_xticks(ends, [number_text(round(end), feature)[:16] for end in ends])
    axes.set_title(title + ": length in bytes" * found.of_lengths)


def _draw_balance(axes: Any, label: str, counts: dict[str, dict[str, int]]) -> None:
    classes = list(dict.fromkeys(name for own in counts.values() for name in own))[:_CLASSES]
    height = 0.8 / len(counts)
    for number, (split, own) in enumerate(counts.items()):
        shares = [100 * own.get(name, 0) / max(1, sum(own.values())) for name in classes]
        axes.barh(np.arange(len(classes)) - 0.4 + height * (number + 0.5), shares, height, label=split)
    axes.set_yticks(range(len(classes)), [_short(name, 18) for name in classes])
    axes.invert_yaxis()
    axes.legend(frameon=False)
    axes.set_title(f"{_short(label, 18)}: % of each split")


def draw(manifest: Manifest, split: str, path: str) -> None:
    matplotlib = require("matplotlib", "plot", "--plot")
    kind = path.rpartition(".")[2].lower()
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"--plot: {path} should end in .png, .svg or .pdf.")
    features = shown_features(manifest.features, manifest.labels, _PANELS)
    sample, statistics = (
        random_rows(manifest, split, [feature.name for feature in features]),
        manifest.splits[split].statistics,
    )
    panels: list[tuple[Any, ...]] = []
    for feature in features:
        balance = {name: dict(class_counts(manifest, feature.name, name)) for name in list(manifest.splits)[:6]}
        if feature.name in manifest.labels and any(balance.values()):
            panels.insert(0, (_draw_balance, feature.name, balance))
        elif found := distribution(feature, statistics.get(feature.name, {}), sample[feature.name], _BINS):
            panels.append(
                (_draw_distribution, _short(role_of(feature.name, manifest.labels, manifest.ids)), feature, found)
            )
    images = list(filter(_is_image, features))[:_IMAGE_FEATURES]
    columns = max(1, min(_COLUMNS, len(panels)))
    heights = [2.4 * max(1, -(-len(panels) // columns)), *[1.9] * len(images)]
    # With math off, a "$" in a name is only a character.
    style = {
        "text.parse_math": False,
        "text.usetex": False,
        "font.size": 8,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
        from matplotlib.figure import Figure

        figure = Figure((12 if images else max(6, 3 * columns), sum(heights) + 0.4), dpi=110, layout="constrained")
        figure.suptitle(
            f"{_short(manifest._folder, 70)}: {split}, {counted(manifest.splits[split].rows, 'row')}", fontsize=11
        )
        top, *strips = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for number, (draw_panel, *arguments) in enumerate(panels, 1):
            draw_panel(top.add_subplot(-(-len(panels) // columns), columns, number), *arguments)
        for strip, feature in zip(strips, images, strict=True):
            strip.suptitle(_short(feature.name), x=0.01, ha="left")
            for row, axes in enumerate(strip.subplots(1, _THUMBNAILS)):
                axes.set_axis_off()
                if (
                    row < len(sample[feature.name])
                    and (picture := _picture(sample[feature.name].slice(row, row + 1))) is not None
                ):
                    axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
        figure.savefig(data := io.BytesIO(), format=kind)
    locate(path).write_bytes(data.getvalue())
