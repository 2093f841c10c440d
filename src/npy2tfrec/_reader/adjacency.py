"""Which rows of a split were neighbours in the sources, and so may share a sliding window."""

from .._errors import UsageError, option
from .._format.manifest import Manifest
from .plan import WindowSampler


def _breaks(manifest: Manifest, split: str) -> tuple[list[int], list[int]]:
    """The rows that did not follow the row before them: those that begin a run, and those inside one."""
    between, inside = [], []
    first_row, follows = 0, False
    for run, rows in zip(manifest.runs, manifest._rows_by_run(split), strict=True):
        # A run without `breaks` wrote its splits one after another, in the order in which it lists them.
        own = run.get("breaks", {}).get(split) or ([] if "breaks" in run else _implied_breaks(run, split, rows))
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
        if run["shuffled"] or run["split_by"] in ("random", "stratified", "group"):
            return "shuffled" if run["shuffled"] else "split at random"
        if any(facts.get("shuffled") for facts in run["sources"]):
            return "made from a dataset that was shuffled or split at random"
    return ""


def _has_unknown_breaks(manifest: Manifest, split: str) -> bool:
    return any(
        (run.get("interleaved") and "breaks" not in run) or any(facts.get("interleaved") for facts in run["sources"])
        for run in _runs(manifest, split)
    )


def has_breaks(manifest: Manifest, split: str) -> bool:
    return any(_breaks(manifest, split)) or _has_unknown_breaks(manifest, split)


def window_sampler(manifest: Manifest, split: str, span: int, stride: int) -> tuple[WindowSampler, list[str]]:
    """The windows of `span` rows that a split has, and any warning about them."""
    if how := is_scattered(manifest, split):
        raise UsageError(
            f"{manifest._folder} was {how}, so its neighbouring rows are not consecutive and cannot form windows.",
            f"Convert it with {option('ordered', True)}, and without {option('shuffle', True)}.",
        )
    between, inside = _breaks(manifest, split)
    rows, breaks, warnings = manifest.splits[split].rows, sorted({*between, *inside}), []
    # Splits that take turns row by row, as two series sorted by date do, have no adjacent rows at all.
    takes_turns = bool(inside) and len(breaks) == rows - 1
    if takes_turns or _has_unknown_breaks(manifest, split):
        breaks = between if takes_turns else breaks
        warnings.append(f"Other rows lay between those of {split}, so its windows jump over them.")
    sampler, unbroken = WindowSampler(span, stride, tuple(breaks)), WindowSampler(span, stride).items(rows)
    if 2 * sampler.items(rows) < unbroken:
        warnings.append(
            f"{split} has {sampler.items(rows):,} windows, not {unbroken:,}: none spans a place where other rows lay."
        )
    return sampler, warnings
