"""The options that concern single cells."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CellOptions:
    """What the user said, or an earlier conversion found, about how cells are written."""

    #: The texts that --null says mark a missing value.
    null_tokens: tuple[str, ...] = ()
    date_format: str | None = None
    decimal: str | None = None
    #: The decimal mark of the dataset that is appended to, or that `like=` names. It is assumed only of files with
    #: `assumed_delimiter`, or of all files if that is None.
    assumed_decimal: str | None = None
    assumed_delimiter: str | None = None
    #: Pairs of a column and the order of its dates in that dataset, "dmy" or "mdy". It settles dates that fit both.
    date_orders: tuple[tuple[str, str], ...] = ()
    #: The columns that are known to hold times, as that of --time is.
    time_columns: tuple[str, ...] = ()

    def decimal_for(self, family: str, proven: str | None) -> str | None:
        """Return the mark that settles numbers such as 1.500 in a family of files.

        The user's mark comes first, then the one that other cells have `proven`, and then that of earlier files.
        """
        if self.decimal or proven:
            return self.decimal or proven
        delimiter = family.partition(" ")[2]  # A `CsvTable.family` is a hash, a space and the files' delimiter.
        if self.assumed_delimiter in (None, delimiter):
            return self.assumed_decimal
        return None
