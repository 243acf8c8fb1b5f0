"""Carry jobs through a launcher: so many at once, one poll for all, and an orderly end on Ctrl-C."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from stepwatch.errors import ServiceError
from stepwatch.flows.execute.flight import Flight, submit
from stepwatch.flows.plan.jobs import Launch
from stepwatch.launchers.base import Launcher
from stepwatch.launchers.registry import launcher_of, parallel_of
from stepwatch.model.run import Run
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.interrupts import Interrupt

_SHORTEST_TICK, _LONGEST_TICK = 0.004, 0.05


def drive(
    launches: Sequence[Launch],
    display: Display,
    interrupt: Interrupt,
    done: Callable[[Run], None],
    *,
    deadline: float = math.inf,
    patience: float = math.inf,
) -> None:
    """Run jobs of one target, taking over those that are already submitted. `done` gets each run.

    No allocation is begun after `deadline`, on the monotonic clock. Once no job has begun or ended for
    `patience` seconds, those that are under way are left to go on by themselves.
    """
    if not launches:
        return
    launcher = launcher_of(launches[0].job)
    driver = _Driver(launcher, display, parallel_of(launches[0].job), done)
    for together in allocations(launches):
        lane = _Lane()
        for flight in (Flight(launch, launcher, display) for launch in together):
            if flight.attach():
                display.begin(flight.job, "taken over")
                lane.submitted.append(flight)
            else:
                lane.to_submit.append(flight)
        if lane.submitted:
            driver.lanes.append(lane)
        else:
            driver.waiting.append(lane)
    try:
        while (driver.lanes or driver.waiting) and time.monotonic() - driver.changed < patience:
            if interrupt or time.monotonic() >= deadline:
                driver.waiting.clear()
            driver.turn(bool(interrupt))
    except OSError:
        driver.cancel(driver.active)
        raise


def allocations(launches: Sequence[Launch]) -> list[list[Launch]]:
    """The launches that run in turn on the same nodes. Most have those to themselves."""
    return [list(each) for _, each in groupby(launches, lambda launch: launch.allocation or launch.job.id)]


@dataclass
class _Lane:
    """One of the `parallel` places, which the jobs of an allocation keep until the last has ended."""

    submitted: list[Flight] = field(default_factory=list)
    to_retry: list[Flight] = field(default_factory=list)
    to_submit: list[Flight] = field(default_factory=list)


@dataclass
class _Driver:
    launcher: Launcher
    display: Display
    parallel: int
    done: Callable[[Run], None]
    waiting: deque[_Lane] = field(default_factory=deque)
    lanes: list[_Lane] = field(default_factory=list)
    changed: float = field(default_factory=time.monotonic)
    _polled: float = float("-inf")
    _stopping: set[str] = field(default_factory=set)
    _complaint: str = ""

    @property
    def active(self) -> list[Flight]:
        return [flight for lane in self.lanes for flight in lane.submitted]

    def turn(self, interrupted: bool) -> None:
        if self.waiting and len(self.lanes) < self.parallel:
            self.lanes.append(self.waiting.popleft())
        for lane in self.lanes:
            if not lane.submitted and not interrupted:
                self._submit(lane)
        for flight in self.active:
            flight.follow()
            if interrupted:
                flight.stop("cancelled", "stepwatch was interrupted.")
        self._poll()
        ended = [(lane, f) for lane in self.lanes for f in lane.submitted if f.status.state == "ended"]
        for lane, flight in ended:
            self._end(lane, flight)
        self.lanes = [
            lane
            for lane in self.lanes
            if lane.submitted or (not interrupted and (lane.to_retry or lane.to_submit))
        ]
        if not ended:
            time.sleep(min(max((time.monotonic() - self.changed) / 10, _SHORTEST_TICK), _LONGEST_TICK))

    def _submit(self, lane: _Lane) -> None:
        lane.submitted = submit([*lane.to_retry, *lane.to_submit])
        for flight in lane.submitted:
            if flight in lane.to_retry:
                lane.to_retry.remove(flight)
            else:
                lane.to_submit.remove(flight)
                self.display.begin(flight.job, "submitted" if self.launcher.holds(flight.job) else "started")
        self.changed = time.monotonic()

    def _poll(self) -> None:
        """Ask often while things change, and less and less while they do not."""
        now = time.monotonic()
        live = {f.record.handle: f for f in self.active if f.record.handle and f.status.state != "ended"}
        stopping = {handle for handle, flight in live.items() if flight.record.stopped}
        if stopping - self._stopping:
            self._stopping, self.changed, self._polled = stopping, now, float("-inf")
        if not live or now - self._polled < min(self.launcher.interval, 0.25 + (now - self.changed) / 5):
            return
        self.cancel([live[handle] for handle in stopping])
        try:
            statuses = self.launcher.poll({handle: flight.job for handle, flight in live.items()})
        except ServiceError as error:
            statuses = {}
            self._complain(error)
        self._polled = time.monotonic()
        for handle, status in statuses.items():
            if (
                status != live[handle].status
                and self.launcher.holds(live[handle].job)
                and status.state != "ended"
            ):
                self.display.state(live[handle].job, " ".join(filter(None, [status.state, status.reason])))
            live[handle].status = status

    def cancel(self, flights: list[Flight]) -> None:
        for flight in flights:
            try:
                if flight.record.handle:
                    self.launcher.cancel(flight.record.handle, flight.job)
            except ServiceError as error:
                self._complain(error)

    def _complain(self, error: ServiceError) -> None:
        if str(error) != self._complaint:
            self._complaint = str(error)
            self.display.say(f"{error} Still trying.")

    def _end(self, lane: _Lane, flight: Flight) -> None:
        flight.release()
        self.changed = time.monotonic()
        lane.submitted.remove(flight)
        if flight.may_retry:
            self.display.state(flight.job, f"{flight.status.reason}; starting again")
            flight.count_retry()
            lane.to_retry.append(flight)
            return
        run = flight.finish()
        self.display.end(flight.job, run)
        self.done(run)
