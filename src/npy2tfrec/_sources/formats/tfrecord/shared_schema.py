"""One schema for the TFRecord files that go together.

One file may have a single value, or only text, where another has a list or any bytes. So no file's types can be told
from that file alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...._columns.evidence import InferredType, Types
from ...._errors import SourceError
from ...._format.schema import Feature
from ...._notes import Note
from ...._options.convert import Options
from ...._options.values import raw_types
from ...._wording import counted, either, listed, option
from .contents import Contents, ExampleKey

NOT_EXAMPLES_HINT = (
    "Only tf.train.Example and SequenceExample can be read. "
    f"`{either('npy2tfrec verify', 'npy2tfrec.verify')}` checks the framing of any TFRecord file."
)


class SharedSchema:
    """The features of some files together, from which each file takes those of its own keys.

    It is made from the label and the contents of each file.
    """

    def __init__(self, files: Sequence[tuple[str, Contents]], options: Options) -> None:
        self.contents = Contents()
        for _, contents in files:
            self.contents.add(contents)
        typed_keys = {key for key in self.contents.keys if self.contents.list_kinds(key)}
        for label, contents in files:
            _check_holds_examples(label, contents, typed_keys)

        self._features = self.contents.features(raw_types(options.raw))
        self._has_earlier_schema = bool(options.earlier)
        self.notes = [] if options.earlier else _notes_on_arrays(self.contents, self._features, options)

    def features_of(self, file: Contents) -> tuple[Feature, ...]:
        """Return the features that can be decoded from a file."""
        return tuple(self._features[key] for key in self._keys_of(file) if self._is_decodable(key))

    def types_of(self, file: Contents) -> Types:
        """Return the types of a file's columns."""
        types = {}
        for key in self._keys_of(file):
            feature = self._features[key]
            # When appending or with `like=`, the existing dataset's shapes count, so the type is left open until read.
            is_settled = self._is_decodable(key) and not self._has_earlier_schema
            column = replace(feature, gaps=False, stored_as=None) if is_settled else None
            types[feature.name] = InferredType(column, feature.gaps, refusal=self.contents.clash(key))
        return types

    def _keys_of(self, file: Contents) -> list[ExampleKey]:
        """Return a file's keys, in the order of the features. An empty file counts as having them all."""
        return [key for key in self._features if key in file.keys or not file.rows]

    def _is_decodable(self, key: ExampleKey) -> bool:
        # A feature list has its steps, even if none of them has a kind.
        return key.is_feature_list or bool(self.contents.list_kinds(key))


def _check_holds_examples(label: str, file: Contents, typed_keys: set[ExampleKey]) -> None:
    """Refuse a file of other protobuf messages. Those can parse as Examples, but then their keys hold nothing.

    `typed_keys` are the keys that have a kind of list (bytes, float or int64) in any of the files. A file without any
    values is accepted if it has only such keys, and no unknown protobuf fields.
    """
    if not file.rows or any(file.list_kinds(key) for key in file.keys):
        return
    only_lacks_values = typed_keys and not file.unknown_fields and file.keys.keys() <= typed_keys
    if not only_lacks_values:
        raise SourceError(
            f"{label} does not hold Examples: no key of its {counted(file.rows, 'record')} has values.",
            NOT_EXAMPLES_HINT,
        )


def _notes_on_arrays(contents: Contents, features: Mapping[ExampleKey, Feature], options: Options) -> list[Note]:
    """Suggest `raw=` for bytes that always have one size, since those are seldom anything but an array."""
    names = []
    for key, feature in features.items():
        summary = contents.keys[key]
        has_one_size = summary.rows > 1 and summary.shortest_bytes == summary.longest_bytes
        if feature.dtype == "binary" and has_one_size and options.stores(feature.name):
            names.append(key.name)
    if not names:
        return []
    flag = option("raw", f"{names[0]}=DTYPE:SHAPE")
    return [Note(f"The bytes of {listed(names, 3)} have one size in every record. If they are an array, use {flag}.")]
