"""From stored columns to the values that `rows` gives: decoded and transformed, but neither filled nor scaled."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from .._columns.items import BatchGroup, ColumnSelection
from .._errors import UsageError
from .._format.profile.classes import class_names
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._media.media_type import UnlikeFiles
from .._options.load import ReadOptions
from .._preprocess.tensor_builder import TensorBuilder
from .._preprocess.tensors import Tensor, as_array, as_objects
from .._preprocess.transformed import check_pictures_have_one_size, transformed_profile, transformed_statistics
from .._preprocess.transforms.chain import Chain, has_function
from .._preprocess.transforms.decoding import check_decode_options_are_used
from .._preprocess.transforms.transform import Context, is_picture
from .._preprocess.value_checks import check_label_has_no_gaps
from .._store.row_store import Columns, RowStore
from .._store.scan import first_rows

# Rows that are given one by one are decoded about this much at a time.
_DECODED_BYTES = 16 << 20


class _Steps(NamedTuple):
    """A chain, and what makes the values of each feature that it gives."""

    chain: Chain
    tensors: dict[str, Tensor]


class RowMaker:
    """Makes the values of the features `names`, or else of all that the rows have once they are transformed."""

    def __init__(self, store: RowStore, names: list[str] | None, options: ReadOptions) -> None:
        self._store = store
        self._requested = names
        self._options = replace(options, missing="nan", label=False)  # NaN is shown.
        profile = store.profile
        self._stored_names = list(profile.by_name) if has_function(options) else names or list(profile.by_name)
        features = list(map(profile.feature, self._stored_names))
        for label in filter(self._is_encoded, features):
            class_names(profile, label)  # It refuses a label whose classes are not known.
            check_label_has_no_gaps(label, store.statistics)
        self.names = self.names_to_read = self._stored_names
        # Otherwise the steps are made at the first read, since to_arrow() needs none.
        if options.transform or options.image_size:
            chain, tensors = self._steps or self._steps_for_files_in(first_rows(store, self._stored_names, 1))
            features = chain.stored_features
            self.names = list(tensors)
            self.names_to_read = chain.inputs_for(self.names)
        check_decode_options_are_used(features, options)

    def _is_encoded(self, feature: Feature) -> bool:
        return bool(self._options.encode) and feature.is_category and feature.name in self._store.profile.labels

    @cached_property
    def _steps(self) -> _Steps | None:
        """The steps for any rows, or None if the split's files do not all decode to one type."""
        try:
            return self._steps_for(self._store.statistics)
        except UnlikeFiles:
            return None

    def _steps_for(self, statistics: SplitStatistics) -> _Steps:
        options = self._options
        chain = Chain(self._store.profile, statistics, options, self._stored_names, partial(first_rows, self._store))
        profile = transformed_profile(chain, options)
        builder = TensorBuilder(profile, transformed_statistics(chain), options)
        features = list(map(profile.feature, self._requested or profile.by_name))
        tensors = {}
        try:
            for feature in features:
                if self._is_encoded(feature):
                    tensors[feature.name] = builder.label(feature, is_repeated=False)
                else:
                    tensors[feature.name] = builder.input(feature)
        except UsageError as error:
            raise UsageError(error.problem, "Use to_arrow() or to_pandas(), or leave it out of features=.") from None
        return _Steps(chain, tensors)

    def _steps_for_files_in(self, columns: Columns) -> _Steps:
        """Return steps for just these rows, whose files may have one size and type though the split's have not."""
        documents = dict(self._store.statistics.documents)
        for name, column in columns.items():
            feature = self._store.profile.feature(name)
            of_split = self._store.statistics.of(feature).media
            if feature.media_type and feature.media_type.is_picture and of_split:
                if len(column):
                    of_rows = feature.media_type.measure(column.values.to_pylist())
                else:
                    of_rows = of_split.of_one_file()
                documents[name] = documents[name] | {feature.media_type.plural: of_rows.to_json()}
        return self._steps_for(replace(self._store.statistics, documents=documents))

    def batch(self, columns: Columns, context: Context) -> dict[str, Any]:
        """Return an array of each feature's values in some rows. Their images must have one size."""
        steps = self._steps
        if steps is None or any(map(_is_ragged_picture, _features_of(steps))):
            steps = self._steps_for_files_in(columns)
            check_pictures_have_one_size(_features_of(steps), steps.chain)
        return _values(steps, columns, context)

    def each_row(self, columns: Columns, context: Context) -> Iterator[dict[str, Any]]:
        """Yield a dict for each of some rows, in which an image has its own size."""
        rows = len(context.positions)
        step = 1
        if self._steps is not None:
            row_bytes = max(1, self._steps.chain.working_bytes)
            step = max(1, _DECODED_BYTES // row_bytes)
        for start in range(0, rows, step):
            part = columns
            if step < rows:
                part = {name: column.slice(start, start + step) for name, column in columns.items()}
            steps = self._steps or self._steps_for_files_in(part)
            values = _values(steps, part, context.slice(start, start + step))
            for row in zip(*values.values(), strict=True):
                yield dict(zip(values, row, strict=True))


def _features_of(steps: _Steps) -> list[Feature]:
    return [steps.chain.row_type.features[name] for name in steps.tensors]


def _is_ragged_picture(feature: Feature) -> bool:
    return is_picture(feature) and bool(feature.ragged_rank)


def _values(steps: _Steps, columns: Columns, context: Context) -> dict[str, Any]:
    table = steps.chain(columns, context)
    group = BatchGroup(len(context.positions), {ColumnSelection(name): column for name, column in table.items()})
    return {name: as_array(as_objects(tensor.make(group))) for name, tensor in steps.tensors.items()}
