"""Making a model's x from the rows that a `Preprocessor` is given. They go through the pipeline that a loader has."""

import json
from collections.abc import Collection
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._columns.column import Column
from .._columns.items import BatchGroup, ColumnSelection
from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._integers import arange
from .._options.load import ReadOptions
from .._preprocess.pipeline import Pipeline
from .._preprocess.transforms.chain import has_function
from .._preprocess.transforms.transform import Context, Table
from .._preprocess.value_checks import ValueChecks
from .columns import ColumnReader, absent_input
from .fitted import Fitted
from .given_rows import GivenRows, given_rows
from .history import latest_windows, ordering_features

_ROWS_NAME = "these rows"
_REMEMBERED_PIPELINES = 64


class InputMaker:
    """Makes one batch of inputs from given rows. Several threads may use it at once."""

    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        #: Whether every missing value gets a mean or an id, so that it does not matter which are missing.
        self._fills_everything = fitted.options.encode in (True, "ids")
        self._profile = self._lenient_profile()
        self._reader = ColumnReader(
            self._profile, {feature.name for feature in fitted.profile.features if feature.gaps}
        )
        self._pipeline_for = lru_cache(_REMEMBERED_PIPELINES)(self._build_pipeline)

    def _lenient_profile(self) -> DataProfile:
        """Return the profile, with room for all the values that give the same x. A scaled integer may be 22.5."""
        profile = self._fitted.profile
        features = []
        for feature in profile.features:
            if self._fitted.scales(feature) and feature.is_integer and feature.dtype != "bool":
                feature = replace(feature, dtype="float64")
            features.append(replace(feature, gaps=feature.gaps or self._fills_everything))
        return replace(profile, features=tuple(features))

    def inputs_for(self, user_rows: Any, transforms: tuple[Any, ...]) -> Any:
        fitted = self._fitted
        rows = given_rows(user_rows, [feature for feature in fitted.roles.inputs if feature.name not in fitted.added])
        if not rows.count:
            raise UsageError("There are no rows to preprocess.")
        options = replace(fitted.input_options, transform=transforms) if transforms else fitted.input_options
        fitted.check_can_make_added_inputs(options)
        group = self._group_of(rows, self._selections_for(rows, options))
        statistics_json = json.dumps(self._statistics_of(group))
        if transforms:
            pipeline = self._build_pipeline(statistics_json, options, group)
        else:
            pipeline = self._pipeline_for(statistics_json)
        if pipeline.chain:
            group = pipeline.transform(group, Context(seed=0, epoch=0, positions=arange(group.items)))
        [batch] = pipeline.arrays(group, batch_size=group.items)
        return batch

    def _selections_for(self, rows: GivenRows, options: ReadOptions) -> list[ColumnSelection]:
        """Return the columns to read: the inputs, the pictures of their boxes, and all that a function can get."""
        selections = self._fitted.input_roles.selections
        names = [self._profile.feature(selection.name).boxes_of for selection in selections]
        if has_function(options):
            selections = [selection for selection in selections if selection.name not in self._fitted.added]
            names += [name for name in self._profile.by_name if rows.has(name) and name not in self._fitted.added]
        elif not options.transform and not options.image_size:
            return selections
        offsets = {self._fitted.input_roles.input_offsets, *(selection.offsets for selection in selections)}
        return selections + [ColumnSelection(name, rows_of_item) for name in names if name for rows_of_item in offsets]

    def _group_of(self, rows: GivenRows, selections: list[ColumnSelection]) -> BatchGroup:
        """Return the rows as the items of a batch: each by itself, or with `window=` the latest windows."""
        features = [self._profile.feature(name) for name in dict.fromkeys(selection.name for selection in selections)]
        if self._fitted.options.window:
            ordering = [self._profile.feature(feature.name) for feature in ordering_features(self._fitted)]
            self._check_is_not_misspelt(rows, ordering)
            features += [feature for feature in ordering if rows.has(feature.name) and feature not in features]
        columns = self._reader.read(rows, features)
        windows = latest_windows(self._fitted, columns, rows.count) if self._fitted.options.window else None
        selected = {}
        for selection in dict.fromkeys(selections):
            feature = self._profile.feature(selection.name)
            used_rows = None if windows is None else windows[:, selection.row_offsets].ravel()
            column = columns[feature.name] if used_rows is None else columns[feature.name].take(used_rows)
            if column.valid is not None or feature.members:
                self._check_every_row_has_key(rows, feature, used_rows)
            selected[selection] = self._reader.as_stored(feature, column) if feature.media else column
        return BatchGroup(rows.count if windows is None else len(windows), selected)

    def _check_is_not_misspelt(self, rows: GivenRows, optional: list[Feature]) -> None:
        """Refuse rows that lack a feature which they need not have, but have a key that is nearly its name."""
        other_keys = [key for key in rows.keys if key not in self._profile.by_name]
        for feature in optional:
            spelt_alike = [key for key in other_keys if key.strip().casefold() == feature.name.strip().casefold()]
            if spelt_alike and not rows.has(feature.name):
                raise absent_input(feature.name, "The rows have", spelt_alike)

    def _check_every_row_has_key(self, rows: GivenRows, feature: Feature, used_rows: np.ndarray | None) -> None:
        for name in self._reader.columns_of(feature, rows):
            for row in rows.rows_without(name):
                if used_rows is None or row in used_rows:
                    raise absent_input(name, f"Row {row:,} has", rows.unusual_keys(row))

    def _statistics_of(self, group: BatchGroup) -> dict[str, dict[str, Any]]:
        """Return what a pipeline has to know of a group: which features have faults, and the shapes of any media."""
        documents: dict[str, dict[str, Any]] = {}
        for selection, column in group.columns.items():
            document = self._describe(selection, column)
            if document:
                documents.setdefault(selection.name, {}).update(document)
        return documents

    def _describe(self, selection: ColumnSelection, column: Column) -> dict[str, Any]:
        feature = self._profile.feature(selection.name)
        if feature.media_type:
            return {feature.media_type.plural: feature.media_type.measure(column.values.to_pylist()).to_json()}
        document = {}
        if column.missing and not self._fills_everything:
            document["missing"] = 1
        if (feature.is_float or feature.is_complex) and not np.isfinite(column.values).all():
            document["infinite"] = int(np.isinf(column.values).sum())
            document["nan"] = int(np.isnan(column.values).any())
        return document

    def _build_pipeline(
        self, statistics_json: str, options: ReadOptions | None = None, group: BatchGroup | None = None
    ) -> Pipeline:
        """Return the pipeline for rows that have some statistics, or refuse those rows as a loader would.

        `options` and `group` are given if the rows are transformed. A user's function gets the features of that group.
        """
        fitted = self._fitted
        options = options or fitted.input_options
        table = {selection.name: column for selection, column in group.columns.items()} if group else {}

        def read_sample(names: Collection[str], count: int) -> Table:
            rows = min(count, *map(len, table.values()))
            return {name: table[name].slice(0, rows) for name in names}

        documents = json.loads(statistics_json)
        statistics = SplitStatistics(1, fitted.statistics.documents | documents)
        features = [
            replace(feature, gaps=feature.gaps or bool(statistics.of(feature).missing))
            for feature in self._profile.features
            if feature.name in table or not has_function(options)
        ]
        with_nan = {feature.name for feature in features if statistics.has_nan(feature)}
        profile = replace(self._profile, features=tuple(features), inherited_nan=self._profile.inherited_nan | with_nan)
        pipeline = Pipeline(profile, statistics, options, read_sample if group else None, fitted.fixed_inputs)
        fitted.check_gives_same_inputs(pipeline, _ROWS_NAME)
        try:
            ValueChecks(pipeline, _ROWS_NAME, splits=()).run()
        except UsageError as error:
            error._add_hint("That is an option for training, before the preprocessor is made.")
            raise
        return pipeline
