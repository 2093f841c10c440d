"""The layout of Zarr stores. Each is a folder, and is read as one file would be."""

from dataclasses import replace
from functools import partial

from ...._storage import Entry, Location
from ..paths import ZARR_MARKERS, names_below, natural_key
from ..table_files import describe_files
from .layout import Folder, Reading


def zarr_stores(folder: Folder) -> Reading | None:
    marked = [entry for entry in folder.all_entries if entry.location.name in ZARR_MARKERS]
    nodes = {tuple(names_below(entry, folder.root)[:-1]) for entry in marked}
    if not nodes:
        return None
    # A store's groups and arrays are marked as it is, so each file belongs to the highest marked folder above it.
    files_of_store: dict[tuple[str, ...], list[Entry]] = {}
    for entry in folder.all_entries:
        names = tuple(names_below(entry, folder.root))
        store = next((names[:depth] for depth in range(len(names)) if names[:depth] in nodes), None)
        if store is not None:
            files_of_store.setdefault(store, []).append(entry)
    stores = [_as_one_entry(folder.root, names, files) for names, files in files_of_store.items()]
    stores.sort(key=lambda entry: natural_key(entry.location.path))
    return Reading(
        formats=["zarr"],
        description="the Zarr stores in it",
        accounts_for={entry for files in files_of_store.values() for entry in files},
        files=partial(describe_files, folder.path, folder.root, stores, [], replace(folder.options, format="zarr")),
        is_named=True,
    )


def _as_one_entry(root: Location, names: tuple[str, ...], files: list[Entry]) -> Entry:
    """Return a store's folder, with a size and a time that change when any of its files does."""
    location = root / "/".join(names) if names else root
    size_bytes = sum(file.size_bytes for file in files)
    return Entry(location, size_bytes, max(file.modified_ns for file in files), is_folder=True)
