"""The tables of each split's shards, and of its classes."""

from ..._format.manifest import Manifest, Shard, Split
from ..._format.profile.data_profile import DataProfile
from ..._wording import counted, sized
from ..terminal import say, say_table
from ..text.names import short_name
from ..text.splits import classes_by_split, classes_in_any_split, rule_text

_SHOWN_SHARDS = 6
_SHOWN_CLASSES = 10
_SPLITS_WITH_CLASSES = 5


def say_splits(manifest: Manifest) -> None:
    """Print the splits with their shards, and how the rows were divided among them."""
    lines = [line for name, split in manifest.splits.items() for line in _split_lines(name, split)]
    say()
    say_table(["split", "rows", "size", "shards"], lines, right=["rows", "size"], folded=["split", "shards"])
    rule = rule_text(manifest)
    if rule:
        say(f"Split {rule}.")


def _split_lines(name: str, split: Split) -> list[list[str]]:
    """Return a line with a split's totals, and one for each shard. Of many shards, only the ends are listed."""
    if len(split.shards) == 1:
        return [_shard_line(split.shards[0], heading=name)]
    totals = [name, f"{split.rows:,}", sized(split.bytes), counted(len(split.shards), "shard")]
    shard_lines = [_shard_line(shard) for shard in split.shards]
    if len(shard_lines) > _SHOWN_SHARDS:
        shard_lines[2:-1] = [["", "", "", "..."]]  # The first two and the last are kept.
    return [totals, *shard_lines]


def _shard_line(shard: Shard, heading: str = "") -> list[str]:
    return [heading, f"{shard.rows:,}", sized(shard.bytes), shard.path]


def say_classes(profile: DataProfile, label: str) -> None:
    """Print how often each class of a label occurs in each split, or nothing if its values are not classes."""
    counts_by_split = classes_by_split(profile.feature(label), profile.splits, _SPLITS_WITH_CLASSES)
    classes = classes_in_any_split(counts_by_split)
    if not classes:
        return
    lines = []
    for name in classes[:_SHOWN_CLASSES]:
        cells = [f"{counts.get(name, 0):,}" for counts in counts_by_split.values()]
        lines.append([short_name(name), *cells])
    heading = "class" if len(profile.labels) == 1 else short_name(label)
    splits = list(counts_by_split)
    say()
    say_table([heading, *splits], lines, right=splits)
    if len(classes) > _SHOWN_CLASSES:
        say(f"... and {len(classes) - _SHOWN_CLASSES:,} more classes.")
