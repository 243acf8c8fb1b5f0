"""Train the built-in model for real, before and after one change."""

import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from stepwatch import rundir, suite
from stepwatch.analysis.verdicts.comparison import compare_runs
from stepwatch.errors import ServiceError
from stepwatch.flows.execute.run import RunOptions, SuiteResult, run_cases
from stepwatch.flows.keep import upkeep
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.report import write_site
from stepwatch.model.accelerator import CPU
from stepwatch.model.verdict import Verdict
from stepwatch.services.programs import call
from stepwatch.suite.cases import Case, CaseFilter, plan
from stepwatch.suite.load import load_suite

SUITE = Path(suite.__file__).with_name("demo.yaml")
_REPEATS = 3
"""One run a side proves nothing on a machine that does anything else."""
_FOR_AN_ACCELERATOR = {
    "width": 2048,
    "heads": 16,
    "layers": 4,
    "sequence_length": 512,
    "per_device_batch_size": 4,
    "precision": "bf16",
}
"""The suite's model is sized for a CPU. On a GPU its step would be all launch overhead, and too noisy to judge."""


@dataclass(frozen=True)
class Demo:
    result: SuiteResult
    verdict: Verdict | None = None
    report: Path | None = None
    """Both are None if a run went wrong."""


def demo_case(accelerator: str | None = None) -> Case:
    """The built-in trainer on this machine."""
    return plan(load_suite(SUITE), CaseFilter(accelerator=accelerator))[0]


def sized_for(case: Case, backend: str) -> Case:
    """The case with a model that keeps the devices of a JAX backend busy."""
    if backend == CPU:
        return case
    return case.changed(settings={key: str(value) for key, value in _FOR_AN_ACCELERATOR.items()})


def jax_backend() -> str:
    """JAX itself is asked, because a machine with a GPU may have a JAX that cannot use it."""
    try:
        return call([sys.executable, "-c", "import jax; print(jax.default_backend())"]).split()[-1]
    except ServiceError:  # the run says what is wrong with JAX
        return CPU


def demo() -> Demo:
    """The runs replace those of an earlier demo in the local store, and never go to a server."""
    case, total = sized_for(demo_case(), jax_backend()), SuiteResult()
    own = [f"suite={case.suite.name}"]
    if Workspace().find(own):
        upkeep.remove(Workspace(), own, dry_run=False)
    with TemporaryDirectory(prefix="stepwatch-") as cache:
        for on in ("false", "true"):
            changed = case.changed(settings={"log_median": on}, env={"JAX_COMPILATION_CACHE_DIR": cache})
            result = run_cases([changed], RunOptions(repeat=_REPEATS))
            total = SuiteResult(total.runs + result.runs, result.interrupted, result.error)
            if total.interrupted or total.error or any(run.outcome != "ok" for run in total.runs):
                return Demo(total)
    verdict = compare_runs(case.title, total.runs[:_REPEATS], total.runs[_REPEATS:])
    return Demo(total, verdict, write_site(rundir.home() / "demo-report", Workspace(), own, suite=SUITE))
