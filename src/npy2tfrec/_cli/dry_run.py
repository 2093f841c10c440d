"""`inspect` on sources: what converting them would detect and store, and the command that does so."""

from collections.abc import Sequence
from typing import Any

from .._convert.dry_run import DryRun, try_conversion
from .._options.convert import Options
from .._wording import counted, flag_of, sized
from .terminal import command_line, say, say_json, say_table, say_wrapped
from .text.detected import say_detected
from .text.memory import TensorMemory, say_memory
from .text.names import role_suffix, say_features_left_out, shown_features, type_text
from .text.rows import rows_json, say_rows

#: The options of a conversion that `index` takes too.
_INDEX_OPTIONS = ("label", "id", "raw", "image", "audio", "channel_axis", "allow")


def describe_sources(
    paths: Sequence[str], flags: dict[str, Any], options: Options, *, head: int, batch_size: int | None, as_json: bool
) -> None:
    """Print a dry run of a conversion, with its first `head` rows. `options` are the parsed form of `flags`."""
    dry_run = try_conversion(list(paths), options)
    head = min(head, dry_run.rows_read)
    arguments = _arguments(paths, flags, dry_run.options)
    convert_command = command_line(["convert", *arguments])
    memory = _estimate_memory(dry_run, batch_size) if batch_size else None
    if as_json:
        say_json(_dry_run_json(dry_run, head, convert_command, memory))
        return
    _say_dry_run(dry_run, head, memory)
    if _can_be_indexed(paths, options, dry_run):
        say(f"Load it in place after: {command_line(['index', *arguments])}")
    say(f"Convert it with: {convert_command}")


def _arguments(paths: Sequence[str], flags: dict[str, Any], detected_options: dict[str, Any]) -> list[str]:
    """Return the paths, the flags that the user gave, and the flags that pin down what was detected."""
    values = {name: value for name, value in flags.items() if value is not None and value != ()}
    for name, value in detected_options.items():
        values.setdefault(name, value)
    words = [word for name, value in values.items() for word in _flag_words(name, value)]
    if any(path.startswith("-") for path in paths):  # Only after "--" is such a name not a flag.
        return [*words, "--", *paths]
    return [*paths, *words]


def _flag_words(name: str, value: Any) -> list[str]:
    """Return the words of a command line that give an option this value. A tuple repeats the flag."""
    if isinstance(value, bool):
        return [flag_of(name if value else f"no_{name}")]
    items = value if isinstance(value, tuple) else (value,)
    words = []
    for item in items:
        words += [flag_of(name), str(item)]
    return words


def _estimate_memory(dry_run: DryRun, batch_size: int) -> TensorMemory:
    """Estimate the memory of all the rows, and of a batch, from the rows that were read."""
    # An id is stored but is not fed to the model, so it takes no room in a batch.
    bytes_read = sum(column.size_bytes for name, column in dry_run.head.items() if name not in dry_run.ids)
    row_bytes = bytes_read / dry_run.rows_read
    batch_rows = min(batch_size, dry_run.rows)
    return TensorMemory(
        batch_size, batch_bytes=round(row_bytes * batch_rows), whole_bytes=round(row_bytes * dry_run.rows)
    )


def _can_be_indexed(paths: Sequence[str], options: Options, dry_run: DryRun) -> bool:
    """Return whether `index` would take the same arguments, so that the files need no conversion."""
    are_plain_tfrecords = all(
        source["format"] == "tfrecord" and source.get("compression") == "none" for source in dry_run.sources
    )
    if len(paths) != 1 or not are_plain_tfrecords:
        return False
    # Every option that `index` does not take must have its default value.
    return options == Options(**{name: getattr(options, name) for name in _INDEX_OPTIONS})


def _dry_run_json(dry_run: DryRun, head: int, command: str, memory: TensorMemory | None) -> dict[str, Any]:
    document: dict[str, Any] = {
        "sources": dry_run.sources,
        "features": [feature.to_json() for feature in dry_run.features],
        "labels": dry_run.labels,
        "ids": dry_run.ids,
        "notes": dry_run.notes,
        "head": rows_json(dry_run.features, dry_run.head, head),
        "rows": dry_run.rows,
        "rows_are_exact": dry_run.rows_are_exact,
        "output_bytes": dry_run.output_bytes,
    }
    if dry_run.feature_description is not None:
        document["feature_description"] = dry_run.feature_description
    document["command"] = command
    if memory:
        document["memory"] = memory.to_json()
    return document


def _say_dry_run(dry_run: DryRun, head: int, memory: TensorMemory | None) -> None:
    rows = counted(dry_run.rows, "row")
    if not dry_run.rows_are_exact:
        rows = f"About {rows}"
    say(f"A dry run: nothing is written. {rows}, about {sized(dry_run.output_bytes)} as TFRecords.")
    say_detected(dry_run.sources)
    say()
    _say_types(dry_run)
    if head:
        say()
        say_rows(dry_run.features, dry_run.head, head)
    if memory:
        say_memory("the whole", memory)
    if dry_run.feature_description:
        _say_feature_description(dry_run.feature_description)
    say()
    for note in dry_run.notes:
        say_wrapped("Note:", note)


def _say_types(dry_run: DryRun) -> None:
    shown = shown_features(dry_run.features, dry_run.labels + dry_run.ids)
    lines = [
        (feature.name + role_suffix(feature.name, dry_run.labels, dry_run.ids), type_text(feature)) for feature in shown
    ]
    say_table(["feature", "type"], lines, folded=["feature"])
    say_features_left_out(dry_run.features, shown)
    if dry_run.rows_read < dry_run.rows:
        say(f"Types are judged from the first {counted(dry_run.rows_read, 'row')}; convert judges all.")


def _say_feature_description(code: str) -> None:
    say()
    say("In stock TensorFlow:")
    say()
    for line in code.split("\n"):
        say(line)
