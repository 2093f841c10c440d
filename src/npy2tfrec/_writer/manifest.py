"""The manifest of a finished run, alone or added to the dataset that it appends to."""

from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import Any

from .._arrow.batch import EMPTY_ROWS
from .._errors import counted, quoted
from .._format.manifest import Manifest, Split
from .._format.names import REJECTS
from .._options.convert import Options
from .._statistics.features import training_constants
from .._storage import Location
from .class_notes import clustered_classes, unknown_values
from .encoder import ChunkEncoder
from .schema import Schema
from .totals import REJECTED, Stretch, Totals, split_totals
from .writer import Written


def notes_of(schema: Schema, totals: Totals) -> list[str]:
    notes = list(schema.notes)
    if empty := totals.remarks[EMPTY_ROWS]:
        notes.append(f"Left out {counted(empty, 'empty row')}.")
    if totals.rejected_rows:
        notes.append(f"Set aside {counted(totals.rejected_rows, 'unreadable row')} in {REJECTS}.")
    return notes


def describe_run(
    run_id: str,
    sources: list[dict[str, Any]],
    notes: list[str],
    encoder: ChunkEncoder,
    totals: Totals,
    options: Options,
) -> dict[str, Any]:
    """`sources` and `notes` are what the sources have to say."""
    schema, splitter = encoder.schema, encoder.splitter
    run: dict[str, Any] = {
        "id": run_id,
        "sources": sources,
        "options": options.changes(),
        "left_out": schema.left_out,
        "split_by": splitter.method,
        "splits": [name for name in splitter.shares or totals.splits if name in totals.splits],
        "interleaved": totals.stretches is None or len(totals.stretches) > len(totals.splits),
        "shuffled": options.shuffle,
        "rows": sum(split.rows for split in totals.splits.values()),
        "rejected_rows": totals.rejected_rows,
        "notes": notes + notes_of(schema, totals),
    }
    if totals.stretches is not None and [split for split, _ in totals.stretches] != run["splits"]:
        run["breaks"] = _breaks(totals.stretches)
    if splitter.method == "group" and not splitter.history.is_grouped:
        assert encoder.key_plan
        run["group_key"] = replace(encoder.key_plan.target, name=splitter.key or "").to_json()
    elif splitter.method == "group" and not splitter.history.group_key and splitter.key in schema.left_out:
        run["notes"].append(
            f"The dataset does not record the type that {quoted(splitter.key)} had. Its groups stay in their splits "
            "only if it has the same type and unit as then."
        )
    return run


def _breaks(stretches: list[Stretch]) -> dict[str, list[int]]:
    """For each split, the numbers of its rows before which other rows lay. The last may be its end."""
    breaks: dict[str, set[int]] = {}
    rows = Counter[str]()
    for (split, count), (following, _) in pairwise(stretches):
        rows[split] += count
        for name in (split, following):
            breaks.setdefault(name, set()).add(rows[name])
    return {split: sorted(own) for split, own in breaks.items() if split != REJECTED}


def assemble(
    folder: Location, base: Manifest | None, schema: Schema, written: Written, run: dict[str, Any], options: Options
) -> Manifest:
    old = base if options.append else None
    totals, shards = Totals(), dict[str, tuple]()
    if old:
        totals.largest_record_bytes = old.largest_record_bytes
        totals.splits = {
            name: split_totals(schema, 0, split.rows, split.statistics) for name, split in old.splits.items()
        }
        shards = {name: split.shards for name, split in old.splits.items()}
    added = {split: written.totals.statistics(split, schema) for split in run["splits"]}
    for own in written.totals.splits.values():
        for feature in own.features.values():
            feature.blocks = None
    totals.merge(written.totals, schema)
    for name in run["splits"]:
        shards[name] = (*shards.get(name, ()), *written.shards[name])
    splits = {name: Split(own, totals.statistics(name, schema)) for name, own in shards.items()}
    features = tuple(
        replace(
            feature, gaps=feature.gaps or any(split.statistics[feature.name]["missing"] for split in splits.values())
        )
        for feature in schema.features
    )
    names = {feature.name for feature in features}
    training = {name: constants for name, constants in base.training.items() if name in names} if base else {}
    if not training and "train" in splits and options.like is None:
        found = {
            f.name: training_constants(f, splits["train"].statistics[f.name], f.name in schema.labels) for f in features
        }
        training = {name: constants for name, constants in found.items() if constants}
    if base and not old and (inherited := [f.name for f in features if base._holds_nan(f.name)]):
        run["inherited_nan"] = inherited
    runs = (*(old.runs if old else ()), run)
    manifest = Manifest(
        features, schema.labels, schema.ids, splits, totals.largest_record_bytes, training, runs, folder
    )
    for split, statistics in added.items():
        run["notes"] += unknown_values(manifest, split, statistics)
    for label in schema.labels if "train" in added and not (options.shuffle or options.ordered) else ():
        run["notes"] += clustered_classes(manifest, manifest.feature(label), added["train"][label])
    return manifest
