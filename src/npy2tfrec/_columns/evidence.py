"""Type inference: what some rows show of a column's type. What any two ranges of rows show merges into one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import SourceError
from .._format.schema import Feature, Shape
from .._notes import Note

#: In an inferred shape: an axis on which no list has been seen yet.
UNSEEN = -1


class TypeMismatch(SourceError):
    """A value does not fit the type that was inferred from the first rows. Reading all rows may find one that does."""


class AmbiguousType(SourceError):
    """The rows so far can be read in two ways. Reading all rows may find one that tells."""


@dataclass(frozen=True)
class Parsing:
    """How a text format has decided to parse a column."""

    #: None if the column has no value.
    feature: Feature | None
    #: Any JSON value. Only the format understands it, and gets it back with every read.
    format: Any
    notes: tuple[Note, ...] = ()
    #: Whether the rows so far allow another format too.
    provisional: bool = False
    #: Whether it has neither a name nor a value, and so is left out.
    is_blank: bool = False
    #: Whether it is text that looks like numbers. The first note then says why.
    nearly_numbers: bool = False


class Evidence(ABC):
    """What a text format has seen of a column's cells, in its own terms."""

    @abstractmethod
    def merge(self, other: Any) -> "Evidence": ...

    @staticmethod
    @abstractmethod
    def decide(columns: "Mapping[str, InferredType]", overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
        """For all columns at once, since one can settle another. `overrides` are types that the user has fixed."""


@dataclass(frozen=True)
class InferredType:
    #: None until a typed value has been seen.
    feature: Feature | None = None
    has_gaps: bool = False
    #: Whether its shape is from an array's header, so that another shape is a mistake and not a ragged axis.
    fixed_shape: bool = False
    #: Whether its name was made up, so that it may be left out if it stays empty.
    unnamed: bool = False
    #: Whether its lists are all empty and of no type, so that another file may say what they hold.
    untyped: bool = False
    #: Why it can never be stored.
    refusal: str = ""
    #: Why it can be stored only with a cast, and a dtype to suggest for that.
    needs_cast: tuple[str, str] | None = None
    #: For the user, unless they have chosen the dtype.
    note: Note | None = None
    evidence: Evidence | None = None
    #: Whether the source declares its numbers to be categories, as pandas does. They must be whole too.
    is_category: bool = False
    has_fractions: bool = False

    def merge(self, other: "InferredType") -> "InferredType":
        if other is self and self.evidence is None:
            return self
        fixed_shape = self.fixed_shape or other.fixed_shape
        common = _common_type(self._typed_like(other), other._typed_like(self), fixed_shape)
        return InferredType(
            common.feature,
            self.has_gaps or other.has_gaps,
            fixed_shape,
            self.unnamed or other.unnamed,
            common.feature is not None and all(one.untyped or not one.feature for one in (self, other)),
            self.refusal or other.refusal or common.refusal,
            self.needs_cast or other.needs_cast or common.needs_cast,
            self.note or other.note,
            self.evidence.merge(other.evidence)
            if self.evidence and other.evidence
            else self.evidence or other.evidence,
            self.is_category or other.is_category,
            self.has_fractions or other.has_fractions,
        )

    def _typed_like(self, other: "InferredType") -> Feature | None:
        if self.untyped and self.feature and other.feature:
            return replace(other.feature, shape=self.feature.shape)
        return self.feature


#: By the column's name, in the order of the columns.
Types = dict[str, InferredType]


def merge_types(types: Types, more: Types) -> Types:
    return types | {name: types[name].merge(one) if name in types else one for name, one in more.items()}


def decide_parsings(types: Types, overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
    """For the columns that come from a text format."""
    parsings: dict[str, Parsing] = {}
    for kind in {type(one.evidence) for one in types.values() if one.evidence}:
        parsings |= kind.decide({name: one for name, one in types.items() if type(one.evidence) is kind}, overrides)
    return parsings


def shape_text(shape: Shape) -> str:
    return f"({', '.join('?' if size in (None, UNSEEN) else str(size) for size in shape)})"


def promote(first: Feature, second: Feature) -> Feature | None:
    """`first` in a type that holds the values of both, if there is one."""
    if (first.time, first.zone, first.is_text) != (second.time, second.zone, second.is_text):
        return None
    if first.unit != second.unit:
        if {first.unit, second.unit} & {"Y", "M"}:  # Their lengths vary, so no other unit counts them.
            return None
        return replace(first, unit=np.datetime_data(np.promote_types(f"m8[{first.unit}]", f"m8[{second.unit}]"))[0])
    if first.dtype == second.dtype:
        return first
    return replace(first, dtype="binary" if first.is_text else np.promote_types(first.dtype, second.dtype).name)


def _common_type(first: Feature | None, second: Feature | None, fixed_shape: bool) -> InferredType:
    if first is None or second is None or first == second:
        return InferredType(first or second)
    if len(first.shape) != len(second.shape) or (fixed_shape and first.shape != second.shape):
        shapes = f"{shape_text(first.shape)} in one file and {shape_text(second.shape)} in another"
        return InferredType(first, refusal=f"its rows have the shape {shapes}")
    if (
        (first.members and second.members and first.members != second.members)
        or (first.classes and second.classes and first.classes != second.classes)
        or first.numbers_differ_from(second)
    ):
        return InferredType(first, refusal="it holds other columns or classes in one dataset than in another")
    if "bool" in (first.dtype, second.dtype) and (first.is_float or second.is_float):
        return InferredType(promote(first, second), needs_cast=("it has true or false among its numbers", "float64"))
    if (common := promote(first, second)) is None:
        clash = f"it is {first.type_name} in one file and {second.type_name} in another"
        return InferredType(first, needs_cast=(clash, "string"))
    if first.is_text and second.is_text and second.value_names:
        common = replace(common, value_names=tuple(sorted({*(first.value_names or ()), *second.value_names})))
    pairs = zip(first.shape, second.shape, strict=True)
    shape = tuple(b if a == UNSEEN else a if b in (a, UNSEEN) else None for a, b in pairs)
    return InferredType(replace(common, shape=shape))
