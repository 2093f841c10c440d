"""What inference has learned, as the journal keeps it. A resumed run then need not read the sources for it again."""

from dataclasses import dataclass
from typing import Any

from ..._columns.evidence import InferredType, Parsing, Types
from ..._format.schema import Feature
from ..._notes import Note
from .class_counts import ClassCounts


@dataclass(frozen=True)
class SavedInference:
    """The state of an `Inference`.

    Its JSON leaves out each type's `evidence`, the summary of a column's cells in a text format such as CSV. What was
    decided from that evidence is in `parsings`.
    """

    types: Types
    parsings: dict[str, Parsing]
    is_surveyed: bool
    class_rows: ClassCounts | None
    #: Whether the sources are cut by the measured sizes of their rows. See `Scan.measure_rows`.
    measure_rows: bool

    def to_json(self) -> dict[str, Any]:
        return {
            "types": {name: _type_to_json(inferred) for name, inferred in self.types.items()},
            "parsings": {name: _parsing_to_json(parsing) for name, parsing in self.parsings.items()},
            "progress": [self.is_surveyed, self.class_rows, self.measure_rows],
        }

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "SavedInference":
        is_surveyed, class_rows, measure_rows = document["progress"]
        return cls(
            types={name: _type_from_json(fields) for name, fields in document["types"].items()},
            parsings={name: _parsing_from_json(fields) for name, fields in document["parsings"].items()},
            is_surveyed=is_surveyed,
            class_rows=class_rows,
            measure_rows=measure_rows,
        )


def _type_to_json(inferred: InferredType) -> dict[str, Any]:
    document = dict(vars(inferred))
    del document["evidence"]
    if inferred.feature:
        document["feature"] = inferred.feature.to_json()
    if inferred.note:
        document["note"] = inferred.note.to_json()
    return document


def _type_from_json(document: dict[str, Any]) -> InferredType:
    fields = dict(document)
    if document["feature"]:
        fields["feature"] = Feature.from_json(document["feature"])
    if document["note"]:
        fields["note"] = Note.from_json(document["note"])
    return InferredType(**fields)


def _parsing_to_json(parsing: Parsing) -> dict[str, Any]:
    document = dict(vars(parsing))
    if parsing.feature:
        document["feature"] = parsing.feature.to_json()
    document["notes"] = [note.to_json() for note in parsing.notes]
    return document


def _parsing_from_json(document: dict[str, Any]) -> Parsing:
    fields = dict(document)
    if document["feature"]:
        fields["feature"] = Feature.from_json(document["feature"])
    fields["notes"] = tuple(map(Note.from_json, document["notes"]))
    return Parsing(**fields)
