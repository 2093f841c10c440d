"""What is known of a CSV file before its rows are read."""

from dataclasses import dataclass
from functools import cached_property

from ...._permutation import derive_key
from ...._storage import Location
from ...streams import Stream
from ...text import open_text
from .cells import CellOptions
from .syntax.dialect import Dialect
from .syntax.escapes import Escapes


@dataclass(frozen=True)
class CsvTable:
    """The layout of the table in a CSV file: all that is needed to cut its rows and to parse them."""

    location: Location
    file_bytes: int
    encoding: str
    escapes: Escapes
    dialect: Dialect
    names: tuple[str, ...]
    #: The cells of the header's rows. A later row that equals one of them is a fault, as when files were joined.
    #: It is empty if a row of data might equal the header by chance.
    unrepeatable_header: tuple[tuple[str, ...], ...]
    #: The columns whose cells hold arrays.
    array_columns: frozenset[str]
    #: How many of the last fields a row may omit, since those come only from trailing delimiters.
    optional_fields: int
    #: Where the first row of data starts in the stream that `open` returns.
    data_offset: int
    first_data_line: int
    #: How many rows to leave out at the end. It is None if the user has not said.
    footer_rows: int | None
    #: The mean size of the first rows.
    row_bytes: int
    cell_options: CellOptions
    skip_bad_rows: bool

    @cached_property
    def family(self) -> str:
        """A key that files share if they have one delimiter and one set of columns, and so probably one origin.

        The files of a family are taken to write numbers alike. The key is a hash, a space and the delimiter, which
        `CellOptions.decimal_for` reads back.
        """
        delimiter = self.escapes.delimiter or self.dialect.delimiter
        return f"{derive_key(*sorted(self.names)):x} {delimiter}"

    def open(self) -> Stream:
        """Open the file as plain CSV in UTF-8."""
        return open_text(self.location, self.encoding, self.escapes.make_transform)
