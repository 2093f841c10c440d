"""The tables of features and their statistics."""

import re
import sys

import numpy as np

from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics, Statistics
from ..._sampling.preview import random_rows
from ..._store.row_store import Columns, RowStore
from ..._wording import quoted
from ..distributions import Distribution, distribution_of
from ..terminal import fits, say, say_table
from ..text.names import role_suffix, say_features_left_out, short_name, shown_features, type_text
from ..text.splits import whole_splits_name
from ..text.values import number_text
from ..totals import pool_channels

_SPARKLINE_BINS = 8
_UNICODE_BARS = " ▁▂▃▄▅▆▇█"
_ASCII_BARS = " .:-=+*#"
_COMMONEST_WIDTH = 18
_FRACTION_OF_A_SECOND = re.compile(r"\.\d+")

_NUMBER_HEADINGS = ("missing", "min", "max", "mean", "std", "distinct")
#: To fold is to wrap a cell onto more lines. These columns never do.
_UNFOLDED_HEADINGS = (*_NUMBER_HEADINGS, "commonest", "values")
#: These columns are dropped, in this order, while a table is too wide for the screen.
_OPTIONAL_HEADINGS = ("std", "commonest", "mean", "values")
#: Names and types can fold, so only this much of a long one has to fit.
_FOLDED_WIDTHS = {"feature": 22, "type": 18}

#: Some cells of one line of a table, by their headings.
CellsByHeading = dict[str, str]


def _features_in_tables(profile: DataProfile) -> list[Feature]:
    return shown_features(profile.features, always=profile.labels + profile.ids)


def sample_uncounted_features(store: RowStore, split: SplitStatistics) -> Columns:
    """Read random rows of the numeric features whose statistics do not tell how their values are distributed."""
    features = _features_in_tables(store.profile)
    names = [feature.name for feature in features if not feature.is_text and split.of(feature).counts is None]
    return random_rows(store, names) if names else {}


def say_features(store: RowStore, split: SplitStatistics, sample: Columns) -> None:
    """Print the features and their statistics. Numbers, times, text and media have a table each."""
    profile = store.profile
    features = _features_in_tables(profile)
    lines_by_headings: dict[tuple[str, ...], list[CellsByHeading]] = {}
    for feature in features:
        statistics = split.of(feature)
        distribution = distribution_of(feature, statistics, sample.get(feature.name), _SPARKLINE_BINS)
        line = {
            "feature": short_name(feature.name) + role_suffix(feature.name, profile.labels, profile.ids),
            "type": type_text(feature),
            "missing": f"{statistics.missing:,}" if statistics.missing else "",
            **_statistics_cells(feature, statistics),
            "values": _sparkline(distribution) if distribution else "",
        }
        # Features whose lines have the same headings share a table.
        lines_by_headings.setdefault(tuple(line), []).append(line)
    for lines in lines_by_headings.values():
        say()
        _say_fitted_table(lines)
    say_features_left_out(profile.features, features)
    _say_which_splits(store)


def _statistics_cells(feature: Feature, statistics: Statistics) -> CellsByHeading:
    """Return the cells whose headings depend on the kind of feature."""
    if statistics.media:
        return statistics.media.describe()
    if feature.is_text:
        return _text_cells(feature, statistics)
    moments = pool_channels(statistics)
    extremes = {"min": number_text(moments.min, feature), "max": number_text(moments.max, feature)}
    if feature.time:
        return {heading: _FRACTION_OF_A_SECOND.sub("", text) for heading, text in extremes.items()}
    return extremes | {"mean": number_text(moments.mean), "std": number_text(moments.std)}


def _text_cells(feature: Feature, statistics: Statistics) -> CellsByHeading:
    """Return the number of distinct values and the commonest. Past a limit values are not counted, and are "many"."""
    if statistics.counts:
        commonest, _ = max(statistics.counts, key=lambda pair: pair[1])
        return {"distinct": f"{len(statistics.counts):,}", "commonest": quoted(commonest, _COMMONEST_WIDTH)}
    is_countable = statistics.measured and feature.dtype == "string" and not feature.shape
    has_too_many_values = is_countable and statistics.counts is None
    return {"distinct": "many" if has_too_many_values else "", "commonest": ""}


def _sparkline(distribution: Distribution) -> str:
    """Return a character for each bar. Heights are rounded up, so that only an empty bar is blank."""
    encoding = sys.stdout.encoding or ""
    bars = _UNICODE_BARS if "utf" in encoding.lower() else _ASCII_BARS
    levels = np.ceil(distribution.heights / distribution.heights.max() * (len(bars) - 1))
    return "".join(bars[int(level)] for level in levels)


def _say_fitted_table(lines: list[CellsByHeading]) -> None:
    """Print a table without its empty columns, and without the least useful ones if the screen is too narrow."""
    header = [heading for heading in lines[0] if any(line[heading] for line in lines)]
    for heading in _OPTIONAL_HEADINGS:
        if heading in header and not _fits_when_folded(header, lines):
            header.remove(heading)
    rows = [[line[heading] for heading in header] for line in lines]
    folded = [heading for heading in header if heading not in _UNFOLDED_HEADINGS]
    say_table(header, rows, right=_NUMBER_HEADINGS, folded=folded)


def _fits_when_folded(header: list[str], lines: list[CellsByHeading]) -> bool:
    rows = [[line[heading][: _FOLDED_WIDTHS.get(heading)] for heading in header] for line in lines]
    return fits([header, *rows])


def _say_which_splits(store: RowStore) -> None:
    """Print which rows the statistics are of, unless there is no doubt."""
    whole_splits = whole_splits_name(store)
    if whole_splits != store.name:  # The user chose part of a split, as in "train[:10%]".
        say(f"Statistics are of all of {whole_splits}; --split chooses another.")
    elif len(store.profile.splits) > 1:
        say(f"Statistics are of {whole_splits}; --split chooses another.")
