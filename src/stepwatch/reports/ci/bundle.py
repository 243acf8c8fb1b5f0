"""The cover page of a bundle."""

from collections.abc import Iterator, Mapping, Sequence

from stepwatch.model.incident import Incident
from stepwatch.model.run import RunInfo
from stepwatch.model.series import identity
from stepwatch.model.verdict import Verdict
from stepwatch.reports.terminal.runs import diagnosis_lines
from stepwatch.reports.terminal.verdicts import verdicts_table
from stepwatch.text import table


def cover_page(
    verdicts: Sequence[Verdict], incidents: Sequence[Incident], runs: Mapping[str, Mapping[str, RunInfo]]
) -> str:
    """The verdicts, then for each case what it is and how to reproduce its runs, which are given by role."""
    parts = [
        verdicts_table(verdicts, incidents=incidents),
        *(part for verdict in verdicts for part in _case(verdict.name, runs[verdict.name])),
    ]
    return "\n\n".join(parts) + "\n"


def _case(name: str, runs: Mapping[str, RunInfo]) -> Iterator[str]:
    yield f"== {name}"
    if bad := runs.get("first bad"):
        yield table([[key, str(value)] for key, value in identity(bad).items() if value and key != "labels"])
    for role, run in runs.items():
        commit = f", commit {run.context.commit}" if run.context.commit else ""
        lines = [f"{role}: runs/{run.id}, {run.time:%Y-%m-%d %H:%M} UTC{commit}"]
        lines += diagnosis_lines(run.diagnosis) if run.diagnosis else ()
        yield "\n  ".join([*lines, run.command or "(imported: its command is not known)"])
