"""`MediaType`: a kind of file that is stored as its bytes, and decoded when it is loaded.

To add one, as `audio.py` does:

1. Write a module in this package with a subclass each of `MediaType`, `MediaStatistics` and `MediaDecoder`.
2. Add a line to `MEDIA_TYPES` in `registry.py`.
3. Declare the option of `convert` that has the type's name, and add any options of its decoder to `DecodeOptions`.

Folders, patterns, statistics, the manifest, the loader, crops and `inspect` then handle it. They ask a feature for its
`media_type`, and never for which type that is.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from .._errors import UsageError

if TYPE_CHECKING:  # Reading a manifest, or showing --help, should not wait for NumPy.
    import numpy as np

    from .._geometry.viewport import Axis


class BadMedia(ValueError):
    """A file cannot be decoded. The text says why, in words that follow the file's name, such as "is cut short"."""


class UnlikeFiles(UsageError):
    """Each of a feature's files can be decoded, but not all to one type."""


@dataclass(frozen=True)
class DecodeOptions:
    """The options of `load` that say how files are decoded. Each field has the option's name and default."""

    #: The height and width that images are resized to.
    image_size: tuple[int, int] | None = None
    channels: int = 3
    sample_rate: int | None = None


@dataclass(frozen=True)
class MaskRole:
    """How a feature is decoded whose files hold a class at each position."""

    #: The values that stand for the classes 0, 1 and so on. Without them, the values load as they are.
    classes: Sequence[Any] | None = None


class Extent(NamedTuple):
    """The least and the greatest length of one axis."""

    least: int
    greatest: int

    @classmethod
    def of(cls, lengths: Iterable[int]) -> "Extent":
        lengths = list(lengths)
        return cls(min(lengths), max(lengths))

    @classmethod
    def from_json(cls, lengths: Any) -> "Extent":
        is_pair = type(lengths) is list and [type(length) for length in lengths] == [int, int]
        if not is_pair or not 0 < lengths[0] <= lengths[1] < 2**31:
            raise ValueError("a size is impossible")
        return cls(*lengths)

    @property
    def size(self) -> int | None:
        """The one length that there is, or None if there are several."""
        return self.least if self.least == self.greatest else None

    def joined(self, other: "Extent") -> "Extent":
        return Extent(min(self.least, other.least), max(self.greatest, other.greatest))

    def describe(self) -> str:
        return f"{self.least:,}" if self.size else f"{self.least:,} to {self.greatest:,}"


class OpenedMedia(NamedTuple):
    """A file whose header has been read."""

    #: Its sizes on the axes before the channels.
    sizes: tuple[int, ...]
    #: Decodes a part of it, which an `Axis` for each of those sizes describes, into an array. It may raise BadMedia.
    decode_into: Callable[[list["Axis"], "np.ndarray"], None]


class Picture(NamedTuple):
    """A small picture of a file, for plots."""

    #: The axes are height, width and channels.
    pixels: "np.ndarray"
    #: The size of the full picture, in the units of any boxes that are drawn on it.
    width: int
    height: int


class Waveform(NamedTuple):
    """A file as a signal, for plots."""

    #: The axes are time and channels.
    samples: "np.ndarray"
    seconds: float


class MediaStatistics(ABC):
    """What the manifest records of a feature's files. It tells the shape of a batch before any file is read."""

    @abstractmethod
    def merge(self, other: Any) -> "MediaStatistics":
        """Return the statistics of these files together with those of `other`, which is of the same class."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """Return what `MediaType.read_statistics` reads."""

    @abstractmethod
    def of_one_file(self) -> "MediaStatistics":
        """Return statistics that a single one of these files could have. They give an empty batch its shape."""

    @abstractmethod
    def decoded_bytes(self) -> int:
        """Return about how much memory the largest file takes once it is decoded."""

    @abstractmethod
    def describe(self) -> dict[str, str]:
        """Return a few short texts for people, each under its heading."""

    @abstractmethod
    def suggested_options(self) -> dict[str, Any]:
        """Return the options of `load` that make these files a batch that a model can train on."""

    def extents(self) -> tuple[Extent, ...]:
        """Return the range of the sizes of pictures on each axis before the channels."""
        return ()

    def is_surely_no_mask(self) -> bool:
        """Whether the files cannot hold a class at each position, even if they are a label."""
        return True

    def mask_classes(self) -> list[Any] | None:
        """Return the values of masks in the order of their class ids, unless they are class ids already."""
        return None

    def check_masks_agree(self, feature_name: str) -> None:  # noqa: B027
        """Raise a SourceError if one class may have several values in these masks, or several classes one value."""

    def check_masks_match(self, feature_name: str, values: Sequence[Any]) -> None:  # noqa: B027
        """Raise a UsageError if further masks, numbered by these `mask_values=`, would disagree with these masks."""


class MediaDecoder(ABC):
    """Decodes the files of one feature, with fixed options, to arrays that have their channels last."""

    dtype: str
    channels: int
    #: The range of the files' sizes on each axis before the channels.
    extents: tuple[Extent, ...]

    @abstractmethod
    def open(self, data: bytes) -> OpenedMedia:
        """Read a file's header, or raise BadMedia. Several threads call this at once."""


class MediaType(ABC):
    """A kind of media file, and all that the rest of the package needs to do with one."""

    #: The key that marks such a feature in a manifest, and the option of `convert` that names such a column.
    name: str
    #: The words for one file, as in "an image", and for several. The plural is the key of the statistics too.
    noun: str
    plural: str
    #: The name of a folder of such files as a format.
    format: str
    #: What decoding gives, as in "pixels".
    decoded_noun: str
    #: The endings of the files' names, in lower case.
    extensions: tuple[str, ...]
    #: The fields of `DecodeOptions` that it uses, and what to tell a user who gives them for other data.
    decode_options: tuple[str, ...]
    unused_options_hint: str
    #: Whether its files are pictures, on which masks and boxes may lie. A batch of pictures has one size.
    is_picture = False

    @abstractmethod
    def require_libraries(self) -> None:
        """Raise an error that says what to install, unless the files can be decoded."""

    @abstractmethod
    def recognises(self, data: bytes) -> bool:
        """Whether some bytes start as such a file does."""

    @abstractmethod
    def check(self, data: bytes) -> None:
        """Raise BadMedia unless the whole file can be decoded."""

    def as_stored(self, data: bytes, resize: int | None, *, is_mask: bool) -> bytes:
        """Return a file as `convert` would store it with this `resize=`. It may raise BadMedia."""
        return data

    def length_of(self, data: bytes) -> float:
        """Return a number that grows with a file's decoded length, by which `bucket_by=` sorts it."""
        return len(data)

    @abstractmethod
    def measure(self, files: Iterable[bytes], *, are_masks: bool = False) -> MediaStatistics:
        """Return the statistics of one or more files. Only masks are decoded for that."""

    @abstractmethod
    def read_statistics(self, document: Any) -> MediaStatistics:
        """Return the statistics in a manifest's JSON. It may be a stranger's, so raise ValueError if they are wrong."""

    @abstractmethod
    def decoder(self, name: str, statistics: Any, options: DecodeOptions, mask: MaskRole | None) -> MediaDecoder:
        """Return a decoder for the feature `name`, or raise a UsageError if the options do not suit its files."""

    @abstractmethod
    def describe(self, data: bytes) -> str:
        """Return a few words that stand for a file in a table."""

    @abstractmethod
    def preview(self, data: bytes, *, is_mask: bool) -> Picture | Waveform:
        """Return what a plot shows of a file."""
