"""Which split each row goes to: a function of the row, never of how the input was cut into parts."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from .._errors import SourceError, UsageError, quoted
from .._format.names import SPLIT_NAME
from .._permutation import derive_key, permute, scramble
from .._records.checksums import crc32c
from .._records.columns import Column
from .options import Options

MAX_CLASSES = 100_000
MAX_SPLITS = 100
_INTEGER = re.compile(rb"-?\d{1,18}")
#: The class of every row when nothing is stratified, and of a missing value when something is.
NO_CLASS = ""


def _classes(column: Column | None, rows: int) -> tuple[list[str], np.ndarray]:
    if column is None:
        return [NO_CLASS], np.zeros(rows, np.int64)
    values, positions = column.factorize()
    if column.valid is not None:
        positions = np.where(column.valid, positions, len(values))
    return [*(repr(value + 0 if isinstance(value, float) else value) for value in values), NO_CLASS], positions


def count_classes(column: Column | None, rows: int) -> dict[str, int]:
    names, positions = _classes(column, rows)
    return {name: count for name, count in zip(names, np.bincount(positions).tolist(), strict=False) if count}


def _quotas(totals: dict[str, int], shares: list[Fraction]) -> dict[str, list[int]]:
    """Each class's rows in each split, within one of its share. Odd rows go where the whole falls shortest."""
    owed = [Fraction(0)] * len(shares)
    quotas = {}
    for name, total in sorted(totals.items()):
        exact = [total * share for share in shares]
        quota = list(map(int, exact))
        owed = [debt + ideal - given for debt, ideal, given in zip(owed, exact, quota, strict=True)]
        candidates = sorted((i for i in range(len(shares)) if exact[i] != quota[i]), key=lambda i: -owed[i])
        for split in candidates[: total - sum(quota)]:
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
    #: For the methods that count: each class's rows in each split.
    quotas: dict[str, list[int]] | None = None

    @classmethod
    def of(cls, options: Options, key: str | None, default_name: str) -> "Splitter":
        shares = dict(options.split or [(default_name, 1.0)])
        rules = {"stratified": options.stratify, "group": options.group, "ordered": options.ordered, "column": key}
        method = next((name for name, used in rules.items() if used), "random" if len(shares) > 1 else "single")
        return cls(method, {} if method == "column" else shares, key, options.seed or 0)

    @property
    def needs_counts(self) -> bool:
        return self.method in ("random", "stratified", "ordered")

    def counted(self, part_classes: Iterable[dict[str, int]]) -> "Splitter":
        totals = Counter[str]()
        for counts in part_classes:
            totals.update(counts)
        exact = [Fraction(str(share)) for share in self.shares.values()]
        return Splitter(self.method, self.shares, self.key, self.seed, _quotas(totals, [s / sum(exact) for s in exact]))

    def assign(self, key: Column | None, rows: int, seen: dict[str, int]) -> dict[str, np.ndarray | None]:
        """Each split's rows, or None for all. `seen` counts the rows of each class that came before these."""
        if self.method == "single":
            return dict.fromkeys(self.shares)
        names = list(self.shares)
        if self.method == "column":
            assert key is not None
            names, choices = self._by_name(key)
        elif self.method == "group":
            assert key is not None
            choices = self._by_hash(key)
        else:
            choices = self._by_ordinal(key, rows, seen)
        chosen = {name: np.flatnonzero(choices == number) for number, name in enumerate(names)}
        return {name: None if len(own) == rows else own for name, own in chosen.items() if len(own)}

    def _by_ordinal(self, key: Column | None, rows: int, seen: dict[str, int]) -> np.ndarray:
        assert self.quotas is not None
        names, classes = _classes(key, rows)
        quotas = np.array([self.quotas.get(name, [0] * len(self.shares)) for name in names])
        counts = np.bincount(classes, minlength=len(names))
        before = np.array([seen.get(name, 0) for name in names])
        totals = quotas.sum(axis=1)
        if (before + counts > totals).any():
            raise SourceError("A source has changed since its rows were counted.", "Convert it again.")
        ordinals = np.empty(rows, np.int64)
        ordinals[np.argsort(classes, kind="stable")] = np.arange(rows) + np.repeat(
            before - np.cumsum(counts) + counts, counts
        )
        if self.method != "ordered":
            keys = np.array([derive_key("split", self.seed, name) for name in names], np.uint64)
            each = classes if len(names) > 1 else 0
            ordinals = permute(ordinals, totals[each], keys[each])
        return (ordinals[:, None] >= np.cumsum(quotas, axis=1)[classes]).sum(axis=1)

    def _by_hash(self, key: Column) -> np.ndarray:
        """7, 7.0 and "7" hash alike, since a later file may have the key in another type."""
        if key.is_text:
            values, positions = key.factorize()
            numbers = np.array([int(v) if _INTEGER.fullmatch(v) else crc32c(v) for v in values], np.int64)[positions]
        elif key.values.dtype.kind == "f":
            with np.errstate(all="ignore"):
                whole = key.values.astype(np.int64)
                numbers = np.where(whole == key.values, whole, key.values.astype(np.float32).view(np.int32))
        else:
            numbers = key.values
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
            f"--split-column: {quoted(key)} has more than {MAX_SPLITS} values, too many for splits.",
            "Use --group to keep rows with one value together.",
        )
