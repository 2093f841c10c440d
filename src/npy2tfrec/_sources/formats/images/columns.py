"""`--image`: columns that hold the bytes of images, or their paths."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from ...._columns.buffers import TEXT
from ...._columns.evidence import decide_parsings
from ...._errors import SourceError, UsageError, option, quoted, suggestion
from ...._format.schema import Feature
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...combine.adapted import AdaptedSource
from ...combine.zip import ZipSource
from ...partition import fetched, pieces_of
from ...scan import ReadAs, Scan
from ...source import Source
from .paths import EXAMPLES, SKIP_HINT, entries_at, inside
from .table import ImageTable


def _cells(source: Source, name: str) -> Iterator[tuple[str, str] | None]:
    """Each row's text as it is written, and where that is. None for an empty or unreadable row."""
    as_text = {name: Feature(name, "string", cast=True)}
    with closing(fetched(pieces_of(source, Scan(frozenset([name]), 0, as_text)))) as pieces:
        for piece in pieces:
            parsing = decide_parsings({name: piece.read({name: ReadAs()}, types_only=True).infer(name)}, as_text).get(
                name
            )
            batch = piece.read({name: ReadAs(as_text[name], parsing and parsing.format)})
            texts, kept = batch.columns.get(name, pa.nulls(batch.rows)).cast(TEXT).to_pylist(), batch.kept
            for row, text in enumerate(texts):
                yield (text or "", batch.locate(name, row)) if kept is None or kept[row] else None


def _folder(lead: str, examples: list[str], table_folder: Location, options: Options) -> Location:
    """Where the start of a pattern leads. That may be typed for the table's folder, or for the current one."""
    if (given := locate(lead or ".")).absolute().path == given.path and lead:
        return given
    start = locate(options.image_dir) if options.image_dir else table_folder
    ours, current = (start / lead.rstrip("/") if lead else start).absolute(), given.absolute()
    if options.image_dir or not lead or ours == current or not current.entry():
        return ours
    found = [folder for folder in (ours, current) if any((folder / path).entry() for path in examples)]
    if len(found) > 1:
        raise UsageError(f"The images could be in {ours} or in {current}.", f"Choose with {option('image_dir')}.")
    return found[0] if found else ours if ours.entry() else current


def _files(source: Source, name: str, pattern: str, table_folder: Location, options: Options) -> ImageTable:
    before, braces, after = pattern.partition("{}")
    if not braces:
        raise UsageError(f"{option('image')}: {quoted(pattern)} has no {{}} for the cell to fill.")
    lead, slash, prefix = before.replace("\\", "/").rpartition("/")
    cells = list(_cells(source, name))
    for _, where in (cell for cell in cells if cell and not cell[0] and options.on_error != "skip"):
        raise SourceError(f"{where}, column {quoted(name)}: no image is named.", f"Name one, or {SKIP_HINT}")
    paths = [(prefix + text + after.replace("{}", text), where) for text, where in filter(None, cells)]
    folder = _folder(lead + slash, [path for path, _ in paths[:EXAMPLES] if "\0" not in path], table_folder, options)
    entries = iter(entries_at(folder, [(inside(folder, path, where), where) for path, where in paths], options))
    return ImageTable(str(folder), name, [cell and next(entries) for cell in cells])


def with_image_columns(source: Source, table_folder: Location, options: Options) -> tuple[Source, list[Entry]]:
    """The image takes its column's name. A path stays too, as the id NAME_file. The files are returned too."""
    specs = dict((spec, "") if spec in source.types else spec.partition("=")[::2] for spec in options.image)
    inherited = options.earlier.media if options.earlier else ()
    seen: list[Entry] = []
    for name, pattern in (dict.fromkeys(inherited, "") | specs).items():
        if name not in source.types and f"{name}.bytes" in source.types:  # As Hugging Face stores an image.
            source = AdaptedSource(source, {f"{name}.bytes": name})
            source.ids = [*source.ids, *[f"{name}.path"] * (f"{name}.path" in source.types)]
        if name not in source.types:
            if name in inherited:
                continue
            raise UsageError(f"{option('image')}: there is no column {quoted(name)}.", suggestion(name, source.types))
        feature = source.types[name].feature or Feature(name, "string")
        if feature.shape or feature.time or not (feature.is_text or feature.is_integer):
            raise UsageError(
                f"{option('image')}: {quoted(name)} does not hold one path or file in each row.",
                f"An array of pixels needs no {option('image')}.",
            )
        if feature.dtype == "binary":
            source.types = source.types | {name: replace(source.types[name], feature=replace(feature, media="image"))}
            continue
        files = _files(source, name, pattern or "{}", table_folder, options)
        seen += filter(None, files.entries)
        table = AdaptedSource(source, {name: f"{name}_file"})
        table.ids = [*table.ids, f"{name}_file"]
        source = ZipSource([files, table])
        source.label = table.label
    return source, seen
