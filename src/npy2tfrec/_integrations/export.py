"""`export`: a subfolder for TFDS, or for DALI and the `tfrecord` package."""

from contextlib import closing
from functools import partial
from typing import Literal

from .._errors import UsageError, option, quoted, suggestion
from .._format.names import EXPORTS
from .._format.validation import read_manifest
from .._options.checks import progress_bar
from .._options.keywords import Dataset
from .dali import export_dali
from .tfds import export_tfds

_EXPORTERS = {"tfds": export_tfds, "dali": export_dali}


def export(path: Dataset, to: Literal["tfds", "dali"], *, progress: bool = False) -> str:
    """Write the subfolder that another reader needs. The shards are untouched, and must be uncompressed.

    Args:
        path: The dataset's folder or manifest.
        to: The reader. "dali" also serves the tfrecord package.
        progress: Show a progress bar.

    Returns:
        The subfolder's path.
    """
    bar = progress_bar(progress)
    if not isinstance(to, str) or to not in _EXPORTERS:
        raise UsageError(f"Cannot export to {quoted(to)}.", suggestion(to, _EXPORTERS))
    folder = read_manifest(path)._folder
    with folder.lock(), closing(bar):
        manifest = read_manifest(folder)
        for shard in (shard for split in manifest.splits.values() for shard in split.shards):
            if shard.compression != "none":
                raise UsageError(
                    f"{to} cannot read {shard.path}, which is gzip-compressed.",
                    f"Convert without {option('compression', 'gzip')}.",
                )
        target = folder / to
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
