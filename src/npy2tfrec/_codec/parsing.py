"""Extracts the lists that some keys hold from anyone's Examples. It knows nothing of features or shapes.

The C library (decode.c) works in two passes. The first copies the values of fixed size, and measures the others.
Python then allocates room for those, and the second pass copies them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import _native as native
from .._columns.buffers import offsets_of
from .._integers import arange, ceil_div, int64s
from .._memory import allocate
from .._native import address
from .._wording import quoted

# TensorFlow copies any array that does not start on a cache line.
_CACHE_LINE_BYTES = 64
_INT64_BYTES = 8
# To the library, this `fixed_bytes` means that the size varies.
_VARIES = -1
_EMPTY = np.zeros(0, np.int64)
_PROBLEMS = {
    native.MALFORMED: "is not an Example",
    native.WRONG_KIND: "has another kind of list for {key}",
    native.WRONG_COUNT: "has another number of values for {key}",
    native.ABSENT: "lacks the key {key}",
}


class BadRecord(ValueError):
    """A record that cannot be parsed. `row` is its position among the records that were given."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(f"a record {problem}")
        self.row = row
        self.problem = problem


class Key(NamedTuple):
    """A key to extract from each Example, and what it must hold."""

    name: str
    #: The kind of its lists, such as `INT64_LIST`.
    kind: int
    #: The size of each row's numbers, or of its one string. It is None if the size varies.
    fixed_bytes: int | None = None
    is_optional: bool = False
    #: How many bytes of each int64 are kept, such as 2 for a feature of int16.
    item_bytes: int = _INT64_BYTES
    #: Whether it is among the feature lists of a SequenceExample, which have a list for each step.
    is_feature_list: bool = False


@dataclass(frozen=True)
class Lists:
    """What one key holds in each row. For values of fixed size, `offsets`, `counts` and `steps` are empty."""

    #: The values' bytes. Where they have a fixed size, a row without any has zeros.
    data: np.ndarray
    #: Which rows have the key, or None for all.
    valid: np.ndarray | None
    #: Where each string starts in `data`, and where the last ends.
    offsets: np.ndarray
    #: The number of values in each list. There is a list for each row, or for each step of a feature list.
    counts: np.ndarray
    #: The number of steps in each row of a feature list.
    steps: np.ndarray


class Parser:
    """A parser of some keys from framed Examples. Its methods raise BadRecord, and any number of threads may use it."""

    def __init__(self, keys: Sequence[Key]) -> None:
        self.keys = keys
        names = [key.name.encode() for key in keys]
        self._name_data = np.frombuffer(b"".join(names) + b"\0", np.uint8)  # The key structs point into this.

        # The library writes to both kinds of struct, so each call works on copies of them.
        self._key_structs = np.zeros(len(keys), native.KEY)
        self._key_structs["name_bytes"] = [len(name) for name in names]
        self._key_structs["name"] = address(self._name_data) + offsets_of(self._key_structs["name_bytes"])[:-1]
        self._key_structs["is_feature_list"] = [key.is_feature_list for key in keys]
        self._outputs = np.zeros(len(keys), native.OUTPUT)
        self._outputs["kind"] = [key.kind for key in keys]
        self._outputs["item_bytes"] = [key.item_bytes for key in keys]
        self._outputs["fixed_bytes"] = [_VARIES if key.fixed_bytes is None else key.fixed_bytes for key in keys]

        self._fixed_row_bytes = int64s([key.fixed_bytes or 0 for key in keys])
        self._optional_keys = np.flatnonzero([key.is_optional for key in keys])
        self._varying_keys = np.flatnonzero([key.fixed_bytes is None for key in keys])

        self._slots = native.empty_slots(len(keys))
        table = native.key_table(self._key_structs, len(keys), self._slots)
        native.index_keys(address(table))

    def __reduce__(self) -> tuple[type, tuple[Sequence[Key]]]:
        return Parser, (self.keys,)  # Its addresses mean nothing to another process.

    def memory_bytes(self, rows: int) -> int:
        """Return how much memory the values of fixed size take."""
        return int(_lay_out(self._fixed_row_bytes * rows)[-1])

    def fixed_values(self, memory: np.ndarray, rows: int) -> list[np.ndarray]:
        """Return each key's part of `memory`, in the order of the keys. A key of varying size has an empty part."""
        sizes = self._fixed_row_bytes * rows
        return _split(memory, _lay_out(sizes)[:-1], sizes)

    def scatter(self, data: np.ndarray, starts: np.ndarray, places: np.ndarray, memory: np.ndarray, rows: int) -> None:
        """Copy the values of the record at `starts[i]` to the row `places[i]` of the `fixed_values` of `memory`.

        Every key must have a fixed size, and none may be optional.
        """
        assert not len(self._varying_keys)
        assert not len(self._optional_keys)
        assert len(memory) >= self.memory_bytes(rows)
        assert len(places) == len(starts)
        assert places.max(initial=0) < rows
        self._first_pass(data, starts, int64s(places), self._outputs_into(memory, rows))

    def parse(self, data: np.ndarray, starts: np.ndarray) -> list[Lists]:
        """Return what each key holds in the records at the offsets `starts`, in that order."""
        rows = len(starts)
        memory = allocate((self.memory_bytes(rows),))
        # `| 1` makes the length odd. Then the keys' arrays do not evict each other from the processor's cache.
        padded_rows = rows | 1
        has_key = allocate((len(self._optional_keys), padded_rows), bool)
        # The first pass notes where each entry of varying size starts and ends, for the second pass.
        entry_spans = allocate((len(self._varying_keys), padded_rows, 2), np.int64)

        outputs = self._outputs_into(memory, rows)
        outputs["valid"][self._optional_keys] = _subarray_addresses(has_key)
        outputs["entries"][self._varying_keys] = _subarray_addresses(entry_spans)
        self._first_pass(data, starts, None, outputs)

        masks = self._masks_of_incomplete_keys(has_key[:, :rows])
        varying_lists = self._second_pass(outputs, rows, masks)
        results = []
        for number, values in enumerate(self.fixed_values(memory, rows)):
            if number in varying_lists:
                results.append(varying_lists[number])
            else:
                results.append(Lists(values, masks.get(number), _EMPTY, _EMPTY, _EMPTY))
        return results

    def _outputs_into(self, memory: np.ndarray, rows: int) -> np.ndarray:
        """Return output structs that send the values of fixed size to `memory`."""
        outputs = self._outputs.copy()
        outputs["values"] = address(memory) + _lay_out(self._fixed_row_bytes * rows)[:-1]
        return outputs

    def _masks_of_incomplete_keys(self, has_key: np.ndarray) -> dict[int, np.ndarray]:
        """Return which rows have the key, by the number of each optional key that some row lacks."""
        incomplete = np.flatnonzero(~has_key.all(axis=1))
        return {int(self._optional_keys[position]): has_key[position] for position in incomplete}

    def _first_pass(self, data: np.ndarray, starts: np.ndarray, places: np.ndarray | None, outputs: np.ndarray) -> None:
        """Copy the values of fixed size, and leave the total sizes of the others in `outputs`."""
        starts = int64s(starts)
        key_structs = self._key_structs.copy()
        table = native.key_table(key_structs, len(key_structs), self._slots)
        status = native.decode_records(
            address(data), len(data), address(starts), address(places), len(starts), address(table), address(outputs)
        )
        if status:
            key_number = int(table["key"][0])
            key_name = quoted(self.keys[key_number].name) if key_number >= 0 else ""
            raise BadRecord(int(table["row"][0]), _PROBLEMS[status].format(key=key_name))

    def _second_pass(self, outputs: np.ndarray, rows: int, masks: dict[int, np.ndarray]) -> dict[int, Lists]:
        """Copy the values of varying size. Return them by the number of their key."""
        varying = self._varying_keys
        if not len(varying):
            return {}

        # Each key needs four arrays: its data, offsets, counts and steps. One allocation holds those of all keys.
        totals = outputs[varying]
        string_counts = np.where(totals["kind"] == native.BYTES_LIST, totals["total_count"], 0)
        data_bytes = totals["total_bytes"]
        offsets_bytes = _INT64_BYTES * (string_counts + 1)
        counts_bytes = _INT64_BYTES * totals["total_lists"]
        steps_bytes = np.where(self._key_structs["is_feature_list"][varying], _INT64_BYTES * rows, 0)
        sizes = np.stack([data_bytes, offsets_bytes, counts_bytes, steps_bytes], axis=1)
        layout = _lay_out(sizes.ravel())
        memory = allocate((int(layout[-1]),))
        data_starts, offsets_starts, counts_starts, steps_starts = layout[:-1].reshape(sizes.shape).T

        # The library writes where each string ends. With a 0 before them, those are the offsets.
        memory.view(np.int64)[offsets_starts // _INT64_BYTES] = 0
        base = address(memory)
        outputs["values"][varying] = base + data_starts
        outputs["ends"][varying] = base + offsets_starts + _INT64_BYTES
        outputs["counts"][varying] = base + counts_starts
        outputs["steps"][varying] = base + steps_starts
        table = native.key_table(self._key_structs, len(self._key_structs), self._slots)
        native.copy_lists(rows, address(table), address(outputs))

        data = _split(memory, data_starts, data_bytes)
        offsets = _split(memory, offsets_starts, offsets_bytes)
        counts = _split(memory, counts_starts, counts_bytes)
        steps = _split(memory, steps_starts, steps_bytes)
        return {
            number: Lists(
                data=data[position],
                valid=masks.get(number),
                offsets=offsets[position].view(np.int64),
                counts=counts[position].view(np.int64),
                steps=steps[position].view(np.int64),
            )
            for position, number in enumerate(varying.tolist())
        }


def _lay_out(sizes: np.ndarray) -> np.ndarray:
    """Return where arrays of these sizes in bytes start in one allocation, and then the size of the allocation."""
    # Arrays that lie an odd number of cache lines apart do not evict each other from the processor's cache.
    lines = ceil_div(sizes, _CACHE_LINE_BYTES) | 1
    return offsets_of(lines) * _CACHE_LINE_BYTES


def _split(memory: np.ndarray, starts: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    return [memory[start : start + size] for start, size in zip(starts.tolist(), sizes.tolist(), strict=True)]


def _subarray_addresses(array: np.ndarray) -> np.ndarray:
    """Return the addresses of `array[0]`, `array[1]` and so on."""
    return address(array) + arange(len(array)) * array.strides[0]
