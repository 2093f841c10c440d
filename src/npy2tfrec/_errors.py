"""The exceptions, and the wording that their messages share."""

import difflib
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from importlib import import_module
from typing import Any

# A message is built once for Python and the command line, so where they differ it holds both spellings.
# Paths are shown unquoted, and the NUL keeps one from passing for such a piece.
_PIECE = re.compile("\ufdd0\0([^\ufdd0-\ufdd2]*)\ufdd1([^\ufdd0-\ufdd2]*)\ufdd2")
_ESCAPES = {code: f"\\u{code:x}" for code in range(0xFDD0, 0xFDD3)}
_UNSET = object()
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'[$`"!\n\u201c-\u201e]|%.*%|\\(\\|\Z)')


class Npy2TfrecError(Exception):
    """The root of our errors. `problem` says where and what; `hint` says what to do."""

    def __init__(self, problem: str, hint: str = "") -> None:
        self._word(str(problem), str(hint or ""))

    def _word(self, problem: str, hint: str) -> None:
        self.args = self.problem, self.hint = as_keywords(problem), as_keywords(hint)
        self._with_flags = as_flags(problem), as_flags(hint)

    @property
    def _message(self) -> tuple[str, str]:
        """The problem and the hint in both spellings, to build another message from."""
        return either(self._with_flags[0], self.problem), either(self._with_flags[1], self.hint)

    def _add_hint(self, more: str) -> None:
        problem, hint = self._message
        self._word(problem, f"{hint} {more}".strip())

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


def require(module: str, extra: str, purpose: str, distribution: str = "") -> Any:
    """Import an optional package, or say how to install it. `distribution` is pip's name for it, if that differs."""
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        package = distribution or package
        raise MissingDependencyError(
            f"{purpose} needs {package}, which is not installed.",
            f"Run: pip install {package}" + (f' (or install npy2tfrec with its "{extra}" extra).' if extra else ""),
        ) from None


def safe(text: object) -> str:
    """Return text with its control and direction characters shown as escapes, so that no screen obeys them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def quoted(text: object, limit: int = 60) -> str:
    """A user's name or value, safe to show inside a message."""
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return _literal(text if len(text) <= limit else text[:limit] + "...")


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


def _literal(value: object) -> str:
    return safe(json.dumps(value, ensure_ascii=False, default=str).translate(_ESCAPES))


def shell_word(text: str) -> str:
    """Double quotes where they will do, since sh, cmd and PowerShell all take those. cmd does not take single ones."""
    if re.fullmatch(r"[\w+=:,./-]+", text, re.ASCII):
        return text
    return shlex.quote(text) if _SPECIAL_IN_DOUBLE_QUOTES.search(text) else f'"{text}"'


def _shell_word(value: object) -> str:
    return shell_word(f"{value:g}" if isinstance(value, float) else str(value)).translate(_ESCAPES)


def as_flags(text: str) -> str:
    """A message as the command line shows it."""
    return _PIECE.sub(r"\1", text).translate(_ESCAPES)


def as_keywords(text: str) -> str:
    """A message as Python shows it."""
    return _PIECE.sub(r"\2", text).translate(_ESCAPES)


def either(with_flags: str, with_keywords: str) -> str:
    """A piece of a message that reads one way on the command line, and another in Python."""
    shell, python = as_flags(with_flags), as_keywords(with_keywords)
    return shell if shell == python else f"\ufdd0\0{shell}\ufdd1{python}\ufdd2"


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(name: str, value: object = _UNSET) -> str:
    """An option in a message, as it must be typed. `name` is its keyword, and a list repeats its flag."""
    if value is _UNSET:
        return either(flag_of(name), f"{name}=")
    if isinstance(value, bool):
        return either(flag_of(name if value else f"no_{name}"), f"{name}={value}")
    typed = ",".join(f"{key}={item}" for key, item in value.items()) if isinstance(value, dict) else value
    flags = (f"{flag_of(name)} {_shell_word(item)}" for item in (typed if isinstance(typed, list) else [typed]))
    return either(" ".join(flags), f"{name}={_literal(value)}")


def several_options(**values: object) -> str:
    return either(" ", ", ").join(option(name, value) for name, value in values.items())


def named_sources(paths: Mapping[str, object]) -> str:
    """Sources in a message, as they must be typed. Each name has a path, or a list of them."""
    words = (f"{name}={path}" for name, own in paths.items() for path in (own if isinstance(own, list) else [own]))
    return either(" ".join(map(_shell_word, words)), _literal(paths))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Empty if no name is close."""
    folded = {known_name.casefold(): known_name for known_name in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f"Did you mean {quoted(folded[close[0]])}?" if close else ""


def suggestion(name: str, known: Iterable[str]) -> str:
    names = list(known)
    return f"{did_you_mean(name, names)} There {'is' if len(names) == 1 else 'are'} {listed(names)}.".lstrip()
