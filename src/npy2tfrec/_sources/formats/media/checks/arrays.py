"""Labels that are arrays beside an image: masks follow it when it is shrunk, and other labels must not need to."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from ....._columns.batch import Batch
from ....._columns.from_arrow import with_lengths
from ....._columns.row_arrays import JaggedRow, column_of_rows, row_shapes, row_views
from ....._columns.to_arrow import as_arrow
from ....._errors import SourceError
from ....._format.profile.coordinates import Resemblance, resemblance_of
from ....._format.schema import Feature
from ....._geometry.resampling import resample
from ....._geometry.viewport import Axis, one_row
from ....._integers import arange
from ....._media.image.masks import UnknownValue, class_ids_of_array
from ....._options.allow import Check
from ....._wording import option, quoted
from .batch import MediaBatch
from .masks import have_same_proportions


def change_array_mask(batch: MediaBatch, name: str) -> None:
    """Replace a column of masks by their class ids, if those are named, at the size that their images are shrunk to."""
    inferred, column = batch.original.column(name)
    feature = inferred.feature
    if feature is None:
        return
    if feature.is_text or len(feature.shape) < 2:
        raise SourceError(f"{option('mask')}: {quoted(name)} is neither an image nor an array with two or more axes.")
    try:
        masks = list(row_views(column, row_shapes(column, feature)))
    except JaggedRow:
        raise SourceError(f"{option('mask')}: a row of {quoted(name)} has lists of several lengths.") from None
    kept = batch.original.kept
    changed = {}
    for row, mask in enumerate(masks):
        is_present = (column.valid is None or column.valid[row]) and (kept is None or kept[row])
        if is_present and mask.size:
            changed[row] = _shrunk(batch, name, row, _class_ids(batch, name, row, mask))
    if not changed:
        batch.columns[name] = pa.nulls(len(masks))
        return
    new_masks = list(changed.values())
    ragged = Feature(name, np.result_type(*{mask.dtype for mask in new_masks}).name, (None,) * new_masks[0].ndim)
    valid = None if len(changed) == len(masks) else np.isin(arange(len(masks)), list(changed))
    batch.columns[name] = as_arrow(ragged, column_of_rows(new_masks, ragged).spread(valid))


def _class_ids(batch: MediaBatch, name: str, row: int, mask: np.ndarray) -> np.ndarray:
    values = batch.rules.mask_values
    if not values:
        return mask
    try:
        return class_ids_of_array(mask, values)
    except UnknownValue as error:
        raise batch.unknown_value(name, row, error) from None


def _shrunk(batch: MediaBatch, name: str, row: int, mask: np.ndarray) -> np.ndarray:
    rules = batch.rules
    header = batch.headers[rules.leader][row] if rules.leader else None
    if header is None or rules.target_size(header) == header.size:
        return mask
    height, width = mask.shape[:2]
    if not have_same_proportions((width, height), header.size):
        problem = f"is {width} x {height}, and its image {header.width} x {header.height}"
        batch.refuse_unless_allowed(
            Check.MASK_FIT, name, row, problem, "Check the pair. If the mask covers the whole image"
        )
    new_width, new_height = rules.target_size(header)
    shrunk = np.empty((new_height, new_width, *mask.shape[2:]), mask.dtype)
    resample(mask, one_row([Axis.whole(height, new_height), Axis.whole(width, new_width)]), shrunk, blends=False)
    return shrunk


def check_label_may_stay(batch: Batch, name: str, change: str) -> None:
    """Refuse a label that seems to lie on an image, which the option `change` gives other pixels."""
    inferred, column = batch.column(name)
    feature = with_lengths(inferred, column).feature
    if feature is None or feature.is_text or not column.values.size or feature.is_complex:
        return
    greatest = float(np.fmax.reduce(column.values, axis=None))
    looks = resemblance_of(replace(feature, name=name), greatest, only_resized=change == "resize")
    if looks is not Resemblance.NONE:
        raise SourceError(*looks.refusal(name, f"{option(change)} changes its image"))
