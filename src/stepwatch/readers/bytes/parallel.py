"""Works through a list on all cores, in forked processes that need nothing sent to them."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_WORKERS = 16
_task: Callable[[int], Any]
"""In a worker: what to do for the item at an index."""


def in_parallel(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> Generator[_Result, None, None]:
    """The results in order. They must pickle, but the work and the items need not."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    count, done = min(cores, len(items), _MOST_WORKERS), 0
    if count > 1 and threading.active_count() == 1:  # a fork would copy the locks that other threads hold
        with suppress(BrokenProcessPool, OSError):  # what workers cannot do, for want of memory, is done here
            for result in _by_workers(lambda index: work(items[index]), len(items), count):
                yield result
                done += 1
    yield from map(work, items[done:])


def _by_workers(task: Callable[[int], _Result], length: int, count: int) -> Generator[_Result, None, None]:
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _begin, (task,))
    try:
        yield from pool.map(_work_on, range(length))
    finally:
        pool.shutdown(cancel_futures=True)


def _begin(task: Callable[[int], Any]) -> None:
    global _task
    _task = task
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    """A pool's workers would wait for ever for a parent that was killed."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _work_on(index: int) -> Any:
    return _task(index)
