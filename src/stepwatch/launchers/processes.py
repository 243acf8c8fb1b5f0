"""Names for processes that stay true when a process id is used again."""

import contextlib
import socket
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import psutil

_CLOCK_SLACK = 5
"""Seconds by which a start that is a time of day may have moved."""


def identify(pid: int | None = None) -> str:
    """`pid:start@host` of a process, by default this one."""
    process = psutil.Process(pid)
    return f"{process.pid}:{_start(process)}@{socket.gethostname()}"


def _start(process: psutil.Process) -> str:
    """The boot and the ticks since, which stay as they are when the clock is set; without /proc, the time."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{boot}+{int(Path(f'/proc/{process.pid}/stat').read_bytes().rpartition(b')')[2].split()[19])}"
    except OSError:
        return f"{process.create_time():.0f}"


def is_here(identity: str) -> bool:
    """Whether this machine can know the process."""
    return identity.partition("@")[2] == socket.gethostname()


def living(identity: str) -> psutil.Process | None:
    """The process, if it still runs on this machine."""
    pid, _, started = identity.partition("@")[0].partition(":")
    with contextlib.suppress(psutil.Error, ValueError):
        process = psutil.Process(int(pid))
        same = started == _start(process) or abs(process.create_time() - float(started)) <= _CLOCK_SLACK
        if same and is_here(identity) and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def find(last_argument: str, program: str = "") -> str | None:
    """The process, of any program or of one, whose command line ends in an argument."""
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or [""]
        if words[-1] == last_argument and words[0].endswith(program):
            with contextlib.suppress(psutil.NoSuchProcess):
                return identify(process.pid)
    return None


def send(identity: str, number: int) -> None:
    """Signal a process, if it still runs."""
    if process := living(identity):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Children:
    """Processes that outlive this one, and that a later stepwatch can still ask about."""

    def __init__(self) -> None:
        self._own: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, argv: Sequence[str], output: Path, env: Mapping[str, str] | None = None) -> str:
        with output.open("ab") as file:
            child = subprocess.Popen(
                argv, env=env, stdin=subprocess.DEVNULL, stdout=file, stderr=file, start_new_session=True
            )
        identity = identify(child.pid)
        self._own[identity] = child
        return identity

    def running(self, identity: str) -> bool:
        child = self._own.get(identity)
        return child.poll() is None if child else living(identity) is not None
