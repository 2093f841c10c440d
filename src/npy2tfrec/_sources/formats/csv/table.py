"""What is known of a CSV file before its rows are read."""

from dataclasses import dataclass
from functools import cached_property

from ...._permutation import derive_key
from ...._storage import Location
from ..streams import Stream
from ..text import open_text
from .escapes import Escapes
from .inference import CellOptions
from .rows import Dialect


@dataclass(frozen=True)
class Table:
    """All that a part needs to read its rows."""

    location: Location
    encoding: str
    escapes: Escapes
    dialect: Dialect
    names: tuple[str, ...]
    #: The header's rows, where a row of data that equals one is a mistake.
    header: tuple[tuple[str, ...], ...]
    #: The columns whose cells hold arrays.
    arrays: frozenset[str]
    #: How many of the last fields a row may omit.
    spare: int
    cell_options: CellOptions
    skip_bad_rows: bool
    #: The mean size of the first rows.
    row_bytes: int

    @cached_property
    def family(self) -> str:
        """The same for files with one delimiter and one set of columns, which probably come from one program."""
        return f"{derive_key(*sorted(self.names)):x} {self.escapes.delimiter or self.dialect.delimiter}"

    def open(self) -> Stream:
        return open_text(self.location, self.encoding, self.escapes.transform)
