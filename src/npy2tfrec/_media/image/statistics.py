"""The sizes and kinds of a feature's images. The loader needs them to know a batch's shape beforehand."""

from collections import Counter
from typing import Any

from ..._columns.column import Column
from .pixels import describe

#: As in the manifest: the least and greatest "width" and "height", and counts of "formats" and "modes".
ImageFacts = dict[str, Any]


def measure_images(column: Column) -> ImageFacts:
    formats, modes, widths, heights, *_ = zip(*(describe(value.as_py()) for value in column.values), strict=True)
    return _summed({"width": widths, "height": heights, "formats": Counter(formats), "modes": Counter(modes)})


def merge_images(ours: ImageFacts, theirs: ImageFacts) -> ImageFacts:
    sizes = {key: ours[key] + theirs[key] for key in ("width", "height")}
    return _summed(sizes | {key: Counter(ours[key]) + Counter(theirs[key]) for key in ("formats", "modes")})


def _summed(facts: ImageFacts) -> ImageFacts:
    sizes = {key: [min(facts[key]), max(facts[key])] for key in ("width", "height")}
    return sizes | {key: dict(sorted(facts[key].items())) for key in ("formats", "modes")}
