"""`where=` in a conversion: masking the rows that do not match, before they are counted, split or measured."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from .._columns.batch import Batch
from .._columns.column import absent
from .._format.schema import Feature
from .._sources.scan import ReadAs, WantedColumns
from .._sources.source import Piece

if TYPE_CHECKING:
    from .._expressions.condition import Condition


@dataclass(frozen=True)
class RowFilter:
    """Reads pieces of a source, and marks the rows that do not match a condition.

    The condition sees the values as the source has them, before any cast. So it can leave out those that would not fit.
    """

    condition: "Condition" = field(compare=False)
    #: The type that was inferred for each of the condition's columns, and how to read it.
    features: Mapping[str, Feature]
    columns: Mapping[str, ReadAs]
    #: Whether a window must not span a row that is left out. It may if whole time series are left out.
    leaves_holes: bool

    def read(self, piece: Piece, columns: WantedColumns) -> Batch:
        """Return at least these columns of a piece."""
        batch = piece.read({**self.columns, **columns})
        features = dict(self.features)
        values = {}
        for name, planned in self.features.items():
            inferred, values[name] = batch.column(name)
            if inferred.feature:
                features[name] = replace(inferred.feature, name=name, members=planned.members)
            else:  # No row of this batch has a value.
                values[name] = absent(planned, batch.rows)
        is_unmatched = ~self.condition.matches(features, values)
        if batch.kept is not None:
            is_unmatched &= batch.kept
        after_break = batch.after_break
        if self.leaves_holes:
            after_break = is_unmatched if after_break is None else after_break | is_unmatched
        return replace(batch, unmatched=is_unmatched, after_break=after_break)
