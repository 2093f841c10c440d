"""The formats that we read. A new one is a module in `formats/` with a `Source`, and a line in FORMATS."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal

from .._errors import UsageError
from .._notes import Note
from .._wording import option, quoted, suggestion

if TYPE_CHECKING:  # The flags list the formats, and --help should not wait for NumPy.
    from .source import Source


@dataclass(frozen=True)
class Format:
    """How the files of one format are recognised and opened."""

    name: str
    #: The "module:callable" in `formats/` that opens them, which is imported on first use. See `unit`.
    opener: str = ""
    extensions: tuple[str, ...] = ()
    #: The bytes that its files may start with.
    magic: tuple[bytes, ...] = ()
    #: In a folder of several formats, only the files of the lowest rank are read, so notes.txt loses to Parquet.
    rank: int = 3
    #: The opener is called as `opener(files, array_name, options)`. This says what `files` is:
    #: - "file": one `Entry`. It returns a source.
    #: - "group": the entries of all the files that must get their types together. It returns a source for each.
    #: - "folder": a whole `FileSet`. It returns one source.
    unit: Literal["file", "group", "folder"] = "file"
    #: Whether its rows are made of single files, such as images. Its opener gets None if the user gave no name.
    is_media: bool = False
    #: The class of a format that another package adds. It takes the place of `opener`.
    plugin: "type[Source] | None" = None

    def load_opener(self) -> Callable[..., Any]:
        plugin = self.plugin
        if plugin:
            from .counted import CountedSource

            return lambda entry, name, options: CountedSource(entry, plugin, self.name)
        module, _, function = self.opener.partition(":")
        return getattr(import_module(f".formats.{module}", __package__), function)


#: The formats that `format=` can name. Those without extensions are recognised in `discovery/`.
FORMATS = {
    format.name: format
    for format in (
        Format("npy", "arrays.npy:NpyFile", (".npy",), (b"\x93NUMPY",), rank=0),
        Format("npz", "arrays.npz:open_npz", (".npz",), rank=0),
        Format("parquet", "parquet.source:ParquetFile", (".parquet", ".pq", ".parq"), (b"PAR1\x15",), rank=0),
        Format("csv", "csv.source:CsvFile", (".csv", ".tsv", ".tab", ".psv", ".txt", ".data", ".dat"), rank=1),
        Format("jsonl", "jsonl.source:JsonLinesFile", (".jsonl", ".ndjson"), rank=2),
        Format("arrow", "arrow_ipc:open_arrow", (".arrow", ".arrows", ".feather", ".ipc"), (b"ARROW1\0", b"\xff" * 4)),
        Format("hdf5", "science.hdf5_kinds:open_any_hdf5", (".h5", ".hdf5", ".hdf", ".he5"), (b"\x89HDF\r\n\x1a\n",)),
        Format("matlab", "science.matlab:open_matlab", (".mat",), (b"MATLAB 5", b"MATLAB 7")),
        Format("netcdf", "science.netcdf:open_netcdf", (".nc", ".nc4", ".cdf"), (b"CDF\x01", b"CDF\x02", b"CDF\x05")),
        Format("zarr", "science.zarr:open_zarr"),
        Format("tfrecord", "tfrecord.source:open_tfrecords", unit="group"),
        Format("images", "media.layouts:open_media", unit="folder", is_media=True),
        Format("coco", "media.coco:open_coco", unit="folder", is_media=True),
        Format("voc", "media.voc:open_voc", unit="folder", is_media=True),
        Format("yolo", "media.yolo:open_yolo", unit="folder", is_media=True),
        Format("pairs", "media.pairs:open_pairs", unit="folder", is_media=True),
        Format("samples", "media.samples:open_samples", unit="folder", is_media=True),
        Format("raw", "arrays.raw:RawFile"),
        Format("audio", "media.layouts:open_media", unit="folder", is_media=True),
    )
}
#: A plug-in may take the name or the extensions of one of these formats. It cannot replace any other.
REPLACEABLE = ("matlab", "netcdf", "zarr", "yolo", "pairs", "samples", "raw", "audio")
#: A dataset that npy2tfrec wrote. It is recognised by its manifest, and `format=` cannot name it.
DATASET = Format("dataset", "dataset:open_dataset", unit="folder")


@cache
def plugin_formats() -> dict[str, Format]:
    """Return the formats that other packages add. A broken one does not stop the others."""
    from importlib.metadata import entry_points

    formats = {}
    for point in entry_points(group="npy2tfrec.sources"):
        try:
            source_class = _checked_plugin(point.load())
        except Exception as error:
            Note(f"The plug-in {quoted(point.name)} ({point.value}) cannot be loaded: {error}.").warn(stacklevel=2)
            continue
        name = point.name.lower()
        if name not in FORMATS or name in REPLACEABLE:
            extensions = tuple(extension.lower() for extension in source_class.extensions)
            formats[name] = Format(name, extensions=extensions, plugin=source_class)
    return formats


def _checked_plugin(loaded: Any) -> "type[Source]":
    from .source import Source

    if not issubclass(loaded, Source):
        raise TypeError("it is not a subclass of npy2tfrec.Source")
    if isinstance(loaded.extensions, str) or not all(extension.startswith(".") for extension in loaded.extensions):
        raise TypeError('its extensions are not a tuple such as (".fasta",)')
    return loaded


def all_format_names() -> list[str]:
    return list(FORMATS | plugin_formats())


def format_named(name: str) -> Format:
    """Return the format that `format=` names."""
    format = FORMATS.get(name)
    if format is None or name in REPLACEABLE:
        format = plugin_formats().get(name, format)
    if format is None:
        raise UsageError(
            f"{option('format')}: there is no format {quoted(name)}.", suggestion(name, all_format_names())
        )
    return format
