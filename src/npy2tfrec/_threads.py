"""Runs work on threads so that the results come back in order, with a bound on what is in flight.

An error holds its frames, and they hold a task's data. So each frame here lets go of whatever holds the error, since a
cycle would keep that data in memory until Python next collects garbage.
"""

import atexit
import math
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import CancelledError, Executor, Future, TimeoutError
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
#: A queue of calls with their futures. None tells the threads to end.
Tasks = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]

_POLL_S = 0.1
# On a pool's thread, `interrupts` holds the `impatient` event of that pool and of each pool that it was started from.
_this_thread = threading.local()
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class _InterruptibleFuture(Future[Result]):
    """A future whose result is waited for in short spells, between which Python handles Ctrl-C.

    A wait without a limit would miss a signal that came just before it or went to another thread, and on Windows any.
    """

    def result(self, timeout: float | None = None) -> Result:
        while timeout is None and not self.done():
            with suppress(TimeoutError):
                self.exception(_POLL_S)
        try:
            return super().result(timeout)
        finally:
            del self


class Pool(Executor):
    """A pool of threads that take tasks in order.

    It differs from ThreadPoolExecutor in two ways. It still takes work once the main thread has ended, which a training
    thread that outlives the main one needs. And cancelling its futures also ends any `pause`, such as the wait before a
    retry, in its running tasks and in the pools that those tasks started.
    """

    def __init__(self, threads: int) -> None:
        #: Setting this makes `pause` raise CancelledError in the pool's tasks, without shutting the pool down.
        self.impatient = threading.Event()
        self._interrupts = (*_current_interrupts(), self.impatient)
        self._max_threads = threads
        self._threads: list[threading.Thread] = []
        self._tasks = Tasks()
        self._futures: weakref.WeakSet[Future[Any]] = weakref.WeakSet()
        self._is_shut_down = False
        self._process_id = os.getpid()
        # The threads end when the pool is collected. At exit, `stop_pools` ends them instead.
        finalizer = weakref.finalize(self, self._tasks.put, None)
        finalizer.atexit = False
        _pools.add(self)

    @property
    def was_forked(self) -> bool:
        """Whether this is a copy in a forked process, which has none of the threads."""
        return os.getpid() != self._process_id

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        if self._is_shut_down:
            raise CancelledError
        future: Future[Result] = _InterruptibleFuture()
        self._futures.add(future)
        self._tasks.put((future, partial(function, *arguments, **keywords)))
        if len(self._threads) < self._max_threads:
            thread = threading.Thread(target=_work, name="npy2tfrec", args=(self._tasks, self._interrupts), daemon=True)
            thread.start()
            self._threads.append(thread)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Stop the threads once they have run the queued tasks. With `cancel_futures`, those tasks are dropped."""
        # An abandoned iterator calls this again after `stop_pools`, so late that this module's globals are gone.
        if self._is_shut_down:
            return
        self._is_shut_down = True
        if self.was_forked:
            return
        if cancel_futures:
            self.impatient.set()
            for future in list(self._futures):
                future.cancel()
        self._tasks.put(None)
        # The garbage collector may close a pool on one of the pool's own threads, which cannot wait for itself.
        if wait and not sys.is_finalizing() and threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()


def _current_interrupts() -> tuple[threading.Event, ...]:
    """Return the events that end a `pause` on this thread."""
    return getattr(_this_thread, "interrupts", ())


def _work(tasks: Tasks, interrupts: tuple[threading.Event, ...]) -> None:
    """Run tasks on this thread until the queue gives None."""
    _this_thread.interrupts = interrupts
    while task := tasks.get():
        _run(*task)
        del task  # An idle thread must not keep the last result alive.
    tasks.put(None)  # The pool's other threads need the signal to end too.


def _run(future: Future[Result], call: Callable[[], Result]) -> None:
    """Put the outcome of a call into its future, unless that has been cancelled."""
    if not future.set_running_or_notify_cancel():
        return
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
        del future


@atexit.register
def stop_pools() -> None:
    """End the threads of abandoned iterators before Python does, which would stop them in the middle of native code."""
    for pool in list(_pools):
        pool.shutdown(cancel_futures=True)


def pause(seconds: float) -> None:
    """Sleep, but raise CancelledError once nobody waits for this thread's result, as when Python exits."""
    end_s = time.monotonic() + seconds
    interrupts = _current_interrupts()
    while (left_s := end_s - time.monotonic()) > 0:
        if any(event.is_set() for event in interrupts):
            raise CancelledError
        time.sleep(min(left_s, _POLL_S))


def usable_cores() -> int:
    """Return how many cores this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _PendingResult(NamedTuple):
    """A result that `ordered_map` has not yielded yet, and the memory that its item takes."""

    future: Future[Any]
    cost_bytes: float


def ordered_map(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    *,
    ahead: int | None = None,
    budget_bytes: float = math.inf,
    cost_bytes: Callable[[Item], float] = lambda item: 0,
) -> Generator[Result, None, None]:
    """Yield `function(item)` for each item in order, computed on threads that live as long as the generator does.

    At most `ahead` items, costing `budget_bytes` together, wait behind the result being consumed.
    An item that exceeds the budget runs alone. An error from `function`, or from iterating over `items`, is raised only
    after the results of all earlier items have been yielded.
    """
    if ahead is None:
        ahead = threads
    pending: deque[_PendingResult] = deque()
    pool = Pool(threads)
    remaining = iter(items)
    # This is decided early, since the clean-up may run so late that this module's globals are gone.
    is_generator = isinstance(remaining, Generator)
    items_error = None

    def has_room_for(cost: float) -> bool:
        if len(pending) > ahead:
            return False
        return not pending or cost + sum(result.cost_bytes for result in pending) <= budget_bytes

    def take_oldest_result() -> Result:
        if pool.was_forked:  # The wait would never end.
            raise RuntimeError("This iterator was started before a fork. Call iter() again in the new process.")
        return pending.popleft().future.result()

    try:
        while True:
            try:
                item = next(remaining)
            except StopIteration:
                break
            except Exception as error:
                items_error = error
                break
            cost = cost_bytes(item)
            pending.append(_PendingResult(pool.submit(function, item), cost))
            del item  # It must not stay alive after its task has finished with it.
            # The next item is taken to cost what this one does, so that it is not made too early.
            while not has_room_for(cost):
                yield take_oldest_result()
        while pending:
            yield take_oldest_result()
        if items_error:
            raise items_error
    finally:
        items_error = None
        pool.shutdown(cancel_futures=True)
        if is_generator:
            remaining.close()  # type: ignore[attr-defined]
