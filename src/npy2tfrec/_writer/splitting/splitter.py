"""Which split each row goes to: a function of the row, never of how the input was cut into chunks.

A row's *place* is the position of its split in a list of split names, or else `UNDRAWN` or `LEFT_OUT`. To *draw* a
row is to choose its split by the rule, whether at random, in order or by its group. A *class* is the rows that have one
value in the column to stratify by, or one series. Without such a column, all rows are one class.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ..._columns.buffers import ranges
from ..._columns.column import Column
from ..._errors import SourceError, UsageError
from ..._format.names import MAX_SPLITS, SPLIT_COLUMN, SPLIT_NAME
from ..._format.schema import Feature
from ..._format.split_rule import SplitRule
from ..._integers import int64s
from ..._permutation import derive_key, permute, scramble
from ..._wording import option, quoted
from .classes import MAX_CLASSES, classes_of, count_classes
from .groups import group_numbers
from .quotas import class_quotas

#: The place of a row whose split the rule is yet to draw.
UNDRAWN = -1
#: The place of a row that is not written.
LEFT_OUT = -2

_FLOAT64_PRECISION_BITS = 53


@dataclass(frozen=True)
class SplitHistory:
    """What a dataset's earlier runs did. An append goes on from there, instead of repeating it."""

    #: How many runs were split at random with this seed.
    draws: int = 0
    #: How many rows each split got from the runs with these shares.
    rows: tuple[int, ...] = ()
    #: The same for each class, if the statistics tell.
    class_rows: dict[str, list[int]] | None = None
    #: Whether the groups have been drawn before, so that the rule has the type that their key had then.
    is_grouped: bool = False


@dataclass(frozen=True)
class Placement:
    """What is known of one chunk's rows before the chunk is read."""

    #: How many rows of each class were drawn before it, where splitting needs to know.
    rows_before: dict[str, int] = field(default_factory=dict)
    #: Each row's place among `Splitter.planned_splits`, if all rows were placed in advance.
    places: np.ndarray | None = None


@dataclass(frozen=True)
class Splitter:
    """The way that a run chooses each row's split: its source names one, or a rule draws one, or it is the default."""

    rule: SplitRule | None = None
    default: str = "train"
    #: The column that names each row's split.
    naming_column: str | None = None
    #: The names in that column whose rows the rule draws anew.
    redrawn: frozenset[str] = frozenset()
    history: SplitHistory = SplitHistory()
    #: How many rows of each class go to each split, for the methods that need counts. See `counted`.
    quotas: dict[str, list[int]] | None = None
    #: The splits that `Placement.places` refers to, if all rows were placed in advance.
    planned_splits: tuple[str, ...] = ()

    @property
    def method(self) -> str:
        """The rule's method. Without a rule, "column" if a column names the splits, or else "single"."""
        if self.rule:
            return self.rule.method
        return "column" if self.naming_column else "single"

    @property
    def key(self) -> str | None:
        """The column that holds each row's class, group or series, if the rule has one."""
        return self.rule.key if self.rule else None

    @property
    def columns(self) -> list[str]:
        """The columns that it looks at."""
        return [name for name in (self.naming_column, self.key) if name is not None]

    @property
    def filled_splits(self) -> list[str]:
        """The splits that it fills itself, whatever the sources name."""
        if self.rule:
            return list(self.rule.shares)
        return [] if self.naming_column else [self.default]

    @property
    def needs_counts(self) -> bool:
        """Whether the rule has to know how many rows each class has before it can draw any."""
        return self.method in ("random", "stratified", "ordered")

    def check_class_count(self, count: int) -> None:
        """Refuse a key that has too many values to give each its own quotas."""
        if count <= MAX_CLASSES:
            return
        too_many = f"{quoted(self.key)} has more than {MAX_CLASSES:,} values."
        if self.method == "ordered":
            raise UsageError(
                f"{option('series')}: {too_many}",
                f"So many cannot be cut one by one. Use {option('split_column')} or {option('group')}.",
            )
        raise UsageError(f"{option('stratify')}: {too_many}", "Stratify by a column of classes.")

    def count_undrawn(self, columns: dict[str, Column], rows: int) -> dict[str, int]:
        """Return how many rows of each class the rule has to draw."""
        _, places = self.named_places(columns, rows)
        is_undrawn = places == UNDRAWN
        return count_classes(self._key_of(columns, is_undrawn), int(np.count_nonzero(is_undrawn)))

    def counted(self, totals: dict[str, int]) -> "Splitter":
        """Return this splitter with the quotas for so many rows of each class."""
        assert self.rule
        quotas = class_quotas(totals, self.rule.shares.values(), self.history.rows, self.history.class_rows)
        return replace(self, quotas=quotas)

    def assign(
        self, columns: dict[str, Column], key_type: Feature | None, rows: int, rows_before: dict[str, int]
    ) -> tuple[list[str], np.ndarray]:
        """Return the names of splits, and each row's place among them."""
        splits, places = self.named_places(columns, rows)
        is_undrawn = places == UNDRAWN
        if not is_undrawn.any():
            return splits, places
        key = self._key_of(columns, is_undrawn)
        if self.needs_counts:
            names, classes = classes_of(key, int(np.count_nonzero(is_undrawn)))
            places[is_undrawn] = self.draw_counted(names, classes, rows_before)
        else:
            assert key is not None and key_type is not None
            places[is_undrawn] = self.draw_groups(key, key_type)
        return splits, places

    def _key_of(self, columns: dict[str, Column], is_chosen: np.ndarray) -> Column | None:
        """Return the chosen rows of the key column, if the rule has one."""
        if self.key is None:
            return None
        if is_chosen.all():
            return columns[self.key]
        return columns[self.key].take(np.flatnonzero(is_chosen))

    def named_places(self, columns: dict[str, Column], rows: int) -> tuple[list[str], np.ndarray]:
        """Return the names of splits, starting with `filled_splits`, and each row's place before the rule has drawn."""
        if self.naming_column is None:
            place = UNDRAWN if self.rule else 0
            return self.filled_splits, np.full(rows, place, np.int8)
        names, positions = _split_names_in(columns[self.naming_column])
        splits = self.filled_splits + [name for name in names if name not in self.redrawn]
        check_split_count(len(splits), self.naming_column)
        place_of_each_name = [UNDRAWN if name in self.redrawn else splits.index(name) for name in names]
        return splits, np.array(place_of_each_name, np.int8)[positions]

    def draw_counted(self, names: list[str], classes: np.ndarray, rows_before: dict[str, int]) -> np.ndarray:
        """Return the places of consecutive rows, so that all rows together fill the quotas exactly.

        Args:
            names: The names of classes.
            classes: Each row's position among those.
            rows_before: How many rows of each class were drawn before these.
        """
        counts = np.bincount(classes, minlength=len(names))
        counts_before = int64s([rows_before.get(name, 0) for name in names])
        class_sizes = self._quotas_of(names).sum(axis=1)
        if (counts_before + counts > class_sizes).any():
            raise source_changed()
        # A row's ordinal is how many rows of its class come before it.
        ordinals = np.empty(len(classes), np.int64)
        ordinals[np.argsort(classes, kind="stable")] = ranges(counts_before, counts)
        if self.method != "ordered":
            keys = self._permutation_keys(names)
            if len(names) > 1:
                ordinals = permute(ordinals, class_sizes[classes], keys[classes])
            else:
                ordinals = permute(ordinals, class_sizes[0], keys[0])
        return self.cut(names, classes, ordinals)

    def _permutation_keys(self, names: list[str]) -> np.ndarray:
        """Return the seed that shuffles each class. Every append has other seeds than the runs before it."""
        assert self.rule
        earlier_draws = [self.history.draws] if self.history.draws else []
        return np.array([derive_key("split", self.rule.seed, name, *earlier_draws) for name in names], np.uint64)

    def cut(self, names: list[str], classes: np.ndarray, ordinals: np.ndarray) -> np.ndarray:
        """Return the places of rows from their ordinals in their classes. The first split gets the lowest ordinals."""
        split_ends = np.cumsum(self._quotas_of(names), axis=1)
        is_past_split = ordinals[:, None] >= split_ends[classes]
        return is_past_split.sum(axis=1)

    def _quotas_of(self, names: list[str]) -> np.ndarray:
        """Return the quotas as a matrix, with a line for each of these classes and a column for each split."""
        assert self.rule and self.quotas is not None
        no_rows = [0] * len(self.rule.shares)
        return int64s([self.quotas.get(name, no_rows) for name in names])

    def draw_groups(self, key: Column, key_type: Feature) -> np.ndarray:
        """Return the places of rows, from a hash of each one's group."""
        assert self.rule
        first_type = self.rule.key_type if self.history.is_grouped else key_type
        numbers = group_numbers(key, key_type, first_type)
        # Say that this seed once hashed the groups into train and test, and train is now divided again. Its groups all
        # have low hashes, and would not spread over the new shares. So the splits that are left alone change the hash.
        hash_key = derive_key("group", self.rule.seed, *self.rule.left_alone)
        fractions = _hashed_fractions(numbers, hash_key)
        split_ends = np.cumsum(list(self.rule.shares.values()))
        return np.searchsorted(split_ends[:-1], fractions, side="right")


def _hashed_fractions(numbers: np.ndarray, hash_key: int) -> np.ndarray:
    """Return a pseudo-random fraction from 0 up to 1 for each number."""
    surplus_bits = np.uint64(64 - _FLOAT64_PRECISION_BITS)
    return (scramble(numbers, hash_key) >> surplus_bits) / 2.0**_FLOAT64_PRECISION_BITS


class WrongSplitName(Exception):
    """A row's value cannot name a split. The name is None if the value is missing."""

    def __init__(self, row: int, name: str | None) -> None:
        super().__init__(row, name)
        self.row = row
        self.name = name


def _split_names_in(column: Column) -> tuple[list[str], np.ndarray]:
    """Return the distinct values of a column as names of splits, and each row's position among them."""
    values, positions = column.factorize()
    names = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in values]
    is_wrong = np.array([not SPLIT_NAME.fullmatch(name) for name in names], bool)[positions]
    if column.valid is not None:
        is_wrong |= ~column.valid
    if is_wrong.any():
        row = int(is_wrong.argmax())
        is_missing = column.valid is not None and not column.valid[row]
        raise WrongSplitName(row, None if is_missing else names[positions[row]])
    return names, positions


def check_split_count(count: int, key: str | None) -> None:
    """Refuse more splits than a dataset may have. `key` is the column that names them, if one does."""
    if count <= MAX_SPLITS:
        return
    if key in (None, SPLIT_COLUMN):
        raise UsageError(f"There would be {count} splits, and the limit is {MAX_SPLITS}.", "Ask for fewer.")
    raise UsageError(
        f"{option('split_column')}: {quoted(key)} has more than {MAX_SPLITS} values, too many for splits.",
        f"Use {option('group')} to keep rows with one value together.",
    )


def source_changed() -> SourceError:
    """Return the error for rows that do not match what an earlier pass counted."""
    return SourceError("A source has changed since its rows were counted.", "Convert it again.")
