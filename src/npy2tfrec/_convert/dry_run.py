"""A dry run: what converting would detect and store, going by the first chunk of the sources."""

from contextlib import closing
from dataclasses import dataclass
from typing import Any

from .._columns.batch import UNMATCHED_ROWS
from .._columns.column import Column
from .._errors import SourceError
from .._format.schema import Feature
from .._format.validation import read_manifest
from .._options.convert import Options
from .._sources.formats.tfrecord.description import feature_description
from .._sources.formats.tfrecord.source import tfrecord_files
from .._sources.opening.named import parse_sources
from .._sources.scan import PieceTooLarge
from .._sources.source import SizedSource
from .._writer.encoding.encoder import ChunkEncoder, Encoded
from .._writer.manifest.run_record import notes_of
from .._writer.splitting.splitter import Placement, Splitter
from .inference.inference import Inference
from .runners.chunks import ONE_THREAD, Chunk, map_chunks
from .runners.local import LocalRunner, no_progress
from .steps.empty_splits import no_row_matches
from .steps.opening import open_and_select

# A dry run puts all rows in one split, which needs no name.
_ONLY_SPLIT = ""


@dataclass(frozen=True, kw_only=True)
class DryRun:
    """What a conversion would make of some sources."""

    #: What was detected of each source.
    sources: list[dict[str, Any]]
    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    #: The notes, as the command line shows them.
    notes: list[str]
    #: The first rows, and how many those are.
    head: dict[str, Column]
    rows_read: int
    #: The number of all rows, and whether that is known and not estimated.
    rows: int
    rows_are_exact: bool
    #: Roughly the size of all rows as records.
    output_bytes: int
    #: The options that would state outright what was detected.
    options: dict[str, Any]
    #: For TFRecord files: the code that parses them in stock TensorFlow.
    feature_description: str | None


@dataclass(frozen=True)
class _FirstChunk:
    """The first of a source's chunks that has rows, as columns and as records."""

    columns: dict[str, Column]
    encoded: Encoded
    #: The size of the source up to the chunk's end, and whether that is all of it.
    source_bytes: float
    is_last_chunk: bool


def try_conversion(sources: Any, options: Options) -> DryRun:
    """Convert the first chunk of the sources in memory, and return what it tells of the whole."""
    base = None if options.like is None else read_manifest(options.like)
    runner = LocalRunner(options)
    opened = open_and_select(parse_sources(sources), options, base, None, runner)
    source = opened.source
    splitter = Splitter(default=_ONLY_SPLIT)
    inference = Inference(source, opened.selection, splitter, opened.options, runner, no_progress, journal=None)
    try:
        inference.begin()
    except PieceTooLarge:  # Some rows are far larger than the mean, so the source is cut again by their real sizes.
        inference.measure_rows()
        inference.begin()
    schema = inference.schema

    first_chunk = _convert_first_chunk(source, inference)
    records = first_chunk.encoded.records[_ONLY_SPLIT]
    totals = first_chunk.encoded.totals
    chunk_rows = inference.chunk_rows()
    if chunk_rows:
        rows = sum(chunk_rows)
    elif first_chunk.is_last_chunk:
        rows = len(records)
    else:
        chunks_in_source = source.size_bytes / max(1, first_chunk.source_bytes)
        rows = round(len(records) * chunks_in_source)

    report = source.report(inference.columns, totals.note_counts)
    return DryRun(
        sources=report.detected,
        features=schema.features,
        labels=schema.labels,
        ids=schema.ids,
        notes=[note.with_flags for note in report.notes + notes_of(schema, totals)],
        head=first_chunk.columns,
        rows_read=len(records),
        rows=rows,
        rows_are_exact=bool(chunk_rows) or first_chunk.is_last_chunk,
        output_bytes=len(records.data) * rows // len(records),
        options={name: value for name, value in report.options.items() if value is not None},
        feature_description=feature_description(tfrecord_files(source), opened.options),
    )


def _convert_first_chunk(source: SizedSource, inference: Inference) -> _FirstChunk:
    """Return the first chunk that has rows, converted. Refuse a source that has none."""
    encoder = ChunkEncoder(inference.schema, inference.splitter, measure=False)

    def convert(chunk: Chunk) -> tuple[dict[str, Column], Encoded]:
        batches = [batch.without_masked_rows() for batch in chunk.read(inference.columns)]
        return encoder.columns(batches), encoder(0, batches, Placement())

    bytes_read = 0.0
    unmatched_rows = 0
    with closing(inference.chunks()) as chunks:
        for chunk in chunks:
            [(source_bytes, (columns, encoded))] = map_chunks(convert, [chunk], ONE_THREAD)
            bytes_read += source_bytes
            unmatched_rows += encoded.totals.note_counts[UNMATCHED_ROWS]
            if columns:
                is_last_chunk = next(chunks, None) is None
                # Of part of the rows, the count would mislead.
                encoded.totals.note_counts[UNMATCHED_ROWS] = unmatched_rows if is_last_chunk else 0
                return _FirstChunk(columns, encoded, bytes_read, is_last_chunk)
    if unmatched_rows:
        raise no_row_matches(source, unmatched_rows)
    raise SourceError(f"{source.label} has no rows.")
