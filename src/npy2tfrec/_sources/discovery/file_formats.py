"""Telling a file's format: by its name, and where that leaves a doubt, by its first bytes."""

import re
from contextlib import closing
from typing import NamedTuple

from ..._errors import SourceError
from ..._storage import Entry, Location
from ..._wording import named_sources, option
from ..registry import FORMATS, REPLACEABLE, Format, all_format_names, format_named, plugin_formats
from ..text import open_text

_COMPRESSED = (".gz", ".bz2", ".zst", ".xz", ".zip")
_UNSUPPORTED = (
    ".xml",
    ".xls",
    ".xlsx",
    ".ods",
    ".pt",
    ".orc",
    ".avro",
    ".tar",
    ".tgz",
)
# These are taken for CSV, but files of any kind have them.
_VAGUE = (".txt", ".data", ".dat")
# The readers of these formats cannot take a compressed file, such as data.h5.gz.
_NEVER_UNPACKED = ("arrow", "hdf5", "matlab", "netcdf", "raw")
_SAMPLE_FORMATS = {".npy": "npy", ".npz": "npz", ".mat": "matlab", ".nii": "nifti", ".tif": "tiff", ".tiff": "tiff"}
_RAW = (".bin", ".raw")
_PICKLES = (".pkl", ".pickle")
_PICKLE_MAGIC = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_MAGIC_BYTES = 8
_HEAD_BYTES = 4096
# Text has hardly any of these control characters. The others serve as spaces, delimiters or escapes.
_CONTROL_CHARACTER = re.compile("[\x00\x04-\x08\x0e-\x19]")
_CHARACTERS_PER_CONTROL = 32
_WIDE_ENCODINGS = ("utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be")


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
    ours = next((format for format in FORMATS.values() if extension in format.extensions), None)
    if ours and ours.name not in REPLACEABLE:
        return ours
    return _plugin_for(name) or _plugin_for(extension) or ours


def sample_format(name: str) -> str | None:
    """Return the format of a file that can hold the arrays of one sample, such as "npz" or "nifti", or else None."""
    return _SAMPLE_FORMATS.get(parse_file_name(name).extension)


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


def format_of(entry: Entry, requested: str | None, *, may_be_raw: bool = False) -> Format:
    """Return the format that the user `requested`, or else the one that the file shows. An empty file is refused."""
    file = entry.location
    format = None if requested is None else format_named(requested)
    if requested == "samples" and format_by_name(file.name) in (FORMATS["hdf5"], None):
        format = FORMATS["hdf5"]  # Its opener looks for the samples inside the file.
    if not entry.size_bytes and file.entry():
        raise SourceError(f"{file} is empty: it has no rows.")
    if format:
        return format
    extension = parse_file_name(file.name).extension
    format = format_by_name(file.name)
    # CSV's extensions include vague ones such as .dat, so for those files the first bytes decide.
    if format and format.name != "csv":
        _check_can_be_unpacked(file, format)
        return format
    if extension in _PICKLES:
        raise _pickle_error(file)
    # Bare values may start with any bytes, such as those of another format or of text.
    format = FORMATS["raw"] if may_be_raw and extension in _RAW else _format_by_content(file, may_be_raw=may_be_raw)
    if format.name == "raw":
        _check_can_be_unpacked(file, format)
    return format


def _check_can_be_unpacked(file: Location, format: Format) -> None:
    """Refuse a compressed file whose reader takes only plain ones. A plug-in may list a compressed ending."""
    reads_only_plain = format.name in _NEVER_UNPACKED or (format.plugin and not _plugin_for(file.name))
    if reads_only_plain and file.name.lower().endswith(_COMPRESSED):
        raise SourceError(f"{file} is compressed, and {format.name} files are read as they are.", "Unpack it first.")


def _format_by_content(file: Location, *, may_be_raw: bool) -> Format:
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
    if not may_be_anything(file.name) or not _is_binary(file):
        return FORMATS["csv"]
    if may_be_raw:
        return FORMATS["raw"]
    if head.startswith(_PICKLE_MAGIC) and extension not in _RAW:
        raise _pickle_error(file)
    raise SourceError(
        f"{file} is not text, and starts as no known format does.",
        f"If it holds bare values, give their type, as in {named_sources({'x': file})} with "
        f"{option('raw', 'x=uint16')}, or with the shape of a row too: {option('raw', 'x=float32:28,28')}. "
        f"Otherwise name its {option('format')}.",
    )


def _is_binary(file: Location) -> bool:
    """Whether a file's first bytes, once decompressed, are text in no encoding."""
    with closing(open_text(file, "utf-8")) as stream:
        head = stream.read(0, _HEAD_BYTES).tobytes()
    if not _has_control_characters(head.decode("latin-1")):
        return parse_file_name(file.name).extension in _RAW and b"\n" not in head
    return not any(_is_wide_text(head, encoding) for encoding in _WIDE_ENCODINGS)


def _has_control_characters(text: str) -> bool:
    return len(_CONTROL_CHARACTER.findall(text)) * _CHARACTERS_PER_CONTROL > len(text)


def _is_wide_text(head: bytes, encoding: str) -> bool:
    """Whether bytes are UTF-16 or UTF-32 text. Most 16-bit numbers are characters, so that takes a mark or ASCII."""
    text = head.decode(encoding, "replace")
    is_mostly_ascii = 2 * len(text.encode("ascii", "ignore")) > len(text)
    return (text.startswith("\ufeff") or is_mostly_ascii) and not _has_control_characters(text)


def _pickle_error(file: Location) -> SourceError:
    if file.name.lower().endswith(_COMPRESSED):
        line = f"import pandas, npy2tfrec; npy2tfrec.convert(pandas.read_pickle({str(file)!r}), 'out')"
    else:
        line = f"import pickle, npy2tfrec; npy2tfrec.convert(pickle.load(open({str(file)!r}, 'rb')), 'out')"
    return SourceError(
        f"{file} is a pickle. Loading one can run any code, so it is never loaded.",
        f"If you trust it, convert it in Python with `{line}`.",
    )
