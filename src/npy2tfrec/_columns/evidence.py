"""Type inference: an `InferredType` is what some rows show of a column's type, and any two of them merge into one.

A text file has no types, so its reader adds `Evidence` of its own, and turns the merged evidence into a `Parsing`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._errors import SourceError
from .._format.schema import Feature, Shape
from .._notes import Note

#: In an inferred shape, this is the size of an axis on which no list has been seen yet, as is the second of [].
UNSEEN = -1
# Years and months vary in length, so they cannot be converted to a finer unit.
_CALENDAR_UNITS = ("Y", "M")


class TypeMismatch(SourceError):
    """A value does not fit the type that was inferred from the first rows. All rows may fit a wider type."""


class AmbiguousType(SourceError):
    """The rows so far can be read in two ways. A later row may show which is right."""


@dataclass(frozen=True)
class Parsing:
    """How a reader of text files, such as that of CSV, has decided to parse a column."""

    #: The type that the cells are parsed to, or None if the column has no value.
    feature: Feature | None
    #: How the cells are written, as any JSON value. Only the reader understands it, and gets it back with every read.
    format: Any
    notes: tuple[Note, ...] = ()
    #: Whether later rows could still change how the column is parsed.
    provisional: bool = False
    #: Whether the column has neither a name nor a value, and so is left out.
    is_blank: bool = False
    #: Whether the column is text that looks like numbers. The first note then says why.
    nearly_numbers: bool = False


class Evidence(ABC):
    """What a reader of text files has seen of a column's cells, in its own terms."""

    @abstractmethod
    def merge(self, other: Any) -> "Evidence":
        """Return the evidence of both ranges of rows together."""

    @staticmethod
    @abstractmethod
    def decide(columns: "Mapping[str, InferredType]", overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
        """Decide how to parse each column. `overrides` are the types that the user has fixed.

        All columns are decided at once, since one column's decimal mark can settle that of another.
        """


@dataclass(frozen=True)
class InferredType:
    """All that is known of a column's type after some of its rows have been seen."""

    #: The type that the column would be stored in. It is None until a typed value has been seen.
    feature: Feature | None = None
    #: Whether any row's value is missing.
    has_missing: bool = False
    #: Whether the shape is from an array's header, so that another shape is a mistake and not a ragged axis.
    fixed_shape: bool = False
    #: Whether the name was made up, so that the column may be left out if it stays empty.
    unnamed: bool = False
    #: Whether the lists are all empty and of no type, so that another file may say what they hold.
    untyped: bool = False
    #: Why the column can never be stored.
    refusal: str = ""
    #: A sentence on how to keep a refused column after all, if there is a way.
    remedy: str = ""
    #: Why the column can be stored only with a cast, and a dtype to suggest for that.
    needs_cast: tuple[str, str] | None = None
    #: What to tell the user, unless they have chosen the dtype.
    note: Note | None = None
    #: What the cells showed, if the column is from a text format.
    evidence: Evidence | None = None
    #: Whether the source declares the numbers to be categories, as pandas can. That counts only without fractions.
    is_category: bool = False
    #: Whether the column holds one float in each row, of which some are not whole.
    has_fractions: bool = False

    def merge(self, other: "InferredType") -> "InferredType":
        """Return what both ranges of rows show together."""
        if other is self and self.evidence is None:  # Files of one layout may share their types.
            return self
        fixed_shape = self.fixed_shape or other.fixed_shape
        has_typed_values = self._has_typed_values or other._has_typed_values
        common = _common_type(self._feature_beside(other), other._feature_beside(self), fixed_shape=fixed_shape)
        return InferredType(
            feature=common.feature,
            has_missing=self.has_missing or other.has_missing,
            fixed_shape=fixed_shape,
            unnamed=self.unnamed or other.unnamed,
            untyped=common.feature is not None and not has_typed_values,
            refusal=self.refusal or other.refusal or common.refusal,
            remedy=self.remedy or other.remedy,
            needs_cast=self.needs_cast or other.needs_cast or common.needs_cast,
            note=self.note or other.note,
            evidence=_merge_evidence(self.evidence, other.evidence),
            is_category=self.is_category or other.is_category,
            has_fractions=self.has_fractions or other.has_fractions,
        )

    @property
    def _has_typed_values(self) -> bool:
        return self.feature is not None and not self.untyped

    def _feature_beside(self, other: "InferredType") -> Feature | None:
        """Return this feature. If its lists have no type, they take that of the other's values."""
        if self.untyped and self.feature and other.feature:
            return replace(other.feature, shape=self.feature.shape)
        return self.feature


#: The type of each column by its name, in the order of the columns.
Types = dict[str, InferredType]


def merge_types(types: Types, more: Types) -> Types:
    """Return what two ranges of rows show together. Columns that only `more` has come last."""
    merged = dict(types)
    for name, inferred in more.items():
        merged[name] = types[name].merge(inferred) if name in types else inferred
    return merged


def decide_parsings(types: Types, overrides: Mapping[str, Feature]) -> dict[str, Parsing]:
    """Let each text format decide how to parse the columns that come from it."""
    columns_by_format: dict[type[Evidence], Types] = {}
    for name, inferred in types.items():
        if inferred.evidence:
            columns_by_format.setdefault(type(inferred.evidence), {})[name] = inferred
    parsings: dict[str, Parsing] = {}
    for evidence_class, columns in columns_by_format.items():
        parsings |= evidence_class.decide(columns, overrides)
    return parsings


def shape_text(shape: Shape) -> str:
    """Return a shape as a message shows it, such as "(?, 3)"."""
    sizes = ["?" if size in (None, UNSEEN) else str(size) for size in shape]
    return f"({', '.join(sizes)})"


def promote(first: Feature, second: Feature) -> Feature | None:
    """Return `first` with a type that holds the values of both features, or None if there is no such type."""
    if first.time != second.time or first.zone != second.zone or first.is_text != second.is_text:
        return None
    if first.unit != second.unit:
        if first.unit in _CALENDAR_UNITS or second.unit in _CALENDAR_UNITS:
            return None
        finer_dtype = np.promote_types(f"timedelta64[{first.unit}]", f"timedelta64[{second.unit}]")
        finer_unit, _ = np.datetime_data(finer_dtype)
        return replace(first, unit=finer_unit)
    if first.dtype == second.dtype:
        return first
    if first.is_text:
        return replace(first, dtype="binary")
    return replace(first, dtype=np.promote_types(first.dtype, second.dtype).name)


def _merge_evidence(first: Evidence | None, second: Evidence | None) -> Evidence | None:
    if first and second:
        return first.merge(second)
    return first or second


def _common_type(first: Feature | None, second: Feature | None, *, fixed_shape: bool) -> InferredType:
    """Return the type that holds the values of both features, or the reason why there is none."""
    if first is None or second is None or first == second:
        return InferredType(first or second)
    if len(first.shape) != len(second.shape) or (fixed_shape and first.shape != second.shape):
        shapes = f"{shape_text(first.shape)} in one file and {shape_text(second.shape)} in another"
        return InferredType(first, refusal=f"its rows have the shape {shapes}")
    if _meanings_differ(first, second):
        return InferredType(first, refusal="it holds other columns or classes in one dataset than in another")

    common = promote(first, second)
    if "bool" in (first.dtype, second.dtype) and (first.is_float or second.is_float):
        return InferredType(common, needs_cast=("it has true or false among its numbers", "float64"))
    if common is None:
        clash = f"it is {first.type_name} in one file and {second.type_name} in another"
        return InferredType(first, needs_cast=(clash, "string"))
    if first.is_text and second.is_text and second.value_names:
        all_names = set(first.value_names or ()) | set(second.value_names)
        common = replace(common, value_names=tuple(sorted(all_names)))
    shape = tuple(map(_common_size, first.shape, second.shape))
    return InferredType(replace(common, shape=shape))


def _meanings_differ(first: Feature, second: Feature) -> bool:
    """Return whether the same position or number stands for different things in the two features."""
    if first.members and second.members and first.members != second.members:  # Other columns were packed into them.
        return True
    if first.classes and second.classes and first.classes != second.classes:  # They are one-hot, of other widths.
        return True
    return first.numbers_differ_from(second)


def _common_size(first: int | None, second: int | None) -> int | None:
    """Return the size of an axis in two ranges of rows together. None means that it is ragged."""
    if first == UNSEEN:
        return second
    if second in (first, UNSEEN):
        return first
    return None
