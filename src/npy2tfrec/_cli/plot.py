"""`inspect --plot`: distributions, class balance and thumbnails in one picture."""

import io
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._columns.column import Column
from .._errors import UsageError, counted, require
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._integers import arange
from .._sampling.preview import random_rows
from .._storage import locate
from .._store.shards.store import ShardStore
from .distributions import Distribution, distribution
from .summary import class_counts
from .terminal import shortened
from .text.names import role_suffix, shown_features
from .text.values import number_text
from .thumbnails import draw_thumbnails, is_picture

_COLUMNS = 4
_PANELS = 24
_BINS = 30
_CLASSES = 12
_IMAGE_FEATURES = 3
_LENGTHS = Feature("lengths", "int64")
_STYLE = {
    "text.parse_math": False,  # So that a "$" in a name is only a character.
    "text.usetex": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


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
        axes.barh(arange(len(classes)) - 0.4 + height * (number + 0.5), shares, height, label=shortened(split, 12))
    axes.set_yticks(range(len(classes)), [shortened(name, 18) for name in classes])
    axes.invert_yaxis()
    if len(counts) > 1:
        axes.margins(x=0.45)  # Room for the legend beside the bars.
        axes.legend(frameon=False, loc="lower right", handlelength=1, borderpad=0)
    axes.set_title(f"{shortened(label, 18)}: % of each split")


def _draw_gaps(axes: Any, shares: dict[str, float]) -> None:
    names = sorted(shares, key=lambda name: -shares[name])[:_CLASSES]
    axes.barh(range(len(names)), [shares[name] for name in names], color="C3")
    axes.set_yticks(range(len(names)), [shortened(name, 18) for name in names])
    axes.invert_yaxis()
    axes.set_title("% missing")


def _panels(
    manifest: Manifest, split: str, features: list[Feature], sample: dict[str, Column]
) -> list[Callable[[Any], None]]:
    """Functions that each draw on one pair of axes: class balance first, then gaps and distributions."""
    balances: list[Callable[[Any], None]] = []
    others: list[Callable[[Any], None]] = []
    for feature in features:
        name, facts = feature.name, manifest.splits[split].statistics.get(feature.name, {})
        counts = {own: dict(class_counts(manifest, name, own)) for own in list(manifest.splits)[:6]}
        if name in manifest.labels and any(counts.values()):
            balances.append(partial(_draw_balance, label=name, counts=counts))
        elif not feature.boxes_of and (found := distribution(feature, facts, sample[name], _BINS)):
            title = shortened(name + role_suffix(name, manifest.labels, manifest.ids), 28)
            others.append(partial(_draw_distribution, title=title, feature=feature, found=found))
        if feature.ragged_rank and (found := distribution(_LENGTHS, {}, Column(sample[name].lengths[0]), _BINS)):
            others.append(
                partial(_draw_distribution, title=f"{shortened(name, 18)}: length", feature=_LENGTHS, found=found)
            )
    own = manifest.splits[split]
    cells = {f.name: own.rows * len(f.members or "x") for f in manifest.features}
    shares = {
        name: 100 * facts["missing"] / cells[name] for name, facts in own.statistics.items() if facts.get("missing")
    }
    return balances + [partial(_draw_gaps, shares=shares)] * bool(shares) + others


def draw(manifest: Manifest, split: str, store: ShardStore, path: str) -> None:
    matplotlib = require("matplotlib", "plot", "--plot")
    kind = path.rpartition(".")[2].lower()
    if kind not in ("png", "svg", "pdf"):
        raise UsageError(f"--plot: {path} should end in .png, .svg or .pdf.")
    features = shown_features(manifest.features, manifest.labels, _PANELS)
    sample = random_rows(store, {*(feature.name for feature in features), *manifest.labels})
    panels = _panels(manifest, split, features, sample)
    # A mask is drawn over its image.
    has_photo = any(feature.media and feature.name not in manifest.labels for feature in features)
    images = [f for f in features if is_picture(f) and not (has_photo and f.media and f.name in manifest.labels)]
    images = images[:_IMAGE_FEATURES]
    columns = max(1, min(_COLUMNS, len(panels)))
    rows = max(1, -(-len(panels) // columns))
    heights = [2.4 * rows, *(1.8 for _ in images)]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from matplotlib.figure import Figure

        figure = Figure((12 if images else max(6, 3 * columns), sum(heights) + 0.4), dpi=110, layout="constrained")
        title = f"{shortened(manifest._folder, 50)}: {split}, {counted(manifest.splits[split].rows, 'row')}"
        figure.suptitle(title, fontsize=11)
        top, *strips = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
        for number, draw_panel in enumerate(panels, 1):
            draw_panel(top.add_subplot(rows, columns, number))
        for strip, feature in zip(strips, images, strict=True):
            draw_thumbnails(strip, manifest, feature, sample)
        figure.savefig(data := io.BytesIO(), format=kind)
    locate(path).write_bytes(data.getvalue())
