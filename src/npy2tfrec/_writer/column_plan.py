"""What the writer is to make of each column that it is given."""

from dataclasses import dataclass, field

from .._format.schema import Feature
from .._notes import Note


@dataclass(frozen=True)
class ColumnPlan:
    """The type of one column of the sources, and what is stored for it."""

    #: The type that holds all the values seen so far.
    inferred: Feature
    #: The type that it is cast to.
    target: Feature
    #: Whether the user or an existing dataset fixed `target`, so that it stands whatever values come.
    is_overridden: bool = False
    #: The feature that it becomes a part of, if it is packed: put side by side with other columns as one vector.
    pack: str | None = None


@dataclass(frozen=True)
class Schema:
    """The columns that a run reads, the features that it makes of them, and the roles of those features."""

    columns: dict[str, ColumnPlan]
    #: The features that are stored.
    features: tuple[Feature, ...]
    #: The columns of each pack that has to be put together.
    packs: dict[str, list[str]]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    #: Whether the features are an existing dataset's.
    is_inherited: bool
    #: The sources' columns that are not stored.
    left_out: list[str]
    #: What the user is told of the choice of columns and types.
    notes: list[Note] = field(compare=False)
    #: The feature that says which time series a row belongs to, and the one by which the rows are put in order.
    series: str | None = None
    time: str | None = None
