"""The id that tells which picture a tile is from. The rows of a source that has none are numbered."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace

from ....._columns.batch import Batch
from ....._columns.buffers import to_arrow
from ....._columns.evidence import InferredType
from ....._format.names import PICTURE_ID
from ....._format.schema import Feature
from ....._integers import arange
from ....._options.convert import Options
from ....._options.selector import ColumnSelector
from ....combine.composite import CompositeSource
from ....partition import Fetcher, pieces_of
from ....scan import Scan
from ....source import Piece, Request, SizedSource


def with_picture_id(source: SizedSource, options: Options) -> tuple[SizedSource, str]:
    """Return a source that has an id, and the name of that id."""
    earlier = options.earlier
    earlier_ids = [name for name in earlier.ids[:1] if name in source.types] if earlier else []
    # Hugging Face stores a path beside each file, which may be missing, or the same for many files.
    source_ids = [name for name in source.ids if not name.endswith(".path")]
    ids = [*ColumnSelector(options.id).pick(source.types), *earlier_ids, *source_ids]
    if ids:
        return source, ids[0]
    if PICTURE_ID in source.types:
        return source, PICTURE_ID
    first_number = earlier.next_row_number if earlier and options.append else 0
    return _NumberedSource(source, first_number), PICTURE_ID


class _NumberedSource(CompositeSource):
    """A source with one more column, which numbers the rows of all its files."""

    def __init__(self, source: SizedSource, first_number: int) -> None:
        super().__init__([source])
        self._first_number = first_number
        self.types = source.types | {PICTURE_ID: InferredType(Feature(PICTURE_ID, "int64"))}
        self.is_array = source.is_array

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        number = self._first_number
        with closing(Fetcher()) as fetcher:
            for piece in pieces_of(self.members[0], replace(scan, columns=scan.columns - {PICTURE_ID})):
                rows = piece.rows
                if rows is None:  # Only reading a piece of text tells how many rows it has.
                    rows = fetcher.fetch(piece).read({}, types_only=True).rows
                yield piece.then(_NumberingStep(number))
                number += rows


@dataclass(frozen=True)
class _NumberingStep:
    """The step that numbers the rows of one piece."""

    first_number: int

    def __call__(self, request: Request) -> Batch:
        others = {name: hints for name, hints in request.columns.items() if name != PICTURE_ID}
        batch = request.piece.read(others, types_only=request.types_only)
        numbers = arange(self.first_number, self.first_number + batch.rows)
        return replace(batch, columns=batch.columns | {PICTURE_ID: to_arrow(numbers)})
