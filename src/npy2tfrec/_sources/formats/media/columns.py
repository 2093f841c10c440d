"""`--image` and `--audio`: columns that hold the bytes of files, or their paths."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from ...._columns.buffers import TEXT
from ...._columns.evidence import decide_parsings
from ...._errors import SourceError, UsageError
from ...._format.schema import Feature
from ...._media.registry import MEDIA_TYPES
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...._wording import option, quoted, suggestion
from ...combine.adapted import AdaptedSource
from ...combine.zip import ZipSource
from ...discovery.paths import names_below
from ...partition import fetched, pieces_of
from ...scan import ReadAs, Scan
from ...source import SizedSource
from .paths import PATHS_TO_TRY, SKIP_HINT, ImagePath, find_image_files
from .table import MediaTable

# In a pattern such as "imgs/{}.jpg", this stands for the text of a cell.
_PLACEHOLDER = "{}"


def with_media_columns(
    source: SizedSource, tables: Sequence[Entry], table_folder: Location, options: Options
) -> tuple[SizedSource, list[Entry]]:
    """Return a source in which the columns that the options name are media, and the files that those columns name.

    The files take their column's name. A column of paths stays too, as the id NAME_file. `tables` are the files that
    the source reads, in `table_folder` or below it.
    """
    files: list[Entry] = []
    for media_name in MEDIA_TYPES:
        # The columns of a dataset that is appended to, or given as `like=`, need not be named again.
        earlier = options.earlier.features.values() if options.earlier else ()
        inherited = [feature.name for feature in earlier if feature.media == media_name]
        named = _patterns_in_options(source, getattr(options, media_name))
        patterns = dict.fromkeys(inherited, _PLACEHOLDER) | named
        for name, pattern in patterns.items():
            source = _unwrap_huggingface_file(source, name)
            if name not in source.types:
                if name in inherited:
                    continue
                raise UsageError(
                    f"{option(media_name)}: there is no column {quoted(name)}.", suggestion(name, source.types)
                )
            inferred = source.types[name]
            feature = inferred.feature or Feature(name, "string")
            _check_can_hold_files(name, feature, media_name)
            if feature.dtype == "binary":
                source.types = source.types | {name: replace(inferred, feature=replace(feature, media=media_name))}
            else:
                table = _open_named_files(source, name, pattern, tables, table_folder, media_name, options)
                files += [entry for entry in table.entries if entry]
                source = _beside_their_paths(table, source, name)
    return source, files


def _patterns_in_options(source: SizedSource, arguments: Sequence[str]) -> dict[str, str]:
    """Return the pattern for each column that is given as NAME or NAME=PATTERN. A name may have an = of its own."""
    patterns = {}
    for argument in arguments:
        if argument in source.types:
            patterns[argument] = _PLACEHOLDER
        else:
            name, _, pattern = argument.partition("=")
            patterns[name] = pattern or _PLACEHOLDER
    return patterns


def _unwrap_huggingface_file(source: SizedSource, name: str) -> SizedSource:
    """Rename NAME.bytes to NAME, if a file is a struct of its bytes and its path as Hugging Face stores it."""
    if name in source.types or f"{name}.bytes" not in source.types:
        return source
    renamed = AdaptedSource(source, {f"{name}.bytes": name})
    if f"{name}.path" in renamed.types:
        renamed.ids = [*renamed.ids, f"{name}.path"]
    return renamed


def _check_can_hold_files(name: str, feature: Feature, media_name: str) -> None:
    """Refuse a column unless each row has one file, one path, or one number to put in a pattern."""
    if feature.shape or feature.time or not (feature.is_text or feature.is_integer):
        raise UsageError(
            f"{option(media_name)}: {quoted(name)} does not hold one path or file in each row.",
            f"An array of numbers needs no {option(media_name)}.",
        )


def _beside_their_paths(files: MediaTable, source: SizedSource, name: str) -> SizedSource:
    """Join files to the table that names them, whose column `name` becomes the id NAME_file."""
    path_column = f"{name}_file"
    table = AdaptedSource(source, {name: path_column})
    table.ids = [*table.ids, path_column]
    joined = ZipSource([files, table])
    joined.label = table.label
    return joined


class TextCell(NamedTuple):
    """A cell of a column of paths or ids: its text as it is written, and what a message calls its row."""

    text: str
    where: str
    #: The label of the file that it was read from.
    table: str


def _open_named_files(
    source: SizedSource,
    name: str,
    pattern: str,
    tables: Sequence[Entry],
    table_folder: Location,
    media_name: str,
    options: Options,
) -> MediaTable:
    """Return the files that a column's cells name when they are put in a pattern, one for each row of the source."""
    before, placeholder, after = pattern.partition(_PLACEHOLDER)
    if not placeholder:
        raise UsageError(f"{option(media_name)}: {quoted(pattern)} has no {{}} for the cell to fill.")
    folder_path, slash, name_prefix = before.replace("\\", "/").rpartition("/")

    cells = list(read_cells(source, name, partial(_check_can_hold_files, name, media_name=media_name)))
    paths = []
    for text, where, _ in filter(None, cells):
        if not text and options.on_error != "skip":
            raise SourceError(f"{where}, column {quoted(name)}: no file is named.", f"Name one, or {SKIP_HINT}")
        paths.append(ImagePath(name_prefix + text + after.replace(_PLACEHOLDER, text), where))

    examples = [path for path, _ in paths[:PATHS_TO_TRY] if "\0" not in path]
    folder = _find_folder(folder_path + slash, examples, table_folder, options)
    subfolders = _subfolders_of(tables, table_folder)
    if subfolders and not options.image_dir:
        starts = [subfolders.get(cell.table, "") + folder_path + slash for cell in filter(None, cells)]
        from_subfolders = [ImagePath(start + path, where) for start, (path, where) in zip(starts, paths, strict=True)]
        # Hugging Face's metadata always means its own folder. Other tables do if their files are only there.
        are_metadata = all(table.location.name.startswith("metadata.") for table in tables)
        found_before = _count_found(folder, paths)
        found = _count_found(table_folder, from_subfolders)
        if found > found_before or (are_metadata and found and found == found_before):
            folder = table_folder.absolute()
            paths = from_subfolders
    files = iter(find_image_files(folder, paths, options, media_name))
    return MediaTable(str(folder), name, [next(files) if cell else None for cell in cells], media=media_name)


def _subfolders_of(tables: Sequence[Entry], folder: Location) -> dict[str, str]:
    """Return the way from a folder to the subfolder of each table that lies in one, by the table's label."""
    subfolders = {}
    for table in tables:
        *names, file_name = names_below(table, folder)
        if names and folder / "/".join([*names, file_name]) == table.location:
            subfolders[str(table.location)] = "/".join(names) + "/"
    return subfolders


def _count_found(folder: Location, paths: Sequence[ImagePath]) -> int:
    """Return how many of a few paths, from all over a list, lead from a folder to a file."""
    some = paths[:: max(1, len(paths) // PATHS_TO_TRY)]
    return sum(1 for path, _ in some if "\0" not in path and (folder / path.replace("\\", "/")).entry())


def read_cells(source: SizedSource, name: str, refuse_lists: Callable[[Feature], None]) -> Iterator[TextCell | None]:
    """Yield a column's cell in each row, or None for a row that is empty or unreadable."""
    # The column is read as text whatever its type, so that a cell such as 007 keeps its zeros.
    text_feature = Feature(name, "string", cast=True)
    overrides = {name: text_feature}
    scan = Scan(frozenset([name]), type_overrides=overrides)
    with closing(fetched(pieces_of(source, scan))) as pieces:
        for piece in pieces:
            inferred = piece.read({name: ReadAs()}, types_only=True).infer(name)
            if inferred.feature and inferred.feature.shape:  # Only the values of an HDF5 list show that it is one.
                refuse_lists(inferred.feature)
            parsing = decide_parsings({name: inferred}, overrides).get(name)
            cell_format = parsing.format if parsing else None
            batch = piece.read({name: ReadAs(text_feature, cell_format)})
            texts = batch.columns.get(name, pa.nulls(batch.rows)).cast(TEXT).to_pylist()
            kept = batch.kept
            for row, text in enumerate(texts):
                if kept is None or kept[row]:
                    yield TextCell(text or "", batch.locate(name, row), getattr(piece.source, "label", ""))
                else:
                    yield None


def _find_folder(folder_path: str, examples: list[str], table_folder: Location, options: Options) -> Location:
    """Return the folder that a pattern starts with. `folder_path` is that start, and is empty or ends in a slash.

    A relative path may be meant from the table's folder or from the current folder. The one with `examples` in it wins.
    """
    start = locate(options.image_dir) if options.image_dir else table_folder
    if not folder_path:
        return start.absolute()
    as_typed = locate(folder_path)
    from_current = as_typed.absolute()
    if from_current.path == as_typed.path:  # It is absolute.
        return as_typed
    from_start = (start / folder_path.rstrip("/")).absolute()
    if options.image_dir or from_start == from_current or not from_current.entry():
        return from_start

    with_files = [folder for folder in (from_start, from_current) if any((folder / path).entry() for path in examples)]
    if len(with_files) > 1:
        raise UsageError(
            f"The files could be in {from_start} or in {from_current}.", f"Choose with {option('image_dir')}."
        )
    if with_files:
        return with_files[0]
    return from_start if from_start.entry() else from_current
