"""The sizes and kinds of a feature's images."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from ..._errors import SourceError, UsageError
from ..._wording import option, quoted
from ..media_type import Extent, MediaStatistics
from .header import UPRIGHT, ImageHeader, mask_channels
from .mask_statistics import MaskStatistics
from .masks import LOSSY_FORMATS, Mask, MaskValue
from .opening import describe as read_header

_SUGGESTED_SIZE = (224, 224)
_RGB_BYTES = 3
_MOST_COLOURS_IN_A_HINT = 32


@dataclass(frozen=True)
class ImageStatistics(MediaStatistics):
    """The range of some images' upright sizes, and how many have each file format and each of Pillow's modes."""

    width: Extent
    height: Extent
    formats: Counter[str]
    modes: Counter[str]
    #: How many are not stored upright. Releases before 2.0 did not count them, and then it is None.
    turned: int | None
    mask: MaskStatistics | None = None

    @classmethod
    def measure(cls, files: Iterable[bytes], *, are_masks: bool) -> "ImageStatistics":
        if are_masks:
            return cls.of_masks(map(Mask.read, files))
        return cls._of_headers([read_header(data) for data in files])

    @classmethod
    def of_masks(cls, masks: Iterable[Mask]) -> "ImageStatistics":
        headers = []
        values = []
        for mask in masks:
            headers.append(mask.header)
            values.append(MaskStatistics.of(mask))
        return replace(cls._of_headers(headers), mask=reduce(MaskStatistics.merge, values))

    @classmethod
    def _of_headers(cls, headers: Sequence[ImageHeader]) -> "ImageStatistics":
        return cls(
            width=Extent.of(header.width for header in headers),
            height=Extent.of(header.height for header in headers),
            formats=Counter(header.format for header in headers),
            modes=Counter(header.mode for header in headers),
            turned=sum(header.orientation != UPRIGHT for header in headers),
        )

    @classmethod
    def from_json(cls, document: Any) -> "ImageStatistics":
        if type(document) is not dict:
            raise ValueError("the statistics of an image are missing")
        turned = document.get("turned")
        return cls(
            width=Extent.from_json(document.get("width")),
            height=Extent.from_json(document.get("height")),
            formats=_read_counts(document, "formats"),
            modes=_read_counts(document, "modes"),
            turned=turned if type(turned) is int else None,
            mask=MaskStatistics.from_json(document["mask"]) if "mask" in document else None,
        )

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "width": list(self.width),
            "height": list(self.height),
            "formats": dict(sorted(self.formats.items())),
            "modes": dict(sorted(self.modes.items())),
        }
        if self.turned is not None:
            document["turned"] = self.turned
        if self.mask:
            document["mask"] = self.mask.to_json()
        return document

    def merge(self, other: "ImageStatistics") -> "ImageStatistics":
        turned = None
        if self.turned is not None and other.turned is not None:
            turned = self.turned + other.turned
        return ImageStatistics(
            width=self.width.joined(other.width),
            height=self.height.joined(other.height),
            formats=self.formats + other.formats,
            modes=self.modes + other.modes,
            turned=turned,
            mask=self.mask.merge(other.mask) if self.mask and other.mask else None,
        )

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
        texts = {
            "size": f"{self.height.describe()} high, {self.width.describe()} wide",
            "formats": _commonest_first(self.formats),
            "modes": _commonest_first(self.modes),
        }
        if self.mask:
            texts["mask"] = self.mask.describe()
        return texts

    def suggested_options(self) -> dict[str, Any]:
        """Return a size if the images' sizes differ, and the option that gives class ids if masks have none."""
        options: dict[str, Any] = {}
        if not self.width.size or not self.height.size:
            options["image_size"] = _SUGGESTED_SIZE
        if self.mask_classes():
            options["encode"] = "labels"
        return options

    def extents(self) -> tuple[Extent, ...]:
        return self.height, self.width

    def is_surely_no_mask(self) -> bool:
        """Whether all are JPEG files in colour."""
        return self.formats.keys() <= set(LOSSY_FORMATS) and "L" not in self.modes

    def mask_classes(self) -> list[MaskValue] | None:
        return self.mask.classes() if self.mask else None

    def check_masks_agree(self, feature_name: str) -> None:
        if self.mask is None:
            return
        masks = f"The masks of {quoted(feature_name)}"
        has_lossy_files = any(name in self.formats for name in LOSSY_FORMATS)
        is_two_tone = len(self.mask.values) in (1, 2)
        if has_lossy_files and not is_two_tone:
            raise SourceError(
                f"{masks} are JPEG files, whose compression has blurred their classes.",
                f"Name the classes' values, as in {option('mask_values', '0,255')}, and each pixel gets the nearest. "
                f"If they are photos, as of scanned pages, use {option('allow', 'photo-label')}.",
            )
        conflict = self.mask.conflict()
        if len(set(map(mask_channels, self.modes))) > 1:
            conflict = "some hold numbers, and others colours"
        if conflict:
            colours = ",".join(self.mask.colours[:_MOST_COLOURS_IN_A_HINT])
            raise SourceError(
                f"{masks} differ in their palettes or bits: {conflict}.",
                f"To number the classes by their colours, use {option('mask_values', colours)}. "
                f"If the numbers are right, list them, as in {option('mask_values', '0,1,2')}.",
            )

    def check_masks_match(self, feature_name: str, values: Sequence[MaskValue]) -> None:
        if self.mask and not self.mask.are_numbered_by(values):
            raise UsageError(
                f"{option('mask_values')} would number the new masks of {quoted(feature_name)} unlike the dataset's.",
                "Convert the earlier masks with it too, into a new dataset.",
            )


def _read_counts(document: dict[str, Any], key: str) -> Counter[str]:
    counts = document.get(key)
    if type(counts) is not dict or not counts or any(type(count) is not int for count in counts.values()):
        raise ValueError(f'"{key}" of an image are malformed')
    return Counter(counts)


def _commonest_first(counts: Counter[str]) -> str:
    ordered = sorted(counts, key=lambda name: (-counts[name], name))
    return ", ".join(f"{name} ({counts[name]:,})" for name in ordered)
