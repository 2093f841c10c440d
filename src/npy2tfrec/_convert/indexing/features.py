"""The features of another tool's records. They are described as they are, so none can be cast, packed or dropped."""

from dataclasses import replace

from ..._errors import SourceError, UsageError
from ..._format.schema import Feature
from ..._media.registry import all_media_types
from ..._notes import Note
from ..._options.convert import Options
from ..._options.values import raw_types
from ..._sources.formats.tfrecord.source import tfrecord_files
from ..._sources.source import SizedSource
from ..._wording import listed, option, quoted
from ..._writer.column_plan import Schema
from ..columns.channel_axes import with_channel_axes
from ..columns.select import select
from .hints import CONVERT


def schema_of_records(source: SizedSource, options: Options) -> Schema:
    """Return the schema of a source of TFRecord files. Columns that are not in the records are left out."""
    selection = select(source, options, None)
    features = with_channel_axes(_features_in_records(source, options), options)
    names = {feature.name for feature in features}
    if "" in names:
        raise SourceError("A key has no name.", f"Use {CONVERT} with {option('select')}.")
    _check_media_is_in_records(features, options)
    not_in_records = [name for name in selection.labels + selection.ids if name not in names]
    if not_in_records:
        raise UsageError(
            f"{listed(not_in_records)} is in the names of the folders, and not in the records.", f"Use {CONVERT}."
        )
    left_out = [name for name in selection.columns if name not in names]
    notes = []
    if left_out:
        notes.append(Note(f"Left out {listed(left_out)}, which only the names of the folders hold."))
    return Schema(
        columns={},
        features=tuple(features),
        packs={},
        labels=tuple(selection.labels),
        ids=tuple(selection.ids),
        is_inherited=False,
        left_out=left_out,
        notes=notes,
    )


def _features_in_records(source: SizedSource, options: Options) -> list[Feature]:
    """Return a feature for each key of the records, marked as media where the source takes it for that."""
    contents = tfrecord_files(source)[0].shared  # This describes all the files together, so any file will do.
    marked = {name: inferred.feature for name, inferred in source.types.items() if inferred.feature}
    features = []
    for key, feature in contents.features(raw_types(options.raw)).items():
        clash = contents.clash(key)
        if clash:
            name = key[0]
            raise SourceError(
                f"The key {quoted(name)} has no one type: {clash}.", f"Use {CONVERT} with {option('drop', name)}."
            )
        roles = marked.get(feature.name, feature)
        features.append(replace(feature, media=roles.media, mask=roles.mask))
    return features


def _check_media_is_in_records(features: list[Feature], options: Options) -> None:
    """Refuse keys that are named as media but hold something else, such as the paths of files."""
    binary = {feature.name for feature in features if feature.dtype == "binary"}
    for media in all_media_types():
        not_binary = [name for name in getattr(options, media.name) if name not in binary]
        if not_binary:
            raise UsageError(
                f"{option(media.name)}: {listed(not_binary)} does not hold the bytes of {media.plural}.",
                f"Use {CONVERT}.",
            )
