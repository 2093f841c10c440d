"""The sizes and kinds of a feature's images."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..media_type import MediaStatistics
from .opening import describe as read_header

_SUGGESTED_SIZE = (224, 224)
_RGB_BYTES = 3
_LONGEST_POSSIBLE_SIDE = 2**31 - 1


class Extent(NamedTuple):
    """The least and the greatest length of one side, in pixels after any EXIF rotation."""

    least: int
    greatest: int

    @classmethod
    def of(cls, lengths: Iterable[int]) -> "Extent":
        lengths = list(lengths)
        return cls(min(lengths), max(lengths))

    def joined(self, other: "Extent") -> "Extent":
        return Extent(min(self.least, other.least), max(self.greatest, other.greatest))

    def describe(self) -> str:
        if self.least == self.greatest:
            return f"{self.least:,}"
        return f"{self.least:,} to {self.greatest:,}"


@dataclass(frozen=True)
class ImageStatistics(MediaStatistics):
    """The range of some images' sizes, and how many have each file format and each of Pillow's modes."""

    width: Extent
    height: Extent
    formats: Counter[str]
    modes: Counter[str]

    @classmethod
    def measure(cls, files: Iterable[bytes]) -> "ImageStatistics":
        headers = [read_header(data) for data in files]
        return cls(
            width=Extent.of(header.width for header in headers),
            height=Extent.of(header.height for header in headers),
            formats=Counter(header.format for header in headers),
            modes=Counter(header.mode for header in headers),
        )

    @classmethod
    def from_json(cls, document: Any) -> "ImageStatistics":
        if type(document) is not dict:
            raise ValueError("the statistics of an image are missing")
        return cls(
            width=_read_extent(document.get("width")),
            height=_read_extent(document.get("height")),
            formats=_read_counts(document, "formats"),
            modes=_read_counts(document, "modes"),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "width": list(self.width),
            "height": list(self.height),
            "formats": dict(sorted(self.formats.items())),
            "modes": dict(sorted(self.modes.items())),
        }

    def merge(self, other: "ImageStatistics") -> "ImageStatistics":
        return ImageStatistics(
            width=self.width.joined(other.width),
            height=self.height.joined(other.height),
            formats=self.formats + other.formats,
            modes=self.modes + other.modes,
        )

    @property
    def have_one_size(self) -> bool:
        return self.width.least == self.width.greatest and self.height.least == self.height.greatest

    def of_one_file(self) -> "ImageStatistics":
        """Return statistics with one size and one mode, so that a batch of no images has a shape. Any would do."""
        return replace(
            self,
            width=Extent.of([self.width.least]),
            height=Extent.of([self.height.least]),
            modes=Counter([min(self.modes)]),
        )

    def decoded_bytes(self) -> int:
        """Return the memory of the largest possible image, as the RGB that a loader gives by default."""
        return _RGB_BYTES * self.width.greatest * self.height.greatest

    def describe(self) -> dict[str, str]:
        return {
            "size": f"{self.height.describe()} high, {self.width.describe()} wide",
            "formats": _commonest_first(self.formats),
            "modes": _commonest_first(self.modes),
        }

    def suggested_options(self) -> dict[str, Any]:
        """Return the options that `load` needs to batch these images: a size, if theirs differ."""
        return {} if self.have_one_size else {"image_size": _SUGGESTED_SIZE}


def _read_extent(lengths: Any) -> Extent:
    is_pair = type(lengths) is list and [type(length) for length in lengths] == [int, int]
    if not is_pair or not 0 < lengths[0] <= lengths[1] <= _LONGEST_POSSIBLE_SIDE:
        raise ValueError("a size is impossible")
    return Extent(*lengths)


def _read_counts(document: dict[str, Any], key: str) -> Counter[str]:
    counts = document.get(key)
    if type(counts) is not dict or not counts or any(type(count) is not int for count in counts.values()):
        raise ValueError(f'"{key}" of an image are malformed')
    return Counter(counts)


def _commonest_first(counts: Counter[str]) -> str:
    ordered = sorted(counts, key=lambda name: (-counts[name], name))
    return ", ".join(f"{name} ({counts[name]:,})" for name in ordered)
