"""The code that parses some Examples in stock TensorFlow, for people to paste."""

from collections.abc import Sequence

from ...._format.schema import Feature
from ...._options.convert import Options
from ...._options.values import raw_types
from .source import TFRecordFile

#: The TensorFlow type of each encoding of numbers. All others are parsed as strings.
_NUMBER_DTYPES = {"int64": "tf.int64", "float": "tf.float32"}


def feature_description(files: Sequence[TFRecordFile], options: Options) -> str | None:
    """Return Python code that parses the records of some files, or None if there are no files."""
    if not files:
        return None
    context_entries = []
    sequence_entries = []
    for key, feature in files[0].shared.features(raw_types(options.raw)).items():
        entry = f"    {key.name!r}: {_parsing_spec(feature)},"
        if key.is_feature_list:
            sequence_entries.append(entry)
        else:
            context_entries.append(entry)

    lines = ["feature_description = {", *context_entries, "}"]
    if sequence_entries:
        lines += ["sequence_description = {", *sequence_entries, "}"]
        call = "parse_single_sequence_example(record, feature_description, sequence_description)"
    else:
        call = "parse_single_example(record, feature_description)"
    lines += ["def parse(record):", f"    return tf.io.{call}"]
    return "\n".join(lines + _usage_comments(files))


def _parsing_spec(feature: Feature) -> str:
    """Return the expression that tells TensorFlow how to parse a feature's key."""
    stored_as = feature.stored_as
    assert stored_as
    dtype = _NUMBER_DTYPES.get(stored_as.encoding, "tf.string")
    # A feature list's first axis is its steps. `listed` says that the next axis is the values of each list.
    list_axis = 1 if stored_as.steps else 0
    shape = [feature.shape[list_axis]] if stored_as.listed else []
    # A key that some records lack would need a default value as a fixed feature, which would hide that it is missing.
    if feature.gaps or None in shape:
        return f"tf.io.VarLenFeature({dtype})"
    if stored_as.steps:
        return f"tf.io.FixedLenSequenceFeature({shape}, {dtype})"
    return f"tf.io.FixedLenFeature({shape}, {dtype})"


def _usage_comments(files: Sequence[TFRecordFile]) -> list[str]:
    """Return a comment that shows how to read the files, or one for each compression if they differ in that."""
    compressions = sorted({file.compression for file in files if file.contents.rows})
    comments = []
    for compression in compressions:
        if compression == "none":
            prefix = "plain"
            argument = ""
        else:
            prefix = compression
            argument = f', compression_type="{compression.upper()}"'
        variable = f"{prefix}_files" if len(compressions) > 1 else "files"
        comments.append(f"# tf.data.TFRecordDataset({variable}{argument}).map(parse)")
    return comments
