"""How a dataset's rows were divided among its splits. Every later write follows the rule, or is refused.

To *draw* splits is to divide rows among them by a rule. A *declared* split is one that the source itself names.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .schema import Feature

#: The methods are in order, from the one that binds later writes most to the one that does not bind them.
METHODS = ("group", "ordered", "stratified", "random")


@dataclass(frozen=True)
class SplitRule:
    """A way to divide rows among splits, with all that it takes to divide more rows alike."""

    #: One of METHODS.
    method: str
    #: The share of each split that the rule fills. In an ordered rule, the earliest split comes first.
    shares: dict[str, float]
    #: The column of groups or of classes. In an ordered rule, the column of series if there is one.
    key: str | None = None
    seed: int = 0
    #: The type that a group's key had when the groups were first drawn. The first release did not record it.
    key_type: Feature | None = None
    #: The declared splits that were left alone when the rule drew the others.
    left_alone: tuple[str, ...] = ()
    #: Whether every row of the dataset lies where this rule put it, so that a group's key alone tells its split.
    placed_every_row: bool = True

    @property
    def is_binding(self) -> bool:
        """Whether later writes must follow the rule. Only random splits survive rows that are drawn in another way."""
        return self.method != "random"

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = {
            "method": self.method,
            "shares": [[name, share] for name, share in self.shares.items()],
            "seed": self.seed,
            "left_alone": list(self.left_alone),
            "placed_every_row": self.placed_every_row,
        }
        if self.key is not None:
            document["key"] = self.key
        if self.key_type is not None:
            document["key_type"] = self.key_type.to_json()
        return document

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "SplitRule":
        key_type = Feature.from_json(document["key_type"]) if "key_type" in document else None
        return cls(
            method=document["method"],
            shares=dict(document["shares"]),
            key=document.get("key"),
            seed=document["seed"],
            key_type=key_type,
            left_alone=tuple(document["left_alone"]),
            placed_every_row=document["placed_every_row"],
        )


def rule_in_runs(runs: Sequence[dict[str, Any]], series: str | None) -> dict[str, Any] | None:
    """Derive the rule, as JSON, from the runs' options. This is for old manifests, which have no "split_rule"."""
    drawing_runs = [run for run in runs if run["split_by"] in METHODS]
    if not drawing_runs:
        return None
    strictest_run = min(drawing_runs, key=lambda run: METHODS.index(run["split_by"]))
    method = strictest_run["split_by"]
    options = strictest_run["options"]
    document = {
        "method": method,
        "shares": options.get("split"),
        "seed": options.get("seed", 0),
        "left_alone": [],
        "placed_every_row": all(run["split_by"] == method for run in runs),
    }
    key_by_method = {"group": options.get("group"), "stratified": options.get("stratify"), "ordered": series}
    key = key_by_method.get(method)
    if key is not None:
        document["key"] = key
    if "group_key" in strictest_run:
        document["key_type"] = strictest_run["group_key"]
    return document
