"""Reading from a dataset how its earlier runs divided their rows among splits, so that an append goes on from there.

An append then makes up for their rounding, so that many small ones add up to the shares, and shuffles in a new way.
"""

from itertools import compress

from ..._format.manifest import Manifest
from ..._format.run import Run
from ..._options.convert import Options
from ..._writer.splitting.classes import NO_CLASS, class_name
from ..._writer.splitting.splitter import SplitHistory

_METHODS_THAT_COUNT_ROWS = ("random", "stratified", "ordered")
_METHODS_THAT_SHUFFLE = ("random", "stratified")


def split_history(options: Options, base: Manifest | None) -> SplitHistory:
    """Return what the earlier runs of `base` did with this run's seed and shares. It is empty unless this appends."""
    if base is None or not options.append:
        return SplitHistory()
    shares = dict(options.split or ())
    had_these_shares = [_filled_shares(run, shares) for run in base._runs]
    rows_by_split = {split: sum(compress(base._rows_by_run(split), had_these_shares)) for split in shares}
    rows = tuple(rows_by_split.values())
    earlier_draws = [run for run in base._runs if _drew_with_seed(run, options.seed or 0)]
    key = base.series if options.ordered else options.stratify
    return SplitHistory(
        draws=len(earlier_draws),
        rows=rows if any(rows) else (),
        class_rows=_class_rows(base, key, rows_by_split),
    )


def _filled_shares(run: Run, shares: dict[str, float]) -> bool:
    """Whether a run divided its rows by these shares, and by counting rows rather than by hashing groups."""
    return run.split_by in _METHODS_THAT_COUNT_ROWS and dict(run.options.get("split", ())) == shares


def _drew_with_seed(run: Run, seed: int) -> bool:
    run_seed = run.options.get("seed") or 0
    return run.split_by in _METHODS_THAT_SHUFFLE and run_seed == seed


def _class_rows(base: Manifest, key: str | None, rows_by_split: dict[str, int]) -> dict[str, list[int]] | None:
    """Return how many rows each class of the column `key` has in each split, or None if that is not known.

    The statistics are of whole splits, so they tell only if `rows_by_split` accounts for all the rows of each.
    """
    profile = base._profile
    if key not in profile.by_name:
        return None
    class_rows: dict[str, list[int]] = {}
    for position, (split, rows) in enumerate(rows_by_split.items()):
        if split not in profile.splits or profile.splits[split].rows != rows:
            return None
        statistics = profile.splits[split].of(profile.by_name[key])
        if statistics.counts is None:
            return None
        counts = {_class_name_of(value): count for value, count in statistics.counts}
        counts[NO_CLASS] = statistics.missing
        for name, count in counts.items():
            class_rows.setdefault(name, [0] * len(rows_by_split))[position] = count
    return class_rows


def _class_name_of(value: str | float) -> str:
    """Return what the splitter calls a value of the statistics. It sees text as bytes."""
    return class_name(value.encode() if isinstance(value, str) else value)
