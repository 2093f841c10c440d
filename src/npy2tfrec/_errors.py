"""The exceptions.

A message spells each option in two ways, `drop="x"` for Python and `--drop x` for the command line. `_wording.py`
builds such messages.
"""

from importlib import import_module
from typing import Any, NamedTuple

from ._wording import as_flags, as_keywords, either


class Npy2TfrecError(Exception):
    """The root of our errors. `problem` says where and what; `hint` says what to do."""

    def __init__(self, problem: str, hint: str = "") -> None:
        self._set_message(str(problem), str(hint or ""))

    def _set_message(self, problem: str, hint: str) -> None:
        self.problem = as_keywords(problem)
        self.hint = as_keywords(hint)
        self.args = (self.problem, self.hint)
        #: The problem and the hint as the command line shows them.
        self._with_flags = (as_flags(problem), as_flags(hint))

    def _add_hint(self, more: str) -> None:
        """Append a sentence to the hint."""
        problem, hint = wording_of(self)
        self._set_message(problem, f"{hint} {more}".strip())

    def __str__(self) -> str:
        if self.hint:
            return f"{self.problem}\n  {self.hint}"
        return self.problem


class UsageError(Npy2TfrecError, ValueError):
    """The call is wrong: an unknown name, a bad value, or options that do not go together."""


class SourceError(Npy2TfrecError):
    """An input is missing, damaged or ambiguous, or cannot be kept exactly."""


class DatasetError(Npy2TfrecError):
    """A dataset is missing or damaged, or was written by a newer version."""


class StorageError(Npy2TfrecError):
    """A disk or bucket refused an operation."""

    #: The reason alone, such as "access denied", for a caller that words a message of its own around it.
    _cause = ""


class MissingDependencyError(Npy2TfrecError, ImportError):
    """An optional package is needed and is not installed."""


class Wording(NamedTuple):
    """What an error says, with both spellings of each option."""

    problem: str
    hint: str


def wording_of(error: Npy2TfrecError) -> Wording:
    """Return what an error says, to quote in another message or to raise as another class."""
    problem_with_flags, hint_with_flags = error._with_flags
    return Wording(either(problem_with_flags, error.problem), either(hint_with_flags, error.hint))


def require(module: str, extra: str, purpose: str, distribution: str = "") -> Any:
    """Import and return a module of an optional package, or raise an error that says how to install the package.

    `extra` is the extra of npy2tfrec that installs it, or "". `purpose` is what needs it, such as "--plot".
    `distribution` is pip's name for the package, if that differs.
    """
    package = module.partition(".")[0]
    try:
        return import_module(module)
    except ImportError as error:
        failed_package = (error.name or "").partition(".")[0]
        if failed_package != package:  # The package is installed, but something that it imports is not.
            raise
        distribution = distribution or package
        hint = f"Run: pip install {distribution}"
        if extra:
            hint += f' (or install npy2tfrec with its "{extra}" extra).'
        raise MissingDependencyError(f"{purpose} needs {distribution}, which is not installed.", hint) from None
