"""A position as JSON values, with all that the order depends on, so that a wrong resume is refused."""

from collections.abc import Mapping
from typing import Any

from .._errors import UsageError
from .._permutation import derive_key
from .epochs import Epochs, Position

_START_AGAIN = "start its epoch again with set_epoch()"


def _order(epochs: Epochs) -> dict[str, Any]:
    options, view = epochs.options, epochs.view
    shares = sorted(map(repr, options.balance.items())) if isinstance(options.balance, Mapping) else options.balance
    windows = epochs.sampler.windows
    order: dict[str, Any] = {
        "data": f"{derive_key(view.slices, [shard.crc32c for shard in view.files.shards]):016x}",
        "shuffle": options.shuffle,
        "balance": shares and f"{derive_key(shares, epochs.layout.classes):016x}",
        "bucket_by": options.bucket_by,
        "window": options.window and f"{windows.span} rows, every {windows.stride}",
    }
    if options.window:
        order["windows"] = windows.items
    if not _counts_items(epochs):
        order |= _step_shape(epochs)
    if options.bucket_by is not None or (options.shuffle is True and not options.balance):
        order["memory_mb"] = options.memory_mb
    if epochs.sampler.table is not view.table:
        order["pieces"] = epochs.sampler.table.blocks
    if options.bucket_by is not None:
        order["drop_remainder"] = options.drop_remainder
    return order


def _step_shape(epochs: Epochs) -> dict[str, int]:
    return {"batch_size": epochs.options.batch_size, "world_size": epochs.options.world_size}


def _counts_items(epochs: Epochs) -> bool:
    """Whether all ranks together have taken the first so many items, whatever their number and batches."""
    return epochs.options.shuffle == "rows" and epochs.options.bucket_by is None


def state_of(epochs: Epochs, position: Position) -> dict[str, Any]:
    state = {"epoch": position.epoch, "batches": position.batch, "seed": position.seed, "order": _order(epochs)}
    if _counts_items(epochs):
        # The batches resume each rank exactly. The rows serve where the steps have another shape.
        state["offset"] = position.offset
        state["steps"] = _step_shape(epochs) | {"drop_remainder": epochs.options.drop_remainder}
        state["rows"] = position.offset + epochs.shares(position.offset).items_taken(position.batch)
    return state


def position_of(epochs: Epochs, state: Mapping[str, Any]) -> Position:
    """Return the position that `state_of` saved, once it is known to be one in these epochs."""
    options = epochs.options
    if not isinstance(state, Mapping) or not isinstance(state.get("order"), Mapping):
        raise _not_a_state()
    if options.start_batch:
        raise UsageError("load_state_dict() cannot be used with start_batch.", "Choose one.")
    _check_order(epochs, state)
    seed = _count(state, "seed") if options.shuffle else None
    epoch = _count(state, "epoch")
    if not _counts_items(epochs):
        return Position(seed, epoch, _count(state, "batches"))
    has_same_steps = state.get("steps") == _step_shape(epochs) | {"drop_remainder": options.drop_remainder}
    offset = min(_count(state, "offset" if has_same_steps else "rows"), epochs.sampler.windows.items)
    epochs.shares(offset).check_steps_are_equal()
    return Position(seed, epoch, _count(state, "batches") if has_same_steps else 0, offset)


def _not_a_state() -> UsageError:
    return UsageError("This is not what state_dict() returned.")


def _count(state: Mapping[str, Any], key: str) -> int:
    number = state.get(key)
    if type(number) is not int or number < 0:
        raise _not_a_state()
    return number


def _check_order(epochs: Epochs, state: Mapping[str, Any]) -> None:
    ours = _order(epochs)
    if epochs.options.seed is not None and epochs.options.shuffle:
        ours["seed"] = epochs.options.seed
    saved = {**state["order"], "seed": state.get("seed")}
    saved.setdefault("windows", ours.get("windows"))  # States of 1.1.0 do not count their windows.
    for name, value in ours.items():
        if saved.get(name) != value:
            raise _another_order(name, saved.get(name), value)


def _another_order(name: str, saved: Any, ours: Any) -> UsageError:
    if name == "windows":
        return UsageError(
            f"The state was saved with {saved!r} windows, and these batches have {ours:,}.",
            f"Resume with the same max_gap, features and missing, or {_START_AGAIN}.",
        )
    if name == "pieces":
        return UsageError(
            "The state was saved with an order that gave a rare class in bursts.",
            "Start its epoch again with set_epoch().",
        )
    hint = f"Resume with the same, or {_START_AGAIN}."
    if name == "data":
        return UsageError("The state was saved with another dataset or split.", hint)
    if name in ("balance", "window"):
        return UsageError(f"The state was saved with another {name}.", hint)
    if name in ("batch_size", "world_size"):
        hint += ' With shuffle="rows", and no bucket_by, it may change.'
    return UsageError(f"The state was saved with {name}={saved!r}, and these batches have {ours!r}.", hint)
