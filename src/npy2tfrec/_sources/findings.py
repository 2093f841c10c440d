"""What is known of a column's type. Findings from any two stretches of rows merge into one."""

from dataclasses import dataclass, replace

import numpy as np

from .._format.schema import Feature, Shape
from .._records.columns import Column

#: In a finding's shape: an axis on which no list has been seen yet.
UNSEEN = -1
_SHOWN_STRAYS = 3


@dataclass(frozen=True)
class Finding:
    #: The type, from a source that has types.
    feature: Feature | None = None
    is_csv: bool = False
    #: From a CSV: the spellings that fit every cell so far, or None before the first cell.
    fits: frozenset[str] | None = None
    #: From a CSV: how many cells are numbers and how many are not, and the first of those.
    numbers: int = 0
    strays: int = 0
    examples: tuple[str, ...] = ()
    gaps: bool = False
    #: Whether its shape comes from an array's header, so that another shape is a mistake and not a ragged axis.
    rigid: bool = False
    #: Whether it may be left out if it stays empty.
    nameless: bool = False
    #: Why it can never be stored; why it can be stored only with a cast.
    refusal: str = ""
    objection: str = ""
    #: Whether its lists are all empty and of no type, so that another file may say what they hold.
    untyped: bool = False

    def merge(self, other: "Finding") -> "Finding":
        if other is self and self.fits is None:
            return self
        feature, refusal, objection = _unite(self._beside(other), other._beside(self), self.rigid or other.rigid)
        fits = [finding.fits for finding in (self, other) if finding.fits is not None]
        return Finding(
            feature,
            self.is_csv or other.is_csv,
            frozenset.intersection(*fits) if fits else None,
            self.numbers + other.numbers,
            self.strays + other.strays,
            (self.examples + other.examples)[:_SHOWN_STRAYS],
            self.gaps or other.gaps,
            self.rigid or other.rigid,
            self.nameless or other.nameless,
            self.refusal or other.refusal or refusal,
            self.objection or other.objection or objection,
            feature is not None and all(finding.untyped or not finding.feature for finding in (self, other)),
        )

    def _beside(self, other: "Finding") -> Feature | None:
        if self.untyped and self.feature and other.feature:
            return replace(other.feature, shape=self.feature.shape)
        return self.feature


Findings = dict[str, Finding]


def merge_findings(findings: Findings, more: Findings) -> Findings:
    return findings | {name: findings[name].merge(f) if name in findings else f for name, f in more.items()}


def finding_of(feature: Feature | None, column: Column) -> Finding:
    if feature and column.lengths:
        levels = list(column.lengths)
        if column.valid is not None:
            levels[0] = levels[0][column.valid]
        seen = [UNSEEN if not len(n) else int(n[0]) if n.min() == n.max() else None for n in levels]
        feature = replace(feature, shape=(*seen, *feature.shape[len(seen) :]))
    return Finding(feature, gaps=column.missing > 0)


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


def _unite(first: Feature | None, second: Feature | None, rigid: bool) -> tuple[Feature | None, str, str]:
    if first is None or second is None or first == second:
        return first or second, "", ""
    if len(first.shape) != len(second.shape) or (rigid and first.shape != second.shape):
        shapes = f"{shape_text(first.shape)} in one file and {shape_text(second.shape)} in another"
        return first, f"its rows have the shape {shapes}", ""
    united = promote(first, second)
    if united is None:
        return first, "", f"it is {first.type_name} in one file and {second.type_name} in another"
    pairs = zip(first.shape, second.shape, strict=True)
    return (
        replace(united, shape=tuple(b if a == UNSEEN else a if b in (a, UNSEEN) else None for a, b in pairs)),
        "",
        "",
    )
