"""`Selection`: which columns a conversion reads, and what part each plays."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..._format.schema import Feature
from ..._notes import Note
from ..._sources.scan import Scan
from ..splits.split_columns import SplitColumns

if TYPE_CHECKING:
    from ..._expressions.condition import Condition

# These are the sizes of a record's framing, and of the tags and lengths around each feature.
_RECORD_OVERHEAD_BYTES = 22
_FEATURE_OVERHEAD_BYTES = 14


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The columns that a conversion reads, by the part that each plays. It follows from their names alone."""

    #: The source's columns that are stored, in order. Each is a feature, or part of a pack: a vector of columns.
    columns: list[str]
    #: The source's other columns.
    left_out: list[str]
    labels: list[str]
    #: The features that are stored, but are not fed to a model.
    ids: list[str]
    series: str | None = None
    time: str | None = None
    #: The columns that decide a row's split, stored or not.
    split_columns: SplitColumns
    #: The condition of `where=`. Its columns need not be stored either.
    condition: "Condition | None" = None
    #: Whether `split_columns.key`, if not stored, must be read as text, since it was text when the dataset was split.
    key_is_text: bool = False

    #: The columns of each pack.
    packs: dict[str, list[str]]
    #: The pack whose columns the user did not name. Only the numeric ones among its columns will join it.
    open_pack: str | None = None
    #: The types that were asked for, by column or pack.
    dtypes: dict[str, str] = field(default_factory=dict)
    one_hot: list[str]
    #: The columns that the source knows to be masks.
    masks: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    #: The features to fill, if they are those of a dataset that is appended to or that `like=` names.
    inherited_features: tuple[Feature, ...] | None = None

    notes: list[Note] = field(default_factory=list)

    @property
    def is_inherited(self) -> bool:
        """Whether the features are an existing dataset's."""
        return self.inherited_features is not None

    @property
    def columns_to_read(self) -> list[str]:
        """The columns that are stored, and then any others that decide whether a row is kept, and in which split."""
        of_condition = self.condition.columns if self.condition else []
        return list(dict.fromkeys([*self.columns, *self.split_columns.names, *of_condition]))

    def type_overrides(self) -> dict[str, Feature]:
        """Return the type that each column must be read as, where the user or an existing dataset has fixed it."""
        if self.inherited_features is None:
            return {name: Feature(name, self.dtypes[name], cast=True) for name in self.columns if name in self.dtypes}
        overrides = {}
        key = self.split_columns.key
        if key and self.key_is_text:
            overrides[key] = Feature(key, "string")
        for feature in self.inherited_features:
            overrides |= self._types_of_columns_in(feature)
        return overrides

    def _types_of_columns_in(self, feature: Feature) -> dict[str, Feature]:
        """Return the types that a feature's columns have before they are packed, or are turned into class ids."""
        dtype = feature.one_hot_dtype or feature.dtype
        if feature.name in self.packs:
            return {name: Feature(name, dtype, cast=feature.cast) for name in self.packs[feature.name]}
        if feature.classes:
            one_hot_shape = (*feature.shape, feature.classes)
            return {feature.name: Feature(feature.name, dtype, one_hot_shape, cast=feature.cast)}
        return {feature.name: feature}

    def scan(self) -> Scan:
        """Return the pass over a source that reads these columns."""
        packed = {name for members in self.packs.values() for name in members}
        unpacked = [name for name in self.columns if name not in packed]
        key_bytes = sum(len(key) + _FEATURE_OVERHEAD_BYTES for key in [*self.packs, *unpacked])
        return Scan(
            columns=frozenset(self.columns_to_read),
            row_overhead_bytes=_RECORD_OVERHEAD_BYTES + key_bytes,
            type_overrides=self.type_overrides(),
        )
