"""Parallel work whose results come back in order, with a bound on what is in flight."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    *,
    ahead: int | None = None,
    budget_bytes: float = float("inf"),
    cost_bytes: Callable[[Item], float] = lambda item: 0,
) -> Generator[Result, None, None]:
    """Like `map`, on threads that live as long as the generator does.

    At most `ahead` items, costing `budget_bytes` together, wait behind the result being consumed.
    An item that exceeds the budget runs alone. A failure of `items` is raised in its turn too.
    """
    ahead = threads if ahead is None else ahead
    pending: deque[tuple[Future[Result], float]] = deque()
    pool = ThreadPoolExecutor(threads, thread_name_prefix="npy2tfrec")
    remaining = iter(items)
    failure, process = None, os.getpid()

    def oldest() -> Result:
        if os.getpid() != process:  # The threads were left behind, so the wait would never end.
            raise RuntimeError("This iterator was started before a fork. Call iter() again in the new process.")
        return pending.popleft()[0].result()

    try:
        while True:
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception as error:
                failure = error
                break
            cost = cost_bytes(item)
            pending.append((pool.submit(function, item), cost))
            del item
            # The next item is taken to cost what this one does, so that it is not made too early.
            while len(pending) > ahead or (pending and cost + sum(c for _, c in pending) > budget_bytes):
                yield oldest()
        while pending:
            yield oldest()
        if failure:
            raise failure
    finally:
        pool.shutdown(wait=os.getpid() == process, cancel_futures=True)
        if isinstance(remaining, Generator):
            remaining.close()
