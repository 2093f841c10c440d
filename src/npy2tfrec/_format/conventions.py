"""How a dataset's sources wrote their values as text, so that later rows can be read in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

#: The two orders of fields that a date such as 03/04/2024 does not tell apart.
DAY_MONTH_ORDERS = ("dmy", "mdy")


@dataclass(frozen=True)
class TextConventions:
    """What was detected of some text, and a few later rows may not show."""

    #: For each column of dates that start with the day or the month: "dmy" or "mdy".
    date_orders: dict[str, str] = field(default_factory=dict)
    has_decimal_commas: bool = False
    #: Whether spaces around the cells were padding, as in "a, b", and were removed.
    is_padded: bool = False

    @classmethod
    def combined(cls, earliest_first: Sequence["TextConventions"]) -> "TextConventions":
        """Return the conventions of several sources. Where their dates disagree, the earliest counts."""
        date_orders: dict[str, str] = {}
        for conventions in reversed(earliest_first):
            date_orders |= conventions.date_orders
        return cls(
            date_orders=date_orders,
            has_decimal_commas=any(conventions.has_decimal_commas for conventions in earliest_first),
            is_padded=any(conventions.is_padded for conventions in earliest_first),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields that do not have their defaults."""
        return {name: value for name, value in vars(self).items() if value}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "TextConventions":
        return cls(
            date_orders=document.get("date_orders", {}),
            has_decimal_commas=bool(document.get("has_decimal_commas")),
            is_padded=bool(document.get("is_padded")),
        )


@dataclass(frozen=True)
class ReadingRules:
    """All that turned the values of a dataset's sources into its stored ones, apart from the features' types."""

    text: TextConventions = field(default_factory=TextConventions)
    #: These four are the options of `convert` that have the same names.
    null: tuple[str, ...] = ()
    date_format: str | None = None
    decimal: str | None = None
    resize: int | None = None
    #: Whether the sources' rows were out of order, and `time=` sorted them.
    sorted: bool = False

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value} | {"text": self.text.to_json()}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "ReadingRules":
        return cls(
            text=TextConventions.from_json(document.get("text", {})),
            null=tuple(document.get("null", ())),
            date_format=document.get("date_format"),
            decimal=document.get("decimal"),
            resize=document.get("resize"),
            sorted=bool(document.get("sorted")),
        )
