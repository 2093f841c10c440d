"""Writing to a terminal. Users' text is never markup, and its control characters are shown, not obeyed."""

import json
import logging
import os
import re
import shutil
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click

from .._errors import Npy2TfrecError, safe, shell_word
from .._storage.system import forward_slashes


def shortened(text: object, limit: int) -> str:
    """The middle goes, since long names often differ only at their ends."""
    text, tail = safe(text), (limit - 3) // 3
    return text if len(text) <= limit else f"{text[: limit - 3 - tail]}...{text[-tail:]}"


def command_line(arguments: Iterable[str]) -> str:
    """To paste into a shell. Shells disagree on a backslash that is doubled or last, as in a Windows share's path."""
    words = (forward_slashes(word) if re.search(r"\\\\|.\\\Z", word) else word for word in arguments)
    return " ".join(["npy2tfrec", *map(shell_word, words)])


def screen_width() -> int:
    return shutil.get_terminal_size().columns


def fits(lines: Iterable[Sequence[str]]) -> bool:
    """Whether a table, headings included, is no wider than the screen."""
    return sum(max(len(safe(cell)) for cell in column) + 2 for column in zip(*lines, strict=True)) - 2 <= screen_width()


def say(text: str = "", err: bool = False) -> None:
    click.echo(safe(text), err=err)


def say_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=1, allow_nan=False))


def say_error(error: Npy2TfrecError) -> None:
    problem, hint = error._with_flags
    say(f"Error: {problem}", err=True)
    if hint:
        say(f"  {hint}", err=True)


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]], right: str = "", folded: str = "") -> None:
    """`right` and `folded` list, by heading, the columns of numbers and those that give way on a narrow screen."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="" if os.environ.get("NO_COLOR") else "bold")
    for heading in header:
        gives_way = heading in folded.split()
        table.add_column(
            Text(safe(heading)),
            justify="right" if heading in right.split() else "left",
            no_wrap=not gives_way,
            overflow="fold",
        )
    for row in rows:
        table.add_row(*(Text(safe(cell)) for cell in row))
    console = Console(highlight=False, width=screen_width())
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().split("\n")), nl=False, color=console.is_terminal)


@contextmanager
def notes_shown(quiet: bool) -> Iterator[None]:
    """The library's notes and warnings go to stderr."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            say(f"Note: {getattr(record, 'with_flags', record.getMessage())}", err=True)

    def show_warning(message: Warning | str, *rest: Any, **more: Any) -> None:
        say(f"Warning: {getattr(message, 'with_flags', message)}", err=True)

    logger, handler = logging.getLogger("npy2tfrec"), Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
