"""What the writer is to make of each column that it is given."""

from dataclasses import dataclass, field

from .._format.schema import Feature
from .._notes import Note


@dataclass(frozen=True)
class ColumnPlan:
    #: The type that holds all the values seen so far.
    inferred: Feature
    #: The type that it is cast to.
    target: Feature
    #: Whether the user or an existing dataset fixed `target`, so that it stands whatever values come.
    is_overridden: bool = False
    pack: str | None = None


@dataclass(frozen=True)
class Schema:
    columns: dict[str, ColumnPlan]
    #: What is stored.
    features: tuple[Feature, ...]
    #: The columns of each pack that has to be put together.
    packs: dict[str, list[str]]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    #: Whether the features are an existing dataset's.
    is_inherited: bool
    #: The sources' columns that are not stored.
    left_out: list[str]
    notes: list[Note] = field(compare=False)
    series: str | None = None
    time: str | None = None
