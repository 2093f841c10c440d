"""`export`: a subfolder for TFDS or DALI, or the data itself in another form."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Literal

from .._errors import UsageError, option, quoted, suggestion
from .._format.names import EXPORTS
from .._format.validation import read_manifest
from .._options.checks import checked, progress_bar, switch
from .._options.keywords import Dataset, Path
from .._progress import ProgressBar
from .._storage import Location, locate
from .dali import export_dali
from .detection import detection_files, export_detection
from .files import export_npy, export_parquet, files_of
from .folder import replacing_export
from .tfds import export_tfds

_EXPORTERS: dict[str, Callable[..., None]] = {
    "tfds": export_tfds,
    "dali": export_dali,
    "parquet": export_parquet,
    "npy": export_npy,
    "detection": export_detection,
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
    bar, overwrite = progress_bar(progress), checked("overwrite", overwrite, switch)
    if not isinstance(to, str) or to not in _EXPORTERS:
        raise UsageError(f"Cannot export to {quoted(to)}.", suggestion(to, _EXPORTERS))
    if to in EXPORTS and output is not None:
        raise UsageError(f"The {to} export goes inside the dataset's folder.", f"Leave out {option('output')}.")
    if to in EXPORTS:
        return _add_subfolder(read_manifest(path)._folder, to, bar)
    if output is None:
        raise UsageError(f"The {to} export needs a folder.", f"Name one with {option('output')}.")
    manifest, target = read_manifest(path), locate(output)
    files = detection_files(manifest, target) if to == "detection" else files_of(manifest, to, target)
    for folder in dict.fromkeys([target, *(file.parent for file in files)]):
        if (entry := folder.entry()) and not entry.is_folder:
            raise UsageError(f"{folder} is a file, and the export needs a folder.", f"Change {option('output')}.")
    if len({file.path.casefold() for file in files}) < len(files):
        raise UsageError(
            "Two features or splits differ only in case, which many disks do not tell apart in the names of files.",
            f"Rename one. For features, {option('to', 'parquet')} keeps both.",
        )
    bar.total_bytes = sum(split.bytes for split in manifest.splits.values())
    with closing(bar), replacing_export(target, files, overwrite) as folder:
        _EXPORTERS[to](manifest, folder, partial(bar, "Exporting"))
    return str(target)


def _add_subfolder(folder: Location, to: str, bar: ProgressBar) -> str:
    with folder.lock(), closing(bar):
        manifest = read_manifest(folder)
        for shard in (shard for split in manifest.splits.values() for shard in split.shards):
            if shard.compression != "none":
                raise UsageError(
                    f"{to} cannot read {shard.path}, which is gzip-compressed.",
                    f"Convert without {option('compression', 'gzip')}.",
                )
        target = folder / to
        target.remove_unfinished_files()
        try:
            bar.total_bytes = sum(split.bytes for split in manifest.splits.values())
            _EXPORTERS[to](manifest, target, partial(bar, "Exporting"))
        except BaseException:
            for entry in target.entries():
                if EXPORTS[to].fullmatch(entry.location.name):
                    entry.location.remove()
            target.remove_folder()
            raise
    return str(target)
