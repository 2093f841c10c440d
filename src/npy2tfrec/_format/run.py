"""The record of one run that wrote to a dataset: its first conversion, or an append.

A *copy* is a dataset whose source was another dataset. The *first sources* are what that other dataset was made from.
"""

from collections.abc import Sequence
from dataclasses import MISSING, Field, dataclass, field, fields, replace
from typing import Any

from .conventions import ReadingRules, TextConventions
from .schema import Feature


@dataclass
class Run:
    """What one run read, how it divided the rows, and which of them were neighbours in its sources.

    The fields are the keys that docs/reference/format.md lists. One that has its default value is left out of the JSON.
    """

    id: str
    #: What was detected of each source. Every format has keys of its own, beside "path" and "format".
    sources: list[dict[str, Any]]
    #: The options that the user gave.
    options: dict[str, Any]
    #: The columns of the sources that were not stored.
    left_out: list[str]
    #: A `SplitRule`'s method, "column" if the sources named each row's split, or "single".
    split_by: str
    #: The splits that it wrote to.
    splits: list[str]
    #: Whether rows of different splits alternated in the sources.
    interleaved: bool
    shuffled: bool
    rows: int
    rejected_rows: int
    notes: list[str]

    #: For each split, the numbers of its rows in this run that came just after other splits' rows or dropped rows.
    breaks: dict[str, list[int]] | None = None
    #: The same for dropped rows alone, which are those that were rejected, empty or left out by `where=`.
    dropped: dict[str, list[int]] | None = None
    #: Whether rows were dropped in too many places to record.
    too_many_dropped: bool = False
    #: Whether the rows were moved to put them in the order of time.
    sorted: bool = False
    #: If the rows were sorted: for each place where rows were dropped, the later time of the two rows around it.
    dropped_times: list[Any] = field(default_factory=list)
    #: In a copy of a dataset that was split in order, [split, row count] pairs in the order of the first sources.
    stretches: list[Any] | None = None
    #: In a copy of a dataset, the options with which the first sources were read.
    earlier_options: dict[str, Any] = field(default_factory=dict)
    #: The `TextConventions` of its sources and of the datasets that it follows, as JSON.
    conventions: dict[str, Any] = field(default_factory=dict)
    #: In the first run that split by group, the type of the group's key.
    group_key: Feature | None = None
    #: A column that is not stored as dates, and whose dates ran backwards.
    newest_first: str | None = None
    #: How many folds the dataset has. With `like=`, it is how many the other dataset has.
    folds: int = 0
    #: The features that hold NaN in the dataset that `like=` named.
    inherited_nan: list[str] = field(default_factory=list)
    #: Whether `like=` gave this dataset the scaling and the vocabularies of another.
    like: bool = False

    @property
    def fold_count(self) -> int:
        return self.folds or self.options.get("folds") or 0

    @property
    def splits_took_turns(self) -> bool:
        """Whether the sources named each row's split, and rows of different splits alternated there."""
        return self.split_by == "column" and self.interleaved

    @property
    def reported_rare_class(self) -> bool:
        """Whether release 1.1 found a rare class whose rows lie together. Its manifests say so only in a note."""
        return any("gives them in bursts" in note for note in self.notes)

    def to_json(self) -> dict[str, Any]:
        document = {key.name: getattr(self, key.name) for key in fields(self) if not self._has_default(key)}
        if self.group_key:
            document["group_key"] = self.group_key.to_json()
        return document

    def _has_default(self, key: Field) -> bool:
        default = key.default if key.default_factory is MISSING else key.default_factory()
        return getattr(self, key.name) == default

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Run":
        values = {key: value for key, value in document.items() if key in cls.__dataclass_fields__}
        values["interleaved"] = bool(document.get("interleaved"))
        if "group_key" in document:
            values["group_key"] = Feature.from_json(document["group_key"])
        return cls(**values)


def first_options(runs: Sequence[Run]) -> dict[str, Any]:
    """Return the options that were given for a dataset's sources. The earliest run that gave one counts."""
    options: dict[str, Any] = {}
    for run in reversed(runs):
        options |= run.options | run.earlier_options
    return options


def reading_rules(runs: Sequence[Run]) -> ReadingRules:
    """Return how the sources of some runs were read."""
    recorded = [TextConventions.from_json(run.conventions) for run in runs]
    # Releases before 2.0 recorded only each source's decimal mark.
    marks = [source.get("decimal") for run in runs for source in run.sources]
    recorded.append(TextConventions(has_decimal_commas="," in marks))
    rules = ReadingRules.from_json(first_options(runs))
    return replace(rules, text=TextConventions.combined(recorded), sorted=any(run.sorted for run in runs))
