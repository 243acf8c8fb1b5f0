"""What a GitHub job shows of some verdicts."""

from collections.abc import Iterable, Sequence

from stepwatch.analysis.verdicts.groups import regressions_in
from stepwatch.model.incident import Incident
from stepwatch.model.run import Note
from stepwatch.model.verdict import Verdict
from stepwatch.reports.ci.alerts import verdict_annotations
from stepwatch.reports.ci.markdown import verdicts_markdown


def job_summary(
    verdicts: Sequence[Verdict],
    sides: tuple[str, str],
    incidents: Sequence[Incident],
    warnings: Sequence[Note],
) -> tuple[str, Iterable[str]]:
    """Its summary and its annotations. `incidents` are the open ones."""
    every = [*incidents, *regressions_in(verdicts)]
    return verdicts_markdown(verdicts, every, sides, warnings), verdict_annotations(verdicts, every)
