"""Checking a dataset's history: the runs that wrote to it, and the rule by which they divided its rows.

A run is the first conversion or an append. `Run` and `SplitRule` describe the keys that are checked here.
"""

from typing import Any

from ..conventions import DAY_MONTH_ORDERS
from ..names import MAX_SPLITS
from ..split_rule import METHODS, SplitRule
from .feature_checks import parse_feature
from .json_values import expect, have_types, is_list_of_counts, is_list_of_length, optional, required

_REQUIRED_RUN_KEYS: dict[str, type] = {
    "id": str,
    "split_by": str,
    "sources": list,
    "splits": list,
    "left_out": list,
    "notes": list,
    "rows": int,
    "rejected_rows": int,
    "options": dict,
    "shuffled": bool,
}
_OPTIONAL_RUN_KEYS: dict[str, type] = {
    "inherited_nan": list,
    "dropped_times": list,
    "stretches": list,
    "newest_first": str,
    "breaks": dict,
    "dropped": dict,
    "earlier_options": dict,
    "conventions": dict,
    "sorted": bool,
    "too_many_dropped": bool,
    "like": bool,
}
_INT64_LIMIT = 2**63


def check_run(run: Any) -> None:
    where = "a run"
    for key, kind in _REQUIRED_RUN_KEYS.items():
        required(run, key, kind, where)
    for key, kind in _OPTIONAL_RUN_KEYS.items():
        if key in run:
            required(run, key, kind, where)

    texts = run["notes"] + run["splits"] + run["left_out"] + run.get("inherited_nan", [])
    expect(have_types(run["sources"], dict) and have_types(texts, str), f"{where} is malformed")
    recorded_folds = optional(run, "folds", int, where) or 0
    requested_folds = optional(run["options"], "folds", int, where) or 0
    expect(max(recorded_folds, requested_folds) <= MAX_SPLITS, f"{where} has too many folds")

    # A dataset may have thousands of runs, and few of them have these keys.
    for key in ("breaks", "dropped"):
        if key in run:
            expect(all(map(is_list_of_counts, run[key].values())), f'"{key}" of {where} are malformed')
    if "dropped_times" in run:
        expect(all(map(_is_time, run["dropped_times"])), f'"dropped_times" of {where} are malformed')
    if "stretches" in run:
        expect(_are_split_amounts(run["stretches"], int), f'"stretches" of {where} are malformed')
    if "group_key" in run:
        parse_feature(run["group_key"])
    for key in ("options", "earlier_options"):
        if key in run:
            check_reading_rules({**run[key], "text": run.get("conventions", {})}, where)


def check_reading_rules(document: Any, where: str) -> None:
    """Check the JSON of a `ReadingRules`."""
    expect(have_types(optional(document, "null", list, where) or (), str), f'"null" of {where} is malformed')
    optional(document, "date_format", str, where)
    optional(document, "decimal", str, where)
    optional(document, "resize", int, where)
    date_orders = optional(required(document, "text", dict, where), "date_orders", dict, where) or {}
    expect(all(order in DAY_MONTH_ORDERS for order in date_orders.values()), f"{where} has a wrong order of dates")


def parse_split_rule(document: Any) -> SplitRule | None:
    if document is None:
        return None
    where = "the split rule"
    method = required(document, "method", str, where)
    expect(method in METHODS, f"{where} has an unknown method")
    shares = required(document, "shares", list, where)
    expect(_are_split_amounts(shares, int, float), f"{where} has malformed shares")
    # A seed is not a count, and may be negative or very large.
    expect(type(document.get("seed")) is int, f"{where} has no seed")
    expect(have_types(required(document, "left_alone", list, where), str), f"{where} is malformed")
    required(document, "placed_every_row", bool, where)
    if method in ("group", "stratified"):
        required(document, "key", str, where)
    else:
        optional(document, "key", str, where)
    if "key_type" in document:
        parse_feature(document["key_type"])
    return SplitRule.from_json(document)


def _is_time(value: Any) -> bool:
    """Whether a value could be in the column that orders the rows, whose values are compared as float64 or int64."""
    return type(value) is float or (type(value) is int and abs(value) < _INT64_LIMIT)


def _are_split_amounts(pairs: list[Any], *number_types: type) -> bool:
    """Whether each item is a pair of a split's name and a number above 0."""
    if not all(is_list_of_length(pair, 2) for pair in pairs):
        return False
    return all(type(name) is str and type(number) in number_types and number > 0 for name, number in pairs)
