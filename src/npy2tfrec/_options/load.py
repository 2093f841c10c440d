"""The options that `load` and `batches` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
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


_SWITCHES = ("drop_remainder", "shuffle", "as_dict", "normalize", "one_hot", "pad")
_CHECKS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(_SWITCHES, switch),
    **dict.fromkeys(("batch_size", "window", "stride", "world_size"), whole_number(1)),
    **dict.fromkeys(("seed", "horizon", "rank", "epoch", "start_batch"), whole_number(0)),
    "encode": _encoding,
    "missing": _missing,
    "memory_mb": positive_number,
}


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
    encode: bool | Literal["labels"] = False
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
            if value is None and name in (*_SWITCHES, "encode"):
                given[name] = False
            elif name in _CHECKS and not (value is None and defaults[name] is None):
                given[name] = checked(name, value, _CHECKS[name])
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
