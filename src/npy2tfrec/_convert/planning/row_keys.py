"""A few numbers for each row, by which it is placed. They wait on temporary disk, and are read a piece at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ..._codec.fingerprints import fingerprints
from ..._columns.column import Column
from ..._columns.times import time_dtype, times_of
from ..._integers import arange
from ..._statistics.equal_rows import EqualRows, EqualSets
from ..._storage import Location
from ..._storage.mapped import ScratchFile
from ..._writer.splitting.classes import classes_of
from ..._writer.splitting.splitter import check_split_count
from .needs import Needs

_PIECE_ROWS = 1 << 18

#: The names of the keys. The first three are fingerprints, as are the keys of images.
IDENTITY, WHOLE_ROW, GROUP = "identity", "whole row", "group"
CLASS, SERIES, HASHED_PLACE = "class", "series", "hashed place"

#: Some names, and each row's position among them.
Named = tuple[list[str], np.ndarray]


def image_key(name: str) -> str:
    return f"image {name}"


def time_key(name: str) -> str:
    return f"time {name}"


@dataclass(frozen=True)
class PieceKeys:
    """The keys of some consecutive rows. A thread or a worker makes them without knowing of other rows."""

    #: Names of splits, and each row's position among them or UNDRAWN.
    places: Named
    numbers: dict[str, np.ndarray] = field(default_factory=dict)
    named: dict[str, Named] = field(default_factory=dict)


def keys_of_columns(places: Named, columns: dict[str, Column], needs: Needs, series: str | None) -> PieceKeys:
    """Return the keys that stored rows and new rows both have."""
    rows = len(places[1])
    keys = PieceKeys(places)
    for key, names in _fingerprinted(needs).items():
        keys.numbers[key] = fingerprints((columns[name] for name in names), rows)
    for feature in needs.times:
        keys.numbers[time_key(feature.name)] = times_of(columns[feature.name])
    if needs.times:
        keys.named[SERIES] = classes_of(columns[series] if series else None, rows)
    return keys


def columns_needed(needs: Needs, series: str | None) -> set[str]:
    names = {name for names in _fingerprinted(needs).values() for name in names}
    names.update(feature.name for feature in needs.times)
    if needs.times and series:
        names.add(series)
    return names


def _fingerprinted(needs: Needs) -> dict[str, tuple[str, ...]]:
    """Return the columns that make up each fingerprint."""
    wanted = {IDENTITY: needs.identity, WHOLE_ROW: needs.whole_row, GROUP: (needs.group,) if needs.group else ()}
    wanted |= {image_key(name): (name,) for name in needs.images}
    return {key: names for key, names in wanted.items() if names}


class RowKeys:
    """The keys of a dataset's existing rows, and then of the new ones. Only each row's place is in memory."""

    def __init__(self, folder: Location, needs: Needs, own_splits: list[str]) -> None:
        fields: list[tuple] = [(key, np.uint64, 2) for key in _fingerprinted(needs)]
        fields += [(time_key(feature.name), time_dtype(feature)) for feature in needs.times]
        self._dtype = np.dtype([*fields, (CLASS, np.uint32), (SERIES, np.uint32), (HASHED_PLACE, np.int8)])
        self._file = ScratchFile(folder)
        self._places = bytearray()
        self._numbers: dict[str, dict[str, int]] = {CLASS: {}, SERIES: {}}
        #: The splits that the places stand for, starting with those that the splitter fills.
        self.splits = list(own_splits)
        #: How many of the rows are the dataset's existing ones.
        self.existing_rows = 0

    def __len__(self) -> int:
        return len(self._places)

    def add(self, keys: PieceKeys) -> None:
        splits, places = keys.places
        self.splits += [split for split in splits if split not in self.splits]
        check_split_count(len(self.splits), None)
        positions = np.array([self.splits.index(split) for split in splits] or [0], np.int8)
        self._places += np.where(places < 0, places, positions[np.maximum(places, 0)]).astype(np.int8).tobytes()
        records = np.zeros(len(places), self._dtype)
        for key, values in keys.numbers.items():
            records[key] = values
        for key, (names, positions) in keys.named.items():
            known = self._numbers[key]
            records[key] = np.array([known.setdefault(name, len(known)) for name in names], np.uint32)[positions]
        self._file.append(records.view(np.uint8).data)

    def names(self, key: str) -> list[str]:
        """Return what each number of a class or a series stands for."""
        return list(self._numbers[key])

    @property
    def places(self) -> np.ndarray:
        """Each row's position among `splits`, or UNDRAWN or LEFT_OUT. Planning changes it in place."""
        return np.frombuffer(self._places, np.int8)

    def pieces(self, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the numbers and the keys of the rows that a mask chooses."""
        size_bytes = self._dtype.itemsize
        for start in range(0, len(self), _PIECE_ROWS):
            stop = min(start + _PIECE_ROWS, len(self))
            mask = chosen[start:stop]
            if not mask.any():
                continue
            records = np.frombuffer(self._file.view(start * size_bytes, (stop - start) * size_bytes), self._dtype)
            yield arange(start, stop)[mask], records if mask.all() else records[mask]

    def equal_sets(self, key: str, chosen: np.ndarray) -> Iterator[EqualSets]:
        """Return the sets of chosen rows that have one fingerprint."""
        equal_rows = EqualRows(len(self))
        for rows, records in self.pieces(chosen):
            equal_rows.add(rows, records[key])
        return equal_rows.sets()

    def close(self) -> None:
        self._file.close()
