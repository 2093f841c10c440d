"""Which split each row goes to: a function of the row, never of how the input was cut into chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np

from ..._columns.buffers import ranges
from ..._columns.column import Column
from ..._errors import SourceError, UsageError, option, quoted
from ..._format.names import MAX_SPLITS, SPLIT_COLUMN, SPLIT_NAME
from ..._format.schema import Feature
from ..._format.split_rule import SplitRule
from ..._integers import int64s
from ..._permutation import derive_key, permute, scramble
from .classes import MAX_CLASSES, NO_CLASS, classes_of, count_classes
from .groups import group_numbers

#: In place of a row's split: the rule is yet to draw it, or the row is left out.
UNDRAWN, LEFT_OUT = -1, -2


@dataclass(frozen=True)
class SplitHistory:
    """What a dataset's earlier runs did. An append goes on from there, instead of repeating it."""

    #: How many were split at random with this seed.
    draws: int = 0
    #: The rows that each split got from those with these shares, and of each class if the statistics tell.
    rows: tuple[int, ...] = ()
    class_rows: dict[str, list[int]] | None = None
    #: Whether the groups have been drawn before, so that the rule has the type that their key had then.
    is_grouped: bool = False


def _quotas(totals: dict[str, int], shares: list[Fraction], history: SplitHistory) -> dict[str, list[int]]:
    """Each class's rows in each split, within one of its share. Odd rows go to the splits that fall shortest."""

    def shortfalls(rows: Sequence[int]) -> list[Any]:
        return [sum(rows) * share - given for share, given in zip(shares, rows, strict=True)]

    def earlier_shortfalls(name: str) -> list[Any]:
        if history.class_rows is not None:
            return shortfalls(history.class_rows.get(name, nothing))
        if not history.rows or list(totals) == [NO_CLASS]:
            return nothing
        # They are not known, so chance keeps a class from being rounded the same way at every append.
        return [2 * derive_key("round", name, split, history.rows) / 2**64 for split in range(len(shares))]

    nothing = [0] * len(shares)
    owed, quotas = shortfalls(history.rows or nothing), {}
    for name, total in sorted(totals.items()):
        exact = [total * share for share in shares]
        quota, earlier = list(map(int, exact)), earlier_shortfalls(name)
        owed = [debt + ideal - given for debt, ideal, given in zip(owed, exact, quota, strict=True)]
        candidates = (i for i in range(len(shares)) if exact[i] != quota[i])
        for split in sorted(candidates, key=lambda i: -owed[i] - earlier[i])[: total - sum(quota)]:
            quota[split] += 1
            owed[split] -= 1
        quotas[name] = quota
    return quotas


@dataclass(frozen=True)
class Placement:
    """What is known of one chunk's rows beforehand."""

    #: How many rows of each class were drawn before it, where splitting needs to know.
    rows_before: dict[str, int] = field(default_factory=dict)
    #: Each row's place among `Splitter.planned_splits`, or LEFT_OUT, if all rows were placed in advance.
    places: np.ndarray | None = None


@dataclass(frozen=True)
class Splitter:
    """Gives each row the split that its source names, or the one that a rule draws, or else the default."""

    rule: SplitRule | None = None
    default: str = "train"
    #: The column that names each row's split, and the names whose rows the rule draws anew.
    naming_column: str | None = None
    redrawn: frozenset[str] = frozenset()
    history: SplitHistory = SplitHistory()
    #: For the methods that count: each class's rows in each split.
    quotas: dict[str, list[int]] | None = None
    planned_splits: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        """The rule's method, or "column" or "single"."""
        if self.rule:
            return self.rule.method
        return "column" if self.naming_column else "single"

    @property
    def key(self) -> str | None:
        return self.rule.key if self.rule else None

    @property
    def columns(self) -> list[str]:
        """The columns that it looks at."""
        return [name for name in (self.naming_column, self.key) if name is not None]

    @property
    def own_splits(self) -> list[str]:
        """The splits that it fills itself, whatever the sources name."""
        if self.rule:
            return list(self.rule.shares)
        return [] if self.naming_column else [self.default]

    @property
    def needs_counts(self) -> bool:
        return self.method in ("random", "stratified", "ordered")

    def check_class_count(self, count: int) -> None:
        if count <= MAX_CLASSES:
            return
        too_many = f"{quoted(self.key)} has more than {MAX_CLASSES:,} values."
        if self.method == "ordered":
            raise UsageError(
                f"{option('series')}: {too_many}",
                f"So many cannot be cut one by one. Use {option('split_column')} or {option('group')}.",
            )
        raise UsageError(f"{option('stratify')}: {too_many}", "Stratify by a column of classes.")

    def counted(self, totals: dict[str, int]) -> "Splitter":
        """With the quotas for so many rows of each class."""
        assert self.rule
        exact = [Fraction(str(share)) for share in self.rule.shares.values()]
        return replace(self, quotas=_quotas(totals, [share / sum(exact) for share in exact], self.history))

    def assign(
        self, columns: dict[str, Column], key_type: Feature | None, rows: int, rows_before: dict[str, int]
    ) -> tuple[list[str], np.ndarray]:
        """Return the names of splits, and each row's place among them."""
        splits, places = self.named_places(columns, rows)
        undrawn = places == UNDRAWN
        if not undrawn.any():
            return splits, places
        key = self._key_of(columns, undrawn)
        if self.needs_counts:
            names, classes = classes_of(key, int(np.count_nonzero(undrawn)))
            places[undrawn] = self.draw_counted(names, classes, rows_before)
        else:
            assert key is not None and key_type is not None
            places[undrawn] = self.draw_groups(key, key_type)
        return splits, places

    def count_undrawn(self, columns: dict[str, Column], rows: int) -> dict[str, int]:
        """Return how many rows of each class the rule has to draw."""
        undrawn = self.named_places(columns, rows)[1] == UNDRAWN
        return count_classes(self._key_of(columns, undrawn), int(np.count_nonzero(undrawn)))

    def _key_of(self, columns: dict[str, Column], chosen: np.ndarray) -> Column | None:
        if self.key is None:
            return None
        return columns[self.key] if chosen.all() else columns[self.key].take(np.flatnonzero(chosen))

    def named_places(self, columns: dict[str, Column], rows: int) -> tuple[list[str], np.ndarray]:
        """Return the names of splits, starting with its own, and each row's place among them or UNDRAWN."""
        splits = self.own_splits
        if self.naming_column is None:
            return splits, np.full(rows, UNDRAWN if self.rule else 0, np.int8)
        names, positions = self._names_in(columns[self.naming_column])
        splits += [name for name in names if name not in self.redrawn]
        check_split_count(len(splits), self.naming_column)
        places = [UNDRAWN if name in self.redrawn else splits.index(name) for name in names]
        return splits, np.array(places, np.int8)[positions]

    def _names_in(self, column: Column) -> tuple[list[str], np.ndarray]:
        values, positions = column.factorize()
        names = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
        wrong = np.array([not SPLIT_NAME.fullmatch(name) for name in names], bool)[positions]
        if column.valid is not None:
            wrong |= ~column.valid
        if wrong.any():
            row = int(wrong.argmax())
            is_missing = column.valid is not None and not column.valid[row]
            raise WrongSplitName(row, None if is_missing else names[positions[row]])
        return names, positions

    def _quotas_of(self, names: list[str]) -> np.ndarray:
        assert self.rule and self.quotas is not None
        nothing = [0] * len(self.rule.shares)
        return int64s([self.quotas.get(name, nothing) for name in names])

    def draw_counted(self, names: list[str], classes: np.ndarray, rows_before: dict[str, int]) -> np.ndarray:
        """Return the places of consecutive rows, from each one's position among the classes `names`."""
        assert self.rule
        counts = np.bincount(classes, minlength=len(names))
        before = int64s([rows_before.get(name, 0) for name in names])
        totals = self._quotas_of(names).sum(axis=1)
        if (before + counts > totals).any():
            raise source_changed()
        ordinals = np.empty(len(classes), np.int64)
        ordinals[np.argsort(classes, kind="stable")] = ranges(before, counts)
        if self.method != "ordered":
            draw = [self.history.draws] if self.history.draws else []
            keys = np.array([derive_key("split", self.rule.seed, name, *draw) for name in names], np.uint64)
            each = classes if len(names) > 1 else 0
            ordinals = permute(ordinals, totals[each], keys[each])
        return self.cut(names, classes, ordinals)

    def cut(self, names: list[str], classes: np.ndarray, ordinals: np.ndarray) -> np.ndarray:
        """Return the places of rows, from how many rows of its class come before each."""
        return (ordinals[:, None] >= np.cumsum(self._quotas_of(names), axis=1)[classes]).sum(axis=1)

    def draw_groups(self, key: Column, key_type: Feature) -> np.ndarray:
        """Return the places of rows, from a hash of each one's group."""
        assert self.rule
        numbers = group_numbers(key, key_type, self.rule.key_type if self.history.is_grouped else key_type)
        # The rows that are drawn beside a held-out split may be what this seed left of an earlier draw.
        hash_key = derive_key("group", self.rule.seed, *self.rule.left_alone)
        fractions = (scramble(numbers, hash_key) >> np.uint64(11)) / 2.0**53
        return np.searchsorted(np.cumsum(list(self.rule.shares.values()))[:-1], fractions, side="right")


def source_changed() -> SourceError:
    return SourceError("A source has changed since its rows were counted.", "Convert it again.")


class WrongSplitName(Exception):
    """A row's value cannot name a split. The name is None if the value is missing."""

    def __init__(self, row: int, name: str | None) -> None:
        super().__init__(row, name)
        self.row, self.name = row, name


def check_split_count(count: int, key: str | None) -> None:
    if count > MAX_SPLITS and key in (None, SPLIT_COLUMN):
        raise UsageError(f"There would be {count} splits, and the limit is {MAX_SPLITS}.", "Ask for fewer.")
    if count > MAX_SPLITS:
        raise UsageError(
            f"{option('split_column')}: {quoted(key)} has more than {MAX_SPLITS} values, too many for splits.",
            f"Use {option('group')} to keep rows with one value together.",
        )
