"""Decoding the files of a media feature, such as images, on several threads."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce

import numpy as np

from ..._columns.column import Column
from ..._columns.row_arrays import empty_column, row_views
from ..._errors import DatasetError, UsageError
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._geometry.viewport import Viewport
from ..._integers import int64s
from ..._media.media_type import BadMedia, DecodeOptions, MaskRole, MediaDecoder
from ..._media.registry import all_media_types
from ..._options.load import ReadOptions
from ..._threads import ordered_map, usable_cores
from ..._wording import quoted
from .transform import Context

_MOST_THREADS = 32


def check_decode_options_are_used(features: Collection[Feature], options: ReadOptions) -> None:
    """Refuse an option for a kind of media of which none of these features holds any. It is most likely a mistake."""
    unused = [name for name, default in vars(DecodeOptions()).items() if getattr(options, name) != default]
    if not unused:
        return
    for feature in features:
        if feature.media_type:
            unused = [name for name in unused if name not in feature.media_type.decode_options]
    for media in all_media_types():
        for name in unused:
            if name in media.decode_options:
                raise UsageError(f"{name} is for {media.plural}, and none is loaded.", media.unused_options_hint)


def open_decoder(
    feature: Feature, profile: DataProfile, statistics: SplitStatistics, options: ReadOptions, *, is_target: bool
) -> tuple[Feature, MediaDecoder]:
    """Return a media feature with the type that it is decoded to, and its decoder."""
    media_statistics = statistics.of(feature).media
    assert feature.media_type and media_statistics
    feature.media_type.require_libraries()  # This fails at the call, and not in the middle of an epoch.
    is_mask = feature.mask
    if is_mask is None:  # Releases before 2.0 did not record which labels are photos.
        is_mask = is_target and not media_statistics.is_surely_no_mask()
    mask = None
    if is_mask:
        mask = MaskRole(_mask_classes(feature, profile) if is_target and options.encode else None)
    decode_options = DecodeOptions(**{name: getattr(options, name) for name in vars(DecodeOptions())})
    decoder = feature.media_type.decoder(feature.name, media_statistics, decode_options, mask)
    shape = (*(extent.size for extent in decoder.extents), decoder.channels)
    return replace(feature, dtype=decoder.dtype, shape=shape, mask=is_mask), decoder


def _mask_classes(mask: Feature, profile: DataProfile) -> list | None:
    """Return the values of a mask that stand for its class ids: those of training, or else those of all its splits."""
    constants = profile.constants(mask)
    by_split = [split.media for split in profile.statistics_in_each_split(mask) if split.media]
    if constants.are_known or not by_split:
        return constants.mask_classes
    return reduce(lambda first, second: first.merge(second), by_split).mask_classes()


class OpenedFiles:
    """A column of files whose headers have been read. `feature` has the type that they have as a whole."""

    def __init__(self, files: Column, feature: Feature, decoder: MediaDecoder, context: Context) -> None:
        self._feature = feature
        self._context = context
        self._opened = []
        for row, file in enumerate(files.values.to_pylist()):
            with self._explaining_damage(row):
                self._opened.append(decoder.open(file))
        shapes = [(*opened.sizes, decoder.channels) for opened in self._opened]
        #: The shape of each file once it is decoded.
        self.shapes = int64s(shapes).reshape(-1, len(feature.shape))

    @contextmanager
    def _explaining_damage(self, row: int) -> Iterator[None]:
        try:
            yield
        except BadMedia as error:
            where = self._context.row_name(row)
            raise DatasetError(f"The {quoted(self._feature.name)} of {where} {error}.", "Convert it again.") from None

    def seen_through(self, viewport: Viewport, feature: Feature, *, blends: bool) -> Column:
        """Decode what a viewport shows of each file, straight into a column of `feature`.

        `blends` is not used, since the decoder was told whether its files are masks.
        """
        shapes = np.concatenate([viewport.sizes, self.shapes[:, -1:]], axis=1)
        for axis, size in enumerate(feature.shape):
            if size is not None and (shapes[:, axis] != size).any():
                with self._explaining_damage(int((shapes[:, axis] != size).argmax())):
                    raise BadMedia("does not match the manifest")
        column = empty_column(shapes, feature)
        outs = row_views(column, shapes)
        axes = viewport.of_each_row()
        rows = iter(range(len(shapes)))  # Each thread takes the next row that is left.

        def decode_rows(thread: int) -> None:
            for row in rows:
                with self._explaining_damage(row):
                    self._opened[row].decode_into(axes[row], outs[row])

        threads = min(len(shapes), usable_cores(), _MOST_THREADS)
        if threads > 1:
            list(ordered_map(decode_rows, range(threads), threads))
        else:
            decode_rows(0)
        return column
