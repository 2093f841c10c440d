"""What `inspect --duplicates` prints.

Each pair is two splits, with the rows of `split` whose inputs are `also_in` the other. A split is also paired with
itself, for the rows that repeat within it.
"""

from typing import Any

from ..._format.manifest import Manifest
from ..._integers import int64s
from ..._loader.duplicates import Duplicates, compared_features
from ..._store.shards.store import ShardStore
from ..._wording import listed
from ..terminal import say, say_table
from ..text.names import short_name
from ..text.values import cell_text

_PAIRS_WITH_EXAMPLES = 3
_SHOWN_FEATURES = 4


def duplicates_json(pairs: list[Duplicates]) -> list[dict[str, Any]]:
    return [_pair_json(pair) for pair in pairs]


def _pair_json(pair: Duplicates) -> dict[str, Any]:
    examples = [
        {"row": example.row, "same_as": example.original, "labels_differ": example.labels_differ}
        for example in pair.examples
    ]
    return {
        "split": pair.split,
        "also_in": pair.also_in,
        "rows": pair.rows,
        "different_labels": pair.different_labels,
        "examples": examples,
    }


def say_duplicates(manifest: Manifest, pairs: list[Duplicates]) -> None:
    """Print how many rows each pair of splits has in common, and a few of those rows."""
    compared = listed(compared_features(manifest), _SHOWN_FEATURES)
    overlapping = [pair for pair in pairs if pair.rows]
    say()
    if not overlapping:
        say(f"No duplicates: no two rows have the same {compared}.")
        return
    # Copies between two splits come first, since those are leaks.
    overlapping.sort(key=lambda pair: pair.split == pair.also_in)
    say(f"Duplicates, as rows with the same {compared}:")
    lines = [_pair_line(manifest, pair) for pair in overlapping]
    say_table(["split", "also in", "rows", "share", "labels differ"], lines, right=["rows", "share"])
    say()
    _say_examples(manifest, overlapping[:_PAIRS_WITH_EXAMPLES])
    say("To keep one of each, convert the dataset again with --drop-duplicates.")


def _pair_line(manifest: Manifest, pair: Duplicates) -> list[str]:
    also_in = f"earlier in {pair.split}" if pair.split == pair.also_in else pair.also_in
    share = pair.rows / manifest.splits[pair.split].rows
    different_labels = f"{pair.different_labels:,}" if manifest.labels else ""
    return [pair.split, also_in, f"{pair.rows:,}", f"{share:.1%}", different_labels]


def _say_examples(manifest: Manifest, pairs: list[Duplicates]) -> None:
    """Print a few duplicates, each above the row that it is a copy of."""
    names = [*manifest.ids[:1], *manifest.labels[:1], *compared_features(manifest)]
    names = list(dict.fromkeys(names))[:_SHOWN_FEATURES]

    def read_cells(split: str, row: int) -> list[str]:
        columns = ShardStore(manifest, split).reader(names).read(int64s([row]))
        return [cell_text(manifest.feature(name), columns[name]) for name in names]

    lines = []
    for pair in pairs:
        for row, original, _ in pair.examples:
            lines.append([f"{pair.split}[{row}]", *read_cells(pair.split, row)])
            lines.append([f"= {pair.also_in}[{original}]", *read_cells(pair.also_in, original)])
    headings = [short_name(name) for name in names]
    say_table(["example", *headings], lines, folded=headings)
