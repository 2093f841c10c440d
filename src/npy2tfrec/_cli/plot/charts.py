"""The bar charts: the balance of each label's classes, the missing values, and each feature's distribution."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._integers import arange
from ..._store.row_store import Columns, RowStore
from ..distributions import CommonestTexts, Histogram, distribution_of, sample_histogram
from ..terminal import shortened
from ..text.names import role_suffix
from ..text.splits import ClassesBySplit, classes_by_split, classes_in_any_split, whole_splits_name
from ..text.values import number_text

_BINS = 30
_NAMED_BARS = 12
_SHOWN_SPLITS = 6
#: The bars of one class take this share of the distance to the next class.
_GROUP_HEIGHT = 0.8

# These widths are in characters.
_TITLE_WIDTH = 28
_NAME_WIDTH = 18
_LEGEND_WIDTH = 12
_TIME_WIDTH = len("2000-01-01T00:00")

#: A function that draws on one of Matplotlib's Axes.
Chart = Callable[[Any], None]


def choose_charts(store: RowStore, split: SplitStatistics, features: list[Feature], sample: Columns) -> list[Chart]:
    """Return the charts of some features: class balance first, then missing values, and then distributions.

    `split` has the statistics of the store's splits, merged into one. `sample` has random rows of the features.
    """
    profile = store.profile
    # With --split train+val, "train+val" gets a bar of its own, beside those of train and of val.
    splits = {**profile.splits, whole_splits_name(store): split}
    charts: list[Chart] = []
    distributions: list[Chart] = []
    for feature in features:
        counts_by_split = classes_by_split(feature, splits, _SHOWN_SPLITS) if feature.name in profile.labels else {}
        if any(counts_by_split.values()):
            charts.append(partial(_draw_class_balance, label=feature.name, counts_by_split=counts_by_split))
        elif not feature.boxes_of:
            distributions += _value_charts(profile, split, feature, sample[feature.name])
        if feature.ragged_rank:
            distributions += _length_charts(feature, sample[feature.name])
    percentages = _missing_percentages(profile, split)
    if percentages:
        charts.append(partial(_draw_missing_values, percentages=percentages))
    return charts + distributions


def _value_charts(profile: DataProfile, split: SplitStatistics, feature: Feature, sample: Column) -> Iterator[Chart]:
    """Yield the chart of a feature's values, if it has any. Files, and texts that are too many to count, have none."""
    distribution = distribution_of(feature, split.of(feature), sample, _BINS)
    title = shortened(feature.name + role_suffix(feature.name, profile.labels, profile.ids), _TITLE_WIDTH)
    if isinstance(distribution, CommonestTexts):
        yield partial(_draw_commonest_texts, title=title, commonest=distribution)
    elif distribution and not feature.is_text:
        yield partial(_draw_histogram, title=title, histogram=distribution, feature=feature)


def _length_charts(feature: Feature, sample: Column) -> Iterator[Chart]:
    """Yield the chart of the lengths of a ragged feature's rows, on its outermost axis, unless the sample is empty."""
    histogram = sample_histogram(Column(sample.lengths[0]), _BINS)
    if histogram:
        yield partial(_draw_histogram, title=f"{shortened(feature.name, _NAME_WIDTH)}: length", histogram=histogram)


def _missing_percentages(profile: DataProfile, split: SplitStatistics) -> dict[str, float]:
    """Return the percentage of missing values in each feature that has some."""
    percentages = {}
    for feature in profile.features:
        missing = split.of(feature).missing
        if missing:
            # A vector that --pack made of several columns, its members, counts each missing element.
            cells_in_a_row = len(feature.members) if feature.members else 1
            percentages[feature.name] = 100 * missing / (split.rows * cells_in_a_row)
    return percentages


def _draw_histogram(axes: Any, title: str, histogram: Histogram, feature: Feature | None = None) -> None:
    """Draw a histogram. If its values are those of a feature that holds times, the ticks are times too."""
    edges = histogram.edges
    axes.set_title(title)
    axes.bar(edges[:-1], histogram.heights, np.diff(edges), align="edge", edgecolor="white", linewidth=0.4)
    axes.set_yticks([])
    axes.spines.left.set_visible(False)
    low = edges[0]
    high = edges[-1]
    if len(histogram.heights) == 1:
        only_value = low + 0.5  # A single bin has a width of 1, and is centred on its value.
        axes.set_xlim(low - 2, high + 2)
        axes.set_xticks([only_value], [number_text(float(only_value), feature)])
    elif feature and feature.time:
        # Times are long, so only the two ends have one, and each reaches inwards.
        times = [number_text(end, feature)[:_TIME_WIDTH] for end in (np.ceil(low), np.floor(high))]
        axes.set_xticks([low, high], times)
        for tick, side in zip(axes.get_xticklabels(), ("left", "right"), strict=True):
            tick.set_horizontalalignment(side)
    else:
        axes.locator_params("x", nbins=5, integer=histogram.is_of_integers)


def _draw_commonest_texts(axes: Any, title: str, commonest: CommonestTexts) -> None:
    texts = commonest.texts[:_NAMED_BARS]
    axes.set_title(title)
    axes.barh(range(len(texts)), commonest.heights[:_NAMED_BARS])
    _name_bars(axes, texts)


def _draw_class_balance(axes: Any, label: str, counts_by_split: ClassesBySplit) -> None:
    """Draw a group of bars for each class, with its share of each split."""
    classes = classes_in_any_split(counts_by_split)[:_NAMED_BARS]
    group_tops = arange(len(classes)) - _GROUP_HEIGHT / 2
    bar_height = _GROUP_HEIGHT / len(counts_by_split)
    for position, (split, counts) in enumerate(counts_by_split.items()):
        total = max(1, sum(counts.values()))
        percentages = [100 * counts.get(name, 0) / total for name in classes]
        centres = group_tops + bar_height * (position + 0.5)
        axes.barh(centres, percentages, bar_height, label=shortened(split, _LEGEND_WIDTH))
    _name_bars(axes, classes)
    if len(counts_by_split) > 1:
        axes.margins(x=0.45)  # The legend needs room beside the bars.
        axes.legend(frameon=False, loc="lower right", handlelength=1, borderpad=0)
    axes.set_title(f"{shortened(label, _NAME_WIDTH)}: % of each split")


def _draw_missing_values(axes: Any, percentages: dict[str, float]) -> None:
    names = sorted(percentages, key=lambda name: -percentages[name])[:_NAMED_BARS]
    axes.barh(range(len(names)), [percentages[name] for name in names], color="C3")
    _name_bars(axes, names)
    axes.set_title("% missing")


def _name_bars(axes: Any, names: list[str]) -> None:
    """Write a name beside each horizontal bar, and put the first at the top."""
    axes.set_yticks(range(len(names)), [shortened(name, _NAME_WIDTH) for name in names])
    axes.invert_yaxis()
