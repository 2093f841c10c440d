"""From the rows that a `Preprocessor` is given to the columns that a dataset would store for them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pyarrow as pa

from .._columns.batch import Batch
from .._columns.buffers import strings_from
from .._columns.column import Column
from .._errors import SourceError, UsageError, wording_of
from .._format.profile.data_profile import DataProfile
from .._format.schema import Feature
from .._media.media_type import BadMedia
from .._sources.opening.null_tokens import with_tokens_missing
from .._store.row_store import Columns
from .._store.tables import as_given
from .._wording import did_you_mean, listed, quoted
from .._writer.column_plan import ColumnPlan, Schema
from .._writer.encoding.column_steps import stored_columns
from .given_rows import GivenRows, name_of_row
from .texts import TextReader


class ColumnReader:
    """Reads the features of a profile from given rows, with the types that they have in the profile."""

    def __init__(self, profile: DataProfile, had_missing_values: Collection[str]) -> None:
        self._profile = profile
        #: The type of each column that may be given: a feature as the user has it, or one member of a pack.
        self._types: dict[str, Feature] = {}
        for feature in profile.features:
            # JSON has no float32, so numbers may be rounded to the feature's floats.
            whole = replace(as_given(feature), cast=as_given(feature).is_float)
            self._types[feature.name] = whole
            self._types |= {name: Feature(name, whole.dtype, cast=whole.cast) for name in feature.members or ()}
        self._plans = {name: ColumnPlan(target, target, is_overridden=True) for name, target in self._types.items()}
        self._text_readers = {
            name: TextReader(target, profile, had_missing_values=name in had_missing_values)
            for name, target in self._types.items()
        }

    def columns_of(self, feature: Feature, rows: GivenRows) -> Sequence[str]:
        """Return the columns that hold a feature in these rows. A pack may come whole, or as its members."""
        comes_whole = not feature.members or (rows.has(feature.name) and not any(map(rows.has, feature.members)))
        return [feature.name] if comes_whole else feature.members or ()

    def read(self, rows: GivenRows, features: Sequence[Feature]) -> Columns:
        """Return the values of some features."""
        names_by_feature = {feature.name: self.columns_of(feature, rows) for feature in features}
        names = [name for columns in names_by_feature.values() for name in columns]
        arrays = {name: self._read_array(rows, name, names) for name in names}
        schema = Schema(
            columns={name: self._plans[name] for name in names},
            features=tuple(
                replace(feature, cast=feature.is_float) if feature.members else feature for feature in features
            ),
            packs={name: list(columns) for name, columns in names_by_feature.items() if list(columns) != [name]},
            labels=(),
            ids=(),
            is_inherited=True,
            left_out=[],
            notes=[],
        )
        try:
            return stored_columns(schema, Batch(arrays, rows.count, name_of_row))
        except SourceError as error:
            hint = "Give it as it was in training."
            if any(feature.media for feature in features):
                hint += " An image or a sound is its path or its bytes."
            raise SourceError(wording_of(error).problem, hint) from None

    def _read_array(self, rows: GivenRows, name: str, wanted: Collection[str]) -> pa.Array:
        array = rows.column(name, self._text_readers[name])
        if array is None:
            raise absent_input(name, "The rows have", [key for key in rows.keys if key not in wanted])
        array = self._text_readers[name].undo_parsing(array)
        if pa.types.is_temporal(array.type) and not self._types[name].time:
            raise SourceError(
                f"{quoted(name)} is given as {array.type}, and was {self._types[name].dtype} in training."
            )
        null_tokens = self._profile.reading.null
        return with_tokens_missing(array, null_tokens) if null_tokens else array

    def as_stored(self, feature: Feature, files: Column) -> Column:
        """Return a column of media files as `convert` would have stored them."""
        assert feature.media_type
        stored = []
        for row, file in enumerate(files.values.to_pylist()):
            try:
                feature.media_type.check(file)
                stored.append(
                    feature.media_type.as_stored(file, self._profile.reading.resize, is_mask=bool(feature.mask))
                )
            except BadMedia as error:
                raise SourceError(f"{name_of_row(feature.name, row)}: the {quoted(feature.name)} {error}.") from None
        return Column(strings_from(stored))


def absent_input(name: str, subject: str, other_keys: Sequence[str]) -> UsageError:
    """Return the error for an input that is not given. `subject` starts its sentence, as "The rows have" does."""
    hint = did_you_mean(name, other_keys)
    if hint:
        hint = f"{hint.removesuffix('?')} for it? The key must be {quoted(name)}."
    elif other_keys:
        hint = f"The keys that are not used are {listed(other_keys)}."
    return UsageError(f"{subject} no {quoted(name)}.", f"{hint} For a missing value, give None.".lstrip())
