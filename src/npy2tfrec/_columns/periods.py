"""pandas's periods. Arrow holds one as a count from 1970, and says of what only in the type's metadata."""

import json
from contextlib import suppress

import pyarrow as pa

_NAME = "pandas.period"
# By pandas's names, old and new. Its quarters, weeks, business days and fiscal years have no unit in NumPy.
_UNITS = {
    **{unit: unit for unit in ("M", "D", "h", "s", "ms", "us", "ns")},
    **{"Y-DEC": "Y", "A-DEC": "Y", "H": "h", "min": "m", "T": "m", "S": "s", "L": "ms", "U": "us", "N": "ns"},
}


class PeriodType(pa.ExtensionType):
    """Ours, since pandas's own exists only where pandas has been imported."""

    def __init__(self, frequency: str) -> None:
        self.frequency, self.unit = frequency, _UNITS.get(frequency.lstrip("0123456789"))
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
    """The array as it is, unless its field says that it holds periods."""
    metadata = field.metadata or {}
    if getattr(array.type, "extension_name", None) == _NAME:
        return PeriodType(array.type.freq).wrap_array(array.storage)
    if metadata.get(b"ARROW:extension:name") == _NAME.encode() and array.type == pa.int64():
        with suppress(ValueError, LookupError, TypeError):
            return PeriodType(str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])).wrap_array(array)
    return array
