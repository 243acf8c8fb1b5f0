"""Reports of what the gate finds."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from stepwatch import rundir
from stepwatch.analysis.gate.incidents import regressions_in
from stepwatch.errors import ServiceError, StepwatchError
from stepwatch.flows.judge.check import Checked, JudgedSeries, check
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.issues import keep_issues
from stepwatch.flows.publish.notify import notify, notify_of_outage, webhook
from stepwatch.model.incident import Incident
from stepwatch.model.run import RunInfo
from stepwatch.model.verdict import Verdict
from stepwatch.reports.ci.junit import junit
from stepwatch.reports.ci.markdown import verdicts_markdown
from stepwatch.reports.site.html import Site
from stepwatch.reports.site.series import Series
from stepwatch.services import github
from stepwatch.services.outputs import write
from stepwatch.store.store import Store
from stepwatch.text import count

_RUNS_WITH_STEPS, _LEAST_A_SERIES = 2000, 10
_STEPS_A_SERIES = 1_000_000
"""Older runs get no charts once the newer ones have so many steps between them: reading those takes a second."""
_LINES_AROUND, _LONGEST_LINE = 8, 500


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Where reports go. The file `-` is standard output."""

    html: str | None = None
    markdown: str | None = None
    junit: str | None = None
    comment: bool = False
    notify: bool = False
    issues: bool = False


def report(
    wanted: Wanted,
    words: Sequence[str],
    say: Callable[[str], None],
    *,
    suite: Path | None = None,
    min_change: float | None = None,
    workspace: Workspace,
) -> Sequence[Verdict]:
    """Judge once, and make every report. Files come first, and a service that fails does not stop the other."""
    try:
        checked = check(
            words, suite=suite, min_change=min_change, workspace=workspace, with_history=bool(wanted.html)
        )
    except ServiceError as error:
        if wanted.notify:
            notify_of_outage(error, webhook(), workspace)
        raise
    summary = verdicts_markdown(
        checked.verdicts, _incidents(checked), warnings=checked.warnings, link=github.job_address()
    )
    makers: list[tuple[object, Callable[[], str]]] = [
        (wanted.markdown, lambda: _written(str(wanted.markdown), summary)),
        (wanted.junit, lambda: _written(str(wanted.junit), junit(checked.verdicts, checked.open_incidents))),
        (wanted.html, lambda: f"Wrote {site_of(checked, Path(str(wanted.html)), workspace).absolute()}"),
        (wanted.comment, lambda: _commented(summary, words)),
        (wanted.notify, lambda: f"Posted {count(notify(checked, webhook(), workspace), 'message')}."),
        (wanted.issues, lambda: f"Opened or updated {count(keep_issues(checked, workspace), 'issue')}."),
    ]
    failures = []
    for make in (make for asked, make in makers if asked):
        try:
            if line := make():
                say(line)
        except StepwatchError as error:
            failures.append(error)
    if failures:
        raise type(failures[0])("\n".join(map(str, failures)))
    return checked.verdicts


def _incidents(checked: Checked) -> list[Incident]:
    """The open ones, and the regressions of a pull request."""
    return [*checked.open_incidents, *regressions_in(checked.verdicts)]


def _written(path: str, text: str) -> str:
    if path == "-":
        sys.stdout.buffer.write(text.encode())
        return ""
    write(path, text)
    return f"Wrote {path}"


def _commented(summary: str, words: Sequence[str]) -> str:
    found = github.PullRequest.current()
    return (
        f"Commented: {found.comment(summary, words)}" if found else "No comment: this is not a pull request."
    )


def write_site(
    folder: Path, workspace: Workspace, words: Sequence[str] = (), *, suite: Path | None = None
) -> Path:
    """Judge the selected series, write the site, and return its index.html."""
    return site_of(check(words, suite=suite, workspace=workspace, with_history=True), folder, workspace)


def site_of(checked: Checked, folder: Path, workspace: Workspace) -> Path:
    """Write the site of a check that was made with its history."""
    site = Site(folder)
    share = max(_RUNS_WITH_STEPS // max(len(checked.series), 1), _LEAST_A_SERIES)
    with workspace.open_store() as store:
        for judged in checked.series.values():
            series = _series(store, judged)
            if series.runs:  # else pruned meanwhile
                chosen = _worth_steps(series, share)
                excerpts = {run.id: _log_excerpt(run) for run in chosen}
                site.add(series, store.with_steps(chosen), excerpts)
    return site.finish(_incidents(checked), checked.warnings, rundir.now())


def _series(store: Store, judged: JudgedSeries) -> Series:
    line = judged.subject.line
    runs = store.infos([*line.history["id"], *(() if line.proposed is None else line.proposed["id"])])
    return Series(
        judged.verdict,
        line.judged.identity,
        judged.distinctions,
        runs,
        judged.suite.curves[judged.subject],
        judged.suite.hits.get(line.judged.key, []),
    )


def _worth_steps(series: Series, share: int) -> list[RunInfo]:
    """Landmarks, the newest runs, and the newest failures."""
    landmarks, chosen, steps, failures = series.landmarks(), [], 0, 0
    for age, run in enumerate(reversed(series.runs)):
        failures += run.outcome != "ok"
        recent = age < share or (run.outcome != "ok" and failures <= _LEAST_A_SERIES)
        if run.id in landmarks or (recent and steps < _STEPS_A_SERIES):
            chosen.append(run)
            steps += run.summary.count
    return chosen


def _log_excerpt(run: RunInfo) -> list[tuple[int, str]] | None:
    """The lines around a diagnosis. Only a launched run's own logs are read: their secrets are masked."""
    found = run.diagnosis
    if not (run.command and found and found.file and found.line and found.line_number):
        return None
    first = max(found.line_number - _LINES_AROUND, 1)
    try:
        with (rundir.path_of(run.id) / rundir.LOGS / Path(found.file).name).open("rb") as log:
            wanted = islice(log, first - 1, found.line_number + _LINES_AROUND)
            lines = {n: line.decode(errors="replace").rstrip() for n, line in enumerate(wanted, first)}
    except OSError:  # it ran on another machine, or was pruned
        return None
    if found.line[:40] not in lines.get(found.line_number, ""):
        return None
    return [(number, line[:_LONGEST_LINE]) for number, line in lines.items()]
