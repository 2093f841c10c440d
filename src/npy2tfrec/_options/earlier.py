"""What the readers of new files need to know of the dataset that those are appended to, or are to be like."""

from dataclasses import dataclass


@dataclass(frozen=True)
class EarlierDataset:
    """How a dataset's own sources were read, and what it holds."""

    #: These three settle only what a new file leaves open. One in UTF-8, or with 1.5 in it, speaks for itself.
    encoding: str | None = None
    decimal: str | None = None
    #: The delimiter that went with `decimal`, unless the user gave the decimal mark for any delimiter.
    delimiter: str | None = None
    #: The options that the user did not give this time, so that they are the dataset's.
    inherited_options: tuple[str, ...] = ()
    #: Whether a release before 2.0 read HDF5 files for it, and so did not unpack their values.
    has_packed_hdf5: bool = False
    #: The names of all its features, of its labels, and of the features that hold media.
    features: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    media: tuple[str, ...] = ()
