"""Refusing values that would spoil training without any sign: NaN, infinity, and numbers that are no class ids.

A feature has `classes` if it was converted with `one_hot=`, and is `categorical` if it was converted with
`categorical=`. `is_category` holds for the latter and for text. `value_names` are names that the source gave to ids.
"""

from collections.abc import Sequence

import numpy as np

from .._errors import DatasetError, UsageError
from .._format.profile.classes import (
    LOAD_WITHOUT_LABEL,
    class_names,
    class_numbers,
    holds_classes,
    ignored_id,
    is_dense_range,
)
from .._format.schema import Feature
from .._format.statistics import SplitStatistics
from .._notes import Note
from .._options.allow import Check
from .._wording import counted, listed, option, quoted
from .category_checks import check_category, check_is_no_amount
from .fills import Fills
from .finite import leave_out_missing
from .pipeline import Pipeline


class ValueChecks:
    """Judges what a pipeline would give for the rows of some splits. It goes by statistics, and reads no row.

    `rows_name` is what the user called those rows, such as "train+val".
    """

    def __init__(self, pipeline: Pipeline, rows_name: str, splits: Sequence[str]) -> None:
        self._roles = pipeline.roles
        self._profile = pipeline.profile
        self._statistics = pipeline.statistics
        self._options = pipeline.options
        self._rows_name = rows_name
        self._splits = splits
        self._fills = Fills(self._profile, self._statistics, self._options)

    def run(self) -> list[Note]:
        """Raise an error for the first fault. Return a warning of missing text, which harms nothing."""
        roles = self._roles
        # A window that would get a label's missing value is left out.
        never_missing = {label.name for label in roles.labels} if self._options.window else set()
        unfilled = [
            feature for feature in roles.inputs if feature.name not in never_missing and self._is_unfilled(feature)
        ]
        unfilled += [feature for feature in roles.future if feature not in unfilled and self._is_unfilled(feature)]
        self._check_no_nan([feature for feature in unfilled if not feature.is_text])
        for feature in roles.inputs + roles.future:
            self._check_input(feature)
        for label in roles.labels:
            if label.name not in never_missing:
                self._check_label_is_never_missing(label)
            self._check_label(label)
        if roles.weight:
            self._check_weight(roles.weight)
        return _missing_text_notes([feature.name for feature in unfilled if feature.is_text])

    def _allows(self, check: Check) -> bool:
        return check in self._options.allow

    @property
    def _how_to_allow_not_finite(self) -> str:
        return 'missing="nan"' if self._options.missing is None else Check.NOT_FINITE.override

    def _is_encoded(self, feature: Feature) -> bool:
        return feature.is_category and self._options.encode in (True, "ids")

    def _is_unfilled(self, feature: Feature) -> bool:
        """Whether an input has missing values that load as NaN or as empty text."""
        statistics = self._statistics.of(feature)
        if feature.is_complex and statistics.nan:  # Nothing fills it.
            return True
        if feature.media or feature.classes or self._is_encoded(feature) or self._fills.covers(feature):
            return False
        if feature.ragged_rank and not feature.is_text:  # A missing row is only empty.
            return bool(statistics.nan)
        return statistics.has_missing_values

    def _check_no_nan(self, unfilled: Sequence[Feature]) -> None:
        if not unfilled or not self._options.refuses_not_finite:
            return
        first = unfilled[0]
        if first.is_complex and self._statistics.of(first).nan:
            advice = "Replace them in the source"
        elif first.categorical:
            advice = f'Give them an id with encode="ids", or a value with missing={{{quoted(first.name)}: -1}}'
        else:
            advice = f'Fill them with missing="mean", missing={{{quoted(first.name)}: 0}} or missing="mask"'
        raise UsageError(
            f"{listed(feature.name for feature in unfilled)} of {self._rows_name} would load with NaN for missing "
            "values, and one NaN stops a model learning.",
            f'{advice}, or keep them with missing="nan".',
        )

    def _check_input(self, feature: Feature) -> None:
        self._check_finite(feature)
        if self._is_encoded(feature):
            check_category(self._profile, self._splits, feature, self._options)
        elif feature.classes and not self._options.encodes_inputs:
            self._check_every_row_has_a_class(feature)
        elif feature.categorical and not feature.is_text and self._options.missing == "mean":
            self._check_no_mean_of_categories(feature)

    def _check_finite(self, feature: Feature) -> None:
        infinite = self._statistics.of(feature).infinite
        if infinite and self._options.refuses_not_finite:
            raise UsageError(
                f"{quoted(feature.name)} has {counted(infinite, 'infinite value')}, and one makes the loss NaN.",
                f"Count them as missing with {option('null', ['inf', '-inf'])}. "
                f"If the model expects them, pass {self._how_to_allow_not_finite}.",
            )

    def _check_no_mean_of_categories(self, feature: Feature) -> None:
        statistics = self._statistics.of(feature)
        if statistics.nan or (statistics.missing and not feature.ragged_rank):
            raise UsageError(
                f'{quoted(feature.name)} holds categories, and missing="mean" would invent one.',
                f'Pass encode="ids" or encode=True, or choose its value with missing={{{quoted(feature.name)}: -1}}.',
            )

    def _check_every_row_has_a_class(self, feature: Feature) -> None:
        """Refuse to load a one-hot feature as class ids if it has a row of zeros, whose id is -1."""
        statistics = self._statistics.of(feature)
        lacks_classes = statistics.missing or statistics.has_negative_values
        if lacks_classes and not self._options.one_hot and not self._allows(Check.CLASS_IDS):
            raise UsageError(
                f"{quoted(feature.name)} has rows without a class, whose id -1 can make the loss NaN.",
                f"Leave out one_hot=False, or give the loss ignore_class=-1 and pass {Check.CLASS_IDS.override}.",
            )

    def _check_label_is_never_missing(self, label: Feature) -> None:
        statistics = self._statistics.of(label)
        check_label_has_no_gaps(label, self._statistics)
        if statistics.nan and self._options.refuses_not_finite:
            raise UsageError(
                f"The label {quoted(label.name)} has {counted(statistics.nan, 'NaN value')}, "
                "and a label is never imputed.",
                f"{leave_out_missing(label)}. If your loss masks them, pass {self._how_to_allow_not_finite}.",
            )

    def _check_label(self, label: Feature) -> None:
        if label.media:
            return
        self._check_finite(label)
        if label.classes:
            self._check_every_row_has_a_class(label)
        elif not label.is_text and not self._allows(Check.CLASS_IDS):
            self._check_numbers_are_class_ids(label)
        elif label.is_text and self._options.encode and not self._allows(Check.NUMBERS_AS_TEXT):
            check_is_no_amount(self._profile, label, class_names(self._profile, label))
        self._check_padding_is_no_class(label)

    def _check_numbers_are_class_ids(self, label: Feature) -> None:
        """Refuse a label that would load as numbers that are not its classes' indexes in `class_names`."""
        profile = self._profile
        statistics = self._statistics.of(label)
        in_train = profile.constants(label).vocabulary or []
        if label.categorical:
            if not self._options.encode and in_train != list(range(len(in_train))):
                raise UsageError(
                    f"The label {quoted(label.name)} would load as its stored numbers, which are not its class ids.",
                    f'Pass encode="labels" for the ids, or {Check.CLASS_IDS.override} for the numbers.',
                )
            return
        if self._options.encode != "labels":
            return
        # Numbers such as 1 to 5 may be classes too. `class_numbers` is called only to refuse those that are no ids.
        counts_from_one = in_train[:1] == [1] and is_dense_range(in_train)
        if holds_classes(profile, label) or counts_from_one:
            try:
                class_numbers(label, [*in_train, *statistics.value_counts], profile.counted_values(label))
            except UsageError as error:
                error._add_hint(f"If they are amounts, pass {Check.CLASS_IDS.override}.")
                raise
        elif label.is_integer and not statistics.measured:
            raise UsageError(
                f"Without statistics, it is not known whether the label {quoted(label.name)} counts from 0.",
                f'Convert it without {option("stats", False)}. For its stored numbers, leave out encode="labels".',
            )

    def _check_padding_is_no_class(self, label: Feature) -> None:
        """Refuse to pad class ids with 0, unless the user said so or the weights hide the padding from the loss."""
        options = self._options
        is_padded = options.pad and label.ragged_rank
        loads_as_text = label.is_text and not options.encode
        if not is_padded or loads_as_text or options.names_pad_value(label.name):
            return
        is_weighted_by_position = self._roles.weight and self._roles.weight.ragged_rank
        if not self._may_hold_classes(label) or is_weighted_by_position or options.normalize_label:
            return
        name = quoted(label.name)
        widen = f"Convert it with {option('dtype', {label.name: 'int8'})}. " if label.dtype == "bool" else ""
        raise UsageError(
            f"The label {name} would be padded with 0, which is the id of a class.",
            f"{widen}Pass pad_value={{{name}: {ignored_id(label)}}}, and have the loss ignore that "
            f"value. If 0 stands for padding in your data, pass pad_value={{{name}: 0}}.",
        )

    def _may_hold_classes(self, label: Feature) -> bool:
        """Whether a ragged label may hold class ids. Floats may, if their minimum and maximum are whole numbers."""
        if label.is_category or label.is_integer:
            return not label.time
        statistics = self._statistics.of(label)
        extremes = np.array([statistics.min, statistics.max], np.float64)
        has_one_value_per_position = label.item_shape in ((), (1,))
        return label.is_float and has_one_value_per_position and not (extremes % 1 > 0).any()

    def _check_weight(self, weight: Feature) -> None:
        if self._statistics.of(weight).has_negative_values and not self._allows(Check.NEGATIVE_WEIGHTS):
            raise UsageError(
                f"sample_weight: {quoted(weight.name)} has negative values, so a model learns to get those rows wrong.",
                "A weight of 0 takes a row out of the loss. "
                f"If they are meant to be negative, pass {Check.NEGATIVE_WEIGHTS.override}.",
            )


def check_label_has_no_gaps(label: Feature, split: SplitStatistics) -> None:
    """Refuse a label that some rows lack."""
    statistics = split.of(label)
    missing = statistics.missing
    if label.value_names and not label.shape and not label.is_text and statistics.has_negative_values:
        missing += statistics.value_counts.get(-1, 0)  # Releases before 2.0 stored "no label" as -1.
    if missing:
        raise DatasetError(
            f"The label {quoted(label.name)} has {missing:,} missing values, and a label is never imputed.",
            f"{leave_out_missing(label)}, or {LOAD_WITHOUT_LABEL}.",
        )


def _missing_text_notes(names: list[str]) -> list[Note]:
    if not names:
        return []
    fill = f'missing={{{quoted(names[0])}: "unknown"}}'
    return [Note(f'Missing values in {listed(names)} load as "". To fill text, pass {fill}, or use missing="mask".')]
