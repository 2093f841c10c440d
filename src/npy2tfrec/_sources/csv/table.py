"""What is known of a CSV file before its rows are read."""

from dataclasses import dataclass
from functools import cached_property

from ..._permutation import derive_key
from ..._storage import Location
from .inference import CellOptions
from .rows import Dialect


@dataclass(frozen=True)
class Table:
    location: Location
    encoding: str
    #: What the header turned out to be in, unless it is ASCII.
    header_encoding: str | None
    dialect: Dialect
    names: tuple[str, ...]
    #: How many of the last fields a row may omit.
    spare: int
    cell_options: CellOptions
    skip_bad_rows: bool
    #: The mean size of the first rows.
    row_bytes: int

    @cached_property
    def family(self) -> str:
        """The same for files with one delimiter and one set of columns, which probably come from one program."""
        return f"{self.dialect.delimiter}{derive_key(*sorted(self.names)):x}"
