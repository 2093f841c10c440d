"""Reads what an Arrow schema says of classes: the names that Hugging Face gives them, and pandas's categoricals."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyarrow as pa


def class_labels(schema: pa.Schema) -> list[tuple[str, tuple[str, ...]]]:
    """Return the name and the class names of each leaf column that Hugging Face declares as a ClassLabel."""
    metadata = schema.metadata or {}
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        return list(_find_class_labels("", features))
    except (KeyError, TypeError, ValueError, RecursionError):
        return []


def declared_categories(schema: pa.Schema) -> list[str]:
    """Return the columns that are categorical. For numbers, a Parquet file says so only in pandas's metadata."""
    names = [field.name for field in schema if pa.types.is_dictionary(field.type)]
    with suppress(ValueError, TypeError, LookupError):  # There is no metadata, or it is not pandas's own.
        columns = schema.pandas_metadata["columns"]
        names += [str(column["field_name"]) for column in columns if column["pandas_type"] == "categorical"]
    return names


def _find_class_labels(name: str, feature: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Yield the class labels within Hugging Face's JSON description of a feature."""
    if isinstance(feature, list):
        for item in feature:
            yield from _find_class_labels(name, item)
        return
    if not isinstance(feature, dict):
        return
    # A struct is a plain dict of its fields. A field that is named "_type" has a dict there, and not a string.
    is_struct = not isinstance(feature.get("_type"), str)
    if is_struct:
        for key, child in feature.items():
            child_name = f"{name}.{key}" if name else key
            yield from _find_class_labels(child_name, child)
    elif feature["_type"] == "ClassLabel" and feature.get("names"):
        yield name, tuple(map(str, feature["names"]))
    else:
        # A Sequence or a List describes its items under this key.
        yield from _find_class_labels(name, feature.get("feature"))
