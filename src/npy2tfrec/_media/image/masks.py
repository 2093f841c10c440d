"""Segmentation masks: images whose pixels name classes, by a number or by a colour.

A mask's *value* is a number, or a colour such as "#ff0000". In arrays a colour is the integer 0xff0000, its *code*.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._geometry.resampling import resample
from ..._geometry.viewport import Axis, one_row
from ..media_type import BadMedia
from .header import DEEP, ImageHeader, mask_channels
from .opening import open_image
from .pixels import set_upright

MaskValue = int | str

#: The file formats that change pixels a little, and so blur the values of a mask.
LOSSY_FORMATS = ("JPEG",)
_WHITE = 255
_DEEP_WHITE = 65535
_GREY_TO_CODE = 0x010101
# Numbers are shades of grey, and no class ids, if the least one above 0 is at least this.
_DARKEST_SHADE = 32

# A photo has more values than this, and at least this share of its pixels differ from their neighbour.
_MOST_VALUES_OF_A_PLAIN_MASK = 32
_LEAST_CHANGES_IN_A_PHOTO = 0.25
# In a photo on a plain ground, such as a scan, this share of the other pixels differ from both their neighbours.
_LEAST_LONE_PIXELS_IN_A_PHOTO = 0.5
# In a mask of black and white that was saved as a JPEG, this share of the pixels are within so many levels of those.
_TWO_TONE_SHARE = 0.9
_TWO_TONE_LEVELS = 32
# In a mask of other colours that was saved as a JPEG, this share of the pixels beside its ground have a few values.
_FEW_VALUES = 8
_SHARE_OF_FEW_VALUES = 0.7
# JPEG blurs edges, but does not take a whole block of pixels further than so many levels from their class.
_JPEG_BLOCK_SIDE = 8
_MOST_LEVELS_OF_BLUR = 32


class UnknownValue(BadMedia):
    """A mask has a value that is none of the classes."""

    @classmethod
    def of(cls, value: MaskValue) -> "UnknownValue":
        return cls(f"has the value {value}, which is none of the classes")


def colour_text(code: int) -> str:
    return f"#{code:06x}"


def names_alpha(classes: Sequence[MaskValue]) -> bool:
    """Whether some classes are colours that include their alpha."""
    return any(isinstance(value, str) and len(value) == len("#rrggbbaa") for value in classes)


def are_shown_values(values: Sequence[MaskValue]) -> bool:
    """Whether some values are colours or shades of grey, such as 0 and 255, and so are no class ids."""
    marks = [value for value in values if value != 0]
    return bool(marks) and all(isinstance(value, str) or value >= _DARKEST_SHADE for value in marks)


def _codes_of(colours: np.ndarray) -> np.ndarray:
    """Return colours, whose last axis is red, green, blue and perhaps alpha, as one integer each."""
    codes = np.zeros(colours.shape[:-1], np.uint32)
    for channel in np.moveaxis(colours, -1, 0):
        codes <<= np.uint32(8)
        codes |= channel
    return codes


class _Runs:
    """An array as its runs of equal numbers. A mask has few runs, so its values are counted and mapped quickly."""

    def __init__(self, numbers: np.ndarray) -> None:
        flat = numbers.reshape(-1)
        starts = np.flatnonzero(np.concatenate([[True], flat[1:] != flat[:-1]]))
        self._shape = numbers.shape
        self._lengths = np.diff(starts, append=len(flat))
        self.count = len(starts)
        #: The distinct numbers in ascending order, and the position of each run's number among them.
        self.distinct, self._positions = np.unique(flat[starts], return_inverse=True)

    def pixel_counts(self) -> list[int]:
        """Return how often each of the distinct numbers occurs."""
        return np.bincount(self._positions, self._lengths).astype(np.int64).tolist()

    def lone_share(self) -> float:
        """Return the share of the numbers, other than the commonest, that differ from both their neighbours."""
        commonest = np.argmax(self.pixel_counts())
        lengths = self._lengths[self._positions != commonest]
        return np.count_nonzero(lengths == 1) / max(1, lengths.sum())

    def replaced(self, new_numbers: np.ndarray) -> np.ndarray:
        """Return the array with a new number in the place of each distinct one."""
        return np.repeat(new_numbers[self._positions], self._lengths).reshape(self._shape)


@dataclass(frozen=True)
class Mask:
    """A decoded mask, as it is stored and not yet upright."""

    header: ImageHeader
    #: Its height, width and channels: one of numbers, or three of colours.
    pixels: np.ndarray
    #: The code of each colour in its palette, if it has one.
    palette: list[int] | None
    alpha: np.ndarray | None

    @classmethod
    def read(cls, data: bytes) -> "Mask":
        with open_image(data) as (image, header):
            alpha = np.asarray(image.getchannel("A")) if image.mode.endswith("A") else None
            palette = None
            if image.mode in ("P", "PA"):
                palette = _codes_of(np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)).tolist()
            # Converting a mask of numbers to another mode would change them.
            if mask_channels(header.mode) == 3:
                return cls(header, np.asarray(image.convert("RGB")), palette, alpha)
            numbers = np.atleast_3d(np.asarray(image))[..., :1]
        is_deep = header.mode == DEEP
        if header.stretched_from:  # Pillow scales the numbers up, as from 0-3 in 2 bits to 0-255.
            numbers = np.rint(numbers * (header.stretched_from / (_DEEP_WHITE if is_deep else _WHITE)))
        return cls(header, numbers.astype(np.uint16 if is_deep else np.uint8), palette, alpha)

    @property
    def has_colours(self) -> bool:
        return self.pixels.shape[-1] == 3

    @cached_property
    def _runs(self) -> _Runs:
        return _Runs(_codes_of(self.pixels) if self.has_colours else self.pixels[..., 0])

    @property
    def value_count(self) -> int:
        return len(self._runs.distinct)

    def pixel_counts(self) -> dict[MaskValue, int]:
        """Return how many pixels have each value."""
        numbers = self._runs.distinct.tolist()
        values = map(colour_text, numbers) if self.has_colours else numbers
        return dict(zip(values, self._runs.pixel_counts(), strict=True))

    def colours_of_numbers(self) -> dict[int, int]:
        """Return the code of the colour that a viewer shows for each of its numbers, if no other number has it."""
        if self.has_colours:
            return {}
        numbers = self._runs.distinct.tolist()
        if self.header.mode == DEEP:  # Only black and white have a colour of 8 bits to themselves.
            colours = {0: 0, _DEEP_WHITE: _WHITE * _GREY_TO_CODE}
            return {number: code for number, code in colours.items() if number in numbers}
        if self.palette is None:
            white = self.header.stretched_from or _WHITE
            if self.header.mode == "1":
                white = 1
            return {number: round(number * _WHITE / white) * _GREY_TO_CODE for number in numbers}
        # A short palette is filled up with one colour.
        colours = {number: self.palette[number] for number in numbers if number < len(self.palette)}
        return {number: code for number, code in colours.items() if self.palette.index(code) == number}

    def looks_like_photo(self) -> bool:
        """Whether its pixels are shades of light, and not classes."""
        if self.palette is not None:
            return False
        if self.header.format in LOSSY_FORMATS:
            return not self._is_nearly_two_tone() and not self._has_mostly_few_values()
        if self.value_count <= _MOST_VALUES_OF_A_PLAIN_MASK:
            return False
        changes = self._runs.count / (self.header.width * self.header.height)
        return changes > _LEAST_CHANGES_IN_A_PHOTO or self._runs.lone_share() > _LEAST_LONE_PIXELS_IN_A_PHOTO

    def _is_nearly_two_tone(self) -> bool:
        is_black = self.pixels < _TWO_TONE_LEVELS
        is_white = self.pixels > _WHITE - _TWO_TONE_LEVELS
        return bool((is_black | is_white).mean() >= _TWO_TONE_SHARE)

    def _has_mostly_few_values(self) -> bool:
        _, *beside_ground = sorted(self._runs.pixel_counts(), reverse=True)
        return sum(beside_ground[:_FEW_VALUES]) > _SHARE_OF_FEW_VALUES * sum(beside_ground)

    def _alpha_or_opaque(self) -> np.ndarray:
        if self.alpha is None:
            return np.full(self.pixels.shape[:2], _WHITE, np.uint8)
        return self.alpha

    @cached_property
    def _runs_with_alpha(self) -> _Runs:
        colours = np.broadcast_to(self.pixels, (*self.pixels.shape[:2], 3))
        return _Runs(_codes_of(np.dstack([colours, self._alpha_or_opaque()])))

    def alpha_tells_more(self) -> bool:
        """Whether some pixels have one value and differ in alpha, so that dropping alpha would merge them."""
        if self.alpha is None:
            return False
        if self.value_count == 1:
            return bool(self.alpha.min() < self.alpha.max())
        is_seen = self.alpha > 0  # Alpha that only softens the edges of a colour does not count.
        both = _Runs(_codes_of(np.dstack([self.pixels, is_seen.view(np.uint8)])))
        return len(both.distinct) > self.value_count

    def of_alpha(self) -> "Mask":
        """Return its alpha channel as a mask of grey. One without alpha is opaque."""
        header = self.header._replace(mode="L", stretched_from=None)
        return Mask(header, self._alpha_or_opaque()[..., None], palette=None, alpha=None)

    def colours_with_alpha(self) -> list[str]:
        """Return its values as colours of eight digits."""
        return [f"#{code:08x}" for code in self._runs_with_alpha.distinct.tolist()]

    def class_ids(self, classes: Sequence[MaskValue]) -> np.ndarray:
        """Return each pixel's position among some values, as one channel, or raise UnknownValue."""
        if self.header.format in LOSSY_FORMATS:
            return self._nearest_class_ids(classes)[..., None]
        spellings: list[Sequence[MaskValue]]
        if names_alpha(classes):
            runs = self._runs_with_alpha
            spellings = [self.colours_with_alpha()]
        else:
            runs = self._runs
            spellings = self._spellings(classes)
        ids = {value: class_id for class_id, value in enumerate(classes)}
        for values in spellings:
            if all(value in ids for value in values):
                new_numbers: np.ndarray = np.array([ids[value] for value in values], _dtype_for(classes))
                return runs.replaced(new_numbers)[..., None]
        raise UnknownValue.of(next(value for value in spellings[0] if value not in ids))

    def _shown_codes(self) -> list[int]:
        """Return the code of the colour in which each of its distinct values is shown, or -1 if that is not known."""
        numbers = self._runs.distinct.tolist()
        if self.has_colours:
            return numbers
        colours = self.colours_of_numbers()
        return [colours.get(number, -1) for number in numbers]

    def _spellings(self, classes: Sequence[MaskValue]) -> list[Sequence[MaskValue]]:
        """Return the ways to name all its distinct values: by colours, by greys and by numbers.

        The way in which the classes are named comes first.
        """
        codes = self._shown_codes()
        by_colours = []
        by_greys = []
        by_numbers = []
        if min(codes) >= 0:
            by_colours.append([colour_text(code) for code in codes])
        if min(codes) >= 0 and all(code % _GREY_TO_CODE == 0 for code in codes):
            by_greys.append([code // _GREY_TO_CODE for code in codes])
        if not self.has_colours:
            by_numbers.append(self._runs.distinct.tolist())

        if isinstance(classes[0], str):
            return [*by_colours, *by_greys, *by_numbers]
        if are_shown_values(classes):
            return [*by_greys, *by_numbers, *by_colours]
        return [*by_numbers, *by_greys, *by_colours]

    def _nearest_class_ids(self, classes: Sequence[MaskValue]) -> np.ndarray:
        """Return for each pixel the position of the class whose colour is nearest, or raise UnknownValue."""
        class_codes = [int(value[1:7], 16) if isinstance(value, str) else value * _GREY_TO_CODE for value in classes]
        class_colours = _channels_of(class_codes)
        colours = _channels_of(self._shown_codes())
        distances = [np.abs(colours - class_colour).sum(axis=1) for class_colour in class_colours]
        nearest = np.argmin(distances, axis=0)
        is_far = np.abs(colours - class_colours[nearest]).max(axis=1) > _MOST_LEVELS_OF_BLUR
        self._check_no_block_is_far(self._runs.replaced(is_far))
        return self._runs.replaced(nearest.astype(_dtype_for(classes)))

    def _check_no_block_is_far(self, is_far: np.ndarray) -> None:
        """Raise UnknownValue if a whole block of a JPEG is far from every class, and so is a class of its own."""
        side = _JPEG_BLOCK_SIDE
        rows, columns = (length // side for length in is_far.shape)
        blocks = is_far[: rows * side, : columns * side].reshape(rows, side, columns, side)
        far_blocks = np.argwhere(blocks.all(axis=(1, 3)))
        if len(far_blocks):
            y, x = far_blocks[len(far_blocks) // 2] * side + side // 2
            code = int(_codes_of(self.pixels[y, x]))
            raise UnknownValue.of(colour_text(code) if self.has_colours else code)


def _channels_of(codes: Sequence[int]) -> np.ndarray:
    """Return the red, green and blue of each code."""
    return (np.array(codes, np.int64)[:, None] >> [16, 8, 0]) & _WHITE


def class_ids_of_array(mask: np.ndarray, classes: Sequence[MaskValue]) -> np.ndarray:
    """Return each element's position among some numbers, or each RGB pixel's among colours, or raise UnknownValue."""
    has_colours = isinstance(classes[0], str) and mask.shape[-1] == 3 and mask.dtype == np.uint8
    runs = _Runs(_codes_of(mask) if has_colours else mask)
    values = [colour_text(number) if has_colours else number for number in runs.distinct.tolist()]
    for value in values:
        if value not in classes:
            raise UnknownValue.of(value)
    return runs.replaced(np.array([classes.index(value) for value in values], _dtype_for(classes)))


def _dtype_for(classes: Sequence[MaskValue]) -> type:
    return np.uint8 if len(classes) <= _WHITE + 1 else np.uint16


def sample_mask(values: np.ndarray, header: ImageHeader, axes: list[Axis], out: np.ndarray) -> None:
    """Fill `out` with what `axes` show of a mask's stored values, once they are upright. They are never blended."""

    def fill(stored_axes: list[Axis], stored: np.ndarray) -> None:
        resample(values.astype(out.dtype, copy=False), one_row(stored_axes), stored, blends=False)

    set_upright(fill, header, axes, out)
