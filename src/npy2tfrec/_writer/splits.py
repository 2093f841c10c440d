"""Which split each row goes to: a function of the row, never of how the input was cut into chunks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from .._codec.columns import Column
from .._errors import SourceError, UsageError, option, quoted
from .._format.names import MAX_SPLITS, SPLIT_NAME
from .._format.schema import Feature
from .._integers import arange, int64s
from .._options.convert import Options
from .._permutation import derive_key, permute, scramble
from .groups import group_numbers

MAX_CLASSES = 100_000
#: The class of every row when nothing is stratified, and of a missing value when something is.
NO_CLASS = ""


def class_name(value: Any) -> str:
    """Text is given as bytes. Adding 0 makes one class of 0.0 and -0.0."""
    return repr(value + 0 if isinstance(value, float) else value)


def _classes(column: Column | None, rows: int) -> tuple[list[str], np.ndarray]:
    if column is None:
        return [NO_CLASS], np.zeros(rows, np.int64)
    values, positions = column.factorize()
    if column.valid is not None:
        positions = np.where(column.valid, positions, len(values))
    return [*map(class_name, values), NO_CLASS], positions


def count_classes(column: Column | None, rows: int) -> dict[str, int]:
    names, positions = _classes(column, rows)
    return {name: count for name, count in zip(names, np.bincount(positions).tolist(), strict=False) if count}


@dataclass(frozen=True)
class SplitHistory:
    """What a dataset's earlier runs did. An append goes on from there, instead of repeating it."""

    #: How many were split at random with this seed.
    draws: int = 0
    #: The rows that each split got from those with these shares, and of each class if the statistics tell.
    rows: tuple[int, ...] = ()
    class_rows: dict[str, list[int]] | None = None
    #: Whether any was split by group, and the type that the key had then, if it was recorded.
    is_grouped: bool = False
    group_key: Feature | None = None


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
class Splitter:
    #: One of single, random, stratified, ordered, group and column.
    method: str
    shares: dict[str, float]
    #: The column that the method looks at.
    key: str | None
    seed: int
    history: SplitHistory = SplitHistory()
    #: For the methods that count: each class's rows in each split.
    quotas: dict[str, list[int]] | None = None

    @classmethod
    def of(cls, options: Options, key: str | None, default_name: str, history: SplitHistory) -> "Splitter":
        shares = dict(options.split or [(default_name, 1.0)])
        rules = {"stratified": options.stratify, "group": options.group, "ordered": options.ordered, "column": key}
        method = next((name for name, used in rules.items() if used), "random" if len(shares) > 1 else "single")
        return cls(method, {} if method == "column" else shares, key, options.seed or 0, history)

    @property
    def needs_counts(self) -> bool:
        return self.method in ("random", "stratified", "ordered")

    def counted(self, totals: dict[str, int]) -> "Splitter":
        """With the quotas for so many rows of each class."""
        exact = [Fraction(str(share)) for share in self.shares.values()]
        return replace(self, quotas=_quotas(totals, [share / sum(exact) for share in exact], self.history))

    def assign(
        self, key: Column | None, key_type: Feature | None, rows: int, seen: dict[str, int]
    ) -> tuple[list[str], np.ndarray]:
        """Names of splits, and each row's place among them. `seen` counts each class's rows before these."""
        if self.method == "single":
            return list(self.shares), np.zeros(rows, np.int8)
        if self.needs_counts:
            return list(self.shares), self._by_ordinal(key, rows, seen)
        assert key is not None and key_type is not None
        return self._by_name(key) if self.method == "column" else (list(self.shares), self._by_hash(key, key_type))

    def _by_ordinal(self, key: Column | None, rows: int, seen: dict[str, int]) -> np.ndarray:
        assert self.quotas is not None
        names, classes = _classes(key, rows)
        quotas = int64s([self.quotas.get(name, [0] * len(self.shares)) for name in names])
        counts = np.bincount(classes, minlength=len(names))
        before = int64s([seen.get(name, 0) for name in names])
        totals = quotas.sum(axis=1)
        if (before + counts > totals).any():
            raise SourceError("A source has changed since its rows were counted.", "Convert it again.")
        ordinals = np.empty(rows, np.int64)
        ordinals[np.argsort(classes, kind="stable")] = arange(rows) + np.repeat(
            before - np.cumsum(counts) + counts, counts
        )
        if self.method != "ordered":
            draw = [self.history.draws] if self.history.draws else []
            keys = np.array([derive_key("split", self.seed, name, *draw) for name in names], np.uint64)
            each = classes if len(names) > 1 else 0
            ordinals = permute(ordinals, totals[each], keys[each])
        return (ordinals[:, None] >= np.cumsum(quotas, axis=1)[classes]).sum(axis=1)

    def _by_hash(self, key: Column, key_type: Feature) -> np.ndarray:
        numbers = group_numbers(key, key_type, self.history.group_key if self.history.is_grouped else key_type)
        fractions = (scramble(numbers, derive_key("group", self.seed)) >> np.uint64(11)) / 2.0**53
        return np.searchsorted(np.cumsum(list(self.shares.values()))[:-1], fractions, side="right")

    def _by_name(self, key: Column) -> tuple[list[str], np.ndarray]:
        values, positions = key.factorize()
        names = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
        wrong = np.array([not SPLIT_NAME.fullmatch(name) for name in names])[positions]
        if key.valid is not None:
            wrong |= ~key.valid
        if wrong.any():
            raise WrongSplitName(int(wrong.argmax()), names[positions[wrong.argmax()]])
        check_split_count(len(names), self.key)
        return names, positions


class WrongSplitName(Exception):
    def __init__(self, row: int, name: str) -> None:
        super().__init__(row, name)
        self.row, self.name = row, name


def check_split_count(count: int, key: str | None) -> None:
    if count > MAX_SPLITS:
        raise UsageError(
            f"{option('split_column')}: {quoted(key)} has more than {MAX_SPLITS} values, too many for splits.",
            f"Use {option('group')} to keep rows with one value together.",
        )
