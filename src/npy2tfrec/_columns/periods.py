"""Recognises pandas's periods. Arrow holds a period as a count from 1970, with its unit in the type's metadata."""

import json
import string
from contextlib import suppress

import pyarrow as pa

_PANDAS_EXTENSION = "pandas.period"
# These are NumPy's units by pandas's names, old and new. NumPy has none for pandas's quarters, weeks, business days
# and fiscal years.
_UNITS = {
    "Y-DEC": "Y",
    "A-DEC": "Y",
    "M": "M",
    "D": "D",
    "h": "h",
    "H": "h",
    "min": "m",
    "T": "m",
    "s": "s",
    "S": "s",
    "ms": "ms",
    "L": "ms",
    "us": "us",
    "U": "us",
    "ns": "ns",
    "N": "ns",
}


class PeriodType(pa.ExtensionType):
    """An Arrow type for periods. pandas has one too, but that exists only where pandas has been imported."""

    def __init__(self, frequency: str) -> None:
        self.frequency = frequency
        #: NumPy's unit for the counts, if it has one. Periods of "5min" are counted in minutes.
        self.unit = _UNITS.get(frequency.lstrip(string.digits))
        super().__init__(pa.int64(), "npy2tfrec.period")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PeriodType) and self.frequency == other.frequency

    def __hash__(self) -> int:
        return hash(self.frequency)

    def __arrow_ext_serialize__(self) -> bytes:
        return self.frequency.encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> "PeriodType":
        return cls(serialized.decode())


def marked_periods(field: pa.Field, array: pa.Array) -> pa.Array:
    """Return the array with a `PeriodType` if it holds pandas's periods, and otherwise as it is."""
    if getattr(array.type, "extension_name", None) == _PANDAS_EXTENSION:
        return PeriodType(array.type.freq).wrap_array(array.storage)
    # Where pandas has not been imported, Arrow leaves the description of the type in the field's metadata.
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == _PANDAS_EXTENSION.encode() and array.type == pa.int64():
        with suppress(ValueError, LookupError, TypeError):
            frequency = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
            return PeriodType(str(frequency)).wrap_array(array)
    return array
