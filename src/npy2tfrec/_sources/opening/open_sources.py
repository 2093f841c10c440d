"""From what the user named to one source: discovering the files, opening them, and joining them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ..._errors import SourceError, UsageError
from ..._format.run import first_options
from ..._notes import Note
from ..._options.convert import Options
from ..._storage import Entry, Location, locate
from ..._wording import option
from ..arrays.tensors import is_mapping
from ..combine.adapted import SplitsSource
from ..discovery.by_id import is_id_pattern
from ..discovery.completeness import check_no_shard_is_missing
from ..discovery.file_set import FileSet
from ..discovery.find import discover
from ..discovery.huggingface.saved import notes_on_empty_splits
from ..discovery.table_files import describe_files
from ..discovery.table_formats import check_is_no_table_format
from ..formats.media.columns import with_media_columns
from ..registry import DATASET
from ..scan import check_width
from ..source import SizedSource
from .arrange import arrange
from .files import FileOpener
from .named import NamedSource
from .null_tokens import with_null_tokens
from .sample_folders import are_samples


@dataclass(frozen=True)
class Inputs:
    """All the sources of a conversion, as one."""

    source: SizedSource
    #: Some values that change when any of the sources does. They tell whether an earlier conversion had the same input.
    fingerprint: list[object]


class _Opened(NamedTuple):
    """A source, with the files that it reads and the fingerprints of what it holds in memory."""

    source: SizedSource
    files: list[Entry]
    fingerprints: Sequence[object] = ()


def open_sources(named: list[NamedSource], options: Options, output: Location | None) -> Inputs:
    """Open and join the sources. Files in the folder `output` are never among them."""
    patterns = [source for source in named if source.path and is_id_pattern(source.path)]
    others = [source for source in named if not any(source is pattern for pattern in patterns)]
    # Beside patterns, these formats say what the patterns' TIFF files are, and nothing of a table.
    is_format_of_patterns = patterns and options.format in ("samples", "images")
    options_of_others = replace(options, format=None) if is_format_of_patterns else options
    file_sets = {
        number: _discover(source, options_of_others, output, is_only_source=len(named) == 1)
        for number, source in enumerate(others)
        if source.path
    }
    if patterns:
        table = _open_discovered(others, file_sets, options_of_others) if others else None
        opened = _open_patterns(patterns, table, options)
    else:
        opened = _open_discovered(named, file_sets, options)
    for files in file_sets.values():
        options = replace(options, **files.media_columns)  # type: ignore[arg-type]
    folders = (files.root for files in file_sets.values() if files.format is not DATASET)
    return _finish(opened, [source.name for source in named], next(folders, locate(".")), options)


def open_tfrecord_files(root: Location, entries: list[Entry], notes: list[Note], options: Options) -> Inputs:
    """Open some TFRecord files below a folder, whatever else it holds."""
    options = replace(options, format="tfrecord")
    named = NamedSource(None, root)
    files = describe_files(root, root, entries, notes, options)
    source = FileOpener([(named, files)], options).open(named, files)
    return _finish(_Opened(source, entries), [None], root, options)


def _discover(source: NamedSource, options: Options, output: Location | None, *, is_only_source: bool) -> FileSet:
    """Return the files of a source that is a path. A name or a format settles that a folder's arrays are parts."""
    files = discover(source.value, options, output)
    if is_only_source and not source.name and not options.format and are_samples(files, options):
        files = discover(source.value, replace(options, format="samples"), output)
    return replace(files, is_only_source=is_only_source)


def _open_patterns(patterns: list[NamedSource], table: _Opened | None, options: Options) -> _Opened:
    from .id_patterns import open_id_patterns

    if table is None:
        return _Opened(*open_id_patterns(patterns, None, options))
    source, files = open_id_patterns(patterns, table.source, options)
    return _Opened(source, [*files, *table.files], table.fingerprints)


def _open_discovered(named: list[NamedSource], file_sets: Mapping[int, FileSet], options: Options) -> _Opened:
    """Open and join the sources. `file_sets` has the files of those that are paths, by their number."""
    image_sets = [files for files in file_sets.values() if files.format.is_media]
    if image_sets:
        from .image_sets import open_image_sets

        return _Opened(*open_image_sets(named, image_sets, options))
    listed_files = [files.entries[0] for files in file_sets.values() if files.is_one_named_file]
    if len(listed_files) > 1:  # A shell may have expanded a glob into these, so they get a glob's checks.
        check_is_no_table_format((entry.location for entry in listed_files), options)
        check_no_shard_is_missing(listed_files, options)
    opener = FileOpener([(named[number], files) for number, files in file_sets.items()], options)
    sources = []
    fingerprints: list[object] = []
    for number, source in enumerate(named):
        if number in file_sets:
            sources.append(opener.open(source, file_sets[number]))
        elif is_mapping(source.value):
            sources.append(_join_splits_in_memory(source.value))
            fingerprints += [(str(split), spool.fingerprint()) for split, spool in source.value.items()]
        else:
            from ..memory.objects import memory_source

            in_memory = memory_source(source.value, source.feature_name, options)
            sources.append(in_memory)
            fingerprints.append(in_memory.fingerprint())
    entries = [entry for files in file_sets.values() for entry in files.entries]
    return _Opened(with_null_tokens(arrange(named, sources, options), options.null), entries, fingerprints)


def _join_splits_in_memory(splits: Mapping[Any, SizedSource]) -> SizedSource:
    """Join the splits of a Hugging Face `DatasetDict`, which have been spooled. One without rows has no types."""
    with_rows = [(str(split), source) for split, source in splits.items() if source.types]
    if not with_rows:
        raise SourceError("No split has any rows.")
    joined = SplitsSource(with_rows)
    joined.notes = notes_on_empty_splits(split for split, source in splits.items() if not source.types)
    return joined


def _finish(opened: _Opened, names: list[str | None], image_root: Location, options: Options) -> Inputs:
    """Add the columns of images that the options name, whose relative paths start at `image_root`, and check all."""
    check_width(opened.source.label, len(opened.source.types))
    source, image_files = with_media_columns(opened.source, opened.files, image_root, options)
    source = _with_checks_and_tiles(source, options)
    files = [*opened.files, *image_files]
    of_files = [(entry.location.absolute().path, entry.size_bytes, entry.modified_ns) for entry in files]
    return Inputs(source, [*names, *opened.fingerprints, *of_files])


def _with_checks_and_tiles(source: SizedSource, options: Options) -> SizedSource:
    """Return a source whose files are checked, and whose pictures are shrunk and cut as the options ask."""
    options = _without_changes_already_made(options, source)
    features = [inferred.feature for inferred in source.types.values() if inferred.feature]
    media_types = {feature.media_type for feature in features if feature.media_type}
    for media_type in media_types:
        media_type.require_libraries()  # If one is not installed, say so before any work is done.
    for name, has_use in (("resize", any(media.is_picture for media in media_types)), ("image_dir", media_types)):
        if getattr(options, name) and not has_use:
            raise UsageError(
                f"{option(name)} is for images, and {source.label} has none.",
                f"Name a column of their paths or bytes with {option('image')}.",
            )
    if not media_types and not options.mask_values and not options.tile:
        return source
    from ..formats.media.checks import CheckedMedia
    from ..formats.media.roles import find_roles
    from ..formats.media.tiles import TiledSource, with_picture_id

    roles = find_roles(source, options)
    if options.tile:
        return TiledSource(*with_picture_id(source, options), roles, options)
    return CheckedMedia(source, roles, options)


def _without_changes_already_made(options: Options, source: SizedSource) -> Options:
    """Return the options without the inherited ones that the source, if it is a dataset, has been through already."""
    if not options.earlier or not source.datasets:
        return options
    recorded = [first_options(dataset._runs) for dataset in source.datasets]
    made = {name for name in options.earlier.inherited_options if all(name in given for given in recorded)}
    if "mask_values" in made:
        options = replace(options, mask_values=())
    if "tile" in made:
        options = replace(options, tile=None, tile_overlap=None, resize=None if "resize" in made else options.resize)
    return options
