"""What a run takes over from the dataset that it appends to, or is to be like."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..._columns.evidence import InferredType
from ..._errors import SourceError, UsageError, option
from ..._format.manifest import Manifest
from ..._format.names import SPLIT_COLUMN
from ..._format.run import Run
from ..._format.split_rule import SplitRule
from ..._notes import Note
from ..._options.convert import Options
from ..._options.earlier import EarlierDataset
from ..._sources.combine.adapted import AdaptedSource
from ..._sources.opening.named import NamedSource
from ..._sources.opening.open_sources import Inputs, open_sources
from ..._sources.opening.text_times import DatedSource, holds_text
from ..._sources.source import Source
from ..._storage import Location
from ..._writer.column_plan import Schema
from ..._writer.totals import Totals
from ..columns.selection import Selection, select
from ..runners.local import LocalRunner
from ..splits.rules import follow_rule_of_base, follow_rules_of_sources

# The reading options that were given for a dataset hold for later files too, unless they are given again.
_OF_CELLS = ("null", "date_format", "quoting", "escape", "array", "skip_footer", "raw", "image", "resize")
# These hold only if they give the dataset's columns, since a later file may well be laid out in another way.
_OF_LAYOUT = ("delimiter", "header", "header_rows", "skip_rows")
# These settle only what a file leaves open: one in UTF-8, or with 1.5 in it, speaks for itself.
_ASSUMED = ("encoding", "decimal")


def open_selected(
    given: list[NamedSource], asked: Options, base: Manifest | None, output: Location | None, runner: LocalRunner
) -> tuple[Inputs, Selection, Options]:
    """Open the sources with the options that they inherit, and choose their columns."""

    def attempt(options: Options) -> tuple[Inputs, Selection, Options]:
        inputs = runner.call(open_sources, given, replace(options, scheduler=None, like=None), output)
        if base and inputs.source.columns_vary:  # A key that some rows may lack, all of these may.
            inputs.source.types = {f.name: InferredType() for f in base.features if f.is_optional} | inputs.source.types
        inputs = replace(inputs, source=_named_as_stored(inputs.source, given, base))
        time = options.time or (base and base.time)
        if time and holds_text(inputs.source, time) and not options.has_dtype_for(time):
            inputs = replace(inputs, source=runner.call(DatedSource, inputs.source, time, options.date_format))
        options = follow_rules_of_sources(options, inputs.source, base)
        selection = select(inputs.source, options, base)
        if base and (taken := [n for n in (*_OF_CELLS, *_OF_LAYOUT) if getattr(options, n) != getattr(asked, n)]):
            shown = ", ".join(option(n, False) if getattr(options, n) is False else option(n) for n in taken)
            selection.notes.append(Note(f"Read with the {shown} of {base._folder}."))
        return inputs, selection, options

    if base:
        asked = follow_rule_of_base(asked, base)
    plain = _inherit(asked, base, _OF_CELLS)
    if (laid_out := _inherit(asked, base, (*_OF_CELLS, *_OF_LAYOUT))) != plain:
        with suppress(SourceError, UsageError):
            return attempt(laid_out)
    return attempt(plain)


def reading_options(dataset: Manifest) -> dict[str, Any]:
    """Return the options that say how the dataset's first sources were read. The earliest run that gave one counts."""
    given: dict[str, Any] = {}
    for run in dataset.runs:
        given = run["options"] | run.get("earlier_options", {}) | given
    return {name: given[name] for name in (*_OF_CELLS, *_OF_LAYOUT, *_ASSUMED) if name in given}


def carry_over(run: Run, dataset: Manifest, schema: Schema, totals: Totals, rule: SplitRule | None) -> None:
    """Add to a run that converts a dataset again what later appends and windows must know of its first sources."""
    left_out = [name for earlier in dataset._runs for name in earlier.left_out]
    run.left_out = list(dict.fromkeys([*left_out, *run.left_out]))
    if reading_options(dataset):
        run.earlier_options = reading_options(dataset)
    if schema.time == dataset.time and dataset._dropped_times:
        run.dropped_times = sorted({*dataset._dropped_times, *run.dropped_times})
    if rule and rule.method == "ordered" and run.split_by == "column" and totals.stretches and not run.sorted:
        run.stretches = totals.stretches


def _inherit(options: Options, base: Manifest | None, names: tuple[str, ...]) -> Options:
    if base is None or not base.runs:
        return options
    earlier = reading_options(base)
    if options.append:
        compression = next(iter(base.splits.values())).shards[0].compression
        if options.compression not in (None, compression):
            raise UsageError(
                f"{base._folder} has {option('compression', compression)}, and stock TensorFlow cannot read a mix.",
                f"Leave out {option('compression')}.",
            )
        options = replace(options, compression=compression)
    stored = Options.parse(**{name: earlier[name] for name in (*names, *_ASSUMED) if name in earlier})
    unset = tuple(name for name in names if getattr(options, name) in (None, ()))
    inherited = {name: getattr(stored, name) for name in unset}
    return replace(options, earlier=_describe_earlier(base, stored, unset), **inherited)


def _describe_earlier(base: Manifest, stored: Options, inherited_options: tuple[str, ...]) -> EarlierDataset:
    """Return what readers need to know of `base`. `stored` are the options that were given for its sources."""
    sources = [source for run in base._runs for source in run.sources]
    # A dataset that was itself made like another recorded what it assumed.
    assumed: dict[str, str] = next((source["assumed"] for source in sources if "assumed" in source), {})
    decimal = assumed.get("decimal")
    delimiter = assumed.get("delimiter")
    with_decimal_comma = [source for source in sources if source.get("decimal") == ","]
    if stored.decimal:  # A mark that the user gave holds for any delimiter.
        decimal = stored.decimal
        delimiter = None
    elif decimal is None and with_decimal_comma:
        decimal = ","
        delimiter = with_decimal_comma[0]["delimiter"]
    return EarlierDataset(
        encoding=stored.encoding or assumed.get("encoding"),
        decimal=decimal,
        delimiter=delimiter,
        inherited_options=inherited_options,
        has_packed_hdf5=any(source.get("format") == "hdf5" and not source.get("unpacked") for source in sources),
        features=tuple(feature.name for feature in base.features),
        labels=base.labels,
        media=tuple(feature.name for feature in base.features if feature.media),
    )


def _named_as_stored(source: Source, given: list[NamedSource], base: Manifest | None) -> Source:
    """A lone unnamed array can only be the dataset's lone input: test_x.npy stands for train_x."""
    if base is None or not source.is_array or given[0].name or len(base.inputs) != 1:
        return source
    stored = {feature.name for feature in base.features}
    return AdaptedSource(source, {name: base.inputs[0] for name in source.types if name not in (*stored, SPLIT_COLUMN)})
