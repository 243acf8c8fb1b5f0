"""One job under way: its launch record, its logs as they grow, and the run that it becomes."""

import contextlib
import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import takewhile
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.execute.collect import collect
from stepwatch.flows.execute.host import observed
from stepwatch.flows.execute.referee import Referee
from stepwatch.flows.plan.jobs import Launch
from stepwatch.launchers import staging
from stepwatch.launchers.base import Allocator, Launcher
from stepwatch.model.job import WORK, Status
from stepwatch.model.run import Ending, Outcome, Run
from stepwatch.model.stopping import STOPPED_EARLY, EarlyStop
from stepwatch.reports.terminal.progress import Display
from stepwatch.trainers.live import Progress, Watcher

RECORD = "launch.json"
_READ_BYTES = 4 << 20


@dataclass(frozen=True)
class LaunchRecord:
    """What a later stepwatch needs to take a job over. It is written before the job is submitted."""

    submitted: float
    handle: str | None = None
    retries: int = 0
    stopped: Outcome | None = None
    """Why stepwatch asked for the job to end. `ok` is for a run that had told enough."""
    reason: str = ""
    follows: bool = False
    """Whether it waits for another job in its allocation, and so not in the queue."""


def read_launch_record(folder: Path) -> LaunchRecord | None:
    """None for a job that was never submitted."""
    try:
        return LaunchRecord(**json.loads((folder / RECORD).read_bytes()))
    except FileNotFoundError:
        return None


def was_interrupted(folder: Path) -> bool:
    """Whether a finished run was cancelled by stepwatch itself, and so is no result."""
    record = read_launch_record(folder)
    return bool(record and record.stopped == "cancelled" and rundir.read(folder).outcome == "cancelled")


def _sentence(reason: str) -> str:
    named = reason.startswith("stepwatch") or reason.partition(" ")[0].endswith(":")
    return reason and f"{reason if named else reason[0].upper() + reason[1:]}".rstrip(".") + "."


class Flight:
    """A job from its submission to its run."""

    def __init__(self, launch: Launch, launcher: Launcher, display: Display) -> None:
        self.launch, self.job, self.launcher, self.display = launch, launch.job, launcher, display
        self.record = read_launch_record(self.job.folder) or LaunchRecord(time.time())
        self.status = Status("queued")
        self._offsets = [0] * self.job.nodes
        self._begin_attempt(watched=False)

    def _begin_attempt(self, watched: bool) -> None:
        self._watched = watched
        self._watchers = [Watcher(self.launch.declared.pattern) for _ in range(self.job.nodes)]
        self._ready: float | None = None
        self._stepped = False
        self._quiet_since: float | None = None
        self._first_step_seconds: float | None = None
        self._referee = Referee(self.launch.early_stop or EarlyStop())

    def _note(self, record: LaunchRecord) -> None:
        self.record = record
        self.job.folder.mkdir(parents=True, exist_ok=True)
        rundir.write_atomically(self.job.folder / RECORD, json.dumps(asdict(record)).encode())

    def attach(self) -> bool:
        """Take over the job if it has been submitted."""
        if not self.record.handle and (self.job.folder / RECORD).exists():
            self._note(replace(self.record, handle=self.launcher.find(self.job)))
        return self.record.handle is not None

    def prepare(self) -> None:
        """Begin an attempt, which is on record before the launcher hears of it."""
        self._begin_attempt(watched=True)
        self._note(LaunchRecord(time.time(), retries=self.record.retries))
        self.status = Status("queued")

    def accept(self, handle: str, follows: bool) -> None:
        self._note(replace(self.record, handle=handle, follows=follows))

    def refuse(self, reason: str) -> None:
        self.status = Status("ended", None, "failed", reason)

    @property
    def may_retry(self) -> bool:
        """Only what is no fault of the job's is worth another try."""
        if self.record.stopped or self.status.outcome not in ("preempted", "node_failure"):
            return False
        return self.status.lost_its_turn or self.record.retries < self.job.target.retries

    def count_retry(self) -> None:
        if not self.status.lost_its_turn:
            self.record = replace(self.record, retries=self.record.retries + 1)

    def stop(self, outcome: Outcome, reason: str) -> None:
        """Have the job ended, keeping its steps. The first reason stands."""
        if not self.record.stopped and self.status.state != "ended":
            self.record = replace(self.record, stopped=outcome, reason=reason)
            with contextlib.suppress(OSError):  # a full disk must not keep a job running
                self._note(self.record)

    def follow(self) -> bool:
        """Read what has been printed, and keep the hang limit. Says whether there was anything."""
        now = time.monotonic()
        if self._ready is None and staging.read_record(self.job.folder / staging.NODES / "rank0.jsonl").get(
            "ready"
        ):
            self._ready = self._quiet_since = now
        printed = False
        for rank, watcher in enumerate(self._watchers):
            if data := self._read(rank):
                printed = True
                self.display.output(self.job, rank, data)
                if progress := watcher.feed(data):
                    self._quiet_since = now
                    self.display.step(self.job, progress.step, progress.seconds, progress.remaining)
                    if progress.recognised:
                        self._take_step(rank, progress, now)
        limit, since = self.launch.hang_timeout, self._quiet_since
        if self.status.state == "queued" and since:
            self._quiet_since = now  # a suspended job has not hung
        elif limit and since and now - since > limit:
            self.stop("hung", f"it showed no new step for {limit:g} s")
        return printed

    def _take_step(self, rank: int, progress: Progress, now: float) -> None:
        if not self._stepped and self._ready is not None and self._watched:
            self._first_step_seconds = now - self._ready
        self._stepped = True
        if rank == 0 and (why := self._referee.call(progress)) and self.status.state == "running":
            self.stop("ok", why)

    def _read(self, rank: int) -> bytes:
        try:
            with (self.job.folder / rundir.LOGS / f"rank{rank}.log").open("rb") as log:
                log.seek(self._offsets[rank])
                data = log.read(_READ_BYTES)
        except FileNotFoundError:
            return b""
        self._offsets[rank] += len(data)
        return data

    def release(self) -> None:
        """Read the last of an ended attempt, and have the launcher clear up."""
        while self.display.raw and self.follow():
            pass
        self.follow()
        try:
            if self.record.handle:
                self.launcher.release(self.record.handle, self.job)
        except ServiceError as error:
            self.display.say(f"{self.job.name}: {error}")

    def finish(self) -> Run:
        """The run of a job that has ended."""
        records = staging.read_records(self.job)
        started = [record["started"] for record in records if "started" in record]
        ended = [record["ended"] for record in records if "exit_code" in record and "ended" in record]
        # A job that finished by itself just as it was asked to stop is a good run.
        stopped = self.record.stopped if self.status.exit_code != 0 or self.status.outcome else None
        if stopped == "ok" and self.status.outcome != "cancelled":  # and one that failed by itself is not
            stopped = None
        ending = Ending(
            exit_code=self.status.exit_code,
            seconds=max(max(ended, default=time.time()) - min(started), 0) if started else 0,
            outcome=stopped or self.status.outcome,
            reason=_sentence(self.record.reason if stopped else self.status.reason),
            first_step_seconds=self._first_step_seconds,
        )
        queued = min(started) if self.record.follows and started else self.record.submitted
        declared = observed(self.launch.declared, self.job, records, queued)
        if stopped == "ok":
            declared = replace(declared, facts={**declared.facts, STOPPED_EARLY: self.record.reason})
        if self.record.retries:
            declared = replace(declared, facts={**declared.facts, "retries": self.record.retries})
        (self.job.folder / rundir.LOGS).mkdir(parents=True, exist_ok=True)
        try:
            run = collect(self.job.id, declared, ending, records, self.job.workdir)
        except OSError:  # its checkpoints may be what filled the disk
            self._clear_work()
            run = collect(self.job.id, declared, ending, records, self.job.workdir)
        self._clear_work()
        return run

    def _clear_work(self) -> None:
        if not self.launch.keep_work:
            shutil.rmtree(self.job.folder / WORK, ignore_errors=True)


def submit(flights: Sequence[Flight], after: str | None = None) -> list[Flight]:
    """Start an attempt of the first flight, and of those after it that can share its allocation, and return them.

    One that the launcher refuses has ended.
    """
    first, launcher = flights[0], flights[0].launcher
    if first.launch.refusal:
        first.prepare()
        first.refuse(first.launch.refusal)
        return [first]
    shares = isinstance(launcher, Allocator) and launcher.holds(first.job)
    offered = list(takewhile(lambda flight: not flight.launch.refusal, flights)) if shares else [first]
    for flight in offered:
        flight.prepare()
    try:
        if isinstance(launcher, Allocator):
            handles = launcher.submit_together([flight.job for flight in offered], after)
        else:
            handles = [launcher.submit(first.job, after)]
    except ServiceError as error:
        handles = _found(offered)
        if not handles:
            first.refuse(str(error))
            return [first]
    for position, (flight, handle) in enumerate(zip(offered, handles, strict=False)):
        flight.accept(handle, follows=position > 0)
    return offered[: len(handles)]


def _found(flights: Sequence[Flight]) -> list[str]:
    """A busy scheduler may take jobs and still fail to say so."""
    handles = []
    with contextlib.suppress(ServiceError):
        for flight in flights:
            if not (handle := flight.launcher.find(flight.job)):
                break
            handles.append(handle)
    return handles
