"""Gets an experiment's runs into the store by way of the outbox, as plain runs get there."""

from collections.abc import Callable, Iterable

from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.delivery import Delivery
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.services.interrupts import interrupts


class Keeper:
    """The store is not opened until there is a run for it."""

    def __init__(self, workspace: Workspace, warn: Callable[[str], None]) -> None:
        self._workspace, self._warn = workspace, warn
        self._delivery: Delivery | None = None

    def promise(self, ids: Iterable[str]) -> None:
        """Owe runs to the store. If this command does not deliver them, the next run does."""
        outbox.promise(ids, self._workspace)

    def deliver(self) -> None:
        """Begin to store the promised runs that have finished. This returns at once."""
        self._delivery = self._delivery or Delivery(self._workspace, warn=self._warn)
        self._delivery.request()

    def wait(self) -> None:
        """Until the delivery is over. Raises the store's error."""
        delivery, self._delivery = self._delivery, None
        if delivery:
            with interrupts() as interrupt:
                delivery.finish(interrupt)
            if interrupt:
                raise KeyboardInterrupt
