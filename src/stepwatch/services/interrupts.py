"""Ctrl-C and SIGTERM as something to act on, so that jobs are ended in good order."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_INSISTENCE = 8
"""A further signal after so many seconds gives up waiting. One sooner is the same signal, passed on twice."""


@dataclass
class Interrupt:
    """Whether Ctrl-C or SIGTERM has come."""

    at: float | None = None

    def __bool__(self) -> bool:
        return self.at is not None

    def handle(self, *_: object) -> None:
        if self.at is None:
            self.at = time.monotonic()
        elif time.monotonic() - self.at > _INSISTENCE:
            raise KeyboardInterrupt


@contextmanager
def interrupts() -> Iterator[Interrupt]:
    """Note Ctrl-C and SIGTERM, in place of dying of them."""
    interrupt = Interrupt()
    caught = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, interrupt.handle) for number in caught}
    try:
        yield interrupt
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
