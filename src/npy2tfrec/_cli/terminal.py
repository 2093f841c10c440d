"""Writing to a terminal. Users' text is never markup, and its control characters are shown, not obeyed."""

import json
import logging
import os
import re
import shutil
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from .._errors import Npy2TfrecError
from .._storage.system import forward_slashes
from .._wording import safe, shell_word

_ELLIPSIS = "..."
_COLUMN_GAP = 2
_INDENT = "  "
_HEADING_WIDTH = 10
_NARROWEST_PARAGRAPH = 40
_NO_BREAK_SPACE = "\N{NO-BREAK SPACE}"
# Shells disagree on a backslash that is doubled or last, as in the path of a Windows share.
_AMBIGUOUS_BACKSLASH = re.compile(r"\\\\|.\\\Z")


def shortened(text: object, limit: int) -> str:
    """Return text cut to `limit` characters. The middle goes, since long names often differ only at their ends."""
    shown = safe(text)
    if len(shown) <= limit:
        return shown
    kept = limit - len(_ELLIPSIS)
    tail = kept // 3
    return shown[: kept - tail] + _ELLIPSIS + shown[-tail:]


def command_line(arguments: Iterable[str]) -> str:
    """Return our command with these arguments, quoted so that it can be pasted into a shell."""
    words = ["npy2tfrec"]
    for argument in arguments:
        if _AMBIGUOUS_BACKSLASH.search(argument):
            argument = forward_slashes(argument)
        words.append(shell_word(argument))
    return " ".join(words)


def screen_width() -> int:
    return shutil.get_terminal_size().columns


def fits(lines: Iterable[Sequence[str]]) -> bool:
    """Return whether a table, headings included, is no wider than the screen."""
    widths = [max(len(safe(cell)) for cell in column) for column in zip(*lines, strict=True)]
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1) <= screen_width()


def say(text: str = "", *, err: bool = False) -> None:
    """Print one line, to stderr if `err` is set."""
    click.echo(safe(text), err=err)


def say_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=1, allow_nan=False))


def say_error(error: Npy2TfrecError) -> None:
    """Print an error and its hint to stderr, with any options spelled as flags."""
    problem, hint = error._with_flags
    say(f"Error: {problem}", err=True)
    if hint:
        say(f"  {hint}", err=True)


def unbreakable(text: str) -> str:
    """Return text that `say_wrapped` does not break at its spaces."""
    return text.replace(" ", _NO_BREAK_SPACE)


def say_wrapped(heading: str, text: str) -> None:
    """Print a paragraph with a heading to the left of its first line. An empty text prints nothing at all."""
    paragraph_width = max(_NARROWEST_PARAGRAPH, screen_width() - 1)
    text_width = paragraph_width - len(_INDENT) - _HEADING_WIDTH
    for line in textwrap.wrap(safe(text), text_width, break_on_hyphens=False):
        say(_INDENT + heading.ljust(_HEADING_WIDTH) + line.replace(_NO_BREAK_SPACE, " "))
        heading = ""


def say_table(
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    right: Sequence[str] = (),
    folded: Sequence[str] = (),
) -> None:
    """Print a table.

    The columns whose headings are in `right` are aligned right, as for numbers. Those in `folded` wrap if the screen
    is too narrow.
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    header_style = "" if os.environ.get("NO_COLOR") else "bold"
    table = Table(box=None, pad_edge=False, header_style=header_style)
    for heading in header:
        table.add_column(
            Text(safe(heading)),
            justify="right" if heading in right else "left",
            no_wrap=heading not in folded,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(safe(cell)) for cell in row))
    console = Console(highlight=False, width=screen_width())
    with console.capture() as captured:
        console.print(table)
    # Rich pads every line to the table's width.
    lines = [line.rstrip() for line in captured.get().split("\n")]
    click.echo("\n".join(lines), nl=False, color=console.is_terminal)


class _NoteHandler(logging.Handler):
    """A log handler that prints the library's notes to stderr, with any options spelled as flags."""

    def emit(self, record: logging.LogRecord) -> None:
        # `Note.log` attaches this spelling of its text to the record.
        text = getattr(record, "with_flags", record.getMessage())
        say(f"Note: {text}", err=True)


def _show_warning(message: Warning | str, *_arguments: Any, **_keywords: Any) -> None:
    """Print a warning without the source line that `warnings.showwarning` adds."""
    text = getattr(message, "with_flags", message)
    say(f"Warning: {text}", err=True)


@contextmanager
def notes_shown(*, quiet: bool) -> Iterator[None]:
    """Print the library's warnings to stderr while the block runs, and its notes too unless `quiet` is set."""
    logger = logging.getLogger("npy2tfrec")
    handler = _NoteHandler()
    previous_level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(previous_level)
