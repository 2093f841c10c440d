"""The names of classes, which Hugging Face keeps in an Arrow schema's metadata."""

import json
from collections.abc import Iterator
from typing import Any

import pyarrow as pa


def class_labels(schema: pa.Schema) -> list[tuple[str, tuple[str, ...]]]:
    """Each leaf column that is a ClassLabel, with its names."""
    try:
        return list(_leaves("", json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]))
    except (KeyError, TypeError, ValueError, RecursionError):
        return []


def _leaves(name: str, feature: Any) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(feature, list):
        yield from (leaf for item in feature for leaf in _leaves(name, item))
    elif isinstance(feature, dict) and not isinstance(feature.get("_type"), str):
        yield from (leaf for key, own in feature.items() for leaf in _leaves(f"{name}.{key}" if name else key, own))
    elif isinstance(feature, dict) and feature["_type"] == "ClassLabel" and feature.get("names"):
        yield name, tuple(map(str, feature["names"]))
    elif isinstance(feature, dict):
        yield from _leaves(name, feature.get("feature"))
