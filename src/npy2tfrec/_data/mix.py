"""`mix`: several datasets with the same features, as one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.profile.matching import difference_between
from .._format.split_expressions import split_names
from .._format.statistics import SplitStatistics
from .._options.checks import checked, positive_number, whole_number
from .._options.load import ReadOptions
from .._sampling.filters import NoRowMatches
from .._statistics.merging import merged_statistics
from .._store.joined import JoinedStore, Mixture
from .._store.row_store import RowStore
from .._wording import listed, option, quoted
from .openable import Openable
from .opening import recognise


class Mix(Openable):
    """Datasets that a loader reads as one. `mix` makes it, and it goes wherever a dataset's path does."""

    def __init__(self, members: Sequence[Openable], mixture: Mixture) -> None:
        self._members = members
        self._mixture = mixture
        self._implied_options = members[0]._implied_options
        first, *others = self._profiles(ReadOptions())
        for other in others:
            _check_match(first, other)

    def __repr__(self) -> str:
        total = sum(self._mixture.shares)
        shares = zip(self._profiles(ReadOptions()), self._mixture.shares, strict=True)
        return f"<Mix: {', '.join(f'{share / total:.0%} {quoted(profile.name)}' for profile, share in shares)}>"

    def _profiles(self, options: ReadOptions) -> list[DataProfile]:
        return [member._profile(options) for member in self._members]

    def _profile(self, options: ReadOptions) -> DataProfile:
        """Return the first dataset's profile, with the splits and the missing values of them all."""
        profiles = self._profiles(options)
        first = profiles[0]
        features = [
            replace(feature, gaps=any(profile.feature(feature.name).gaps for profile in profiles))
            for feature in first.features
        ]
        parts_of_splits: dict[str, list[SplitStatistics]] = {}
        for profile in profiles:
            for name, statistics in profile.splits.items():
                parts_of_splits.setdefault(name, []).append(statistics)
        counted = first.by_name if options.encode else first.labels
        return replace(
            first,
            name=f"the mix of {listed(profile.name for profile in profiles)}",
            features=tuple(features),
            splits={name: merged_statistics(first, parts, counted) for name, parts in parts_of_splits.items()},
            is_like_another=True,  # The ids are not those of all its own rows.
            inherited_nan=frozenset().union(*(profile.inherited_nan for profile in profiles)),
        )

    def _open(self, split: str | None, options: ReadOptions) -> RowStore:
        profile = self._profile(options)
        split = profile.split_name(split)
        if isinstance(split, str) and "train" in split_names(split):
            return JoinedStore([member._open(split, options) for member in self._members], profile, self._mixture)
        return JoinedStore(self._open_where_present(split, options), profile, mixture=None)

    def _open_where_present(self, split: str, options: ReadOptions) -> list[RowStore]:
        """Open a split other than train in the datasets that have it, and that have a row which matches."""
        with_split = [member for member in self._members if _has_split(member._profile(options), split)]
        stores = []
        no_match = None
        for member in with_split or self._members:  # If none has the split, the first one says so.
            try:
                stores.append(member._open(split, options))
            except NoRowMatches as error:
                no_match = error
        if no_match and not stores:
            raise no_match
        return stores


def _has_split(profile: DataProfile, split: str) -> bool:
    return isinstance(split, str) and not split_names(split).isdisjoint(
        [*profile.splits, *profile.groups_of_folds, "all"]
    )


def _check_match(first: DataProfile, other: DataProfile) -> None:
    """Refuse two datasets whose rows could not share a batch."""
    problem = _mismatch(first, other)
    if problem:
        raise UsageError(
            f"Cannot mix {first.name} and {other.name}: {problem}.",
            f"Convert the second with {option('like', first.name)} and {option('split', 'train')}.",
        )


def _mismatch(first: DataProfile, other: DataProfile) -> str | None:
    in_only_one = sorted(first.by_name.keys() ^ other.by_name.keys())
    if in_only_one:
        return f"only one has {listed(in_only_one)}"
    if set(first.labels) != set(other.labels):
        return (
            f"the labels are {listed(first.labels) or 'none'} in one, and {listed(other.labels) or 'none'} in the other"
        )
    for feature in first.features:
        other_feature = other.feature(feature.name)
        difference = difference_between(feature, other_feature)
        if difference:
            return f"{quoted(feature.name)} {difference}"
        if feature.scaled_axis != other_feature.scaled_axis:
            return f"{quoted(feature.name)} has its channels on another axis"
    return None


def mix(datasets: Mapping[Any, float], rows: int | None = None) -> Mix:
    """Return datasets with the same features as one, for `load`, `batches` and `rows`.

    An epoch of "train" draws from them in their shares, spread evenly. All of a dataset's rows are used before one
    repeats, and the next epoch goes on from there. Other splits are joined end to end. Scaling and ids are the first
    dataset's.

    Args:
        datasets: The share of each dataset. A key is a path, or what `from_arrays` returns.
        rows: How many rows an epoch of "train" has. Default: as many as the datasets have together.

    Returns:
        The mix, which goes wherever a dataset's path does.

    Raises:
        UsageError: A share is not above 0, or the datasets do not have the same features and labels.
        DatasetError: A dataset is missing or damaged.

    Example:
        model.fit(npy2tfrec.load(npy2tfrec.mix({"web": 0.7, "books": 0.3}), shuffle=True))
    """
    if not isinstance(datasets, Mapping) or not datasets:
        raise UsageError(
            "mix needs a dict of datasets and their shares.", 'Write it as mix({"web": 0.7, "books": 0.3}).'
        )
    if any(isinstance(dataset, Mix) for dataset in datasets):
        raise UsageError("A mix cannot be part of another.", "Name all the datasets in one.")
    shares = [checked(f"datasets[{dataset!r}]", share, positive_number) for dataset, share in datasets.items()]
    if rows is not None:
        rows = checked("rows", rows, whole_number(1))
    return Mix([recognise(dataset) for dataset in datasets], Mixture(shares, rows))
