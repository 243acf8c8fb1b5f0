"""Stores runs in the background, so that a slow, locked or stalled store holds up no job."""

import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Event, Thread

from stepwatch.errors import ServiceError, StepwatchError
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.services.interrupts import Interrupt

_SECONDS_AFTER_INTERRUPT = 4
"""Enough for a store that works to take the last runs. What it has not taken by then stays in the outbox."""


class Delivery:
    """Empties the outbox whenever it is asked to. `warn` is told at once of a store that fails."""

    def __init__(self, workspace: Workspace, warn: Callable[[str], None]) -> None:
        self._workspace, self._warn = workspace, warn
        self.added: list[str] = []
        """The ids of the runs that were new to the store."""
        self._wanted, self._ending = Event(), Event()
        self._outcome: Future[None] = Future()
        # An executor's thread would keep the process alive for as long as the store does not answer.
        Thread(target=self._work, daemon=True).start()

    def request(self) -> None:
        """Say that a run has finished. This returns at once."""
        self._wanted.set()

    def finish(self, interrupt: Interrupt) -> None:
        """Wait until all that is owed is stored, or for a moment after an interrupt. Raises the store's error."""
        self._ending.set()
        self._wanted.set()
        patience = float("inf")
        while not wait([self._outcome], timeout=0.1).done:
            if interrupt:
                patience = min(patience, time.monotonic() + _SECONDS_AFTER_INTERRUPT)
            if time.monotonic() > patience:
                raise ServiceError(
                    "The store has not answered. The next run, or `stepwatch store sync`, delivers the runs."
                )
        self._outcome.result()

    def _work(self) -> None:
        try:
            self._deliver_while_jobs_run()
            self.added += outbox.deliver(self._workspace)
        except BaseException as error:  # noqa: BLE001 - `finish` raises it
            self._outcome.set_exception(error)
        else:
            self._outcome.set_result(None)

    def _deliver_while_jobs_run(self) -> None:
        """A store that has failed is tried again at the end, not after every run."""
        try:
            self._workspace.open_store().close()
            while self._wanted.wait() and not self._ending.is_set():
                self._wanted.clear()
                self.added += outbox.deliver(self._workspace)
        except StepwatchError as error:
            if not self._ending.is_set():
                self._warn(f"{error} Training goes on, and the store is tried again at the end.")
            self._ending.wait()
