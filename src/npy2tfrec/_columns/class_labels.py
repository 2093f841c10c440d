"""What an Arrow schema says of classes: the names that Hugging Face gives them, and pandas's categoricals."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa


def class_labels(schema: pa.Schema) -> list[tuple[str, tuple[str, ...]]]:
    """Each leaf column that is a ClassLabel, with its names."""
    try:
        return list(_leaves("", json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]))
    except (KeyError, TypeError, ValueError, RecursionError):
        return []


def declared_categories(schema: pa.Schema) -> list[str]:
    """Return the columns that are categorical. For numbers, a Parquet file says so only in pandas's metadata."""
    names = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    with suppress(ValueError, TypeError, LookupError):  # There is no metadata, or it is not pandas's own.
        columns = schema.pandas_metadata["columns"]
        names += [str(column["field_name"]) for column in columns if column["pandas_type"] == "categorical"]
    return names


def _leaves(name: str, feature: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        yield from (leaf for item in feature for leaf in _leaves(name, item))
    elif isinstance(feature, dict) and not isinstance(feature.get("_type"), str):
        yield from (leaf for key, own in feature.items() for leaf in _leaves(f"{name}.{key}" if name else key, own))
    elif isinstance(feature, dict) and feature["_type"] == "ClassLabel" and feature.get("names"):
        yield name, tuple(map(str, feature["names"]))
    elif isinstance(feature, dict):
        yield from _leaves(name, feature.get("feature"))
