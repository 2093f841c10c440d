"""Decoding the files of a media feature, such as images, on several threads."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from .._columns.buffers import allocate
from .._columns.column import Column
from .._columns.items import BatchGroup
from .._errors import DatasetError, UsageError
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._media.media_type import ArrayType, DecodeOptions
from .._media.registry import all_media_types
from .._options.load import ReadOptions
from .._threads import ordered_map, usable_cores
from .._wording import quoted
from .transform import Context, Transform

_MOST_THREADS = 32


def decode_options(options: ReadOptions) -> DecodeOptions:
    return DecodeOptions(**{name: getattr(options, name) for name in vars(DecodeOptions())})


def check_decode_options_are_used(features: Sequence[Feature], options: ReadOptions) -> None:
    """Refuse an option for a kind of media of which none of these features holds any. It is most likely a mistake."""
    defaults = DecodeOptions()
    changed = {name for name, default in vars(defaults).items() if getattr(options, name) != default}
    if any(feature.boxes_of for feature in features):  # Boxes are resized even without their image.
        changed.discard("image_size")
    if not changed:
        return
    loaded = {feature.media for feature in features}
    for media in all_media_types():
        unused = [name for name in media.decode_options if name in changed]
        if unused and media.name not in loaded:
            raise UsageError(f"{unused[0]} is for {media.plural}, and none is loaded.", media.unused_options_hint)


class ColumnDecoder:
    """Decodes columns of one feature's files. `is_target` says that it is a label, such as a segmentation mask."""

    def __init__(self, feature: Feature, statistics: SplitStatistics, options: ReadOptions, *, is_target: bool) -> None:
        media_statistics = statistics.of(feature).media
        assert feature.media_type and media_statistics
        self.name = feature.name
        self._media_type = feature.media_type
        self._statistics = media_statistics
        self._decoder = feature.media_type.decoder(feature.name, decode_options(options), is_target=is_target)

    def output_type(self) -> ArrayType:
        """Return the one dtype and shape of all the feature's files, or raise a UsageError if they have none."""
        return self._decoder.output_type(self._statistics)

    def _decode_row(self, column: Column, row: int) -> np.ndarray:
        return self._decoder.decode(column.values[row].as_py())

    def each(self, column: Column) -> Iterator[np.ndarray]:
        """Yield each file as an array that has its own shape."""
        return ordered_map(lambda row: np.array(self._decode_row(column, row)), range(len(column)), _threads(column))

    def stack(self, column: Column, output_type: ArrayType) -> np.ndarray:
        """Return the files as one array. Each thread decodes every n-th file, and copies it into its row."""
        out = allocate((len(column), *output_type.shape), output_type.dtype)
        threads = _threads(column)

        def fill(first_row: int) -> None:
            for row in range(first_row, len(out), threads):
                values = self._decode_row(column, row)
                if values.shape != output_type.shape or values.itemsize > out.itemsize:
                    raise DatasetError(
                        f"{self._media_type.noun.capitalize()} of {quoted(self.name)} is not as the manifest says.",
                        "Convert it again.",
                    )
                out[row] = values

        list(ordered_map(fill, range(threads), threads))
        return out

    def stack_if_alike(self, column: Column) -> np.ndarray:
        """Stack files that have one shape, even if the feature's other files have others."""
        if len(column):
            statistics = self._media_type.measure(value.as_py() for value in column.values)
        else:
            statistics = self._statistics.of_one_file()
        return self.stack(column, self._decoder.output_type(statistics))


def _threads(column: Column) -> int:
    return max(1, min(len(column), usable_cores(), _MOST_THREADS))


class DecodeMedia(Transform):
    """Replaces the files of each decoder's feature by arrays that all have one shape."""

    def __init__(self, decoders: Sequence[ColumnDecoder]) -> None:
        self._decoders = {decoder.name: decoder for decoder in decoders}
        self._output_types = {decoder.name: decoder.output_type() for decoder in decoders}

    def output_feature(self, feature: Feature) -> Feature:
        output_type = self._output_types.get(feature.name)
        if output_type is None:
            return feature
        return replace(feature, dtype=output_type.dtype, shape=output_type.shape)

    def __call__(self, group: BatchGroup, context: Context) -> BatchGroup:
        decoded = {}
        for selection, column in group.columns.items():
            decoder = self._decoders.get(selection.name)
            if decoder:
                decoded[selection] = Column(decoder.stack(column, self._output_types[selection.name]))
        return group.replacing(decoded)
