"""The earlier datasets that a new manifest descends from."""

from dataclasses import dataclass

from ..._format.manifest import Manifest
from ..._format.split_rule import SplitRule


@dataclass(frozen=True)
class Lineage:
    """What a new manifest takes over from earlier ones."""

    #: The dataset that is appended to, or that this one is to be like.
    base: Manifest | None = None
    #: The dataset that is converted again, if each of its splits keeps all its rows.
    copied: Manifest | None = None
    split_rule: SplitRule | None = None
