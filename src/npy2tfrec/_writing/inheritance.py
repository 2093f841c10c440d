"""What a run takes over from the dataset that it appends to, or is to be like."""

from dataclasses import replace
from itertools import compress

from .._errors import UsageError, listed
from .._format.manifest import Manifest
from .._format.schema import Feature
from .._sources.adapted import Adapted
from .._sources.discover import Given
from .._sources.protocol import Source
from .options import Options
from .splits import NO_CLASS, SplitHistory, class_name

# How the first rows were read and split holds for later ones too, unless the user says otherwise.
_INHERITED = ("null", "date_format")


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


def default_split(options: Options, base: Manifest | None, split_key: str | None) -> str:
    if base is None or not options.append:
        return "train" if base is None else "test"
    if len(base.splits) > 1 and not options.split and not split_key:
        raise UsageError(
            f"{base._folder} has the splits {listed(base.splits)}.", "Say where the new rows go with --split."
        )
    return next(iter(base.splits))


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
        _class_rows(base, options.stratify, dict(zip(shares, rows, strict=True))),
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
