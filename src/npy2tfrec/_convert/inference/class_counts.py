"""How many rows of each class each chunk has. A class is a value of the column to stratify by, or a series.

A count for every class in every chunk can outgrow memory, so the counts go to the run's journal, on disk.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from ..._writer.journal import Journal

_COUNTS_PER_ENTRY = 100_000

#: A number of rows for the name of each class.
ClassCounts = dict[str, int]


def save_class_counts(journal: Journal, chunks: Iterable[ClassCounts]) -> ClassCounts:
    """Write the counts of each chunk to the journal, and return their totals."""
    totals = Counter[str]()
    entry_number = 0
    unsaved = []
    unsaved_size = 0
    for counts in chunks:
        totals.update(counts)
        unsaved.append(counts)
        unsaved_size += len(counts) + 1  # A chunk without rows takes room too.
        if unsaved_size >= _COUNTS_PER_ENTRY:
            _write_entry(journal, entry_number, unsaved, is_last=False)
            entry_number += 1
            unsaved = []
            unsaved_size = 0
    _write_entry(journal, entry_number, unsaved, is_last=True)
    return dict(totals)


def rows_before_each_chunk(journal: Journal) -> Iterator[ClassCounts]:
    """Yield, for each chunk in turn, how many rows of each of its classes came before it."""
    rows_so_far = Counter[str]()
    for counts in _saved_counts(journal):
        yield {name: rows_so_far[name] for name in counts}
        rows_so_far.update(counts)


def _entry_name(number: int) -> str:
    return f"classes-{number}"


def _write_entry(journal: Journal, number: int, chunks: list[ClassCounts], *, is_last: bool) -> None:
    journal.write(_entry_name(number), {"chunks": chunks, "is_last": is_last}, durable=True)


def _saved_counts(journal: Journal) -> Iterator[ClassCounts]:
    """Yield the counts of each chunk. Entries after the one that is marked last are left from an earlier count."""
    for number in count():
        entry = journal.read(_entry_name(number))
        if not entry:
            return
        yield from entry["chunks"]
        if entry["is_last"]:
            return
