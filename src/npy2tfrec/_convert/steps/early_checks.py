"""Finding a stream's mistakes at its first rows, and not after hours, when the last row has come."""

import copy
from contextlib import suppress

from ..._columns.batch import Batch
from ..._columns.evidence import InferredType, TypeMismatch
from ..._errors import SourceError, UsageError
from ..._format.manifest import Manifest
from ..._notes import Note
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._sources.opening.text_times import holds_text
from ..._sources.source import Source
from ..._writer.encoding.column_steps import stored_columns
from ..columns.features import resolve
from ..columns.selection import select, split_columns
from ..splits.rules import follow_rule_of_base, follow_rules_of_sources
from ..splits.splitter import make_splitter


class EarlyChecks:
    """Checks a stream's names once, and the values of every batch that has to fit a type that is fixed."""

    def __init__(self, options: Options, base: Manifest | None) -> None:
        self._options = follow_rule_of_base(options, base) if base else options
        self._base = base
        self._are_names_checked = False

    def check(self, stream: Source, batch: Batch) -> None:
        """`stream` has the types of the rows so far, and `batch` is the latest of them."""
        options = self._options
        has_fixed_types = self._base or options.dtype or options.float32 or options.one_hot
        if self._are_names_checked and not has_fixed_types:
            return
        source = copy.copy(stream)
        if self._base:
            source.types = {f.name: InferredType() for f in self._base.features if f.is_optional} | stream.types
        if not self._are_names_checked:
            self._check_names(source)
            self._are_names_checked = True
        if has_fixed_types:
            self._check_values(source, batch)

    def _check_names(self, source: Source) -> None:
        """Every row needs its label, its id and its split. Any other column may yet come."""
        options = self._options
        names = [*source.types, *(name for name, _ in options.pack)]
        for keyword in ("label", "id"):
            ColumnSelector(getattr(options, keyword)).require(names, keyword)
        for keyword in ("series", "time"):
            ColumnSelector(list(filter(None, [getattr(options, keyword)]))).require(names, keyword)
        follow_rules_of_sources(options, source, self._base)
        make_splitter(source, split_columns(source, options), options, self._base)
        try:
            select(source, options, self._base)
        except (SourceError, UsageError) as error:
            Note(f"Unless later rows bring other keys, this will fail: {error._message[0]}").warn(stacklevel=2)

    def _check_values(self, source: Source, batch: Batch) -> None:
        if holds_text(source, self._options.time or (self._base.time if self._base else None)):
            return  # Its dates are read once all the rows have come.
        try:
            selection = select(source, self._options, self._base)
            schema = resolve(selection, source.types, {}, self._options)
        except (SourceError, UsageError):  # Later rows may bring the key, or the type, that is lacking.
            return
        with suppress(TypeMismatch):
            stored_columns(schema, batch)
