"""What a manifest records of a finished run, and what the user is told of it."""

from typing import Any

from ..._columns.batch import EMPTY_ROWS, UNMATCHED_ROWS
from ..._format.names import REJECTS
from ..._format.run import Run
from ..._media.registry import all_media_types
from ..._notes import Note
from ..._options.convert import Options
from ..._wording import counted, option, quoted
from ..column_plan import Schema
from ..encoding.encoder import ChunkEncoder
from ..encoding.media_hints import media_hints
from ..neighbours import describe_neighbours
from ..totals import Totals


def notes_of(schema: Schema, totals: Totals) -> list[Note]:
    """Return what the user should know of the columns that were stored and of the rows that were not."""
    notes = list(schema.notes)
    empty_rows = totals.note_counts[EMPTY_ROWS]
    if empty_rows:
        notes.append(Note(f"Left out {counted(empty_rows, 'empty row')}."))
    unmatched_rows = totals.note_counts[UNMATCHED_ROWS]
    if unmatched_rows:
        notes.append(Note(f"{option('where')} left out {counted(unmatched_rows, 'row')}."))
    notes += _notes_on_undecoded_media(totals)
    if totals.rejected_rows:
        notes.append(Note(f"Set aside {counted(totals.rejected_rows, 'unreadable row')} in {REJECTS}."))
    return notes


def _notes_on_undecoded_media(totals: Totals) -> list[Note]:
    notes = []
    for media in all_media_types():
        hints = media_hints(media)
        hinted = [(name, contents) for name, contents in totals.note_counts if contents in hints]
        for name, contents in sorted(hinted):
            advice = f"To load them as {media.decoded_noun}, add {option(media.name, name)}."
            notes.append(Note(f"{quoted(name)} seems to hold {contents}. {advice}"))
    return notes


def describe_run(
    run_id: str,
    sources: list[dict[str, Any]],
    notes: list[Note],
    encoder: ChunkEncoder,
    totals: Totals,
    options: Options,
) -> Run:
    """Return the record of a run, as if it kept its rows in order. `sources` is what was detected of each source."""
    splitter = encoder.splitter
    # The splitter's own splits come first, and then those that the sources named.
    ordered_names = dict.fromkeys([*splitter.filled_splits, *totals.splits])
    rows_by_split = {name: totals.splits[name].rows for name in ordered_names if name in totals.splits}
    run = Run(
        id=run_id,
        sources=sources,
        options=options.changes(),
        left_out=encoder.schema.left_out,
        split_by=splitter.method,
        splits=list(rows_by_split),
        interleaved=False,
        shuffled=options.shuffle,
        rows=sum(rows_by_split.values()),
        rejected_rows=totals.rejected_rows,
        notes=[note.with_flags for note in notes],
    )
    describe_neighbours(run, totals.stretches, totals.dropped)
    if splitter.method == "group" and not splitter.history.is_grouped:
        assert encoder.key_type
        run.group_key = encoder.key_type
    return run


def describe_sorting(run: Run, dropped_times: list[Any]) -> None:
    """Record that a run sorted its rows. That moves every row, so only times can tell where rows were dropped.

    The positions that `describe_run` recorded are cleared. An empty `dropped` still says that some rows were dropped.
    """
    run.sorted = True
    run.interleaved = False
    run.breaks = None
    run.too_many_dropped = False
    if run.dropped is not None or run.rejected_rows:
        run.dropped = {}
    run.dropped_times = dropped_times
