"""Checks that a file's first rows are a table at all, and have the delimiter that was detected."""

import re

from ....._errors import SourceError
from ....._notes import Note
from ....._wording import option, quoted
from ....scan import check_width
from ..detection.file import DetectedFile
from ..detection.sample_rows import SampleRow, have_one_width, usual_width, without_top_comments
from ..syntax.dialect import name_of_delimiter
from ..values.looks import looks_typed

_JUDGED_ROWS = 20
_JUDGED_CHARS = 1000
_LFS_POINTER = re.compile(r"version https://(?:git-lfs|hawser)\.github\.com/spec/")
_MARKUP = re.compile(r"\s*(?:<!--.*?-->\s*)*<(?:!doctype\s|\?xml\s|(?:html|head|body)[\s>])", re.IGNORECASE | re.DOTALL)
# A label and its index:value pairs, as in "1 3:0.5 7:1.2".
_LIBSVM_ROW = re.compile(r"[-+.,\deE]+(?:[ \t]+(?:qid|0|[1-9]\d*):[-+.\deE]+)*\s*(?:#.*)?")
# What may be another delimiter: punctuation that is rare in values, such as ~ or ::, or a tag such as <SEP>.
_SEPARATOR = re.compile(r"[+$<>]*[:~^#@!|;*=&\x01-\x08\x1c-\x1f][:~^#@!|;*=&+$<>]*?(?![:~^#@!|;*=&$<>])|<[A-Z]+>")


def check_other_format(file: DetectedFile) -> list[Note]:
    """Refuse other kinds of text, of which any delimiter would make some table."""
    if file.options.is_format_given:
        return []

    def refusal(what: str, fix: str) -> SourceError:
        hint = f"{fix} If it is a table after all, say so with {option('format', 'csv')}."
        return SourceError(f"{file.label} is {what}.", hint)

    texts = [row.text.strip() for row in _judged_rows(file)]
    if _LFS_POINTER.match(texts[0]):
        raise refusal("a Git LFS pointer, not the data", "Run `git lfs pull` to fetch the file.")
    if _is_markup(texts) and not _is_regular_table(file.sample.rows):
        raise refusal("a web page or XML, not the data", "Download the raw file; the site may want you to sign in.")
    if _is_libsvm(texts):
        raise refusal(
            "in the LIBSVM format, with index:value pairs",
            "Read it with sklearn.datasets.load_svmlight_file, save the matrix with scipy.sparse.save_npz and the "
            "labels with np.save, and convert those two files.",
        )
    return []


def check_column_count(file: DetectedFile) -> list[Note]:
    """Refuse a table with too many columns, before any work is done for each of them."""
    widths = sorted(len(row.cells) + row.unsplit_cells for row in file.sample.rows)
    median_width = widths[len(widths) // 2]
    check_width(file.label, median_width)
    return []


def check_other_delimiter(file: DetectedFile) -> list[Note]:
    """Refuse rows that all hold another separator equally often, if that makes a better table of them."""
    rows = _judged_rows(file)
    if file.options.delimiter is not None or len(rows) < 2:
        return []
    delimiter = file.sample.dialect.delimiter
    for separator in dict.fromkeys(_SEPARATOR.findall(rows[-1].text[:_JUDGED_CHARS])):
        is_only_delimiters = not separator.strip(delimiter)
        if not is_only_delimiters and _makes_better_table(separator, rows):
            raise SourceError(
                f"{file.locate(rows[0])}: the fields seem to be separated by {quoted(separator)}.",
                f"Use {option('delimiter', separator)}, "
                f"or {option('delimiter', name_of_delimiter(delimiter))} if that is only text.",
            )
    return []


def _judged_rows(file: DetectedFile) -> list[SampleRow]:
    return without_top_comments(file.sample.rows)[:_JUDGED_ROWS]


def _is_markup(texts: list[str]) -> bool:
    return _MARKUP.match("\n".join(text[:_JUDGED_CHARS] for text in texts)) is not None


def _is_regular_table(rows: list[SampleRow]) -> bool:
    return len(rows) > 1 and len(rows[0].cells) > 1 and have_one_width(rows)


def _is_libsvm(texts: list[str]) -> bool:
    has_pairs = any(":" in text for text in texts)
    return has_pairs and all(map(_LIBSVM_ROW.fullmatch, texts)) and not all(map(_is_number_and_time, texts))


def _is_number_and_time(text: str) -> bool:
    """Return whether a row that reads as LIBSVM, such as 5 12:30, is just a number and a time of day."""
    cells = text.split()
    return len(cells) == 2 and looks_typed(cells[1])


def _makes_better_table(separator: str, rows: list[SampleRow]) -> bool:
    """Return whether a separator splits all rows alike, and better than the detected delimiter does.

    If the rows already have several columns, it must have several characters and reveal more numbers or dates.
    """
    if len({row.text.count(separator) for row in rows}) > 1:
        return False
    last_row = rows[-1]
    cells = [cell.strip() for cell in last_row.text.split(separator)]
    gains_numbers = sum(map(looks_typed, cells)) > sum(map(looks_typed, last_row.cells))
    is_long = len(separator) > 1
    if usual_width(rows) > 1:
        return is_long and gains_numbers
    # A single column needs less evidence, but a time of day such as 12:30 is one value.
    return is_long or (gains_numbers and not looks_typed(last_row.text))
