"""Names for processes that stay true when a process id is used again."""

import contextlib
import socket

import psutil

_CLOCK_SLACK = 5
"""Start times are worked out from the boot time, which moves when the clock is set."""


def identify(pid: int | None = None) -> str:
    """`pid:start@host` of a process, by default this one."""
    process = psutil.Process(pid)
    return f"{process.pid}:{process.create_time():.0f}@{socket.gethostname()}"


def is_here(identity: str) -> bool:
    """Whether this machine can know the process."""
    return identity.partition("@")[2] == socket.gethostname()


def living(identity: str) -> psutil.Process | None:
    """The process, if it still runs on this machine."""
    pid, _, started = identity.partition("@")[0].partition(":")
    with contextlib.suppress(psutil.Error, ValueError):
        process = psutil.Process(int(pid))
        same = is_here(identity) and abs(process.create_time() - float(started)) <= _CLOCK_SLACK
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
