"""The options that `load` and `batches` share."""

import math
import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import timedelta
from typing import Any, Literal

from .._errors import UsageError, quoted, suggestion
from .._storage import locate
from .allow import parse_allow
from .checks import checked, positive_number, switch, whole_number


def _switch_or(*words: str) -> Callable[[Any], bool | str]:
    def check(value: Any) -> bool | str:
        try:
            return value if isinstance(value, str) and value in words else switch(value)
        except ValueError:
            raise ValueError(f"it must be True, False or {' or '.join(map(quoted, words))}") from None

    return check


def _pad(value: Any) -> bool | int:
    """1 is True, as it is for every switch."""
    try:
        return int(value) if isinstance(value, numbers.Integral) and int(value) > 1 else switch(value)
    except ValueError:
        raise ValueError("it must be True, False or a length") from None


def _pad_value(value: Any) -> Any:
    if not isinstance(value, numbers.Number | Mapping):
        raise ValueError("give a number, or a dict of values by feature")
    return dict(value) if isinstance(value, Mapping) else value


def _balance(value: Any) -> bool | dict[Any, float]:
    if not isinstance(value, Mapping):
        try:
            return switch(value)
        except ValueError:
            raise ValueError("give True, False or a dict of shares by class; label= says whose classes") from None
    try:
        shares = {name: float(share) for name, share in value.items()}
    except (TypeError, ValueError):
        shares = {}
    if not all(0 <= share < math.inf for share in shares.values()) or not any(shares.values()):
        raise ValueError("give each class a share of 0 or more, and one above 0")
    return shares


def _horizon(value: Any) -> int | tuple[int, ...]:
    if not isinstance(value, Iterable) or getattr(value, "ndim", 1) == 0:
        return whole_number(0)(value)
    if isinstance(value, str | set | frozenset) or not (steps := tuple(map(whole_number(0), value))):
        raise ValueError("give a number of rows, or a sequence of one or more")
    return steps


def _max_gap(value: Any) -> timedelta | float:
    if getattr(getattr(value, "dtype", None), "kind", None) == "m":
        value = value.astype("timedelta64[us]").item()
    if isinstance(value, timedelta) and value > timedelta(0):
        return value
    if isinstance(value, numbers.Real) and not isinstance(value, bool) and float(value) > 0:
        return float(value)
    raise ValueError("give a timedelta above 0, or a number if the time column holds numbers")


def _image_size(value: Any) -> tuple[int, ...]:
    if not isinstance(value, Iterable) or isinstance(value, str | set) or len(size := tuple(value)) != 2:
        raise ValueError("give (height, width), as in (224, 224)")
    return tuple(map(whole_number(1), size))


def _channels(value: Any) -> int:
    if whole_number(1)(value) not in (1, 3, 4):
        raise ValueError("it must be 1, 3 or 4")
    return int(value)


def _name(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("give the name of one feature")
    return value


def _folder(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not os.fspath(value):
        raise ValueError("give the path of a folder")
    return locate(value).absolute().path


def _missing(value: Any) -> Any:
    if not isinstance(value, Mapping) and not (isinstance(value, str) and value in ("nan", "mean", "mask")):
        raise ValueError('give "nan", "mean", "mask" or a dict of fill values')
    return value


def _option(default: Any, check: Callable[[Any], Any] | None, help: str) -> Any:
    return field(default=default, metadata={"check": check, "help": help})


@dataclass(frozen=True)
class ReadOptions:
    # fmt: off
    batch_size: int = _option(32, whole_number(1), "Rows in a batch, for each worker.")
    drop_remainder: bool = _option(False, switch, "Leave out a short last batch.")
    shuffle: bool | Literal["rows"] = _option(
        False, _switch_or("rows"),
        'A new order for each epoch: of blocks and within them, or with "rows" of single rows.')
    seed: int | None = _option(None, whole_number(0), "Fixes the order.")
    balance: bool | Mapping[Any, float] = _option(
        False, _balance, "Draw the label's classes equally, or in the shares of a dict.")
    bucket_by: str | None = _option(None, _name, "Rows in which this feature has a like length share a batch.")
    fold: int | None = _option(None, whole_number(0), 'With folds: this one is "val", and the others are "train".')
    features: str | Sequence[str] | None = _option(
        None, None, "The inputs: a name gives a tensor, and a sequence a tuple. Default: all but labels and ids.")
    label: str | Sequence[str] | Literal[False] | None = _option(
        None, None, "The targets, or False for a bare x. Default: the dataset's.")
    sample_weight: str | None = _option(None, _name, "Batches are (x, y, weight), and this feature is the weight.")
    as_dict: bool = _option(False, switch, "x is always a dict.")
    missing: str | Mapping[str, Any] | None = _option(
        None, _missing, 'What missing numbers become: "mean", "mask", "nan", or a dict of fill values by name. '
        "Without it they are refused.")
    normalize: bool = _option(False, switch, "Standardise numeric inputs to float32 by the train statistics.")
    normalize_label: bool = _option(False, switch, "Standardise numeric labels too. Manifest.unscale undoes it.")
    encode: bool | Literal["labels", "ids"] = _option(
        False, _switch_or("labels", "ids"), 'Text labels are class ids, and x is one float32 matrix. With "ids" x is a '
        'dict of standardised numbers and int32 ids for embeddings; with "labels" it is untouched.')
    one_hot: bool = _option(True, switch, "Features converted with one_hot= come back so, and not as class ids.")
    pad: bool | int = _option(False, _pad, "Ragged features are dense: as long as the batch's longest, or this long.")
    truncate: bool = _option(False, switch, "Cut a row that is longer than pad, instead of failing.")
    pad_value: float | Mapping[str, Any] | None = _option(
        None, _pad_value, "What to pad with: a number, or a dict by feature. Default: 0, but a class label needs one.")
    mask: bool = _option(False, switch, "Add to x a bool NAME_mask for each padded input, false where it is padding.")
    image_size: tuple[int, int] | None = _option(
        None, _image_size, "Resize images and masks to (height, width). Boxes follow.")
    channels: int = _option(3, _channels, "Images are grey (1), RGB (3) or RGBA (4).")
    decode: bool = _option(True, switch, "Images are pixels, and not their files' bytes.")
    window: int | None = _option(None, whole_number(1), "x is this many consecutive rows.")
    horizon: int | tuple[int, ...] = _option(
        1, _horizon, "y is the label this many rows after a window's last. A sequence gives y an axis of steps.")
    stride: int = _option(1, whole_number(1), "Rows from the start of one window to the next.")
    max_gap: timedelta | float | None = _option(
        None, _max_gap, "No window spans a longer step in time. Default: 10 times the median step.")
    rank: int = _option(0, whole_number(0), "This worker's number, from 0.")
    world_size: int = _option(1, whole_number(1), "How many workers share each epoch.")
    epoch: int = _option(0, whole_number(0), "The number of the first epoch.")
    start_batch: int = _option(0, whole_number(0), "Start at this batch, without reading those before it.")
    memory_mb: float = _option(256, positive_number, "Bound on read-ahead and shuffle memory, in MiB.")
    cache_dir: str | None = _option(None, _folder, "Keep copies of the shards in this local folder.")
    cache_mb: float | None = _option(None, positive_number, "The most that folder may hold, in MiB.")
    allow: tuple[str, ...] = _option((), parse_allow, "Turn off the checks of these names, which errors show.")
    # fmt: on

    @classmethod
    def parse(cls, **given: Any) -> "ReadOptions":
        known = {one.name: one for one in fields(cls)}
        for name, value in given.items():
            if name not in known:
                raise UsageError(f"There is no option {quoted(name)}.", suggestion(name, known))
            default, check = known[name].default, known[name].metadata["check"]
            if value is None and isinstance(default, bool):
                given[name] = False
            elif value is None and default == ():
                given[name] = ()
            elif check and not (value is None and default is None):
                given[name] = checked(name, value, check)
        options = cls(**given)
        options._check()
        return options

    def _check(self) -> None:
        if self.rank >= self.world_size:
            raise UsageError(
                f"rank is {self.rank}, but with world_size={self.world_size} the last is {self.world_size - 1}."
            )
        if self.shuffle and self.seed is None and (self.world_size > 1 or self.start_batch):
            shown = quoted(self.shuffle) if self.shuffle == "rows" else True
            raise UsageError(
                f"shuffle={shown} with {'start_batch' if self.start_batch else 'world_size'} needs a seed.",
                "Pass the same seed= in every worker and every run, so that all agree on the order.",
            )
        if self.window is None and (self.horizon != 1 or self.stride != 1):
            raise UsageError("horizon and stride describe windows, and there is none.", "Pass window= too.")
        if self.window is None and self.max_gap is not None:
            raise UsageError("max_gap describes windows, and there is none.", "Pass window= too.")
        if self.encodes_inputs and (self.as_dict or self.missing == "mask"):
            rival = "as_dict=True" if self.as_dict else 'missing="mask"'
            raise UsageError(f"encode=True makes one matrix, so it cannot be used with {rival}.")
        if self.encode == "ids" and self.missing == "mask":
            raise UsageError('encode="ids" fills the gaps, so it cannot be used with missing="mask".')
        if self.truncate and isinstance(self.pad, bool):
            raise UsageError("truncate=True needs a length to cut to.", "Pass one of 2 or more, as in pad=128.")
        if not self.pad and (self.mask or self.pad_value not in (None, 0)):
            raise UsageError(
                f"{'mask' if self.mask else 'pad_value'} is for padding, and there is none.", "Pass pad= too."
            )
        if not self.decode and (self.image_size or self.channels != 3):
            raise UsageError("decode=False gives the files' bytes, so image_size and channels would do nothing.")
        if self.bucket_by is not None and self.window:
            raise UsageError("bucket_by cannot be used with window: all windows have one length.")
        if self.cache_mb and not self.cache_dir:
            raise UsageError("cache_mb limits a cache, and there is none.", "Pass cache_dir= too.")

    def names_pad_value(self, feature: str) -> bool:
        """Whether the user has said what to pad this feature with."""
        return feature in self.pad_value if isinstance(self.pad_value, Mapping) else self.pad_value is not None

    @property
    def cache(self) -> tuple[str, float | None] | None:
        return (self.cache_dir, self.cache_mb) if self.cache_dir else None

    @property
    def encodes_inputs(self) -> bool:
        return self.encode is True

    @property
    def uses_scaling(self) -> bool:
        """Whether the train split's means or deviations shape the batches."""
        return self.normalize or self.normalize_label or self.encode in (True, "ids") or self.missing == "mean"

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * 2**20)
