"""Which settings a case is judged by."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import ValidationError

from stepwatch.errors import UserError
from stepwatch.model.metrics import DeclaredMetric
from stepwatch.model.policy import Policy
from stepwatch.model.run import RunInfo
from stepwatch.suite import find_suite
from stepwatch.suite.checks import Checks
from stepwatch.suite.load import load_suite
from stepwatch.suite.metrics import declared_metrics
from stepwatch.suite.schema import Benchmark, Suite


@dataclass(frozen=True)
class Policies:
    """The suite file decides; without one, a run brings what it was launched with. The command line outranks both."""

    suite: Suite | None = None
    min_change: float | None = None
    noise: float | None = None

    @classmethod
    def at(cls, path: Path | None, min_change: float | None = None, noise: float | None = None) -> "Policies":
        """With the suite at a path, or else the one here, if there is one."""
        return cls(load_suite(path) if path or find_suite() else None, min_change, noise)

    def of_benchmark(self, benchmark: Benchmark | None) -> Policy:
        """For a benchmark of the suite, or for a case that the suite does not name."""
        if self.suite is None:
            return self._layered(Policy(), ())
        layers = [self.suite.defaults, *filter(None, [benchmark])]
        metrics = {name: metric for layer in layers for name, metric in layer.metrics.items()}
        owner = next(filter(None, (layer.owner for layer in reversed(layers))), self.suite.owner)
        base = Policy(metrics=declared_metrics(metrics), owner=owner)
        return self._layered(base, (self.suite.checks, benchmark.checks if benchmark else None))

    def of_run(self, run: RunInfo) -> Policy:
        """For the case of which this is the newest run."""
        if self.suite and run.suite in (None, self.suite.name):
            policy = self.of_benchmark(self.benchmarks.get(run.name))
            return (
                policy
                if run.name in self.benchmarks
                else replace(policy, metrics=(*run.control.metrics, *policy.metrics))
            )
        try:
            layers = [Checks.model_validate(layer or {}) for layer in run.control.checks]
            return self._layered(Policy(metrics=run.control.metrics, owner=run.control.owner), layers)
        except (ValidationError, ValueError):
            raise UserError(
                f"Run {run.id} was launched with checks that this version cannot read. Upgrade, or give --suite."
            ) from None

    def of_log(self, run: RunInfo) -> Policy:
        """A file may have any name, so a suite of one benchmark speaks for it."""
        if self.suite and run.suite is None and len(self.suite.benchmarks) == 1:
            return self.of_benchmark(self.suite.benchmarks[0])
        return self.of_run(run)

    def metrics_to_read(self, name: str | None) -> tuple[DeclaredMetric, ...]:
        """Those of the benchmark of a name. For any other name, all that the suite declares."""
        if self.suite is None:
            return ()
        benchmarks = [self.benchmarks[name]] if name in self.benchmarks else self.suite.benchmarks[::-1]
        layers = (self.suite.defaults, *benchmarks)
        return declared_metrics({key: metric for layer in layers for key, metric in layer.metrics.items()})

    @cached_property
    def benchmarks(self) -> dict[str | None, Benchmark]:
        """By each name that they have or had."""
        benchmarks = self.suite.benchmarks if self.suite else []
        return {name: benchmark for benchmark in benchmarks for name in (*benchmark.was, benchmark.name)}

    def _layered(self, policy: Policy, layers: Iterable[Checks | None]) -> Policy:
        for checks in filter(None, layers):
            policy = checks.over(policy)
        if self.min_change is not None:
            policy = replace(policy, min_change=self.min_change)
        if self.noise is not None:
            policy = replace(policy, noise=self.noise, repeat_noise=self.noise)
        return policy
