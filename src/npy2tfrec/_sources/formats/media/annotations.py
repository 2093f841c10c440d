"""What COCO and Pascal VOC share: images, each with boxes and their classes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ...._columns.buffers import to_arrow
from ...._columns.evidence import InferredType
from ...._columns.from_numpy import from_numpy
from ...._columns.nesting import lists_of
from ...._errors import SourceError
from ...._format.names import SPLIT_COLUMN
from ...._format.schema import Feature
from ...._integers import int64s
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry
from ...._wording import quoted
from ...discovery.splits import splits_note
from .table import ANNOTATED_SIZE, MediaTable, text_column

# Numbers below this, and their sums, are finite as float32.
_LARGEST_NUMBER = 1e30


class AnnotatedBox(NamedTuple):
    """A box around one object in an image."""

    #: Its xmin, ymin, xmax and ymax, in pixels.
    corners: Sequence[float]
    class_name: str
    #: Whether it has its format's one flag, which is "crowd" in COCO and "difficult" in VOC.
    is_flagged: bool


@dataclass
class AnnotatedImage:
    """An image file, with what its annotation says of it."""

    entry: Entry
    id: str
    split: str | None
    #: The width and height that the annotation gives. Each is 0 if it is not given.
    size: tuple[float, float]
    boxes: list[AnnotatedBox] = field(default_factory=list)


def parse_number(value: Any) -> float:
    """Return a value of an annotation as a finite number, or raise `ValueError`."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if math.isnan(number) or abs(number) >= _LARGEST_NUMBER:
        raise ValueError(f"{quoted(value)} is not a number")
    return number


def annotated_table(
    label: str,
    name: str,
    images: list[AnnotatedImage],
    options: Options,
    *,
    flag_name: str,
    declared_classes: Iterable[str] = (),
) -> MediaTable:
    """Return a table with a row for each image, whose labels are its boxes and their classes.

    The boxes' flags are a column only if one is set, or if the dataset appended to or given as `like=` has that column.
    The `declared_classes` get class ids even if no box has them. `label` is what messages call the table, and `name` is
    the column of its images.
    """
    if not images:
        raise SourceError(f"{label} lists no images.")
    boxes = [box for image in images for box in image.boxes]
    boxes_per_image = int64s([len(image.boxes) for image in images])
    corners = np.array([box.corners for box in boxes], np.float32).reshape(-1, 4)
    columns = {
        "id": text_column([image.id for image in images]),
        "boxes": lists_of(from_numpy(corners), boxes_per_image),
        "classes": lists_of(text_column([box.class_name for box in boxes]), boxes_per_image),
        ANNOTATED_SIZE: from_numpy(np.array([image.size for image in images], np.float64)),
    }
    features = [Feature("boxes", "float32", (None, 4), boxes_of=name), _classes_feature(declared_classes)]
    ids = ["id"]
    notes = []

    flags = np.array([box.is_flagged for box in boxes], bool)
    if flags.any() or (options.earlier and flag_name in options.earlier.features):
        columns[flag_name] = lists_of(to_arrow(flags), boxes_per_image)
        features.append(Feature(flag_name, "bool", (None,)))
        ids.append(flag_name)
    if flags.any():
        kept = f"Kept the boxes that are marked as {flag_name} ({flags.sum():,})."
        notes.append(Note(f"{kept} The id {quoted(flag_name)} says which."))

    splits = [image.split for image in images]
    if len(set(splits)) > 1 and not options.merges_splits:
        columns[SPLIT_COLUMN] = text_column(splits)
        notes.append(splits_note(map(str, splits), label))

    source = MediaTable(label, name, [image.entry for image in images], columns)
    source.types |= {feature.name: InferredType(feature) for feature in features}
    source.ids = ids
    source.labels = ["boxes", "classes"]
    source.notes = notes
    return source


def _classes_feature(declared_classes: Iterable[str]) -> Feature:
    # Making a column of the names refuses one that is not UTF-8.
    names = tuple(text_column(sorted(declared_classes)).to_pylist())
    return Feature("classes", "string", (None,), value_names=names or None)
