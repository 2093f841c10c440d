"""Noticing that rows run from the newest to the oldest, by dates that are dropped or are stored as text."""

from ..._errors import SourceError
from ..._format.schema import Feature, time_columns
from ..._options.allow import Check
from ..._options.convert import Options
from ..._sources.source import SizedSource
from ..._wording import quoted, several_options
from ..._writer.column_plan import Schema
from ..runners.local import LocalRunner

_MOST_COLUMNS_TO_PEEK_AT = 32


def find_newest_first(source: SizedSource, schema: Schema, options: Options, runner: LocalRunner) -> str | None:
    """Return a column whose dates run backwards in the first rows, or that a dataset among the sources records as such.

    Nothing is looked for if dates are stored as dates, since planning checks those in every row.
    """
    if time_columns(schema.features, schema.time) or Check.TIME_ORDER in options.allow:
        return None
    features = {name: source.types[name].feature for name in schema.left_out if not source.types[name].refusal}
    features |= {name: plan.target for name, plan in schema.columns.items()}
    candidates = [name for name, feature in features.items() if _may_hold_dates(feature)]
    if candidates:
        from ..._sources.opening.text_times import newest_first_column

        name = runner.call(newest_first_column, source, candidates[:_MOST_COLUMNS_TO_PEEK_AT], options.date_format)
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
