"""Sets the process up so that its exit status is 1 for a regression alone.

Python and click would also end with 1 on a closed pipe and on a bug, and a gate would raise a false alarm.
"""

import atexit
import gc
import io
import os
import sys
from typing import Any, TextIO

from stepwatch.errors import Exit


def prepare() -> None:
    # We make few cycles, and looking for them as often as Python would takes a tenth of the time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)  # nor are they worth looking for as the process ends
    # Once glibc has seen a block this large freed, it stops returning each chunk of a log to the kernel.
    bytes(16 << 20)
    # A standard stream that was closed must not become the next file that is opened.
    while (spare := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(spare, True)
    os.close(spare)
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())
    if sys.stdout is sys.__stdout__ and sys.stderr is sys.__stderr__:
        sys.stdout, sys.stderr = _reopened(1, sys.stdout), _reopened(2, sys.stderr)
        sys.excepthook = _end_on_a_bug


def import_numpy_without_threads() -> None:
    """OpenBLAS starts a thread for each core as it loads, and they spin. No job may inherit the variable."""
    if "OPENBLAS_NUM_THREADS" not in os.environ:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        import numpy  # noqa: F401

        del os.environ["OPENBLAS_NUM_THREADS"]


class _Stream(io.FileIO):
    """The command goes on when its reader has gone, as `head` does, or when only a message is lost."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if isinstance(error, BrokenPipeError) or self.fileno() == 2:
                return len(data)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush fails again
            raise OSError(error.errno, error.strerror, "standard output") from error


def _reopened(number: int, stream: TextIO | None) -> TextIO:
    raw = io.BufferedWriter(_Stream(number, "w", closefd=False))
    return io.TextIOWrapper(raw, getattr(stream, "encoding", None), "backslashreplace", line_buffering=True)


def _end_on_a_bug(*error: Any) -> None:
    sys.__excepthook__(*error)
    sys.exit(Exit.SERVICE_FAILED)
