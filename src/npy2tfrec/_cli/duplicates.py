"""What `inspect --duplicates` prints."""

from typing import Any

from .._errors import listed
from .._format.manifest import Manifest
from .._integers import int64s
from .._loader.duplicates import Duplicates, compared_features
from .._store.shards.store import ShardStore
from .terminal import say, say_table
from .text.names import short_name
from .text.values import cell_text

_PAIRS_WITH_EXAMPLES = 3
_SHOWN_FEATURES = 4


def duplicates_json(counts: list[Duplicates]) -> list[dict[str, Any]]:
    example_keys = ("row", "same_as", "labels_differ")
    return [
        vars(pair) | {"examples": [dict(zip(example_keys, example, strict=True)) for example in pair.examples]}
        for pair in counts
    ]


def say_duplicates(manifest: Manifest, counts: list[Duplicates]) -> None:
    compared = listed(compared_features(manifest), _SHOWN_FEATURES)
    found = [pair for pair in counts if pair.rows]
    say()
    if not found:
        say(f"No duplicates: no two rows have the same {compared}.")
        return
    # Copies between two splits come first, since those are leaks.
    found.sort(key=lambda pair: pair.split == pair.also_in)
    say(f"Duplicates, as rows with the same {compared}:")
    lines = [
        (
            pair.split,
            f"earlier in {pair.split}" if pair.split == pair.also_in else pair.also_in,
            f"{pair.rows:,}",
            f"{pair.rows / manifest.splits[pair.split].rows:.1%}",
            f"{pair.different_labels:,}" if manifest.labels else "",
        )
        for pair in found
    ]
    say_table(["split", "also in", "rows", "share", "labels differ"], lines, right=["rows", "share"])
    say()
    _say_examples(manifest, found[:_PAIRS_WITH_EXAMPLES])
    say("To keep one of each, convert the dataset again with --drop-duplicates.")


def _say_examples(manifest: Manifest, pairs: list[Duplicates]) -> None:
    names = [*manifest.ids[:1], *manifest.labels[:1], *compared_features(manifest)]
    names = list(dict.fromkeys(names))[:_SHOWN_FEATURES]

    def line(split: str, row: int, prefix: str) -> list[str]:
        columns = ShardStore(manifest, split).reader(names).read(int64s([row]))
        return [f"{prefix}{split}[{row}]", *(cell_text(manifest.feature(name), columns[name]) for name in names)]

    lines = []
    for pair in pairs:
        for row, original, _ in pair.examples:
            lines += [line(pair.split, row, ""), line(pair.also_in, original, "= ")]
    header = ["example", *(short_name(name) for name in names)]
    say_table(header, lines, folded=[heading for heading in header[1:] if " " not in heading])
