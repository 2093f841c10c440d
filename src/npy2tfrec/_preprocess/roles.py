"""Which features are a model's inputs, its labels and its weights, and from which rows of an item each comes.

An *item* is what a batch has `batch_size` of: one row, or with `window=` a window's rows and those up to its horizon.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._columns.items import ColumnSelection
from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._options.load import ReadOptions
from .._options.load_values import names_in
from .._wording import quoted


@dataclass(frozen=True)
class Roles:
    """The features that go into a batch, by their part in it."""

    inputs: list[Feature]
    labels: list[Feature]
    weight: Feature | None
    #: The inputs that are known in advance. They come from the same rows as the labels.
    future: list[Feature]
    #: The rows of an item that the inputs come from. Outside a window there is only row 0.
    input_offsets: int | range
    #: The rows of an item that the labels and the weight come from.
    label_offsets: int | tuple[int, ...]

    @cached_property
    def input_names(self) -> set[str]:
        return {feature.name for feature in self.inputs}

    @property
    def features(self) -> list[Feature]:
        """All the features that have a part, each once."""
        weights = [self.weight] if self.weight else []
        return list({feature.name: feature for feature in self.inputs + self.future + self.labels + weights}.values())

    @property
    def span(self) -> int:
        """How many consecutive rows an item takes."""
        last_row = np.max(self.input_offsets)
        if self.labels or self.future:
            last_row = max(last_row, np.max(self.label_offsets))
        return int(last_row) + 1

    @property
    def selections(self) -> list[ColumnSelection]:
        """The columns that these features are read as."""
        targets = [*self.future, *self.labels]
        if self.weight:
            targets.append(self.weight)
        of_inputs = [ColumnSelection(feature.name, self.input_offsets) for feature in self.inputs]
        return of_inputs + [ColumnSelection(feature.name, self.label_offsets) for feature in targets]


def choose_roles(profile: DataProfile, options: ReadOptions) -> Roles:
    """Return the roles that the options ask for, or else the dataset's own."""
    labels = _label_names(profile, options)
    inputs = _input_names(profile, labels, options)
    if options.normalize:
        _check_an_input_can_be_scaled(profile, inputs)
    if options.sample_weight is not None and not labels:
        raise UsageError("sample_weight needs a label to weigh.", "Name one with label=.")
    for name in options.future:
        if name in (labels or profile.labels):
            raise UsageError(
                f"future: {quoted(name)} is the label, so a model would be given what it is to predict.",
                "Name only inputs that are known in advance, such as holidays.",
            )
    label_offsets = _label_offsets(options)
    if options.window and options.features is None and labels and _last_input_row(options) in np.ravel(label_offsets):
        raise UsageError(
            "With horizon=0 the label would be among its own inputs.", "Name the inputs with features=[...]."
        )
    return Roles(
        inputs=list(map(profile.feature, inputs)),
        labels=list(map(profile.feature, labels)),
        weight=None if options.sample_weight is None else profile.feature(options.sample_weight),
        future=list(map(profile.feature, options.future)),
        input_offsets=range(0, _last_input_row(options) + 1, options.sampling_rate) if options.window else 0,
        label_offsets=label_offsets,
    )


def _label_names(profile: DataProfile, options: ReadOptions) -> list[str]:
    if options.label is None:
        return [name for name in profile.labels if name != options.sample_weight]
    return names_in(options.label)


def _input_names(profile: DataProfile, labels: list[str], options: ReadOptions) -> list[str]:
    if options.features is not None:
        return names_in(options.features)
    defaults = profile.default_inputs(labels, in_windows=options.window is not None)
    inputs = [name for name in defaults if name != options.sample_weight]
    if not inputs:
        raise UsageError(
            f"{profile.name} has no feature beside its labels and ids.", "Name one with features=, or use label=False."
        )
    return inputs


def _check_an_input_can_be_scaled(profile: DataProfile, inputs: list[str]) -> None:
    media_types = [profile.feature(name).media_type for name in inputs]
    if media_types[0] and all(media_types):
        raise UsageError(
            f"normalize=True does not scale {media_types[0].plural}.", "Scale them in the model, as Rescaling does."
        )


def _last_input_row(options: ReadOptions) -> int:
    assert options.window
    return (options.window - 1) * options.sampling_rate


def _label_offsets(options: ReadOptions) -> int | tuple[int, ...]:
    if not options.window:
        return 0
    last_input_row = _last_input_row(options)
    if isinstance(options.horizon, tuple):
        return tuple(last_input_row + steps for steps in options.horizon)
    return last_input_row + options.horizon
