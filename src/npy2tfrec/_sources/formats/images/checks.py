"""Every image is decoded once before it is stored, and perhaps shrunk. Its boxes are checked and follow it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...._columns.batch import Batch, Remarks
from ...._columns.buffers import offsets_of, strings_from
from ...._columns.evidence import InferredType
from ...._columns.from_arrow import to_column
from ...._columns.from_numpy import from_numpy
from ...._columns.nesting import lists_of
from ...._errors import SourceError, quoted
from ...._media.image.header import DEEP, ImageHeader, upright_boxes
from ...._media.image.opening import check_image, describe_frames, is_stack, pillow
from ...._media.image.reencoding import encode_anew
from ...._media.media_type import BadMedia
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...combine.composite import CompositeSource
from ...partition import pieces_of
from ...scan import ReadAs, Scan, WantedColumns
from ...source import Piece, Report, Request, Source
from .paths import SKIP_HINT
from .table import ANNOTATED_SIZE

_NOTES = {
    "frames": "Images with several frames, of which the first is loaded",
    "16 bits": "Images of 16 bits, which load as uint16",
    "stretched": "Scans of fewer than 16 bits, which load stretched to that whole range",
    "turned masks": "Masks drawn without their image's EXIF rotation, which were turned upright with it",
    "unturned masks": "Masks that lack their image's EXIF rotation, and are taken to be drawn on the upright image",
    "mask size": "Masks that have another size than their image",
    "annotated size": "Images that have another size than their annotation says",
    "turned boxes": "Images annotated without their EXIF rotation, whose boxes were turned upright with them",
    "no area": "Boxes that have no area, and were kept",
    "outside": "Boxes that reach outside their image, and were kept",
}


@dataclass(frozen=True)
class _Plan:
    #: Whether each image is a mask, and the image of each column of boxes.
    images: Mapping[str, bool]
    boxes: Mapping[str, str]
    shorter_side: int | None
    skips: bool
    #: The checks that are turned off.
    allow: tuple[str, ...]

    def size_of(self, header: ImageHeader) -> tuple[int, int]:
        """As it will be stored."""
        scale = min(1, (self.shorter_side or np.inf) / min(header.width, header.height))
        return round(header.width * scale), round(header.height * scale)


def _size_text(size: tuple[float, ...]) -> str:
    return f"{size[0]:g} x {size[1]:g}"


def _have_one_shape(size: tuple[int, int], other: tuple[int, int]) -> bool:
    """Whether one size is the other scaled, to within a pixel."""
    (width, height), (larger_width, larger_height) = sorted([size, other])
    return abs(width * larger_height - height * larger_width) <= max(larger_width, larger_height)


class _Check:
    """Of one batch."""

    def __init__(self, batch: Batch, plan: _Plan, bad_rows: list[int] | None) -> None:
        #: The rows that an earlier pass could not decode, or None if there was no such pass.
        self._bad_rows = None if bad_rows is None else set(bad_rows)
        self._batch, self._plan, self._arrays = batch, plan, dict(batch.columns)
        self._rejects: dict[int, dict[str, str]] = {}
        self._headers: dict[str, list[ImageHeader | None]] = {}
        #: For each kind of note: a count and the place, for each row.
        self._remarks: dict[str, dict[int, tuple[int, str]]] = {}

    def _remark(self, kind: str, name: str, row: int, count: int) -> None:
        if count:
            self._remarks.setdefault(kind, {})[row] = int(count), self._batch.locate(name, row)

    def _refuse(self, check: Check, name: str, row: int, problem: str, if_right: str) -> None:
        if check not in self._plan.allow:
            raise SourceError(
                f"{self._batch.locate(name, row)}: the {quoted(name)} {problem}.", f"{if_right}, use {check.override}."
            )

    def _examine(self, row: int, data: bytes, shrinks: bool) -> tuple[ImageHeader, bool]:
        """Return an image's header and whether it has more frames. Decode it, unless that has been or will be done."""
        if self._bad_rows is not None and row not in self._bad_rows:
            return describe_frames(data)
        if shrinks and self._plan.shorter_side:
            header, has_frames = describe_frames(data)
            if self._plan.size_of(header) != header.size:
                return header, has_frames
        return check_image(data)

    def _image(self, name: str, row: int, data: bytes, shrinks: bool) -> tuple[ImageHeader | None, bytes]:
        try:
            header, has_frames = self._examine(row, data, shrinks)
            if has_frames and is_stack(data):
                problem = "is a stack of pages, of which only the first would load"
                self._refuse(Check.FIRST_PAGE, name, row, problem, "Save it as NPY. If the first page is enough")
            if shrinks and (size := self._plan.size_of(header)) != header.size:
                data = encode_anew(data, size, self._plan.images[name])
        except BadMedia as error:
            where = self._batch.locate(name, row)
            if not self._plan.skips:
                raise SourceError(f"{where}: the {quoted(name)} {error}.", f"Replace it, or {SKIP_HINT}") from None
            self._rejects.setdefault(row, {"file": where, "reason": f"the {quoted(name)} {error}"})
            return None, b""
        self._remark("frames", name, row, has_frames)
        self._remark("16 bits", name, row, header.mode == DEEP)
        if header.mode == DEEP and not self._plan.images[name]:
            self._remark("stretched", name, row, bool(header.stretched_from))
        return header, data

    def images(self, name: str, shrinks: bool) -> None:
        array, kept = self._arrays.get(name, pa.nulls(self._batch.rows)), self._batch.kept
        found = [
            self._image(name, row, value.as_py() or b"", shrinks) if kept is None or kept[row] else (None, b"")
            for row, value in enumerate(array if array.null_count == len(array) else array.cast(pa.large_binary()))
        ]
        self._headers[name], self._arrays[name] = [own for own, _ in found], strings_from(data for _, data in found)

    def masks(self) -> None:
        masks, photos = ([n for n in self._headers if self._plan.images[n] == kind] for kind in (True, False))
        for name in masks if len(photos) == 1 else ():
            turned = {}
            for row, (mask, photo) in enumerate(zip(self._headers[name], self._headers[photos[0]], strict=True)):
                if not mask or not photo:
                    continue
                lacks_turn = mask.orientation == 1 and photo.orientation > 1
                if lacks_turn and photo.fits_only_as_stored(mask.size):
                    turned[row] = encode_anew(self._arrays[name][row].as_py(), None, True, photo.orientation)
                    self._remark("turned masks", name, row, 1)
                else:
                    self._check_mask_fits(name, row, mask, photo)
            if turned:
                files = enumerate(self._arrays[name].to_pylist())
                self._arrays[name] = strings_from(turned.get(row, data) for row, data in files)

    def _check_mask_fits(self, name: str, row: int, mask: ImageHeader, photo: ImageHeader) -> None:
        """A mask at another scale fits, since `image_size` brings both to one size."""
        if not _have_one_shape(mask.size, photo.size):
            problem = f"is {_size_text(mask.size)}, and its image {_size_text(photo.size)}"
            self._refuse(Check.MASK_FIT, name, row, problem, "Check the pair. If the mask covers the whole image")
        elif mask.orientation == 1 and photo.orientation > 1 and _have_one_shape(mask.size, photo.stored_size):
            problem = "lacks the EXIF rotation of its image, and its size does not tell which way it was drawn"
            self._refuse(Check.MASK_FIT, name, row, problem, "Turn it with its image. If it is upright")
            self._remark("unturned masks", name, row, 1)
        self._remark("mask size", name, row, mask.size != photo.size)

    def boxes(self, name: str, image: str) -> None:
        column = to_column(name, self._arrays[name])[1]
        values, bounds = column.values.copy(), offsets_of(column.lengths[0])
        sizes = to_column("", self._arrays[ANNOTATED_SIZE])[1].values if ANNOTATED_SIZE in self._arrays else None
        for row, header in ((row, header) for row, header in enumerate(self._headers[image]) if header):
            own, size = values[bounds[row] : bounds[row + 1]], header.size
            annotated = tuple(sizes[row]) if sizes is not None and sizes[row].all() else size
            if header.fits_only_as_stored(annotated):
                own[:] = upright_boxes(own, header)
                self._remark("turned boxes", image, row, 1)
            elif annotated != size and len(own):
                problem = f"is {_size_text(size)}, and its boxes were drawn on one of {_size_text(annotated)}"
                if_right = "Use the image that was annotated. If the boxes are in this image's pixels"
                self._refuse(Check.ANNOTATED_SIZE, image, row, problem, if_right)
                self._remark("annotated size", image, row, 1)
            self._remark("no area", image, row, (own[:, 2:] <= own[:, :2]).any(axis=1).sum())
            self._remark("outside", image, row, ((own < 0) | (own > np.array(size * 2) + 0.01)).any(axis=1).sum())
            own *= np.tile(np.divide(self._plan.size_of(header), size), 2)
        self._arrays[name] = lists_of(from_numpy(values), column.lengths[0], column.valid)

    def result(self) -> Batch:
        batch, remarks = self._batch, Remarks(self._batch.remarks)
        for kind, by_row in self._remarks.items():
            if found := [own for row, own in by_row.items() if row not in self._rejects]:
                remarks[found[0][1], kind] += sum(count for count, _ in found)
        batch = replace(batch, columns=self._arrays, remarks=remarks, rejects=[*batch.rejects, *self._rejects.values()])
        return _without(batch, list(self._rejects))

    @property
    def rejected_rows(self) -> list[int]:
        return list(self._rejects)


def _without(batch: Batch, rows: list[int]) -> Batch:
    if not rows:
        return batch
    rejected = np.zeros(batch.rows, bool) if batch.rejected is None else batch.rejected.copy()
    rejected[rows] = True
    return replace(batch, rejected=rejected)


@dataclass
class _CheckingStep:
    """The step that checks the images of one piece. It remembers which are bad, from one pass to the next."""

    plan: _Plan
    bad_rows: list[int] | None = None

    def __call__(self, request: Request) -> Batch:
        if request.types_only:
            return self._types(request)
        wanted = {name for name, hints in request.columns.items() if not hints.as_is}
        if wanted.isdisjoint([*self.plan.images, *self.plan.boxes]):
            return self._masked(request.read(), request.piece)
        check = self._check(request.piece, request.columns, shrinks=True)
        check.masks()
        for name in request.columns.keys() & self.plan.boxes.keys():
            check.boxes(name, self.plan.boxes[name])
        return check.result()

    def _types(self, request: Request) -> Batch:
        others = {name: hints for name, hints in request.columns.items() if name not in self.plan.images}
        batch = request.piece.read(others, types_only=True)
        types = batch.types | dict.fromkeys(self.plan.images, InferredType())
        return self._masked(replace(batch, types=types), request.piece)

    def _check(self, piece: Piece, columns: WantedColumns, shrinks: bool) -> _Check:
        batch = piece.read({name: ReadAs() for name in self.plan.images} | dict(columns))
        check = _Check(batch, self.plan, self.bad_rows)
        for name in self.plan.images:
            check.images(name, shrinks)
        return check

    def _masked(self, batch: Batch, piece: Piece) -> Batch:
        """Which rows are skipped must not depend on which columns are read."""
        if self.plan.skips and self.bad_rows is None:
            self.bad_rows = self._check(piece, {}, shrinks=False).rejected_rows
        return _without(batch, self.bad_rows or [])


class CheckedImages(CompositeSource):
    def __init__(self, source: Source, options: Options) -> None:
        super().__init__([source])
        pillow()
        self.types, self.is_array, self._options = source.types, source.is_array, options
        #: The latest scan that read images, and the step of each of its pieces.
        self._scan: Scan | None = None
        self._steps: list[_CheckingStep] = []

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        options, features = self._options, {n: t.feature for n, t in self.types.items() if n in scan.columns}
        labels = ColumnSelector((options.earlier and options.earlier.labels) or options.label or self.labels)
        masks = {name: labels.may_pick(name) for name, feature in features.items() if feature and feature.media}
        boxes = {name: f.boxes_of for name, f in features.items() if f and f.boxes_of and f.boxes_of in masks}
        plan = _Plan(masks, boxes, options.resize, options.on_error == "skip", options.allow)
        pieces = pieces_of(self.members[0], scan)
        if not masks:
            yield from pieces
            return
        if scan != self._scan:
            self._scan, self._steps = scan, []
        steps = self._steps
        for number, piece in enumerate(pieces):
            if number == len(steps):
                steps.append(_CheckingStep(plan))
            yield replace(piece.then(steps[number]), rows=None if plan.skips else piece.rows)

    def report(self, columns: WantedColumns, remarks: Remarks) -> Report:
        report, counts, examples = super().report(columns, remarks), Counter[str](), dict[str, str]()
        for (where, kind), count in remarks.items():
            counts[kind] += count
            examples.setdefault(kind, where)
        notes = [
            Note(f"{text}: {counts[kind]:,}, as in {examples[kind]}.") for kind, text in _NOTES.items() if counts[kind]
        ]
        return replace(report, notes=report.notes + notes)
