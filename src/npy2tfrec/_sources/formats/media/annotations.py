"""What COCO, Pascal VOC and YOLO share: images, each with boxes and their classes."""

import codecs
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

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
from ...._storage import Entry, Location
from ...._wording import option, quoted
from ...discovery.splits import splits_note
from ..name_columns import text_column
from .table import ANNOTATED_SIZE, MediaTable

#: These columns hold the ids that a COCO file gives to an image, and to the class of each of its boxes.
IMAGE_ID = "image_id"
CATEGORY_IDS = "category_ids"
_FLAG_NAMES = ("crowd", "difficult")

# Numbers below this, and their sums, are finite as float32.
_LARGEST_NUMBER = 1e30

ClassId = TypeVar("ClassId")


class AnnotatedBox(NamedTuple):
    """A box around one object in an image."""

    #: Its xmin, ymin, xmax and ymax, in pixels.
    corners: Sequence[float]
    class_name: str
    #: Whether it has its format's one flag, which is "crowd" in COCO and "difficult" in VOC.
    is_flagged: bool = False
    #: The id that a COCO file gives its class.
    category_id: int | str | None = None


@dataclass
class AnnotatedImage:
    """An image file, with what its annotation says of it."""

    entry: Entry
    id: str
    split: str | None
    #: The width and height that the annotation gives. Each is 0 if it is not given.
    size: tuple[float, float]
    boxes: list[AnnotatedBox] = field(default_factory=list)
    #: The id that a COCO file gives it.
    image_id: int | str | None = None


def parse_number(value: Any) -> float:
    """Return a value of an annotation as a finite number, or raise `ValueError`."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if math.isnan(number) or abs(number) >= _LARGEST_NUMBER:
        raise ValueError(f"{quoted(value)} is not a number")
    return number


def box_around(xs: Sequence[float], ys: Sequence[float]) -> list[float]:
    """Return the corners of the upright box around some points."""
    return [min(xs), min(ys), max(xs), max(ys)]


def box_around_turned(corners: Sequence[float], degrees: float) -> Sequence[float]:
    """Return the corners of the upright box around one that is turned about its centre."""
    if not degrees:
        return corners
    xmin, ymin, xmax, ymax = corners
    cosine = abs(math.cos(math.radians(degrees)))
    sine = abs(math.sin(math.radians(degrees)))
    width = (xmax - xmin) * cosine + (ymax - ymin) * sine
    height = (xmax - xmin) * sine + (ymax - ymin) * cosine
    doubled = (xmin + xmax - width, ymin + ymax - height, xmin + xmax + width, ymin + ymax + height)
    # The cosine of a right angle is not quite 0, which could put an edge just outside the image.
    return [round(value / 2, 9) for value in doubled]


def distinct_class_names(names: Mapping[ClassId, str], options: Options) -> dict[ClassId, str]:
    """Return the names of classes by their ids. Those that share a name get their id after it, as in "crane (7)".

    A name that the dataset appended to or given as `like=` has for a class stays as it is.
    """
    earlier = options.earlier.features.get("classes") if options.earlier else None
    earlier_names = set(earlier.value_names or ()) if earlier else set()
    counts = Counter(names.values())
    shared = {name for name, count in counts.items() if count > 1} - earlier_names
    return {class_id: f"{name} ({class_id})" if name in shared else name for class_id, name in names.items()}


def read_text(file: Location, options: Options) -> str:
    return decode_text(file.read_bytes(), file, options.encoding or "utf-8")


def read_lines(file: Location, options: Options) -> list[str]:
    """Return the lines of a text file that are not blank, trimmed."""
    return [line.strip() for line in read_text(file, options).splitlines() if line.strip()]


def decode_text(content: bytes, file: Location, encoding: str) -> str:
    """Return the content of a file as text. A byte-order mark counts for more than the `encoding`."""
    if content.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    elif content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    try:
        return content.decode(encoding)
    except (UnicodeError, LookupError):
        raise SourceError(
            f"{file} cannot be read as text in {encoding}.",
            f"Name its encoding, as in {option('encoding', 'gbk')} or {option('encoding', 'cp1252')}.",
        ) from None


def annotated_table(
    label: str,
    name: str,
    images: list[AnnotatedImage],
    options: Options,
    *,
    flag_name: str = "",
    declared_classes: Iterable[str] = (),
    own_ids: Sequence[str] = (),
) -> MediaTable:
    """Return a table with a row for each image, whose labels are its boxes and their classes.

    The boxes' flags are a column only if one is set, or if the dataset appended to or given as `like=` has that column.
    The `declared_classes` get class ids even if no box has them. `label` is what messages call the table, and `name` is
    the column of its images. `own_ids` says which of the columns "image_id" and "category_ids" it has. If only that
    earlier dataset has one of them, its values are missing.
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

    earlier_features = options.earlier.features if options.earlier else {}
    flags = np.array([box.is_flagged for box in boxes], bool)
    for flag in _FLAG_NAMES:
        is_set = flags if flag == flag_name else np.zeros_like(flags)
        if is_set.any() or flag in earlier_features:
            columns[flag] = lists_of(to_arrow(is_set), boxes_per_image)
            features.append(Feature(flag, "bool", (None,)))
            ids.append(flag)
    if flags.any():
        kept = f"Kept the boxes that are marked as {flag_name} ({flags.sum():,})."
        notes.append(Note(f"{kept} The id {quoted(flag_name)} says which."))

    if IMAGE_ID in own_ids:
        columns[IMAGE_ID], dtype = _id_column([image.image_id for image in images], IMAGE_ID, options)
        features.append(Feature(IMAGE_ID, dtype, ()))
    if CATEGORY_IDS in own_ids:
        category_ids, dtype = _id_column([box.category_id for box in boxes], CATEGORY_IDS, options)
        columns[CATEGORY_IDS] = lists_of(category_ids, boxes_per_image)
        features.append(Feature(CATEGORY_IDS, dtype, (None,)))
    ids += own_ids
    lacking_ids = [key for key in (IMAGE_ID, CATEGORY_IDS) if key in earlier_features and key not in own_ids]
    columns |= {key: pa.nulls(len(images)) for key in lacking_ids}
    ids += lacking_ids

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


def _id_column(ids: Sequence[Any], name: str, options: Options) -> tuple[pa.Array, str]:
    """Return ids as a column, and its dtype. They are text unless all are integers that fit int64."""
    earlier = options.earlier.features.get(name) if options.earlier else None
    are_integers = all(type(value) is int and -(2**63) <= value < 2**63 for value in ids)
    if are_integers and not (earlier and earlier.is_text):
        return from_numpy(np.array(ids, np.int64)), "int64"
    return text_column(list(map(str, ids))), "string"


def _classes_feature(declared_classes: Iterable[str]) -> Feature:
    # Making a column of the names refuses one that is not UTF-8.
    names = tuple(text_column(sorted(declared_classes)).to_pylist())
    return Feature("classes", "string", (None,), value_names=names or None)
