"""The roles of features in an Arrow schema, so that media, masks and boxes are still those after an export."""

import json
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from .._format.schema import Feature
from .._media.registry import MEDIA_TYPES

_KEY = b"npy2tfrec.role"
# The rows are tiles, and this field is one of their ids. The value is its position among them.
_TILE_ID_KEY = b"npy2tfrec.tile_id"


def field_of(feature: Feature, arrow_type: pa.DataType) -> pa.Field:
    """Return the field of a feature, whose metadata has its role if it has one."""
    role = {"media": feature.media, "boxes_of": feature.boxes_of, "mask": feature.mask}
    role = {key: value for key, value in role.items() if value is not None}
    return pa.field(feature.name, arrow_type, metadata={_KEY: json.dumps(role)} if role else None)


def with_tile_ids(schema: pa.Schema, ids: Sequence[str]) -> pa.Schema:
    """Return a schema that says that its rows are tiles with these ids. The first is that of their picture."""
    for rank, name in enumerate(ids):
        position = schema.get_field_index(name)
        schema = schema.set(position, schema.field(position).with_metadata({_TILE_ID_KEY: str(rank)}))
    return schema


def tile_ids(schema: pa.Schema) -> list[str]:
    """Return the ids that `with_tile_ids` put in a schema, if any."""
    ranks = {field.name: field.metadata[_TILE_ID_KEY] for field in schema if _TILE_ID_KEY in (field.metadata or {})}
    return sorted(ranks, key=ranks.__getitem__)


def with_role(feature: Feature, field: pa.Field) -> Feature:
    """Return a feature with the role that its field has, as far as that suits its type. The file may be anyone's."""
    try:
        role = json.loads((field.metadata or {})[_KEY])
        media, boxes_of, mask = role.get("media"), role.get("boxes_of"), role.get("mask")
    except (KeyError, ValueError, AttributeError, RecursionError):
        return feature
    if feature.dtype == "binary" and not feature.shape and media in list(MEDIA_TYPES):
        feature = replace(feature, media=media)
    if isinstance(boxes_of, str) and feature.is_float and len(feature.shape) in (1, 2):
        feature = replace(feature, boxes_of=boxes_of)
    if isinstance(mask, bool) and (feature.media or len(feature.shape) >= 2):
        feature = replace(feature, mask=mask)
    return feature
