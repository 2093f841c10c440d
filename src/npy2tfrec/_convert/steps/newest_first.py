"""Noticing that rows run from the newest to the oldest, by dates that are dropped, or are text or numbers."""

import re

from ..._errors import SourceError
from ..._format.schema import Feature, time_columns
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import SizedSource
from ..._wording import quoted, several_options
from ..._writer.column_plan import Schema
from ..runners.local import LocalRunner

_MOST_COLUMNS_TO_PEEK_AT = 32
_NAME_OF_TIMES = re.compile(r"(?<![a-z])date|time|year|month|week|period|unix|epoch|^ts$", re.IGNORECASE)


def find_newest_first(source: SizedSource, schema: Schema, options: Options, runner: LocalRunner) -> str | None:
    """Return a column whose dates run backwards in the first rows, or that a dataset among the sources records as such.

    Nothing is looked for if dates are stored as dates, since planning checks those in every row.
    """
    if time_columns(schema.features, schema.time) or Check.TIME_ORDER in options.allow:
        return None
    features = {name: source.types[name].feature for name in schema.left_out if not source.types[name].refusal}
    features |= {name: plan.target for name, plan in schema.columns.items()}
    named_as_times = {name for name in features if _NAME_OF_TIMES.search(name) and name not in schema.labels}
    # A table may have thousands of columns of numbers, so only those are read whose name or role suggests dates.
    suggestive = {*named_as_times, *schema.ids, *schema.left_out}
    candidates = [name for name, feature in features.items() if _may_hold_dates(feature)]
    candidates += [name for name, feature in features.items() if name in suggestive and _holds_numbers(feature)]
    if candidates:
        from ..._sources.opening.backward_times import newest_first_column

        names = candidates[:_MOST_COLUMNS_TO_PEEK_AT]
        name = runner.call(newest_first_column, source, names, named_as_times, options.date_format)
        if name:
            return name
    return next((dataset._newest_first for dataset in source.datasets if dataset._newest_first), None)


def cannot_cut_in_order(column: str) -> SourceError:
    """Return the error for an ordered split of rows whose dates run backwards in this column."""
    return SourceError(
        f"The dates in {quoted(column)} run backwards, so the oldest rows would be held out.",
        f"Sort the rows with {several_options(time=column, id=column)}, and do not drop that column. "
        f"If they are in the right order, use {Check.TIME_ORDER.override}.",
    )


def _may_hold_dates(feature: Feature | None) -> bool:
    """Whether a column could have a date in each row. One whose type has not been inferred, which is None, could."""
    if feature is None:
        return True
    if feature.shape:
        return False
    return feature.dtype == "string" or feature.time in ("date", "datetime")


def _holds_numbers(feature: Feature | None) -> bool:
    return feature is not None and feature.can_order_rows and not feature.time
