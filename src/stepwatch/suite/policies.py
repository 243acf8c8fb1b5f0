"""Which settings a case is judged by."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from stepwatch.errors import UserError
from stepwatch.model.metrics import DeclaredMetric, metrics_with
from stepwatch.model.policy import Policy
from stepwatch.model.run import RunInfo
from stepwatch.readers.accelerators import usual_name
from stepwatch.readers.references import published_references
from stepwatch.suite import find_suite
from stepwatch.suite.checks import Checks
from stepwatch.suite.load import load_suite
from stepwatch.suite.metrics import declared_metrics
from stepwatch.suite.references import references_in
from stepwatch.suite.schema import Benchmark, Suite

_NO_CHECKS = Checks.model_validate({})


@dataclass(frozen=True)
class _Layer:
    """One `checks:` of a suite."""

    checks: Checks
    accelerator: str | None = None
    """The only one on which it holds."""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "_Layer":
        keys = {key: value for key, value in data.items() if key != "accelerator"}
        return cls(Checks.model_validate(keys), data.get("accelerator"))

    def to_json(self) -> dict[str, Any]:
        keys = self.checks.model_dump(mode="json", exclude_defaults=True)
        return keys | {"accelerator": self.accelerator} if self.accelerator else keys

    def holds_on(self, accelerator: str | None) -> bool:
        if self.accelerator is None or accelerator is None:
            return self.accelerator is None
        return usual_name(str(self.accelerator)).lower() == usual_name(accelerator).lower()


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

    def of_benchmark(self, benchmark: Benchmark | None, accelerator: str | None = None) -> Policy:
        """For a benchmark of the suite, or for a case that the suite does not name."""
        if self.suite is None:
            return self._layered(Policy(), (), accelerator)
        layers = [self.suite.defaults, *filter(None, [benchmark])]
        metrics = declared_metrics(
            {name: metric for layer in layers for name, metric in layer.metrics.items()}
        )
        owner = next(filter(None, (layer.owner for layer in reversed(layers))), self.suite.owner)
        references = references_in(
            benchmark.reference if benchmark else {}, metrics_with(metrics), self.suite.name
        )
        base = Policy(metrics=metrics, owner=owner, references=tuple(references))
        return self._layered(base, self._checks_of(benchmark), accelerator)

    def of_run(self, run: RunInfo) -> Policy:
        """For the case of which this is the newest run."""
        accelerator, control = run.facts.get("accelerator"), run.control
        if self.suite and run.suite in (None, self.suite.name):
            policy = self.of_benchmark(self.benchmarks.get(run.name), accelerator)
            return (
                policy
                if run.name in self.benchmarks
                else replace(policy, metrics=(*control.metrics, *policy.metrics))
            )
        try:
            base = Policy(metrics=control.metrics, owner=control.owner, references=control.references)
            return self._layered(
                base, [_Layer.from_json(layer or {}) for layer in control.checks], accelerator
            )
        except (ValidationError, ValueError):
            raise UserError(
                f"Run {run.id} was launched with checks that this version cannot read. Upgrade, or give --suite."
            ) from None

    def of_log(self, run: RunInfo) -> Policy:
        """A file may have any name, so a suite of one benchmark speaks for it."""
        if self.suite and run.suite is None and len(self.suite.benchmarks) == 1:
            return self.of_benchmark(self.suite.benchmarks[0], run.facts.get("accelerator"))
        return self.of_run(run)

    def checks_to_carry(self, benchmark: Benchmark) -> tuple[dict[str, Any], ...]:
        """As `Control.checks` holds them. Which accelerator a run is on may show only once it runs."""
        layers = tuple(layer.to_json() for layer in self._checks_of(benchmark))
        return layers if any(layers) else ()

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

    def _checks_of(self, benchmark: Benchmark | None) -> Iterator[_Layer]:
        """The suite's and then the benchmark's, each followed by what differs on accelerators."""
        assert self.suite
        # A case's benchmark has lost its `accelerators`, whose settings were applied.
        as_written = self.benchmarks.get(benchmark.name) if benchmark else None
        pairs = (
            (self.suite.checks, self.suite.defaults),
            (benchmark.checks if benchmark else None, as_written),
        )
        for checks, holder in pairs:
            yield _Layer(checks or _NO_CHECKS)
            for name, part in holder.accelerators.items() if holder else ():
                if part.checks:
                    yield _Layer(part.checks, name)

    def _layered(self, policy: Policy, layers: Iterable[_Layer], accelerator: str | None) -> Policy:
        for layer in layers:
            if layer.holds_on(accelerator):
                policy = layer.checks.over(policy)
        policy = replace(policy, references=(*policy.references, *published_references()))
        if self.min_change is not None:
            policy = replace(policy, min_change=self.min_change)
        if self.noise is not None:
            policy = replace(policy, noise=self.noise, repeat_noise=self.noise)
        return policy
