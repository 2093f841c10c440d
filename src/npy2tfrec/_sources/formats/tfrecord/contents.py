"""What the keys of some Examples hold, and the features that follow from that."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...._codec.framing import Records
from ...._codec.parsing import BadRecord
from ...._codec.survey import NEVER, KeySummary, survey
from ...._errors import UsageError
from ...._format.schema import Feature, Shape, StoredAs
from ...._native import BYTES_LIST, FLOAT_LIST, INT64_LIST, LIST_NAMES
from ...._options.values import RawType
from ...._wording import option, quoted
from .raw import (
    EmbeddedArrayType,
    RawTypes,
    fixed_size,
    raw_type_of,
    survey_tensors,
    type_of_bare_values,
    wrong_raw_type,
)

_KINDS = (BYTES_LIST, FLOAT_LIST, INT64_LIST)
_DTYPES = {BYTES_LIST: "string", FLOAT_LIST: "float32", INT64_LIST: "int64"}
_ENCODINGS = {BYTES_LIST: "bytes", FLOAT_LIST: "float", INT64_LIST: "int64"}


class ExampleKey(NamedTuple):
    """A key of some records. A SequenceExample may have the same name in its context and among its feature lists."""

    name: str
    is_feature_list: bool


@dataclass
class Contents:
    """What some records hold. Those of several files can be added together.

    The values of a key are lists, of three kinds: BYTES_LIST, FLOAT_LIST and INT64_LIST.
    """

    rows: int = 0
    keys: dict[ExampleKey, KeySummary] = field(default_factory=dict)
    #: The type of each key that `raw=` says holds serialized tensors.
    tensors: dict[ExampleKey, EmbeddedArrayType] = field(default_factory=dict)
    #: For a key and a kind of list, the file and the record that first have such values, as messages name them.
    places: dict[tuple[ExampleKey, int], str] = field(default_factory=dict)
    #: How many protobuf fields were skipped as no part of an Example.
    unknown_fields: int = 0

    @classmethod
    def of(cls, records: Records, first_row: int, label: str, raw: RawTypes) -> "Contents":
        """Return what some records of the file `label` hold. Raise BadRecord if one is not an Example."""
        surveyed = survey(records, first_row)
        contents = cls(len(records), unknown_fields=surveyed.unknown_fields)
        for (name, is_feature_list), summary in surveyed.keys.items():
            key = ExampleKey(name, is_feature_list)
            contents.keys[key] = summary
            # The item of `summary` at the number of a kind is the first row that has values of that kind.
            kinds = [kind for kind in _KINDS if summary[kind] != NEVER]
            for kind in kinds:
                contents.places[key, kind] = f"{label}, record {summary[kind]:,}"
            if kinds == [BYTES_LIST]:
                contents._add_tensor_type(records, key, raw_type_of(raw, name))
        return contents

    def _add_tensor_type(self, records: Records, key: ExampleKey, raw_type: RawType | None) -> None:
        if raw_type is None or raw_type.dtype != "tensor":
            return
        try:
            self.tensors[key] = survey_tensors(records, key.name, is_feature_list=key.is_feature_list)
        except BadRecord:  # It is a ValueError too.
            raise
        except ValueError as error:
            raise wrong_raw_type(f"{self.places[key, BYTES_LIST]} or later", key.name, error) from None

    def add(self, later: "Contents") -> None:
        """Add what some later records hold."""
        self.rows += later.rows
        self.unknown_fields += later.unknown_fields
        for key, summary in later.keys.items():
            self.keys[key] = self.keys[key].merge(summary) if key in self.keys else summary
        self.places = later.places | self.places
        for key, tensor in later.tensors.items():
            earlier = self.tensors.get(key, tensor)
            if earlier.dtype != tensor.dtype or len(earlier.shape) != len(tensor.shape):
                problem = "holds tensors that differ from earlier ones in their dtype or their number of axes"
                raise wrong_raw_type(later.places[key, BYTES_LIST], key.name, problem)
            self.tensors[key] = EmbeddedArrayType(tensor.dtype, _common_shape(earlier.shape, tensor.shape))

    @property
    def kind(self) -> str:
        """The protobuf message that the records are. This is not a kind of list."""
        return "SequenceExample" if any(key.is_feature_list for key in self.keys) else "Example"

    def list_kinds(self, key: ExampleKey) -> list[int]:
        """Return the kinds of list in which a key has values, or else the kind of its empty lists, if they have one."""
        kinds = [kind for kind in _KINDS if (key, kind) in self.places]
        empty_kind = self.keys[key].empty_kind
        if not kinds and empty_kind:
            return [empty_kind]
        return kinds

    def clash(self, key: ExampleKey) -> str:
        """Return why no one type holds a key's values, or ""."""
        kinds = self.list_kinds(key)
        if len(kinds) <= 1:
            return ""
        return " and ".join(f"{self.places[key, kind]} has {LIST_NAMES[kind]}" for kind in kinds)

    def features(self, raw: RawTypes) -> dict[ExampleKey, Feature]:
        """Return the feature of each key. They are sorted by name, since an Example's keys have no order."""
        return {key: self._feature(key, raw) for key in sorted(self.keys)}

    def _feature(self, key: ExampleKey, raw: RawTypes) -> Feature:
        summary = self.keys[key]
        kinds = self.list_kinds(key)
        kind = kinds[0] if kinds else FLOAT_LIST
        if key.name in raw and kind != BYTES_LIST:
            raise UsageError(
                f"{option('raw')}: {quoted(key.name)} holds numbers already, and no bytes.", "Leave it out."
            )

        shape: Shape = ()
        if key.is_feature_list:
            shape += (fixed_size(summary.fewest_steps, summary.most_steps),)
        # A key whose list always has exactly one value is a scalar. Any other list is an axis.
        is_listed = summary.fewest_values != NEVER and (summary.fewest_values, summary.most_values) != (1, 1)
        if is_listed:
            shape += (fixed_size(summary.fewest_values, summary.most_values),)

        raw_type = raw_type_of(raw, key.name)
        if raw_type and (key, BYTES_LIST) in self.places and not self.clash(key):
            dtype, array_shape = self._embedded_type(key, raw_type)
            shape += array_shape
            encoding = "tensor" if raw_type.dtype == "tensor" else "raw"
        else:
            dtype = "binary" if summary.is_binary else _DTYPES[kind]
            encoding = _ENCODINGS[kind]
        stored_as = StoredAs(key.name, encoding, steps=key.is_feature_list, listed=is_listed)
        return Feature(self._feature_name(key), dtype, shape, gaps=summary.rows < self.rows, stored_as=stored_as)

    def _embedded_type(self, key: ExampleKey, raw_type: RawType) -> EmbeddedArrayType:
        if raw_type.dtype == "tensor":
            return self.tensors[key]
        try:
            return type_of_bare_values(raw_type, self.keys[key])
        except ValueError as error:
            raise wrong_raw_type(f"{self.places[key, BYTES_LIST]} or later", key.name, error) from None

    def _feature_name(self, key: ExampleKey) -> str:
        """Return the key's own name, or NAME/steps for a feature list whose name the context has too."""
        if not key.is_feature_list or ExampleKey(key.name, is_feature_list=False) not in self.keys:
            return key.name
        name = f"{key.name}/steps"
        number = 1
        while self._has_key_named(name):
            number += 1
            name = f"{key.name}/steps{number}"
        return name

    def _has_key_named(self, name: str) -> bool:
        in_context = ExampleKey(name, is_feature_list=False) in self.keys
        return in_context or ExampleKey(name, is_feature_list=True) in self.keys


def _common_shape(first: Shape, second: Shape) -> Shape:
    """Return a shape in which each axis varies unless both shapes agree on it."""
    return tuple(size if size == other else None for size, other in zip(first, second, strict=True))
