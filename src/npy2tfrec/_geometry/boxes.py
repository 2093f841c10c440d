"""Moving boxes with the pixels that they lie on. A box is its xmin, ymin, xmax and ymax."""

from typing import NamedTuple

import numpy as np

from .viewport import Viewport

# For the height and then the width of a picture, the positions of a box's two edges on that axis.
_EDGES_BY_AXIS = ([1, 3], [0, 2])


class MovedBoxes(NamedTuple):
    """Some boxes in the pixels that a viewport gives."""

    boxes: np.ndarray
    #: Which boxes can still be seen. The others have no area.
    are_visible: np.ndarray


def move_boxes(boxes: np.ndarray, viewport: Viewport, *, clips: bool) -> MovedBoxes:
    """Move each box by its own row of a viewport. `clips` says that the viewport crops, and cuts off what lies outside.

    Without a crop, a box that has no area or that reaches outside its picture stays so.
    """
    moved = boxes.astype(np.float64)
    are_visible = np.ones(len(boxes), bool)
    for number, positions in enumerate(_EDGES_BY_AXIS[: viewport.axes.shape[1]]):
        axis = viewport.axes[:, [number]]
        scale = axis["resized"] / np.maximum(axis["high"] - axis["low"], 1e-9)
        edges = (moved[:, positions] - axis["low"]) * scale
        if clips:
            first = np.maximum(axis["offset"], 0)
            last = np.minimum(axis["offset"] + axis["new_size"], axis["resized"])
            are_visible &= (edges[:, 1] > first[:, 0]) & (edges[:, 0] < last[:, 0])
            edges = np.clip(edges, first, last)
        edges -= axis["offset"]
        moved[:, positions] = np.where(axis["is_flipped"], axis["new_size"] - edges[:, ::-1], edges)
    moved[~are_visible] = 0
    return MovedBoxes(moved.astype(boxes.dtype), are_visible)
