"""`convert`: opens the output, reads any streams among the sources, and runs the conversion."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from .._errors import SourceError, UsageError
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
from .._wording import quoted
from .steps.conversion import Conversion, check_runs_locally, open_conversion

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


def run_conversion(sources: Any, output: Any, options: Options, progress: ProgressBar) -> Manifest:
    """Do what `convert` does, with options that have been parsed. The command line calls this."""
    named_sources = parse_sources(sources)
    folder = _default_output(named_sources[0]) if output is None else locate(output)
    if any(source.path is None for source in named_sources):
        check_runs_locally(options)
    elif options.scheduler is not None:
        # The workers of a cluster have working folders of their own.
        named_sources = [replace(source, value=source.value.absolute()) for source in named_sources]
        folder = folder.absolute()
        if options.image_dir:
            options = replace(options, image_dir=locate(options.image_dir).absolute().path)
    is_only_source = len(named_sources) == 1 and not named_sources[0].name
    with open_conversion(folder, options, progress) as conversion:
        rereadable = [
            replace(source, value=_spool_streams(source.value, conversion, is_only_source=is_only_source))
            for source in named_sources
        ]
        return conversion.run(rereadable, stacklevel=4)


def _default_output(first_source: NamedSource) -> Location:
    if first_source.path is None:
        raise UsageError("Data in memory has no name to call the output by.", "Pass a folder as `output`.")
    name = f"{first_source.stem}_tfrecords"
    if name.startswith("~"):  # It must not be taken for a home folder.
        name = f"./{name}"
    return locate(name)


def _spool_streams(value: Any, conversion: Conversion, *, is_only_source: bool, split: str = "") -> Any:
    """Return a source in a form that can be read more than once. A stream is spooled to a temporary file.

    A mapping holds a source for each split, and `split` is the name of the one that `value` is for.
    """
    if is_mapping(value):
        _check_split_names(value)
        return {
            name: _spool_streams(member, conversion, is_only_source=is_only_source, split=str(name))
            for name, member in value.items()
        }
    stream = as_stream(value)
    if stream is None:
        return value
    spool, collector = conversion.open_spool(is_only_source=is_only_source)
    if split:
        spool.label = f"the split {quoted(split)}"
    drain(stream, collector)
    if not spool.types and not split:
        hint = "An iterator can be read only once." if stream is value else ""
        raise SourceError("The stream has no rows.", hint)
    return spool


def _check_split_names(names: Iterable[object]) -> None:
    for name in names:
        if not SPLIT_NAME.fullmatch(str(name)):
            raise UsageError(f"{quoted(name)} cannot name a split.", "Use letters, digits, '_', '-' and '.'.")
