"""Made-up logs in the forms that real trainers print."""

import io
import tarfile
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

from stepwatch.flows.read.analyze import analyze
from stepwatch.model.run import Declared

START = datetime(2026, 3, 1, 12)  # noqa: DTZ001
TIMES = [30.0, 0.3, *[2.0 + 0.001 * (n % 5) for n in range(18)]]


def maxtext(times=TIMES, first=0, loss=9.0):
    return [
        f"completed step: {first + n}, seconds: {time:.3f}, TFLOP/s/device: {400 / time:.3f}, "
        f"Tokens/s/device: {8192 / time:.3f}, total_weights: 65536, loss: {loss - (first + n) / 1000:.3f}"
        for n, time in enumerate(times)
    ]


def header(**settings):
    return [
        "System Information: Jax Version: 0.8.2",
        *(f"Config param {k}: {v}" for k, v in settings.items()),
    ]


def stamped(lines, times=TIMES, start=START, form="I%m%d %H:%M:%S.%f 1403 x.py:9] "):
    for line, time in zip(lines, times, strict=True):
        start += timedelta(seconds=time)
        yield start.strftime(form) + line


def write(name, lines):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(
        lines if isinstance(lines, bytes) else "".join(f"{line}\n" for line in lines).encode()
    )
    return name


def zipped(method=zipfile.ZIP_DEFLATED, /, **members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return packed.getvalue()


def tarred(**members):
    """A member is its bytes, or the path that it links to."""
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            if isinstance(content, Path):
                entry.type, entry.linkname, content = tarfile.SYMTYPE, str(content), b""
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def runs_of(lines, **declared):
    return analyze([write("job.log", lines)], Declared(**declared))


def run_of(lines, **declared):
    (run,) = runs_of(lines, **declared)
    return run


def codes(run):
    return [note.code for note in run.warnings]
