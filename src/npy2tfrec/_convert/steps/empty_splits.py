"""Refusing a run that wrote no rows at all, or none to a split that the user asked for."""

from collections.abc import Collection

from ..._columns.batch import UNMATCHED_ROWS
from ..._errors import SourceError
from ..._format.names import fold_name
from ..._options.allow import Check
from ..._sources.source import Report, SizedSource
from ..._wording import counted, option, quoted
from ..._writer.encoding.encoder import ChunkEncoder
from ..._writer.totals import Totals


def check_has_rows(source: SizedSource, report: Report, totals: Totals) -> None:
    if totals.splits:
        return
    unmatched_rows = totals.note_counts[UNMATCHED_ROWS]
    if unmatched_rows:
        raise no_row_matches(source, unmatched_rows)
    if totals.rejected_rows:
        raise SourceError(f"{source.label} has no rows that can be read: all {totals.rejected_rows:,} are malformed.")
    hint = ""
    if report.options.get("header"):
        hint = f"If its only line is data, use {option('header', False)}."
    raise SourceError(f"{source.label} has no rows.", hint)


def no_row_matches(source: SizedSource, rows: int) -> SourceError:
    return SourceError(f"{option('where')} leaves none of the {counted(rows, 'row')} of {source.label}.")


def check_no_split_is_empty(encoder: ChunkEncoder, totals: Totals, existing_splits: Collection[str]) -> None:
    """Refuse a split that the splitter was to fill, if it has rows neither from this run nor from an earlier one."""
    for position, name in enumerate(encoder.splitter.filled_splits):
        if name not in totals.splits and name not in existing_splits:
            raise _empty_split(name, encoder, totals, is_fold=name == fold_name(position))


def _empty_split(name: str, encoder: ChunkEncoder, totals: Totals, *, is_fold: bool) -> SourceError:
    """Return the error that says why a split got no rows, and what would give it some."""
    splitter = encoder.splitter
    fix = f"Give it a larger share in {option('split')}"
    if is_fold:
        fix = f"Use fewer {option('folds')}"

    if splitter.method == "group":
        cause = "no group fell into it"
        fix += f", or another {option('seed')}"
    else:
        drawn_rows = sum(totals.splits[split].rows for split in splitter.filled_splits if split in totals.splits)
        cause = f"its share of {counted(drawn_rows, 'row')} is none"

    media_types = [feature.media_type for feature in encoder.schema.features if feature.media_type]
    if splitter.method == "ordered" and encoder.schema.time:
        cause += ", once equal times are kept together"
    elif splitter.planned_splits and media_types:  # Planning moves rows to the split of an identical file.
        cause += f", once identical {media_types[0].plural} are kept together"
        fix += f", or let copies part with {Check.DUPLICATES.override}"
    return SourceError(f"The split {quoted(name)} would be empty: {cause}.", f"{fix}.")
