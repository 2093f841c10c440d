"""`MediaType`: a kind of file that is stored as its bytes, and decoded when it is loaded.

To add one, such as audio:

1. Write a module in this package with a subclass each of `MediaType`, `MediaStatistics` and `MediaDecoder`.
2. Add a line to `MEDIA_TYPES` in `registry.py`.
3. Add the options of its decoder to `DecodeOptions`, and have a source mark its columns with `Feature.media`.

Statistics, the manifest, the loader and `inspect` then handle it. They ask a feature for its `media_type`, and never
for which type that is.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:  # Reading a manifest, or showing --help, should not wait for NumPy.
    import numpy as np


class BadMedia(ValueError):
    """A file cannot be decoded. The text says why, in words that follow the file's name, such as "is cut short"."""


@dataclass(frozen=True)
class DecodeOptions:
    """The options of `load` that say how files are decoded. Each field has the option's name and default."""

    #: The height and width that images are resized to.
    image_size: tuple[int, int] | None = None
    channels: int = 3


class ArrayType(NamedTuple):
    """The dtype and shape of one decoded file."""

    dtype: str
    shape: tuple[int, ...]


class Preview(NamedTuple):
    """A small picture of a file, for plots."""

    #: The axes are height, width and channels.
    pixels: "np.ndarray"
    #: The size of the full picture, in the units of any boxes that are drawn on it.
    width: int
    height: int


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
        """Return the options of `load` that give all these files one shape."""


class MediaDecoder(ABC):
    """Decodes the files of one feature, with fixed options."""

    @abstractmethod
    def output_type(self, statistics: Any) -> ArrayType:
        """Return the one dtype and shape of the files with these statistics. Raise a UsageError if they have none."""

    @abstractmethod
    def decode(self, data: bytes) -> "np.ndarray":
        """Return a file's values, or raise a DatasetError. Several threads call this at once."""


class MediaType(ABC):
    """A kind of media file, and all that the rest of the package needs to do with one."""

    #: The key that marks such a feature in a manifest, and the option of `convert` that names such a column.
    name: str
    #: The words for one file, as in "an image", and for several. The plural is the key of the statistics too.
    noun: str
    plural: str
    #: What decoding gives, as in "pixels".
    decoded_noun: str
    #: The endings of the files' names, in lower case.
    extensions: tuple[str, ...]
    #: The fields of `DecodeOptions` that it uses, and what to tell a user who gives them for other data.
    decode_options: tuple[str, ...]
    unused_options_hint: str

    @abstractmethod
    def recognises(self, data: bytes) -> bool:
        """Whether some bytes start as such a file does."""

    @abstractmethod
    def check(self, data: bytes) -> None:
        """Raise BadMedia unless the whole file can be decoded."""

    def as_stored(self, data: bytes, resize: int | None, *, is_target: bool) -> bytes:
        """Return a file as `convert` would store it with this `resize=`. It may raise BadMedia."""
        return data

    @abstractmethod
    def measure(self, files: Iterable[bytes]) -> MediaStatistics:
        """Return the statistics of one or more files, without decoding them."""

    @abstractmethod
    def read_statistics(self, document: Any) -> MediaStatistics:
        """Return the statistics in a manifest's JSON. It may be a stranger's, so raise ValueError if they are wrong."""

    @abstractmethod
    def decoder(self, feature_name: str, options: DecodeOptions, *, is_target: bool) -> MediaDecoder:
        """Return a decoder for a feature. A model's target may decode differently, as a segmentation mask does."""

    @abstractmethod
    def describe(self, data: bytes) -> str:
        """Return a few words that stand for a file in a table."""

    @abstractmethod
    def preview(self, data: bytes, *, is_target: bool) -> Preview:
        """Return a small picture of a file."""
