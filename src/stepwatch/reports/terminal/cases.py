"""Cases as `stepwatch list` shows them."""

from collections.abc import Sequence
from typing import Any

from stepwatch.suite.cases import Case
from stepwatch.text import table


def case_to_json(case: Case) -> dict[str, Any]:
    """A case as `--json` prints it."""
    benchmark = case.benchmark
    return {
        "suite": case.suite.name,
        "name": benchmark.name,
        "labels": dict(case.labels),
        "trainer": benchmark.trainer,
        "target": case.target_name,
        "tags": benchmark.tags,
    }


def cases_table(cases: Sequence[Case]) -> str:
    """One row a case."""
    rows = [
        (case.title, case.benchmark.trainer or "command", case.target_name, ", ".join(case.benchmark.tags))
        for case in cases
    ]
    return table([("case", "trainer", "target", "tags"), *rows])
