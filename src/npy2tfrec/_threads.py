"""Parallel work whose results come back in order, with a bound on what is in flight."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Executor, Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
#: A queue of calls with their futures. None tells the threads to end.
Tasks = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]

_POLL_S = 0.1
_thread = threading.local()
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class Pool(Executor):
    """Threads that take tasks in order.

    ThreadPoolExecutor refuses work once the main thread has ended, which would kill a training thread that outlives it.
    Here, cancelling the futures also ends any `pause` in those that are running, and in the pools that they started.
    """

    def __init__(self, threads: int) -> None:
        #: Set it to end those pauses alone.
        self.impatient = threading.Event()
        self._events = (*getattr(_thread, "events", ()), self.impatient)
        self._most_threads = threads
        self._threads: list[threading.Thread] = []
        self._tasks = Tasks()
        self._futures: weakref.WeakSet[Future[Any]] = weakref.WeakSet()
        self._is_shut_down = False
        self._process = os.getpid()
        weakref.finalize(self, self._tasks.put, None).atexit = False
        _pools.add(self)

    @property
    def was_forked(self) -> bool:
        """Whether this is a copy in a forked process, which has none of the threads."""
        return os.getpid() != self._process

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        if self._is_shut_down:
            raise CancelledError
        future: Future[Result] = Future()
        self._futures.add(future)
        self._tasks.put((future, partial(function, *arguments, **keywords)))
        if len(self._threads) < self._most_threads:
            thread = threading.Thread(target=_work, name="npy2tfrec", args=(self._tasks, self._events), daemon=True)
            thread.start()
            self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if self._is_shut_down:  # An abandoned iterator is closed so late that this module's globals are gone.
            return
        self._is_shut_down = True
        if self.was_forked:
            return
        if cancel_futures:
            self.impatient.set()
            for future in list(self._futures):
                future.cancel()
        self._tasks.put(None)
        # The garbage collector may close a pool on one of its own threads.
        if wait and not sys.is_finalizing() and threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()


def _work(tasks: Tasks, events: tuple[threading.Event, ...]) -> None:
    _thread.events = events
    for task in iter(tasks.get, None):
        _run(*task)
        del task  # An idle thread must not keep the last result alive.
    tasks.put(None)  # The pool's other threads wait for it too.


def _run(future: Future[Result], call: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)


@atexit.register
def stop_pools() -> None:
    """End the threads of abandoned iterators before Python does, which would stop them in the middle of native code."""
    for pool in list(_pools):
        pool.shutdown(cancel_futures=True)


def pause(seconds: float) -> None:
    """Sleep, but raise CancelledError once nobody waits for this thread's result, as when Python exits."""
    end_s, events = time.monotonic() + seconds, getattr(_thread, "events", ())
    while (left_s := end_s - time.monotonic()) > 0:
        if any(event.is_set() for event in events):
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
    is_generator = isinstance(remaining, Generator)
    failure = None

    def oldest() -> Result:
        if pool.was_forked:  # The wait would never end.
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
        pool.shutdown(cancel_futures=True)
        if is_generator:
            remaining.close()  # type: ignore[attr-defined]
