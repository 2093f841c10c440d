"""The stage that decodes files, and crops, resizes and flips them or any arrays, in one pass into the batch."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from typing import NamedTuple

import numpy as np

from ..._columns.column import Column
from ..._columns.row_arrays import JaggedRow, empty_column, row_shapes
from ..._errors import UsageError
from ..._format.schema import MAX_RECORD_BYTES, Feature
from ..._geometry.boxes import move_boxes
from ..._geometry.resampling import resample
from ..._geometry.viewport import Viewport
from ..._integers import arange, int64s
from ..._media.media_type import MediaDecoder
from ..._wording import quoted
from .axes import with_known_channels
from .decoding import OpenedFiles
from .followers import Follower, is_declared_as_classes, sizes_differ
from .geometry import Geometric
from .movement import Movement
from .transform import Context, RowType, Stage, Table

# A viewport holds a crop, a resize and another crop, and any flips.
_ONE_PASS = re.compile("c?r?c?")
# Axes of unknown size are tried at these sizes. A result that is the same for both does not depend on them.
_TRIAL_SIZES = (7, 10_007)


class NumberedTransform(NamedTuple):
    """A geometric transform, with its number in the user's list, from which it gets random numbers of its own."""

    number: int
    transform: Geometric


def fit_in_one_pass(transforms: Sequence[NumberedTransform]) -> bool:
    return bool(_ONE_PASS.fullmatch("".join(transform._steps for _, transform in transforms)))


class _Arrays:
    """A column of arrays, with the two members that `OpenedFiles` has too."""

    def __init__(self, column: Column, feature: Feature) -> None:
        self._column = column
        try:
            self.shapes = row_shapes(column, feature)
        except JaggedRow:
            raise UsageError(
                f"A row of {quoted(feature.name)} has lists of several lengths, so it is no array."
            ) from None
        self._ragged_rank = feature.ragged_rank

    def seen_through(self, viewport: Viewport, feature: Feature, *, blends: bool) -> Column:
        """Return what a viewport shows of each row, as a column of `feature`."""
        axes = viewport.sizes.shape[1]
        column = empty_column(np.concatenate([viewport.sizes, self.shapes[:, axes:]], axis=1), feature)
        if axes < self._ragged_rank:
            viewport = viewport.with_whole_axes(self.shapes[:, axes : self._ragged_rank])
        resample(self._column.values, viewport, column.values, blends=blends)
        return replace(column, valid=self._column.valid)


class Move(Stage):
    """Applies some geometric transforms, which may be none, and decodes the features that have `decoders`."""

    def __init__(
        self,
        row_type: RowType,
        transforms: Sequence[NumberedTransform],
        movement: Movement,
        decoders: dict[str, MediaDecoder],
    ) -> None:
        self._features = row_type.features
        self._transforms = transforms
        self._axes = movement.axes
        self._followers = movement.followers_by_leader
        self._decoders = decoders
        self._crops = any("c" in transform._steps for _, transform in transforms)
        self.row_type = row_type.replacing([feature for leader in self._followers for feature in self._moved(leader)])

    def _moved(self, leader: str) -> list[Feature]:
        """Return a leader and its followers with the shapes that they have afterwards."""
        context = Context(seed=0, epoch=0, positions=arange(len(_TRIAL_SIZES)))
        viewport = self._viewport(self._trial_sizes(leader), context)
        viewports = {leader: viewport}
        for follower in self._followers[leader]:
            if not self._features[follower.name].boxes_of:
                viewports[follower.name] = viewport.on_another(self._trial_sizes(follower.name), follower.scale)
        return [self._with_sizes(self._features[name], moved.sizes) for name, moved in viewports.items()]

    def _trial_sizes(self, name: str) -> np.ndarray:
        """Return two rows of sizes that a feature might have. Its ragged axes are short in one, long in the other."""
        leading = self._features[name].shape[: self._axes]
        trials = []
        for trial_sizes in (_TRIAL_SIZES, _TRIAL_SIZES[::-1]):
            trials.append([size or trial_size for size, trial_size in zip(leading, cycle(trial_sizes))])
        return int64s(trials)

    def _with_sizes(self, feature: Feature, sizes_of_trials: np.ndarray) -> Feature:
        """Return a feature with its new shape, in which an axis is ragged if the two trials differ on it."""
        leading = [first if first == second else None for first, second in sizes_of_trials.T.tolist()]
        shape = (*leading, *feature.shape[self._axes :])
        if shape == feature.shape:
            return feature
        moved = replace(with_known_channels(feature, shape), shape=shape)
        if (moved.row_bytes or 0) > MAX_RECORD_BYTES:
            raise UsageError(
                f"A row of {quoted(feature.name)} would have the shape {moved.shape}, which is over 2 GiB."
            )
        return moved

    def _viewport(self, sizes: np.ndarray, context: Context) -> Viewport:
        viewport = Viewport.of_whole(sizes)
        for number, transform in self._transforms:
            viewport = transform._move(viewport, partial(context.uniforms, number))
        return viewport

    def inputs_for(self, names: set[str]) -> set[str]:
        needed = set(names)
        for leader, followers in self._followers.items():
            for follower in followers:
                if follower.name in names or (self._crops and not names.isdisjoint(follower.companions)):
                    needed.update([leader, follower.name])
        return needed

    def __call__(self, table: Table, context: Context) -> Table:
        moved: Table = {}
        for leader in self._followers.keys() & table.keys():
            moved |= self._move_with_followers(leader, table, context)
        for name in (self._decoders.keys() & table.keys()) - moved.keys():  # These are only decoded.
            files = self._open(name, table, context)
            moved[name] = files.seen_through(Viewport.of_whole(files.shapes[:, :-1]), self._features[name], blends=True)
        return table | moved

    def _open(self, name: str, table: Table, context: Context) -> OpenedFiles | _Arrays:
        if name in self._decoders:
            return OpenedFiles(table[name], self._features[name], self._decoders[name], context)
        return _Arrays(table[name], self._features[name])

    def _move_with_followers(self, leader: str, table: Table, context: Context) -> Table:
        features = self.row_type.features
        source = self._open(leader, table, context)
        viewport = self._viewport(source.shapes[:, : self._axes], context)
        blends = not is_declared_as_classes(features[leader])
        moved = {leader: source.seen_through(viewport, features[leader], blends=blends)}
        for follower in self._followers[leader]:
            name = follower.name
            if name not in table:
                continue
            if features[name].boxes_of:
                moved |= self._move_boxes(follower, viewport, table, context)
                continue
            following = self._open(name, table, context)
            sizes = following.shapes[:, : self._axes]
            differs = (sizes != viewport.axes["size"]).any(axis=1)
            if follower.needs_same_size and differs.any():
                row = int(differs.argmax())
                shape = following.shapes[row].tolist()
                leader_shape = source.shapes[row].tolist()
                raise sizes_differ(name, shape, leader, leader_shape, f" in {context.row_name(row)}")
            same_part = viewport.on_another(sizes, follower.scale)
            moved[name] = following.seen_through(same_part, features[name], blends=follower.blends)
        return moved

    def _move_boxes(self, follower: Follower, viewport: Viewport, table: Table, context: Context) -> Table:
        """Return the boxes and their companions, without the boxes that a crop leaves out."""
        boxes = table[follower.name]
        if not boxes.lengths:  # Each row has one box, which cannot be dropped.
            return {follower.name: replace(boxes, values=move_boxes(boxes.values, viewport, clips=self._crops).boxes)}
        [counts] = boxes.lengths
        row_of_box = np.repeat(arange(len(counts)), counts)
        values, are_visible = move_boxes(boxes.values, viewport.take(row_of_box), clips=self._crops)
        moved = {follower.name: replace(boxes, values=values)}
        if not self._crops:
            return moved
        for name in table.keys() & follower.companions:
            differs = table[name].lengths[0] != counts
            if differs.any():
                raise UsageError(
                    f"{quoted(name)} has not one item for each box in {context.row_name(int(differs.argmax()))}.",
                    "Give the crop features=[...] with the image, the boxes, and the lists that go with the boxes.",
                )
            moved[name] = table[name]
        kept_counts = np.bincount(row_of_box[are_visible], minlength=len(counts)).astype(np.int64)
        return {name: _with_items(column, np.flatnonzero(are_visible), kept_counts) for name, column in moved.items()}


def _with_items(lists: Column, items: np.ndarray, counts: np.ndarray) -> Column:
    """Return a column of lists with only some of their items, of which each row keeps as many as `counts` says."""
    kept = Column(lists.values, text_shape=lists.text_shape).take(items)
    return replace(lists, values=kept.values, lengths=(counts,))
