"""The source whose rows are the tiles of another's pictures."""

import math
from collections.abc import Iterator
from dataclasses import replace

from ....._columns.evidence import InferredType
from ....._errors import UsageError
from ....._format.names import TILE_OFFSET
from ....._format.schema import Feature
from ....._options.convert import Options
from ....._options.selector import ColumnSelector
from ....._wording import option, quoted
from ....combine.composite import CompositeSource
from ....partition import pieces_of
from ....scan import ReadAs, Scan
from ....source import Piece, SizedSource
from ..checks import CheckedMedia
from ..roles import PictureRoles
from .boxes import possible_companions
from .step import TilingStep

# A PNG file of a photo is about this many times as large as a JPEG.
_GROWTH_OF_IMAGES = 8


class TiledSource(CompositeSource):
    """A source whose pictures are checked, and then cut into tiles. The column `picture_id` tells them apart."""

    def __init__(self, source: SizedSource, picture_id: str, roles: PictureRoles, options: Options) -> None:
        checked = CheckedMedia(source, roles, options)
        super().__init__([checked])
        self._step = _plan_tiling(source, roles, options)
        size = self._step.size
        self.types = checked.types | {TILE_OFFSET: InferredType(Feature(TILE_OFFSET, "int64", (len(size),)))}
        for name in self._step.arrays:
            self.types[name] = _type_of_tiles(checked.types[name], size)
        self.group_key = picture_id
        self.ids = list(dict.fromkeys([picture_id, *source.ids, TILE_OFFSET]))
        self.is_array = source.is_array

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        step = self._step
        growth = math.prod(side / (side - step.overlap) for side in step.size)
        if step.roles.images:
            growth *= _GROWTH_OF_IMAGES
        columns = frozenset(step.columns_for(dict.fromkeys(scan.columns, ReadAs())))
        overrides = {name: feature for name, feature in scan.type_overrides.items() if name not in step.arrays}
        scan = replace(scan, columns=columns, type_overrides=overrides, growth=growth)
        for piece in pieces_of(self.members[0], scan):
            yield replace(piece.then(step), steps_change_rows=True, record_bytes=int(piece.record_bytes * growth))


def _plan_tiling(source: SizedSource, roles: PictureRoles, options: Options) -> TilingStep:
    """Choose the columns to cut. Refuse a source that has none."""
    size = options.tile
    assert size
    if TILE_OFFSET in source.types:
        raise UsageError(
            f"{option('tile')} adds the id {quoted(TILE_OFFSET)}, and {source.label} has such a column already.",
            "If its rows are tiles, convert the whole pictures again. Otherwise rename the column.",
        )
    images = [name for name in dict.fromkeys([*roles.inputs, *roles.images]) if _is_kept(name, source, options)]
    if images and len(size) != 2:
        raise UsageError(f"{option('tile')}: an image has a height and a width, and no other axis.")
    arrays = _arrays_to_cut(source, roles, options, len(size), beside_images=bool(images))
    pictures = [*images, *arrays]
    if not pictures:
        raise UsageError(f"{option('tile')}: {source.label} has no image, and no array with {len(size)} or more axes.")
    others = [
        name for name in source.types if name not in (*pictures, *roles.boxes) and _is_kept(name, source, options)
    ]
    companions = {boxes: possible_companions(source, boxes, others) for boxes in roles.boxes}
    return TilingStep(size, options.tile_overlap or 0, pictures[0], arrays, companions, roles, options.allow)


def _is_kept(name: str, source: SizedSource, options: Options) -> bool:
    """Whether the options leave a column in the dataset."""
    if ColumnSelector(options.drop).may_pick(name):
        return False
    # A lone array is given the name of the earlier dataset's input only afterwards.
    if options.earlier and name not in options.earlier.features and not source.is_array:
        return False
    is_named = ColumnSelector([*options.select, *options.label, *options.id]).may_pick(name)
    return is_named or not options.select


def _arrays_to_cut(
    source: SizedSource, roles: PictureRoles, options: Options, axes: int, *, beside_images: bool
) -> list[str]:
    """Return the masks that are arrays and, unless there are images, all arrays with enough axes. Inputs come first."""
    names = []
    for name, inferred in source.types.items():
        if name in roles.images or name in roles.boxes or not _is_kept(name, source, options):
            continue
        feature = inferred.feature
        has_enough_axes = feature is not None and not feature.is_text and len(feature.shape) >= axes
        if name in roles.masks or (has_enough_axes and not beside_images):
            names.append(name)
    return sorted(names, key=lambda name: name in roles.labels or name in roles.masks)


def _type_of_tiles(whole: InferredType, size: tuple[int, ...]) -> InferredType:
    """Return the type of an array's tiles. It is unknown if that of the array is."""
    if whole.feature is None:
        return whole
    shape = (*size, *whole.feature.shape[len(size) :])
    return replace(whole, feature=replace(whole.feature, shape=shape), fixed_shape=False)
