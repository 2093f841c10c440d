"""Refusing NaN and infinity as they are read, in arrays that no statistics describe."""

import numpy as np

from .. import _native as native
from .._columns.buffers import as_bytes
from .._columns.column import Column
from .._errors import UsageError
from .._format.schema import Feature
from .._options.allow import Check
from .._options.load import ReadOptions
from .._wording import option, quoted
from .tensors import ColumnStep

# For each size of a float, the bits of the exponents in 8 bytes of such floats.
_EXPONENT_BITS = {2: 0x7C00_7C00_7C00_7C00, 4: 0x7F80_0000_7F80_0000, 8: 0x7FF0_0000_0000_0000}


def are_finite(values: np.ndarray) -> bool:
    """Whether some floats or complex numbers have neither NaN nor infinity."""
    data = as_bytes(values)
    return bool(native.are_finite(native.address(data), len(data), _EXPONENT_BITS[values.real.itemsize]))


def checking_finite(feature: Feature, options: ReadOptions, *, is_input: bool) -> ColumnStep:
    """Return a step that refuses a column unless all its values are finite."""
    override = 'missing="nan"' if options.missing is None else Check.NOT_FINITE.override
    name = quoted(feature.name)

    def check(column: Column) -> Column:
        if are_finite(column.values):
            return column
        if not np.isnan(column.values).any():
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
