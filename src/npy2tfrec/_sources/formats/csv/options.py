"""The options that decide how a CSV file is read."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...._options.convert import Options
from ...._options.earlier import EarlierDataset
from ...._options.selector import ColumnSelector
from .cells import CellOptions
from .syntax.dialect import delimiter_from_name


@dataclass(frozen=True)
class CsvAssumptions:
    """How the files of an earlier dataset were read: the dataset that is appended to, or that `like=` names.

    A new file is read in the same way, but only where its own content leaves the question open.
    """

    encoding: str | None = None
    decimal: str | None = None
    #: The name of the delimiter that the decimal mark goes with. None means that the mark goes with any.
    delimiter: str | None = None


@dataclass(frozen=True)
class CsvOptions:
    """What the user said about their CSV files. A value of None is left to detection."""

    delimiter: str | None
    quoting: bool | None
    escape: str | None
    encoding: str | None
    header: bool | None
    header_rows: int | None
    skip_rows: int | None
    skip_footer: int | None
    decimal: str | None
    date_format: str | None
    #: The texts that --null says mark a missing value.
    null_tokens: tuple[str, ...]
    #: Names and globs of the columns whose cells hold arrays.
    array_patterns: tuple[str, ...]
    skip_bad_rows: bool
    #: Whether the user said that the file is CSV, whatever it looks like.
    is_format_given: bool
    #: Whether `header_rows` was taken over from the earlier dataset, and not given by the user this time.
    is_header_rows_inherited: bool
    assumed: CsvAssumptions
    #: Pairs of a column and the order of day and month that its dates had in the earlier dataset.
    date_orders: tuple[tuple[str, str], ...]
    time_column: str | None

    @classmethod
    def from_options(cls, options: Options) -> "CsvOptions":
        """Take what concerns CSV files from the options of a conversion."""
        earlier = options.earlier or EarlierDataset()
        return cls(
            delimiter=options.delimiter,
            quoting=options.quoting,
            escape=options.escape,
            encoding=options.encoding,
            header=options.header,
            header_rows=options.header_rows,
            skip_rows=options.skip_rows,
            skip_footer=options.skip_footer,
            decimal=options.decimal,
            date_format=options.date_format,
            null_tokens=options.null,
            array_patterns=options.array,
            skip_bad_rows=options.on_error == "skip",
            is_format_given=options.format is not None,
            is_header_rows_inherited="header_rows" in earlier.inherited_options,
            assumed=CsvAssumptions(
                encoding=earlier.encoding,
                decimal=earlier.decimal,
                delimiter=earlier.delimiter,
            ),
            date_orders=tuple(earlier.date_orders.items()),
            time_column=options.time,
        )

    @property
    def has_header(self) -> bool | None:
        """Whether the user said that there is a header. Giving its number of rows says so too."""
        if self.header is None and self.header_rows:
            return True
        return self.header

    @property
    def may_skip_titles(self) -> bool:
        """Whether the table may start below the first row, since the user has not said where it starts."""
        return self.skip_rows is None

    @property
    def cell_options(self) -> CellOptions:
        """The options that concern single cells."""
        assumed_delimiter = None
        if self.assumed.delimiter is not None:
            assumed_delimiter = delimiter_from_name(self.assumed.delimiter)
        return CellOptions(
            null_tokens=self.null_tokens,
            date_format=self.date_format,
            decimal=self.decimal,
            assumed_decimal=self.assumed.decimal,
            assumed_delimiter=assumed_delimiter,
            date_orders=self.date_orders,
            time_columns=(self.time_column,) if self.time_column else (),
        )

    def array_columns(self, names: Sequence[str]) -> frozenset[str]:
        """Return those of a file's columns whose cells hold arrays."""
        return frozenset(ColumnSelector(self.array_patterns).pick(names))
