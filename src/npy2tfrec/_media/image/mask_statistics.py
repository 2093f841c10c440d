"""The values in a feature's masks, and whether they mean the same in every file."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..._wording import listed
from .masks import Mask, MaskValue, are_shown_values, colour_text

#: No more values than this are counted.
_MOST_VALUES = 1000
_SHOWN_VALUES = 8
_COLOUR = re.compile("#[0-9a-f]{6}")

#: Pairs of a number and the colour in which some file shows it.
Colours = frozenset[tuple[int, str]]


@dataclass(frozen=True)
class MaskStatistics:
    """How many pixels have each value, and the colours of those values that are numbers."""

    #: It is None if there are too many values.
    pixels: Counter[MaskValue] | None
    #: The colours in files with a palette, and in files of grey.
    palette_colours: Colours = frozenset()
    grey_colours: Colours = frozenset()

    @classmethod
    def of(cls, mask: Mask) -> "MaskStatistics":
        if mask.value_count > _MOST_VALUES:
            return cls(None)
        pixels = Counter(mask.pixel_counts())
        colours = frozenset((number, colour_text(code)) for number, code in mask.colours_of_numbers().items())
        if mask.palette is None:
            return cls(pixels, grey_colours=colours)
        return cls(pixels, palette_colours=colours)

    def merge(self, other: "MaskStatistics") -> "MaskStatistics":
        pixels = None
        if self.pixels and other.pixels and len(self.pixels.keys() | other.pixels.keys()) <= _MOST_VALUES:
            pixels = self.pixels + other.pixels
        # A few colours more than a palette holds are enough to show that the palettes differ.
        palette_colours = frozenset(sorted(self.palette_colours | other.palette_colours)[:_MOST_VALUES])
        return MaskStatistics(pixels, palette_colours, self.grey_colours | other.grey_colours)

    @property
    def values(self) -> list[MaskValue]:
        """The distinct values in ascending order, with numbers before colours. It is empty if there are too many."""
        return sorted(self.pixels or (), key=lambda value: (isinstance(value, str), value))

    def to_json(self) -> dict[str, Any]:
        return {
            "pixels": [[value, self.pixels[value]] for value in self.values] if self.pixels else None,
            "palette": sorted(map(list, self.palette_colours)),
            "grey": sorted(map(list, self.grey_colours)),
        }

    @classmethod
    def from_json(cls, document: Any) -> "MaskStatistics":
        try:
            pixels = Counter(dict(document["pixels"] or ()))
            palette, grey = (frozenset(map(tuple, document[key])) for key in ("palette", "grey"))
            counts_are_right = all(type(count) is int and count > 0 for count in pixels.values())
            colours_are_right = all(
                type(number) is int and _COLOUR.fullmatch(colour) for number, colour in palette | grey
            )
            are_right = counts_are_right and colours_are_right and all(map(is_mask_value, pixels))
        except (TypeError, ValueError, LookupError):
            are_right = False
        if not are_right:
            raise ValueError("the values of a mask are malformed")
        return cls(pixels or None, palette, grey)

    def describe(self) -> str:
        if not self.pixels:
            return f"over {_MOST_VALUES:,} values"
        total = self.pixels.total()
        shown = [f"{value} ({self.pixels[value] / total:.1%})" for value in self.values[:_SHOWN_VALUES]]
        text = f"values {', '.join(shown)}"
        if len(self.pixels) > len(shown):
            text += f" and {len(self.pixels) - len(shown):,} more"
        return text

    def classes(self) -> list[MaskValue] | None:
        """Return the values if they are colours or shades of grey, and so are no class ids."""
        values = self.values
        return values if are_shown_values(values) else None

    @property
    def colours(self) -> list[str]:
        """All the colours in which the masks show, in ascending order."""
        of_numbers = {colour for _, colour in self.palette_colours | self.grey_colours}
        return sorted(of_numbers | {value for value in self.values if isinstance(value, str)})

    def are_numbered_by(self, classes: Sequence[MaskValue]) -> bool:
        """Whether each of some classes that these masks show has its position among them as its number."""
        if self.classes():
            return False
        # Where the number of a grey is the grey itself, it may be a class id that says nothing of a colour.
        stretched_greys = {(number, colour) for number, colour in self.grey_colours if number != int(colour[-2:], 16)}
        numbered_colours = self.palette_colours | stretched_greys
        return all(classes.index(colour) == number for number, colour in numbered_colours if colour in classes)

    def conflict(self) -> str | None:
        """Return the words for a colour that has several numbers, or a number that has several colours, if any has."""
        colours_with_numbers = [(colour, number) for number, colour in self.palette_colours | self.grey_colours]
        for colour, numbers in _grouped(colours_with_numbers):
            if len(numbers) > 1:
                return f"the colour {colour} is {numbers[0]} in some and {numbers[1]} in others"
        for number, colours in _grouped(self.palette_colours):
            if len(colours) > 1:
                return f"the number {number} has the colours {listed(colours, 3)}"
        return None


def is_mask_value(value: Any) -> bool:
    return type(value) is int or (type(value) is str and bool(_COLOUR.fullmatch(value)))


def _grouped(pairs: Iterable[tuple[Any, Any]]) -> list[tuple[Any, list[Any]]]:
    """Return each first item of some pairs with all the second items that go with it, in ascending order."""
    groups: dict[Any, list[Any]] = {}
    for first, second in sorted(set(pairs)):
        groups.setdefault(first, []).append(second)
    return list(groups.items())
