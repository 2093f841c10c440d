"""Telling a file's format: by its name, and where that leaves a doubt, by its first bytes."""

from typing import NamedTuple

from ..._errors import SourceError
from ..._storage import Entry, Location
from ..._wording import option
from ..registry import FORMATS, Format, all_format_names, format_named, plugin_formats

_COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
_UNSUPPORTED = (
    ".xml",
    ".xls",
    ".xlsx",
    ".ods",
    ".pkl",
    ".pickle",
    ".pt",
    ".orc",
    ".avro",
    ".tar",
    ".tgz",
)
# These are taken for CSV, but files of any kind have them.
_VAGUE = (".txt", ".data", ".dat")
# The readers of these formats cannot take a compressed file, such as data.h5.gz.
_NEVER_UNPACKED = ("arrow", "hdf5", "matlab", "netcdf")
_MAGIC_BYTES = 8


class FileName(NamedTuple):
    """A file's name without its extension, and that extension in lower case."""

    stem: str
    extension: str


def parse_file_name(name: str) -> FileName:
    """Take a name apart. A compressor's extension is ignored: a.jsonl.gz has ".jsonl", and a bare a.gz has ".csv"."""
    stem, dot, ending = name.rpartition(".")
    if not stem:
        return FileName(name, "")
    extension = dot + ending.lower()
    if extension in _COMPRESSED:
        inner = parse_file_name(stem)
        return FileName(inner.stem, inner.extension or ".csv")
    return FileName(stem, extension)


def format_by_name(name: str) -> Format | None:
    """Return the format that a file's extension stands for, if any."""
    extension = parse_file_name(name).extension
    for format in FORMATS.values():
        if extension in format.extensions:
            return format
    return _plugin_for(name) or _plugin_for(extension)


def _plugin_for(name: str) -> Format | None:
    """Return the plug-in that has this name's ending, which may have several parts, as .nii.gz has."""
    return next((format for format in plugin_formats().values() if name.lower().endswith(format.extensions)), None)


def is_documentation(name: str) -> bool:
    return name.lower().startswith(("readme", "license", "licence")) and not name.lower().endswith((".csv", ".parquet"))


def may_be_anything(name: str) -> bool:
    """Whether a file's name leaves its format open."""
    stem, extension = parse_file_name(name)
    is_only_compressed = extension == ".csv" and not name[len(stem) :].lower().startswith(".csv")
    return is_only_compressed or extension in _VAGUE or not format_by_name(name)


def format_of(entry: Entry, requested: str | None) -> Format:
    """Return the format that the user `requested`, or else the one that the file shows. An empty file is refused."""
    file = entry.location
    format = None if requested is None else format_named(requested)
    if requested == "samples" and format_by_name(file.name) is FORMATS["hdf5"]:
        format = FORMATS["hdf5"]  # Its opener looks for the samples inside the file.
    if not entry.size_bytes and file.entry():
        raise SourceError(f"{file} is empty: it has no rows.")
    if format:
        return format
    format = format_by_name(file.name)
    # CSV's extensions include vague ones such as .dat, so for those files the first bytes decide.
    if format and format.name != "csv":
        _check_can_be_unpacked(file, format)
        return format
    return _format_by_content(file)


def _check_can_be_unpacked(file: Location, format: Format) -> None:
    """Refuse a compressed file whose reader takes only plain ones. A plug-in may list a compressed ending."""
    reads_only_plain = format.name in _NEVER_UNPACKED or (format.plugin and not _plugin_for(file.name))
    if reads_only_plain and file.name.lower().endswith(_COMPRESSED):
        raise SourceError(f"{file} is compressed, and {format.name} files are read as they are.", "Unpack it first.")


def _format_by_content(file: Location) -> Format:
    with file.reader() as reader:
        head = reader.view(0, _MAGIC_BYTES).tobytes()
    for format in FORMATS.values():
        if head.startswith(format.magic):
            return format
    extension = parse_file_name(file.name).extension
    if extension == ".json":
        return FORMATS["jsonl"]
    if extension in _UNSUPPORTED:
        raise SourceError(
            f"{file}: {extension} files are not supported.",
            f"Save it as one of {', '.join(all_format_names())}. If it is one of those already, "
            f"say which with {option('format')}.",
        )
    return FORMATS["csv"]
