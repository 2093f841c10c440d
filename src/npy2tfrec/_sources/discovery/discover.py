"""From what the user named to one source."""

import os
import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..._errors import SourceError, UsageError, listed, named_sources, option, quoted
from ..._format.manifest import Manifest
from ..._format.names import MANIFEST, SPLIT_COLUMN, tag_of
from ..._format.validation import read_manifest
from ..._notes import Note
from ..._options.allow import Check
from ..._options.convert import Options
from ..._storage import Entry, Location, locate
from ..._storage.system import forward_slashes
from ..adapted import AdaptedSource, SplitsSource
from ..base import Source, check_width
from ..concat import ConcatSource, shares_columns
from ..formats.dataset import find_dataset, open_dataset
from ..formats.images.checks import CheckedImages
from ..formats.images.columns import with_image_columns
from ..formats.images.find import ImageFiles, find_images, open_images
from ..formats.tfrecord.files import are_tfrecords
from ..memory.iterators import is_huggingface
from ..memory.objects import memory_source
from ..memory.tensors import is_mapping
from ..registry import format_by_name, open_file, split_name
from ..zip import ZipSource
from .by_id import open_patterns
from .completeness import check_no_rows_are_passed_over, check_no_shard_is_missing
from .folders import open_folder
from .huggingface import empty_splits_note
from .paths import ID, below_common_folder, data_files, list_files, names_below, visible_files
from .split_names import declared_splits, splits_note
from .table_formats import check_is_no_table_format

_NAMED = re.compile(r"([^=/]+)=(.+)", re.DOTALL)


@dataclass(frozen=True)
class Given:
    """One source as it was named: a location, or a value in memory."""

    name: str | None
    what: Any

    @property
    def stem(self) -> str:
        """The name that it goes by when it was given none."""
        if not isinstance(self.what, Location):
            return "x"
        location = self.what.parent if self.what.name == MANIFEST else self.what
        for name in reversed(location.absolute().path.split("/")):
            stem = name if (entry := location.entry()) and entry.is_folder else split_name(name)[0]
            if not entry:
                stem = re.sub(r"\{id\}|[*?]|\[.*?\]", "", stem).strip("_-. ")
            if stem:
                return os.fsencode(stem).decode(errors="replace")
        return "x"


@dataclass(frozen=True)
class Inputs:
    source: Source
    #: Changes when any of the sources does.
    fingerprint: list[object]


def parse_sources(sources: Any) -> list[Given]:
    if is_huggingface(sources, "DatasetDict", "IterableDatasetDict"):
        return [Given(None, dict(sources))]
    if is_mapping(sources):
        return [Given(str(name), what) for name, value in sources.items() for what in _values(value)]
    given = []
    for item in sources if isinstance(sources, list | tuple) else [sources]:
        named = _NAMED.fullmatch(item := forward_slashes(item)) if isinstance(item, str) else None
        # A path that exists as written wins: year=2024/part.parquet is no NAME=PATH.
        if named and not os.path.exists(item) and not os.path.isdir(item.partition("/")[0]):
            given.append(Given(named[1], locate(named[2])))
        elif is_mapping(item):
            given += parse_sources(item)
        else:
            pandas = sys.modules.get("pandas")
            name = item.name if pandas and isinstance(item, pandas.Series) else None
            given.append(Given(None if name is None else str(name), _values(item)[0]))
    if not given:
        raise UsageError("There is nothing to convert.", "Name at least one source.")
    return given


def _values(value: Any) -> list[Any]:
    if isinstance(value, str | os.PathLike):
        return [locate(value)]
    if isinstance(value, Manifest):
        return [value._folder / MANIFEST]
    if is_mapping(value):
        is_hdf5 = type(value).__module__.startswith("h5py")
        hint = "Give the HDF5 file's path instead." if is_hdf5 else "Give each array or table a name of its own."
        raise UsageError("A source cannot be a dict within a dict.", hint)
    if isinstance(value, list | tuple) and value and all(isinstance(v, str | os.PathLike) for v in value):
        paths = [locate(path) for path in value]
        if not (format_by_name(paths[0].name) or "*" in paths[0].path or any(path.entry() for path in paths[:20])):
            raise UsageError(
                f"A list of text is taken for paths, and {quoted(value[0])} does not exist.",
                "To pass the text as values, make it an array: np.array(values).",
            )
        return paths
    if isinstance(value, list | tuple) and any(getattr(v, "ndim", 0) for v in value):
        raise UsageError(
            "A list of arrays under one name could be rows or parts.",
            "Join them first: np.stack for rows, np.concatenate for parts, or pa.array for ragged rows.",
        )
    return [value]


def open_sources(given: list[Given], options: Options, output: Location | None) -> Inputs:
    by_id = [isinstance(g.what, Location) and ID in g.what.path and not g.what.entry() for g in given]
    fingerprint: list[object] = [g.name for g in given]
    entries: list[Entry] = []
    paths = {n: one.what for n, one in enumerate(given) if isinstance(one.what, Location) and not any(by_id)}
    found = {number: _find(path, options, output) for number, path in paths.items()}
    if any(by_id):
        if not all(by_id):
            raise UsageError(
                f"Files with {ID} are paired by id, and the other sources have none to be paired by.",
                f"Give every source as a pattern with {ID}; a label can be a one-value .npy for each id.",
            )
        source = open_patterns([(one.name or one.stem, one.what) for one in given], options, entries)
    elif any(files.images for files in found.values()):
        source = _open_images(given, [files.images for files in found.values()], options, entries)
    else:
        listed_files = [files.entries[0] for n, files in found.items() if files.entries[0].location == paths[n]]
        if len(listed_files) > 1:  # A shell makes a glob a list.
            check_is_no_table_format((entry.location for entry in listed_files), options)
            check_no_shard_is_missing(listed_files, options)
        opened, tfrecords = [], _open_tfrecords(given, found, options)
        for number, one in enumerate(given):
            if number in found and found[number].root is None:
                entries += found[number].entries
                opened.append(open_dataset(read_manifest(entries[-1].location), len(given) == 1))
            elif number in found:
                entries += found[number].entries
                opened.append(_open_path(one, found[number], options, tfrecords))
            elif is_mapping(one.what):
                opened.append(_splits_in_memory(one.what))
                fingerprint += [(str(split), own.fingerprint()) for split, own in one.what.items()]
            else:
                opened.append(in_memory := memory_source(one.what, one.name or one.stem, options))
                fingerprint.append(in_memory.fingerprint())
        source = _arrange(given, opened, options)
    root = next((files.root for files in found.values() if files.root), locate("."))
    if options.null and not any(files.images for files in found.values()):
        from ..null_tokens import with_null_tokens

        source = with_null_tokens(source, options.null)
    return _with_images_checked(source, root, entries, fingerprint, options)


def open_tfrecord_files(root: Location, entries: list[Entry], notes: list[Note], options: Options) -> Inputs:
    """Open some TFRecord files below a folder, whatever else it holds."""
    given = Given(None, root)
    files = _Files(entries, root, notes)
    options = replace(options, format="tfrecord")
    source = _open_path(given, files, options, _open_tfrecords([given], {0: files}, options))
    return _with_images_checked(source, root, list(entries), [None], options)


def _with_images_checked(
    source: Source, root: Location, entries: list[Entry], fingerprint: list[object], options: Options
) -> Inputs:
    """Finish opening a source. Relative paths of images start at `root`."""
    check_width(source.label, len(source.types))
    source = with_image_columns(source, root, options, entries)
    if any(own.feature and own.feature.media for own in source.types.values()):
        source = CheckedImages(source, options)
    elif unused := [name for name in ("resize", "image_dir") if getattr(options, name)]:
        raise UsageError(
            f"{option(unused[0])} is for images, and {source.label} has none.",
            f"Name a column of their paths or bytes with {option('image')}.",
        )
    fingerprint += [(e.location.absolute().path, e.size_bytes, e.modified_ns) for e in entries]
    return Inputs(source, fingerprint)


@dataclass(frozen=True)
class _Files:
    """What a path names: a dataset's manifest, or files and the folder that they were looked for in."""

    entries: list[Entry]
    root: Location | None = None
    notes: Sequence[Note] = ()
    images: ImageFiles | None = None
    #: The files of a folder that are not read.
    passed_over: Sequence[Entry] = ()


def _find(location: Location, options: Options, output: Location | None) -> _Files:
    manifest = find_dataset(location)
    if manifest:
        _check_dataset_source(manifest.location.parent, options, output)
        return _Files([manifest])
    root, entries = list_files(location, output)
    if images := find_images(root, entries, options.format):
        return _Files(entries, root, images=images)
    read, notes = data_files(location, root, entries, options.format)
    _check_are_no_shards_with_a_rule(read[0].location, options)
    passed_over = set(visible_files(root, entries)).difference(read) if notes else ()
    return _Files(read, root, notes, passed_over=sorted(passed_over, key=lambda entry: entry.location.path))


def _check_are_no_shards_with_a_rule(file: Location, options: Options) -> None:
    """Refuse to divide a dataset's shards as if they were loose files, if it has a rule that they do not show."""
    if not options.has_shares or Check.SPLIT_RULE in options.allow or not tag_of(file.name):
        return
    manifest = find_dataset(file.parent)
    rule = read_manifest(manifest.location)._split_rule if manifest else None
    if rule and rule.is_binding:
        raise UsageError(
            f"{file} is a shard of a dataset, whose split rule only the manifest has.",
            f"Name the folder, {file.parent}. To ignore how it was split, use {Check.SPLIT_RULE.override}.",
        )


def _check_dataset_source(folder: Location, options: Options, output: Location | None) -> None:
    """Refuse the calls that can only be meant for other files in a dataset's folder."""
    hint = f"To read other files in that folder, name them or give a quoted glob, such as {folder / '*.csv'}."
    if options.format:
        raise UsageError(f"{folder} is a dataset, so it has no {option('format')}.", hint)
    if options.append and output and output.absolute() == folder.absolute():
        raise UsageError(f"{folder} is a dataset, and cannot be appended to itself.", hint)


def _open_images(given: list[Given], found: list[ImageFiles | None], options: Options, seen: list[Entry]) -> Source:
    each = list(filter(None, found))
    if len(each) < len(given) or len({one.name for one in given}) > 1:
        raise UsageError(
            f"The images in {each[0].root} cannot be paired with other sources by their order.",
            f"Name them in a column of the table, with {option('image')}; or pair files by their names, as in "
            f"{named_sources({'image': f'imgs/{ID}.jpg', 'mask': f'seg/{ID}.png'})}.",
        )
    # A shell makes many arguments of photos/* or photos/*/*.jpg, and the classes are in their paths.
    if len(each) > 1 and all(len(names_below(e, own.root)) == 1 for own in each for e in own.entries):
        entries = [replace(e, location=e.location.absolute()) for own in each for e in own.entries]
        root = entries[0].location.parent
        while root.parent != root and not all(e.location.path.startswith((root / "").path) for e in entries):
            root = root.parent
        each = list(filter(None, [find_images(root, entries, options.format)])) or each
    members = [open_images(own, given[0].name or "image", options) for own in each]
    seen += [entry for own in each for entry in (*own.coco, *own.voc)]
    seen += [entry for member in members for entry in member.entries if entry]
    if len(members) == 1:
        return members[0]
    return _end_to_end([(one.what, member) for one, member in zip(given, members, strict=True)], options)


def _open_tfrecords(given: list[Given], found: Mapping[int, _Files], options: Options) -> dict[Entry, Source]:
    """Those of one name are opened together."""
    by_name: dict[str | None, list[Entry]] = {}
    for number, files in found.items():
        if files.root and (options.format == "tfrecord" if options.format else are_tfrecords(files.entries)):
            by_name.setdefault(given[number].name, []).extend(files.entries)
    opened: dict[Entry, Source] = {}
    if by_name or options.raw:
        from ..formats.tfrecord.source import open_together

        opened |= open_together(list(by_name.values()), options)
    return opened


def _open_path(given: Given, files: _Files, options: Options, opened: Mapping[Entry, Source]) -> Source:
    first, name = files.entries[0], given.name or given.stem
    assert files.root
    if first.location == given.what:
        return opened.get(first) or open_file(first, name, options)
    source = open_folder(given.what, files.root, files.entries, name, given.name is not None, options, opened)
    check_no_rows_are_passed_over(source, files.entries, files.passed_over, options)
    source.notes = [*files.notes, *source.notes]
    return source


def _splits_in_memory(splits: Mapping[Any, Source]) -> Source:
    filled = [(str(split), source) for split, source in splits.items() if source.types]
    if not filled:
        raise SourceError("No split has any rows.")
    joined = SplitsSource(filled)
    joined.notes = empty_splits_note(split for split, source in splits.items() if not source.types)
    return joined


def _arrange(given: list[Given], opened: list[Source], options: Options) -> Source:
    """Sources of one name, and unnamed tables of the same columns, go end to end; the rest side by side."""
    groups: dict[object, list[tuple[object, Source]]] = {}
    by_letters: dict[str, list[Given]] = {}
    for number, (one, source) in enumerate(zip(given, opened, strict=True)):
        key: object = number if source.is_array else frozenset(source.types)
        if source.columns_vary:
            tables = ((k, group[0][1]) for k, group in groups.items() if isinstance(k, frozenset))
            key = next((k for k, first in tables if first.columns_vary and shares_columns(first, source)), key)
        groups.setdefault(one.name or key, []).append((one.what, source))
        if source.is_array and not one.name:
            by_letters.setdefault(re.sub(r"\d+", "", one.stem), []).append(one)
    for letters, alike in by_letters.items():
        if len(alike) > 1:
            _refuse_alike(letters.strip("_-. ") or "x", alike)
    members = [(key, _end_to_end(group, options)) for key, group in groups.items()]
    has_folder_of_splits = any(isinstance(m, SplitsSource) and "files" in (m.facts or ()) for _, m in members)
    declaring = sum(bool(member.splits) for _, member in members)
    if len(members) > 1 and (has_folder_of_splits or declaring > 1):
        return _side_by_side_in_each_split(members)
    return _side_by_side(members)


def _side_by_side_in_each_split(members: Sequence[tuple[object, Source]]) -> Source:
    """Rows are paired within each split, so that a difference in one cannot shift those of the next."""
    splits = [member.by_split if isinstance(member, SplitsSource) else {} for _, member in members]
    if not splits[0] or any(own.keys() != splits[0].keys() for own in splits):
        names = "; ".join(f"{m.label} has {listed(own) or 'none'}" for (_, m), own in zip(members, splits, strict=True))
        raise UsageError(
            f"Sources side by side must have the same splits: {names}.",
            f"Name their files alike, or merge them with {Check.DECLARED_SPLITS.override}.",
        )
    sides = [[(key, ConcatSource(own[s])) for (key, _), own in zip(members, splits, strict=True)] for s in splits[0]]
    source = SplitsSource(list(zip(splits[0], map(_side_by_side, sides), strict=True)))
    source.notes = [note for _, member in members for note in member.notes]
    source.datasets = [dataset for _, member in members for dataset in member.datasets]
    return source


def _side_by_side(members: Sequence[tuple[object, Source]]) -> Source:
    """Each comes with its name, if it was given one."""
    uses = Counter(column for _, member in members for column in member.types)
    sides: list[Source] = []
    for name, member in members:
        columns, renames = [column for column in member.types if column != SPLIT_COLUMN], {}
        if isinstance(name, str) and not member.is_array and len(columns) == 1:
            renames = {columns[0]: name}
        elif isinstance(name, str) and not member.is_array and any(uses[column] > 1 for column in columns):
            renames = {column: f"{name}.{column}" for column in columns}
        sides.append(AdaptedSource(member, renames) if renames else member)
    return ZipSource(sides) if len(sides) > 1 else sides[0]


def _end_to_end(named: Sequence[tuple[object, Source]], options: Options) -> Source:
    """Join sources, each given with its path or its value in memory. Paths may be named for splits."""
    members = [member for _, member in named]
    if len(members) == 1:
        return members[0]
    source = ConcatSource(members)
    paths = [what for what, _ in named if isinstance(what, Location)]
    if source.splits or len(paths) < len(members):
        return source
    splits = declared_splits(below_common_folder(paths), paths, options)
    if not splits:
        return source
    source = SplitsSource(list(zip(splits, members, strict=True)))
    source.notes = [splits_note(splits, source.label)]
    return source


def _refuse_alike(name: str, alike: list[Given]) -> None:
    if not all(isinstance(one.what, Location) for one in alike):
        raise UsageError("Several arrays need a name each.", 'Pass a dict, such as {"x": x, "y": y}.')
    more = " ..." if len(alike) > 2 else ""
    parts = named_sources({name: [one.what for one in alike[:2]]})
    features = named_sources({"a": alike[0].what, "b": alike[1].what})
    raise UsageError(
        f"{listed(one.what for one in alike)} could be parts of one array, or separate features.",
        f"To read them end to end: {parts}{more}. Side by side: {features}{more}.",
    )
