"""`Openable`: data that has features and splits, and gives a store of the rows of any of them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from .._format.manifest import Manifest
from .._format.profile.data_profile import DataProfile
from .._options.load import ReadOptions
from .._options.load_values import names_in
from .._sampling.filters import features_with_faults, filter_rows
from .._store.row_store import RowStore
from .._store.shards.store import ShardStore


class Openable(ABC):
    """Data that a loader can read. Its methods start with an underscore, since users hold some such objects."""

    #: The options of `load` that nest a batch as the user's arrays were nested, if they were given as Keras takes them.
    _implied_options: Mapping[str, Any] = {}

    @abstractmethod
    def _profile(self, options: ReadOptions) -> DataProfile:
        """Return its features and splits, with at least the statistics that these options need."""

    @abstractmethod
    def _open(self, split: str | None, options: ReadOptions) -> RowStore:
        """Return those rows of a split that match `where=`."""


class StoredDataset(Openable):
    """A dataset of shards."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def _profile(self, options: ReadOptions) -> DataProfile:
        return self._manifest._profile.for_fold(options.fold)

    def _open(self, split: str | None, options: ReadOptions) -> RowStore:
        return matching_rows(ShardStore(self._manifest, split, options.fold, options.cache), options)


def target_names(profile: DataProfile, options: ReadOptions) -> set[str]:
    """Return the features that may be a batch's labels or its weights."""
    return {*profile.labels, *names_in(options.label), *names_in(options.sample_weight)}


def matching_rows(store: RowStore, options: ReadOptions) -> RowStore:
    """Return the rows of a store that `where=` keeps."""
    if options.where is None:
        return store
    return filter_rows(store, options.where, features_with_faults(store, target_names(store.profile, options)))
