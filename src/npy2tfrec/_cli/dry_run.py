"""`inspect` on sources."""

from typing import Any

from .._convert.preview import Preview, preview
from .._errors import counted, flag_of, sized
from .._options.convert import Options
from .describe import memory_json, say_memory
from .summary import say_detected, say_wrapped, type_text
from .terminal import command_line, say, say_json, say_table
from .values import role_of, rows_json, say_rows, shown_features


def _command(paths: tuple[str, ...], given: dict[str, Any], found: Preview) -> str:
    """With the flags that were given, and those that fix what was detected where all sources agree."""
    flags = {name: value for name, value in given.items() if value is not None and value != ()}
    flags |= {name: value for name, value in found.options.items() if name not in flags}
    words = []
    for name, value in flags.items():
        if isinstance(value, bool):
            words.append(flag_of(name if value else f"no_{name}"))
        else:
            words += [
                word for item in (value if isinstance(value, tuple) else [value]) for word in (flag_of(name), str(item))
            ]
    if any(path.startswith("-") for path in paths):  # Only after "--" is such a name not a flag.
        return command_line(["convert", *words, "--", *paths])
    return command_line(["convert", *paths, *words])


def _can_be_indexed(paths: tuple[str, ...], options: Options, found: Preview) -> bool:
    of_index = ("label", "id", "raw", "image", "channel_axis", "allow")
    are_plain = all((facts["format"], facts.get("compression")) == ("tfrecord", "none") for facts in found.sources)
    return are_plain and len(paths) == 1 and options == Options(**{name: getattr(options, name) for name in of_index})


def describe_sources(
    paths: tuple[str, ...], given: dict[str, Any], options: Options, head: int, batch_size: int | None, as_json: bool
) -> None:
    found = preview(list(paths), options)
    head, command = min(head, found.rows_read), _command(paths, given, found)
    row_bytes = sum(column.size_bytes for name, column in found.head.items() if name not in found.ids) / found.rows_read
    memory = batch_size and memory_json(
        round(row_bytes * found.rows), round(row_bytes * min(batch_size, found.rows)), batch_size
    )
    if as_json:
        described = [feature.to_json() for feature in found.features]
        rows = rows_json(found.features, found.head, head)
        facts = {
            key: value
            for key, value in vars(found).items()
            if key not in ("rows_read", "options") and value is not None
        }
        say_json(
            facts | {"features": described, "head": rows, "command": command} | ({"memory": memory} if memory else {})
        )
        return
    say(f"A dry run: nothing is written. {'' if found.rows_are_exact else 'About '}{counted(found.rows, 'row')}, "
        f"about {sized(found.output_bytes)} as TFRecords.")  # fmt: skip
    say_detected(found.sources)
    say()
    features = shown_features(found.features, found.labels + found.ids)
    say_table(
        ["feature", "type"],
        ([role_of(f.name, found.labels, found.ids), type_text(f)] for f in features),
        folded="feature",
    )
    if len(features) < len(found.features):
        say(f"... and {len(found.features) - len(features):,} more features; --json has them all.")
    if found.rows_read < found.rows:
        say(f"Types are judged from the first {counted(found.rows_read, 'row')}; convert judges all.")
    if head:
        say()
        say_rows(found.features, found.head, head)
    if memory:
        say_memory("the whole", memory)
    if found.feature_description:
        for line in ["", "In stock TensorFlow:", "", *found.feature_description.split("\n")]:
            say(line)
    say()
    for note in found.notes:
        say_wrapped("Note:", note)
    if _can_be_indexed(paths, options, found):
        say(f"Load it in place after: {command.replace('convert', 'index', 1)}")
    say(f"Convert it with: {command}")
