"""Deciding whether a file's datasets are samples, each a row, or features that lie side by side."""

import re
from collections.abc import Mapping

from ....._errors import UsageError
from ....._storage import Location
from ....._wording import listed, option
from ....discovery.split_names import split_in
from .catalog import ArrayForm, ItemPath
from .sample_layout import (
    FEWEST_CLEAR_SAMPLES,
    MANY_NAMES,
    SampleLayout,
    are_numbered,
    are_sample_names,
    is_feature_word,
    is_split_name,
    name_pattern,
)

# These match the patterns of names, which have # for each number.
_FEATURE_NAME = re.compile(
    r"([xyfcv]|col|column|feat|feature|var|field|ch|channel|band|layer|view|sensor|input|output)[_. -]?#", re.IGNORECASE
)
_MANY_ROWS_NAME = re.compile(r".*(batch|chunk|part|shard|block|fold|class|label)[_. -]?#", re.IGNORECASE)
# No table has so many columns that are each a matrix.
_MOST_MATRIX_FEATURES = 1000
_MOST_FEATURES_PER_DTYPE = 4
_COLOUR_CHANNELS = (3, 4)


def are_samples(location: Location, layout: SampleLayout, datasets: Mapping[ItemPath, ArrayForm]) -> bool:
    """Return whether a file clearly has a dataset or a group for each sample. It is an error if it only may have."""
    if len(layout.names) < 2 or _are_features_of_splits(layout) or not _are_alike(layout, datasets):
        return False
    patterns = set(map(name_pattern, layout.names))
    has_sample_names = are_sample_names(layout.names)
    lines_up = _lines_up(datasets)
    if lines_up and all(map(_FEATURE_NAME.fullmatch, patterns)):
        return False
    if lines_up and not has_sample_names and _have_several_dtypes(layout, datasets):
        return False
    has_sample_labels = any(layout.has_row_for_each(datasets[path]) for path in layout.strays)
    if has_sample_labels and not lines_up and len(layout.samples) >= FEWEST_CLEAR_SAMPLES:
        return True
    is_few = len(layout.names) < MANY_NAMES
    if layout.strays and not has_sample_names and (lines_up or is_few):
        return False
    if layout.strays and lines_up and is_few and not has_sample_labels:  # These are such as image1, image2 and label.
        return False
    if not has_sample_names and not _may_be_samples(layout, datasets, lines_up=lines_up):
        return False

    holds_many_rows = any(map(_MANY_ROWS_NAME.fullmatch, patterns))
    is_numerous = len(layout.samples) >= (_MOST_MATRIX_FEATURES if lines_up else MANY_NAMES)
    has_matrices = any(len(form.shape) > 1 for form in datasets.values())
    is_clear = has_sample_names or (is_numerous and (has_matrices or not lines_up))
    is_beside_features = bool(layout.strays) and lines_up
    if is_clear and len(layout.samples) >= FEWEST_CLEAR_SAMPLES and not holds_many_rows and not is_beside_features:
        return True
    raise _ambiguity_error(location, layout, lines_up=lines_up)


def is_one_sample(layout: SampleLayout, datasets: Mapping[ItemPath, ArrayForm]) -> bool:
    """Return whether a file that is known to hold samples holds just one, whose features its datasets are."""
    if are_numbered(layout.names) or len(layout.names) >= MANY_NAMES:
        return bool(layout.strays) and len(layout.names) < FEWEST_CLEAR_SAMPLES
    return len(layout.names) < 2 or any(map(is_feature_word, layout.names)) or not _are_alike(layout, datasets)


def _are_features_of_splits(layout: SampleLayout) -> bool:
    """Return whether the names are such as x_train, x1_train or x/train."""
    if any(map(is_split_name, layout.names)) or all(map(is_split_name, layout.features)):
        return True
    split_names = map(split_in, layout.names)
    return all(name and _FEATURE_NAME.fullmatch(name_pattern(name.rest)) for name in split_names)


def _are_alike(layout: SampleLayout, datasets: Mapping[ItemPath, ArrayForm]) -> bool:
    """Return whether most samples have each feature, and its datasets have one number of axes and one kind of value."""
    dataset_count = sum(map(len, layout.features.values()))
    if 2 * dataset_count <= len(layout.features) * len(layout.samples):
        return False
    if are_numbered(layout.names) and len(layout.names) >= FEWEST_CLEAR_SAMPLES:
        return True
    for by_sample in layout.features.values():
        forms = {datasets[path] for path in by_sample.values()}
        if len({(len(form.shape), form.dtype.kind) for form in forms}) > 1:
            return False
    return True


def _have_several_dtypes(layout: SampleLayout, datasets: Mapping[ItemPath, ArrayForm]) -> bool:
    """Return whether the would-be samples, each one dataset, vary in their dtype as features do."""
    paths = layout.features.get("", {}).values()
    dtypes = {datasets[path].dtype for path in paths}
    return len(dtypes) > 1 and len(paths) <= _MOST_FEATURES_PER_DTYPE * len(dtypes)


def _lines_up(datasets: Mapping[ItemPath, ArrayForm]) -> bool:
    """Return whether the datasets could lie side by side: those of each split have the same number of rows."""
    lengths_by_split: dict[str, set[tuple[int, ...]]] = {}
    splits = set(filter(is_split_name, {path[0] for path in datasets if len(path) > 1}))
    for path, form in datasets.items():
        split = path[0] if path[0] in splits else ""
        lengths_by_split.setdefault(split, set()).add(form.shape[:1])
    return all(len(lengths) == 1 and () not in lengths for lengths in lengths_by_split.values())


def _may_be_samples(layout: SampleLayout, datasets: Mapping[ItemPath, ArrayForm], *, lines_up: bool) -> bool:
    """Return whether there is a sign of samples, though their names are not the usual ones."""
    if are_numbered(layout.names):
        return True
    if len(layout.names) < FEWEST_CLEAR_SAMPLES:
        return False
    if "" not in layout.features:  # They are groups with the same members.
        return True
    forms = set(datasets.values())
    if all(map(_is_colour_image, forms)):
        return True
    are_matrices = all(len(form.shape) > 1 for form in forms)
    if len(layout.names) >= MANY_NAMES:
        return are_matrices or not lines_up
    return are_matrices and len({form.shape[0] for form in forms}) >= FEWEST_CLEAR_SAMPLES


def _is_colour_image(form: ArrayForm) -> bool:
    return len(form.shape) == 3 and form.shape[-1] in _COLOUR_CHANNELS and form.dtype == "uint8"


def _ambiguity_error(location: Location, layout: SampleLayout, *, lines_up: bool) -> UsageError:
    names = listed(("/".join(sample) for sample in layout.samples), 3)
    kind = "dataset" if "" in layout.features else "group"
    if lines_up:
        other_reading = f"If they are features whose first axis is the rows, use {option('format', 'hdf5')}."
    else:
        other_reading = f"To take the first axis for the rows, choose datasets of one length with {option('select')}."
    return UsageError(
        f"Each {kind} of {location} looks like one sample, as {names} do, but may hold many rows.",
        f"For one row from each, use {option('format', 'samples')}. {other_reading}",
    )
