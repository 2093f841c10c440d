"""`Chain`: the stages that a loader's rows pass through, from decoding to the user's last transform."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..._columns.column import concatenate_each
from ..._errors import UsageError
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._integers import arange
from ..._media.media_type import MediaDecoder
from ..._options.load import ReadOptions
from ..._options.load_values import names_in
from ..._threads import usable_cores
from .axes import with_channels_told_by_labels
from .decoding import open_decoder
from .function import CallFunction
from .geometry import Geometric, Resize
from .move import Move, NumberedTransform, fit_in_one_pass
from .movement import Movement, plan_movement
from .transform import Context, RowType, SampleReader, Stage, Table, Transform, is_picture

# One row tells what a function returns. If rows differ in length, a few tell which of its axes still do.
_RAGGED_SAMPLE_ROWS = 8
_WORKING_BYTES = 24 << 20


def has_function(options: ReadOptions) -> bool:
    """Whether a user's function is among the transforms. It gets all of a row's features, and may add others."""
    return not all(isinstance(transform, Transform) for transform in options.transform)


class Chain:
    """Decodes and transforms the features `names`.

    `RowType` explains `read_sample`, which a user's function needs, and `fixed_names`.
    """

    def __init__(
        self,
        profile: DataProfile,
        statistics: SplitStatistics,
        options: ReadOptions,
        names: Collection[str],
        read_sample: SampleReader | None = None,
        fixed_names: frozenset[str] = frozenset(),
    ) -> None:
        self._options = options
        self._stages: list[Stage] = []
        self._decoders: dict[str, MediaDecoder] = {}
        decoded = self._decoded_type(profile, statistics, _with_related(names, profile, options))
        #: The type of the rows that the stages so far give.
        self.row_type = replace(decoded, read_sample=read_sample, fixed_names=fixed_names)
        if any(isinstance(transform, Transform) for transform in options.transform):
            self.row_type = with_channels_told_by_labels(self.row_type)
        #: The features that are read, as they are stored.
        self.stored_features = [profile.feature(name) for name in self.row_type.features]
        self._sample_context = Context(options.seed or 0, options.epoch, arange(0))
        self.calls_a_function = has_function(options)
        self._sample = self._read_sample(read_sample) if self.calls_a_function else None
        self._add_stages()

    def __bool__(self) -> bool:
        return bool(self._stages)

    def _decoded_type(self, profile: DataProfile, statistics: SplitStatistics, names: Collection[str]) -> RowType:
        options = self._options
        # A feature that is both an input and a label, as for an autoencoder, counts as an input.
        targets = frozenset(profile.labels).union(set(names_in(options.label)) - set(names_in(options.features)))
        features = {}
        for feature in map(profile.feature, names):
            if feature.media and options.decode:
                is_target = feature.name in targets
                feature, decoder = open_decoder(feature, profile, statistics, options, is_target=is_target)
                self._decoders[feature.name] = decoder
            features[feature.name] = feature
        return RowType(features, profile, statistics, targets, options.allow)

    def _read_sample(self, read_sample: SampleReader | None) -> Table:
        assert read_sample
        is_ragged = any(feature.ragged_rank for feature in self.row_type.features.values())
        sample = read_sample(self.row_type.features, _RAGGED_SAMPLE_ROWS if is_ragged else 1)
        rows = len(next(iter(sample.values())))
        self._sample_context = replace(self._sample_context, positions=arange(rows))
        return sample

    def _add_stages(self) -> None:
        """Add a stage for each transform. Geometric ones share a stage where they can, and the first also decodes."""
        # These geometric transforms have no stage yet, since the next may join them. They all make this movement.
        waiting: list[NumberedTransform] = []
        movement = Movement()
        if self._options.image_size and any(map(is_picture, self.row_type.features.values())):
            resize = Resize(self._options.image_size)
            waiting = [NumberedTransform(-1, resize)]
            # An input array that kept its size could not follow a later crop or flip of its image.
            moves_later = any(isinstance(transform, Geometric) for transform in self._options.transform)
            movement = plan_movement(resize, self.row_type, moves_input_arrays=moves_later)
        for number, transform in enumerate(self._options.transform):
            if isinstance(transform, Geometric):
                joined = [*waiting, NumberedTransform(number, transform)]
                if waiting and fit_in_one_pass(joined) and self._moves_alike(transform, movement):
                    waiting = joined
                    continue
            if waiting or not isinstance(transform, Geometric):
                self._add_move(waiting, movement)
            waiting = []
            movement = Movement()
            if isinstance(transform, Geometric):
                waiting = [NumberedTransform(number, transform)]
                movement = plan_movement(transform, self.row_type)
            elif isinstance(transform, Transform):
                self._add(transform._stage(self.row_type))
            else:
                self._add_function(transform, number)
        self._add_move(waiting, movement)

    def _moves_alike(self, transform: Geometric, movement: Movement) -> bool:
        return plan_movement(transform, self.row_type) == movement

    def _add_move(self, transforms: Sequence[NumberedTransform], movement: Movement) -> None:
        decoders = {} if self._stages else self._decoders
        if transforms or decoders:
            self._add(Move(self.row_type, transforms, movement, decoders))

    def _add(self, stage: Stage) -> None:
        self._stages.append(stage)
        self.row_type = stage.row_type
        if self._sample is not None:
            self._sample = stage(self._sample, self._sample_context)

    def _add_function(self, function: Any, number: int) -> None:
        if isinstance(function, type) and issubclass(function, Transform):
            raise UsageError(
                f"transform: {function.__name__} is a class.", f"Make one, as in {function.__name__}(...)."
            )
        assert self._sample is not None
        stage = CallFunction(function, number, self.row_type, self._sample, self._sample_context)
        self._stages.append(stage)
        self.row_type = stage.row_type
        self._sample = stage.sample

    @cached_property
    def working_bytes(self) -> int:
        """About the most memory that a row's files take once the first stage has decoded and cropped them."""
        if not self._decoders:
            return 0
        decoded = self._stages[0].row_type
        size_bytes = 0
        for name in self._decoders:
            feature: Feature = decoded.features[name]
            statistics = decoded.statistics.of(feature).media
            assert statistics
            size_bytes += feature.row_bytes or statistics.decoded_bytes()
        return size_bytes

    def inputs_for(self, names: Collection[str]) -> list[str]:
        """Return the stored features that are needed to give those of these names."""
        needed = set(names)
        for stage in reversed(self._stages):
            needed = stage.inputs_for(needed)
        return [feature.name for feature in self.stored_features if feature.name in needed]

    def __call__(self, table: Table, context: Context) -> Table:
        """Pass rows through all the stages. Large files go a few at a time, since each stage may copy them."""
        rows = len(context.positions)
        step = max(usable_cores(), _WORKING_BYTES // max(1, self.working_bytes))
        if rows <= step or len(self._stages) == 1:
            return self._through_stages(table, context)
        parts = []
        for start in range(0, rows, step):
            part = {name: column.slice(start, start + step) for name, column in table.items()}
            parts.append(self._through_stages(part, context.slice(start, start + step)))
        return concatenate_each(parts)

    def _through_stages(self, table: Table, context: Context) -> Table:
        for stage in self._stages:
            table = stage(table, context)
        return table


def _with_related(names: Collection[str], profile: DataProfile, options: ReadOptions) -> list[str]:
    """Return some features' names with those of the boxes and pictures that decide how they are cropped or resized."""
    related = dict.fromkeys(names)
    if options.transform or options.image_size:
        has_lists = any(profile.feature(name).ragged_rank for name in names)
        for feature in profile.features:
            if feature.boxes_of and (feature.name in related or (options.transform and has_lists)):
                related |= dict.fromkeys([feature.name, feature.boxes_of])
    return list(related)
