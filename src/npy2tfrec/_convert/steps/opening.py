"""The first step of a run: opening its sources with the options that it inherits, and choosing their columns."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ..._columns.evidence import InferredType, Types
from ..._errors import SourceError, UsageError
from ..._format.manifest import Manifest
from ..._format.names import SPLIT_COLUMN
from ..._options.convert import Options
from ..._sources.combine.adapted import AdaptedSource
from ..._sources.opening.named import NamedSource
from ..._sources.opening.open_sources import open_sources
from ..._sources.source import SizedSource
from ..._storage import Location
from ..columns.select import select
from ..columns.selection import Selection
from ..runners.local import LocalRunner
from ..splits.rules import follow_rule_of_base, follow_rules_of_sources
from .reading_options import inherit_options, note_on_inherited_options


@dataclass(frozen=True)
class OpenedSources:
    """All the sources of a run as one, with the columns to read and the options that hold for them."""

    source: SizedSource
    #: Some values that change when any of the sources does.
    fingerprint: list[object]
    selection: Selection
    #: The user's options, with all that the run inherits.
    options: Options


def open_and_select(
    named_sources: list[NamedSource],
    options: Options,
    base: Manifest | None,
    output: Location | None,
    runner: LocalRunner,
) -> OpenedSources:
    """Open the sources and choose their columns. `base` is the dataset that is appended to, or that `like=` names."""
    if base is None:
        return _open_with(options, named_sources, base, output, runner)
    options = follow_rule_of_base(options, base)
    # The layout is the delimiter, the header and the rows to skip. That of the dataset's own files is tried first.
    without_layout = inherit_options(options, base, with_layout=False)
    with_layout = inherit_options(options, base, with_layout=True)
    opened = None
    if with_layout != without_layout:
        with suppress(SourceError, UsageError):  # These files may be laid out in another way than the dataset's were.
            opened = _open_with(with_layout, named_sources, base, output, runner)
    if opened is None:
        opened = _open_with(without_layout, named_sources, base, output, runner)
    note = note_on_inherited_options(options, opened.options, base)
    if note:
        opened.selection.notes.append(note)
    return opened


def _open_with(
    options: Options,
    named_sources: list[NamedSource],
    base: Manifest | None,
    output: Location | None,
    runner: LocalRunner,
) -> OpenedSources:
    # A Dask client cannot be sent to a worker, and a manifest need not be.
    portable_options = replace(options, scheduler=None, like=None)
    inputs = runner.call(open_sources, named_sources, portable_options, output)
    source = inputs.source
    if base and source.columns_vary:
        source.types = with_optional_features(source.types, base)
    if base and source.is_array and not named_sources[0].name:
        source = _named_as_only_input(source, base)
    dates = dates_as_text(source, options, base)
    if dates:
        from ..._sources.opening.text_times import DatedSource

        source = runner.call(DatedSource, source, dates, portable_options)
    options = follow_rules_of_sources(options, source, base)
    return OpenedSources(source, inputs.fingerprint, select(source, options, base), options)


def with_optional_features(types: Types, base: Manifest) -> Types:
    """Return the types with a column for each feature that some rows of the dataset lack. All new rows may lack it."""
    return {feature.name: InferredType() for feature in base.features if feature.is_optional} | types


def dates_as_text(source: SizedSource, options: Options, base: Manifest | None) -> list[str]:
    """Return the columns of text that have to be read as dates: that of `time=`, and those that `base` has as dates."""
    names = [options.time] if options.time else []
    if base:
        names += [feature.name for feature in base.features if feature.time in ("date", "datetime", "time")]
    return [name for name in dict.fromkeys(names) if _holds_text(source, name) and not options.has_dtype_for(name)]


def _holds_text(source: SizedSource, name: str | None) -> bool:
    """Whether the source's own types say that a column has one string in each row. A CSV file has no types yet."""
    if name not in source.types:
        return False
    feature = source.types[name].feature
    return feature is not None and feature.dtype == "string" and not feature.shape


def _named_as_only_input(array: SizedSource, base: Manifest) -> SizedSource:
    """Return an array that the user did not name under the name of the dataset's input, if the dataset has just one.

    The array in test_x.npy then fills the feature train_x.
    """
    if len(base.inputs) != 1:
        return array
    known_names = {SPLIT_COLUMN, *(feature.name for feature in base.features)}
    new_names = {name: base.inputs[0] for name in array.types if name not in known_names}
    return AdaptedSource(array, new_names)
