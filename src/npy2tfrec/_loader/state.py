"""A position as JSON values, with all that the order depends on, so that a wrong resume is refused.

A *state* is what `state_dict()` returns. Its *steps* are the options that cut the order into each rank's batches.
"""

from collections.abc import Mapping
from typing import Any

from .._errors import UsageError
from .._permutation import derive_key
from .loader import Loader, Position

_START_AGAIN = "start its epoch again with set_epoch()"


def state_of(loader: Loader, position: Position) -> dict[str, Any]:
    """Return a position as `state_dict` gives it."""
    state = {
        "epoch": position.epoch,
        "batches": position.batch,
        "seed": position.seed,
        "order": _describe_order(loader),
    }
    if _can_change_steps(loader):
        # With the same steps, "batches" and "offset" resume each rank exactly. With other steps, "rows" is used.
        items_taken = loader.shares(position.offset).items_taken(position.batch)
        state["offset"] = position.offset
        state["steps"] = _describe_steps(loader)
        state["rows"] = position.offset + items_taken
    return state


def position_of(loader: Loader, state: Mapping[str, Any]) -> Position:
    """Return the position that `state_of` saved, once it is known to be one of this loader."""
    options = loader.options
    if not isinstance(state, Mapping) or not isinstance(state.get("order"), Mapping):
        raise _not_a_state()
    if options.start_batch:
        raise UsageError("load_state_dict() cannot be used with start_batch.", "Choose one.")
    _check_order(loader, state)
    seed = _read_count(state, "seed") if options.shuffle else None
    epoch = _read_count(state, "epoch")
    if not _can_change_steps(loader):
        return Position(seed, epoch, _read_count(state, "batches"))
    if state.get("steps") == _describe_steps(loader):
        offset = _read_offset(loader, state, "offset")
        return Position(seed, epoch, _read_count(state, "batches"), offset)
    # Batches of another shape are counted from the first row that no rank had taken.
    return Position(seed, epoch, batch=0, offset=_read_offset(loader, state, "rows"))


def _can_change_steps(loader: Loader) -> bool:
    """Whether a state can be resumed with another `batch_size` or `world_size`.

    It can if the order depends on neither option, and the ranks together always have taken a prefix of that order.
    """
    return loader.options.shuffle == "rows" and loader.options.bucket_by is None


def _describe_steps(loader: Loader) -> dict[str, Any]:
    """Return the options by which an order is dealt into the ranks' batches."""
    options = loader.options
    return {
        "batch_size": options.batch_size,
        "world_size": options.world_size,
        "drop_remainder": options.drop_remainder,
    }


def _describe_order(loader: Loader) -> dict[str, Any]:
    """Return all that the order of the batches depends on, apart from the seed.

    States that earlier releases saved are compared with this, so its keys and values must not change.
    """
    options = loader.options
    items = loader.sampler.items
    order: dict[str, Any] = {
        "data": f"{loader.store.fingerprint():016x}",
        "shuffle": options.shuffle,
        "balance": _balance_digest(loader),
        "bucket_by": options.bucket_by,
        "window": None,
    }
    if options.window:
        order["window"] = f"{items.span} rows, every {items.stride}"
        order["windows"] = items.count
    if not _can_change_steps(loader):
        order["batch_size"] = options.batch_size
        order["world_size"] = options.world_size
    shuffles_blocks = options.shuffle is True and not loader.sampler.balanced_order
    if options.bucket_by is not None or shuffles_blocks:
        order["memory_mb"] = options.memory_mb
    if loader.spreads_rare_classes:
        # Blocks were cut into this many pieces, to spread a rare class through the epoch.
        order["pieces"] = loader.sampler.blocks.count
    if options.bucket_by is not None:
        order["drop_remainder"] = options.drop_remainder
    return order


def _balance_digest(loader: Loader) -> str | bool:
    """Return a digest of the balanced label and its shares, or False if classes are not balanced."""
    label = loader.balanced_label
    if label is None:
        return False
    shares: Any = loader.options.balance
    if isinstance(shares, Mapping):
        shares = sorted(map(repr, shares.items()))
    # Saved states hold the digest of this very text, so it must not change.
    key = derive_key(shares, f"Pick(name={label.name!r}, offsets={label.offsets!r})")
    return f"{key:016x}"


def _not_a_state() -> UsageError:
    return UsageError("This is not what state_dict() returned.")


def _read_count(state: Mapping[str, Any], key: str) -> int:
    """Return one of the state's whole numbers. It comes from a file, so it is checked."""
    number = state.get(key)
    if type(number) is not int or number < 0:
        raise _not_a_state()
    return number


def _read_offset(loader: Loader, state: Mapping[str, Any], key: str) -> int:
    """Return how many items were taken before, and check that the ranks can share the rest."""
    offset = min(_read_count(state, key), loader.sampler.length)
    loader.shares(offset).check_steps_are_equal()
    return offset


def _check_order(loader: Loader, state: Mapping[str, Any]) -> None:
    """Refuse a state that was saved with another order than the loader's."""
    current = _describe_order(loader)
    if loader.options.seed is not None and loader.options.shuffle:
        current["seed"] = loader.options.seed
    saved = {**state["order"], "seed": state.get("seed")}
    saved.setdefault("windows", current.get("windows"))  # States of 1.1.0 do not count their windows.
    for name, value in current.items():
        if saved.get(name) != value:
            raise _another_order(name, saved.get(name), value)


def _another_order(name: str, saved: Any, current: Any) -> UsageError:
    """Return the error for one key of `_describe_order` that differs."""
    if name == "windows":
        return UsageError(
            f"The state was saved with {saved!r} windows, and these batches have {current:,}.",
            f"Resume with the same max_gap, features and missing, or {_START_AGAIN}.",
        )
    if name == "pieces":
        return UsageError(
            "The state was saved with an order that gave a rare class in bursts.",
            "Start its epoch again with set_epoch().",
        )
    hint = f"Resume with the same, or {_START_AGAIN}."
    if name == "data":
        return UsageError("The state was saved with another dataset or split, or with another where=.", hint)
    if name in ("balance", "window"):
        return UsageError(f"The state was saved with another {name}.", hint)
    if name in ("batch_size", "world_size"):
        hint += ' With shuffle="rows", and no bucket_by, it may change.'
    return UsageError(f"The state was saved with {name}={saved!r}, and these batches have {current!r}.", hint)
