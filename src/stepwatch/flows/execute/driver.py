"""Carry jobs through a launcher: so many at once, one poll for all, and an orderly end on Ctrl-C."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from stepwatch.errors import ServiceError
from stepwatch.flows.execute.flight import Flight
from stepwatch.flows.plan.jobs import Launch
from stepwatch.launchers.base import Launcher
from stepwatch.launchers.registry import launcher_of, parallel_of
from stepwatch.model.run import Run
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.interrupts import Interrupt

_TICK = 0.05


def drive(
    launches: Sequence[Launch], display: Display, interrupt: Interrupt, done: Callable[[Run], None]
) -> None:
    """Run jobs of one target, taking over those that are already submitted. `done` gets each run."""
    if not launches:
        return
    launcher = launcher_of(launches[0].job)
    driver = _Driver(launcher, display, parallel_of(launches[0].job), done)
    for launch in launches:
        flight = Flight(launch, launcher, display)
        if flight.attach():
            display.begin(launch.job, "taken over")
            driver.active.append(flight)
        else:
            driver.waiting.append(flight)
    try:
        while driver.active or (driver.waiting and not interrupt):
            driver.turn(bool(interrupt))
    except OSError:
        driver.cancel([*driver.active])
        raise


@dataclass
class _Driver:
    launcher: Launcher
    display: Display
    parallel: int
    done: Callable[[Run], None]
    waiting: deque[Flight] = field(default_factory=deque)
    active: list[Flight] = field(default_factory=list)
    _changed: float = field(default_factory=time.monotonic)
    _polled: float = float("-inf")
    _stopping: set[str] = field(default_factory=set)
    _complaint: str = ""

    def turn(self, interrupted: bool) -> None:
        if self.waiting and len(self.active) < self.parallel and not interrupted:
            flight = self.waiting.popleft()
            self.display.begin(flight.job, "submitted" if self.launcher.holds(flight.job) else "started")
            self.active.append(flight)
            flight.submit()
            self._changed = time.monotonic()
        for flight in self.active:
            flight.follow()
            if interrupted:
                flight.stop("cancelled", "stepwatch was interrupted.")
        self._poll()
        for flight in [flight for flight in self.active if flight.status.state == "ended"]:
            self._end(flight)
        if self.active:
            time.sleep(_TICK)

    def _poll(self) -> None:
        """Ask often while things change, and less and less while they do not."""
        now = time.monotonic()
        live = {f.record.handle: f for f in self.active if f.record.handle and f.status.state != "ended"}
        stopping = {handle for handle, flight in live.items() if flight.record.stopped}
        if stopping - self._stopping:
            self._stopping, self._changed, self._polled = stopping, now, float("-inf")
        if not live or now - self._polled < min(self.launcher.interval, 0.25 + (now - self._changed) / 5):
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

    def _end(self, flight: Flight) -> None:
        flight.release()
        self._changed = time.monotonic()
        if flight.may_retry:
            self.display.state(flight.job, f"{flight.status.reason}; starting again")
            flight.retry()
            return
        self.active.remove(flight)
        run = flight.finish()
        self.display.end(flight.job, run)
        self.done(run)
