"""Refusing NaN and infinity as they are read, in arrays that no statistics describe."""

import numpy as np

from .._columns.column import Column
from .._errors import UsageError
from .._format.schema import Feature
from .._options.allow import Check
from .._options.load import ReadOptions
from .._wording import option, quoted
from .tensors import ColumnStep

# This many values are tested at a time, so that the mask stays in the processor's cache.
_VALUES_PER_STEP = 1 << 17


def checking_finite(feature: Feature, options: ReadOptions, *, is_input: bool) -> ColumnStep:
    """Return a step that refuses a column unless all its values are finite."""
    override = 'missing="nan"' if options.missing is None else Check.NOT_FINITE.override
    name = quoted(feature.name)

    def check(column: Column) -> Column:
        values = column.values.reshape(-1)
        if all(np.isfinite(values[start : start + _VALUES_PER_STEP]).all() for start in _steps(values)):
            return column
        if not np.isnan(values).any():
            raise UsageError(
                f"{name} has infinite values, and one makes the loss NaN.",
                f"Replace them. If the model expects them, pass {override}.",
            )
        if is_input:
            advice = f'Fill them with missing="mean", missing={{{name}: 0}} or missing="mask"'
        else:
            advice = leave_out_missing(feature)
        raise UsageError(
            f"{name} has NaN values, and one NaN stops a model learning.", f"{advice}, or keep them with {override}."
        )

    return check


def leave_out_missing(feature: Feature) -> str:
    """Return the advice to leave out the rows that lack a feature's value."""
    name = feature.name if feature.name.isidentifier() else f"`{feature.name}`"
    return f"Leave out those rows with {option('where', f'{name} is not None')}"


def _steps(values: np.ndarray) -> range:
    return range(0, len(values), _VALUES_PER_STEP)
