"""The file formats that we read. A new one is a module with a Source, and a line in FORMATS."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from .._errors import SourceError, UsageError, option, quoted, suggestion
from .._notes import Note
from .._options.convert import Options
from .._storage import Entry

if TYPE_CHECKING:  # The flags list the formats, and --help should not wait for NumPy.
    from . import public
    from .base import Source

_COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
_UNSUPPORTED = (
    *(".json", ".xml", ".xls", ".xlsx", ".ods", ".mat", ".pkl", ".pickle"),
    *(".pt", ".orc", ".avro", ".tar", ".tgz"),
)


@dataclass(frozen=True)
class Format:
    #: "module:callable", imported on first use. It takes the file's entry, an array's name and the options.
    opener: str
    extensions: tuple[str, ...]
    magic: tuple[bytes, ...] = ()
    #: In a folder of several formats, only those of the lowest rank are data. A notes.txt beside Parquet is no table.
    rank: int = 3


FORMATS = {
    "npy": Format("arrays.npy:NpyFile", (".npy",), (b"\x93NUMPY",), 0),
    "npz": Format("arrays.npz:open_npz", (".npz",), rank=0),
    "parquet": Format("parquet:ParquetFile", (".parquet", ".pq", ".parq"), (b"PAR1\x15",), 0),
    "csv": Format("csv.source:CsvFile", (".csv", ".tsv", ".tab", ".psv", ".txt", ".data", ".dat"), rank=1),
    "jsonl": Format("jsonl:open_jsonl", (".jsonl", ".ndjson"), rank=2),
    "arrow": Format("arrow_ipc:open_arrow", (".arrow", ".arrows", ".feather", ".ipc"), (b"ARROW1\0", b"\xff" * 4)),
    "hdf5": Format("arrays.hdf5:open_hdf5", (".h5", ".hdf5", ".hdf", ".he5"), (b"\x89HDF\r\n\x1a\n",)),
    "tfrecord": Format("tfrecord.source:open_alone", ()),  # Known by their content, before any is opened.
    "images": Format("images.find:not_an_image", ()),  # So are these, by the folder as a whole.
}


@cache
def _plugins() -> "dict[str, type[public.Source]]":
    """The formats that other packages add. They cannot replace ours, and a broken one does not stop the others."""
    from importlib.metadata import entry_points

    from .public import Source

    found = {}
    for point in entry_points(group="npy2tfrec.sources"):
        try:
            if not issubclass(kind := point.load(), Source):
                raise TypeError("it is not a subclass of npy2tfrec.Source")
            if isinstance(kind.extensions, str) or not all(one.startswith(".") for one in kind.extensions):
                raise TypeError('its extensions are not a tuple such as (".fasta",)')
            found[point.name.lower()] = kind
        except Exception as error:
            Note(f"The plug-in {quoted(point.name)} ({point.value}) cannot be loaded: {error}.").warn(stacklevel=2)
    return {name: kind for name, kind in found.items() if name not in FORMATS}


def split_name(file_name: str) -> tuple[str, str]:
    """A file's stem, and its extension in lower case. That of a compressor is passed over."""
    stem, dot, extension = file_name.rpartition(".")
    if not stem:
        return file_name, ""
    extension = dot + extension.lower()
    if extension in _COMPRESSED:
        stem, inner = split_name(stem)
        return stem, inner or ".csv"
    return stem, extension


def format_by_name(file_name: str) -> str | None:
    extension = split_name(file_name)[1]
    if found := next((name for name, known in FORMATS.items() if extension in known.extensions), None):
        return found
    return _plugin_for(file_name) or _plugin_for(extension)


def _plugin_for(file_name: str) -> str | None:
    """An extension may have several parts, as .nii.gz has."""
    endings = ((name, ending.lower()) for name, kind in _plugins().items() for ending in kind.extensions)
    return next((name for name, ending in endings if file_name.lower().endswith(ending)), None)


def may_be_anything(file_name: str) -> bool:
    """Whether its name leaves its format open."""
    stem, extension = split_name(file_name)
    is_only_compressed = extension == ".csv" and not file_name[len(stem) :].lower().startswith(".csv")
    return is_only_compressed or extension in (".txt", ".data", ".dat") or not format_by_name(file_name)


def rank_of(format: str) -> int:
    return FORMATS[format].rank if format in FORMATS else Format.rank


def _format_of(entry: Entry) -> str:
    named = format_by_name(entry.location.name)
    is_raw = named in ("arrow", "hdf5") or (named and named not in FORMATS and not _plugin_for(entry.location.name))
    if is_raw and entry.location.name.lower().endswith(_COMPRESSED):
        raise SourceError(
            f"{entry.location} is compressed, and {named} files are read as they are.", "Unpack it first."
        )
    if named not in (None, "csv"):
        return named
    with entry.location.reader() as reader:
        head = reader.view(0, 8).tobytes()
    for name, known in FORMATS.items():
        if head.startswith(known.magic):
            return name
    if (extension := split_name(entry.location.name)[1]) in _UNSUPPORTED:
        raise SourceError(
            f"{entry.location}: {extension} files are not supported.",
            f"Save it as one of {', '.join([*FORMATS, *_plugins()])}. If it is one of those already, "
            f"say which with {option('format')}.",
        )
    return "csv"


def open_file(entry: Entry, name: str, options: Options) -> "Source":
    if options.format is not None and options.format not in FORMATS and options.format not in _plugins():
        raise UsageError(
            f"{option('format')}: there is no format {quoted(options.format)}.",
            suggestion(options.format, [*FORMATS, *_plugins()]),
        )
    if not entry.size_bytes and entry.location.entry():
        raise SourceError(f"{entry.location} is empty: it has no rows.")
    if (format := options.format or _format_of(entry)) not in FORMATS:
        from .batched import BatchedFile

        return BatchedFile(entry, _plugins()[format], format)
    module, _, opener = FORMATS[format].opener.partition(":")
    return getattr(import_module(f".formats.{module}", __package__), opener)(entry, name, options)
