"""Refusing the ways to load a dataset with folds that would let held-out rows into training."""

from .._errors import UsageError
from .._format.split_expressions import split_names
from .._options.allow import Check
from .._options.load import ReadOptions
from .._store.joined import JoinedStore
from .._store.row_store import RowStore
from .._wording import listed, quoted


def check_held_out_rows(store: RowStore, options: ReadOptions) -> None:
    if isinstance(store, JoinedStore):
        for member in store.members:
            check_held_out_rows(member, options)
    elif store.profile.has_folds and Check.HELD_OUT not in options.allow:
        _check_all_is_not_trained_on(store, options)
        _check_scaling_leaves_out_other_folds(store, options)


def _check_all_is_not_trained_on(store: RowStore, options: ReadOptions) -> None:
    """Refuse to shuffle or balance "all" if it includes a split such as test. Those options are a sign of training."""
    profile = store.profile
    # "all" stands for every split, unless the dataset has a split of that name.
    names_all = "all" in split_names(store.name) and "all" not in profile.splits
    held_out = [split for split in profile.splits if split not in (*profile.folds, "train")]
    if names_all and held_out and (options.shuffle or options.balance):
        raise UsageError(
            f'"all" includes {listed(held_out)}, which is held out from the folds.',
            f'To train on every fold, load "train" without fold=. For every row, pass {Check.HELD_OUT.override}.',
        )


def _check_scaling_leaves_out_other_folds(store: RowStore, options: ReadOptions) -> None:
    """Refuse to scale some folds by the statistics of all, which would leak the others into training."""
    profile = store.profile
    if not options.uses_scaling or options.fold is not None:
        return
    named_folds = split_names(store.name).intersection(profile.folds)
    is_only_some_folds = 0 < len(named_folds) < len(profile.folds)
    if is_only_some_folds and any(profile.constants(feature).differ_by_fold for feature in profile.features):
        raise UsageError(
            f"{quoted(store.name)} is only some of the folds, and would be scaled with the rows of all of them.",
            'Pass fold=K, and load "train" or "val": the scaling then leaves out fold K. '
            f"To scale with every fold, pass {Check.HELD_OUT.override}.",
        )
