"""A place in the epochs as JSON values, with all that the order depends on, so that a wrong resume is refused."""

from collections.abc import Mapping
from typing import Any

from .._errors import UsageError
from .._permutation import derive_key
from .epochs import Epochs, Place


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
        order |= {"batch_size": options.batch_size, "world_size": options.world_size}
    if options.bucket_by is not None or (options.shuffle is True and not options.balance):
        order["memory_mb"] = options.memory_mb
    if epochs.sampler.table is not view.table:
        order["pieces"] = epochs.sampler.table.blocks
    return order | ({"drop_remainder": options.drop_remainder} if options.bucket_by is not None else {})


def _counts_items(epochs: Epochs) -> bool:
    """Whether all workers together have taken the first so many items, whatever their number and batches."""
    return epochs.options.shuffle == "rows" and epochs.options.bucket_by is None


def state_of(epochs: Epochs, place: Place) -> dict[str, Any]:
    options, taken = epochs.options, {"batches": place.batch}
    if _counts_items(epochs):
        items = place.offset + place.batch * options.batch_size * options.world_size
        taken = {"rows": min(items, epochs.sampler.windows.items)}
    return {"epoch": place.epoch, **taken, "seed": epochs.seed, "order": _order(epochs)}


def restore(epochs: Epochs, state: Mapping[str, Any]) -> None:
    if not isinstance(state, Mapping) or not isinstance(state.get("order"), Mapping):
        raise UsageError("This is not what state_dict() returned.")
    if epochs.options.start_batch:
        raise UsageError("load_state_dict() cannot be used with start_batch.", "Choose one.")
    ours, saved = _order(epochs), {**state["order"], "seed": state.get("seed")}
    if epochs.options.seed is not None and epochs.options.shuffle:
        ours["seed"] = epochs.options.seed
    saved.setdefault("windows", ours.get("windows"))  # States of 1.1.0 do not count their windows.
    for name in (name for name, value in ours.items() if saved.get(name) != value):
        if name == "windows":
            raise UsageError(
                f"The state was saved with {saved[name]!r} windows, and these batches have {ours[name]:,}.",
                "Resume with the same max_gap, features and missing, or start its epoch again with set_epoch().",
            )
        if name == "pieces":
            raise UsageError(
                "The state was saved with an order that gave a rare class in bursts.",
                "Start its epoch again with set_epoch().",
            )
        if name in ("data", "balance", "window"):
            raise UsageError(
                f"The state was saved with {'another dataset or split' if name == 'data' else f'another {name}'}.",
                "Resume with the same, or start its epoch again with set_epoch().",
            )
        free = ' With shuffle="rows", and no bucket_by, it may change.' * (name in ("batch_size", "world_size"))
        raise UsageError(
            f"The state was saved with {name}={saved.get(name)!r}, and these batches have {ours[name]!r}.",
            f"Resume with the same, or start its epoch again with set_epoch().{free}",
        )
    epoch, taken = state.get("epoch", -1), state.get("rows" if _counts_items(epochs) else "batches", -1)
    if not all(type(n) is int and n >= 0 for n in (epoch, taken, state.get("seed") if epochs.options.shuffle else 0)):
        raise UsageError("This is not what state_dict() returned.")
    epochs.seed = state["seed"] if epochs.options.shuffle else None
    epochs.next = (
        Place(epoch, 0, min(taken, epochs.sampler.windows.items)) if _counts_items(epochs) else Place(epoch, taken)
    )
