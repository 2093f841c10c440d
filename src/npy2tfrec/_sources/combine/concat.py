"""Sources end to end."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..._columns.batch import NoteCounts
from ..._columns.evidence import InferredType, Types, merge_types
from ..._columns.nesting import prefixes
from ..._errors import SourceError
from ..._wording import listed, option
from ..partition import pieces_of
from ..scan import Scan
from ..source import Piece, SizedSource
from .composite import CompositeSource


class ConcatSource(CompositeSource):
    """The rows of several sources, one after another. Columns are matched by name."""

    def __init__(self, members: Sequence[SizedSource]) -> None:
        super().__init__(members)
        first = members[0]
        self.is_array = first.is_array
        self.types = first.types
        for member in members[1:]:
            _check_has_columns_of(member, first)
            _check_has_columns_of(first, member)
            self.types = appended_types(self.types, member.types, member.label)
        if self.columns_vary:
            self.types = without_empty_parents(self.types)

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        for member in self.members:
            yield from pieces_of(member, scan)


def appended_types(earlier: Types, later: Types, label: str) -> Types:
    """Merge the types of earlier and later rows. A refusal that the later rows cause names their source, `label`.

    A refusal is the reason why a column cannot be stored. It is an error only if the column is wanted.
    """
    merged = merge_types(earlier, later)
    for name, inferred in later.items():
        if merged[name].refusal and not earlier.get(name, inferred).refusal:
            merged[name] = replace(merged[name], refusal=f"{merged[name].refusal} ({label})")
    return merged


def without_empty_parents(types: Types) -> Types:
    """Leave out each column such as `a` that has no values, if there are nested columns such as `a.b`.

    Rows in which the object `a` was always null or empty could not show its fields, and so made it a column itself.
    """
    parents = {parent for name in types for parent in prefixes(name)[:-1]}

    def has_values(inferred: InferredType) -> bool:
        return bool(inferred.refusal or (inferred.feature and not inferred.untyped))

    return {name: inferred for name, inferred in types.items() if name not in parents or has_values(inferred)}


def shares_columns(source: SizedSource, other: SizedSource) -> bool:
    """Whether two sources with `columns_vary` can be one table: they share at least half of all top-level fields."""
    fields = {name.partition(".")[0] for name in source.types}
    other_fields = {name.partition(".")[0] for name in other.types}
    return 2 * len(fields & other_fields) >= len(fields | other_fields)


def _check_has_columns_of(source: SizedSource, model: SizedSource) -> None:
    lacking = [name for name in model.types if name not in source.types]
    if source.columns_vary or not lacking:
        return
    hint = "Files that are read end to end must have the same columns."
    lacks_most = len(lacking) > len(model.types) // 2
    # If a row of data was taken for the header, each file has other names for most of its columns.
    if lacks_most and model.report({}, NoteCounts()).options.get("header"):
        hint += f" If their first rows are data, use {option('header', False)}."
    elif source.types.keys() < model.types.keys():
        hint += f" Convert the others first, and then a file that lacks only the label with {option('like')}."
    raise SourceError(f"{source.label} lacks {listed(lacking)}, which {model.label} has.", hint)
