"""The settings with which a file was read, for the manifest and for the user."""

from dataclasses import asdict, dataclass
from typing import Any

from ..options import CsvOptions
from ..syntax.dialect import name_of_delimiter
from ..values.numbers import PLAIN_INTEGERS
from .file import DetectedFile


@dataclass(frozen=True)
class CsvSettings:
    """How a file is read, in the terms of the options, whether these were given or detected.

    Only the rows can settle the decimal mark, so the methods take the formats in which the file's cells were read,
    such as "float:comma" or "int:dot".
    """

    delimiter: str
    header: bool
    skip_rows: int
    quoting: bool
    encoding: str
    is_padded: bool
    options: CsvOptions

    @classmethod
    def of(cls, file: DetectedFile) -> "CsvSettings":
        dialect = file.sample.dialect
        top_row = file.header_rows[0] if file.header_rows else file.start.row
        return cls(
            delimiter=name_of_delimiter(file.options.delimiter or dialect.delimiter),
            header=file.start.has_header,
            skip_rows=file.sample.skipped_lines + top_row.line,
            quoting=dialect.quoting,
            encoding=file.encoding,
            is_padded=dialect.is_spaced,
            options=file.options,
        )

    def to_json(self, cell_formats: set[str]) -> dict[str, Any]:
        """Return the settings as the manifest records them."""
        detected = {
            "delimiter": self.delimiter,
            "header": self.header,
            "skip_rows": self.skip_rows,
            "quoting": self.quoting,
            "encoding": self.encoding,
            "decimal": "," if _has_decimal_commas(cell_formats) else ".",
        }
        # What is assumed is recorded, so that a conversion with `like=` this dataset assumes it too.
        from_options = {
            "header_rows": self.options.header_rows,
            "skip_footer": self.options.skip_footer,
            "escape": self.options.escape,
            "assumed": _without_empty_values(asdict(self.options.assumed)),
        }
        return detected | _without_empty_values(from_options)

    def to_options(self, cell_formats: set[str]) -> dict[str, Any]:
        """Return the options that would pin these settings. An option that is better left to detection is None."""
        # A decimal comma is not pinned if other columns have decimal points, since those would then become text.
        # Plain integers do not count, although their formats have "dot" in their names.
        has_points = any(":dot" in cell_format for cell_format in cell_formats.difference(PLAIN_INTEGERS))
        return {
            "delimiter": self.delimiter,
            "header": self.header,
            "skip_rows": self.skip_rows or None,
            "quoting": None if self.quoting else False,
            "encoding": None if self.encoding == "utf-8" else self.encoding,
            "decimal": "," if _has_decimal_commas(cell_formats) and not has_points else None,
        }


def _has_decimal_commas(cell_formats: set[str]) -> bool:
    return any(":comma" in cell_format for cell_format in cell_formats)


def _without_empty_values(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}
