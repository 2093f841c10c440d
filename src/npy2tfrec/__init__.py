"""Convert arrays and tables to TFRecords, and feed them to a model in flat memory."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._errors import DatasetError, MissingDependencyError, Npy2TfrecError, SourceError, StorageError, UsageError
from ._version import VERSION

if TYPE_CHECKING:
    from . import transforms
    from ._convert.convert import convert
    from ._convert.index import index
    from ._convert.streaming import Writer
    from ._data.arrays.from_arrays import Arrays, from_arrays
    from ._data.mix import Mix, mix
    from ._export.export import export
    from ._format.manifest import Manifest, Shard, Split
    from ._format.schema import Feature
    from ._format.validation import read_manifest
    from ._frameworks.batches import Batches, batches
    from ._frameworks.keras.callback import keras_callback
    from ._frameworks.tensorflow.load import load
    from ._frameworks.tensorflow.parser import parser
    from ._loader.rows import Rows, rows
    from ._loader.verify import verify
    from ._serving.preprocessor import Preprocessor
    from ._sources.source import Source
    from ._store.shards.verify import Damage, Verification

__version__ = VERSION

# Each name is imported from its module on first use, so that importing the package costs neither TensorFlow nor Arrow.
_MODULE_BY_NAME = {
    "Arrays": "._data.arrays.from_arrays",
    "Batches": "._frameworks.batches",
    "Damage": "._store.shards.verify",
    "Feature": "._format.schema",
    "Manifest": "._format.manifest",
    "Mix": "._data.mix",
    "Preprocessor": "._serving.preprocessor",
    "Rows": "._loader.rows",
    "Shard": "._format.manifest",
    "Source": "._sources.source",
    "Split": "._format.manifest",
    "Verification": "._store.shards.verify",
    "Writer": "._convert.streaming",
    "batches": "._frameworks.batches",
    "convert": "._convert.convert",
    "export": "._export.export",
    "from_arrays": "._data.arrays.from_arrays",
    "index": "._convert.index",
    "keras_callback": "._frameworks.keras.callback",
    "load": "._frameworks.tensorflow.load",
    "mix": "._data.mix",
    "parser": "._frameworks.tensorflow.parser",
    "read_manifest": "._format.validation",
    "rows": "._loader.rows",
    "verify": "._loader.verify",
}

__all__ = [
    "Arrays",
    "Batches",
    "Damage",
    "DatasetError",
    "Feature",
    "Manifest",
    "MissingDependencyError",
    "Mix",
    "Npy2TfrecError",
    "Preprocessor",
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
    "from_arrays",
    "index",
    "keras_callback",
    "load",
    "mix",
    "parser",
    "read_manifest",
    "rows",
    "transforms",
    "verify",
]


# A type checker that saw this function would accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "transforms":
            return import_module(".transforms", __name__)
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = import_module(_MODULE_BY_NAME[name], __name__)
        return getattr(module, name)


def __dir__() -> list[str]:
    return list(__all__)
