"""`inspect --plot`: distributions, class balance and thumbnails in one picture."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._codec.columns import Column
from .._errors import UsageError, counted, require
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._reader.sample import random_rows
from .._reader.view import View
from .._storage import locate
from .distributions import Distribution, distribution
from .summary import class_counts
from .terminal import shortened
from .values import number_text, role_of, shown_features

_COLUMNS = 4
_PANELS = 24
_BINS = 30
_CLASSES = 12
_THUMBNAILS = 8
_IMAGE_FEATURES = 3
_SMALLEST_IMAGE = 8
_STYLE = {
    "text.parse_math": False,  # So that a "$" in a name is only a character.
    "text.usetex": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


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
    axes.set_title(f"{title}: length in bytes" if found.of_lengths else title)
    if found.edges is None:
        names = [shortened(name, 18) for name in (found.names or [])[:_CLASSES]]
        axes.barh(range(len(names)), found.heights[:_CLASSES])
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        return
    axes.bar(found.edges[:-1], found.heights, np.diff(found.edges), align="edge", edgecolor="white", linewidth=0.4)
    axes.set_yticks([])
    axes.spines.left.set_visible(False)
    low, high = found.edges[[0, -1]]
    if len(found.heights) == 1:
        axes.set_xlim(low - 2, high + 2)
        axes.set_xticks([low + 0.5], [number_text(float(low + 0.5), feature)])
    elif feature.time:
        axes.set_xticks([low, high], [number_text(end, feature)[:16] for end in (np.ceil(low), np.floor(high))])
        for tick, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            tick.set_horizontalalignment(side)
    else:
        axes.locator_params("x", nbins=5, integer=found.whole)


def _draw_balance(axes: Any, label: str, counts: dict[str, dict[str, int]]) -> None:
    classes = list(dict.fromkeys(name for own in counts.values() for name in own))[:_CLASSES]
    height = 0.8 / len(counts)
    for number, (split, own) in enumerate(counts.items()):
        shares = [100 * own.get(name, 0) / max(1, sum(own.values())) for name in classes]
        axes.barh(np.arange(len(classes)) - 0.4 + height * (number + 0.5), shares, height, label=shortened(split, 12))
    axes.set_yticks(range(len(classes)), [shortened(name, 18) for name in classes])
    axes.invert_yaxis()
    if len(counts) > 1:
        axes.margins(x=0.45)  # Room for the legend beside the bars.
        axes.legend(frameon=False, loc="lower right", handlelength=1, borderpad=0)
    axes.set_title(f"{shortened(label, 18)}: % of each split")


def _panels(
    manifest: Manifest, split: str, features: list[Feature], sample: dict[str, Column]
) -> list[Callable[[Any], None]]:
    """Functions that each draw on one pair of axes: class balance first, then distributions."""
    balances: list[Callable[[Any], None]] = []
    others: list[Callable[[Any], None]] = []
    for feature in features:
        name, facts = feature.name, manifest.splits[split].statistics.get(feature.name, {})
        counts = {own: dict(class_counts(manifest, name, own)) for own in list(manifest.splits)[:6]}
        if name in manifest.labels and any(counts.values()):
            balances.append(partial(_draw_balance, label=name, counts=counts))
        elif found := distribution(feature, facts, sample[name], _BINS):
            title = shortened(role_of(name, manifest.labels, manifest.ids), 28)
            others.append(partial(_draw_distribution, title=title, feature=feature, found=found))
    return balances + others


def _draw_thumbnails(strip: Any, name: str, column: Column) -> None:
    strip.suptitle(shortened(name, 60), x=0.005, ha="left")
    for row, axes in enumerate(strip.subplots(1, _THUMBNAILS)):
        axes.set_axis_off()
        if row < len(column) and (picture := _picture(column.slice(row, row + 1))) is not None:
            axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
            axes.set_anchor("N")


def draw(manifest: Manifest, split: str, view: View, path: str) -> None:
    matplotlib = require("matplotlib", "plot", "--plot")
    kind = path.rpartition(".")[2].lower()
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"--plot: {path} should end in .png, .svg or .pdf.")
    features = shown_features(manifest.features, manifest.labels, _PANELS)
    sample = random_rows(view, [feature.name for feature in features])
    panels = _panels(manifest, split, features, sample)
    images = list(filter(_is_image, features))[:_IMAGE_FEATURES]
    columns = max(1, min(_COLUMNS, len(panels)))
    rows = max(1, -(-len(panels) // columns))
    heights = [2.4 * rows, *(1.8 for _ in images)]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        from matplotlib.figure import Figure

        figure = Figure((12 if images else max(6, 3 * columns), sum(heights) + 0.4), dpi=110, layout="constrained")
        title = f"{shortened(manifest._folder, 50)}: {split}, {counted(manifest.splits[split].rows, 'row')}"
        figure.suptitle(title, fontsize=11)
        top, *strips = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for number, draw_panel in enumerate(panels, 1):
            draw_panel(top.add_subplot(rows, columns, number))
        for strip, feature in zip(strips, images, strict=True):
            _draw_thumbnails(strip, feature.name, sample[feature.name])
        figure.savefig(data := io.BytesIO(), format=kind)
    locate(path).write_bytes(data.getvalue())
