"""What `convert` prints when it is done."""

import json
from collections.abc import Iterable
from typing import Any

from .._errors import counted, quoted, sized
from .._format.manifest import Manifest
from .._format.schema import Feature
from .advice import size_advice
from .terminal import say
from .values import number_text, shape_text

_SHOWN = 8


def _some(items: Iterable[str], separator: str = ", ") -> str:
    items = list(items)
    return separator.join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else "")


def say_wrapped(heading: str, text: str) -> None:
    import shutil
    import textwrap

    width = max(40, shutil.get_terminal_size().columns - 1)
    lines = textwrap.wrap(text, width - 12, break_on_hyphens=False, replace_whitespace=False, expand_tabs=False)
    for number, line in enumerate(lines):
        say(f"  {heading if number == 0 else '':<10}{line}")


def say_detected(sources: list[dict[str, Any]], err: bool = False) -> None:
    for facts in sources:
        if facts.get("format") == "csv":
            details = [
                f"delimiter {quoted(facts['delimiter'])}",
                "a header" if facts["header"] else "no header",
                facts["encoding"],
                *[f"{counted(facts['skip_rows'], 'line')} skipped"] * bool(facts["skip_rows"]),
                *["decimal comma"] * (facts["decimal"] == ","),
                *["quotes as text"] * (not facts["quoting"]),
            ]
            say(f"Detected in {facts['path']}: {', '.join(details)}.", err=err)


def type_text(feature: Feature) -> str:
    return f"{feature.type_name} {shape_text(feature)}".strip() + (
        f", one-hot of {feature.classes:,}" if feature.classes else ""
    )


def class_counts(manifest: Manifest, label: str, split: str) -> list[tuple[str, int]]:
    """A label's commonest classes first. Empty if its values are too many to be classes."""
    counts = manifest.splits[split].statistics.get(label, {}).get("counts", ())
    if not manifest.feature(label).is_text and len(counts) > max(20, sum(count for _, count in counts) // 10):
        return []
    return [(number_text(value), count) for value, count in sorted(counts, key=lambda pair: -pair[1])]


def load_line(manifest: Manifest) -> str:
    split = "train" if "train" in manifest.splits else next(iter(manifest.splits))
    inputs = [feature for feature in manifest.features if feature.name in set(manifest.inputs)]
    arguments = [json.dumps(str(manifest._folder), ensure_ascii=False)]
    arguments += [json.dumps(split)] * (split != "train" and len(manifest.splits) > 1)
    arguments += ["batch_size=32", *["shuffle=True"] * (split == "train"), *["label=False"] * (not inputs)]
    is_table = all(len(f.shape) <= 1 and not f.ragged_rank for f in inputs)
    wants_encoding = len(inputs) > 1 or any(manifest.feature(name).is_text for name in manifest.labels)
    encodable = all(
        not f.is_text or ("vocabulary" in (c := manifest.training.get(f.name, {})) and not c.get("near_unique"))
        for f in inputs
    )
    if (
        inputs
        and manifest.training
        and is_table
        and wants_encoding
        and encodable
        and not any("complex" in f.dtype or (f.is_text and f.shape) for f in inputs)
    ):
        arguments.append("encode=True")
    elif manifest.training and any(feature.gaps and not feature.is_text for feature in inputs):
        arguments.append('missing="mean"')
    return f"npy2tfrec.load({', '.join(arguments)})"


def say_summary(manifest: Manifest) -> None:
    splits = manifest.splits
    rows, shards = (sum(split.rows for split in splits.values()), sum(len(split.shards) for split in splits.values()))
    size = sized(sum(split.bytes for split in splits.values()))
    say(f"{manifest._folder}: {counted(rows, 'row')} in {counted(shards, 'shard')}, {size}")
    say_wrapped("splits", _some(f"{name} {split.rows:,}" for name, split in splits.items()))
    by_name = {feature.name: feature for feature in manifest.features}
    for heading, names in (("features", manifest.inputs), ("label", manifest.labels), ("id", manifest.ids)):
        say_wrapped(heading, _some(f"{name} ({type_text(by_name[name])})" for name in names))
    missing = {
        name: sum(split.statistics.get(name, {}).get("missing", 0) for split in splits.values()) for name in by_name
    }
    if any(missing.values()):
        say_wrapped(
            "missing",
            f"{counted(sum(missing.values()), 'cell')}: {_some(f'{n} {c:,}' for n, c in missing.items() if c)}",
        )
    for label in manifest.labels:
        for split in splits:
            if counts := class_counts(manifest, label, split):
                where = " of ".join([label] * (len(manifest.labels) > 1) + [split] * (len(splits) > 1))
                say_wrapped(
                    "classes", f"{where}{': ' * bool(where)}{_some(f'{value}: {count:,}' for value, count in counts)}"
                )
    if advice := size_advice(manifest):
        say_wrapped("smaller", advice)
    say(f"Load it with: {load_line(manifest)}")
