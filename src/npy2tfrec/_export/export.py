"""`export`: a subfolder for TFDS or DALI, or the data itself in another form."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Literal

from .._errors import UsageError
from .._format.manifest import Manifest
from .._format.names import EXPORTS
from .._format.validation import read_manifest
from .._options.checks import checked, progress_bar, switch
from .._options.keywords import Dataset, Path
from .._progress import ProgressBar
from .._storage import Location, locate
from .._wording import option, quoted, suggestion
from .dali import export_dali
from .detection import detection_files, export_detection
from .folder import replacing_export
from .npy import export_npy, npy_files
from .parquet import export_parquet, parquet_files
from .splits import ReportBytes
from .tfds import export_tfds

#: Each writes a dataset into a folder.
_EXPORTERS: dict[str, Callable[[Manifest, Location, ReportBytes], None]] = {
    "tfds": export_tfds,
    "dali": export_dali,
    "parquet": export_parquet,
    "npy": export_npy,
    "detection": export_detection,
}
#: Each lists the files of an export that has a folder of its own. The other exports go inside the dataset's folder.
_FILE_LISTERS: dict[str, Callable[[Manifest, Location], list[Location]]] = {
    "parquet": parquet_files,
    "npy": npy_files,
    "detection": detection_files,
}


def export(
    path: Dataset,
    to: Literal["tfds", "dali", "parquet", "npy", "detection"],
    output: "Path | None" = None,
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> str:
    """Write a dataset's rows as Parquet or NPY files, or add the subfolder that another TFRecord reader needs.

    Args:
        path: The dataset's folder or manifest.
        to: "parquet" writes SPLIT.parquet, and "npy" SPLIT/FEATURE.npy. "detection" writes SPLIT.tfrecord and a
            label map for the TensorFlow Object Detection API. "tfds" and "dali" need uncompressed shards, and leave
            them untouched. "dali" also serves the tfrecord package.
        output: The folder for "parquet", "npy" and "detection".
        overwrite: Replace the export that is there. It stays whole until the new one is.
        progress: Show a progress bar.

    Returns:
        The folder that was written.
    """
    bar = progress_bar(progress)
    overwrite = checked("overwrite", overwrite, switch)
    if not isinstance(to, str) or to not in _EXPORTERS:
        raise UsageError(f"Cannot export to {quoted(to)}.", suggestion(to, _EXPORTERS))
    goes_inside_dataset = to in EXPORTS
    if goes_inside_dataset:
        if output is not None:
            raise UsageError(f"The {to} export goes inside the dataset's folder.", f"Leave out {option('output')}.")
        return str(_add_subfolder(read_manifest(path)._folder, to, bar))
    if output is None:
        raise UsageError(f"The {to} export needs a folder.", f"Name one with {option('output')}.")
    manifest = read_manifest(path)
    target = locate(output)
    files = _FILE_LISTERS[to](manifest, target)
    _check_files_can_be_made(target, files)
    with closing(bar), replacing_export(target, files, overwrite=overwrite) as staging:
        _run_exporter(to, manifest, staging, bar)
    return str(target)


def _run_exporter(to: str, manifest: Manifest, folder: Location, bar: ProgressBar) -> None:
    bar.total_bytes = sum(split.bytes for split in manifest.splits.values())
    _EXPORTERS[to](manifest, folder, partial(bar, "Exporting"))


def _check_files_can_be_made(target: Location, files: list[Location]) -> None:
    """Refuse an export if a file stands where it needs a folder, or if two of its paths differ only in case."""
    folders = dict.fromkeys([target, *(file.parent for file in files)])
    for folder in folders:
        entry = folder.entry()
        if entry and not entry.is_folder:
            raise UsageError(f"{folder} is a file, and the export needs a folder.", f"Change {option('output')}.")
    if len({file.path.casefold() for file in files}) < len(files):
        raise UsageError(
            "Two features or splits differ only in case, which many disks do not tell apart in the names of files.",
            f"Rename one. For features, {option('to', 'parquet')} keeps both.",
        )


def _add_subfolder(dataset_folder: Location, to: str, bar: ProgressBar) -> Location:
    """Write an export inside the dataset's folder, and return where. If that fails, none of its files is left."""
    with dataset_folder.lock(), closing(bar):
        # Another run may have replaced the dataset before the lock was taken.
        manifest = read_manifest(dataset_folder)
        _check_uncompressed(manifest, to)
        target = dataset_folder / to
        target.remove_unfinished_files()
        try:
            _run_exporter(to, manifest, target, bar)
        except BaseException:
            _remove_subfolder(target, to)
            raise
    return target


def _check_uncompressed(manifest: Manifest, to: str) -> None:
    for split in manifest.splits.values():
        for shard in split.shards:
            if shard.compression != "none":
                raise UsageError(
                    f"{to} cannot read {shard.path}, which is gzip-compressed.",
                    f"Convert without {option('compression', 'gzip')}.",
                )


def _remove_subfolder(subfolder: Location, to: str) -> None:
    """Remove the files of an export, and their folder unless it holds others."""
    exported_name = EXPORTS[to]
    for entry in subfolder.entries():
        if exported_name.fullmatch(entry.location.name):
            entry.location.remove()
    subfolder.remove_folder()
