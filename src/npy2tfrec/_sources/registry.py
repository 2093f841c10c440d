"""The file formats that we read. A new one is a module with a Source, and a line in FORMATS."""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from .._errors import SourceError, UsageError, option, quoted, suggestion
from .._options.convert import Options
from .._storage import Entry

if TYPE_CHECKING:  # The flags list the formats, and --help should not wait for NumPy.
    from .base import Source

_COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
_UNSUPPORTED = (
    *(".json", ".xml", ".xls", ".xlsx", ".ods", ".h5", ".hdf5", ".mat", ".pkl", ".pickle"),
    *(".pt", ".feather", ".arrow", ".orc", ".avro", ".tfrecord", ".tfrecords", ".tar", ".tgz"),
)


@dataclass(frozen=True)
class Format:
    #: "module:callable", imported on first use. It takes the file's entry, an array's name and the options.
    opener: str
    extensions: tuple[str, ...]
    magic: bytes = b""


FORMATS = {
    "npy": Format("npy:NpyFile", (".npy",), b"\x93NUMPY"),
    "npz": Format("npz:open_npz", (".npz",)),
    "parquet": Format("parquet:ParquetFile", (".parquet", ".pq", ".parq"), b"PAR1\x15"),
    "csv": Format("csv.source:CsvFile", (".csv", ".tsv", ".tab", ".psv", ".txt", ".data", ".dat")),
    "jsonl": Format("jsonl:open_jsonl", (".jsonl", ".ndjson")),
}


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
    return next((name for name, known in FORMATS.items() if extension in known.extensions), None)


def _format_of(entry: Entry) -> str:
    named = format_by_name(entry.location.name)
    if named not in (None, "csv"):
        return named
    with entry.location.reader() as reader:
        head = reader.view(0, 8).tobytes()
    for name, known in FORMATS.items():
        if known.magic and head.startswith(known.magic):
            return name
    if (extension := split_name(entry.location.name)[1]) in _UNSUPPORTED:
        raise SourceError(
            f"{entry.location}: {extension} files are not supported.",
            f"Save it as one of {', '.join(FORMATS)}. If it is one of those already, "
            f"say which with {option('format')}.",
        )
    return "csv"


def open_file(entry: Entry, name: str, options: Options) -> "Source":
    if options.format is not None and options.format not in FORMATS:
        raise UsageError(
            f"{option('format')}: there is no format {quoted(options.format)}.", suggestion(options.format, FORMATS)
        )
    if not entry.size_bytes and entry.location.entry():
        raise SourceError(f"{entry.location} is empty: it has no rows.")
    module, _, opener = FORMATS[options.format or _format_of(entry)].opener.partition(":")
    return getattr(import_module(f".{module}", __package__), opener)(entry, name, options)
