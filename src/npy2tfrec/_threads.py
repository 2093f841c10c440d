"""Parallel work whose results come back in order, with a bound on what is in flight."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


_thread = threading.local()
_POLL_S = 0.1


class Pool(ThreadPoolExecutor):
    """Cancelling its futures also ends any `pause` in those that are running, and in the pools that they started."""

    def __init__(self, threads: int) -> None:
        #: Set it to end those pauses alone.
        self.impatient = threading.Event()
        events = (*getattr(_thread, "events", ()), self.impatient)
        super().__init__(threads, "npy2tfrec", setattr, (_thread, "events", events))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if cancel_futures:
            self.impatient.set()
        super().shutdown(wait, cancel_futures=cancel_futures)


def pause(seconds: float) -> None:
    """Sleep, but raise CancelledError once nobody waits for this thread's result, as when Python exits."""
    end_s, events = time.monotonic() + seconds, getattr(_thread, "events", ())
    while (left_s := end_s - time.monotonic()) > 0:
        if events and (any(event.is_set() for event in events) or getattr(threading, "_SHUTTING_DOWN", False)):
            raise CancelledError
        time.sleep(min(left_s, _POLL_S))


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
    pool = Pool(threads)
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
