"""Convert arrays and tables to TFRecords, and feed them to a model in flat memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import DatasetError, MissingDependencyError, Npy2TfrecError, SourceError, StorageError, UsageError
from ._version import VERSION

if TYPE_CHECKING:
    from ._convert.convert import convert
    from ._convert.index import index
    from ._convert.streaming import Writer
    from ._format.manifest import Manifest, Shard, Split
    from ._format.schema import Feature
    from ._format.validation import read_manifest
    from ._integrations.batches import Batches, batches
    from ._integrations.export import export
    from ._integrations.keras import keras_callback
    from ._integrations.tensorflow.load import load
    from ._integrations.tensorflow.parser import parser
    from ._integrations.verify import verify
    from ._reader.rows import Rows, rows
    from ._reader.verify import Damage, Verification
    from ._sources.public import Source

__version__ = VERSION

# Loaded on first use, so that importing the package costs neither TensorFlow nor Arrow.
_HOMES = {
    "Batches": "._integrations.batches",
    "Damage": "._reader.verify",
    "Feature": "._format.schema",
    "Manifest": "._format.manifest",
    "Rows": "._reader.rows",
    "Shard": "._format.manifest",
    "Source": "._sources.public",
    "Split": "._format.manifest",
    "Verification": "._reader.verify",
    "Writer": "._convert.streaming",
    "batches": "._integrations.batches",
    "convert": "._convert.convert",
    "export": "._integrations.export",
    "index": "._convert.index",
    "keras_callback": "._integrations.keras",
    "load": "._integrations.tensorflow.load",
    "parser": "._integrations.tensorflow.parser",
    "read_manifest": "._format.validation",
    "rows": "._reader.rows",
    "verify": "._integrations.verify",
}

__all__ = [
    "Batches",
    "Damage",
    "DatasetError",
    "Feature",
    "Manifest",
    "MissingDependencyError",
    "Npy2TfrecError",
    "Rows",
    "Shard",
    "Source",
    "SourceError",
    "Split",
    "StorageError",
    "UsageError",
    "Verification",
    "Writer",
    "batches",
    "convert",
    "export",
    "index",
    "keras_callback",
    "load",
    "parser",
    "read_manifest",
    "rows",
    "verify",
]


if not TYPE_CHECKING:  # Or a type checker would accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return list(__all__)
