"""The exceptions, and the wording that their messages share."""

import difflib
import json
import shlex
from collections.abc import Iterable
from importlib import import_module
from typing import Any


class Npy2TfrecError(Exception):
    """The root of our errors. `problem` says where and what; `hint` says what to do."""

    def __init__(self, problem: str, hint: str = "") -> None:
        super().__init__(problem, hint)
        self.problem = problem
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.problem}\n  {self.hint}" if self.hint else self.problem


class UsageError(Npy2TfrecError, ValueError):
    """The call is wrong: an unknown name, a bad value, or options that do not go together."""


class SourceError(Npy2TfrecError):
    """An input is missing, damaged or ambiguous, or cannot be kept exactly."""


class DatasetError(Npy2TfrecError):
    """A dataset is missing or damaged, or was written by a newer version."""


class StorageError(Npy2TfrecError):
    """A disk or bucket refused an operation."""

    #: The system's own reason, for a message that puts it another way.
    _cause = ""


class MissingDependencyError(Npy2TfrecError, ImportError):
    """An optional package is needed and is not installed."""


def require(module: str, extra: str, purpose: str) -> Any:
    """Import an optional package, or say how to install it."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise MissingDependencyError(
            f"{purpose} needs {package}, which is not installed.",
            f'Run: pip install {package} (or install npy2tfrec with its "{extra}" extra).',
        ) from None


def quoted(text: object, limit: int = 60) -> str:
    """A user's name or value, safe to show inside a message."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return json.dumps(text if len(text) <= limit else text[:limit] + "...", ensure_ascii=False)


def listed(names: Iterable[object], limit: int = 8) -> str:
    items = list(names)
    more = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(quoted, items[:limit])) + more


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def sized(size_bytes: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if size_bytes < 1024 or unit == "TiB":
            break
        size_bytes /= 1024
    return f"{size_bytes:,.0f} bytes" if unit == "bytes" else f"{size_bytes:,.1f} {unit}"


def flag(option: str, value: object) -> str:
    """A flag as it must be typed in a shell."""
    return f"{option} {shlex.quote(str(value))}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Empty if no name is close."""
    folded = {known_name.casefold(): known_name for known_name in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f"Did you mean {quoted(folded[close[0]])}?" if close else ""


def suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    return f"{did_you_mean(name, names)} There {'is' if len(names) == 1 else 'are'} {listed(names)}.".lstrip()
