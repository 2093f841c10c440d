"""The call of `load` that is suggested for a dataset.

Sets of options are tried in turn against the loader's own checks, so that the call works as it is pasted.
"""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from ..._data.openable import matching_rows
from ..._errors import Npy2TfrecError, UsageError
from ..._format.manifest import Manifest
from ..._format.profile.classes import class_names, holds_classes, ignored_id
from ..._format.profile.coordinates import Resemblance, resemblance_of
from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._options.load import ReadOptions
from ..._preprocess.pipeline import Pipeline
from ..._preprocess.transforms.chain import Chain
from ..._preprocess.value_checks import ValueChecks
from ..._store.row_store import RowStore
from ..._store.shards.store import ShardStore
from ..._wording import as_flags, option, quoted
from ..text.splits import main_split
from ..totals import media_statistics, pool_channels
from .masks import has_shape_of_mask, is_array_mask, shade_of_two_class_mask, shades_to_divide_by

_BATCH_SIZE = 32
_SHORTEST_WINDOW = 2
_MOST_LISTED_INPUTS = 8

#: Options of `load` by name, in the order in which they are printed.
Keywords = dict[str, Any]


def load_line(manifest: Manifest, where: str | None = None) -> str:
    """Return a line of Python that loads a dataset in the form that is readiest for a model."""
    profile = manifest._profile
    # With folds, the call holds out fold 0, and "train" stands for all the other folds.
    has_first_fold = bool(profile.folds) and profile.folds[0] in manifest.splits
    split = "train" if has_first_fold else main_split(manifest)
    fold = 0 if has_first_fold else None
    store: RowStore = ShardStore(manifest, split, fold)
    filtering = {}
    with suppress(UsageError):  # The rows that match may all lie in another split.
        store = matching_rows(store, ReadOptions(where=where))
        filtering = {"where": where} if where else {}
    options = filtering | _suggest_options(store, profile.splits[main_split(manifest)])

    arguments = [_literal(profile.name)]
    # The split is named, unless it is a plain "train" or the only one.
    if has_first_fold or (split != "train" and len(manifest.splits) > 1):
        arguments.append(_literal(split))
    arguments += [f"{name}={_option_code(profile, value)}" for name, value in options.items()]
    comment = ""
    if options.get("label", True):  # The call loads the labels unless it has label=False.
        shades = shades_to_divide_by(profile)
        if shades:
            arguments.append(f"transform={_dividing_function(shades)}")
        comment = _resizing_comment(store) or _class_id_comment(profile, shades)
    line = f"npy2tfrec.load({', '.join(arguments)})"
    return f"{line}  # {comment}" if comment else line


def _suggest_options(store: RowStore, statistics: SplitStatistics) -> Keywords:
    """Return the options to load a store with. `statistics` tell whether its inputs have NaN."""
    profile = store.profile
    options: Keywords = {}
    if profile.held_out_fold is not None:
        options["fold"] = profile.held_out_fold
    options["batch_size"] = _BATCH_SIZE
    if store.name == "train":
        options["shuffle"] = True
    decode_options = _decode_options(profile)
    if _label_that_cannot_follow(store):
        # Padding is added at the right and the bottom, so it leaves coordinates right.
        decode_options = {name: value for name, value in decode_options.items() if name != "image_size"} | {"pad": True}
    options |= decode_options
    has_consecutive_rows = (profile.series or profile.time) and not store.adjacency().how_scattered
    if has_consecutive_rows and _is_accepted(store, options | {"window": _SHORTEST_WINDOW}):
        options["window"] = _SHORTEST_WINDOW
    for candidate in _candidates(profile, statistics, resizes="image_size" in options):
        if _is_accepted(store, options | candidate):
            return options | candidate
    # The last resort for media is to load the bytes of the files, without decoding them.
    if media_statistics(profile) and not _is_accepted(store, options):
        options = {name: value for name, value in options.items() if name not in decode_options}
        options["decode"] = False
    return options


def _decode_options(profile: DataProfile) -> Keywords:
    """Return the options that the files of all the media features ask for."""
    options: Keywords = {}
    for statistics in media_statistics(profile).values():
        options |= statistics.suggested_options()
    return options


def _label_that_cannot_follow(store: RowStore) -> tuple[str, Resemblance] | None:
    """Return the name and the looks of a label that stops images of several sizes from being resized, if one does."""
    profile = store.profile
    size = _decode_options(profile).get("image_size")
    if not size:
        return None
    inputs = list(profile.inputs)
    for label in map(profile.feature, profile.labels):
        looks = resemblance_of(label, pool_channels(store.statistics.of(label)).max, only_resized=True)
        if looks is Resemblance.NONE:
            continue
        try:
            Chain(profile, store.statistics, ReadOptions(image_size=size), [*inputs, label.name])
        except Npy2TfrecError:
            return label.name, looks
    return None


def _is_accepted(store: RowStore, options: Keywords) -> bool:
    """Return whether the loader would take these options."""
    try:
        pipeline = Pipeline(store.profile, store.statistics, ReadOptions(**options))
        pipeline.check_options_are_used()
        ValueChecks(pipeline, store.name, store.splits).run()
    except Npy2TfrecError:
        return False
    return True


def _candidates(profile: DataProfile, statistics: SplitStatistics, *, resizes: bool) -> Iterator[Keywords]:
    """Yield ways to preprocess the rows, those readiest for a model first. The last ones leave the labels out.

    `resizes` tells whether images get one size. The masks that lie on them then need no padding.
    """
    inputs = [profile.feature(name) for name in profile.inputs]
    ragged = [feature for feature in profile.features if feature.ragged_rank]
    if resizes:
        ragged = [feature for feature in ragged if not is_array_mask(profile, feature)]
    has_missing_numbers = any(feature.gaps or statistics.of(feature).nan for feature in inputs if not feature.is_text)
    padding: Keywords = {"pad": True} if ragged else {}
    filling: Keywords = {"missing": "mean"} if has_missing_numbers else {}
    # Id features, which are not meant for the model, are loaded only if the dataset has nothing else.
    ids: Keywords = {} if inputs or profile.labels else {"features": list(profile.ids)}

    def ways_to_load(selection: Keywords, label_encoding: Keywords, label_padding: Keywords) -> Iterator[Keywords]:
        """Yield the ways to preprocess the inputs. The arguments are options that choose features and treat labels."""
        if _is_table_to_encode(profile, inputs):
            yield selection | {"encode": True}
        if any(feature.categorical for feature in inputs):
            yield selection | padding | {"encode": "ids"} | label_padding
        inputs_as_stored = selection | padding | label_encoding | label_padding
        if filling:
            yield inputs_as_stored | filling
        yield inputs_as_stored | ids
        yield inputs_as_stored | ids | {"missing": "mask"}

    # `is_category` covers both text and numbers that were converted with categorical=.
    has_category_label = any(profile.feature(name).is_category for name in profile.labels)
    label_encoding: Keywords = {"encode": "labels"} if has_category_label else {}
    label_padding = _label_padding(profile, ragged)
    yield from ways_to_load({}, label_encoding, label_padding)
    if label_encoding or label_padding:  # Free text has no class ids, so it can only be loaded as it is.
        yield padding | filling
    # The loader asks before it pads with 0 what may be class ids. In a picture, 0 is black or the background.
    pictures = {label.name: 0 for label in ragged if label.name in profile.labels and has_shape_of_mask(label)}
    if pictures:
        yield from ways_to_load({}, label_encoding, {"pad_value": pictures})
    yield from ways_to_load(_without_labels(profile), label_encoding={}, label_padding={})


def _is_table_to_encode(profile: DataProfile, inputs: list[Feature]) -> bool:
    """Return whether the inputs can be one matrix, and `encode=True` has columns to join or text to encode."""
    if not inputs or any(len(feature.shape) > 1 or feature.classes for feature in inputs):  # `classes` means one-hot.
        return False
    has_categories = any(feature.is_category for feature in profile.features if feature.name not in profile.ids)
    return len(inputs) > 1 or has_categories


def _label_padding(profile: DataProfile, ragged: list[Feature]) -> Keywords:
    """Return the option that pads ragged labels of class ids with a number that a loss can ignore, if there are any."""
    padding = {}
    for label in ragged:
        if shade_of_two_class_mask(profile, label):
            padding[label.name] = 0  # Binary cross-entropy ignores no number, so the padding is background.
        elif label.name in profile.labels and not label.boxes_of and holds_classes(profile, label):
            padding[label.name] = ignored_id(label)
    return {"pad_value": padding} if padding else {}


def _without_labels(profile: DataProfile) -> Keywords:
    """Return the options that load only the inputs. With label=False alone, the label would be one of them."""
    inputs = list(profile.inputs)
    if not inputs:
        return {"label": False}
    if len(inputs) == 1:
        return {"features": inputs[0], "label": False}
    return {"features": inputs, "label": False}


def _option_code(profile: DataProfile, value: Any) -> str:
    """Return Python for the value of an option. A long list of all the inputs is read from the manifest."""
    if value == list(profile.inputs) and len(value) > _MOST_LISTED_INPUTS:
        return f"npy2tfrec.read_manifest({_literal(profile.name)}).inputs"
    return _literal(value)


def _literal(value: Any) -> str:
    """Return a value as Python, with its strings in double quotes."""
    if isinstance(value, int | tuple):
        return repr(value)
    return json.dumps(value, ensure_ascii=False)


def _dividing_function(shades: dict[str, int]) -> str:
    """Return Python for a transform that turns the shades of some masks into 1."""
    entries = [f"{_literal(name)}: row[{_literal(name)}] // {shade}" for name, shade in shades.items()]
    return f"lambda row, rng: {{**row, {', '.join(entries)}}}"


def _resizing_comment(store: RowStore) -> str:
    """Return a comment for the load line, if its images are padded because a label would not follow them."""
    label = _label_that_cannot_follow(store)
    if label is None:
        return ""
    name, looks = label
    if looks is Resemblance.POINTS:
        return (
            f"To resize a box with its image, convert with {as_flags(option('pack'))} and {as_flags(option('boxes'))}"
        )
    flag = option("boxes" if looks is Resemblance.BOXES else "mask", name)
    return f"If {quoted(name)} is {looks.value}, convert with {as_flags(flag)} to use image_size="


def _class_id_comment(profile: DataProfile, renumbered: Collection[str]) -> str:
    """Return a comment for the load line, if a label names classes by numbers that a loss cannot take as ids."""
    for label in map(profile.feature, profile.labels):
        has_classes = profile.constants(label).vocabulary is not None and holds_classes(profile, label)
        if has_classes and label.name not in renumbered and not label.boxes_of:
            try:
                class_names(profile, label)  # This raises if the numbers do not count from 0, as 1, 2, 3 do not.
            except UsageError:
                return f"For class ids from 0, convert with {as_flags(option('categorical', label.name))}"
    return ""
