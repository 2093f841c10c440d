"""Checking that files can be decoded, and shrinking the images that are too large.

Decoding is most of the cost of converting images. So the check does not decode an image that an earlier pass over the
source has decoded, or that shrinking is about to decode.
"""

from collections.abc import Container

import pyarrow as pa

from ....._columns.buffers import strings_from
from ....._errors import SourceError
from ....._media.image.header import DEEP, ImageHeader
from ....._media.image.masks import Mask, UnknownValue, names_alpha
from ....._media.image.opening import check_jpeg, check_pixels, examine, is_stack, tiff_advice
from ....._media.image.reencoding import encode_anew, encode_numbers
from ....._media.media_type import BadMedia
from ....._media.registry import media_type_named
from ....._options.allow import Check
from ....._wording import option, quoted
from .batch import MediaBatch
from .notes import Oddity

_MOST_COLOURS_IN_A_HINT = 8


def check_and_shrink(batch: MediaBatch, column: str, known_bad_rows: Container[int] | None) -> None:
    """Check a column of images, record their headers, and replace the files that are to be shrunk.

    `known_bad_rows` is None if no earlier pass has decoded the images. Otherwise it has the rows that were rejected
    then, and the other rows are trusted.
    """
    kept = batch.original.kept
    headers: list[ImageHeader | None] = []
    files = []
    for row, value in enumerate(_as_binary(batch, column)):
        header = None
        data = b""
        if kept is None or kept[row]:
            is_trusted = known_bad_rows is not None and row not in known_bad_rows
            try:
                header, data = _check_file(batch, column, row, value.as_py() or b"", is_trusted=is_trusted)
            except BadMedia as error:
                batch.reject(column, row, error)
        headers.append(header)
        files.append(data)
    batch.headers[column] = headers
    batch.columns[column] = strings_from(files)


def check_other_media(batch: MediaBatch, column: str, known_bad_rows: Container[int] | None) -> None:
    """Check a column of files that are no images. `known_bad_rows` is as for `check_and_shrink`."""
    media_type = media_type_named(batch.rules.other_media[column])
    kept = batch.original.kept
    for row, value in enumerate(_as_binary(batch, column)):
        is_trusted = known_bad_rows is not None and row not in known_bad_rows
        if (kept is None or kept[row]) and not is_trusted:
            try:
                media_type.check(value.as_py() or b"")
            except BadMedia as error:
                batch.reject(column, row, error)


def _as_binary(batch: MediaBatch, column: str) -> pa.Array:
    """Return a column as bytes. One without any values may have any type, or be absent."""
    array = batch.columns.get(column, pa.nulls(batch.original.rows))
    if array.null_count == len(array):
        return array
    return array.cast(pa.large_binary())


def _check_file(
    batch: MediaBatch, column: str, row: int, data: bytes, *, is_trusted: bool
) -> tuple[ImageHeader, bytes]:
    """Return an image's header and the file to store, or raise `BadMedia`."""
    rules = batch.rules
    is_mask = column in rules.masks
    leader = None
    if rules.leader and column in rules.photo_labels:
        leader = batch.headers[rules.leader][row]
    header, has_more_frames = examine(data)
    size = rules.target_size(header, leader)
    if not is_trusted and size == header.size and not is_mask:  # Otherwise a step below finds any damage.
        check_pixels(data, header)
    if has_more_frames and is_stack(data):
        problem = "is a stack of pages, of which only the first would load"
        hint = f"For all its pages, {tiff_advice()}. If the first page is enough"
        batch.refuse_unless_allowed(Check.FIRST_PAGE, column, row, problem, hint)
    if is_mask:
        data = _as_classes(batch, column, row, data)
    if size != header.size:
        data = encode_anew(data, size, is_mask=is_mask)

    if has_more_frames:
        batch.count(Oddity.SEVERAL_FRAMES, column, row)
    if header.mode == DEEP:
        batch.count(Oddity.SIXTEEN_BITS, column, row)
        if header.stretched_from and not is_mask:
            batch.count(Oddity.STRETCHED, column, row)
    return header, data


def _as_classes(batch: MediaBatch, column: str, row: int, data: bytes) -> bytes:
    """Return a mask's file, or a new one if its classes have to be taken from its alpha or from named values."""
    values = batch.rules.mask_values
    mask = Mask.read(data)
    if mask.header.format == "JPEG":
        check_jpeg(data, mask.header)
    is_in_alpha = column in batch.rules.alpha_masks and mask.value_count == 1 and not names_alpha(values)
    if is_in_alpha:
        mask = mask.of_alpha()
        batch.count(Oddity.ALPHA_MASK, column, row)
    elif not names_alpha(values) and mask.alpha_tells_more():
        where = batch.original.locate(column, row)
        colours = ",".join(mask.colours_with_alpha()[:_MOST_COLOURS_IN_A_HINT])
        raise SourceError(
            f"{where}: the {quoted(column)} has a shape that only its alpha channel shows.",
            f"Name its colours together with their alpha, as in {option('mask_values', colours)}.",
        )
    if not values:
        return encode_numbers(mask.pixels, mask.header) if is_in_alpha else data
    try:
        return encode_numbers(mask.class_ids(values), mask.header)
    except UnknownValue as error:
        raise batch.unknown_value(column, row, error) from None
