"""The wording that errors and notes share: names, numbers and options, safe to show and ready to paste.

A message is built once, for both Python and the command line. Where the two differ, as `drop="x"` and `--drop x` do,
its text holds both spellings between markers. `either` makes such a piece, and `as_flags` and `as_keywords` choose.
"""

import difflib
import json
import re
import shlex
from collections.abc import Iterable, Mapping
from typing import Any

# The markers are Unicode noncharacters. A path goes into a message unescaped, and could hold them too. It cannot hold
# a NUL, so no path is mistaken for a piece.
_PIECE_START = "\ufdd0\0"
_PIECE_SEPARATOR = "\ufdd1"
_PIECE_END = "\ufdd2"
_SPELLING = "[^\ufdd0-\ufdd2]*"
_PIECE = re.compile(f"{_PIECE_START}(?P<flags>{_SPELLING}){_PIECE_SEPARATOR}(?P<keywords>{_SPELLING}){_PIECE_END}")
_JSON_WRITER = json.JSONEncoder(ensure_ascii=False, default=str)
_MARKER_ESCAPES = {ord(marker): f"\\u{ord(marker):x}" for marker in "\ufdd0\ufdd1\ufdd2"}

# These are the control characters, line separators, marks of text direction, and lone surrogates.
_UNSAFE_CHARACTER = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
_NEEDS_NO_QUOTES = re.compile(r"[\w+=:,./-]+", re.ASCII)
# Some shell interprets each of these even inside double quotes: $, a backtick, !, a newline, straight or curly double
# quotes, %NAME%, and a backslash that is doubled or last.
_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'[$`"!\n\u201c-\u201e]|%.*%|\\(\\|\Z)')
_UNSET = object()


def safe(text: object) -> str:
    """Return text with its control and direction characters shown as escapes, so that no screen obeys them."""
    return _UNSAFE_CHARACTER.sub(_escape, str(text))


def _escape(character: re.Match[str]) -> str:
    return ascii(character[0]).strip("'")


def quoted(text: object, limit: int = 60) -> str:
    """Return a user's name or value in quotes, cut to `limit` characters and safe to show inside a message."""
    shown = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    if len(shown) > limit:
        shown = shown[:limit] + "..."
    return _literal(shown)


def _literal(value: object) -> str:
    """Return a value as it is typed in Python or JSON, safe to show inside a message."""
    text = _JSON_WRITER.encode(value)
    return safe(text.translate(_MARKER_ESCAPES))


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Return up to `limit` names in quotes, and how many more there are."""
    all_names = list(names)
    text = ", ".join(map(quoted, all_names[:limit]))
    if len(all_names) > limit:
        text += f" and {len(all_names) - limit:,} more"
    return text


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 row" or "2,000 rows"."""
    ending = "" if number == 1 else "s"
    return f"{number:,} {noun}{ending}"


def sized(size_bytes: float) -> str:
    """Return a size in the unit that suits it, as in "12 bytes" or "1.5 MiB"."""
    if size_bytes < 1024:
        return f"{size_bytes:,.0f} bytes"
    size = size_bytes / 1024
    for unit in ("KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:,.1f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a question that suggests the closest known name, or "" if none is close."""
    by_folded_name = {known_name.casefold(): known_name for known_name in known}
    closest = difflib.get_close_matches(str(name).casefold(), by_folded_name, n=1)
    if not closest:
        return ""
    return f"Did you mean {quoted(by_folded_name[closest[0]])}?"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name, which suggests the closest known name and lists them all."""
    names = list(known)
    verb = "is" if len(names) == 1 else "are"
    return f"{did_you_mean(name, names)} There {verb} {listed(names)}.".lstrip()


def either(with_flags: str, with_keywords: str) -> str:
    """Return a piece of a message that reads one way on the command line, and another in Python."""
    shell_text = as_flags(with_flags)
    python_text = as_keywords(with_keywords)
    if shell_text == python_text:
        return shell_text
    return _PIECE_START + shell_text + _PIECE_SEPARATOR + python_text + _PIECE_END


def as_flags(text: str) -> str:
    """Return a message as the command line shows it."""
    return _PIECE.sub(r"\g<flags>", text).translate(_MARKER_ESCAPES)


def as_keywords(text: str) -> str:
    """Return a message as Python shows it."""
    return _PIECE.sub(r"\g<keywords>", text).translate(_MARKER_ESCAPES)


def flag_of(name: str) -> str:
    """Return the command line's flag for a keyword."""
    return "--" + name.replace("_", "-")


def option(name: str, value: object = _UNSET) -> str:
    """Return an option for a message, in both spellings. `name` is its keyword.

    `option("drop", ["a", "b"])` reads `--drop a --drop b` on the command line, and `drop=["a", "b"]` in Python.
    """
    if value is _UNSET:
        return either(flag_of(name), f"{name}=")
    if isinstance(value, bool):
        flag = flag_of(name if value else f"no_{name}")
        return either(flag, f"{name}={value}")
    if isinstance(value, dict):
        arguments = [",".join(f"{key}={item}" for key, item in value.items())]
    else:
        arguments = _as_list(value)
    flags = " ".join(f"{flag_of(name)} {_shell_argument(argument)}" for argument in arguments)
    return either(flags, f"{name}={_literal(value)}")


def several_options(**values: object) -> str:
    """Return several options for a message, as they must be typed together."""
    separator = either(" ", ", ")
    return separator.join(option(name, value) for name, value in values.items())


def named_sources(paths: Mapping[str, object]) -> str:
    """Return sources for a message, as they must be typed. Each name has a path, or a list of them."""
    arguments = []
    for name, path_or_paths in paths.items():
        for path in _as_list(path_or_paths):
            arguments.append(_shell_argument(f"{name}={path}"))
    return either(" ".join(arguments), _literal(paths))


def shell_word(text: str) -> str:
    """Return text as one word of a command, in quotes if it needs them."""
    if _NEEDS_NO_QUOTES.fullmatch(text):
        return text
    if _SPECIAL_IN_DOUBLE_QUOTES.search(text):
        return shlex.quote(text)
    # sh, cmd and PowerShell all take double quotes, while cmd does not take single ones.
    return f'"{text}"'


def _shell_argument(value: object) -> str:
    """Return any value as one word of a command, for use inside a message."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return shell_word(text).translate(_MARKER_ESCAPES)


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
