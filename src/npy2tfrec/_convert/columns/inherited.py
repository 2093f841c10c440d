"""Selecting the columns that fill the features of `base`, the dataset that is appended to or that `like=` names."""

from dataclasses import replace

from ..._errors import SourceError
from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._notes import Note
from ..._options.convert import Options
from ..._sources.source import SizedSource
from ..._wording import listed, named_sources, option, suggestion
from ..splits.split_columns import SplitColumns
from .repeated_options import check_options_keep_schema
from .selection import Selection

_MOST_COLUMNS_IN_A_HINT = 8


def select_inherited(
    source: SizedSource,
    options: Options,
    base: Manifest,
    names: list[str],
    wanted: set[str],
    split_columns: SplitColumns,
) -> Selection:
    """Choose among the columns `names` for the features of `base`. The user's options keep those in `wanted`."""
    check_options_keep_schema(options, base)
    features = []
    packs = {}
    for feature in base.features:
        members = _members_to_pack(feature, wanted)
        needed = members or [feature.name]
        absent = [name for name in needed if name not in wanted and name not in split_columns]
        if absent:
            # With `like=`, the new rows may lack a label or an id, but not an input or a part of a pack.
            # An append may lack nothing.
            if options.append or feature.name in base.inputs or len(absent) < len(needed):
                raise SourceError(
                    f"{source.label} lacks {listed(absent)}, which {base._folder} has.",
                    f"{suggestion(absent[0], names)} An array is named with {named_sources({absent[0]: 'PATH'})}.",
                )
            continue
        # `stored_as` describes another tool's records, and these rows are written in our own way.
        features.append(replace(feature, stored_as=None))
        if members:
            packs[feature.name] = members

    used = {name for feature in features for name in packs.get(feature.name, [feature.name])}
    unused = [name for name in names if name not in used]
    left_out_before = {name for run in base._runs for name in run.left_out}
    new_columns = [name for name in unused if name in wanted and name not in left_out_before]
    if options.append:
        _refuse_new_columns(new_columns, source, base)
    notes = []
    if new_columns:
        notes.append(Note(f"Left out {listed(new_columns)}, which {base._folder} does not have."))

    feature_names = {feature.name for feature in features}
    return Selection(
        columns=[name for name in names if name in used],
        left_out=unused,
        labels=[name for name in base.labels if name in feature_names],
        ids=[name for name in base.ids if name in feature_names],
        split_columns=split_columns,
        packs=packs,
        one_hot=[feature.name for feature in features if feature.classes],
        inherited_features=tuple(features),
        notes=notes,
    )


def _members_to_pack(feature: Feature, wanted: set[str]) -> list[str]:
    """Return the columns to put side by side as a feature's vector.

    There are none if the feature is not such a pack of columns, or if the source has it as one array already.
    """
    members = list(feature.members or ())
    comes_packed = feature.name in wanted and wanted.isdisjoint(members)
    return [] if comes_packed else members


def _refuse_new_columns(new_columns: list[str], source: SizedSource, base: Manifest) -> None:
    """Refuse to append columns that the dataset lacks, except those that had no name in the source."""
    named = [name for name in new_columns if not source.types[name].unnamed]
    if named:
        raise SourceError(
            f"{source.label} has {listed(named)}, which {base._folder} lacks.",
            f"Use {option('drop', ','.join(named[:_MOST_COLUMNS_IN_A_HINT]))} to append the rest.",
        )
