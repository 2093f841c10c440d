"""Arranging a file's datasets as samples: which of them make one row, and which feature each is.

The samples lie at one depth of the file, as img_0 does in train/cats/img_0 and run_0 in run_0/signal.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from ....discovery.split_names import split_in
from .catalog import ArrayForm, ItemPath

_NUMBER = re.compile(r"(\d+)")
_NUMBERED_NAME = re.compile(r"(?P<word>[A-Za-z]+)[_. -]?(?P<number>\d+)")
# This matches the patterns of names, which have # for each number.
_SAMPLE_NAME = re.compile(
    r"(.*[_. -])?(img|image|photo|picture|frame|slice|scan|volume|sample|example|item|record|recording|clip|utt"
    r"|utterance|seq|sequence|run|trial|episode|ep|demo|traj|trajectory|event|patient|subject|case)[_. -]?#.*"
    r"|.*\.(jpe?g|png|tiff?|bmp|wav|flac|mp#|npy|nii|dcm)",
    re.IGNORECASE,
)
# Groups or datasets with such names are the parts of a sample, and not its class.
_FEATURE_WORD = re.compile(
    r"(x|y|im(g|age)|mask|seg(mentation)?|label|target|input|output|feature|depth|gt|lr|hr|noisy|clean|signal|audio"
    r"|text|caption|box|boxe|annotation|data|rgb|source)s?",
    re.IGNORECASE,
)
#: So many names are taken for a series even without numbers.
MANY_NAMES = 16
#: Two alike arrays are often a pair, such as image_1 and image_2.
FEWEST_CLEAR_SAMPLES = 3


@dataclass
class SampleLayout:
    """A file's datasets as a table."""

    #: The path of each sample, in the order of the rows. It lacks any name that stands for a feature.
    samples: list[ItemPath]
    #: Each feature's dataset in each sample that has one. The feature is "" if a sample is just one dataset.
    features: dict[str, dict[ItemPath, ItemPath]]
    #: The datasets that belong to no sample.
    strays: list[ItemPath]

    @cached_property
    def names(self) -> set[str]:
        """The last names in the samples' paths."""
        return {sample[-1] for sample in self.samples}

    def has_row_for_each(self, form: ArrayForm) -> bool:
        """Return whether an array has a row for each sample, and the numbers in the samples' names say which."""
        count = len(self.samples)
        if form.shape[:1] != (count,) or len({(sample[:-1], name_pattern(sample[-1])) for sample in self.samples}) > 1:
            return False
        numbers = [list(map(int, _NUMBER.findall(sample[-1]))) for sample in self.samples]
        return any(numbers == [[first + row] for row in range(count)] for first in (0, 1))


def name_pattern(name: str) -> str:
    """Return a name with # for each of its numbers."""
    return _NUMBER.sub("#", name)


def are_numbered(names: Collection[str]) -> bool:
    """Return whether there are several names, and each has a number that sets it apart from another."""
    patterns = set(map(name_pattern, names))
    return len(names) > len(patterns) and all("#" in pattern for pattern in patterns)


def are_sample_names(names: Collection[str]) -> bool:
    """Return whether all the names are such as samples usually have, as img_7, run3 and cat.jpg are."""
    return all(map(_SAMPLE_NAME.fullmatch, set(map(name_pattern, names))))


def is_split_name(name: str) -> bool:
    """Return whether a name is that of a split, such as train or test_set. One such as test_7 is a sample's."""
    return split_in(name) is not None and not _NUMBER.search(name)


def arrange_samples(datasets: Mapping[ItemPath, ArrayForm]) -> SampleLayout:
    """Return the likeliest way in which some datasets are samples."""
    depth = max(range(1, max(map(len, datasets)) + 1), key=lambda depth: _likelihood(datasets, depth))
    paths = _without_strays(list(datasets), depth)
    has_feature_groups = _are_groups_features(paths, depth, datasets)
    has_feature_words = _are_words_features(paths, depth)

    features: dict[str, dict[ItemPath, ItemPath]] = {}
    for path in paths:
        sample = path[:depth]
        feature = path[depth:]
        if has_feature_groups:  # images/7 and masks/7
            feature = (sample[-2], *feature)
            sample = (*sample[:-2], sample[-1])
        elif has_feature_words and (match := _NUMBERED_NAME.fullmatch(sample[-1])):  # image_7 and mask_7
            feature = (match["word"], *feature)
            sample = (*sample[:-1], match["number"])
        features.setdefault("/".join(feature), {})[sample] = path

    samples = dict.fromkeys(sample for by_sample in features.values() for sample in by_sample)
    in_samples = set(paths)
    strays = [path for path in datasets if path not in in_samples]
    return SampleLayout(sorted(samples, key=_natural_order), features, strays)


def as_one_sample(datasets: Collection[ItemPath]) -> SampleLayout:
    """Return the layout in which the whole file is a sample, and each dataset a feature."""
    return SampleLayout([()], {"/".join(path): {(): path} for path in datasets}, [])


def is_feature_word(name: str) -> bool:
    return bool(_FEATURE_WORD.fullmatch(name))


def _likelihood(paths: Collection[ItemPath], depth: int) -> tuple[int, ...]:
    """Return a key that is greatest for the depth at which the samples lie. Of equal ones, the outermost is taken."""
    deep_paths = [path for path in paths if len(path) >= depth]
    names = {path[depth - 1] for path in deep_paths}
    has_most_datasets = 2 * len(deep_paths) > len(paths)
    has_choice = len(names) > 1 and not all(map(is_split_name, names))
    numbered_count = sum(1 for name in names if _NUMBER.search(name))
    is_series = len(names) >= MANY_NAMES or 2 * numbered_count > len(names)
    if not is_series:
        # Groups that share no member's name, such as cats/tom and dogs/rex, are classes and not samples.
        members = [path[depth:] for path in deep_paths if len(path) > depth]
        return has_most_datasets, has_choice, False, False, not members or len(set(members)) < len(members)
    has_sample_names = len(names) >= FEWEST_CLEAR_SAMPLES and are_sample_names(names)
    return has_most_datasets, has_choice, True, has_sample_names, len(names)


def _without_strays(paths: list[ItemPath], depth: int) -> list[ItemPath]:
    """Leave out the few datasets that lie above the samples or among them, such as a list of classes."""
    in_groups = [path for path in paths if len(path) > depth]
    at_depth = [path for path in paths if len(path) == depth]
    paths = max(at_depth, in_groups, key=len)
    numbered = [path for path in paths if _NUMBER.search(path[depth - 1])]
    is_numbered_series = are_numbered({path[depth - 1] for path in numbered})
    if is_numbered_series and 2 * len(numbered) > len(paths):
        return numbered
    return paths


def _are_groups_features(paths: list[ItemPath], depth: int, datasets: Mapping[ItemPath, ArrayForm]) -> bool:
    """Return whether the groups just above the samples each hold one feature of them all."""
    if depth < 2:
        return False
    groups = {path[depth - 2] for path in paths}
    if len(groups) < 2 or any(map(is_split_name, groups)):
        return False
    samples = {path[:depth] for path in paths}
    share_names = len({(*sample[:-2], sample[-1]) for sample in samples}) < len(samples)
    kinds = {(len(datasets[path].shape), datasets[path].dtype.kind) for path in paths if len(path) == depth}
    return share_names and (len(kinds) > 1 or any(map(is_feature_word, groups)))


def _are_words_features(paths: list[ItemPath], depth: int) -> bool:
    """Return whether the samples' names are each the word for a feature and the number of a sample."""
    words = set()
    numbers = set()
    names = {path[depth - 1] for path in paths}
    for name in names:
        match = _NUMBERED_NAME.fullmatch(name)
        if not match:
            return False
        words.add(match["word"])
        numbers.add(match["number"])
    return len(words) > 1 and len(numbers) < len(names) and any(map(is_feature_word, words))


def _natural_order(path: ItemPath) -> str:
    """Return a key by which run_2 comes before run_10. Each number is preceded by a character for its length."""
    return _NUMBER.sub(lambda number: chr(len(number[0])) + number[0], "\0".join(path))
