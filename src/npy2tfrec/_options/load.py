"""The options that `load` and `batches` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from .._errors import UsageError, quoted, suggestion
from .checks import checked, positive_number, switch, whole_number


def _encoding(value: Any) -> bool | str:
    try:
        return value if isinstance(value, str) and value == "labels" else switch(value)
    except ValueError:
        raise ValueError('it must be True, False or "labels"') from None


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
    shuffle: bool = _option(False, switch, "A new order for each epoch, from blocks drawn all over the split.")
    seed: int | None = _option(None, whole_number(0), "Fixes the order.")
    features: str | Sequence[str] | None = _option(
        None, None, "The inputs: a name gives a tensor, and a sequence a tuple. Default: all but labels and ids.")
    label: str | Sequence[str] | Literal[False] | None = _option(
        None, None, "The targets, or False for a bare x. Default: the dataset's.")
    as_dict: bool = _option(False, switch, "x is always a dict.")
    missing: str | Mapping[str, Any] = _option(
        "nan", _missing, 'What gaps become: "nan", "mean", "mask", or a dict of fill values by name.')
    normalize: bool = _option(False, switch, "Standardise numeric inputs to float32 by the train statistics.")
    encode: bool | Literal["labels"] = _option(
        False, _encoding, 'x is one float32 matrix, and text labels are class ids. "labels" gives only the ids.')
    one_hot: bool = _option(True, switch, "Features converted with one_hot= come back so, and not as class ids.")
    pad: bool = _option(False, switch, "Ragged features are dense, padded to the longest in the batch.")
    window: int | None = _option(None, whole_number(1), "x is this many consecutive rows.")
    horizon: int = _option(1, whole_number(0), "y is the label this many rows after a window's last.")
    stride: int = _option(1, whole_number(1), "Rows from the start of one window to the next.")
    rank: int = _option(0, whole_number(0), "This worker's number, from 0.")
    world_size: int = _option(1, whole_number(1), "How many workers share each epoch.")
    epoch: int = _option(0, whole_number(0), "The number of the first epoch.")
    start_batch: int = _option(0, whole_number(0), "Start at this batch, without reading those before it.")
    memory_mb: float = _option(256, positive_number, "Bound on read-ahead and shuffle memory, in MiB.")
    # fmt: on

    @classmethod
    def parse(cls, **given: Any) -> "ReadOptions":
        known = {option.name: option for option in fields(cls)}
        for name, value in given.items():
            if name not in known:
                raise UsageError(f"There is no option {quoted(name)}.", suggestion(name, known))
            default, check = known[name].default, known[name].metadata["check"]
            if value is None and isinstance(default, bool):
                given[name] = False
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
            raise UsageError(
                f"shuffle=True with {'start_batch' if self.start_batch else 'world_size'} needs a seed.",
                "Pass the same seed= in every worker and every run, so that all agree on the order.",
            )
        if self.window is None and (self.horizon != 1 or self.stride != 1):
            raise UsageError("horizon and stride describe windows, and there is none.", "Pass window= too.")
        if self.encodes_inputs and (self.as_dict or self.missing == "mask"):
            rival = "as_dict=True" if self.as_dict else 'missing="mask"'
            raise UsageError(f"encode=True makes one matrix, so it cannot be used with {rival}.")

    @property
    def encodes_inputs(self) -> bool:
        return self.encode is True

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * 2**20)
