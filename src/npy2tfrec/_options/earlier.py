"""What the readers of source files need to know of an earlier dataset, whose schema the new rows must follow.

The earlier dataset is the one that `append=True` adds to, or the one that `like=` names.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from .._format.schema import Feature


@dataclass(frozen=True)
class EarlierDataset:
    """How a dataset's own sources were read, and what it holds."""

    #: The encoding and the decimal mark apply only to a new CSV file that does not show its own. A file in UTF-8 shows
    #: its encoding, and a file with 1.5 in it shows its decimal mark.
    encoding: str | None = None
    decimal: str | None = None
    #: The delimiter of the files in which `decimal` was detected. It is None if the user gave `decimal=`, since the
    #: mark then holds with any delimiter.
    delimiter: str | None = None
    #: Whether the dates of a column had the day first ("dmy") or the month ("mdy").
    date_orders: Mapping[str, str] = field(default_factory=dict)
    #: The names of the reading options that the user did not give this time, and whose values come from the dataset.
    inherited_options: tuple[str, ...] = ()
    #: Whether a release before 2.0 read HDF5 files for it. Those releases stored the raw numbers, and did not apply
    #: attributes such as scale_factor.
    has_packed_hdf5: bool = False
    #: Its features by name, and the names of its labels.
    features: Mapping[str, Feature] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    #: The number that the next picture gets, if its rows are tiles of numbered pictures.
    next_row_number: int = 0
