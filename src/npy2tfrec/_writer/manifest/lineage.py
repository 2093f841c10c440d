"""The earlier datasets that a new manifest descends from."""

from dataclasses import dataclass

from ..._format.manifest import Manifest
from ..._format.split_rule import SplitRule


@dataclass(frozen=True)
class Lineage:
    """What a new manifest takes over from earlier ones."""

    #: The dataset that is appended to, or that `like=` names.
    base: Manifest | None = None
    #: The dataset that is the run's only source, if each of its splits keeps all its rows.
    copied: Manifest | None = None
    #: The split rule that the new manifest is to have.
    split_rule: SplitRule | None = None
