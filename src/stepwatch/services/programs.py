"""Call a scheduler's or an engine's own program."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence

from stepwatch.errors import ServiceError


def call(
    argv: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None, timeout: float = 120
) -> str:
    """What a program prints. If it fails, raises ServiceError with its complaint on one line."""
    try:
        done = subprocess.run(
            argv,
            input=stdin,
            env=env,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout,
            start_new_session=True,  # Ctrl-C is for stepwatch, which then cancels in good order
        )
    except subprocess.TimeoutExpired:
        raise ServiceError(f"{argv[0]} did not answer within {timeout:g} s.") from None
    except OSError as error:
        raise ServiceError(f"{argv[0]}: {error.strerror}.") from None
    if done.returncode:
        complaint = " ".join((done.stderr or done.stdout).split())[-600:].removeprefix(f"{argv[0]}: ")
        raise ServiceError(f"{argv[0]}: {complaint.rstrip('.') or f'exit status {done.returncode}'}.")
    return done.stdout


def require(program: str, purpose: str) -> None:
    """Refuse to go on without a program."""
    if not shutil.which(program):
        raise ServiceError(
            f"{purpose} needs `{program}`, which is not on PATH. Install it, or change --target."
        )
