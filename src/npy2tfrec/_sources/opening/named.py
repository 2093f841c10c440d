"""From the argument `sources`, in any of its forms, to a list of named sources."""

import os
import re
from dataclasses import dataclass
from typing import Any

from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.names import MANIFEST
from ..._storage import Location, locate
from ..._storage.system import forward_slashes
from ..._wording import quoted
from ..arrays.tensors import is_mapping
from ..discovery.file_formats import format_by_name, parse_file_name
from ..memory.iterators import is_huggingface
from ..memory.libraries import is_instance_of
from ..memory.mappings import sources_in

_NAME_AND_PATH = re.compile(r"(?P<name>[^=/]+)=(?P<path>.+)", re.DOTALL)
_WILDCARDS = re.compile(r"\{id\}|[*?]|\[.*?\]")
# To tell a list of paths from a list of text values, this many of its items are looked for as files.
_PATHS_LOOKED_FOR = 20


@dataclass(frozen=True)
class NamedSource:
    """One source as the user gave it, before it is opened."""

    #: The name that the user gave it, if any.
    name: str | None
    #: A `Location`, or a value in memory.
    value: Any

    @property
    def path(self) -> Location | None:
        return self.value if isinstance(self.value, Location) else None

    @property
    def stem(self) -> str:
        """The last name in its path that is not empty without its extension and wildcards, or "x" if it has no path."""
        path = self.path
        if path is None:
            return "x"
        if path.name == MANIFEST:
            path = path.parent
        entry = path.entry()
        for name in reversed(path.absolute().path.split("/")):
            stem = name.removesuffix(".zarr") if entry and entry.is_folder else parse_file_name(name).stem
            if not entry:
                stem = _WILDCARDS.sub("", stem).strip("_-. ")
            if stem:
                return os.fsencode(stem).decode(errors="replace")
        return "x"

    @property
    def feature_name(self) -> str:
        """What its feature is called if it is an array, which has no column name of its own."""
        return self.name or self.stem


def parse_sources(sources: Any) -> list[NamedSource]:
    """Return each path or value in memory that the argument holds, with its name."""
    if is_huggingface(sources, "DatasetDict", "IterableDatasetDict"):  # Its keys are splits, and no names.
        return [NamedSource(None, dict(sources))]
    if is_mapping(sources):
        by_name = sources_in(sources)
        return [NamedSource(str(name), value) for name, values in by_name.items() for value in _values_in(values)]
    items = sources if isinstance(sources, list | tuple) else [sources]
    named = [source for item in items for source in _parse_item(item)]
    if not named:
        raise UsageError("There is nothing to convert.", "Name at least one source.")
    return named


def _parse_item(item: Any) -> list[NamedSource]:
    if isinstance(item, str):
        item = forward_slashes(item)
        match = _NAME_AND_PATH.fullmatch(item)
        # A path that exists as written wins: year=2024/part.parquet is no NAME=PATH.
        if match and not os.path.exists(item) and not os.path.isdir(item.partition("/")[0]):
            return [NamedSource(match["name"], locate(match["path"]))]
    if is_mapping(item):
        return parse_sources(item)
    may_have_name = is_instance_of(item, "pandas", "Series") or is_instance_of(item, "xarray", "DataArray")
    has_name = may_have_name and item.name is not None
    return [NamedSource(str(item.name) if has_name else None, _values_in(item)[0])]


def _values_in(value: Any) -> list[Any]:
    """Return what stands under one name: a path, several paths, or one value in memory."""
    if isinstance(value, str | os.PathLike):
        return [locate(value)]
    if isinstance(value, Manifest):
        return [value._folder / MANIFEST]
    if is_mapping(value):
        is_hdf5 = type(value).__module__.startswith("h5py")
        hint = "Give the HDF5 file's path instead." if is_hdf5 else "Give each array or table a name of its own."
        raise UsageError("A source cannot be a dict within a dict.", hint)
    if not isinstance(value, list | tuple):
        return [value]
    if value and all(isinstance(item, str | os.PathLike) for item in value):
        return _as_paths(value)
    if any(getattr(item, "ndim", 0) for item in value):
        raise UsageError(
            "A list of arrays under one name could be rows or parts.",
            "Join them first: np.stack for rows, np.concatenate for parts, or pa.array for ragged rows.",
        )
    return [value]


def _as_paths(texts: list[Any] | tuple[Any, ...]) -> list[Location]:
    """Return a list of text as paths, unless it looks like a column of values."""
    paths = [locate(text) for text in texts]
    looks_like_a_file = format_by_name(paths[0].name) or "*" in paths[0].path
    if not looks_like_a_file and not any(path.entry() for path in paths[:_PATHS_LOOKED_FOR]):
        raise UsageError(
            f"A list of text is taken for paths, and {quoted(texts[0])} does not exist.",
            "To pass the text as values, make it an array: np.array(values).",
        )
    return paths
