"""What is shown on standard error while jobs run: a live line a job on a terminal, plain lines elsewhere."""

import codecs
import contextlib
import os
import secrets
import sys
import time
from collections import deque
from dataclasses import dataclass, field
from statistics import median
from typing import TYPE_CHECKING

from stepwatch.model.cost import Cost
from stepwatch.model.job import Job
from stepwatch.model.run import RunInfo
from stepwatch.model.stopping import STOPPED_EARLY
from stepwatch.text import count, number, printable

if TYPE_CHECKING:
    from rich.live import Live
    from rich.text import Text

_UNSETTLED = 3
"""The times of earlier steps say nothing about how long the rest will take."""
_PLAIN_SECONDS = 30
"""Between two progress lines of a job, where they cannot be redrawn."""


def duration(seconds: float) -> str:
    """`45s`, `3m20s`, `2h05m`."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def cost_text(cost: Cost) -> str:
    """`6 to 60 runs, 1.2 to 12 GPU hours: …`."""
    runs = (
        count(cost.runs[1], "run")
        if cost.runs[0] == cost.runs[1]
        else f"{cost.runs[0]:,} to {cost.runs[1]:,} runs"
    )
    if not cost.runs[1]:
        return runs
    if not (cost.gpu_hours and cost.seconds_per_run and cost.devices):
        return f"{runs}; the GPU hours are unknown until this case has run once, or has a `timeout`"
    each = f"a run takes {duration(cost.seconds_per_run)} on {count(cost.devices, 'device')}, going by {cost.basis}"
    return f"{runs}, {number(cost.gpu_hours[0], 2)} to {number(cost.gpu_hours[1], 2)} GPU hours: {each}"


@dataclass
class _Line:
    title: str
    state: str
    began: float
    printed: float = float("-inf")
    recent: deque[float] = field(default_factory=lambda: deque(maxlen=9))


class Display:
    """A context in which jobs are shown. With `raw`, what they print is passed on too."""

    def __init__(self, raw: bool = False, quiet: bool = False) -> None:
        self.raw, self._quiet = raw, quiet
        self._lines: dict[str, _Line] = {}
        self._begun = self._total = 0
        self._live: Live | None = None
        self._token = self._headline = ""
        self._decoders: dict[tuple[str, int], codecs.IncrementalDecoder] = {}

    def __enter__(self) -> "Display":
        interactive = sys.stderr.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"
        if interactive and not (self.raw or self._quiet):
            from rich.console import Console
            from rich.live import Live

            self._live = Live(
                console=Console(stderr=True), get_renderable=self._draw, transient=True, redirect_stdout=False
            )
            self._live.start()
        if self.raw and os.environ.get("GITHUB_ACTIONS"):
            # The runner would obey a line of a job's output that looks like one of its commands.
            self._token = secrets.token_hex(16)
            self._write(f"::stop-commands::{self._token}\n")
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()
            self._live = None
        if self._token:
            self._write(f"\n::{self._token}::\n")

    def expect(self, jobs: int) -> None:
        """Number the jobs that follow."""
        self._begun, self._total = 0, jobs

    def say(self, message: str) -> None:
        self._print(f"stepwatch: {message}")

    def headline(self, text: str) -> None:
        """A line that stays above those of the jobs, where they can be redrawn."""
        self._headline = text

    def begin(self, job: Job, state: str) -> None:
        self._begun += 1
        title = f"[{self._begun}/{self._total}] {job.name}" if self._total else job.name
        self._lines[job.id] = _Line(title, state, time.monotonic())
        self.state(job, state)

    def state(self, job: Job, state: str) -> None:
        line = self._lines[job.id]
        line.state = state
        if not self._live:
            self._print(f"{line.title}: {state}")

    def step(self, job: Job, step: int, seconds: float | None, remaining: int | None) -> None:
        if step < _UNSETTLED:
            self._lines[job.id].state = f"step {step}, warming up"
            return
        line, parts = self._lines[job.id], [f"step {step}"]
        if seconds is not None:
            line.recent.append(seconds)
            parts.append(f"{number(seconds)} s a step")
            if remaining:
                parts.append(f"{duration(median(line.recent) * remaining)} left")
        line.state = ", ".join(parts)
        if not self.raw and time.monotonic() - line.printed >= _PLAIN_SECONDS:
            line.printed = time.monotonic()
            self.state(job, line.state)

    def output(self, job: Job, rank: int, data: bytes) -> None:
        if self.raw:
            decoder = self._decoders.setdefault(
                (job.id, rank), codecs.getincrementaldecoder("utf-8")("replace")
            )
            prefix = f"{printable(job.name)}: " if len(self._lines) > 1 else ""
            prefix += f"{rank}: " if job.nodes > 1 else ""
            self._write("".join(prefix + line for line in decoder.decode(data).splitlines(keepends=True)))

    def end(self, job: Job, run: RunInfo) -> None:
        line = self._lines.pop(job.id)
        took = duration(run.facts.get("wall_seconds") or time.monotonic() - line.began)
        where = "" if run.outcome == "ok" else f"; see {job.folder / 'logs'}"
        outcome = (
            f"stopped early as {run.facts[STOPPED_EARLY]}" if STOPPED_EARLY in run.facts else run.outcome
        )
        self._print(f"{line.title}: {outcome}, {count(run.summary.count, 'step')} in {took}{where}")

    def _draw(self) -> "Text":
        from rich.text import Text

        now = time.monotonic()
        lines = [
            f"{line.title}: {line.state} ({duration(now - line.began)})" for line in [*self._lines.values()]
        ]
        return Text(
            "\n".join(map(printable, filter(None, [self._headline, *lines]))),
            no_wrap=True,
            overflow="ellipsis",
        )

    def _print(self, line: str) -> None:
        if self._live:
            self._live.console.out(printable(line), highlight=False)
        else:
            self._write(printable(line) + "\n")

    def _write(self, text: str) -> None:
        if not self._quiet:
            with contextlib.suppress(OSError):  # jobs go on when nobody is reading
                sys.stderr.write(text)
                sys.stderr.flush()
