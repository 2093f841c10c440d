"""Notes on classes and categories that will not reach a model as the user expects."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._errors import listed, option, quoted
from .._format.manifest import Manifest, are_classes
from .._format.schema import Feature
from .._integers import int64s

# What load(shuffle=True) mixes at a time, with the default memory_mb.
_SHUFFLE_BUFFER_BYTES = 32 << 20
# With fewer blocks of a class in each buffer, its share of the batches swings by over a third.
_STEADY_BLOCKS_PER_BUFFER = 8
_CLUSTERED_BELOW = 0.25


def unknown_values(manifest: Manifest, split: str, added: dict[str, dict[str, Any]]) -> Iterator[str]:
    """`added` has the statistics of the rows that this run wrote to the split."""
    for name, fixed in manifest.training.items():
        feature, facts = manifest.feature(name), added[name]
        if "vocabulary" not in fixed or fixed.get("near_unique") or name in manifest.ids or not facts.get("measured"):
            continue
        known, counts = set(fixed["vocabulary"]), facts.get("counts")
        unknown = [(value, count) for value, count in counts or () if value not in known]
        values = listed(value for value, _ in sorted(unknown, key=lambda pair: -pair[1]))
        if name in manifest.labels:
            trained = manifest.splits.get("train", manifest.splits[split]).statistics[name].get("counts", ())
            if unknown and (are_classes(feature, trained) or len(known) + len(unknown) <= 20):
                effect = (
                    "have no class id, so encode= refuses the split" if feature.is_category else "are new to a model"
                )
                how = "with some of each in train" if feature.shape else f"with {option('stratify')}"
                yield (
                    f"The label {quoted(name)} has new classes in {split}, which the first rows of train lack: "
                    f"{values}. They {effect}. Check their spelling, "
                    f"or convert all the rows at once {how}."
                )
        elif counts is None or 2 * sum(count for _, count in unknown) > sum(count for _, count in counts):
            examples = f", such as {values}," if unknown else ""
            yield (
                f"Most values of {quoted(name)} in {split}{examples} are not among those of train "
                f"({listed(fixed['vocabulary'], 4)}), so encode=True takes them all for one unknown value."
            )


def clustered_classes(manifest: Manifest, label: Feature, added: dict[str, Any]) -> Iterator[str]:
    """`added` has the counts of the rows that this run wrote to train, and of the blocks that each class is in."""
    train = manifest.splits["train"]
    runs = int64s([run for shard in train.shards for run in shard.blocks])
    buffers, blocks = runs[:, 2].sum() / _SHUFFLE_BUFFER_BYTES, np.ceil(runs[:, 0] / runs[:, 1]).sum()
    counts = train.statistics[label.name].get("counts", ())
    if buffers <= 1 or "blocks" not in added or not are_classes(label, counts):
        return

    def if_mixed(rows: int) -> float:
        """The blocks that so many rows would be in, if they lay at random."""
        return blocks * (1 - (1 - rows / train.rows) ** (train.rows / blocks))

    new_rows, new_blocks = (dict(map(tuple, added.get(key, ()))) for key in ("counts", "blocks"))
    clustered = [
        value
        for value, rows in counts
        if value in new_blocks
        and new_blocks[value] + if_mixed(rows - new_rows.get(value, 0))
        < min(_STEADY_BLOCKS_PER_BUFFER * buffers, _CLUSTERED_BELOW * if_mixed(rows))
    ]
    if clustered:
        yield (
            f"The rows of {quoted(label.name)} with the class {listed(clustered)} lie together, so load(shuffle=True), "
            'which draws blocks of neighbouring rows, gives them in bursts. To spread them, load with shuffle="rows", '
            "or convert all the rows "
            f"with {option('shuffle', True)}."
        )
