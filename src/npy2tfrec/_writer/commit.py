"""The commit: replacing a folder's manifest, which is the only step of a run that readers can see."""

from typing import Protocol

from .._format.manifest import Manifest, serialise
from .._format.names import EXPORTS, MANIFEST
from .._format.validation import parse_manifest
from .._notes import Note
from .._storage import Location
from .._wording import either


class StagedFiles(Protocol):
    """The files that a run has written, and that no manifest names yet."""

    def sync(self) -> None:
        """Make the files outlast a crash."""

    def check(self, manifest: Manifest) -> None:
        """Raise an error unless the run still holds the folder's lock, and `manifest` may take effect."""

    def remove_replaced(self, manifest: Manifest) -> None:
        """Remove the files that are not needed now that `manifest` has taken effect."""


def commit(
    folder: Location, manifest: Manifest, files: StagedFiles, *, is_replacing: bool, scratch: Location | None = None
) -> Manifest:
    """Make `manifest` the folder's own, and return it as a reader would find it.

    After a crash at any step, the folder holds either the whole old dataset or the whole new one.

    Args:
        folder: The dataset's folder, which must be locked.
        manifest: The new manifest.
        files: The new files that it names.
        is_replacing: Whether the folder has a manifest already.
        scratch: A folder for the manifest's file until it is whole.
    """
    data = serialise(manifest)
    validated = parse_manifest(data, folder / MANIFEST)
    files.sync()
    files.check(validated)
    if is_replacing:
        # They go first, so that an export never describes another dataset than the one beside it.
        _remove_exports(folder)
    (folder / MANIFEST).write_bytes(data, scratch)
    folder.sync_folder()
    files.remove_replaced(validated)
    return validated


def _remove_exports(folder: Location) -> None:
    """Remove the files that `export` made of the old dataset, and tell the user."""
    for name, file_pattern in EXPORTS.items():
        export = folder / name
        export.remove_unfinished_files()
        files = [entry.location for entry in export.entries() if file_pattern.fullmatch(entry.location.name)]
        if not files:
            continue
        # The JSON files describe the others, so without them what is left does not pass for a whole export.
        descriptions = [file for file in files if file.name.endswith(".json")]
        folder.map_in_parallel(lambda file: file.remove(), descriptions)
        folder.map_in_parallel(lambda file: file.remove(), files)
        export.remove_folder()
        command = either(f"npy2tfrec export --to {name}", f'npy2tfrec.export(path, to="{name}")')
        Note(f"Removed the {name} export, which is out of date. Run `{command}` again.").log()
