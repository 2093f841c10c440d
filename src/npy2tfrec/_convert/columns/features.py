"""Making the features of a new schema from its columns.

Several columns of numbers may become one vector, a *pack*, of which they are the *members*. On request, float64 is
narrowed to float32, a feature is marked as categorical, and one-hot vectors become class ids.
"""

from dataclasses import replace

import numpy as np

from ..._columns.evidence import Types
from ..._errors import UsageError
from ..._format.schema import Feature
from ..._options.convert import Options
from ..._wording import option, quoted
from ..._writer.column_plan import ColumnPlan
from .channel_axes import with_channel_axes
from .picture_roles import with_picture_roles
from .selection import Selection


class FeatureMaker:
    """The maker of one schema's features. It changes `plans` in place, so that each targets the type to store."""

    def __init__(self, selection: Selection, plans: dict[str, ColumnPlan], types: Types, options: Options) -> None:
        self._selection = selection
        self._plans = plans
        self._types = types
        self._options = options

    def make(self, columns: list[str], packs: dict[str, list[str]]) -> list[Feature]:
        """Return the features in the order of their columns. A pack stands where its first member does."""
        by_first_column = {members[0]: self._pack(pack, members) for pack, members in packs.items()}
        for name in columns:
            if not self._plans[name].pack:
                by_first_column[name] = self._lone_column(name)
        features = [by_first_column[name] for name in columns if name in by_first_column]
        features = [self._mark_category(feature) for feature in features]
        features = [self._one_hot_as_class_ids(feature) for feature in features]
        with_roles = with_picture_roles(features, self._selection, self._options)
        features = [self._planned_anew(old, new) for old, new in zip(features, with_roles, strict=True)]
        return with_channel_axes(features, self._options)

    def _planned_anew(self, old: Feature, new: Feature) -> Feature:
        """Return a feature that has a new role, and make its column's plan give the shape that goes with that."""
        if new.shape != old.shape:
            plan = self._plans[new.name]
            self._plans[new.name] = replace(plan, target=replace(plan.target, shape=new.shape))
        return new

    def _pack(self, pack: str, members: list[str]) -> Feature:
        """Return the feature of a pack, and mark the plans of its members as parts of it."""
        requested_dtype = self._selection.dtypes.get(pack)
        dtype = requested_dtype or self._common_dtype(members)
        feature = Feature(pack, dtype, (len(members),), members=tuple(members), cast=requested_dtype is not None)
        feature = self._narrowed(feature)
        if feature.is_text or feature.is_complex:
            raise UsageError(f"The pack {quoted(pack)} cannot be {feature.dtype}: a pack holds real numbers.")
        for name in members:
            plan = self._plans[name]
            target = plan.target if plan.is_overridden else Feature(name, feature.dtype, cast=feature.cast)
            self._plans[name] = replace(plan, target=target, pack=pack)
        return feature

    def _common_dtype(self, members: list[str]) -> str:
        """Return the dtype that holds all these columns, with NaN for their missing values."""
        dtypes = {self._plans[name].target.dtype for name in members}
        if any(self._types[name].has_missing for name in members):
            dtypes.add("float32")
        return np.result_type(*dtypes).name

    def _lone_column(self, name: str) -> Feature:
        """Return the feature of a column that is in no pack, and make that its plan's target."""
        feature = self._narrowed(self._plans[name].target)
        self._plans[name] = replace(self._plans[name], target=feature)
        return feature

    def _narrowed(self, feature: Feature) -> Feature:
        """Return a float64 feature as float32, if `float32=True` is set and `dtype=` does not name the feature."""
        if not self._options.float32 or feature.dtype != "float64" or feature.cast:
            return feature
        if feature.name == self._selection.time:  # As float32, neighbouring times would be equal.
            return feature
        return replace(feature, dtype="float32", cast=True)

    def _mark_category(self, feature: Feature) -> Feature:
        """Return the feature as a categorical one, if the user asked for that."""
        if feature.name not in self._selection.categorical:
            return feature
        is_one_hot = feature.classes or feature.name in self._selection.one_hot
        is_text_or_real = feature.dtype == "string" or feature.is_integer or feature.is_float
        if feature.time or is_one_hot or not is_text_or_real:
            kind = "one-hot" if is_one_hot else feature.type_name
            raise UsageError(
                f"{option('categorical')}: {quoted(feature.name)} is {kind}.", "A category is text or whole numbers."
            )
        return replace(feature, categorical=True)

    def _one_hot_as_class_ids(self, feature: Feature) -> Feature:
        """Return the feature without its axis of classes, if the user said that it is one-hot."""
        if feature.name not in self._selection.one_hot or feature.classes:
            return feature
        has_axis_of_classes = not feature.ragged_rank and feature.item_shape and feature.item_shape[-1]
        if feature.is_text or feature.time or not has_axis_of_classes:
            raise UsageError(
                f"{option('one_hot')}: {quoted(feature.name)} is not an array of numbers with a last axis of classes.",
                f"{option('one_hot')} is for data that is one-hot already. For text, load with encode=True.",
            )
        return replace(
            feature, dtype="int32", shape=feature.shape[:-1], classes=feature.shape[-1], one_hot_dtype=feature.dtype
        )
