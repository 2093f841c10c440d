"""From what the keys of some Examples hold to features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from ...._codec import embedded
from ...._codec.framing import Records
from ...._codec.parsing import Key, Parser
from ...._codec.survey import NEVER, KeyFacts, survey
from ...._errors import SourceError, UsageError, option, quoted, suggestion
from ...._format.schema import ITEM_BYTES, Feature, Shape, StoredAs
from ...._native import BYTES_LIST, FLOAT_LIST, INT64_LIST, LIST_NAMES
from ...._options.selector import pattern_matches
from ...._options.values import RawType

#: A key's name, and whether it is among a SequenceExample's feature lists.
KeyName = tuple[str, bool]
_TYPES = {BYTES_LIST: ("string", "bytes"), FLOAT_LIST: ("float32", "float"), INT64_LIST: ("int64", "int64")}
_RAW_IS_FOR_FILES = "It is for the keys of TFRecord files. In an indexed folder, name the files with a glob."


def _size(least: int, most: int) -> int | None:
    return int(most) if least == most > 0 else None


def raw_type(raw: Mapping[str, RawType], name: str) -> RawType | None:
    return raw.get(name) or next((own for pattern, own in raw.items() if pattern_matches(pattern, name)), None)


@dataclass
class Contents:
    """What some records hold. Those of several files merge."""

    rows: int = 0
    keys: dict[KeyName, KeyFacts] = field(default_factory=dict)
    #: Of the keys that hold serialized tensors.
    tensors: dict[KeyName, tuple[str, Shape]] = field(default_factory=dict)
    #: Where each key first has each kind of list.
    places: dict[tuple[KeyName, int], str] = field(default_factory=dict)
    unknown_fields: int = 0

    @classmethod
    def of(cls, records: Records, first_row: int, label: str, raw: Mapping[str, RawType]) -> "Contents":
        """Raises BadRecord."""
        found = survey(records, first_row)
        contents = cls(len(records), found.keys, unknown_fields=found.unknown_fields)
        for key, facts in found.keys.items():
            kinds = {kind: facts[kind] for kind in _TYPES if facts[kind] != NEVER}
            contents.places |= {(key, kind): f"{label}, record {row:,}" for kind, row in kinds.items()}
            if list(kinds) == [BYTES_LIST] and (wanted := raw_type(raw, key[0])) and wanted.dtype == "tensor":
                parser = Parser([Key(key[0], BYTES_LIST, is_optional=True, is_feature_list=key[1])])
                [lists] = parser.parse(records.data, records.offsets[:-1])
                try:
                    dtype, shapes, _ = embedded.tensors(lists.data, lists.offsets)
                except ValueError as error:
                    raise _unreadable(contents.places[key, BYTES_LIST] + " or later", key[0], error) from None
                contents.tensors[key] = dtype, tuple(map(_size, shapes.min(axis=0), shapes.max(axis=0)))
        return contents

    def add(self, other: "Contents") -> None:
        self.rows, self.unknown_fields = self.rows + other.rows, self.unknown_fields + other.unknown_fields
        self.keys |= {key: self.keys[key].merge(own) if key in self.keys else own for key, own in other.keys.items()}
        self.places = other.places | self.places
        for key, (dtype, shape) in other.tensors.items():
            known_dtype, known = self.tensors.get(key, (dtype, shape))
            if (known_dtype, len(known)) != (dtype, len(shape)):
                problem = "holds tensors that differ from earlier ones in their dtype or their number of axes"
                raise _unreadable(other.places[key, BYTES_LIST], key[0], problem)
            self.tensors[key] = dtype, tuple(a if a == b else None for a, b in zip(known, shape, strict=True))

    @property
    def kind(self) -> str:
        return "SequenceExample" if any(is_list for _, is_list in self.keys) else "Example"

    def kinds(self, key: KeyName) -> list[int]:
        """Those of its lists that have values, or else that of its empty ones."""
        return [kind for kind in _TYPES if (key, kind) in self.places] or list(
            filter(None, [self.keys[key].empty_kind])
        )

    def clash(self, key: KeyName) -> str:
        """Why no one type holds the key, or ""."""
        kinds = self.kinds(key)
        return " and ".join(f"{self.places[key, k]} has {LIST_NAMES[k]}" for k in kinds) if len(kinds) > 1 else ""

    def features(self, raw: Mapping[str, RawType]) -> dict[KeyName, Feature]:
        """By name, since an Example's keys have no order."""
        return {key: self._feature(key, raw_type(raw, key[0]), key[0] in raw) for key in sorted(self.keys)}

    def _feature(self, key: KeyName, raw: RawType | None, is_named: bool) -> Feature:
        (name, has_steps), facts = key, self.keys[key]
        kind = next(iter(self.kinds(key)), FLOAT_LIST)
        dtype, encoding = _TYPES[kind]
        is_listed = facts.fewest_values != NEVER and (facts.fewest_values, facts.most_values) != (1, 1)
        shape: Shape = (_size(facts.fewest_steps, facts.most_steps),) * has_steps
        shape += (_size(facts.fewest_values, facts.most_values),) * is_listed
        if raw and kind != BYTES_LIST and is_named:
            raise UsageError(f"{option('raw')}: {quoted(name)} holds numbers already, and no bytes.", "Leave it out.")
        if raw and (key, BYTES_LIST) in self.places and not self.clash(key):
            encoding = "tensor" if raw.dtype == "tensor" else "raw"
            dtype, inner = self.tensors[key] if raw.dtype == "tensor" else (raw.dtype, self._raw_shape(key, raw))
            shape += inner
        elif facts.is_binary:
            dtype = "binary"
        stored = StoredAs(name, encoding, has_steps, is_listed)
        return Feature(self._name(key), dtype, shape, gaps=facts.rows < self.rows, stored_as=stored)

    def _name(self, key: KeyName) -> str:
        """A feature list whose name the context has too gets one that no key has."""
        name, has_steps = key
        if not has_steps or (name, False) not in self.keys:
            return name
        names = (f"{name}/steps{number if number > 1 else ''}" for number in count(1))
        return next(own for own in names if (own, False) not in self.keys and (own, True) not in self.keys)

    def _raw_shape(self, key: KeyName, raw: RawType) -> Shape:
        facts, shape = self.keys[key], raw.shape
        if shape is None:
            size_bytes = _size(facts.shortest_bytes, facts.longest_bytes)
            items = (size_bytes and size_bytes // ITEM_BYTES[raw.dtype]) or None
            shape = () if items == 1 else (items,)
        try:
            embedded.raw_shapes(np.array([facts.shortest_bytes, facts.longest_bytes]), raw.dtype, shape)
        except ValueError as error:
            raise _unreadable(self.places[key, BYTES_LIST] + " or later", key[0], error) from None
        return shape


def _unreadable(where: str, name: str, problem: object) -> SourceError:
    return SourceError(
        f"{where}: {quoted(name)} {problem}.", f"Correct {option('raw')}, or leave it out to keep bytes."
    )


def check_raw_names(raw: Mapping[str, RawType], names: list[str]) -> None:
    for pattern in raw:
        if not any(pattern_matches(pattern, name) for name in names):
            hint = suggestion(pattern, names) if names else _RAW_IS_FOR_FILES
            raise UsageError(f"{option('raw')}: there is no key {quoted(pattern)}.", hint)
