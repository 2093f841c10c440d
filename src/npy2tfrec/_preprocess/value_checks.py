"""Refusing values that would spoil training without any sign: NaN, infinity, and classes that are none."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._errors import DatasetError, UsageError, counted, listed, option, quoted
from .._format.classes import LOAD_WITHOUT_LABEL, class_numbers, is_dense_range
from .._format.schema import Feature
from .._notes import Note
from .._options.allow import Check
from .._options.load import ReadOptions
from .._store.shards.store import View
from .category_checks import check_category, check_is_no_amount
from .fills import Fills


class ValueChecks:
    """Judges the features that a loader is to give, by the statistics of its splits."""

    def __init__(self, view: View, options: ReadOptions) -> None:
        self._view = view
        self._manifest = view.manifest
        self._options = options
        self._statistics = view.whole_splits().statistics
        self._fills = Fills(view.manifest, self._statistics, options)

    def check(self, inputs: Sequence[Feature], labels: Sequence[Feature], weights: Sequence[Feature]) -> list[Note]:
        """Raise for the first fault. Return a note on missing text, which harms nothing."""
        # A window that would get a label's missing value is left out.
        skipped = {label.name for label in labels} if self._options.window else set()
        unfilled = [feature for feature in inputs if feature.name not in skipped and self._is_unfilled(feature)]
        self._check_no_nan([feature for feature in unfilled if not feature.is_text])
        for feature in inputs:
            self._check_input(feature)
        for label in labels:
            if label.name not in skipped:
                self._check_label_is_whole(label)
            self._check_label(label)
        for weight in weights:
            self._check_weight(weight)
        return _missing_text_notes([feature.name for feature in unfilled if feature.is_text])

    def _count(self, feature: Feature, what: str) -> int:
        return self._statistics.get(feature.name, {}).get(what, 0)

    def _has_negative_values(self, feature: Feature) -> bool:
        least: Any = self._statistics.get(feature.name, {}).get("min")
        return any((value or 0) < 0 for value in (least if isinstance(least, list) else [least]))

    def _allows(self, check: Check) -> bool:
        return check in self._options.allow

    @property
    def _passes_not_finite(self) -> bool:
        return self._options.missing == "nan" or self._allows(Check.NOT_FINITE)

    @property
    def _to_pass_not_finite(self) -> str:
        return 'missing="nan"' if self._options.missing is None else Check.NOT_FINITE.override

    def _is_encoded(self, feature: Feature) -> bool:
        return feature.is_category and self._options.encode in (True, "ids")

    def _is_unfilled(self, feature: Feature) -> bool:
        """Whether an input has missing values that load as NaN or as empty text."""
        if feature.dtype.startswith("complex") and self._count(feature, "nan"):  # Nothing fills it.
            return True
        if feature.image or feature.classes or self._is_encoded(feature) or self._fills.covers(feature):
            return False
        if feature.ragged_rank and not feature.is_text:  # A missing row is only empty.
            return bool(self._count(feature, "nan"))
        return bool(self._count(feature, "missing") or self._count(feature, "nan"))

    def _check_no_nan(self, features: Sequence[Feature]) -> None:
        if not features or self._passes_not_finite:
            return
        first = features[0]
        if first.dtype.startswith("complex") and self._count(first, "nan"):
            advice = "Replace them in the source"
        elif first.categorical:
            advice = f'Give them an id with encode="ids", or a value with missing={{{quoted(first.name)}: -1}}'
        else:
            advice = f'Fill them with missing="mean", missing={{{quoted(first.name)}: 0}} or missing="mask"'
        raise UsageError(
            f"{listed(feature.name for feature in features)} of {self._view.name} would load with NaN for missing "
            "values, and one NaN stops a model learning.",
            f'{advice}, or keep them with missing="nan".',
        )

    def _check_input(self, feature: Feature) -> None:
        self._check_finite(feature)
        if self._is_encoded(feature):
            check_category(self._view, feature, self._options)
        elif feature.classes and not self._options.encodes_inputs:
            self._check_every_row_has_a_class(feature)
        elif feature.categorical and not feature.is_text and self._options.missing == "mean":
            self._check_no_mean_of_categories(feature)

    def _check_finite(self, feature: Feature) -> None:
        infinite = self._count(feature, "infinite")
        if infinite and not self._passes_not_finite:
            raise UsageError(
                f"{quoted(feature.name)} has {counted(infinite, 'infinite value')}, and one makes the loss NaN.",
                f"Count them as missing with {option('null', ['inf', '-inf'])}. "
                f"If the model expects them, pass {self._to_pass_not_finite}.",
            )

    def _check_no_mean_of_categories(self, feature: Feature) -> None:
        if self._count(feature, "nan") or (self._count(feature, "missing") and not feature.ragged_rank):
            raise UsageError(
                f'{quoted(feature.name)} holds categories, and missing="mean" would invent one.',
                f'Pass encode="ids" or encode=True, or choose its value with missing={{{quoted(feature.name)}: -1}}.',
            )

    def _check_every_row_has_a_class(self, feature: Feature) -> None:
        """A one-hot feature that loads as class ids has -1 for a row of zeros."""
        lacks_classes = self._count(feature, "missing") or self._has_negative_values(feature)
        if lacks_classes and not self._options.one_hot and not self._allows(Check.CLASS_IDS):
            raise UsageError(
                f"{quoted(feature.name)} has rows without a class, whose id -1 can make the loss NaN.",
                f"Leave out one_hot=False, or give the loss ignore_class=-1 and pass {Check.CLASS_IDS.override}.",
            )

    def _check_label_is_whole(self, label: Feature) -> None:
        missing = self._count(label, "missing")
        if label.value_names and not label.shape and not label.is_text and self._has_negative_values(label):
            counts = self._statistics[label.name].get("counts", ())  # Releases before 2.0 stored "no label" as -1.
            missing += sum(count for value, count in counts if value == -1)
        if missing:
            raise DatasetError(
                f"The label {quoted(label.name)} has {missing:,} missing values, and a label is never imputed.",
                f"Remove those rows from the source, or {LOAD_WITHOUT_LABEL}.",
            )
        nan = self._count(label, "nan")
        if nan and not self._passes_not_finite:
            raise UsageError(
                f"The label {quoted(label.name)} has {counted(nan, 'NaN value')}, and a label is never imputed.",
                f"Remove those rows from the source. If your loss masks them, pass {self._to_pass_not_finite}.",
            )

    def _check_label(self, label: Feature) -> None:
        if label.image:
            return
        self._check_finite(label)
        if label.classes:
            self._check_every_row_has_a_class(label)
        elif not label.is_text and not self._allows(Check.CLASS_IDS):
            self._check_numbers_are_class_ids(label)
        elif label.is_text and self._options.encode and not self._allows(Check.NUMBERS_AS_TEXT):
            check_is_no_amount(self._manifest, label, self._manifest.class_names(label.name))
        self._check_padding_is_no_class(label)

    def _check_numbers_are_class_ids(self, label: Feature) -> None:
        """The number that a loader gives for a class must be its index in `class_names`."""
        vocabulary = self._manifest.training.get(label.name, {}).get("vocabulary", [])
        counts_from_one = vocabulary[:1] == [1] and is_dense_range(vocabulary)
        if label.categorical:
            if not self._options.encode and vocabulary != list(range(len(vocabulary))):
                raise UsageError(
                    f"The label {quoted(label.name)} would load as its stored numbers, which are not its class ids.",
                    f'Pass encode="labels" for the ids, or {Check.CLASS_IDS.override} for the numbers.',
                )
        elif self._options.encode == "labels" and (self._manifest._holds_classes(label) or counts_from_one):
            loaded = [value for value, _ in self._statistics.get(label.name, {}).get("counts", ())]
            try:
                class_numbers(label, [*vocabulary, *loaded], self._manifest._counted_values(label))
            except UsageError as error:
                error._add_hint(f"If they are amounts, pass {Check.CLASS_IDS.override}.")
                raise
        elif self._options.encode == "labels" and label.is_integer and not self._count(label, "measured"):
            raise UsageError(
                f"Without statistics, it is not known whether the label {quoted(label.name)} counts from 0.",
                f'Convert it without {option("stats", False)}. For its stored numbers, leave out encode="labels".',
            )

    def _check_padding_is_no_class(self, label: Feature) -> None:
        options = self._options
        loads_as_text = label.is_text and not options.encode
        if not (options.pad and label.ragged_rank) or loads_as_text or options.names_pad_value(label.name):
            return
        is_weighted_by_position = options.sample_weight and self._manifest.feature(options.sample_weight).ragged_rank
        if not self._may_hold_classes(label) or is_weighted_by_position or options.normalize_label:
            return
        name = quoted(label.name)
        widen = f"Convert it with {option('dtype', {label.name: 'int8'})}. " if label.dtype == "bool" else ""
        raise UsageError(
            f"The label {name} would be padded with 0, which is the id of a class.",
            f"{widen}Pass pad_value={{{name}: {self._manifest._ignored_id(label)}}}, and have the loss ignore that "
            f"value. If 0 stands for padding in your data, pass pad_value={{{name}: 0}}.",
        )

    def _may_hold_classes(self, label: Feature) -> bool:
        """Floats may be classes too, if each position has one, and the least and the greatest are whole numbers."""
        if label.is_category or label.is_integer:
            return not label.time
        facts = self._statistics.get(label.name, {})
        extremes = np.array([facts.get("min"), facts.get("max")], np.float64)
        return label.is_float and label.item_shape in ((), (1,)) and not (extremes % 1 > 0).any()

    def _check_weight(self, weight: Feature) -> None:
        if self._has_negative_values(weight) and not self._allows(Check.NEGATIVE_WEIGHTS):
            raise UsageError(
                f"sample_weight: {quoted(weight.name)} has negative values, so a model learns to get those rows wrong.",
                "A weight of 0 takes a row out of the loss. "
                f"If they are meant to be negative, pass {Check.NEGATIVE_WEIGHTS.override}.",
            )


def _missing_text_notes(names: list[str]) -> list[Note]:
    if not names:
        return []
    fill = f'missing={{{quoted(names[0])}: "unknown"}}'
    return [Note(f'Missing values in {listed(names)} load as "". To fill text, pass {fill}, or use missing="mask".')]
