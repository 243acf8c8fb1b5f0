"""Works through a list on all cores, in forked processes that need nothing sent to them."""

import os
import pickle
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_WORKERS = 16


def in_parallel(
    work: Callable[[_Item], _Result], items: Sequence[_Item], shared: Sequence[object]
) -> Generator[_Result, None, None]:
    """The results in order. Where one holds an object of `shared`, it is that very object, which need not pickle.

    An item that fails in a worker is done again here, so that its error is raised as without workers.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
    count = min(cores, len(items), _MOST_WORKERS)
    if count < 2 or threading.active_count() > 1:  # a fork would copy the locks that other threads hold
        yield from map(work, items)
        return
    with ExitStack() as stack:
        pipes: list[IO[bytes]] = []
        for number in range(count):
            pipes.append(_start(work, items[number::count], shared, pipes, stack))
        for number, item in enumerate(items):
            try:
                result = _Receiver(pipes[number % count], shared).load()
            except (EOFError, pickle.UnpicklingError):
                result = work(item)
            yield result


def _start(
    work: Callable[[_Item], _Result],
    items: Sequence[_Item],
    shared: Sequence[object],
    earlier: Sequence[IO[bytes]],
    stack: ExitStack,
) -> IO[bytes]:
    """Fork a worker, and return the pipe of its results. It ends at its next result if nobody reads them."""
    reading, writing = os.pipe()
    process = None
    with suppress(OSError):  # with no process to spare, the pipe is just empty
        process = os.fork()
    if process == 0:
        try:
            for descriptor in (reading, *(pipe.fileno() for pipe in earlier)):
                os.close(descriptor)
            with os.fdopen(writing, "wb") as pipe:
                for item in items:
                    _Sender(pipe, shared).dump(work(item))
                    pipe.flush()
        finally:
            os._exit(0)
    os.close(writing)
    if process:
        stack.callback(_end, process)
    return stack.enter_context(os.fdopen(reading, "rb"))


def _end(process: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(process, signal.SIGKILL)
        os.waitpid(process, 0)


class _Sender(pickle.Pickler):
    def __init__(self, pipe: IO[bytes], shared: Sequence[object]) -> None:
        super().__init__(pipe, pickle.HIGHEST_PROTOCOL)
        self._places = {id(each): place for place, each in enumerate(shared)}

    def persistent_id(self, value: object) -> int | None:
        return self._places.get(id(value))


class _Receiver(pickle.Unpickler):
    def __init__(self, pipe: IO[bytes], shared: Sequence[object]) -> None:
        super().__init__(pipe)
        self._shared = shared

    def persistent_load(self, place: int) -> object:
        return self._shared[place]
