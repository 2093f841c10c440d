"""The options that `load` and `batches` share. `declaration.py` says how to add one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, Literal

from .._errors import UsageError
from .._wording import quoted, suggestion
from .allow import Check, parse_allow
from .checks import checked, parse_condition_text, positive_number, switch, unchecked, whole_number
from .declaration import declarations, declare
from .load_values import (
    parse_balance,
    parse_channels,
    parse_feature_name,
    parse_feature_names,
    parse_folder,
    parse_horizon,
    parse_image_size,
    parse_max_gap,
    parse_missing,
    parse_pad,
    parse_pad_value,
    parse_role,
    parse_transforms,
    switch_or,
)

_declare_preprocessing = partial(declare, preprocesses=True)


@dataclass(frozen=True)
class ReadOptions:
    """The checked options for reading a dataset in batches. `parse` makes them from what a user passed."""

    # Batches and their order
    batch_size: int = declare("Rows in a batch, for each worker.", default=32, parse=whole_number(1))
    drop_remainder: bool = declare("Leave out a short last batch.", default=False, parse=switch)
    shuffle: bool | Literal["rows"] = declare(
        'Give a new order in each epoch. With "rows", it is a uniform permutation of single rows.',
        default=False,
        parse=switch_or("rows"),
    )
    seed: int | None = declare("Fixes the order, and what transforms draw.", default=None, parse=whole_number(0))
    balance: bool | Mapping[Any, float] = declare(
        "Draw the label's classes equally, or in the shares of a dict.", default=False, parse=parse_balance
    )
    bucket_by: str | None = declare(
        "Rows in which this feature has a similar length share a batch.", default=None, parse=parse_feature_name
    )
    fold: int | None = declare(
        'With folds: this one is "val", and the others are "train".', default=None, parse=whole_number(0)
    )
    where: str | None = declare(
        "Only the rows that match, as in \"age >= 18 and city != 'Oslo'\".", default=None, parse=parse_condition_text
    )

    # What a batch holds
    preprocessor: Any = declare(
        "Make the inputs and labels as this one does, such as the train loader's.", default=None, parse=unchecked
    )
    features: str | Sequence[str] | None = _declare_preprocessing(
        "The inputs: a name gives a tensor, and a sequence a tuple. Default: all but labels and ids.",
        default=None,
        parse=partial(parse_role, "features"),
    )
    label: str | Sequence[str] | Literal[False] | None = _declare_preprocessing(
        "The targets, or False for a bare x. Default: the dataset's.", default=None, parse=partial(parse_role, "label")
    )
    sample_weight: str | None = _declare_preprocessing(
        "Batches are (x, y, weight), and this feature is the weight.", default=None, parse=parse_feature_name
    )
    as_dict: bool = _declare_preprocessing("x is always a dict.", default=False, parse=switch)

    # Filling, scaling and encoding
    missing: str | Mapping[str, Any] | None = _declare_preprocessing(
        'What missing numbers become: "mean", "mask", "nan", or a dict of fill values by name. '
        "Without it they are refused.",
        default=None,
        parse=parse_missing,
        accepts="Literal['nan', 'mean', 'mask'] | Mapping[str, Any] | None",
    )
    normalize: bool = _declare_preprocessing(
        "Standardise numeric inputs to float32 by the train statistics.", default=False, parse=switch
    )
    normalize_label: bool = _declare_preprocessing(
        "Standardise numeric labels too. Manifest.unscale undoes it.", default=False, parse=switch
    )
    encode: bool | Literal["labels", "ids"] = _declare_preprocessing(
        'Text labels are class ids, and x is one float32 matrix. With "ids" x is a dict of standardised numbers and '
        'int32 ids for embeddings; with "labels" it is untouched.',
        default=False,
        parse=switch_or("labels", "ids"),
    )
    one_hot: bool = _declare_preprocessing(
        "Features converted with one_hot= come back one-hot, and not as class ids.", default=True, parse=switch
    )

    # Padding
    pad: bool | int = _declare_preprocessing(
        "Ragged features are dense: as long as the batch's longest, or this long.", default=False, parse=parse_pad
    )
    truncate: bool = _declare_preprocessing(
        "Cut a row that is longer than pad, instead of failing.", default=False, parse=switch
    )
    pad_value: float | Mapping[str, Any] | None = _declare_preprocessing(
        "What to pad with: a number, or a dict by feature. Default: 0, but a class label needs one.",
        default=None,
        parse=parse_pad_value,
    )
    mask: bool = _declare_preprocessing(
        "Add to x a bool NAME_mask for each padded input, false where it is padding.", default=False, parse=switch
    )

    # Transforms, images and audio
    transform: tuple[Any, ...] = declare(
        "Crops, flips and the like from npy2tfrec.transforms, or functions of a row and a random generator.",
        default=(),
        parse=parse_transforms,
        accepts="Any",
    )
    image_size: tuple[int, int] | None = _declare_preprocessing(
        "Resize images and masks to (height, width). Boxes follow.",
        default=None,
        parse=parse_image_size,
        accepts="Sequence[int] | None",
    )
    channels: int = _declare_preprocessing(
        "Images are grey (1), RGB (3) or RGBA (4). With 1, sounds are mixed down.",
        default=3,
        parse=parse_channels,
        accepts="Literal[1, 3, 4]",
    )
    sample_rate: int | None = _declare_preprocessing(
        "Resample sounds to so many samples a second.", default=None, parse=whole_number(1)
    )
    decode: bool = _declare_preprocessing(
        "Images and sounds are arrays, and not their files' bytes.", default=True, parse=switch
    )

    # Windows of a time series
    window: int | None = _declare_preprocessing("x is this many consecutive rows.", default=None, parse=whole_number(1))
    horizon: int | tuple[int, ...] = _declare_preprocessing(
        "y is the label this many rows after a window's last. A sequence gives y an axis of steps.",
        default=1,
        parse=parse_horizon,
        accepts="int | Iterable[int]",
    )
    sampling_rate: int = _declare_preprocessing("A window takes every n-th row.", default=1, parse=whole_number(1))
    future: tuple[str, ...] = _declare_preprocessing(
        "Inputs that are known in advance. x is a dict, with NAME_future for each at the steps of horizon.",
        default=(),
        parse=parse_feature_names,
        accepts="str | Sequence[str] | None",
    )
    stride: int = declare("Rows from the start of one window to the next.", default=1, parse=whole_number(1))
    max_gap: timedelta | float | None = declare(
        "No window spans a longer step in time. Default: 10 times the median step.", default=None, parse=parse_max_gap
    )

    # Workers, and where to start
    rank: int = declare("This worker's number, from 0.", default=0, parse=whole_number(0))
    world_size: int = declare("How many workers share each epoch.", default=1, parse=whole_number(1))
    epoch: int = declare("The number of the first epoch.", default=0, parse=whole_number(0))
    start_batch: int = declare(
        "Start at this batch, without reading those before it.", default=0, parse=whole_number(0)
    )

    # Resources and checks
    memory_mb: float = declare("Bound on read-ahead and shuffle memory, in MiB.", default=256, parse=positive_number)
    cache_dir: str | None = declare(
        "Keep copies of the shards in this local folder.",
        default=None,
        parse=parse_folder,
        accepts="str | os.PathLike[str] | None",
    )
    cache_mb: float | None = declare("The most that folder may hold, in MiB.", default=None, parse=positive_number)
    allow: tuple[str, ...] = declare(
        "Turn off the checks of these names, which errors show.",
        default=(),
        parse=parse_allow,
        accepts="str | Sequence[str] | None",
    )

    @classmethod
    def parse(cls, **keywords: Any) -> ReadOptions:
        """Return the options that a user's keywords stand for, or raise UsageError."""
        options = cls(**{name: parse_read_option(name, value) for name, value in keywords.items()})
        options._check()
        return options

    def _check(self) -> None:
        """Refuse options that contradict each other, or that would do nothing."""
        self._check_workers()
        self._check_windows()
        self._check_encoding()
        self._check_padding()
        if not self.decode and (self.image_size or self.channels != 3 or self.sample_rate):
            raise UsageError(
                "decode=False gives the files' bytes, so image_size, channels and sample_rate would do nothing."
            )
        if self.bucket_by is not None and self.window:
            raise UsageError("bucket_by cannot be used with window: all windows have one length.")
        if self.cache_mb and not self.cache_dir:
            raise UsageError("cache_mb limits a cache, and there is none.", "Pass cache_dir= too.")

    def _check_workers(self) -> None:
        if self.rank >= self.world_size:
            raise UsageError(
                f"rank is {self.rank}, but with world_size={self.world_size} the last is {self.world_size - 1}."
            )
        # Workers that share an epoch must agree on its order, and so must a run that continues from a batch.
        needs_fixed_order = self.world_size > 1 or self.start_batch > 0
        if self.shuffle and self.seed is None and needs_fixed_order:
            shuffle = '"rows"' if self.shuffle == "rows" else "True"
            cause = "start_batch" if self.start_batch else "world_size"
            raise UsageError(
                f"shuffle={shuffle} with {cause} needs a seed.",
                "Pass the same seed= in every worker and every run, so that all agree on the order.",
            )

    def _check_windows(self) -> None:
        if self.window is not None:
            return
        if self.horizon != 1 or self.stride != 1:
            raise UsageError("horizon and stride describe windows, and there is none.", "Pass window= too.")
        for name in ("max_gap", "sampling_rate", "future"):
            if getattr(self, name) != getattr(ReadOptions, name):
                raise UsageError(f"{name} describes windows, and there is none.", "Pass window= too.")

    def _check_encoding(self) -> None:
        if self.encodes_inputs and (self.as_dict or self.missing == "mask"):
            conflicting = "as_dict=True" if self.as_dict else 'missing="mask"'
            raise UsageError(f"encode=True makes one matrix, so it cannot be used with {conflicting}.")
        if self.encode == "ids" and self.missing == "mask":
            raise UsageError('encode="ids" fills the missing values, so it cannot be used with missing="mask".')

    def _check_padding(self) -> None:
        if self.truncate and isinstance(self.pad, bool):  # Neither True nor False is a length.
            raise UsageError("truncate=True needs a length to cut to.", "Pass one of 2 or more, as in pad=128.")
        if not self.pad and (self.mask or self.pad_value not in (None, 0)):
            unused = "mask" if self.mask else "pad_value"
            raise UsageError(f"{unused} is for padding, and there is none.", "Pass pad= too.")

    def names_pad_value(self, feature: str) -> bool:
        """Return whether the user has said what to pad this feature with."""
        if isinstance(self.pad_value, Mapping):
            return feature in self.pad_value
        return self.pad_value is not None

    @property
    def cache(self) -> tuple[str, float | None] | None:
        """The cache's folder and its limit in MiB, or None if there is no cache."""
        return (self.cache_dir, self.cache_mb) if self.cache_dir else None

    @property
    def encodes_inputs(self) -> bool:
        """Whether the inputs become one matrix."""
        return self.encode is True

    @property
    def uses_scaling(self) -> bool:
        """Whether the train split's means or deviations shape the batches."""
        return self.normalize or self.normalize_label or self.encode in (True, "ids") or self.missing == "mean"

    @property
    def refuses_not_finite(self) -> bool:
        """Whether NaN and infinity must not reach a model."""
        return self.missing != "nan" and Check.NOT_FINITE not in self.allow

    def preprocessing(self) -> dict[str, Any]:
        """Return the options that shape the inputs and labels, and that differ from their defaults."""
        return {
            name: getattr(self, name)
            for name, declaration in DECLARED.items()
            if declaration.preprocesses and getattr(self, name) != declaration.default
        }

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * 2**20)


DECLARED = declarations(ReadOptions)


def parse_read_option(name: str, value: Any) -> Any:
    """Parse one keyword's value. None turns an option off, and is refused by one that is always in force."""
    if name not in DECLARED:
        raise UsageError(f"There is no option {quoted(name)}.", suggestion(name, DECLARED))
    declaration = DECLARED[name]
    if value is None:
        if isinstance(declaration.default, bool):
            return False
        if declaration.default is None or declaration.is_repeatable:
            return declaration.default
    return checked(name, value, declaration.parse)
