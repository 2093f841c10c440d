"""The lists that some keys hold in many Examples, whoever wrote them. It knows nothing of features or shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _native as native
from .._columns.buffers import allocate, offsets_of
from .._errors import quoted
from .._integers import arange, int64s
from .._native import address

_LINE_BYTES = 64  # The size of a cache line. TensorFlow copies an array that starts anywhere else.
_FAULTS = {
    native.MALFORMED: "is not an Example",
    native.WRONG_KIND: "has another kind of list for {}",
    native.WRONG_COUNT: "has another number of values for {}",
    native.ABSENT: "lacks the key {}",
}


class BadRecord(ValueError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"a record {problem}")
        self.row, self.problem = row, problem


class Key(NamedTuple):
    name: str
    kind: int
    #: The size of each row's numbers, or of its one string. None if it varies.
    fixed_bytes: int | None = None
    is_optional: bool = False
    #: The size that an int64 is cut to.
    item_bytes: int = 8
    is_feature_list: bool = False


@dataclass(frozen=True)
class Lists:
    """What one key holds in each row."""

    #: The values' bytes. Where they have a fixed size, a row without any has zeros.
    data: np.ndarray
    #: Which rows have the key, or None for all.
    valid: np.ndarray | None
    #: Where each string starts in `data`, and where the last ends.
    offsets: np.ndarray
    #: The values in each list: one list for each row, or for each step of a feature list.
    counts: np.ndarray
    #: The steps in each row of a feature list.
    steps: np.ndarray


_NONE = np.zeros(0, np.int64)


def _places(sizes: np.ndarray) -> np.ndarray:
    """Where arrays go in one allocation. An odd number of lines apart, they do not evict each other from the cache."""
    return offsets_of(-(-sizes // _LINE_BYTES) | 1) * _LINE_BYTES


class Parser:
    """Raises BadRecord. Any number of threads may use one."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.keys, names = keys, [key.name.encode() for key in keys]
        self._names = np.frombuffer(b"".join(names) + b"\0", np.uint8)
        self._keys, self._outputs = np.zeros(len(keys), native.KEY), np.zeros(len(keys), native.OUTPUT)
        self._keys["name_bytes"] = list(map(len, names))
        self._keys["name"] = address(self._names) + offsets_of(self._keys["name_bytes"])[:-1]
        self._keys["is_feature_list"] = [key.is_feature_list for key in keys]
        self._outputs["kind"], self._outputs["item_bytes"] = [k.kind for k in keys], [k.item_bytes for k in keys]
        self._outputs["fixed_bytes"] = [-1 if key.fixed_bytes is None else key.fixed_bytes for key in keys]
        self._row_bytes = np.maximum(0, self._outputs["fixed_bytes"])
        self._optional = np.flatnonzero([key.is_optional for key in keys])
        self._varying = np.flatnonzero(self._outputs["fixed_bytes"] < 0)
        self._slots = native.empty_slots(len(keys))
        table = native.key_table(self._keys, len(keys), self._slots)
        native.index_keys(address(table))

    def __reduce__(self) -> tuple[type, tuple[Sequence[Key]]]:
        return Parser, (self.keys,)  # Its addresses mean nothing to another process.

    def memory_bytes(self, rows: int) -> int:
        """What the values of fixed size take."""
        return int(_places(self._row_bytes * rows)[-1])

    def fixed_values(self, memory: np.ndarray, rows: int) -> list[np.ndarray]:
        sizes = self._row_bytes * rows
        return [memory[at : at + size] for at, size in zip(_places(sizes).tolist(), sizes.tolist(), strict=False)]

    def _first_pass(self, data: np.ndarray, starts: np.ndarray, places: np.ndarray | None, outputs: np.ndarray) -> None:
        keys = self._keys.copy()
        starts, places = int64s(starts), None if places is None else int64s(places)
        table = native.key_table(keys, len(keys), self._slots)
        status = native.decode_records(
            address(data), len(data), address(starts), address(places), len(starts), address(table), address(outputs)
        )
        if status:
            row, number = int(table["row"][0]), int(table["key"][0])
            raise BadRecord(row, _FAULTS[status].format(quoted(self.keys[number].name) if number >= 0 else ""))

    def scatter(self, data: np.ndarray, starts: np.ndarray, places: np.ndarray, memory: np.ndarray, rows: int) -> None:
        """Copy each record's values to its place among the `fixed_values` of `memory`. All keys must have those."""
        assert not len(self._varying) and not len(self._optional) and len(memory) >= self.memory_bytes(rows)
        assert len(places) == len(starts) and places.max(initial=0) < rows
        outputs = self._outputs.copy()
        outputs["values"] = address(memory) + _places(self._row_bytes * rows)[:-1]
        self._first_pass(data, starts, places, outputs)

    def parse(self, data: np.ndarray, starts: np.ndarray) -> list[Lists]:
        """The records at `starts`, in that order."""
        rows, outputs = len(starts), self._outputs.copy()
        memory, flags = allocate((self.memory_bytes(rows),)), allocate((len(self._optional), rows | 1), bool)
        entries = allocate((len(self._varying), rows | 1, 2), np.int64)
        outputs["values"] = address(memory) + _places(self._row_bytes * rows)[:-1]
        outputs["valid"][self._optional] = address(flags) + arange(len(flags)) * flags.strides[0]
        outputs["entries"][self._varying] = address(entries) + arange(len(entries)) * entries.strides[0]
        self._first_pass(data, starts, None, outputs)
        flags = flags[:, :rows]
        valid = {int(self._optional[at]): flags[at] for at in np.flatnonzero(~flags.all(axis=1))}
        varying = self._second_pass(outputs, rows) if len(self._varying) else {}
        return [
            Lists(varying[n][0], valid.get(n), *varying[n][1:])
            if n in varying
            else Lists(values, valid.get(n), _NONE, _NONE, _NONE)
            for n, values in enumerate(self.fixed_values(memory, rows))
        ]

    def _second_pass(self, outputs: np.ndarray, rows: int) -> dict[int, tuple[np.ndarray, ...]]:
        own = outputs[self._varying]
        strings = np.where(own["kind"] == native.BYTES_LIST, own["total_count"], 0)
        steps = self._keys["is_feature_list"][self._varying] * rows
        sizes = np.stack([own["total_bytes"], 8 * (strings + 1), 8 * own["total_lists"], 8 * steps], axis=1).ravel()
        places = _places(sizes)
        memory = allocate((int(places[-1]),))
        memory.view(np.int64)[places[1:-1:4] // 8] = 0
        for at, (member, shift) in enumerate((("values", 0), ("ends", 8), ("counts", 0), ("steps", 0))):
            outputs[member][self._varying] = address(memory) + places[at:-1:4] + shift
        table = native.key_table(self._keys, len(self._keys), self._slots)
        native.copy_lists(rows, address(table), address(outputs))
        arrays = [memory[at : at + size] for at, size in zip(places.tolist(), sizes.tolist(), strict=False)]
        return {
            number: (arrays[4 * at], *(array.view(np.int64) for array in arrays[4 * at + 1 : 4 * at + 4]))
            for at, number in enumerate(self._varying.tolist())
        }
