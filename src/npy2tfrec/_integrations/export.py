"""`export`: a subfolder for TFDS, or for DALI and the `tfrecord` package."""

import os

from .._errors import UsageError, option, quoted, suggestion
from .._format.manifest import Manifest
from .._format.names import EXPORTS
from .._format.validation import read_manifest
from .dali import export_dali
from .tfds import export_tfds

_EXPORTERS = {"tfds": export_tfds, "dali": export_dali}


def export(path: str | os.PathLike[str] | Manifest, to: str) -> str:
    """Write the subfolder `to` ("tfds" or "dali") of a dataset, and return its path. Shards are untouched."""
    if to not in _EXPORTERS:
        raise UsageError(f"Cannot export to {quoted(to)}.", suggestion(to, _EXPORTERS))
    folder = read_manifest(path)._folder
    with folder.lock():
        manifest = read_manifest(folder)
        for shard in (shard for split in manifest.splits.values() for shard in split.shards):
            if shard.compression != "none":
                raise UsageError(
                    f"{to} cannot read {shard.path}, which is gzip-compressed.",
                    f"Convert without {option('compression', 'gzip')}.",
                )
        target = folder / to
        try:
            _EXPORTERS[to](manifest, target)
        except BaseException:
            for entry in target.entries():
                if EXPORTS[to].fullmatch(entry.location.name):
                    entry.location.remove()
            target.remove_folder()
            raise
    return str(target)
