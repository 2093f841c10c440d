"""`inspect` on a dataset."""

import shutil
import sys
from collections.abc import Sequence
from typing import Any

from .._errors import Npy2TfrecError, counted, quoted, sized
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._format.validation import read_manifest
from .._reading.sample import first_rows, random_rows
from .advice import overall, training_warnings
from .distributions import distribution, needs_sample, sparkline
from .summary import class_counts, load_line, say_wrapped, type_text
from .terminal import say, say_json, say_table
from .values import number_text, rows_json, say_rows

_SHOWN_FEATURES = 40
_SHOWN_SHARDS = 6
_SHOWN_CLASSES = 10
_BINS = 8


def shown_features(features: Sequence[Feature], always: Sequence[str], limit: int = _SHOWN_FEATURES) -> list[Feature]:
    """Of a wide table, the first features and those with a role."""
    if len(features) <= limit:
        return list(features)
    return [feature for number, feature in enumerate(features) if number < limit // 2 or feature.name in always[:limit]]


def role_of(name: str, labels: Sequence[str], ids: Sequence[str]) -> str:
    return f"{name} (label)" if name in labels else f"{name} (id)" if name in ids else name


def memory_json(whole_bytes: int, batch_bytes: int, batch_size: int) -> dict[str, int]:
    return {"batch_size": batch_size, "batch_bytes": batch_bytes, "whole_bytes": whole_bytes}


def say_memory(what: str, memory: dict[str, int]) -> None:
    say()
    whole, batch = sized(memory["whole_bytes"]), sized(memory["batch_bytes"])
    say(f"As tensors, {what} takes {whole}; a batch of {memory['batch_size']:,} takes {batch}.")
    say("Passing arrays to fit() copies the whole to the device; load() sends batches.")
    say("The model's own memory (weights, activations, optimizer) comes on top.")


def describe_dataset(
    path: str, split: str | None, head: int, batch_size: int | None, plot: str | None, as_json: bool
) -> None:
    manifest = read_manifest(path)
    split = manifest._split_name(split or ("train" if "train" in manifest.splits else next(iter(manifest.splits))))
    head = min(head, manifest.splits[split].rows)
    rows = first_rows(manifest, split, head) if head else {}
    warnings = training_warnings(manifest, split)
    memory = batch_size and memory_json(
        manifest.memory_bytes(None, split), manifest.memory_bytes(batch_size, split), batch_size
    )
    if plot:
        from .plot import draw

        draw(manifest, split, plot)
    if as_json:
        extra = {"head": rows_json(manifest.features, rows, head) if head else None, "memory": memory}
        say_json(
            {"path": manifest.path, **manifest.to_json(), "warnings": warnings} | {k: v for k, v in extra.items() if v}
        )
        return
    say(f"{manifest._folder}: {counted(len(manifest.features), 'feature')}, format {manifest.format_version}")
    _say_splits(manifest)
    _say_features(manifest, split, warnings)
    for label in manifest.labels:
        _say_classes(manifest, label)
    if head:
        say()
        say_rows(manifest.features, rows, head)
    if memory:
        say_memory(f"all of {split}", memory)
    if warnings:
        say()
    for warning in warnings:
        say_wrapped("Warning:", warning)
    say()
    say(f"Load it with: {load_line(manifest)}")
    if plot:
        say(f"Drew {plot}.")


def _say_splits(manifest: Manifest) -> None:
    lines: list[tuple[Any, ...]] = []
    for name, split in manifest.splits.items():
        lines.append((name, f"{split.rows:,}", sized(split.bytes), counted(len(split.shards), "shard")))
        many = len(split.shards) > _SHOWN_SHARDS
        lines += [("", f"{s.rows:,}", sized(s.bytes), s.path) for s in split.shards[: 2 if many else None]]
        if many:
            lines += [
                ("", "", "", "..."),
                ("", f"{split.shards[-1].rows:,}", sized(split.shards[-1].bytes), split.shards[-1].path),
            ]
    say()
    say_table(["split", "rows", "size", "shards"], lines, right="rows size", folded="shards")


def _say_features(manifest: Manifest, split: str, warnings: list[str]) -> None:
    features, statistics = (
        shown_features(manifest.features, manifest.labels + manifest.ids),
        manifest.splits[split].statistics,
    )
    sampled = [feature.name for feature in features if needs_sample(manifest, split, feature) and not feature.is_text]
    try:
        sample = random_rows(manifest, split, sampled) if sampled else {}
    except Npy2TfrecError as error:
        sample = {}
        warnings.append(error.problem)
    levels = " ▁▂▃▄▅▆▇█" if "utf" in (sys.stdout.encoding or "").lower() else " .:-=+*#"
    numbers, texts = [], []
    for feature in features:
        facts = statistics.get(feature.name, {})
        start = [
            role_of(feature.name, manifest.labels, manifest.ids),
            type_text(feature),
            f"{facts.get('missing', 0):,}",
        ]
        bars = sparkline(distribution(feature, facts, sample.get(feature.name), _BINS), levels)
        if feature.is_text:
            counts = facts.get("counts")
            distinct = (
                f"{len(counts):,}"
                if counts is not None
                else "many"
                if facts.get("measured") and feature.dtype == "string"
                else ""
            )
            texts.append(
                [*start, distinct, quoted(max(counts, key=lambda pair: pair[1])[0], 18) if counts else "", bars]
            )
        else:
            values = overall(facts)
            keys = ("min", "max") if feature.time else ("min", "max", "mean", "std")
            numbers.append(
                [
                    *start,
                    *(number_text(values.get(k), feature) if k in keys else "" for k in ("min", "max", "mean", "std")),
                    bars,
                ]
            )
    for header, lines in ((["min", "max", "mean", "std"], numbers), (["distinct", "commonest"], texts)):
        if lines:
            say()
            _say_fitted(["feature", "type", "missing", *header, "values"], lines)
    if len(features) < len(manifest.features):
        say(f"... and {len(manifest.features) - len(features):,} more features; --json has them all.")
    if len(manifest.splits) > 1:
        say(f"Statistics are of {split}; --split chooses another.")


def _say_fitted(header: list[str], lines: list[list[str]]) -> None:
    """Columns that say nothing are left out, and so is the deviation if the screen is too narrow for it."""
    columns = {
        heading: cells
        for heading, *cells in zip(header, *lines, strict=True)
        if set(cells) - {"", "0"} or heading in ("min", "max")
    }
    for heading in ("std", "commonest"):
        if (
            sum(min(24, max(map(len, [name, *cells]))) + 2 for name, cells in columns.items()) - 2
            > shutil.get_terminal_size().columns
        ):
            columns.pop(heading, None)
    say_table(list(columns), zip(*columns.values(), strict=True), "missing min max mean std distinct", "feature type")


def _say_classes(manifest: Manifest, label: str) -> None:
    counts = {split: dict(class_counts(manifest, label, split)) for split in list(manifest.splits)[:5]}
    if classes := list(dict.fromkeys(name for own in counts.values() for name in own)):
        say()
        lines = ([name, *(f"{own.get(name, 0):,}" for own in counts.values())] for name in classes[:_SHOWN_CLASSES])
        say_table(
            ["class", *counts] if len(manifest.labels) == 1 else [label, *counts], lines, " ".join(counts), "class"
        )
        if len(classes) > _SHOWN_CLASSES:
            say(f"... and {len(classes) - _SHOWN_CLASSES:,} more classes.")
