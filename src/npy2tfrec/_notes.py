"""Notes are all that the library tells a user, apart from its results and its errors."""

import logging
import warnings
from dataclasses import dataclass

from ._wording import as_flags, as_keywords, either


@dataclass(frozen=True)
class Note:
    """A report of what was detected, or of what something costs.

    Many users never see notes, so a note must be safe to ignore. Data that could mislead a model needs more than a
    note: it is corrected, or else refused by a `Check`, which is an error that `allow=` turns off.
    """

    #: It holds both spellings of each option, `--drop x` and `drop="x"`, between the markers of `_wording.py`.
    text: str

    @property
    def with_flags(self) -> str:
        """The text as the command line shows it."""
        return as_flags(self.text)

    @property
    def with_keywords(self) -> str:
        """The text as Python shows it."""
        return as_keywords(self.text)

    def log(self, level: int = logging.INFO) -> None:
        """Send the note to the library's logger, which the command line prints."""
        logger = logging.getLogger("npy2tfrec")
        logger.log(level, self.with_keywords, extra={"with_flags": self.with_flags}, stacklevel=2)

    def warn(self, stacklevel: int) -> None:
        """Issue the note as a Python warning. `stacklevel` counts from the caller."""
        warning = UserWarning(self.with_keywords)
        vars(warning)["with_flags"] = self.with_flags
        warnings.warn(warning, stacklevel=stacklevel + 1)

    def to_json(self) -> list[str]:
        """Return both spellings, since a conversion that the command line began may be resumed from Python."""
        return [self.with_flags, self.with_keywords]

    @classmethod
    def from_json(cls, spellings: list[str]) -> "Note":
        with_flags, with_keywords = spellings
        return cls(either(with_flags, with_keywords))
