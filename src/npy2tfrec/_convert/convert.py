"""`convert`: opens the output, reads any streams among the sources, and runs the conversion."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._errors import SourceError, UsageError, quoted
from .._format.manifest import Manifest
from .._format.names import SPLIT_NAME
from .._options.checks import progress_bar
from .._options.convert import Options
from .._options.keywords import Path, with_options
from .._progress import ProgressBar
from .._sources.arrays.tensors import is_mapping
from .._sources.memory.iterators import as_stream, drain
from .._sources.opening.named import NamedSource, parse_sources
from .._storage import Location, locate
from .steps.conversion import Conversion, check_local, conversion

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options.typed_dicts import ConvertKeywords


@with_options(Options)
def convert(
    sources: Any, output: "Path | None" = None, *, progress: bool = False, **options: "Unpack[ConvertKeywords]"
) -> Manifest:
    """Write `sources` as a dataset of TFRecords. The options are the flags of `npy2tfrec convert`.

    Args:
        sources: A path or a glob; an array, a tensor or a sparse matrix; a DataFrame, an Arrow stream or a Hugging
            Face dataset; an iterator of DataFrames, of Arrow batches, or of dicts that are each one row; a list of
            any of those; or a dict of them by name.
        output: The dataset's folder, on a disk or in a bucket. Default: the first path's stem, with `_tfrecords`.
        progress: Show a progress bar.
        **options:

    Returns:
        The dataset's manifest. What was detected is kept in its `runs`, and logged to the "npy2tfrec" logger.

    Raises:
        UsageError: An option is wrong, or `output` holds a dataset and neither `overwrite` nor `append` is set.
        SourceError: A source is missing, damaged or ambiguous, or cannot be kept exactly.
        StorageError: A disk or bucket refuses.

    Example:
        npy2tfrec.convert({"x": images, "y": labels}, "data", label="y", split={"train": 0.8, "val": 0.2})
    """
    return run_conversion(sources, output, Options.parse(**options), progress_bar(progress))


def default_output(given: list[NamedSource]) -> Location:
    if not isinstance(given[0].value, Location):
        raise UsageError("Data in memory has no name to call the output by.", "Pass a folder as `output`.")
    name = f"{given[0].stem}_tfrecords"
    return locate(f"./{name}" if name.startswith("~") else name)


def run_conversion(sources: Any, output: Any, options: Options, progress: ProgressBar) -> Manifest:
    given = parse_sources(sources)
    folder = default_output(given) if output is None else locate(output)
    if not all(isinstance(one.value, Location) for one in given):
        check_local(options)
    elif options.scheduler is not None:
        given, folder = [replace(one, value=one.value.absolute()) for one in given], folder.absolute()
        options = replace(options, image_dir=options.image_dir and locate(options.image_dir).absolute().path)
    with conversion(folder, options, progress) as held:
        is_only = len(given) == 1 and not given[0].name
        return held.run([replace(one, value=_spooled(one.value, held, is_only)) for one in given], stacklevel=4)


def _spooled(value: Any, held: Conversion, is_only_source: bool, split: str = "") -> Any:
    """A stream as a source. Anything else stays as it is."""
    if is_mapping(value):
        for name in (name for name in value if not SPLIT_NAME.fullmatch(str(name))):
            raise UsageError(f"{quoted(name)} cannot name a split.", "Use letters, digits, '_', '-' and '.'.")
        return {name: _spooled(own, held, is_only_source, str(name)) for name, own in value.items()}
    if (stream := as_stream(value)) is None:
        return value
    spool, collector = held.spool(is_only_source)
    spool.label = f"the split {quoted(split)}" if split else spool.label
    drain(stream, collector)
    if not spool.types and not split:
        raise SourceError("The stream has no rows.", "An iterator can be read only once." * (stream is value))
    return spool
