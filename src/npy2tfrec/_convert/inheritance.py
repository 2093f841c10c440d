"""What a run takes over from the dataset that it appends to, or is to be like."""

from contextlib import suppress
from dataclasses import replace
from itertools import compress

from .._arrow.inference import InferredType
from .._errors import SourceError, UsageError, option
from .._format.manifest import Manifest
from .._format.names import SPLIT_COLUMN
from .._format.schema import Feature
from .._options.convert import Options
from .._sources.adapted import AdaptedSource
from .._sources.base import Source
from .._sources.discover import Given, Inputs, open_sources
from .._storage import Location
from .._writer.splits import NO_CLASS, SplitHistory, class_name
from .runners import LocalRunner
from .selection import Selection, select

# The reading options that were given for a dataset hold for later files too, unless they are given again.
_OF_CELLS = ("null", "date_format", "quoting", "escape", "array", "skip_footer", "raw", "image", "resize")
# These hold only if they give the dataset's columns, since a later file may well be laid out in another way.
_OF_LAYOUT = ("delimiter", "header", "header_rows", "skip_rows")
# These settle only what a file leaves open: one in UTF-8, or with 1.5 in it, speaks for itself.
_ASSUMED = ("encoding", "decimal")


def open_selected(
    given: list[Given], asked: Options, base: Manifest | None, output: Location | None, runner: LocalRunner
) -> tuple[Inputs, Selection, Options]:
    """Open the sources with the options that they inherit, and choose their columns."""

    def attempt(options: Options) -> tuple[Inputs, Selection, Options]:
        inputs = runner.call(open_sources, given, replace(options, scheduler=None, like=None), output)
        if base and inputs.source.columns_vary:  # A key that some rows may lack, all of these may.
            inputs.source.types = {f.name: InferredType() for f in base.features if f.is_optional} | inputs.source.types
        inputs = replace(inputs, source=_named_as_stored(inputs.source, given, base))
        selection = select(inputs.source, options, base)
        if base and (taken := [n for n in (*_OF_CELLS, *_OF_LAYOUT) if getattr(options, n) != getattr(asked, n)]):
            shown = ", ".join(option(n, False) if getattr(options, n) is False else option(n) for n in taken)
            selection.notes.append(f"Read with the {shown} of {base._folder}.")
        return inputs, selection, options

    plain = _inherit(asked, base, _OF_CELLS)
    if (laid_out := _inherit(asked, base, (*_OF_CELLS, *_OF_LAYOUT))) != plain:
        with suppress(SourceError, UsageError):
            return attempt(laid_out)
    return attempt(plain)


def _inherit(options: Options, base: Manifest | None, names: tuple[str, ...]) -> Options:
    if base is None or not base.runs:
        return options
    earlier = {name: value for run in reversed(base.runs) for name, value in run["options"].items()}
    if options.append:
        compression = next(iter(base.splits.values())).shards[0].compression
        if options.compression not in (None, compression):
            raise UsageError(
                f"{base._folder} has {option('compression', compression)}, and stock TensorFlow cannot read a mix.",
                f"Leave out {option('compression')}.",
            )
        options = replace(options, compression=compression)
    grouped = next((run["options"] for run in base.runs if run["split_by"] == "group"), None)
    if grouped and options.append and len(options.split or ()) > 1:
        seed, shares = grouped.get("seed") or 0, [list(pair) for pair in options.split or ()]
        own = (options.stratify, options.ordered, options.group or grouped.get("group"), options.seed or seed, shares)
        if own != (None, False, grouped.get("group"), seed, grouped.get("split")):
            raise UsageError(
                f"{base._folder} was split with {option('group')}; "
                "splitting new rows in another way would leak groups.",
                f"Repeat its {option('split')}, {option('group')} and {option('seed')}, or name one split.",
            )
        options = replace(options, group=grouped.get("group"), seed=seed or None)
    stored = Options.parse(**{name: earlier[name] for name in (*names, *_ASSUMED) if name in earlier})
    sources = [facts for run in base.runs for facts in run["sources"]]
    assumed: dict = next((dict(facts["assumed"]) for facts in sources if "assumed" in facts), {})
    if stored.decimal:  # One that was given holds for any delimiter.
        assumed.pop("delimiter", None)
    elif "decimal" not in assumed and (comma := next((f for f in sources if f.get("decimal") == ","), None)):
        assumed |= {key: comma[key] for key in ("decimal", "delimiter")}
    assumed |= {name: value for name in _ASSUMED if (value := getattr(stored, name))}
    unset = [name for name in names if getattr(options, name) in (None, ())]
    assumed["inherited"] = unset
    if images := [feature.name for feature in base.features if feature.image]:
        assumed |= {"images": images, "labels": base.labels, "features": [feature.name for feature in base.features]}
    return replace(options, assumed=assumed, **{name: getattr(stored, name) for name in unset})


def _named_as_stored(source: Source, given: list[Given], base: Manifest | None) -> Source:
    """A lone unnamed array can only be the dataset's lone input: test_x.npy stands for train_x."""
    if base is None or not source.is_array or given[0].name or len(base.inputs) != 1:
        return source
    stored = {feature.name for feature in base.features}
    return AdaptedSource(source, {name: base.inputs[0] for name in source.types if name not in (*stored, SPLIT_COLUMN)})


def split_history(options: Options, base: Manifest | None) -> SplitHistory:
    if base is None or not options.append or len(options.split or ()) < 2:
        return SplitHistory()
    shares = dict(options.split or ())
    counted = [run["split_by"] in ("random", "stratified", "ordered") for run in base.runs]
    alike = [c and dict(run["options"].get("split", ())) == shares for c, run in zip(counted, base.runs, strict=True)]
    rows = tuple(sum(compress(base._rows_by_run(split), alike)) for split in shares)
    drawn = [run for run in base.runs if run["split_by"] in ("random", "stratified")]
    grouped = next((run for run in base.runs if run["split_by"] == "group"), {})
    return SplitHistory(
        sum((run["options"].get("seed") or 0) == (options.seed or 0) for run in drawn),
        rows if any(rows) else (),
        _class_rows(
            base, options.stratify or (base.series if options.ordered else None), dict(zip(shares, rows, strict=True))
        ),
        bool(grouped),
        Feature.from_json(grouped["group_key"]) if "group_key" in grouped else None,
    )


def _class_rows(base: Manifest, key: str | None, rows: dict[str, int]) -> dict[str, list[int]] | None:
    """Each class's rows in each split, if the statistics count it and cover just these `rows`."""
    found: dict[str, list[int]] = {}
    for number, (split, own_rows) in enumerate(rows.items()):
        facts = base.splits[split].statistics.get(key or "", {}) if split in base.splits else {}
        if "counts" not in facts or base.splits[split].rows != own_rows:
            return None
        counts = {class_name(v.encode() if isinstance(v, str) else v): count for v, count in facts["counts"]}
        for name, count in (counts | {NO_CLASS: facts["missing"]}).items():
            found.setdefault(name, [0] * len(rows))[number] = count
    return found
