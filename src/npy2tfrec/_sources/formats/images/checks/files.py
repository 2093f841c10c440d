"""Checking that image files can be decoded, and shrinking those that are too large.

Decoding is most of the cost of converting images. So the check does not decode an image that an earlier pass over the
source has decoded, or that shrinking is about to decode.
"""

from collections.abc import Container

import pyarrow as pa

from ....._columns.buffers import strings_from
from ....._media.image.header import DEEP, ImageHeader
from ....._media.image.opening import check_image, describe_frames, is_stack
from ....._media.image.reencoding import encode_anew
from ....._media.media_type import BadMedia
from ....._options.allow import Check
from .batch import ImageBatch
from .notes import Oddity
from .rules import ImageRules


def check_and_shrink(batch: ImageBatch, column: str, known_bad_rows: Container[int] | None) -> None:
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


def _as_binary(batch: ImageBatch, column: str) -> pa.Array:
    """Return a column as bytes. One without any values may have any type, or be absent."""
    array = batch.columns.get(column, pa.nulls(batch.original.rows))
    if array.null_count == len(array):
        return array
    return array.cast(pa.large_binary())


def _check_file(
    batch: ImageBatch, column: str, row: int, data: bytes, *, is_trusted: bool
) -> tuple[ImageHeader, bytes]:
    """Return an image's header and the file to store, or raise `BadMedia`."""
    rules = batch.rules
    is_mask = column in rules.masks
    header, has_more_frames = _examine(data, rules, is_trusted=is_trusted)
    if has_more_frames and is_stack(data):
        problem = "is a stack of pages, of which only the first would load"
        hint = "Save it as NPY. If the first page is enough"
        batch.refuse_unless_allowed(Check.FIRST_PAGE, column, row, problem, hint)
    if rules.shrinks(header):
        data = encode_anew(data, rules.target_size(header), is_mask=is_mask)

    if has_more_frames:
        batch.count(Oddity.SEVERAL_FRAMES, column, row)
    if header.mode == DEEP:
        batch.count(Oddity.SIXTEEN_BITS, column, row)
        if header.stretched_from and not is_mask:
            batch.count(Oddity.STRETCHED, column, row)
    return header, data


def _examine(data: bytes, rules: ImageRules, *, is_trusted: bool) -> tuple[ImageHeader, bool]:
    """Return an image's header and whether it has more frames. Decode it, unless that has been or will be done."""
    if is_trusted:
        return describe_frames(data)
    if rules.shorter_side:
        header, has_more_frames = describe_frames(data)
        if rules.shrinks(header):  # Shrinking it will find any damage.
            return header, has_more_frames
    return check_image(data)
