"""Which rows of a split were neighbours in the sources, and so may share a sliding window."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._codec.buffers import offsets_of
from .._errors import UsageError, counted, option, quoted
from .._format.manifest import Manifest
from .._format.split_expressions import SplitSlice
from .fetch import RowReader
from .plan import Windows
from .scan import codes_of, grouped
from .view import View

_STEP = 1 << 20
# Whether series are in time order is judged by so many pairs of neighbouring rows, and at most so many bytes.
_SAMPLED_PAIRS, _SAMPLED_BYTES = 32, 8 << 20


def _breaks(manifest: Manifest, split: str) -> tuple[list[int], list[int]]:
    """The rows that did not follow the row before them: those that begin a run, and those inside one."""
    between, inside = [], []
    first_row, follows = 0, False
    for run, rows in zip(manifest.runs, manifest._rows_by_run(split), strict=True):
        # A run without `breaks` wrote its splits one after another, in the order in which it lists them.
        own = run.get("breaks", {}).get(split) or ([] if "breaks" in run else _implied_breaks(run, split, rows))
        if manifest.series:  # Other series' rows are no break. A series that is a group never leaves its split.
            own = [] if run["split_by"] == "group" else _implied_breaks(run, split, rows)
            if run["split_by"] == "group" and not rows:
                continue
        if rows and first_row and (not follows or 0 in own):
            between.append(first_row)
        inside += [first_row + row for row in own if 0 < row < rows]
        first_row, follows = first_row + rows, rows > 0 and rows not in own
    return between, inside


def _implied_breaks(run: dict, split: str, rows: int) -> list[int]:
    return [row for row, end in ((0, run["splits"][:1]), (rows, run["splits"][-1:])) if end != [split]]


def _runs(manifest: Manifest, split: str) -> list[dict]:
    return [run for run in manifest.runs if split in run["splits"]]


def is_scattered(manifest: Manifest, split: str) -> str:
    """How the split's rows lost their neighbours, or "". A source that was a dataset says what befell its own."""
    for run in _runs(manifest, split):
        keeps_series = manifest.series is not None and run["options"].get("group") == manifest.series
        if run["shuffled"] or (run["split_by"] in ("random", "stratified", "group") and not keeps_series):
            return "shuffled" if run["shuffled"] else "split at random"
        if any(facts.get("shuffled") for facts in run["sources"]):
            return "made from a dataset that was shuffled or split at random"
    return ""


def _has_unknown_breaks(manifest: Manifest, split: str) -> bool:
    def is_unknown(run: dict) -> bool:
        if manifest.series:  # It is not recorded which series the other rows belonged to.
            return bool(run["rejected_rows"] or (run["split_by"] == "column" and run.get("interleaved")))
        return bool(run.get("interleaved")) and "breaks" not in run

    return any(
        is_unknown(run) or any(facts.get("interleaved") for facts in run["sources"]) for run in _runs(manifest, split)
    )


def has_breaks(manifest: Manifest, split: str) -> bool:
    return any(_breaks(manifest, split)) or _has_unknown_breaks(manifest, split)


def _follows(manifest: Manifest, before: SplitSlice, after: SplitSlice) -> bool:
    """Whether two slices meet in one split, or at a cut between splits in row order."""
    if before.split == after.split:
        return before.stop == after.start
    is_whole = before.stop == manifest.splits[before.split].rows and not after.start
    run, *others = manifest.runs or [{}]
    is_one_cut = not others and run.get("split_by") == "ordered" and not run["rejected_rows"]
    return is_whole and is_one_cut and (before.split, after.split) in pairwise(run["splits"])


def _by_series(view: View, series: str, breaks: np.ndarray) -> tuple[View, np.ndarray, np.ndarray]:
    """The view with each series' rows together, the breaks that it then has, and the rows of each series."""
    found = codes_of(view, series, view.rows)
    assert found
    order, sizes = grouped(found[1], len(found[0]))
    edges = [offsets_of(sizes)[1:-1]]
    for start in range(0, view.rows if len(breaks) else 0, _STEP):
        stretches = np.searchsorted(breaks, order[start : start + _STEP + 1], side="right")
        edges.append(np.flatnonzero(np.diff(stretches)) + start + 1)
    return view.reordered(order), np.unique(np.concatenate(edges)), sizes


def _short_series(view: View, series: str, sizes: np.ndarray, span: int) -> Iterator[str]:
    if (longest := int(sizes.max())) < span:
        raise UsageError(
            f"One window takes {span:,} rows with its horizon, and the longest series of {quoted(series)} in "
            f"{view.name} has {counted(longest, 'row')}.",
            "Use a shorter window, or give that split a larger share.",
        )
    if short := np.count_nonzero(sizes < span):
        yield (
            f"In {view.name}, {short:,} of the {len(sizes):,} series of {quoted(series)} give no window: "
            f"one takes {span:,} rows."
        )


def _disordered_series(view: View, pairs: Windows) -> Iterator[str]:
    """Of several dates, any one may be what the rows are sorted by, so this warns only if all of them go back."""
    times = [f.name for f in view.manifest.features if f.time in ("date", "datetime") and not f.shape]
    count = min(pairs.items, _SAMPLED_PAIRS, _SAMPLED_BYTES // (2 * view.table.row_bytes))
    if not times or not count:
        return
    firsts = pairs.first_rows(np.linspace(0, pairs.items - 1, count).astype(np.int64))
    columns = RowReader(view, times).read(np.concatenate([firsts, firsts + 1]))

    def goes_back(name: str) -> bool:
        (before, after), valid = columns[name].values.reshape(2, -1), columns[name].valid
        return bool(np.any((after < before) & (True if valid is None else valid.reshape(2, -1).all(axis=0))))

    if all(map(goes_back, times)):
        yield (
            f"In {view.name}, {quoted(times[0])} goes back in time within a series, and windows follow the rows as "
            "they were given. Sort the source by time, oldest first, and convert it again."
        )


def _split_breaks(manifest: Manifest, split: str, warnings: list[str]) -> list[int]:
    if how := is_scattered(manifest, split):
        raise UsageError(
            f"{manifest._folder} was {how}, so its neighbouring rows are not consecutive and cannot form windows.",
            f"Convert it with {option('ordered', True)}, and without {option('shuffle', True)}.",
        )
    between, inside = _breaks(manifest, split)
    breaks = sorted({*between, *inside})
    # Splits that take turns row by row, as two series sorted by date do, have no adjacent rows at all.
    takes_turns = bool(inside) and len(breaks) == manifest.splits[split].rows - 1
    if takes_turns or _has_unknown_breaks(manifest, split):
        if manifest.series:
            warnings.append(
                f"If rejected rows or another split's lay inside a series of {split}, windows jump over them."
            )
        else:
            warnings.append(f"Other rows lay between those of {split}, so its windows jump over them.")
    return between if takes_turns else breaks


def find_windows(view: View, span: int, stride: int) -> tuple[View, Windows, list[str]]:
    """The view in the order in which its rows form windows of `span`, those windows, and any warning about them."""
    manifest, found, warnings = view.manifest, set[int](), list[str]()
    for number, (own, first) in enumerate(zip(view.slices, view.bounds.tolist(), strict=False)):
        follows = number > 0 and _follows(manifest, view.slices[number - 1], own)
        inner = _split_breaks(manifest, own.split, warnings) + [own.start] * (not follows)
        found.update(first + row - own.start for row in inner if own.start <= row < own.stop)
    breaks = np.array(sorted(found - {0}), np.int64)
    if manifest.series:
        view, breaks, sizes = _by_series(view, manifest.series, breaks)
        warnings += _short_series(view, manifest.series, sizes, span)
        warnings += _disordered_series(view, Windows(view.rows, 2, 1, breaks))
    windows, unbroken = Windows(view.rows, span, stride, breaks), Windows(view.rows, span, stride).items
    if 2 * windows.items < unbroken:
        where = "two series or " * bool(manifest.series) + "a place where other rows lay"
        warnings.append(f"{view.name} has {windows.items:,} windows, not {unbroken:,}: none spans {where}.")
    return view, windows, list(dict.fromkeys(warnings))
