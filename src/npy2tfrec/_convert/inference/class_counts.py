"""How many rows of each class each chunk has. Classes times chunks can outgrow memory, so they go to the journal."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ..._writer.journal import Journal

_COUNTS_PER_NOTE = 100_000


def save_class_counts(journal: Journal, chunks: Iterable[dict[str, int]]) -> dict[str, int]:
    """Returns the rows of each class in all chunks."""
    totals, waiting, size, notes = Counter[str](), [], 0, 0
    for counts in chunks:
        totals.update(counts)
        waiting.append(counts)
        if (size := size + len(counts) + 1) >= _COUNTS_PER_NOTE:
            journal.write(f"classes-{notes}", {"chunks": waiting, "is_last": False}, durable=True)
            waiting, size, notes = [], 0, notes + 1
    journal.write(f"classes-{notes}", {"chunks": waiting, "is_last": True}, durable=True)
    return dict(totals)


def rows_before_each_chunk(journal: Journal) -> Iterator[dict[str, int]]:
    """For each chunk in turn: how many rows of each of its classes came before it."""
    seen, number, is_last = Counter[str](), 0, False
    while not is_last and (note := journal.read(f"classes-{number}")):
        for counts in note["chunks"]:
            yield {name: seen[name] for name in counts}
            seen.update(counts)
        number, is_last = number + 1, note["is_last"]
