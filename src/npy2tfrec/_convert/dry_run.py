"""A dry run: what converting would detect and store, going by the first chunk of the sources."""

from contextlib import closing
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from .._columns.column import Column
from .._errors import SourceError
from .._format.schema import Feature
from .._format.validation import read_manifest
from .._options.convert import Options
from .._sources.formats.tfrecord.description import feature_description
from .._sources.formats.tfrecord.source import tfrecord_files
from .._sources.opening.named import parse_sources
from .._sources.scan import PieceTooLarge
from .._writer.encoding.encoder import ChunkEncoder, Encoded
from .._writer.manifest.run_record import notes_of
from .._writer.splitting.splitter import Placement, Splitter
from .inference.inference import Inference
from .runners.chunks import Chunk, Resources, map_chunks
from .runners.local import LocalRunner
from .steps.inheritance import open_selected


@dataclass(frozen=True)
class DryRun:
    sources: list[dict[str, Any]]
    features: tuple[Feature, ...]
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    notes: list[str]
    #: The first rows, and how many those are.
    head: dict[str, Column]
    rows_read: int
    rows: int
    rows_are_exact: bool
    output_bytes: int
    #: The options that would fix what was detected.
    options: dict[str, Any]
    #: For TFRecord files: the code that parses them in stock TensorFlow.
    feature_description: str | None


def try_conversion(sources: Any, options: Options) -> DryRun:
    base, runner = None if options.like is None else read_manifest(options.like), LocalRunner(options)
    inputs, selection, options = open_selected(parse_sources(sources), options, base, None, runner)
    source, splitter = inputs.source, Splitter(default="")
    inference = Inference(source, selection, splitter, options, runner, lambda *_: None, None)
    try:
        inference.begin()
    except PieceTooLarge:
        inference.scan = replace(inference.scan, measure_rows=True)
        inference.begin()
    schema = inference.schema
    encoder = ChunkEncoder(schema, splitter, measure=False)

    def convert(chunk: Chunk) -> tuple[dict[str, Column], Encoded]:
        batches = [batch.without_masked_rows() for batch in chunk.read(inference.columns)]
        return encoder.columns(batches), encoder(0, batches, Placement())

    with closing(inference.chunks()) as chunks:  # type: ignore[type-var]
        first = list(map_chunks(convert, islice(chunks, 1), Resources(1, 0)))
        is_whole = next(chunks, None) is None
    if not first or not first[0][1][0]:
        raise SourceError(f"{source.label} has no rows.")
    source_bytes, (head, encoded) = first[0]
    records, known = encoded.records[""], inference.chunk_rows()
    rows = sum(known) if known else round(len(records) * (1 if is_whole else source.size_bytes / max(1, source_bytes)))
    report = source.report(inference.columns, encoded.totals.remarks)
    return DryRun(
        report.detected,
        schema.features,
        schema.labels,
        schema.ids,
        [note.with_flags for note in report.notes + notes_of(schema, encoded.totals)],
        head,
        len(records),
        rows,
        bool(known) or is_whole,
        len(records.data) * rows // len(records),
        {name: value for name, value in report.options.items() if value is not None},
        feature_description(tfrecord_files(source), options),
    )
