"""Images and their boxes as the TensorFlow Object Detection API reads them."""

import hashlib
import struct
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing

import numpy as np

from .._codec.fields import delimited, varint
from .._codec.framing import masked_crc
from .._columns.column import Column
from .._errors import UsageError
from .._format.manifest import Manifest
from .._media.image.opening import describe
from .._media.image.reencoding import encode_anew
from .._native import BYTES_LIST, FLOAT_LIST, INT64_LIST
from .._notes import Note
from .._storage import Location
from .._store.scan import scan
from .._store.shards.store import ShardStore

_LABEL_MAP = "label_map.pbtxt"
_FLAGS = {"crowd": "image/object/is_crowd", "difficult": "image/object/difficult"}


def detection_files(manifest: Manifest, folder: Location) -> list[Location]:
    return [*(folder / f"{split}.tfrecord" for split in manifest.splits), folder / _LABEL_MAP]


def _field(number: int, content: bytes) -> bytes:
    return delimited(number, len(content)) + content


def _record(features: dict[str, Sequence[bytes] | np.ndarray]) -> bytes:
    """The API needs lists where our own records have raw bytes and lengths, so the codec does not write these."""

    def feature(values: Sequence[bytes] | np.ndarray) -> bytes:
        if not isinstance(values, np.ndarray):
            return _field(BYTES_LIST, b"".join(_field(1, value) for value in values))
        if values.dtype.kind == "f":
            return _field(FLOAT_LIST, _field(1, values.astype("<f4").tobytes()))
        return _field(INT64_LIST, _field(1, b"".join(map(varint, values.astype(int).tolist()))))

    entries = (_field(1, _field(1, key.encode()) + _field(2, feature(values))) for key, values in features.items())
    payload = _field(1, b"".join(entries))
    length = struct.pack("<Q", len(payload))
    return length + struct.pack("<I", masked_crc(length)) + payload + struct.pack("<I", masked_crc(payload))


def _label_map(ids: dict[bytes, int]) -> bytes:
    def escaped(name: bytes) -> bytes:
        return b"".join(b"\\%03o" % byte if byte < 32 or byte in b"\"'\\\x7f" else bytes([byte]) for byte in name)

    return b"".join(b"item {\n  id: %d\n  name: '%s'\n}\n" % (number, escaped(name)) for name, number in ids.items())


class _Examples:
    def __init__(self, manifest: Manifest) -> None:
        boxes = [feature for feature in manifest.features if feature.boxes_of]
        classes = manifest._profile.by_name.get("classes")
        if len(boxes) != 1 or not classes or (classes.dtype, classes.shape) != ("string", (None,)):
            raise UsageError(
                f"{manifest._folder} has no boxes with classes.", "Convert COCO or Pascal VOC annotations."
            )
        self._image, self._boxes = boxes[0].boxes_of or "", boxes[0].name
        self.names = [
            self._image,
            self._boxes,
            "classes",
            *(n for n in ("id", *_FLAGS) if n in manifest._profile.by_name),
        ]
        found = {
            name
            for split in manifest.splits
            for piece in scan(ShardStore(manifest, split), ["classes"])
            for name in piece["classes"].factorize()[0]
        }
        # The API's ids are ours plus one, since 0 is its background.
        trained = [name.encode() for name in manifest.training.get("classes", {}).get("vocabulary", ())]
        self.ids = {name: number for number, name in enumerate([*trained, *sorted(found - set(trained))], 1)}
        self.clipped = self.encoded_anew = 0

    def records(self, columns: dict[str, Column], first_row: int) -> Iterator[bytes]:
        for row in range(len(columns[self._image])):
            own = {name: column.slice(row, row + 1).values for name, column in columns.items()}
            header = describe(data := own[self._image][0].as_py())
            # Its decoder knows neither other formats nor EXIF.
            if header.format not in ("JPEG", "PNG") or header.orientation > 1 or header.mode == "CMYK":
                header = describe(data := encode_anew(data, None, False))
                self.encoded_anew += 1
            boxes = own[self._boxes] / np.array([header.width, header.height] * 2)
            self.clipped += int(((boxes < 0) | (boxes > 1)).any(axis=1).sum())
            classes, number = own["classes"].to_pylist(), str(first_row + row).encode()
            features: dict[str, Sequence[bytes] | np.ndarray] = {
                "image/encoded": [data],
                "image/format": [header.format.lower().encode()],
                "image/height": np.array([header.height]),
                "image/width": np.array([header.width]),
                "image/filename": own["id"].to_pylist() if hasattr(own.get("id"), "to_pylist") else [number],
                "image/source_id": [number],
                "image/key/sha256": [hashlib.sha256(data).hexdigest().encode()],
                "image/object/class/text": classes,
                "image/object/class/label": np.array([self.ids[name] for name in classes], int),
            }
            for corner, values in zip(("xmin", "ymin", "xmax", "ymax"), boxes.clip(0, 1).T, strict=True):
                features[f"image/object/bbox/{corner}"] = values
            yield _record(features | {key: own.get(name, np.zeros(len(boxes), int)) for name, key in _FLAGS.items()})


def export_detection(manifest: Manifest, folder: Location, progress: Callable[[float], None]) -> None:
    examples = _Examples(manifest)
    folder.make_folder()
    for split, location in zip(manifest.splits, detection_files(manifest, folder), strict=False):
        store, done = ShardStore(manifest, split), 0
        with location.writing() as file, closing(scan(store, examples.names)) as pieces:
            for columns in pieces:
                file.write(b"".join(examples.records(columns, done)))
                done += len(columns["classes"])
                progress(manifest.splits[split].bytes * len(columns["classes"]) / store.rows)
    (folder / _LABEL_MAP).write_bytes(_label_map(examples.ids))
    if examples.clipped:
        Note(f"Boxes that were clipped to their image, as the API needs: {examples.clipped:,}.").log()
    if examples.encoded_anew:
        Note(f"Images that were encoded anew, as upright JPEG or PNG: {examples.encoded_anew:,}.").log()
