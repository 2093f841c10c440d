"""Checking the options of a run against `base`, the dataset that is appended to or that `like=` names.

A script may repeat the options that made that dataset's schema, but may give none that would change the schema.
"""

from collections.abc import Callable

from ..._errors import UsageError
from ..._format.manifest import Manifest
from ..._format.schema import Feature
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._wording import option
from .channel_axes import with_channel_axes


def check_options_keep_schema(options: Options, base: Manifest) -> None:
    """Refuse any option that disagrees with the schema of `base`."""
    for keyword, agrees in _AGREEMENTS.items():
        if getattr(options, keyword) and not agrees(options, base):
            mode = option("append", True) if options.append else option("like")
            raise UsageError(
                f"{option(keyword)} would change the schema that {mode} takes from {base._folder}.", "Leave it out."
            )


def _features_named_by(keyword: str, options: Options, base: Manifest) -> list[Feature]:
    """Return the dataset's features that an option picks."""
    by_name = base._profile.by_name
    names = ColumnSelector(getattr(options, keyword)).require(by_name, keyword)
    return [by_name[name] for name in names]


def _column_dtypes(base: Manifest) -> dict[str, str]:
    """Return the dtype that each feature, and each column of a pack, is read as."""
    dtypes = {}
    for feature in base.features:
        for name in (feature.name, *(feature.members or ())):
            dtypes[name] = feature.one_hot_dtype or feature.dtype
    return dtypes


def _labels_agree(options: Options, base: Manifest) -> bool:
    return {feature.name for feature in _features_named_by("label", options, base)} == set(base.labels)


def _ids_agree(options: Options, base: Manifest) -> bool:
    return {feature.name for feature in _features_named_by("id", options, base)} <= set(base.ids)


def _packs_agree(options: Options, base: Manifest) -> bool:
    stored_packs = {feature.name for feature in base.features if feature.members}
    return all(pack in stored_packs for pack, _ in options.pack)


def _dtypes_agree(options: Options, base: Manifest) -> bool:
    dtypes = _column_dtypes(base)
    for spec, dtype in options.dtype:
        names = ColumnSelector([spec]).require(dtypes, "dtype")
        if any(dtypes[name] != dtype for name in names):
            return False
    return True


def _categories_agree(options: Options, base: Manifest) -> bool:
    return all(feature.categorical for feature in _features_named_by("categorical", options, base))


def _channel_axes_agree(options: Options, base: Manifest) -> bool:
    return with_channel_axes(base.features, options) == list(base.features)


def _series_agrees(options: Options, base: Manifest) -> bool:
    return options.series == base.series


def _time_agrees(options: Options, base: Manifest) -> bool:
    """Whether the option names the dataset's time column. A dataset that has none may be given one."""
    return base.time in (None, options.time)


def _folds_agree(options: Options, base: Manifest) -> bool:
    return options.folds == len(base._profile.folds)


def _float32_agrees(options: Options, base: Manifest) -> bool:
    """Whether the dataset has no float64 except its time column, which `float32=True` leaves alone."""
    return all(dtype != "float64" or name == base.time for name, dtype in _column_dtypes(base).items())


def _one_hot_agrees(options: Options, base: Manifest) -> bool:
    return all(feature.classes for feature in _features_named_by("one_hot", options, base))


def _boxes_agree(options: Options, base: Manifest) -> bool:
    return all(feature.boxes_of for feature in _features_named_by("boxes", options, base))


def _masks_agree(options: Options, base: Manifest) -> bool:
    """Whether the option names masks. In a dataset that does not record them, they are the images that are labels."""
    named = _features_named_by("mask", options, base)
    return all(
        feature.mask or (feature.mask is None and feature.media and feature.name in base.labels) for feature in named
    )


#: For each option that shapes a schema, the function that tells whether its value agrees with a dataset.
_AGREEMENTS: dict[str, Callable[[Options, Manifest], bool]] = {
    "label": _labels_agree,
    "id": _ids_agree,
    "pack": _packs_agree,
    "dtype": _dtypes_agree,
    "categorical": _categories_agree,
    "channel_axis": _channel_axes_agree,
    "series": _series_agrees,
    "time": _time_agrees,
    "folds": _folds_agree,
    "float32": _float32_agrees,
    "one_hot": _one_hot_agrees,
    "boxes": _boxes_agree,
    "mask": _masks_agree,
}
