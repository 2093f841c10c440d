"""The whole picture: a grid of charts, and below it a strip of thumbnails for each feature that has them."""

import io
import warnings
from typing import Any

from ..._errors import UsageError, require
from ..._format.statistics import SplitStatistics
from ..._integers import ceil_div
from ..._sampling.preview import random_rows
from ..._storage import locate
from ..._store.row_store import RowStore
from ..._wording import counted
from ..terminal import shortened
from ..text.names import shown_features
from ..text.splits import whole_splits_name
from .charts import choose_charts
from .thumbnails import choose_strips, draw_strip

_FILE_FORMATS = ("png", "svg", "pdf")
_SHOWN_FEATURES = 24
_GRID_COLUMNS = 4
_DOTS_PER_INCH = 110
_STYLE = {
    "text.parse_math": False,  # A "$" in a name is only a character.
    "text.usetex": False,
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}

# These sizes are in inches.
_CHART_WIDTH = 3
_CHART_HEIGHT = 2.4
_STRIP_WIDTH = 12
_STRIP_HEIGHT = 1.8
_TITLE_HEIGHT = 0.4
_EMPTY_GRID_HEIGHT = 0.1
_LEAST_WIDTH = 6


def save_plot(store: RowStore, split: SplitStatistics, path: str) -> None:
    """Draw a store's class balance, distributions and thumbnails, and write them in the format that `path` ends in.

    `split` has the statistics of the splits that the store has rows of, merged into one.
    """
    matplotlib = require("matplotlib", extra="plot", purpose="--plot")
    file_format = path.rpartition(".")[2].lower()
    if file_format not in _FILE_FORMATS:
        raise UsageError(f"--plot: {path} should end in .png, .svg or .pdf.")
    profile = store.profile
    for_the_model = [feature for feature in profile.features if feature.name not in profile.ids]
    features = shown_features(for_the_model, always=profile.labels, limit=_SHOWN_FEATURES)
    names = dict.fromkeys([*(feature.name for feature in features), *profile.labels])
    sample = random_rows(store, names) if names else {}
    charts = choose_charts(store, split, features, sample)
    strips = choose_strips(profile, split, features, sample)
    columns = max(1, min(_GRID_COLUMNS, len(charts)))
    rows = ceil_div(len(charts), columns)
    title = f"{shortened(profile.name, 50)}: {whole_splits_name(store)}, {counted(split.rows, 'row')}"
    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figure, (grid, *subfigures) = _lay_out(title, rows, columns, strips=len(strips))
        for number, draw_chart in enumerate(charts, 1):
            draw_chart(grid.add_subplot(rows, columns, number))
        for subfigure, strip in zip(subfigures, strips, strict=True):
            draw_strip(subfigure, profile, strip, sample)
        figure.savefig(file, format=file_format)
    locate(path).write_bytes(file.getvalue())


def _lay_out(title: str, rows: int, columns: int, strips: int) -> tuple[Any, list[Any]]:
    """Return an empty figure, and its subfigures from the top: one for the grid of charts, and one for each strip."""
    from matplotlib.figure import Figure

    width = _STRIP_WIDTH if strips else max(_LEAST_WIDTH, _CHART_WIDTH * columns)
    heights = [_CHART_HEIGHT * rows or _EMPTY_GRID_HEIGHT] + [_STRIP_HEIGHT] * strips
    figure = Figure((width, sum(heights) + _TITLE_HEIGHT), dpi=_DOTS_PER_INCH, layout="constrained")
    figure.suptitle(title, fontsize=11)
    subfigures = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)
    return figure, list(subfigures[:, 0])
