"""Finding a stream's mistakes at its first rows, and not after hours, when the last row has come."""

import copy
from contextlib import suppress

from ..._columns.batch import Batch
from ..._columns.evidence import TypeMismatch
from ..._errors import SourceError, UsageError, wording_of
from ..._format.manifest import Manifest
from ..._notes import Note
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._sources.source import SizedSource
from ..._writer.encoding.column_steps import stored_columns
from ..columns.resolve import resolve_schema
from ..columns.select import select
from ..splits.rules import follow_rule_of_base, follow_rules_of_sources
from ..splits.split_columns import find_split_columns
from ..splits.splitter import make_splitter
from .opening import dates_as_text, with_optional_features


class EarlyChecks:
    """The checks on one stream: of its names once, and of every batch's values if they have to fit fixed types."""

    def __init__(self, options: Options, base: Manifest | None) -> None:
        self._options = follow_rule_of_base(options, base) if base else options
        self._base = base
        self._has_fixed_types = bool(base or options.dtype or options.float32 or options.one_hot)
        self._are_names_checked = False

    def check(self, stream: SizedSource, batch: Batch) -> None:
        """Raise any error that is certain by now. `stream` has the types of the rows so far, the latest in `batch`."""
        if self._are_names_checked and not self._has_fixed_types:
            return
        source = copy.copy(stream)
        if self._base:
            source.types = with_optional_features(stream.types, self._base)
        if not self._are_names_checked:
            self._check_names(source)
            self._are_names_checked = True
        if self._has_fixed_types:
            self._check_values(source, batch)

    def _check_names(self, source: SizedSource) -> None:
        """Refuse a stream that lacks a column which every row needs. Only warn of any other, since it may yet come."""
        options = self._options
        names = [*source.types, *(pack for pack, _ in options.pack)]
        ColumnSelector(options.label).require(names, "label")
        ColumnSelector(options.id).require(names, "id")
        if options.series:
            ColumnSelector([options.series]).require(names, "series")
        if options.time:
            ColumnSelector([options.time]).require(names, "time")
        # These are called only for the errors that they raise.
        follow_rules_of_sources(options, source, self._base)
        make_splitter(source, find_split_columns(source, options), options, self._base)
        try:
            select(source, options, self._base)
        except (SourceError, UsageError) as error:
            problem = wording_of(error).problem
            Note(f"Unless later rows bring other keys, this will fail: {problem}").warn(stacklevel=2)

    def _check_values(self, source: SizedSource, batch: Batch) -> None:
        """Refuse a value that does not fit a fixed type."""
        if dates_as_text(source, self._options, self._base):
            return  # Its dates are read once all the rows have come.
        try:
            selection = select(source, self._options, self._base)
            schema = resolve_schema(selection, source.types, {}, self._options)
        except (SourceError, UsageError):  # Later rows may bring the key, or the type, that is lacking.
            return
        with suppress(TypeMismatch):  # A type that was only inferred can still change.
            stored_columns(schema, batch)
