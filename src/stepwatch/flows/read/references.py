"""What share of their references some runs reach."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stepwatch.analysis.run.references import shares_of
from stepwatch.errors import UserError
from stepwatch.model.metrics import metrics_with
from stepwatch.model.reference import Share
from stepwatch.model.run import RunInfo
from stepwatch.readers.references import published_references
from stepwatch.suite import find_suite


def shares_by_run(runs: Sequence[RunInfo], suite: Path | None = None) -> dict[str, list[Share]]:
    """By id. The suite at a path decides, or else the one here; without one, a run brings its own references."""
    if suite or find_suite():
        from stepwatch.suite.policies import (
            Policies,
        )  # reading a log starts quicker without the suite's schema

        with suppress(UserError):  # a broken suite is for the commands that need it to name
            policies = Policies.at(suite)
            return {
                run.id: shares_of(run, policy.references, metrics_with(policy.metrics))
                for run, policy in zip(runs, map(policies.of_log, runs), strict=True)
            }
    return {
        run.id: shares_of(run, (*run.control.references, *published_references()), run.metric_table)
        for run in runs
    }
