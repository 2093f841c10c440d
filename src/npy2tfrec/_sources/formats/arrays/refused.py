"""A member of an archive that cannot be stored."""

from ...._columns.batch import Batch
from ...._columns.evidence import InferredType
from ...source import Part, Request, SizedSource


class RefusedMember(SizedSource):
    """A stand-in for an array that cannot be stored: one column without rows, whose type carries the `reason`.

    The reason becomes an error only if the user does not leave the column out.
    """

    def __init__(self, label: str, format: str, name: str, reason: str) -> None:
        self.label = label
        self.format = format
        self.size_bytes = 0
        self.types = {name: InferredType(refusal=reason)}

    def parts(self) -> list[Part]:
        return []

    def read(self, request: Request) -> Batch:
        raise AssertionError("it has no parts")
