"""The code that parses some Examples in stock TensorFlow, for people to paste."""

from collections.abc import Sequence

from ...._format.schema import Feature
from ...._options.convert import Options
from ...._options.values import raw_types
from .source import TFRecordFile


def _spec(feature: Feature) -> str:
    stored = feature.stored_as
    assert stored
    dtype = {"int64": "tf.int64", "float": "tf.float32"}.get(stored.encoding, "tf.string")
    shape = list(feature.shape[stored.steps : stored.steps + stored.listed])
    if feature.gaps or None in shape:  # A default value would hide the gaps.
        spec = f"VarLenFeature({dtype})"
    else:
        spec = f"FixedLen{'Sequence' * stored.steps}Feature({shape}, {dtype})"
    return f"    {stored.key!r}: tf.io.{spec},"


def feature_description(files: Sequence[TFRecordFile], options: Options) -> str | None:
    if not files:
        return None
    features = files[0].shared.features(raw_types(options.raw)).values()
    by_steps: dict[bool, list[str]] = {False: [], True: []}
    for feature in features:
        by_steps[bool(feature.stored_as and feature.stored_as.steps)].append(_spec(feature))
    lines, call = (
        ["feature_description = {", *by_steps[False], "}"],
        "parse_single_example(record, feature_description)",
    )
    if by_steps[True]:
        lines += ["sequence_description = {", *by_steps[True], "}"]
        call = "parse_single_sequence_example(record, feature_description, sequence_description)"
    lines += ["def parse(record):", f"    return tf.io.{call}"]
    compressions = sorted({file.compression for file in files if file.contents.rows})
    for compression in compressions:
        name = f"{compression.replace('none', 'plain')}_files" if len(compressions) > 1 else "files"
        argument = "" if compression == "none" else f', compression_type="{compression.upper()}"'
        lines.append(f"# tf.data.TFRecordDataset({name}{argument}).map(parse)")
    return "\n".join(lines)
