"""Joining the files of a folder or a glob: end to end, with Hive keys as columns, and in their splits."""

from typing import Any

from ..._columns.batch import NoteCounts
from ..._notes import Note
from ..._options.convert import Options
from ..combine.adapted import AdaptedSource, SplitsSource
from ..combine.concat import ConcatSource, shares_columns
from ..discovery.file_set import FileSet
from ..discovery.paths import names_below
from ..discovery.splits import all_or_no_splits, splits_note
from ..formats.media.folders import columns_of_paths
from ..source import SizedSource
from .array_folders import check_arrays_are_parts_of_one, row_count
from .named import NamedSource
from .sample_folders import has_class_folders


def join_folder(named: NamedSource, files: FileSet, members: list[SizedSource], options: Options) -> SizedSource:
    """Return one source of the `members`, which are the opened files."""
    details = _details(files, members)
    is_settled = named.name is not None or (options.format and has_class_folders(files))
    if not is_settled and all(member.is_array for member in members):
        check_arrays_are_parts_of_one(files, members, named.stem, options)
    for member in members:
        # Polars writes a partition's key into its files too. A model must not learn from the name of the split.
        if files.split_key and files.split_key in member.types:
            member.ids = [*member.ids, files.split_key]
    if options.format == "samples" and has_class_folders(files):
        members = _with_classes_of_folders(files, members, options)
    members = _with_partition_columns(files, members)
    source = ConcatSource(members)
    notes = [*files.notes, *_notes_on_unlike_files(members)]
    splits = all_or_no_splits([file.split for file in files.files], [entry.location for entry in files.entries])
    if splits:
        source = SplitsSource(list(zip(splits, members, strict=True)))
        if len(source.splits) > 1:
            notes.append(splits_note(splits, files.path))
    source.label = str(files.path)
    source.notes = notes
    source.details = details
    return source


def _details(files: FileSet, members: list[SizedSource]) -> dict[str, Any]:
    """Return what the manifest records of the folder, on top of what was detected of its first file."""
    details: dict[str, Any] = {"path": str(files.path), "files": len(members)}
    if files.format.name == "tfrecord":
        detected = [member.report({}, NoteCounts()).detected[0] for member in members]
        details["records"] = sum(file["records"] for file in detected)
        details["compression"] = " and ".join(sorted({file["compression"] for file in detected}))
    return details


def _with_classes_of_folders(files: FileSet, members: list[SizedSource], options: Options) -> list[SizedSource]:
    """Add the label that their folders name to HDF5 files of samples, and put the folders in the ids that are names."""
    paths = ["/".join(names_below(entry, files.root)) for entry in files.entries]
    columns, _ = columns_of_paths(files.root, paths, options)
    adapted: list[SizedSource] = []
    for number, member in enumerate(members):
        constants = {}
        if "label" in columns and "label" not in member.types:
            constants["label"] = columns["label"][number : number + 1]
        if member.ids and row_count(member) == 1:
            constants[member.ids[0]] = columns["id"][number : number + 1]
        source = AdaptedSource(member, constants=constants)
        source.labels = ["label"] if "label" in columns else member.labels
        adapted.append(source)
    return adapted


def _with_partition_columns(files: FileSet, members: list[SizedSource]) -> list[SizedSource]:
    """Add a column for each Hive key, as in year=2024/, that the files lack. Its type is inferred as for CSV cells."""
    keys = [key for key in files.files[0].partition if key not in members[0].types]
    if not keys:
        return members
    from ..formats.csv.cells import parse_texts

    columns = {key: parse_texts(key, [file.partition[key] for file in files.files]) for key in keys}
    return [
        AdaptedSource(member, constants={key: values[number : number + 1] for key, values in columns.items()})
        for number, member in enumerate(members)
    ]


def _notes_on_unlike_files(members: list[SizedSource]) -> list[Note]:
    first = members[0]
    for member in members:
        if member.columns_vary and not shares_columns(member, first):
            difference = f"{member.label} has mostly other keys than {first.label}."
            return [Note(f"{difference} Their rows were not joined, only stacked.")]
    return []
