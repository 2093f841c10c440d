"""Inferring the types of a stream's columns as its rows come, and refusing those that cannot be stored."""

from collections import Counter
from dataclasses import replace

import pyarrow as pa

from ..._columns.evidence import InferredType, Types, shape_text
from ..._columns.from_arrow import Unstorable, infer_schema, to_column, with_lengths
from ..._columns.nesting import prefixes
from ..._errors import SourceError
from ..._format.schema import Feature
from ..._options.convert import Options
from ..._wording import option, quoted
from ..combine.concat import without_empty_parents


class SpoolTypes:
    """What the batches of a stream have shown of its columns so far.

    A column's values decide its type. What a schema declares counts only if the column never has a value.
    """

    def __init__(self, options: Options) -> None:
        self._options = options
        #: What the values show. It is updated in place, and has every column that any schema has named.
        self.inferred: Types = {}
        #: What the first schema that gave each column a type says of it.
        self._declared: Types = {}
        #: How many rows have a value in each column.
        self._value_counts = Counter[str]()
        #: The names under which some row has a dict. No row can have a plain value there.
        self._dict_names: set[str] = set()

    def add_schema(self, schema: pa.Schema, first_row: int) -> None:
        """Take in the schema of the rows from `first_row` on."""
        fields = set(schema.names)
        for name, declared in infer_schema(schema).items():
            self.inferred.setdefault(name, InferredType())
            if declared.feature:
                self._declared.setdefault(name, declared)
            if declared.refusal:
                self.refuse(name, declared.refusal)
            for parent in _dicts_around(name, fields):
                self._add_dict(parent, first_row)

    def _add_dict(self, name: str, first_row: int) -> None:
        self._dict_names.add(name)
        earlier = self.inferred.get(name)
        if earlier and earlier.feature and not earlier.untyped:
            self.refuse(name, f"row {first_row:,} or a later one has a dict, and earlier rows do not")

    def add_values(self, name: str, values: pa.Array, first_row: int) -> None:
        """Take in a leaf column's values in the rows from `first_row` on."""
        if values.null_count == len(values) or self.inferred[name].refusal:
            return
        try:
            latest, column = to_column(name, values)
        except Unstorable as refusal:
            self.refuse(name, f"in row {first_row:,} or later, {refusal}")
            return
        latest = with_lengths(latest, column)
        self._value_counts[name] += len(column) - column.missing
        rows_before_first_value = 0 if column.valid is None else int(column.valid.argmax())
        self._merge(name, latest, first_row + rows_before_first_value)

    def _merge(self, name: str, latest: InferredType, row: int) -> None:
        """Merge the type of the values from `row` on with that of the earlier ones, and refuse them if they clash."""
        earlier = self.inferred[name]
        merged = earlier.merge(latest)
        # The merge's own refusal speaks of files. It is replaced by one that names the row.
        self.inferred[name] = replace(merged, refusal="")
        if merged.refusal:
            self.refuse(name, _describe_clash(row, latest, earlier))
        # Each range of rows can be stored alone, but both together need a cast.
        elif merged.needs_cast and not earlier.needs_cast and not latest.needs_cast:
            _, better_dtype = merged.needs_cast
            self.refuse(name, _describe_clash(row, latest, earlier), better_dtype)
        if name in self._dict_names and not merged.untyped:
            self.refuse(name, f"row {row:,} has {_describe(latest.feature)}, and other rows have a dict")

    def refuse(self, name: str, reason: str, better_dtype: str = "") -> None:
        """Record that a column cannot be stored, or only with a cast such as to `better_dtype`.

        This raises at once if the options show that the column will be stored, and without the cast that it needs.
        Otherwise the conversion raises later, if it turns out to want the column.
        """
        inferred = self.inferred.get(name, InferredType())
        if inferred.refusal:
            return
        if better_dtype:
            self.inferred[name] = replace(inferred, needs_cast=(reason, better_dtype))
        else:
            self.inferred[name] = replace(inferred, refusal=reason)
        if not self._options.stores(name):
            return
        if better_dtype and self._options.casts(name):
            return
        cast = f"cast the column with {option('dtype', {name: better_dtype})}, " if better_dtype else ""
        raise SourceError(
            f"Column {quoted(name)} cannot be stored: {reason}.",
            f"Change its values (None is a missing one), {cast}or leave it out with {option('drop', name)}.",
        )

    def final_types(self, rows: int) -> Types:
        """Return the types of a stream that has ended after so many rows."""
        types = {}
        for name in self.inferred:
            has_missing = self._value_counts[name] < rows
            types[name] = replace(self._with_declaration(name), has_missing=has_missing)
        return without_empty_parents(types)

    def _with_declaration(self, name: str) -> InferredType:
        """Return a column's inferred type, completed by what only a schema can tell."""
        inferred = self.inferred[name]
        declared = self._declared.get(name)
        if declared is None:
            return inferred
        if not self._value_counts[name] and not inferred.refusal:
            return declared
        if inferred.feature is None or declared.feature is None:
            return inferred
        feature = replace(inferred.feature, value_names=declared.feature.value_names)
        return replace(inferred, feature=feature, is_category=declared.is_category)


def _dicts_around(leaf: str, fields: set[str]) -> list[str]:
    """Return the names of the dicts that a leaf is nested in. A dot in the name of a top-level field makes no dict."""
    if leaf in fields:
        return []
    parents = prefixes(leaf)[:-1]
    return [parent for parent in parents if not fields.isdisjoint(prefixes(parent))]


def _describe_clash(row: int, latest: InferredType, earlier: InferredType) -> str:
    return f"row {row:,} has {_describe(latest.feature)}, and earlier rows have {_describe(earlier.feature)}"


def _describe(feature: Feature | None) -> str:
    assert feature
    if feature.shape:
        return f"{feature.type_name} of the shape {shape_text(feature.shape)}"
    return feature.type_name
