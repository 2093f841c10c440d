"""Refusing to encode a column whose ids would tell a model little: numbers that became text, and unknown values."""

import re
from typing import Any

from .._errors import UsageError, listed, option, quoted
from .._format.classes import Counts, new_categories, respellings
from .._format.manifest import MAX_DISTINCT, Manifest
from .._format.schema import Feature
from .._options.allow import Check
from .._options.load import ReadOptions
from .._store.shards.store import View

_NUMBER = re.compile(r"\s*[-+(]?[$€£¥₹]?\s?[-+]?(?:\d[\d.,' ]*|\.\d+)(?:[eE][-+]?\d+)?\s?[%$€£)]?\s*")
_WHOLE_NUMBER = re.compile(r"\s*[-+]?\d+\s*")
_CODE = re.compile(r"0\d+")
_MOSTLY = 0.8
# A few whole numbers beside words, as in 1, 2 and "3+", make good categories.
_FEW_NUMBERS = 10
# Fewer rows than this may all be new by chance.
_FEW_ROWS = 3
_RESPELLED_SHARE = 0.1


def check_category(view: View, feature: Feature, options: ReadOptions) -> None:
    manifest = view.manifest
    vocabulary = manifest._vocabulary(feature, one_hot=options.encodes_inputs)
    if Check.NUMBERS_AS_TEXT not in options.allow:
        check_is_no_amount(manifest, feature, vocabulary)
    if Check.UNKNOWN_VALUES not in options.allow:
        for split in dict.fromkeys(rows.split for rows in view.slices):
            _check_values_are_known(manifest, split, feature, vocabulary)


def check_is_no_amount(manifest: Manifest, feature: Feature, vocabulary: list[Any]) -> None:
    """Text that the user asked for, and codes such as 02134, are categories."""
    if not feature.is_text or feature.shape or feature.categorical or feature.cast:
        return
    numbers = set(filter(_NUMBER.fullmatch, vocabulary))
    words = [value for value in vocabulary if value not in numbers]
    are_whole = all(map(_WHOLE_NUMBER.fullmatch, numbers))
    if any(map(_CODE.fullmatch, numbers)) or (are_whole and (len(numbers) <= _FEW_NUMBERS or not words)):
        return
    counts = [pair for split in manifest.splits.values() for pair in _counts(split.statistics, feature)]
    number_rows = sum(count for value, count in counts if value in numbers)
    all_rows = sum(count for _, count in counts)
    if len(numbers) < _MOSTLY * len(vocabulary) and not (all_rows and number_rows >= _MOSTLY * all_rows):
        return
    if words:
        cause = f"is text only because of {listed(words, 3)} among its numbers"
        fix = option("null", words[:8])
        if any(source.get("format") != "csv" for run in manifest.runs for source in run["sources"]):
            fix += f" and {option('dtype', {feature.name: 'float64'})}"
    else:
        cause = f"is text, though it holds numbers such as {quoted(vocabulary[0])}"
        fix = option("dtype", {feature.name: "float64"})
    raise UsageError(
        f"{quoted(feature.name)} {cause}, so encode= would make a category of each number.",
        f"Convert its source again with {fix}. If they are categories, convert with "
        f"{option('categorical', feature.name)}, or pass {Check.NUMBERS_AS_TEXT.override}.",
    )


def _counts(statistics: dict[str, dict[str, Any]], feature: Feature) -> Counts:
    return statistics.get(feature.name, {}).get("counts", ())


def _check_values_are_known(manifest: Manifest, split: str, feature: Feature, vocabulary: list[Any]) -> None:
    facts = manifest.splits[split].statistics.get(feature.name, {})
    name = quoted(feature.name)
    otherwise = f"To give them all the id of an unknown value, pass {Check.UNKNOWN_VALUES.override}."
    is_trained_on = split == "train" or split in manifest._folds
    has_grown = is_trained_on and len(manifest.runs) > 1 and manifest._owns_vocabulary(feature)
    if has_grown and ("counts" not in facts or new_categories(facts["counts"], vocabulary)):
        raise UsageError(
            f"Values of {name} that were appended to {split} may have no id, so a model could not tell them apart.",
            f"Convert the dataset itself again, with {option('categorical', feature.name)}. {otherwise}",
        )
    rule = manifest._split_rule
    if rule and rule.method == "group" and rule.key == feature.name:  # Held-out groups are new by design.
        return
    unknown = _mostly_unknown(facts, vocabulary)
    if unknown is not None:
        examples = f", such as {listed(unknown, 3)}," if unknown else ""
        raise UsageError(
            f"Many values of {name} in {split}{examples} are not among those of train: {listed(vocabulary, 3)}.",
            f"Spell them alike in the sources, or leave the column out with features=[...]. {otherwise}",
        )


def _mostly_unknown(facts: dict[str, Any], vocabulary: list[Any]) -> list[Any] | None:
    """Return the unknown values, the commonest first, if they are too many to be chance. They may be uncounted."""
    if "counts" not in facts:
        has_too_many = facts.get("measured") and 2 * len(vocabulary) < MAX_DISTINCT
        return [] if has_too_many else None
    known = set(vocabulary)
    unknown = {value: count for value, count in facts["counts"] if value not in known}
    all_rows = sum(count for _, count in facts["counts"])
    unknown_rows = sum(unknown.values())
    respelled_rows = sum(unknown[value] for value in respellings(unknown, vocabulary))
    is_most = unknown_rows >= _FEW_ROWS and 2 * unknown_rows > all_rows
    if is_most or respelled_rows > _RESPELLED_SHARE * all_rows:
        return sorted(unknown, key=unknown.__getitem__, reverse=True)
    return None
