"""Images and their boxes as the TensorFlow Object Detection API reads them."""

import hashlib
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np

from .._errors import UsageError
from .._format.manifest import Manifest
from .._format.names import TILE_OFFSET
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._media.image.header import UPRIGHT, ImageHeader
from .._media.image.opening import describe
from .._media.image.reencoding import encode_anew
from .._notes import Note
from .._storage import Location
from .._store.row_store import Columns, RowStore
from .._store.scan import scan
from .._wording import option, quoted
from .list_records import ValueList, encode_record
from .splits import ReportBytes, SplitToExport, splits_to_export

_LABEL_MAP = "label_map.pbtxt"
# These are the names that `convert` gives to the features of COCO, Pascal VOC and YOLO annotations.
_CLASSES = "classes"
_ID = "id"
_IMAGE_ID = "image_id"
#: These features hold a bool for every box. Each has its key in the API's records.
_FLAG_KEYS = {"crowd": "image/object/is_crowd", "difficult": "image/object/difficult"}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# The API keeps 0 for the background.
_FIRST_CLASS_ID = 1
# Protobuf's text format needs an escape for control characters, quotes and the backslash.
_ESCAPED_BYTES = bytes(range(32)) + b"\x7f\"'\\"


def detection_files(manifest: Manifest, folder: Location) -> list[Location]:
    """Return the files that `export_detection` writes."""
    split_files = [_split_file(folder, split) for split in manifest.splits]
    return [*split_files, folder / _LABEL_MAP]


def _split_file(folder: Location, split: str) -> Location:
    return folder / f"{split}.tfrecord"


def export_detection(manifest: Manifest, folder: Location, report_bytes: ReportBytes) -> None:
    """Write SPLIT.tfrecord for each split, and the label map."""
    profile = manifest._profile
    boxes = _find_boxes(profile)
    classes = _find_classes(profile, boxes)
    splits = list(splits_to_export(manifest, report_bytes))
    class_ids = _class_ids(profile, classes, [split.store for split in splits])
    encoder = _DetectionEncoder(profile, boxes, classes, class_ids)
    folder.make_folder()
    for split in splits:
        _write_split(split, encoder, _split_file(folder, split.name))
    (folder / _LABEL_MAP).write_bytes(_label_map(class_ids))
    if encoder.clipped_boxes:
        Note(f"Boxes that were clipped to their image, as the API needs: {encoder.clipped_boxes:,}.").log()
    if encoder.images_encoded_anew:
        Note(f"Images that were encoded anew, as upright JPEG or PNG: {encoder.images_encoded_anew:,}.").log()


def _find_boxes(profile: DataProfile) -> Feature:
    """Return the one feature of boxes, which must lie on image files."""
    boxes = [feature for feature in profile.features if feature.boxes_of]
    if len(boxes) != 1:
        raise UsageError(
            f"{profile.name} has no boxes with classes.",
            f"Convert COCO, Pascal VOC or YOLO annotations, or name one column with {option('boxes')}.",
        )
    picture = profile.feature(boxes[0].boxes_of or "")
    if not picture.media:
        raise UsageError(f"The API needs image files, and {quoted(picture.name)} is an array.")
    return boxes[0]


def _find_classes(profile: DataProfile, boxes: Feature) -> str:
    """Return the name of the feature that has a text for each box: the usual one, or else the only such label."""
    shape = boxes.shape[:-1]
    texts = [feature.name for feature in profile.features if feature.dtype == "string" and feature.shape == shape]
    names = [_CLASSES] if _CLASSES in texts else [name for name in texts if name in profile.labels]
    if len(names) != 1:
        raise UsageError(
            f"{profile.name} has no boxes with classes.",
            f"The API needs a name for each box, as text in {quoted(_CLASSES)} or in the only label of that kind.",
        )
    return names[0]


def _class_ids(profile: DataProfile, classes: str, stores: Iterable[RowStore]) -> dict[bytes, int]:
    """Return the API's id of each class.

    The classes that the dataset has ids for, from its train split, come first and keep their order. Any others follow.
    """
    occurring: set[bytes] = set()
    for store in stores:
        for columns in scan(store, [classes]):
            distinct_names, _ = columns[classes].factorize()
            occurring.update(distinct_names)
    vocabulary = profile.constants(profile.feature(classes)).vocabulary or []
    trained = [name.encode() for name in vocabulary]
    names = trained + sorted(occurring - set(trained))
    return {name: class_id for class_id, name in enumerate(names, _FIRST_CLASS_ID)}


def _label_map(class_ids: dict[bytes, int]) -> bytes:
    """Return the file that names each class id, in protobuf's text format."""
    items = [b"item {\n  id: %d\n  name: '%s'\n}\n" % (class_id, _escape(name)) for name, class_id in class_ids.items()]
    return b"".join(items)


def _escape(name: bytes) -> bytes:
    escaped = bytearray()
    for byte in name:
        if byte in _ESCAPED_BYTES:
            escaped += b"\\%03o" % byte
        else:
            escaped.append(byte)
    return bytes(escaped)


class _DetectionEncoder:
    """An encoder of rows as the API's records. It counts what it had to change for the API."""

    def __init__(self, profile: DataProfile, boxes: Feature, classes: str, class_ids: dict[bytes, int]) -> None:
        assert boxes.boxes_of
        self._image_name = boxes.boxes_of
        self._boxes_name = boxes.name
        self._classes_name = classes
        self._class_ids = class_ids
        optional_names = [name for name in (_ID, _IMAGE_ID, *_FLAG_KEYS) if name in profile.by_name]
        self._has_tiles = TILE_OFFSET in profile.ids
        #: The features that it needs the columns of.
        self.feature_names = [self._image_name, self._boxes_name, classes, *optional_names]
        self.clipped_boxes = 0
        self.images_encoded_anew = 0

    def records(self, columns: Columns, first_row: int) -> Iterator[bytes]:
        """Yield the record of each row. `first_row` is the number of the first in its split."""
        for index in range(len(columns[self._image_name])):
            row = {name: column.slice(index, index + 1) for name, column in columns.items()}
            yield encode_record(self._lists(row, first_row + index))

    def _lists(self, row: Columns, row_number: int) -> dict[str, ValueList]:
        """Return the lists of one row's record, by the API's keys."""
        image, header = self._readable_image(row[self._image_name].values[0].as_py())
        boxes = self._relative_boxes(row[self._boxes_name].values.reshape(-1, len(_CORNERS)), header)
        classes = row[self._classes_name].values.to_pylist()
        if len(classes) != len(boxes):
            raise UsageError(
                f"Row {row_number:,} has {len(boxes):,} {quoted(self._boxes_name)} and "
                f"{len(classes):,} {quoted(self._classes_name)}, and the API needs a class for each box."
            )
        source_id = [self._source_id(row, row_number)]
        has_file_name = _ID in row and row[_ID].is_text
        lists: dict[str, ValueList] = {
            "image/encoded": [image],
            "image/format": [header.format.lower().encode()],
            "image/height": np.array([header.height]),
            "image/width": np.array([header.width]),
            "image/filename": row[_ID].values.to_pylist() if has_file_name else source_id,
            "image/source_id": source_id,
            "image/key/sha256": [hashlib.sha256(image).hexdigest().encode()],
            "image/object/class/text": classes,
            "image/object/class/label": np.array([self._class_ids[name] for name in classes], int),
            "image/object/area": (boxes[:, 2:] - boxes[:, :2]).clip(0).prod(axis=1) * header.width * header.height,
        }
        for corner, coordinates in zip(_CORNERS, boxes.T, strict=True):
            lists[f"image/object/bbox/{corner}"] = coordinates
        for name, key in _FLAG_KEYS.items():
            lists[key] = row[name].values if name in row else np.zeros(len(boxes), int)
        return lists

    def _source_id(self, row: Columns, row_number: int) -> bytes:
        """Return an image's own id: the one from a COCO file, or else its file's name without the extension.

        A tile gets its row's number, since the API would score all the tiles of one image as one.
        """
        name = _IMAGE_ID if _IMAGE_ID in row and not row[_IMAGE_ID].missing else _ID
        if self._has_tiles or name not in row or len(row[name].values) != 1:
            return str(row_number).encode()
        if not row[name].is_text:
            return str(row[name].values[0]).encode()
        text: bytes = row[name].values[0].as_py()
        return text if name == _IMAGE_ID else posixpath.splitext(text)[0]

    def _readable_image(self, image: bytes) -> tuple[bytes, ImageHeader]:
        """Return an image as the API's decoder can read it, and its header.

        That decoder reads only JPEG and PNG, and ignores the rotation that EXIF asks for.
        """
        header = describe(image)
        is_rotated = header.orientation > UPRIGHT
        if header.format in ("JPEG", "PNG") and not is_rotated and header.mode != "CMYK":
            return image, header
        image = encode_anew(image, size=None, is_mask=False)
        self.images_encoded_anew += 1
        return image, describe(image)

    def _relative_boxes(self, boxes: np.ndarray, header: ImageHeader) -> np.ndarray:
        """Return boxes as fractions of their image's width and height, clipped to the image."""
        relative = boxes / np.array([header.width, header.height, header.width, header.height])
        is_outside = (relative < 0) | (relative > 1)
        self.clipped_boxes += int(is_outside.any(axis=1).sum())
        return relative.clip(0, 1)


def _write_split(split: SplitToExport, encoder: _DetectionEncoder, location: Location) -> None:
    rows_written = 0
    with location.writing() as file, closing(scan(split.store, encoder.feature_names)) as pieces:
        for columns in pieces:
            file.write(b"".join(encoder.records(columns, first_row=rows_written)))
            rows = len(columns[encoder.feature_names[0]])
            rows_written += rows
            split.report_rows(rows)
