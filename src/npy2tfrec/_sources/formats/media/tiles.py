"""`--tile`: a row for each tile of a source's images or arrays, with its masks and boxes."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ...._codec.fingerprints import fingerprints
from ...._columns.batch import Batch
from ...._columns.buffers import offsets_of, ranges, strings_from, to_arrow
from ...._columns.column import Column
from ...._columns.evidence import InferredType, Types
from ...._columns.from_arrow import to_column
from ...._columns.from_numpy import from_numpy
from ...._columns.nesting import LISTS, list_lengths, lists_of
from ...._columns.row_arrays import JaggedRow, row_shapes, row_views
from ...._errors import SourceError, UsageError
from ...._format.schema import Feature
from ...._geometry.boxes import move_boxes
from ...._geometry.resampling import resample
from ...._geometry.viewport import Viewport
from ...._integers import arange, int64s
from ...._media.image.opening import describe
from ...._media.image.reencoding import encode_parts
from ...._options.allow import Check
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._wording import option, quoted
from ...combine.composite import WrappingSource
from ...partition import pieces_of
from ...scan import ReadAs, Scan
from ...source import Piece, Request, SizedSource, Step
from .checks.arrays import check_label_may_stay
from .roles import PictureRoles

OFFSET = "offset"
#: A source without ids gets this one, which is the number of its row.
ROW_ID = "id"
# A PNG file of a photo is about this many times as large as a JPEG.
_GROWTH_OF_IMAGES = 8


class TiledSource(WrappingSource):
    """A source whose pictures are cut into tiles. Its other columns are repeated for each tile."""

    def __init__(self, source: SizedSource, roles: PictureRoles, options: Options) -> None:
        super().__init__(source)
        assert options.tile
        size = options.tile
        if roles.images and len(size) != 2:
            raise UsageError(f"{option('tile')}: an image has a height and a width, and no third axis.")
        arrays = _arrays_to_tile(source, roles, options)
        leader = next(iter([*roles.inputs, *roles.images, *arrays]), None)
        if leader is None:
            raise UsageError(
                f"{option('tile')}: {source.label} has no image, and no array with {len(size)} or more axes."
            )
        self.group_key = next((name for name in (*options.id, *source.ids, ROW_ID) if name in source.types), ROW_ID)
        numbers_rows = self.group_key not in source.types
        if OFFSET in source.types:
            raise UsageError(
                f"{option('tile')} adds the id {quoted(OFFSET)}, and {source.label} has such a column already."
            )
        self._tiling = _Tiling(
            size, options.tile_overlap or 0, leader, arrays, roles, options.allow, numbers_rows=numbers_rows
        )
        self.types = source.types | self._tiling.types_of(source.types)
        self.ids = list(dict.fromkeys([*source.ids, self.group_key, OFFSET]))
        self.is_array = False

    def step(self) -> Step:
        return self._tiling

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        tiling = self._tiling
        growth = np.prod([side / (side - tiling.overlap) for side in tiling.size])
        growth *= _GROWTH_OF_IMAGES if tiling.roles.images else 1
        columns = (scan.columns | {tiling.leader}).intersection(self.source.types)
        overrides = {name: feature for name, feature in scan.type_overrides.items() if name not in tiling.arrays}
        for piece in pieces_of(
            self.source, replace(scan, columns=columns, type_overrides=overrides, growth=float(growth))
        ):
            yield replace(piece.then(tiling), rows=None, record_bytes=int(piece.record_bytes * growth))


def _arrays_to_tile(source: SizedSource, roles: PictureRoles, options: Options) -> list[str]:
    """Return the arrays that have enough axes, the inputs first. Beside images, only the masks are among them."""
    names = []
    for name, inferred in source.types.items():
        feature = inferred.feature
        if feature is None or feature.is_text or len(feature.shape) < len(options.tile or ()) or name in roles.boxes:
            continue
        is_dropped = ColumnSelector(options.drop).may_pick(name)
        if not is_dropped and (name in roles.masks or not roles.images):
            names.append(name)
    return sorted(names, key=lambda name: name in roles.labels or name in roles.masks)


def _tile_starts(length: int, side: int, overlap: int) -> list[int]:
    """Return where the tiles start on one axis. The last one moves inward, so that it ends where the axis does."""
    last = max(0, length - side)
    return [*range(0, last, side - overlap), last]


@dataclass(frozen=True)
class _Tiling:
    """The step that cuts the rows of a batch into tiles."""

    size: tuple[int, ...]
    overlap: int
    #: The column whose sizes decide where the tiles lie, and the arrays that are cut.
    leader: str
    arrays: list[str]
    roles: PictureRoles
    allow: tuple[str, ...]
    numbers_rows: bool

    def types_of(self, types: Types) -> Types:
        """Return the types of the columns that tiling changes or adds."""
        changed = {OFFSET: InferredType(Feature(OFFSET, "int64", (len(self.size),)))}
        if self.numbers_rows:
            changed[ROW_ID] = InferredType(Feature(ROW_ID, "int64"))
        for name in self.arrays:
            feature = types[name].feature
            assert feature
            shape = (*self.size, *feature.shape[len(self.size) :])
            changed[name] = replace(types[name], feature=replace(feature, shape=shape), fixed_shape=False)
        return changed

    def __call__(self, request: Request) -> Batch:
        added = {OFFSET, ROW_ID} if self.numbers_rows else {OFFSET}
        wanted = {name: hints for name, hints in request.columns.items() if name not in added}
        untiled = dict.fromkeys(
            [self.leader, *(name for name in wanted if name in (*self.arrays, *self.roles.images))], ReadAs()
        )
        pictures = request.piece.read(wanted | untiled if not request.types_only else untiled)
        batch = request.piece.read(wanted, types_only=True) if request.types_only else pictures
        rows, offsets, viewport = self._place_tiles(pictures)

        columns = {name: array.take(to_arrow(rows)) for name, array in batch.columns.items() if name not in untiled}
        columns[OFFSET] = from_numpy(offsets)
        if self.numbers_rows:
            columns[ROW_ID] = to_arrow(rows + request.piece.first_row)
        types = {name: inferred for name, inferred in batch.types.items() if name not in self.arrays}
        for name in untiled.keys() & wanted.keys():
            if name in self.arrays:
                columns[name] = self._array_tiles(pictures, name, rows, viewport)
            elif request.types_only:
                types[name] = InferredType()
            else:
                columns[name] = self._image_tiles(pictures, name, rows, viewport, as_is=wanted[name].as_is)
        columns |= self._boxes_in_tiles(batch, rows, viewport)
        if not request.types_only:
            self._check_labels_may_stay(batch, [name for name in wanted if name not in untiled])
        return replace(
            batch,
            columns=columns,
            rows=len(rows),
            types=types,
            locate=lambda name, row: batch.locate(name, int(rows[row])),
            empty=None if batch.empty is None else batch.empty[rows],
            rejected=None if batch.rejected is None else batch.rejected[rows],
            after_break=None,
        )

    def _sizes_of(self, batch: Batch, name: str) -> np.ndarray:
        """Return the size of each row on the axes that are cut. It is 0 in a row that has no value."""
        if name in self.roles.images:
            headers = [describe(file) if file else None for file in batch.columns[name].to_pylist()]
            return int64s([(header.height, header.width) if header else (0, 0) for header in headers]).reshape(-1, 2)
        return self._shapes_of(batch, name)[2][:, : len(self.size)]

    def _shapes_of(self, batch: Batch, name: str) -> tuple[Feature, Column, np.ndarray]:
        inferred, column = batch.column(name)
        assert inferred.feature
        try:
            return inferred.feature, column, row_shapes(column, inferred.feature)
        except JaggedRow:
            raise SourceError(f"{option('tile')}: a row of {quoted(name)} has lists of several lengths.") from None

    def _place_tiles(self, batch: Batch) -> tuple[np.ndarray, np.ndarray, Viewport]:
        """Return the row that each tile comes from, its offset there, and the viewport that shows it."""
        sizes = self._sizes_of(batch, self.leader)
        kept = batch.kept
        if kept is not None:
            sizes = sizes * kept[:, None]  # A masked row stays one row.
        offsets_by_row = [
            list(
                itertools.product(
                    *(_tile_starts(length, side, self.overlap) for length, side in zip(lengths, self.size, strict=True))
                )
            )
            for lengths in sizes.tolist()
        ]
        rows = np.repeat(arange(batch.rows), [len(offsets) for offsets in offsets_by_row])
        offsets = int64s(list(itertools.chain.from_iterable(offsets_by_row))).reshape(-1, len(self.size))
        return rows, offsets, Viewport.of_whole(sizes[rows]).cropped(offsets, np.full(offsets.shape, self.size))

    def _image_tiles(self, batch: Batch, name: str, rows: np.ndarray, viewport: Viewport, *, as_is: bool) -> pa.Array:
        """Return the tiles' files. A pass that only compares files gets a fingerprint of the whole file instead.

        Tiles that are identical, such as blank ones, do not show that their images are.
        """
        if as_is:
            whole = fingerprints([batch.column(name)[1]], batch.rows)[rows]
            return strings_from(fingerprint.tobytes() for fingerprint in whole)
        sizes = self._sizes_of(batch, name)
        bounds = offsets_of(np.bincount(rows, minlength=batch.rows)).tolist()
        tiles: list[bytes] = []
        for row, file in enumerate(batch.columns[name].to_pylist()):
            of_row = viewport.take(slice(bounds[row], bounds[row + 1]))
            leader_size = of_row.axes["size"][0]
            if not file or not leader_size.all():
                tiles += [b""] * len(of_row.axes)
                continue
            is_mask = name in self.roles.masks
            scale = 1 if is_mask else float(np.mean(sizes[row] / leader_size))
            own = of_row.on_another(np.broadcast_to(sizes[row], of_row.axes.shape), scale)
            tiles += encode_parts(file, own.of_each_row(), is_mask=is_mask)
        return strings_from(tiles)

    def _array_tiles(self, batch: Batch, name: str, rows: np.ndarray, viewport: Viewport) -> pa.Array:
        feature, column, shapes = self._shapes_of(batch, name)
        axes = len(self.size)
        has_value = viewport.axes["size"].all(axis=1)
        other_shapes = np.unique(shapes[rows[has_value], axes:], axis=0)
        differs = has_value & (shapes[rows, :axes] != viewport.axes["size"]).any(axis=1)
        if differs.any() or len(other_shapes) > 1:
            row = int(rows[differs.argmax()])
            raise SourceError(
                f"{batch.locate(name, row)}: {quoted(name)} has the shape {tuple(shapes[row].tolist())}, so it cannot be "
                f"cut into the tiles of {quoted(self.leader)}.",
                f"If it holds boxes, use {option('boxes', name)}. Otherwise leave it out with {option('drop', name)}.",
            )
        item_shape = other_shapes[0] if len(other_shapes) else [size or 0 for size in feature.shape[axes:]]
        tiles = np.zeros((len(rows), *self.size, *item_shape), feature.dtype)
        arrays = row_views(replace(column, values=np.ascontiguousarray(column.values)), shapes)
        for tile in np.flatnonzero(has_value).tolist():
            resample(arrays[rows[tile]], viewport.take(slice(tile, tile + 1)), tiles[tile], blends=False)
        return from_numpy(tiles)

    def _boxes_in_tiles(self, batch: Batch, rows: np.ndarray, viewport: Viewport) -> dict[str, pa.Array]:
        """Return each tile's boxes, clipped, and the other lists that have an item for each box."""
        columns = {}
        for name in batch.columns.keys() & self.roles.boxes.keys():
            inferred, boxes = to_column(name, batch.columns[name])
            if inferred.feature is None or not boxes.values.size:
                continue
            values = boxes.values.reshape(-1, 4).astype(np.promote_types(boxes.values.dtype, np.float32))
            if len(inferred.feature.shape) == 1:
                columns[name] = from_numpy(move_boxes(values[rows], viewport, clips=True).boxes)
                continue
            counts = boxes.lengths[0] if boxes.lengths else np.full(batch.rows, inferred.feature.shape[0])
            items = ranges(offsets_of(counts)[rows], counts[rows])
            tiles = np.repeat(arange(len(rows)), counts[rows])
            moved, are_visible = move_boxes(values[items], viewport.take(tiles), clips=True)
            kept_counts = np.bincount(tiles[are_visible], minlength=len(rows))
            columns[name] = lists_of(from_numpy(moved[are_visible]), kept_counts)
            for other, lists in batch.columns.items():
                if (
                    other not in self.roles.boxes
                    and isinstance(lists.type, LISTS)
                    and np.array_equal(list_lengths(lists), counts)
                ):
                    columns[other] = lists_of(lists.flatten().take(to_arrow(items[are_visible])), kept_counts)
        return columns

    def _check_labels_may_stay(self, batch: Batch, names: Sequence[str]) -> None:
        if Check.UNMOVED_LABEL in self.allow:
            return
        for name in names:
            if name in self.roles.labels and name not in self.roles.boxes and name in batch.columns:
                check_label_may_stay(batch, name, "tile")
