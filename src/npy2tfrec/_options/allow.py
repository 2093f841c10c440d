"""The checks that `allow=` turns off. Each refuses an ambiguous input, where a wrong guess would mislead."""

from enum import Enum
from typing import Any

from .._errors import UsageError
from .._wording import option, quoted, suggestion
from .values import parse_texts


class Check(str, Enum):
    """A check by the name that users type. docs/reference/checks.md describes each."""

    ANNOTATED_SIZE = "annotated-size"
    CLASS_IDS = "class-ids"
    DECLARED_SPLITS = "declared-splits"
    DUPLICATES = "duplicates"
    END_MARKER = "end-marker"
    FIRST_PAGE = "first-page"
    HELD_OUT = "held-out"
    MASK_FIT = "mask-fit"
    MISSING_SHARDS = "missing-shards"
    NEGATIVE_WEIGHTS = "negative-weights"
    NOT_FINITE = "not-finite"
    NUMBERS_AS_TEXT = "numbers-as-text"
    OWN_STATISTICS = "own-statistics"
    PASSED_OVER = "passed-over"
    PHOTO_LABEL = "photo-label"
    REPEATED_TIMES = "repeated-times"
    SAME_ROWS = "same-rows"
    SPLIT_RULE = "split-rule"
    TABLE_FORMAT = "table-format"
    TIME_ORDER = "time-order"
    UNEVEN_RANKS = "uneven-ranks"
    UNKNOWN_VALUES = "unknown-values"
    UNMOVED_LABEL = "unmoved-label"
    UNWRITTEN_CHUNKS = "unwritten-chunks"
    WINDOW_BREAKS = "window-breaks"

    @property
    def override(self) -> str:
        """The option that turns this check off, for a message."""
        return option("allow", self.value)


def parse_allow(value: Any) -> tuple[str, ...]:
    """Return the sorted names of checks, given as one name, a comma list or a sequence."""
    if isinstance(value, list | tuple | set | frozenset) and not value:
        return ()
    known = [check.value for check in Check]
    names = sorted({name.strip() for text in parse_texts(value) for name in text.split(",")})
    for name in names:
        if name not in known:
            raise UsageError(f"{option('allow')}: there is no check {quoted(name)}.", suggestion(name, known))
    return tuple(names)
