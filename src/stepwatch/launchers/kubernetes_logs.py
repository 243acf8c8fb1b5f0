"""Copy a pod's output into the run directory, each line once however often the stream breaks."""

import base64
import io
import json
import re
import subprocess
import threading
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.launchers.node import split_records
from stepwatch.launchers.staging import NODES

_ARCHIVE = re.compile(rb'\{"archive": "([^"]*)"\}\n')
_TIME = re.compile(rb"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-][\d:]+)")


def unpack_files(folder: Path) -> None:
    """Put the files that pods sent back among their records into the run directory."""
    damaged = []
    for path in sorted((folder / NODES).glob("rank*.jsonl")):
        records = path.read_bytes()
        if parts := _ARCHIVE.findall(records):
            path.write_bytes(_ARCHIVE.sub(b"", records))
            try:
                with zipfile.ZipFile(io.BytesIO(base64.b64decode(b"".join(parts)))) as archive:
                    archive.extractall(folder)
            except (ValueError, EOFError, zipfile.BadZipFile, zlib.error):
                damaged.append(path.stem)
    if damaged:
        raise ServiceError(f"the profile of {', '.join(damaged)} came back damaged: its log was cut short.")


class PodLog:
    """The time of the last line that was copied is kept on disk, so that a later stepwatch can go on from it."""

    def __init__(self, argv: Sequence[str], folder: Path, rank: int, uid: str) -> None:
        self._argv = [*argv, "--timestamps"]
        self._log = folder / rundir.LOGS / f"rank{rank}.log"
        self._records = folder / NODES / f"rank{rank}.jsonl"
        self._mark = folder / NODES / f"{uid}.copied"
        self._process: subprocess.Popen[bytes] | None = None
        self._thread: threading.Thread | None = None

    def record(self, **record: str) -> None:
        """Add to what the node reports."""
        with self._records.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def follow(self, live: bool = True) -> None:
        """Copy in the background, unless that is going on."""
        if self._thread and self._thread.is_alive():
            return
        since = self._mark.read_bytes() if self._mark.exists() else b""
        flags = [*(["--follow"] if live else []), *([f"--since-time={since.decode()}"] if since else [])]
        self._process = subprocess.Popen(
            [*self._argv, *flags],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            bufsize=0,
        )
        self._thread = threading.Thread(target=self._copy, args=(self._process, since), daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> None:
        """Let the stream end, and end it if it has not by then."""
        if self._thread and self._process:
            self._thread.join(seconds)
            self._process.kill()
            self._thread.join(5)

    def _copy(self, process: subprocess.Popen[bytes], since: bytes) -> None:
        assert process.stdout is not None
        held = b""
        with process, self._log.open("ab", 0) as log, self._records.open("ab", 0) as records:
            while data := process.stdout.read(1 << 16):
                *lines, held = (held + data).split(b"\n")
                # The server goes back to a whole second. Its times have one width, so they sort as text.
                new = [line.partition(b" ") for line in lines if line.partition(b" ")[0] > since]
                new = [(time, space, text) for time, space, text in new if _TIME.fullmatch(time)]
                if new:
                    output, reported = split_records(b"".join(text + b"\n" for _, _, text in new))
                    log.write(output)
                    records.write(reported)
                    self._mark.write_bytes(new[-1][0])
