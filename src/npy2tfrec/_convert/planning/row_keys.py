"""The *keys* of rows: the few numbers by which planning chooses each row's split, such as fingerprints and times.

They wait in a temporary file, and are read a *piece* of consecutive rows at a time. A row's *place* is the position of
its split among the splits' names.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..._codec.fingerprints import fingerprints
from ..._columns.column import Column
from ..._columns.times import time_dtype, times_of
from ..._format.schema import Feature
from ..._integers import arange
from ..._statistics.equal_rows import EqualRows, EqualSets
from ..._storage import Location
from ..._storage.mapped import ScratchFile
from ..._writer.splitting.classes import classes_of
from ..._writer.splitting.splitter import check_split_count
from .needs import Needs

_PIECE_ROWS = 1 << 18
_FINGERPRINT_WORDS = 2

#: The keys that are fingerprints of the columns that `Needs` lists under these names.
IDENTITY = "identity"
WHOLE_ROW = "whole row"
GROUP = "group"
PICTURE = "picture"
#: The keys that number a row's class in the split rule, and its time series.
CLASS = "class"
SERIES = "series"
#: The key that holds the place that the hash of a row's group gives it.
HASHED_PLACE = "hashed place"

#: Some names, and each row's position among them: (["cat", "dog"], [1, 0, 1]) is dog, cat, dog.
Named = tuple[list[str], np.ndarray]


def media_key(feature: Feature) -> str:
    """Return the name of the key that is the fingerprint of a row's file in this feature."""
    return f"media {feature.name}"


def time_key(name: str) -> str:
    """Return the name of the key that holds a row's time in the column of this name."""
    return f"time {name}"


@dataclass(frozen=True)
class PieceKeys:
    """The keys of some consecutive rows. A thread or a worker makes them without knowing of other rows."""

    #: The names of splits, and each row's position among them or UNDRAWN.
    places: Named
    #: The keys that mean the same in every piece: fingerprints, times and hashed places.
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    #: The keys that each piece numbers in its own way: classes and series.
    named: dict[str, Named] = field(default_factory=dict)


def keys_of_columns(places: Named, columns: dict[str, Column], needs: Needs, series: str | None) -> PieceKeys:
    """Return the keys that stored rows and new rows both have."""
    _, place_of_each_row = places
    rows = len(place_of_each_row)
    keys = PieceKeys(places)
    for key, names in _fingerprinted_columns(needs).items():
        keys.numbers[key] = fingerprints((columns[name] for name in names), rows)
    for feature in needs.times:
        keys.numbers[time_key(feature.name)] = times_of(columns[feature.name])
    if needs.times:
        series_column = columns[series] if series else None
        keys.named[SERIES] = classes_of(series_column, rows)
    return keys


def columns_needed(needs: Needs, series: str | None) -> set[str]:
    """Return the names of the columns that `keys_of_columns` reads."""
    needed = {feature.name for feature in needs.times}
    if needs.times and series:
        needed.add(series)
    for names in _fingerprinted_columns(needs).values():
        needed.update(names)
    return needed


def _fingerprinted_columns(needs: Needs) -> dict[str, tuple[str, ...]]:
    """Return the columns that make up each fingerprint that is needed."""
    columns = {}
    if needs.identity:
        columns[IDENTITY] = needs.identity
    if needs.whole_row:
        columns[WHOLE_ROW] = needs.whole_row
    if needs.group:
        columns[GROUP] = (needs.group,)
    if needs.picture_ids:
        columns[PICTURE] = needs.picture_ids
    for feature in needs.media:
        columns[media_key(feature)] = (feature.name,)
    return columns


def _record_dtype(needs: Needs) -> np.dtype:
    """Return the structured dtype of one row's keys."""
    fields: list[tuple] = [(key, np.uint64, _FINGERPRINT_WORDS) for key in _fingerprinted_columns(needs)]
    fields += [(time_key(feature.name), time_dtype(feature)) for feature in needs.times]
    fields += [(CLASS, np.uint32), (SERIES, np.uint32), (HASHED_PLACE, np.int8)]
    return np.dtype(fields)


class RowKeys:
    """The keys of a dataset's existing rows, and then of the new ones. Only each row's place is in memory."""

    def __init__(self, folder: Location, needs: Needs, filled_splits: list[str]) -> None:
        self._dtype = _record_dtype(needs)
        self._file = ScratchFile(folder)
        self._places = bytearray()
        self._numbers_by_name: dict[str, dict[str, int]] = {CLASS: {}, SERIES: {}}
        #: Fingerprints for all rows, which stand in for those that the file has under the same key.
        self._replaced: dict[str, np.ndarray] = {}
        #: The splits that the places stand for, starting with those that the splitter fills.
        self.splits = list(filled_splits)
        #: How many of the rows are the dataset's existing ones.
        self.existing_rows = 0

    def __len__(self) -> int:
        return len(self._places)

    @property
    def new_rows(self) -> int:
        """How many of the rows are the sources'."""
        return len(self) - self.existing_rows

    def add(self, keys: PieceKeys) -> None:
        """Add the keys of the next rows."""
        splits, places = keys.places
        self._add_places(splits, places)
        records = np.zeros(len(places), self._dtype)
        for key, values in keys.numbers.items():
            records[key] = values
        for key, (names, positions) in keys.named.items():
            records[key] = self._numbers_of(key, names)[positions]
        self._file.append(records.view(np.uint8).data)

    def _add_places(self, splits: list[str], places: np.ndarray) -> None:
        """Add places among a piece's own `splits`, as places among those of all rows."""
        self.splits += [split for split in splits if split not in self.splits]
        check_split_count(len(self.splits), None)
        if splits:
            renumbered = np.array([self.splits.index(split) for split in splits], np.int8)
            # UNDRAWN is negative, and stays as it is.
            places = np.where(places < 0, places, renumbered[np.maximum(places, 0)])
        self._places += places.astype(np.int8).tobytes()

    def _numbers_of(self, key: str, names: list[str]) -> np.ndarray:
        """Return the numbers of some classes or series. A name that is new gets the next number."""
        numbers = self._numbers_by_name[key]
        return np.array([numbers.setdefault(name, len(numbers)) for name in names], np.uint32)

    def names(self, key: str) -> list[str]:
        """Return what each number of a class or a series stands for."""
        return list(self._numbers_by_name[key])

    @property
    def places(self) -> np.ndarray:
        """Each row's position among `splits`, or UNDRAWN or LEFT_OUT. Planning changes it in place."""
        return np.frombuffer(self._places, np.int8)

    def split_of(self, row: int) -> str:
        """Return the split of a row that has been placed."""
        return self.splits[self.places[row]]

    def source_row(self, row: int) -> int:
        """Return the number that a new row has in the sources, for a message."""
        return row - self.existing_rows

    def pieces(self, is_chosen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the numbers of the rows that a mask chooses and a structured array of their keys, piece by piece."""
        record_bytes = self._dtype.itemsize
        for start in range(0, len(self), _PIECE_ROWS):
            stop = min(start + _PIECE_ROWS, len(self))
            mask = is_chosen[start:stop]
            if not mask.any():
                continue
            data = self._file.view(start * record_bytes, (stop - start) * record_bytes)
            records = np.frombuffer(data, self._dtype)
            if not mask.all():
                records = records[mask]
            yield arange(start, stop)[mask], records

    def equal_sets(self, key: str, is_chosen: np.ndarray) -> Iterator[EqualSets]:
        """Return the sets of two or more chosen rows that have the same fingerprint under this key."""
        equal_rows = EqualRows(len(self))
        for rows, records in self.pieces(is_chosen):
            equal_rows.add(rows, self._replaced[key][rows] if key in self._replaced else records[key])
        return equal_rows.sets()

    def sum_over_pictures(self, key: str) -> None:
        """Give each tile the sum of the fingerprints of all its picture's tiles, which identical pictures share."""
        pieces = [records for _, records in self.pieces(np.ones(len(self), bool))]
        of_tiles = np.concatenate([records[key] for records in pieces])
        pictures = np.concatenate([records[PICTURE] for records in pieces])
        pictures[: self.existing_rows] += np.uint64(1)  # A new picture may have the id of a stored one.
        distinct, numbers = np.unique(pictures, axis=0, return_inverse=True)
        numbers = numbers.reshape(-1)
        sums = np.zeros_like(distinct)
        np.add.at(sums, numbers, of_tiles)
        self._replaced[key] = sums[numbers]

    def close(self) -> None:
        self._file.close()
