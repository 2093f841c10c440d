"""`Fitted`: the schema, the constants and the options with which a model's inputs and labels were made."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from .._errors import UsageError
from .._format.profile.data_profile import DataProfile
from .._format.profile.matching import difference_between
from .._format.schema import Feature, Shape, time_columns
from .._format.statistics import SplitStatistics
from .._options.load import DECLARED, ReadOptions, parse_read_option
from .._options.load_values import names_in
from .._preprocess.pipeline import Pipeline
from .._preprocess.roles import Roles, choose_roles
from .._preprocess.scaling import is_amount
from .._preprocess.transforms.chain import has_function
from .._preprocess.transforms.transform import SampleReader
from .._wording import option, quoted

_TRANSFORM_HINT = (
    "The model's rows were transformed. Pass a transform= that gives the same. "
    "For whole scans after training on patches, make a Preprocessor of the dataset with pad=True and no crop."
)

#: A dtype and a shape, by what a message calls the tensor.
InputTypes = dict[str, tuple[str, Shape]]


@dataclass(frozen=True)
class Fitted:
    """All that a `Preprocessor` holds. It has no row of the data, and nothing of the features that are not used."""

    #: It has no splits. Its constants are those of the fold that was trained on.
    profile: DataProfile
    #: The keywords of `load` that shape the inputs and labels, `allow` and `max_gap`. The inputs are always named.
    keywords: dict[str, Any]
    #: The statistics of each feature of media, which fix the shape that it decodes to.
    media: dict[str, dict[str, Any]]
    #: The fold that was held out.
    fold: int | None
    #: The dtype and shape of each tensor of x, if transforms made it. Those are not kept, but later ones must agree.
    input_types: InputTypes | None = None
    #: The features that a user's function added to the rows.
    added: tuple[str, ...] = ()

    @classmethod
    def of(cls, pipeline: Pipeline) -> "Fitted":
        """Return what a loader's pipeline needs to make the same tensors of other rows."""
        profile = pipeline.stored_profile
        options = pipeline.options
        names = {selection.name for selection in pipeline.selections}
        if options.window:  # These put the rows of a history in order.
            names.update(feature.name for feature in time_columns(profile.features, profile.time))
            names.update(names_in(profile.series))
        features = [feature for feature in profile.features if feature.name in names]
        added = [feature for feature in pipeline.roles.features if feature.name not in profile.by_name]
        media = {}
        for feature in features:
            if feature.media_type:
                key = feature.media_type.plural
                media[feature.name] = {key: pipeline.stored_statistics.documents[feature.name][key]}
        reduced = DataProfile(
            name="the preprocessor",
            features=tuple(_without_storage(feature, names) for feature in features + added),
            labels=tuple(name for name in profile.labels if name in names),
            ids=tuple(name for name in profile.ids if name in names),
            splits={},
            training=_constants_in_use(pipeline),
            series=profile.series if profile.series in names else None,
            time=profile.time if profile.time in names else None,
            is_like_another=True,
            inherited_nan=frozenset(feature.name for feature in features if profile.holds_nan(feature)),
            is_from_csv=profile.is_from_csv,
            reading=profile.reading,
        )
        keywords = options.preprocessing() | _named_inputs(pipeline)
        if options.allow:
            keywords["allow"] = options.allow
        if options.max_gap:
            keywords["max_gap"] = options.max_gap
        input_types = _types_of(pipeline.inputs) if options.transform else None
        return cls(reduced, keywords, media, options.fold, input_types, tuple(feature.name for feature in added))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the fields, and nothing that was worked out from them."""
        return Fitted, (self.profile, self.keywords, self.media, self.fold, self.input_types, self.added)

    @cached_property
    def options(self) -> ReadOptions:
        return ReadOptions.parse(**self.keywords)

    @cached_property
    def roles(self) -> Roles:
        return choose_roles(self.profile, self.options)

    @property
    def stored_names(self) -> tuple[list[str], list[str]]:
        """The names of the inputs and of the labels that data has to have, in the order of x and of y."""
        inputs = [feature.name for feature in self.roles.inputs if feature.name not in self.added]
        labels = [feature.name for feature in self.roles.labels if feature.name not in self.added]
        return inputs, labels

    @cached_property
    def input_options(self) -> ReadOptions:
        """The options that give the same inputs, and nothing else."""
        return replace(self.options, label=False, sample_weight=None)

    @cached_property
    def statistics(self) -> SplitStatistics:
        """The statistics of rows that have no fault."""
        return SplitStatistics(1, {name: self.media.get(name, {}) for name in self.profile.by_name})

    @cached_property
    def input_roles(self) -> Roles:
        return choose_roles(self.profile, self.input_options)

    @cached_property
    def trained_types(self) -> InputTypes:
        """The types of x, as the model was trained on it."""
        return self.input_types or _types_of(Pipeline(self.profile, self.statistics, self.input_options).inputs)

    @cached_property
    def fixed_inputs(self) -> frozenset[str]:
        """The names of the inputs that are known to have had one shape after the transforms of training."""
        names = [feature.name for feature in self.roles.inputs]
        if self.options.encodes_inputs:
            return frozenset(names)
        pads_to_a_length = not isinstance(self.options.pad, bool)
        if not self.input_types or pads_to_a_length:
            return frozenset()
        shapes = [shape for _, shape in self.input_types.values()]
        return frozenset(name for name, shape in zip(names, shapes, strict=False) if None not in shape)

    def check_can_make_added_inputs(self, options: ReadOptions) -> None:
        """Refuse options that have no function, if a function made one of the model's inputs."""
        added = sorted(self.roles.input_names.intersection(self.added))
        if added and not has_function(options):
            raise UsageError(
                f"The input {quoted(added[0])} was made by a function, which a preprocessor does not keep.",
                "Pass it as transform=.",
            )

    def scales(self, feature: Feature) -> bool:
        """Whether a feature is an input that is standardised, so that the dtype of its numbers makes no difference."""
        options = self.options
        is_input = feature.name in self.roles.input_names or feature in self.roles.future
        scales_amounts = (options.normalize or options.encode == "ids") and feature.name not in self.profile.ids
        return is_input and is_amount(feature) and not feature.time and (options.encodes_inputs or scales_amounts)

    def keywords_for(self, data: DataProfile, requested: Mapping[str, Any]) -> dict[str, Any]:
        """Return the keywords that load some data in this way. `requested` are the user's others."""
        keywords = dict(self.keywords)
        labels = [label.name for label in self.roles.labels]
        is_unlabelled = not data.labels and data.by_name.keys().isdisjoint(labels)
        if is_unlabelled:
            keywords["label"] = False
        if self.fold is not None and data.has_folds:
            keywords["fold"] = self.fold
        for name, value in requested.items():
            self._check_agrees(name, value)
            if value is not None:
                keywords[name] = value
        if keywords.get("label") is False or self.options.sample_weight not in data.by_name:
            keywords["sample_weight"] = requested.get("sample_weight")
        keywords["allow"] = (*self.options.allow, *parse_read_option("allow", requested.get("allow")))
        return keywords

    def _check_agrees(self, name: str, value: Any) -> None:
        """Refuse an option that would shape the inputs or labels in another way than here."""
        parsed = parse_read_option(name, value)
        may_differ = value is None or name == "sample_weight" or (name == "label" and value is False)
        if may_differ or not DECLARED[name].preprocesses:
            return
        if repr(parsed) != repr(getattr(self.options, name)):  # A fill value may be NaN, or an array.
            raise UsageError(
                f"{name}={value!r} cannot be used with this preprocessor, which has "
                f"{name}={getattr(self.options, name)!r}.",
                "Leave it out: the preprocessor has all the options that shape the inputs and labels.",
            )

    def pipeline_for(
        self, data: DataProfile, statistics: SplitStatistics, options: ReadOptions, read_sample: SampleReader
    ) -> Pipeline:
        """Return the pipeline for some rows of other data, which have these statistics."""
        self.check_can_make_added_inputs(options)
        features = dict(data.by_name)
        for feature in self.profile.features:
            if feature.name in features:
                features[feature.name] = self._adapted(feature, data, statistics)
        profile = replace(
            data,
            features=tuple(features.values()),
            labels=self.profile.labels,
            ids=self.profile.ids,
            training=self.profile.training,
            held_out_fold=None,
            is_like_another=True,
            inherited_nan=self.profile.inherited_nan,
            splits={name: _with_nan_of(statistics, split) for name, split in data.splits.items()},
        )
        pipeline = Pipeline(profile, statistics, options, read_sample, self.fixed_inputs)
        self.check_gives_same_inputs(pipeline, data.name)
        return pipeline

    def _adapted(self, trained: Feature, data: DataProfile, statistics: SplitStatistics) -> Feature:
        """Return a feature as it was trained on, with the dtype and the gaps that it has in other data."""
        feature = data.feature(trained.name)
        is_label = trained in self.roles.labels
        is_scaled = self.scales(trained) and is_amount(feature) and not is_label
        is_integer_label = is_label and "int" in trained.dtype and "int" in feature.dtype
        if (is_scaled or is_integer_label) and not feature.time:
            trained = replace(trained, dtype=feature.dtype)
        difference = difference_between(trained, replace(feature, boxes_of=trained.boxes_of), "training", "these rows")
        if difference:
            raise UsageError(
                f"The preprocessor does not fit {data.name}: {quoted(trained.name)} {difference}.",
                f"Give it the type and shape that it had in training. For a dataset, {option('like')} does that.",
            )
        return replace(trained, gaps=trained.gaps or bool(statistics.of(feature).missing))

    def check_gives_same_inputs(self, pipeline: Pipeline, rows_name: str) -> None:
        """Refuse a pipeline whose x would not fit the model: one with a mask more, or with images of another size."""
        trained = self.trained_types
        types = _types_of(pipeline.inputs)
        if len(types) > len(trained):
            mask = next(key for key in reversed(types) if key not in trained)
            raise UsageError(
                f"Missing values in {rows_name} need the mask {quoted(mask)}, which the model was trained without.",
                "Give them a value. Only a feature that had missing values in training has a mask.",
            )
        hint = _TRANSFORM_HINT if self.input_types else ""
        for (key, (dtype, shape)), (trained_dtype, trained_shape) in zip(types.items(), trained.values(), strict=False):
            fits = len(shape) == len(trained_shape) and all(map(_size_fits, shape, trained_shape))
            if not fits:
                problem = f"would have the shape {shape} for {rows_name}, and the model's is {trained_shape}"
                raise UsageError(f"{quoted(key)} {problem}.", hint)
            if self.input_types and dtype != trained_dtype:
                raise UsageError(
                    f"{quoted(key)} would be {dtype} for {rows_name}, and the model's is {trained_dtype}.", hint
                )


def _size_fits(size: int | None, trained_size: int | None) -> bool:
    return trained_size in (None, size)


def _types_of(inputs: Any) -> InputTypes:
    if isinstance(inputs, tuple):
        inputs = {f"x[{position}]": tensor for position, tensor in enumerate(inputs)}
    elif not isinstance(inputs, dict):
        inputs = {"x": inputs}
    return {key: (tensor.dtype, tensor.shape) for key, tensor in inputs.items()}


def _with_nan_of(rows: SplitStatistics, split: SplitStatistics) -> SplitStatistics:
    """Return a split's statistics with NaN only where some rows have it. NaN elsewhere must not add a mask to x."""
    documents = {}
    for name, document in split.documents.items():
        documents[name] = document | {"nan": rows.documents.get(name, {}).get("nan", 0)}
    return SplitStatistics(split.rows, documents)


def _without_storage(feature: Feature, names: set[str]) -> Feature:
    return replace(feature, stored_as=None, boxes_of=feature.boxes_of if feature.boxes_of in names else None)


def _constants_in_use(pipeline: Pipeline) -> dict[str, dict[str, Any]]:
    """Return the constants of the features in a batch. The values of text that is not encoded are not among them."""
    profile = pipeline.profile
    encodes_inputs = pipeline.options.encode in (True, "ids")
    label_names = {label.name for label in pipeline.roles.labels}
    by_name = {}
    for feature in pipeline.roles.features:
        constants = dict(profile.training.get(feature.name, {}))
        of_each_fold = constants.pop("folds", None)
        if of_each_fold and profile.held_out_fold is not None:
            constants |= of_each_fold[profile.held_out_fold]
        if not encodes_inputs and feature.name not in label_names:
            constants.pop("vocabulary", None)
        if profile.training:
            by_name[feature.name] = constants
    return by_name


def _named_inputs(pipeline: Pipeline) -> dict[str, Any]:
    """Return the keywords that name a pipeline's inputs, so that they do not depend on which labels are loaded."""
    if pipeline.options.features is not None:
        return {}
    names = tuple(feature.name for feature in pipeline.roles.inputs)
    if len(names) == 1:
        return {"features": names[0]}
    if pipeline.options.encodes_inputs:
        return {"features": names}
    return {"features": names, "as_dict": True}
