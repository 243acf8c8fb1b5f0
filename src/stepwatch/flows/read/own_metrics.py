"""Logs and tables that stepwatch did not launch are read for the metrics that a suite declares."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from stepwatch.errors import UserError
from stepwatch.model.run import Control, Declared, Note
from stepwatch.suite import find_suite


def with_own_metrics(
    declared: Declared, suite: Path | None = None, warn: Callable[[list[Note]], None] = lambda _: None
) -> Declared:
    """With the metrics of the suite at a path, or else of the one here. If that is broken, it warns."""
    if suite is None and find_suite() is None:
        return declared
    from stepwatch.suite.policies import Policies  # reading a log starts quicker without the suite's schema

    try:
        metrics = Policies.at(suite).metrics_to_read(declared.name)
    except UserError as error:
        if suite:
            raise
        warn([Note("suite-unread", f"No metric of the suite here is read: {error}")])
        return declared
    return replace(declared, control=Control(metrics=metrics))
