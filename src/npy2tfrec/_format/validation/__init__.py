"""Reading a manifest. It may come from anyone, so all that later code relies on is checked here, once."""

from .finding import convert_hint, is_dataset, read_manifest
from .manifest_checks import parse_manifest
from .shard_checks import is_inside_folder

__all__ = ["convert_hint", "is_dataset", "is_inside_folder", "parse_manifest", "read_manifest"]
