"""The options that `load` and `batches` share."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from .._errors import UsageError, quoted, suggestion

_LEAST = {
    "batch_size": 1,
    "seed": 0,
    "window": 1,
    "horizon": 0,
    "stride": 1,
    "rank": 0,
    "world_size": 1,
    "epoch": 0,
    "start_batch": 0,
}
_POLICIES = ("nan", "mean", "mask")


@dataclass(frozen=True)
class ReadOptions:
    batch_size: int = 32
    drop_remainder: bool = False
    shuffle: bool = False
    seed: int | None = None
    features: str | Sequence[str] | None = None
    label: str | Sequence[str] | Literal[False] | None = None
    as_dict: bool = False
    missing: str | Mapping[str, Any] = "nan"
    normalize: bool = False
    encode: bool = False
    one_hot: bool = True
    pad: bool = False
    window: int | None = None
    horizon: int = 1
    stride: int = 1
    rank: int = 0
    world_size: int = 1
    epoch: int = 0
    start_batch: int = 0
    memory_mb: float = 256

    @classmethod
    def parse(cls, **given: Any) -> "ReadOptions":
        defaults = {option.name: option.default for option in fields(cls)}
        for name, value in given.items():
            if name not in defaults:
                raise UsageError(f"There is no option {quoted(name)}.", suggestion(name, defaults))
            if name in _LEAST and not (value is None and defaults[name] is None):
                if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < _LEAST[name]:
                    raise UsageError(f"{name} must be a whole number, {_LEAST[name]} or more, not {value!r}.")
                given[name] = int(value)
        options = cls(**given)
        options._check()
        return options

    def _check(self) -> None:
        if not isinstance(self.memory_mb, numbers.Real) or not 0 < self.memory_mb < math.inf:
            raise UsageError(f"memory_mb must be a number above 0, not {self.memory_mb!r}.")
        if not isinstance(self.missing, Mapping) and self.missing not in _POLICIES:
            raise UsageError(
                f"missing cannot be {self.missing!r}.", 'Use "nan", "mean", "mask" or a dict of fill values.'
            )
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
        if self.encode and (self.as_dict or self.missing == "mask"):
            rival = "as_dict=True" if self.as_dict else 'missing="mask"'
            raise UsageError(f"encode=True makes one matrix, so it cannot be used with {rival}.")

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * 2**20)
