"""Opening each `FileSet` with the openers that the registry has for its formats."""

from collections.abc import Sequence
from dataclasses import replace

from ..._options.convert import Options
from ..._options.selector import pattern_matches
from ..._storage import Entry
from ..discovery.file_set import DataFile, FileSet
from ..registry import Format
from ..source import SizedSource
from .folders import join_folder
from .named import NamedSource
from .passed_over import check_no_rows_are_passed_over


class FileOpener:
    """Opens the file sets of one conversion. It is given them all at once, since TFRecord files share one schema."""

    def __init__(self, file_sets: Sequence[tuple[NamedSource, FileSet]], options: Options) -> None:
        self._options = options
        self._opened_in_groups = _open_groups(file_sets, options)

    def open(self, named: NamedSource, files: FileSet) -> SizedSource:
        name = named.feature_name
        if files.format.unit == "folder":
            return files.format.load_opener()(files, name, self._options)

        def open_file(file: DataFile) -> SizedSource:
            if file.format.unit == "group":
                return self._opened_in_groups[file.entry]
            return file.format.load_opener()(file.entry, name, self._options)

        if files.is_one_named_file:
            return open_file(files.files[0])
        members = files.path.map_in_parallel(open_file, files.files)
        source = join_folder(named, files, members, self._options)
        check_no_rows_are_passed_over(source, files, self._options)
        return source


def _open_groups(file_sets: Sequence[tuple[NamedSource, FileSet]], options: Options) -> dict[Entry, SizedSource]:
    """Open the files of formats that are opened in groups. The files that the user gave one name are a group."""
    groups: dict[tuple[Format, str | None], list[Entry]] = {}
    for named, files in file_sets:
        if files.format.unit == "group":
            groups.setdefault((files.format, named.name), []).extend(files.entries)
    opened: dict[Entry, SizedSource] = {}
    for (format, name), entries in groups.items():
        distinct_entries = list(dict.fromkeys(entries))
        sources = format.load_opener()(distinct_entries, name, options)
        opened.update(zip(distinct_entries, sources, strict=True))
    if options.raw:
        from ..formats.tfrecord.source import check_raw_keys_exist

        check_raw_keys_exist(opened.values(), _without_types_of_raw_files(file_sets, options))
    return opened


def _without_types_of_raw_files(file_sets: Sequence[tuple[NamedSource, FileSet]], options: Options) -> Options:
    """Return the options with only those types in `raw=` that must be meant for the keys of TFRecords."""
    from ..formats.arrays.raw import row_type

    specs = options.raw
    for named, files in file_sets:
        if files.format.name == "raw":
            row_type(files.path, named.feature_name, options)  # This refuses a source that has no type.
            specs = tuple(spec for spec in specs if not pattern_matches(spec.rpartition("=")[0], named.feature_name))
    return replace(options, raw=specs)
