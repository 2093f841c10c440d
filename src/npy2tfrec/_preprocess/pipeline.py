"""`Pipeline`: all that happens to stored columns on their way to a model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._columns.column import Column
from .._columns.items import BatchGroup, ColumnSelection
from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._options.load import ReadOptions
from .._wording import listed, quoted
from .roles import choose_roles
from .scaling import is_amount
from .tensor_builder import TensorBuilder
from .tensors import Tensor, flatten, rebuild
from .transformed import check_pictures_have_one_size, check_scaling_fits, transformed_profile, transformed_statistics
from .transforms.chain import Chain, has_function
from .transforms.decoding import check_decode_options_are_used
from .transforms.transform import Context, SampleReader

#: With `future=` and `encode=True`, x is a dict that has the window's matrix under this key.
_MATRIX_KEY = "inputs"
_FUTURE = "_future"


class Pipeline:
    """Turns groups of columns into a model's batches. It is made from statistics, and needs no dataset.

    First its chain decodes and transforms all the columns together. Then each tensor is filled, scaled, encoded and
    padded.

    Args:
        profile: The features, and the train split's means, deviations and vocabularies, which scale and encode them.
        statistics: The statistics of the rows that will be loaded. They tell the shape of images, for example.
        read_sample: Gives the first rows, which show what a user's function returns.
        fixed_names: The inputs to which such a function gave one shape when a model was trained.
    """

    def __init__(
        self,
        profile: DataProfile,
        statistics: SplitStatistics,
        options: ReadOptions,
        read_sample: SampleReader | None = None,
        fixed_names: frozenset[str] = frozenset(),
    ) -> None:
        self.stored_profile = profile
        self.stored_statistics = statistics
        self.options = options
        wanted = profile.features if has_function(options) else choose_roles(profile, options).features
        self.chain = Chain(profile, statistics, options, [feature.name for feature in wanted], read_sample, fixed_names)
        #: These two describe the features as the chain leaves them.
        self.profile = transformed_profile(self.chain, options)
        self.statistics = transformed_statistics(self.chain)
        self.roles = choose_roles(self.profile, options)
        self._input_builder = TensorBuilder(self.profile, self.statistics, options, self.roles.input_offsets)
        self._horizon_builder = TensorBuilder(self.profile, self.statistics, options, self.roles.label_offsets)
        check_scaling_fits(self.roles, self.chain, options)
        #: A `Tensor` in the place of each array of a batch: x, (x, y) or (x, y, weight), where each may be nested.
        self.nest = self._build_nest()
        self.tensors = flatten(self.nest)
        if options.pad is not True:
            check_pictures_have_one_size(self.roles.features, self.chain)

    @property
    def inputs(self) -> Any:
        """The part of `nest` that is x."""
        return self.nest[0] if self.roles.labels else self.nest

    @property
    def selections(self) -> list[ColumnSelection]:
        """The columns that a group must have."""
        if not self.chain:
            return self.roles.selections
        return [
            ColumnSelection(name, offsets)
            for offsets, selections in _by_offsets(self.roles.selections).items()
            for name in self.chain.inputs_for([selection.name for selection in selections])
        ]

    @property
    def item_bytes(self) -> int:
        """Roughly the most memory that one item takes on its way."""
        rows = np.size(self.roles.input_offsets)
        return max(sum(tensor.item_bytes for tensor in self.tensors), rows * self.chain.working_bytes)

    def transform(self, group: BatchGroup, context: Context) -> BatchGroup:
        """Pass a group's rows through the chain. `context` has the position of each item."""
        columns: dict[ColumnSelection, Column] = {}
        for offsets, selections in _by_offsets(self.selections).items():
            steps = selections[0].row_offsets
            positions = np.repeat(context.positions, len(steps))
            row_context = replace(context, positions=positions, steps=np.tile(steps, group.items))
            stored = {selection.name: group.columns[selection] for selection in selections}
            table = self.chain(stored, row_context)
            columns |= {ColumnSelection(name, offsets): column for name, column in table.items()}
        return BatchGroup(group.items, columns)

    def arrays(self, group: BatchGroup, batch_size: int) -> list[Any]:
        """Return each batch of a transformed group as NumPy arrays, nested as `nest` is."""
        by_tensor = [tensor.arrays(group, batch_size) for tensor in self.tensors]
        return [rebuild(self.nest, iter(batch)) for batch in zip(*by_tensor, strict=True)]

    def unfilled_labels(self) -> list[ColumnSelection]:
        """Return the rows of a window at which a label may be missing and is not filled. Such windows are left out."""
        roles = self.roles
        incomplete = [label for label in roles.labels if self.statistics.of(label).has_missing_values]
        as_inputs = [
            ColumnSelection(label.name, roles.input_offsets)
            for label in incomplete
            if label.name in roles.input_names and self._input_builder.passes_missing_values(label)
        ]
        return as_inputs + [ColumnSelection(label.name, roles.label_offsets) for label in incomplete]

    def _build_nest(self) -> Any:
        roles = self.roles
        x = self._build_inputs()
        if not roles.labels:
            return x
        builder = self._horizon_builder
        labels = [
            (label.name, builder.label(label, is_repeated=label.name in roles.input_names)) for label in roles.labels
        ]
        y = _nested(labels, self.options.label, as_dict=False)
        if roles.weight:
            return x, y, builder.weight(roles.weight)
        return x, y

    def _build_inputs(self) -> Any:
        options = self.options
        features = self.roles.inputs
        future = self.roles.future
        if options.encodes_inputs:
            matrix = self._input_builder.matrix(features)
            if not future:
                return matrix
            ahead = {f"{feature.name}{_FUTURE}": self._horizon_builder.matrix([feature]) for feature in future}
            return {_MATRIX_KEY: matrix} | ahead
        added = {f"{feature.name}{_FUTURE}": self._horizon_builder.input(feature) for feature in future}
        added |= self._build_masks(self._input_builder, features, suffix="")
        added |= self._build_masks(self._horizon_builder, future, suffix=_FUTURE)
        clashes = added.keys() & {feature.name for feature in features}
        if clashes:
            purpose = "future input" if min(clashes).endswith(_FUTURE) else "mask"
            raise UsageError(
                f"{quoted(min(clashes))} is both a feature and the name of a {purpose}.",
                "Leave it out with features=[...].",
            )
        inputs = []
        seen: set[str] = set()
        for feature in features:
            inputs.append((feature.name, self._input_builder.input(feature, is_repeated=feature.name in seen)))
            seen.add(feature.name)
        as_dict = options.as_dict or bool(added) or options.encode == "ids"
        return _nested([*inputs, *added.items()], options.features, as_dict=as_dict)

    def _build_masks(self, builder: TensorBuilder, features: list[Feature], suffix: str) -> dict[str, Tensor]:
        masks = {}
        if self.options.missing == "mask":
            for feature in features:
                if feature.gaps or self.profile.holds_nan(feature):
                    masks[f"{feature.name}{suffix}_missing"] = builder.missing_mask(feature)
        if self.options.mask:
            for feature in features:
                if feature.ragged_rank:
                    masks[f"{feature.name}{suffix}_mask"] = builder.padding_mask(feature)
        return masks

    def check_options_are_used(self) -> None:
        """Refuse an option that would do nothing, since it is most likely a mistake."""
        options = self.options
        if isinstance(options.pad_value, Mapping):
            for name in options.pad_value:
                if not self.profile.feature(name).ragged_rank:
                    raise UsageError(f"pad_value: {quoted(name)} is not ragged, so it is never padded.")
        pads_to_a_length = not isinstance(options.pad, bool)
        if (options.mask or pads_to_a_length) and not any(tensor.padding for tensor in self.tensors):
            unused = "mask=True" if options.mask else f"pad={options.pad}"
            raise UsageError(
                f"{unused} is for ragged features, and none is loaded.",
                "Rows that all have one length are stored with a fixed shape.",
            )
        labels = [label.name for label in self.roles.labels]
        candidates = map(self.profile.feature, labels or self.profile.labels)
        if options.normalize_label and not any(map(is_amount, candidates)):
            raise UsageError(f"normalize_label=True needs a label of numbers, and there is {listed(labels) or 'none'}.")
        check_decode_options_are_used(self.chain.stored_features, options)


def _by_offsets(selections: list[ColumnSelection]) -> dict[Any, list[ColumnSelection]]:
    """Return the selections that take the same rows of an item, by their offsets."""
    by_offsets: dict[Any, list[ColumnSelection]] = {}
    for selection in selections:
        by_offsets.setdefault(selection.offsets, []).append(selection)
    return by_offsets


def _nested(named_tensors: list[tuple[str, Tensor]], requested: Any, *, as_dict: bool) -> Any:
    """Nest tensors as the user's `features=` or `label=`, which is `requested`, asks.

    A name gives a bare tensor, and a sequence a tuple. None gives a bare tensor if there is only one, and else a dict.
    """
    if as_dict or (requested is None and len(named_tensors) > 1):
        return dict(named_tensors)
    tensors = tuple(tensor for _, tensor in named_tensors)
    return tensors[0] if requested is None or isinstance(requested, str) else tensors
