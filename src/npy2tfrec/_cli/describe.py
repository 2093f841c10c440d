"""`inspect` on a dataset."""

import re
import sys
from contextlib import closing
from dataclasses import replace
from typing import Any

from .._errors import Npy2TfrecError, counted, quoted, sized
from .._format.manifest import Manifest, Split
from .._format.schema import Feature
from .._format.validation import read_manifest
from .._loader.duplicates import count_duplicates
from .._progress import ProgressBar
from .._sampling.preview import first_rows, random_rows
from .._store.shards.store import ShardStore
from .advice import overall, training_warnings
from .distributions import distribution, needs_sample, sparkline
from .duplicates import duplicates_json, say_duplicates
from .summary import class_counts, load_line, main_split, rule_text
from .terminal import fits, say, say_json, say_table, say_wrapped
from .text.memory import TensorMemory, say_memory
from .text.names import role_suffix, short_name, shown_features, type_text
from .text.rows import rows_json, say_rows
from .text.values import number_text

_SHOWN_SHARDS = 6
_SHOWN_CLASSES = 10
_BINS = 8
_FRACTION = re.compile(r"\.\d+")


def describe_dataset(
    path: str,
    split: str | None,
    head: int,
    batch_size: int | None,
    plot: str | None,
    duplicates: bool,
    as_json: bool,
    bar: ProgressBar,
) -> None:
    manifest = read_manifest(path)
    store = ShardStore(manifest, split := split or main_split(manifest))
    head = min(head, store.rows)
    rows = first_rows(store, head) if head else {}
    # Statistics are kept for whole splits.
    whole = "+".join(store.splits)
    shards = tuple(shard for name in store.splits for shard in manifest.splits[name].shards)
    statistics = store.merged_statistics(counted=store.profile.by_name)
    merged = replace(manifest, splits=manifest.splits | {whole: Split(shards, statistics.documents)})
    warnings = training_warnings(merged, whole)
    memory = None
    if batch_size:
        memory = TensorMemory(batch_size, manifest.memory_bytes(batch_size, split), manifest.memory_bytes(None, split))
    if plot:
        from .plot import draw

        draw(merged, whole, store, plot)
    copies = []
    if duplicates:
        bar.total_bytes = sum(own.bytes for own in manifest.splits.values())
        with closing(bar):
            copies = count_duplicates(manifest, bar)
    if as_json:
        document = {"path": manifest.path, **manifest.to_json(), "warnings": warnings}
        if head:
            document["head"] = rows_json(manifest.features, rows, head)
        if memory:
            document["memory"] = memory.to_json()
        if duplicates:
            document["duplicates"] = duplicates_json(copies)
        say_json(document)
        return
    say(f"{manifest._folder}: {counted(len(manifest.features), 'feature')}, format {manifest.format_version}")
    _say_splits(manifest)
    if rule := rule_text(manifest):
        say(f"Split {rule}.")
    _say_features(merged, whole, store, warnings)
    for label in manifest.labels:
        _say_classes(manifest, label)
    if head:
        say()
        say_rows(manifest.features, rows, head, manifest.labels + manifest.ids)
    if memory:
        say_memory(f"all of {split}", memory)
    if duplicates:
        say_duplicates(manifest, copies)
    if warnings:
        say()
    for warning in warnings:
        say_wrapped("Warning:", warning)
    say()
    say(f"Load it with: {load_line(manifest)}")
    if plot:
        say(f"Drew {plot}.")


def _say_splits(manifest: Manifest) -> None:
    lines = []
    for name, split in manifest.splits.items():
        shards = [("", f"{shard.rows:,}", sized(shard.bytes), shard.path) for shard in split.shards]
        if len(shards) > _SHOWN_SHARDS:
            shards[2:-1] = [("", "", "", "...")]
        if len(shards) == 1:
            lines.append((name, *shards[0][1:]))
        else:
            lines += [(name, f"{split.rows:,}", sized(split.bytes), counted(len(split.shards), "shard")), *shards]
    say()
    say_table(["split", "rows", "size", "shards"], lines, right=["rows", "size"], folded=["split", "shards"])


def _say_features(manifest: Manifest, split: str, store: ShardStore, warnings: list[str]) -> None:
    features = shown_features(manifest.features, manifest.labels + manifest.ids)
    sampled = [feature.name for feature in features if needs_sample(manifest, split, feature) and not feature.is_text]
    try:
        sample = random_rows(store, sampled) if sampled else {}
    except Npy2TfrecError as error:
        sample = {}
        warnings.append(error._with_flags[0])
    levels = " ▁▂▃▄▅▆▇█" if "utf" in (sys.stdout.encoding or "").lower() else " .:-=+*#"
    # Numbers, times and text have a table each, since their columns differ.
    tables: dict[tuple[str, ...], list[dict[str, str]]] = {}
    for feature in features:
        facts = manifest.splits[split].statistics.get(feature.name, {})
        name, measures = short_name(feature.name), _measures(feature, facts)
        line = {
            "feature": name + role_suffix(feature.name, manifest.labels, manifest.ids),
            "type": type_text(feature),
            "missing": f"{facts['missing']:,}" if facts.get("missing") else "",
            **measures,
            "values": sparkline(distribution(feature, facts, sample.get(feature.name), _BINS), levels),
        }
        tables.setdefault(tuple(measures), []).append(line)
    for lines in tables.values():
        say()
        _say_fitted(lines)
    if len(features) < len(manifest.features):
        say(f"... and {len(manifest.features) - len(features):,} more features; --json has them all.")
    if len(manifest.splits) > 1 or split != store.name:
        say(f"Statistics are of {'' if split == store.name else 'all of '}{split}; --split chooses another.")


def _measures(feature: Feature, facts: dict[str, Any]) -> dict[str, str]:
    if feature.media_type:
        return feature.media_type.read_statistics(facts[feature.media_type.plural]).describe()
    if feature.is_text:
        if counts := facts.get("counts"):
            return {"distinct": f"{len(counts):,}", "commonest": quoted(max(counts, key=lambda pair: pair[1])[0], 18)}
        too_many = counts is None and facts.get("measured") and feature.dtype == "string" and not feature.shape
        return {"distinct": "many" if too_many else "", "commonest": ""}
    values = overall(facts)
    if feature.time:
        return {key: _FRACTION.sub("", number_text(values.get(key), feature)) for key in ("min", "max")}
    return {key: number_text(values.get(key), feature) for key in ("min", "max", "mean", "std")}


def _say_fitted(lines: list[dict[str, str]]) -> None:
    """Empty columns are left out, and so are the least useful while the screen is too narrow."""
    header = [heading for heading in lines[0] if any(line[heading] for line in lines)]

    def cells() -> list[list[str]]:
        return [[line[heading] for heading in header] for line in lines]

    for heading in ("std", "commonest", "mean", "values"):
        # Names and types can fold, so only a part of a long one has to fit.
        if heading in header and not fits([header, *([row[0][:22], row[1][:18], *row[2:]] for row in cells())]):
            header.remove(heading)
    say_table(
        header,
        cells(),
        right=["missing", "min", "max", "mean", "std", "distinct"],
        folded=["feature", "type", "size", "formats", "modes"],
    )


def _say_classes(manifest: Manifest, label: str) -> None:
    counts = {split: dict(class_counts(manifest, label, split)) for split in list(manifest.splits)[:5]}
    classes = list(dict.fromkeys(name for own in counts.values() for name in own))
    if not classes:
        return
    lines = [
        [short_name(name), *(f"{own.get(name, 0):,}" for own in counts.values())] for name in classes[:_SHOWN_CLASSES]
    ]
    say()
    heading = "class" if len(manifest.labels) == 1 else short_name(label)
    say_table([heading, *counts], lines, right=list(counts))
    if len(classes) > _SHOWN_CLASSES:
        say(f"... and {len(classes) - _SHOWN_CLASSES:,} more classes.")
