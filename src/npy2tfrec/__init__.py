"""Convert NumPy, CSV and Parquet to TFRecords, and feed them to a model in flat memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import DatasetError, MissingDependencyError, Npy2TfrecError, SourceError, StorageError, UsageError
from ._version import VERSION

if TYPE_CHECKING:
    from ._exporting.export import export
    from ._format.manifest import Manifest, Shard, Split
    from ._format.schema import Feature
    from ._format.validation import read_manifest
    from ._reading.batches import Batches, batches
    from ._reading.verify import Damage, Verification, verify
    from ._tensorflow.load import load
    from ._tensorflow.parser import parser
    from ._writing.convert import convert

__version__ = VERSION

# Loaded on first use, so that importing the package costs neither TensorFlow nor Arrow.
_HOMES = {
    "Batches": "._reading.batches",
    "Damage": "._reading.verify",
    "Feature": "._format.schema",
    "Manifest": "._format.manifest",
    "Shard": "._format.manifest",
    "Split": "._format.manifest",
    "Verification": "._reading.verify",
    "batches": "._reading.batches",
    "convert": "._writing.convert",
    "export": "._exporting.export",
    "load": "._tensorflow.load",
    "parser": "._tensorflow.parser",
    "read_manifest": "._format.validation",
    "verify": "._reading.verify",
}

__all__ = [
    "Batches",
    "Damage",
    "DatasetError",
    "Feature",
    "Manifest",
    "MissingDependencyError",
    "Npy2TfrecError",
    "Shard",
    "SourceError",
    "Split",
    "StorageError",
    "UsageError",
    "Verification",
    "batches",
    "convert",
    "export",
    "load",
    "parser",
    "read_manifest",
    "verify",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
