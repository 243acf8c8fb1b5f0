"""Which settings each series is judged by."""

from pathlib import Path

from pydantic import ValidationError

from stepwatch.errors import UserError
from stepwatch.model.policy import Policy
from stepwatch.model.run import RunInfo
from stepwatch.model.series import Identity
from stepwatch.suite.checks import Checks, policy_from
from stepwatch.suite.load import find_suite, load_suite


class Policies:
    """The suite file decides; without one, a run brings the checks that it was launched with."""

    def __init__(self, path: Path | None, min_change: float | None) -> None:
        self._suite = load_suite(path) if path or find_suite() else None
        self._benchmarks = {b.name: b.checks for b in self._suite.benchmarks} if self._suite else {}
        self._min_change = min_change

    def of(self, series: Identity, newest: RunInfo) -> Policy:
        if self._suite and series["suite"] in (None, self._suite.name):
            layers = [self._suite.checks, self._benchmarks.get(series["name"])]
        else:
            layers = list(_recorded(newest))
        return policy_from(layers, self._min_change)


def _recorded(run: RunInfo) -> list[Checks]:
    try:
        return [Checks.model_validate(layer or {}) for layer in run.facts.get("checks", ())]
    except (TypeError, ValidationError):
        raise UserError(
            f"Run {run.id} was launched with checks that this version cannot read. Upgrade, or give --suite."
        ) from None
