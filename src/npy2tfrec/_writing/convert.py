"""`convert`: from sources and options to a committed dataset."""

import json
import logging
import os
import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .._errors import SourceError, StorageError, UsageError, counted, listed, quoted, sized
from .._format.manifest import Manifest
from .._format.validation import read_manifest
from .._sources.combine import Adapted
from .._sources.discover import Given, open_sources, parse_sources
from .._sources.protocol import Misfit, Source
from .._storage import Location, locate
from .assembly import assemble, describe_run
from .journal import Journal
from .options import Options
from .output import Output, claim, digest
from .pipeline import Job, Progress, Written
from .planning import Plan
from .runners import runner_for
from .selection import select
from .splits import Splitter

logger = logging.getLogger("npy2tfrec")

# How the first rows were read and split holds for later ones too, unless the user says otherwise.
_INHERITED = ("null", "date_format")


def convert(sources: Any, output: str | os.PathLike[str] | None = None, **options: Any) -> Manifest:
    """Write `sources` to the folder `output` as TFRecords, and return the dataset's manifest.

    `sources` is a path, a NumPy array or memmap, a DataFrame or an Arrow table; a list of those; or a dict
    of name to one of those. The options are the flags of `npy2tfrec convert`, as keywords. What was
    detected is logged to the "npy2tfrec" logger, and kept in the manifest's `runs`.
    """
    return run_conversion(sources, output, Options.parse(**options))


def default_output(given: list[Given]) -> Location:
    if not isinstance(given[0].what, Location):
        raise UsageError("Data in memory has no name to call the output by.", "Pass a folder as `output`.")
    return locate(f"./{given[0].stem}_tfrecords".removeprefix("./" if given[0].stem[0] != "~" else ""))


def run_conversion(sources: Any, output: Any, options: Options, observer: Any = None) -> Manifest:
    """`observer` is called with the sources' size, and returns the function to report progress to."""
    given = parse_sources(sources)
    folder = default_output(given) if output is None else locate(output)
    if options.scheduler is not None:
        if not all(isinstance(one.what, Location) for one in given):
            raise UsageError(
                "Data in memory cannot be converted with scheduler=.", "Save it to storage that the workers share."
            )
        given, folder = [replace(one, what=one.what.absolute()) for one in given], folder.absolute()
    like = None if options.like is None else read_manifest(options.like)
    with runner_for(options) as runner, claim(folder) as claimed:
        base = claimed.dataset() if options.append else like
        if options.append and base is None:
            raise UsageError(f"--append: there is no dataset in {folder}.", "Leave out --append to make one.")
        asked, options = options, inherit(options, base)
        inputs = runner.call(open_sources, given, replace(options, scheduler=None, like=None), folder)
        source = named_as_stored(inputs.source, given, base)
        facts = json.loads(json.dumps(asked.changes() | {"sources": digest(repr(inputs.fingerprint).encode())}))
        if like:
            facts["like"] = digest(repr((like.features, like.labels, like.ids, like.training)).encode())
        run_id = digest(json.dumps(facts, sort_keys=True).encode())
        selection = select(source, options, base)
        tag = claimed.begin(run_id, facts, options)
        if tag is None:
            logger.info(f"Nothing to do: {folder} already holds this run.")
            return read_manifest(folder)
        splitter = Splitter.of(options, selection.split_key, _default_split(options, base, selection.split_key))
        progress: Progress = observer(source.size_bytes) if observer else lambda phase, size_bytes: None
        plan = Plan(source, selection, splitter, options, runner, progress)
        job, written = _write(plan, claimed, tag, options, runner, progress)
        _check_rows(source, splitter, written, base.splits if base and options.append else ())
        run = describe_run(run_id, source, selection, job, written, options)
        manifest = claimed.commit(
            assemble(folder, base, job.converter.schema, written, run, options), job.journal.rejects()
        )
    if like and (gapped := [f.name for f in manifest.features if f.gaps and not like.feature(f.name).gaps]):
        logger.info(
            f'Unlike {like._folder}, this has gaps in {listed(gapped)}: load it with missing="mean" or encode=True.'
        )
    for note in run["notes"]:
        logger.info(note)
    if oversized := [s for own in written.shards.values() for s in own if s.bytes > options.shard_bytes]:
        warnings.warn(
            f"{counted(len(oversized), 'record')} of up to {sized(manifest.largest_record_bytes)} did not fit "
            f"--shard-mb {options.shard_mb:g}; each has a shard to itself.",
            stacklevel=3,
        )
    return manifest


def _write(
    plan: Plan, output: Output, tag: str, options: Options, runner: Any, progress: Progress
) -> tuple[Job, Written]:
    if saved := output.journal.read("plan"):
        plan.restore(saved)
    else:
        plan.guess()
        plan.count()
        if (needed := plan.least_bytes()) > (free := output.folder.free_bytes()):
            raise StorageError(
                f"{output.folder} has {sized(free)} free, and the shards need at least {sized(needed)}.",
                "Free some space, choose another disk with --output, or try --compression gzip.",
            )
    while True:
        output.journal.write("plan", plan.to_json())
        journal = Journal(output.folder, plan.stamp)
        job = Job(plan.converter(), journal, tag, options.shard_bytes, options.compression or "none", options.shuffle)
        progress("", 0)
        try:
            return job, runner.write(job, plan.parts(), progress)
        except Misfit as misfit:
            plan.widen(misfit.with_traceback(None))


def inherit(options: Options, base: Manifest | None) -> Options:
    if base is None or not base.runs:
        return options
    earlier = {name: value for run in reversed(base.runs) for name, value in run["options"].items()}
    if options.append:
        compression = next(iter(base.splits.values())).shards[0].compression
        if options.compression not in (None, compression):
            raise UsageError(
                f"{base._folder} has --compression {compression}, and stock TensorFlow cannot read a mix.",
                "Leave out --compression.",
            )
        options = replace(options, compression=compression)
    grouped = next((run["options"] for run in base.runs if run["split_by"] == "group"), None)
    if grouped and options.append and len(options.split or ()) > 1:
        seed, shares = grouped.get("seed") or 0, [list(pair) for pair in options.split or ()]
        own = (options.stratify, options.ordered, options.group or grouped.get("group"), options.seed or seed, shares)
        if own != (None, False, grouped.get("group"), seed, grouped.get("split")):
            raise UsageError(
                f"{base._folder} was split with --group; splitting new rows in another way would leak groups.",
                "Repeat its --split, --group and --seed, or name one split.",
            )
        options = replace(options, group=grouped.get("group"), seed=seed or None)
    stored = Options.parse(**{name: earlier[name] for name in _INHERITED if name in earlier})
    return replace(options, **{name: getattr(options, name) or getattr(stored, name) for name in _INHERITED})


def named_as_stored(source: Source, given: list[Given], base: Manifest | None) -> Source:
    """A lone unnamed array can only be the dataset's lone input: test_x.npy stands for train_x."""
    if base is None or not source.is_array or given[0].name or len(base.inputs) != 1:
        return source
    stored = {feature.name for feature in base.features}
    return Adapted(source, renames={name: base.inputs[0] for name in source.findings if name not in stored})


def _default_split(options: Options, base: Manifest | None, split_key: str | None) -> str:
    if base is None or not options.append:
        return "train" if base is None else "test"
    if len(base.splits) > 1 and not options.split and not split_key:
        raise UsageError(
            f"{base._folder} has the splits {listed(base.splits)}.", "Say where the new rows go with --split."
        )
    return next(iter(base.splits))


def _check_rows(source: Source, splitter: Splitter, written: Written, existing: Iterable[str]) -> None:
    totals = written.totals
    if not totals.splits:
        rejected = f" that can be read: all {totals.rejected_rows:,} are malformed" * bool(totals.rejected_rows)
        header = any(facts.get("header") for facts in source.detected) and not rejected
        raise SourceError(
            f"{source.label} has no rows{rejected}.", "If its only line is data, use --no-header." * header
        )
    for name in splitter.shares.keys() - {*totals.splits, *existing}:
        rows = sum(split.rows for split in totals.splits.values())
        cause = (
            "no group fell into it" if splitter.method == "group" else f"its share of {counted(rows, 'row')} is none"
        )
        raise SourceError(f"The split {quoted(name)} would be empty: {cause}.", "Give it a larger share in --split.")
