"""Watches over a job on one node: masks its secrets, keeps its time limit, and leaves none of its processes.

    python3 node.py node.json

This file needs only `masking.py` beside it and runs on Python 3.8, so that stepwatch need not be installed where
jobs run. It outlives the stepwatch that started it, which learns what happened from the records in `nodes/rankN.jsonl`.
"""

from __future__ import annotations

import base64
import contextlib
import io
import json
import os
import re
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
import zipfile
import zlib
from pathlib import Path
from typing import Any, BinaryIO

if __package__:
    from stepwatch import masking
else:  # `python -I` leaves a script's own folder off the path
    sys.dont_write_bytecode = True
    sys.path.append(str(Path(__file__).parent))
    masking = __import__("masking")

MARK = b"stepwatch-node: "
"""Begins a line that is a record, and no part of the log."""
GRACE_SECONDS = 5
"""Between SIGTERM and SIGKILL. GitHub Actions allows a cancelled job 7.5."""
RETURNED_BYTES = 32 << 20
"""How much of its files, compressed, a pod sends through its log."""
OWN_SECRETS = (
    "STEPWATCH_STORE",
    "STEPWATCH_STORE_PASSWORD",
    "STEPWATCH_GIT_TOKEN",
    "STEPWATCH_WEBHOOK",
    "ROCM_JAX_DB_PASSWORD",
)
"""A job gets one of stepwatch's own credentials only by naming it as a secret."""
_MOST_ARRIVALS = 200_000
_GPU_TOOLS = ("nvidia-smi", "rocm-smi", "amd-smi")
_RECORD = re.compile(re.escape(MARK) + rb"(\{.*\})\r?\n")
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


def split_records(lines: bytes) -> tuple[bytes, bytes]:
    """Whole lines, parted into the log and the records."""
    if MARK not in lines:
        return lines, b""
    return _RECORD.sub(b"", lines), b"".join(record + b"\n" for record in _RECORD.findall(lines))


def prctl(option: int, value: int) -> None:
    """Only Linux has these, and only a Python with ctypes can ask for them."""
    with contextlib.suppress(AttributeError, ImportError, OSError):
        import ctypes

        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)


def descendants() -> list[int]:
    """The living processes below this one, where /proc tells."""
    children: dict[int, list[int]] = {}
    for stat in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = (stat / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                children.setdefault(int(parent), []).append(int(stat.name))
    found = [os.getpid()]
    for pid in found:
        found += children.pop(pid, [])
    return found[1:]


def rank_variables(spec: dict[str, Any]) -> dict[str, str]:
    """What torchrun, JAX and MaxText read to find each other."""
    env = {**os.environ, **spec["env"]}
    if not spec["rank_variable"]:
        alone = {"MASTER_ADDR": "localhost", "NNODES": "1", "NODE_RANK": "0"}
        return {name: env.get(name, value) for name, value in alone.items()}
    host, port = env["MASTER_ADDR"], env["MASTER_PORT"]
    found = {"MASTER_ADDR": host, "NNODES": str(spec["nodes"]), "NODE_RANK": str(rank_of(spec))}
    if spec["nodes"] > 1:
        address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
        found.update(JAX_COORDINATOR_ADDRESS=address, JAX_COORDINATOR_IP=host, JAX_COORDINATOR_PORT=port)
    return found


def local_devices(counter: str | None, env: dict[str, str]) -> dict[str, str]:
    """Tells JAX that this one process has all of the node's GPUs. Under Slurm it would take only one."""
    if not counter or "JAX_LOCAL_DEVICE_IDS" in env:
        return {}
    names = ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
    counts = [len(env[name].split(",")) for name in names if env.get(name)]
    if not counts:
        argv = [sys.executable, "-IS", counter, "count"]
        counts = [int(subprocess.run(argv, env=env, stdout=subprocess.PIPE, check=False).stdout or 0)]
    return {"JAX_LOCAL_DEVICE_IDS": ",".join(map(str, range(min(counts))))} if min(counts) else {}


def rank_of(spec: dict[str, Any]) -> int:
    if not spec["rank_variable"]:
        return 0
    return int(os.environ[spec["rank_variable"]]) + int(os.environ.get("STEPWATCH_FIRST_RANK", "0"))


def carried(name: str) -> str:
    """A credential that the suite spells out."""
    return os.environ[masking.CARRIER + name]


class Sampler:
    """Runs a script beside the trainer that prints records about the GPUs."""

    def __init__(self, script: str, env: dict[str, str]) -> None:
        self._lines = masking.MaskedStream(masking.Masker({}))
        self._process = subprocess.Popen(
            [sys.executable, "-IS", script],
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def read(self) -> bytes:
        """The whole lines that it has printed since the last call."""
        pipe = self._process.stdout
        data = os.read(pipe.fileno(), 1 << 16) if pipe and select.select([pipe], [], [], 0)[0] else b""
        return self._lines.feed(data) if data else b""

    def close(self) -> None:
        """It is not waited for: a vendor's tool can hang with its GPU."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)


class ArrivalClock:
    """Notes when each line of the log, and each draw of a progress bar, began to arrive.

    A record lists pairs: how many of those had begun, and the time.
    """

    def __init__(self, before: int) -> None:
        self._ended, self._begun = before, before
        self._pairs: list[str] = []
        self._left = _MOST_ARRIVALS
        self._offset = time.time() - time.monotonic()
        self._reported = time.monotonic()

    def count(self, lines: bytes) -> None:
        """Take note of what goes into the log."""
        self._ended += line_ends(lines)

    def note(self, data: bytes, now: float) -> None:
        """Its whole lines have been counted. The rest is held back until its line ends."""
        begun = self._ended + (not data.endswith((b"\n", b"\r")))
        if begun > self._begun and self._left:
            self._begun, self._left = begun, self._left - 1
            self._pairs.append(f"{begun} {self._offset + now:.5f}")

    def take(self, at_once: bool = False) -> str:
        """The pairs since the last record, if it is time for another."""
        if not (at_once or len(self._pairs) >= 400 or time.monotonic() - self._reported > 30):
            return ""
        pairs, self._pairs, self._reported = self._pairs, [], time.monotonic()
        return " ".join(pairs)


def line_ends(data: bytes) -> int:
    return data.count(b"\n") + data.count(b"\r")


class Node:
    """Without a file for records, they stay in the log as marked lines."""

    def __init__(
        self, spec: dict[str, Any], log: BinaryIO, records: BinaryIO | None, lines_before: int = 0
    ) -> None:
        self.arrivals = ArrivalClock(lines_before)
        self.spec, self.log, self.records = spec, log, records
        self.carried = {masking.CARRIER + name: carried(name) for name in spec["credentials"]}
        withheld = {*spec["withheld"], *OWN_SECRETS, *self.carried}.difference(spec["secrets"])
        inherited = {name: value for name, value in os.environ.items() if name not in withheld}
        own = {name: self.revealed(value) for name, value in spec["env"].items()}
        self.env = {**inherited, **own, **rank_variables(spec)}
        secrets = [os.environ.get(name, "") for name in spec["secrets"] + spec["withheld"]]
        self.masker = masking.Masker({**os.environ, **masking.as_passwords(self.carried)}, secrets)
        self.output = masking.MaskedStream(self.masker)
        self.env.update(local_devices(spec.get("gpu_counter"), self.env))
        self.deadline = time.monotonic() + (spec["timeout"] or float("inf"))
        self.stopped: str | None = None
        self.sampler: Sampler | None = None

    def revealed(self, text: str) -> str:
        for name in self.spec["credentials"]:
            text = text.replace(masking.stand_in(name), carried(name))
        return text

    def write(self, lines: bytes) -> None:
        ready = self.spec.get("sampler") and not self.sampler and MARK + b'{"ready"' in lines
        if ready and any(shutil.which(tool, path=self.env.get("PATH")) for tool in _GPU_TOOLS):
            self.sampler = Sampler(self.spec["sampler"], self.env)
        output, records = split_records(lines)
        self.arrivals.count(output)
        if self.records:
            lines = output
            self.records.write(records)
            self.records.flush()
        self.log.write(lines)
        self.log.flush()

    def record(self, **record: Any) -> None:
        self.write(MARK + json.dumps(record).encode() + b"\n")

    def record_arrivals(self, at_once: bool = False) -> None:
        pairs = self.arrivals.take(at_once)
        if pairs:
            self.record(arrived=pairs)

    def stop_sampling(self) -> None:
        if self.sampler:
            self.sampler.close()
            self.sampler = None

    def stop(self, *_: object) -> None:
        self.stopped = self.stopped or "signal"

    def run(self) -> int:
        """Carry out the steps in turn. Those marked `always` clean up; after a failure only they run."""
        self.record(
            started=time.time(), host=os.environ.get(self.spec["host_variable"]) or socket.gethostname()
        )
        if "SLURM_STEP_ID" in os.environ:
            self.record(slurm_step=f"{os.environ.get('SLURM_JOB_ID')}.{os.environ['SLURM_STEP_ID']}")
        code, stopped = 0, None
        for step in self.spec["steps"]:
            if step.get("together") and not code:
                self.wait_for_other_nodes()
            if step.get("always"):
                self.execute(step, until=time.monotonic() + 60)
            elif self.stopped:
                stopped = self.stopped
            elif not code:
                if step.get("ready"):
                    self.record(ready=True)
                status = self.execute(step, self.deadline)
                if not step.get("optional"):
                    code, stopped = status, self.stopped
                    self.record(ended=time.time())
        self.record(exit_code=code, stopped=stopped)
        if self.spec.get("returned"):
            self.send_back(Path(self.spec["env"]["STEPWATCH_RUN_DIR"]), self.spec["returned"])
        return (128 - code if code < 0 else code) or int(bool(stopped))

    def wait_for_other_nodes(self) -> None:
        """They share the run directory. If one of them fails, the scheduler ends this one too."""
        folder = Path(self.spec["folder"]) / "nodes"
        (folder / f"rank{rank_of(self.spec)}.waiting").touch()
        while not self.stopped and len(list(folder.glob("*.waiting"))) < self.spec["nodes"]:
            if time.monotonic() > self.deadline:
                self.stopped = "timeout"
            time.sleep(0.2)

    def send_back(self, folder: Path, patterns: list[str]) -> None:
        """Print files as a zip archive in records, where the run directory is not shared."""
        files = [path for pattern in patterns for path in folder.glob(pattern) if path.is_file()]
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for path in sorted(files, key=lambda each: each.stat().st_size):
                size = path.stat().st_size
                if (
                    size < 20 * RETURNED_BYTES
                    and packed.tell() + len(zlib.compress(path.read_bytes(), 1)) < RETURNED_BYTES
                ):
                    archive.write(path, path.relative_to(folder))
                else:
                    self.write(os.fsencode(f"{path.name} is left in the pod: it has {size:,} bytes\n"))
        text = base64.b64encode(packed.getvalue()).decode() if files else ""
        for start in range(0, len(text), 8000):
            self.record(archive=text[start : start + 8000])

    def execute(self, step: dict[str, Any], until: float) -> int:
        granted = {step["secret"]: os.environ.get(step["secret"], "")} if step.get("secret") else {}
        try:
            process = subprocess.Popen(
                list(map(self.revealed, step["argv"])),
                cwd=step.get("workdir"),
                env={**self.env, **granted, **(self.carried if step.get("shell") else {})},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
                stderr=subprocess.DEVNULL if step.get("optional") else subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            missing = isinstance(error, FileNotFoundError)
            if not step.get("optional"):
                cause = (
                    "command not found" if missing and error.filename == step["argv"][0] else error.strerror
                )
                self.write(self.masker.mask(os.fsencode(f"{error.filename or step['argv'][0]}: {cause}\n")))
            return 127 if missing else 126
        try:
            while (
                process.poll() is None
                and time.monotonic() < until
                and (step.get("always") or not self.stopped)
            ):
                self.pump(process)
                if self.sampler:
                    self.write(self.sampler.read())
            self.stop_sampling()
            if process.poll() is None and not step.get("always"):
                self.stopped = self.stopped or "timeout"
            self.end(process)
        finally:
            self.stop_sampling()
            self.signal(process, signal.SIGKILL)
        return process.wait()

    def pump(self, process: subprocess.Popen[bytes], wait: float = 0.05) -> bool:
        """Copy what has been printed, and say whether there was anything."""
        pipe = process.stdout
        if pipe is None or pipe.closed:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(wait)
        elif select.select([pipe], [], [], wait)[0]:
            data = os.read(pipe.fileno(), 1 << 16)
            now = time.monotonic()
            self.write(self.output.feed(data))
            if data:
                self.arrivals.note(data, now)
            self.record_arrivals()
            if not data:
                pipe.close()
            return bool(data)
        return False

    def end(self, process: subprocess.Popen[bytes]) -> None:
        """End the process and whatever it has left, keeping all that they print."""
        # Something like `tee` may still be passing on the last lines.
        until = time.monotonic() + (0 if self.stopped else 0.5)
        while process.stdout and not process.stdout.closed and time.monotonic() < until:
            self.pump(process)
        for number in (signal.SIGTERM, signal.SIGKILL):
            until = time.monotonic() + GRACE_SECONDS
            alive = self.signal(process, number)
            while alive and time.monotonic() < until:
                if not self.pump(process):
                    time.sleep(0.02)
                    alive = self.signal(process, 0 if number == signal.SIGTERM else number)
        until = time.monotonic() + 1
        while self.pump(process, 0) and time.monotonic() < until:
            pass
        self.write(self.output.feed(b""))
        self.record_arrivals(at_once=True)

    def signal(self, process: subprocess.Popen[bytes], number: int) -> bool:
        """Signal the process and its tree, and say whether any of it is there."""
        running = process.poll() is None
        # A container engine keeps helpers of its own below us, and ends the container's processes itself.
        tree = descendants() if self.spec["adopt"] and sys.platform == "linux" else [-process.pid]
        for pid in tree:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
                running = running or self.spec["adopt"]
        return running


def main(spec: dict[str, Any]) -> int:
    if spec["adopt"]:
        prctl(_PR_SET_CHILD_SUBREAPER, 1)  # daemons stay in our tree
    with contextlib.ExitStack() as files:
        if spec["folder"]:
            folder, rank = Path(spec["folder"]), rank_of(spec)
            log = files.enter_context((folder / "logs" / f"rank{rank}.log").open("a+b"))
            records = files.enter_context((folder / "nodes" / f"rank{rank}.jsonl").open("ab"))
            log.seek(0)  # an earlier attempt may have written to it
            node = Node(spec, log, records, sum(map(line_ends, iter(lambda: log.read(1 << 20), b""))))
        else:
            node = Node(spec, sys.stdout.buffer, None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            signal.signal(number, node.stop)
        return node.run()


if __name__ == "__main__":
    sys.exit(main(json.loads(Path(sys.argv[1]).read_bytes())))
