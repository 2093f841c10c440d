"""`Preprocessor`: what turned a dataset's rows into a model's inputs, kept for the rows that come after training."""

import os
from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from .._data.opening import recognise
from .._errors import UsageError
from .._format.names import MANIFEST
from .._format.profile.classes import class_names
from .._options.allow import Check
from .._options.keywords import Data, Path, with_options
from .._options.load import ReadOptions, parse_read_option
from .._preprocess.pipeline import Pipeline
from .._storage import Location, locate
from .._store.row_store import RowStore
from .._store.scan import first_rows
from .._wording import listed
from .fitted import Fitted
from .predictions import decode_predictions
from .saved_file import read_fitted, write_fitted

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from .._options.typed_dicts import ReadKeywords
    from .inputs import InputMaker


@with_options(ReadOptions)
class Preprocessor:
    """The schema, the statistics and the options that make a model's inputs. It needs no dataset once it is made.

    A loader's `preprocessor` is one. Call it on new rows, save it beside the model, or pass it to another loader.

    Args:
        dataset: The data that is trained on, in any form that `load` takes.
        **options:

    Example:
        train = npy2tfrec.load("data", encode=True, shuffle=True)
        train.preprocessor.save("preprocessor.json")

        preprocessor = npy2tfrec.Preprocessor.load("preprocessor.json")
        x = preprocessor({"Age": 22, "Sex": "male", "Booked": "2024-03-09"})
        preprocessor.decode_predictions(model.predict(x))
    """

    #: Either this or `_fitted` is set at the start. Most loaders are never asked for their preprocessor.
    _pipeline: Pipeline

    def __init__(self, dataset: Data, **options: "Unpack[ReadKeywords]") -> None:
        if isinstance(dataset, str | os.PathLike) and _is_saved_file(locate(dataset)):
            raise UsageError(f"{locate(dataset)} is no dataset.", "Open a saved preprocessor with Preprocessor.load.")
        store, read_options = open_with_options(dataset, None, options, is_training_data=True)
        self._fitted = Fitted.of(pipeline_of(store, read_options))

    @classmethod
    def _of(cls, origin: Pipeline | Fitted) -> "Preprocessor":
        preprocessor = cls.__new__(cls)
        if isinstance(origin, Fitted):
            preprocessor._fitted = origin
        else:
            preprocessor._pipeline = origin
        return preprocessor

    @cached_property
    def _fitted(self) -> Fitted:
        return Fitted.of(self._pipeline)

    @cached_property
    def _input_maker(self) -> "InputMaker":
        from .inputs import InputMaker  # It imports much of what converting needs.

        return InputMaker(self._fitted)

    def __reduce__(self) -> tuple[Any, ...]:
        return Preprocessor._of, (self._fitted,)

    def __repr__(self) -> str:
        roles = self._fitted.roles
        summary = f"inputs {listed((feature.name for feature in roles.inputs), 5)}"
        if roles.labels:
            summary += f"; labels {listed((label.name for label in roles.labels), 5)}"
        return f"<Preprocessor: {summary}>"

    def __call__(self, rows: Any, transform: Any = None) -> Any:
        """Return the x that a loader would give for some rows, as one batch of NumPy arrays.

        Text is read as the training CSV was, an image is a path or bytes, and None is a missing value. Keys that are
        no inputs are ignored. With `window`, the rows are the recent history, and x has the latest window of each
        series, in the order in which the series first appear. With `future` too, the rows run on to the last step of
        `horizon`.

        Args:
            rows: A dict of one row's values, a list of such dicts, a DataFrame or an Arrow table. If the inputs are
                arrays, they may be given as they were in training.
            transform: What to do to each row first, as in `load`. The transforms of training are not kept.

        Raises:
            UsageError: An input is absent, or a value is missing and no option fills it.
            SourceError: A value does not fit its feature.
        """
        return self._input_maker.inputs_for(rows, parse_read_option("transform", transform))

    def decode_predictions(self, predictions: Any, axis: int | None = None) -> Any:
        """Return a model's output in the label's own terms, as a NumPy array. Several labels are nested as y was.

        Scores for each class, and one probability for the second of two named classes, become the classes. Their
        names are str. Other numbers come in their own units, which undoes `normalize_label=True`.

        Args:
            predictions: The model's output for a batch.
            axis: The axis of the scores, 1 or -1. Default: the last, or for a mask the one that the shapes tell.

        Raises:
            UsageError: There is no label, or the predictions do not have its shape.
        """
        return decode_predictions(self._fitted, predictions, axis)

    def class_names(self, label: str | None = None) -> list[Any]:
        """Return what each class id stands for, as `Manifest.class_names` does."""
        profile = self._fitted.profile
        names = [feature.name for feature in self._fitted.roles.labels]
        return class_names(profile, profile.label(names[0] if label is None and len(names) == 1 else label))

    def save(self, path: Path) -> None:
        """Write a JSON file, on a disk or in a bucket. It has no code in it, and later releases open it."""
        write_fitted(self._fitted, locate(path))

    @classmethod
    def load(cls, path: Path) -> "Preprocessor":
        """Open a file that `save` wrote.

        Raises:
            DatasetError: The file is missing or damaged, or was written by a newer version.
        """
        return cls._of(read_fitted(locate(path)))


def _is_saved_file(file: Location) -> bool:
    entry = file.entry()
    return entry is not None and not entry.is_folder and file.name.endswith(".json") and file.name != MANIFEST


def open_with_options(
    data: Data, split: str | None, keywords: Mapping[str, Any], *, is_training_data: bool = False
) -> tuple[RowStore, ReadOptions]:
    """Return the rows that the arguments of `load` name, and its options with those of its data and `preprocessor=`."""
    _check_split_is_a_name(split, keywords)
    preprocessor = keywords.get("preprocessor")
    if preprocessor is None:
        ReadOptions.parse(**keywords)  # A wrong option is reported before any file is opened.
    elif not isinstance(preprocessor, Preprocessor):
        raise UsageError(
            f"preprocessor= takes a Preprocessor, not a {type(preprocessor).__name__}.",
            "Pass a loader's .preprocessor, or npy2tfrec.Preprocessor.load(path).",
        )
    openable = recognise(data) if preprocessor is None else recognise(data, *preprocessor._fitted.stored_names)
    implied = openable._implied_options
    if preprocessor is None:
        keywords = _with_implied(keywords, implied)
    else:
        weights = {name: value for name, value in implied.items() if name == "sample_weight"}
        keywords = preprocessor._fitted.keywords_for(openable._profile(ReadOptions()), _with_implied(keywords, weights))
    options = ReadOptions.parse(**keywords)
    if implied and preprocessor is None and not is_training_data:
        _check_bare_arrays_are_trained_on(options)
    return openable._open(split, options), options


def _check_bare_arrays_are_trained_on(options: ReadOptions) -> None:
    """Refuse to scale or encode arrays by their own values, unless shuffling or balancing shows that they are train.

    Arrays that are given as Keras takes them have no splits, so nothing else tells them from validation rows.
    """
    uses_statistics = options.uses_scaling or options.encode
    if uses_statistics and not (options.shuffle or options.balance or Check.OWN_STATISTICS in options.allow):
        raise UsageError(
            "These arrays would be scaled or encoded by their own statistics, which is right only for training rows.",
            "To validate or predict, pass preprocessor=train.preprocessor instead, where train is the training loader. "
            f"For the training rows, pass shuffle=True, or {Check.OWN_STATISTICS.override} to keep their order.",
        )


def _check_split_is_a_name(split: object, keywords: Mapping[str, Any]) -> None:
    """Refuse the ways in which Keras takes labels and validation rows."""
    if isinstance(split, Mapping | float) or "validation_split" in keywords:
        raise UsageError(
            "A loader reads a split by its name, and cannot make one.",
            'Give split={"train": 0.8, "val": 0.2} to npy2tfrec.from_arrays or npy2tfrec.convert, and load "val".',
        )
    if hasattr(split, "shape") and not isinstance(split, str):
        raise UsageError(
            "The second argument is the name of a split, and not an array.",
            "Give inputs and labels together, as in load((x, y)).",
        )


def _with_implied(keywords: Mapping[str, Any], implied: Mapping[str, Any]) -> dict[str, Any]:
    """Return the user's keywords with those that the form of some arrays implies, where the two do not conflict."""
    implied = dict(implied)
    if keywords.get("features") is not None or keywords.get("encode") not in (None, False, "labels"):
        implied.pop("as_dict", None)
    if keywords.get("label") is False:
        implied.pop("sample_weight", None)
    return dict(keywords) | {name: value for name, value in implied.items() if keywords.get(name) is None}


def pipeline_of(store: RowStore, options: ReadOptions) -> Pipeline:
    """Return the pipeline for a store's rows: that of `preprocessor=`, or else one from the store's own statistics."""
    read_sample = partial(first_rows, store)
    if options.preprocessor is not None:
        return options.preprocessor._fitted.pipeline_for(store.profile, store.statistics, options, read_sample)
    pipeline = Pipeline(store.profile, store.statistics, options, read_sample)
    pipeline.check_options_are_used()
    return pipeline
