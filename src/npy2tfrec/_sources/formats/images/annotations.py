"""What COCO and Pascal VOC share: images, each with boxes and their classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...._columns.buffers import to_arrow
from ...._columns.evidence import InferredType
from ...._columns.from_numpy import from_numpy
from ...._columns.nesting import lists_of
from ...._errors import SourceError, quoted
from ...._format.names import SPLIT_COLUMN
from ...._format.schema import Feature
from ...._integers import int64s
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry
from ...discovery.splits import splits_note
from .table import ANNOTATED_SIZE, ImageTable, text_column


@dataclass
class Annotated:
    entry: Entry
    id: str
    split: str | None
    #: Width and height, or 0.
    size: tuple[float, float]
    #: Each has xmin, ymin, xmax and ymax; its class; and whether it is a crowd, or difficult.
    boxes: list[tuple[Sequence[float], str, bool]] = field(default_factory=list)


def number(value: Any) -> float:
    """Raises ValueError."""
    try:
        if abs(found := float(value)) < 1e30 and not math.isnan(found):
            return found
    except (TypeError, ValueError, OverflowError):
        pass
    raise ValueError(f"{quoted(value)} is not a number")


def annotated_table(
    label: str, name: str, images: list[Annotated], flag: str, options: Options, declared: Iterable[str] = ()
) -> ImageTable:
    """The column `flag` is there only if a box has it, or if the dataset that is added to has it.

    The `declared` classes get ids even if no box has them.
    """
    if not images:
        raise SourceError(f"{label} lists no images.")
    lengths, boxes = int64s([len(image.boxes) for image in images]), [box for image in images for box in image.boxes]
    corners, flags = np.array([box[0] for box in boxes], np.float32), np.array([box[2] for box in boxes], bool)
    columns = {
        "id": text_column([image.id for image in images]),
        "boxes": lists_of(from_numpy(corners.reshape(-1, 4)), lengths),
        "classes": lists_of(text_column([box[1] for box in boxes]), lengths),
        ANNOTATED_SIZE: from_numpy(np.array([image.size for image in images], np.float64)),
    }
    names = tuple(text_column(sorted(declared)).to_pylist())  # That refuses a name that is not UTF-8.
    classes = Feature("classes", "string", (None,), value_names=names or None)
    types = [Feature("boxes", "float32", (None, 4), boxes_of=name), classes]
    notes, splits = [], dict.fromkeys(image.split for image in images)
    if flags.any() or (options.earlier and flag in options.earlier.features):
        columns[flag] = lists_of(to_arrow(flags), lengths)
        types.append(Feature(flag, "bool", (None,)))
    if flags.any():
        notes.append(
            Note(f"Kept the boxes that are marked as {flag} ({flags.sum():,}). The id {quoted(flag)} says which.")
        )
    if len(splits) > 1 and not options.merges_splits:
        columns[SPLIT_COLUMN] = text_column([image.split for image in images])
        notes.append(splits_note(map(str, splits), label))
    source = ImageTable(label, name, [image.entry for image in images], columns)
    source.types |= {feature.name: InferredType(feature) for feature in types}
    source.ids, source.labels, source.notes = ["id", *[flag] * (flag in columns)], ["boxes", "classes"], notes
    return source
