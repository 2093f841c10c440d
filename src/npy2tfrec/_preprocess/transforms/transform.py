"""`Transform`: what a user lists in `transform=`. For rows of a known type it makes a `Stage`, which does the work.

To add one that moves pixels, as a crop does, write a subclass of `Geometric` in `geometry.py`. For any other, write a
subclass of `Transform` whose `_stage` returns a `Stage`, as `channels.py` does. Then export it in `transforms.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._columns.column import Column
from ..._errors import UsageError
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._integers import arange
from ..._options.checks import checked
from ..._options.load_values import parse_feature_names
from ..._permutation import derive_key, scramble
from ..._wording import quoted

#: The same rows of several features, by name.
Table = dict[str, Column]
#: Takes the names of some features and a count, and gives up to so many of the first rows.
SampleReader = Callable[[Collection[str], int], Table]

_FLOAT_BITS = 53


def _numbered(position: int) -> str:
    return f"row {position:,}"


@dataclass(frozen=True)
class Context:
    """Where in training some rows stand.

    Randomness that is drawn from this alone is the same with any number of threads or workers, and after resuming.
    """

    seed: int
    epoch: int
    #: The place of each row in the epoch, among those of every rank. The rows of one window have the same place.
    positions: np.ndarray
    #: Returns what a message calls the row at a place.
    name_row: Callable[[int], str] = _numbered
    #: Which row of its window each is.
    steps: np.ndarray | None = None

    def key(self, transform_number: int) -> int:
        return derive_key("transform", self.seed, self.epoch, transform_number)

    def uniforms(self, transform_number: int, count: int) -> np.ndarray:
        """Return for each row `count` random numbers from 0 up to 1."""
        row_keys = scramble(self.positions, self.key(transform_number))
        bits = scramble(np.tile(arange(count), (len(row_keys), 1)), row_keys[:, None])
        return (bits >> np.uint64(64 - _FLOAT_BITS)) / 2.0**_FLOAT_BITS

    def slice(self, start: int, stop: int) -> "Context":
        """Return the context of a range of the rows."""
        steps = None if self.steps is None else self.steps[start:stop]
        return replace(self, positions=self.positions[start:stop], steps=steps)

    def row_name(self, row: int) -> str:
        return self.name_row(int(self.positions[row]))


@dataclass(frozen=True)
class RowType:
    """The features of a row between two stages, and what else is known of them. Media have their decoded types."""

    features: dict[str, Feature]
    #: The features as they are stored, and the statistics of the rows that are loaded.
    profile: DataProfile
    statistics: SplitStatistics
    #: The features that a model is to predict.
    targets: frozenset[str]
    #: The checks that are turned off.
    allow: tuple[str, ...] = ()
    #: Reads the first rows as they are stored.
    read_sample: SampleReader | None = None
    #: The inputs that had one shape when a model was trained. A few rows cannot tell that of a function's results.
    fixed_names: frozenset[str] = frozenset()
    #: The features whose values a user's function has made, so that their statistics may no longer hold.
    rewritten: frozenset[str] = frozenset()
    #: The features that `Normalize` has scaled.
    normalized: frozenset[str] = frozenset()

    def replacing(self, features: Sequence[Feature]) -> "RowType":
        return replace(self, features=self.features | {feature.name: feature for feature in features})

    def is_input(self, feature: Feature) -> bool:
        """Whether a feature is neither a target nor an id, and is no mask or boxes that lie on another."""
        return not (
            feature.name in self.targets or feature.name in self.profile.ids or feature.mask or feature.boxes_of
        )


class Stage(ABC):
    """Changes some columns of a table. Several threads call it at once."""

    #: The type of the rows that it gives.
    row_type: RowType

    def inputs_for(self, names: set[str]) -> set[str]:
        """Return the columns that it needs to give those of these names. It passes over any other that is absent."""
        return names

    @abstractmethod
    def __call__(self, table: Table, context: Context) -> Table:
        """Return the changed table. The arrays that it came with must stay as they are."""


class Transform:
    """A built-in transform. `features` names those that it applies to, in place of its own choice."""

    def __init__(self, features: str | Sequence[str] | None) -> None:
        self.features = None if features is None else checked("features", features, parse_feature_names)

    def __repr__(self) -> str:
        arguments = [f"{name}={value!r}" for name, value in vars(self).items() if value is not None]
        return f"{self._name}({', '.join(arguments)})"

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _stage(self, row_type: RowType) -> Stage:
        """Return what does this to rows of a type, or raise a UsageError if it does not suit them."""
        raise NotImplementedError

    def _named_features(self, row_type: RowType) -> list[Feature] | None:
        """Return the features that `features` names, or None if it was not given."""
        if self.features is None:
            return None
        for name in self.features:
            if name not in row_type.features:
                row_type.profile.feature(name)  # It refuses a name that is not known at all.
                raise UsageError(
                    f"{self._name}: {quoted(name)} is not loaded.", "Name it in the loader's features= too."
                )
        return [row_type.features[name] for name in self.features]


def is_decoded(feature: Feature) -> bool:
    """Whether a feature holds media that have been turned from bytes into numbers."""
    return bool(feature.media) and not feature.is_text


def is_picture(feature: Feature) -> bool:
    """Whether a feature holds decoded images."""
    return is_decoded(feature) and bool(feature.media_type and feature.media_type.is_picture)


def is_array(feature: Feature) -> bool:
    """Whether a feature is plain numbers with axes: neither media, boxes, times, one-hot, nor a pack of columns."""
    has_other_meaning = feature.media or feature.boxes_of or feature.time or feature.classes or feature.members
    return bool(feature.shape) and not feature.is_text and not has_other_meaning


def no_target(transform: Any, wanted: str) -> UsageError:
    """Return the error for a transform that would do nothing."""
    return UsageError(f"{transform!r} would do nothing: no {wanted} is loaded.", "Choose its features with features=.")
