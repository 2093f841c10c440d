"""Refusing the ways to load a dataset with folds that would let held-out rows into training."""

from .._errors import UsageError, listed, quoted
from .._format.split_expressions import split_names
from .._options.allow import Check
from .._options.load import ReadOptions
from .._store.shards.store import View


def check_held_out_rows(view: View, options: ReadOptions) -> None:
    manifest = view.manifest
    if not manifest._has_folds or Check.HELD_OUT in options.allow:
        return
    names = split_names(view.name)
    folds = set(manifest._folds)
    held_out = [split for split in manifest.splits if split not in folds and split != "train"]
    if "all" in names - manifest.splits.keys() and held_out and (options.shuffle or options.balance):
        raise UsageError(
            f'"all" includes {listed(held_out)}, which is held out from the folds.',
            f'To train on every fold, load "train" without fold=. For every row, pass {Check.HELD_OUT.override}.',
        )
    is_scaled = options.uses_scaling and any("folds" in constants for constants in manifest.training.values())
    if is_scaled and options.fold is None and names & folds and not names >= folds:
        raise UsageError(
            f"{quoted(view.name)} is only some of the folds, and would be scaled with the rows of all of them.",
            'Pass fold=K, and load "train" or "val": the scaling then leaves out fold K. '
            f"To scale with every fold, pass {Check.HELD_OUT.override}.",
        )
