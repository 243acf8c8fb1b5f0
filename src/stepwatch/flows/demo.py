"""Train the built-in model for real."""

from pathlib import Path

from stepwatch import suite
from stepwatch.flows.run import Options, Result, run_cases
from stepwatch.suite.cases import plan
from stepwatch.suite.load import load_suite


def demo(store: str | None = None) -> Result:
    """Run the demo's suite, and store the run."""
    cases = plan(load_suite(Path(suite.__file__).with_name("demo.yaml")))
    return run_cases(cases, Options(store=store))
