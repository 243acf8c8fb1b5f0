"""Reports of what the gate finds."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from stepwatch.analysis.views.period import Period, period_of
from stepwatch.errors import ServiceError, StepwatchError
from stepwatch.flows.judge.archive import StoreArchive
from stepwatch.flows.judge.check import Checked, NothingToJudge, check
from stepwatch.flows.judge.record import recorded
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.issues import keep_issues
from stepwatch.flows.publish.notify import notify, notify_of_outage, webhook
from stepwatch.flows.publish.site import MAX_SIZE, Dashboard, incidents_to_show, steps_to_take
from stepwatch.model.run import Note
from stepwatch.model.verdict import Verdict
from stepwatch.reports.ci.junit import junit
from stepwatch.reports.ci.markdown import verdicts_markdown
from stepwatch.services import github
from stepwatch.services.outputs import write
from stepwatch.store.database import NotAStore
from stepwatch.text import count


@dataclass(frozen=True, kw_only=True)
class Wanted:
    """Where reports go. The file `-` is standard output."""

    html: str | None = None
    max_size: int | None = None
    """Of the site, in bytes."""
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
    """Make every report. The issues come first, for what people decided there. No failure stops another report."""
    failures: list[StepwatchError] = []
    if wanted.issues:
        try:
            say(f"Opened or updated {count(keep_issues(workspace, suite, words), 'issue')}.")
        except StepwatchError as error:
            failures.append(error)
    try:
        since = workspace.selection(*words).since
        checked = check(
            words,
            suite=suite,
            min_change=min_change,
            workspace=workspace,
            with_history=bool(wanted.html),
            every_run=since is not None,
        )
    except (ServiceError, NotAStore) as error:
        if wanted.notify:
            notify_of_outage(error, webhook(), workspace)
        raise
    except NothingToJudge as error:
        # Profiled runs and tunings are never judged, and are worth a site all the same.
        unjudged = Checked(warnings=[Note("nothing-judged", str(error))])
        only_site = wanted == Wanted(html=wanted.html, max_size=wanted.max_size)
        if (
            not only_site
            or (dashboard := Dashboard(unjudged, workspace.selection(*words), workspace)).is_empty
        ):
            raise
        say(_published(dashboard, wanted, say))
        return []
    summary = _summary(checked, _period(checked, since, workspace) if since else None)

    def on_record() -> Checked:
        return recorded(workspace, suite, words, judged=checked if checked.is_usual else None)

    makers: list[tuple[object, Callable[[], str]]] = [
        (wanted.markdown, lambda: _written(str(wanted.markdown), summary)),
        (wanted.junit, lambda: _written(str(wanted.junit), junit(checked.verdicts, checked.open_incidents))),
        (
            wanted.html,
            lambda: _published(Dashboard(checked, workspace.selection(*words), workspace), wanted, say),
        ),
        (wanted.comment, lambda: _commented(summary, words)),
        (wanted.notify, lambda: f"Posted {count(notify(on_record(), webhook(), workspace), 'message')}."),
    ]
    for make in (make for asked, make in makers if asked):
        try:
            if line := make():
                say(line)
        except StepwatchError as error:
            failures.append(error)
    if failures:
        raise type(failures[0])("\n".join(map(str, failures)))
    return checked.verdicts


def _period(checked: Checked, since: datetime, workspace: Workspace) -> Period:
    cases = {each.verdict.name: (each.subject, each.suite) for each in checked.series.values()}
    with workspace.open_store() as store:
        return period_of(since, checked.incidents, cases, StoreArchive(store))


def _summary(checked: Checked, period: Period | None) -> str:
    newest = {
        key: replace(run, control=replace(run.control, metrics=each.subject.policy.metrics))
        for key, each in checked.series.items()
        if (run := each.subject.newest).outcome == "ok"
    }
    return verdicts_markdown(
        checked.verdicts,
        incidents_to_show(checked),
        warnings=checked.warnings,
        link=github.job_address(),
        newest=newest,
        steps=steps_to_take(checked),
        dashboard=github.dashboard_address(),
        period=period,
    )


def _published(dashboard: Dashboard, wanted: Wanted, say: Callable[[str], None]) -> str:
    published = dashboard.write(Path(str(wanted.html)), wanted.max_size or MAX_SIZE)
    for note in published.notes:
        say(f"warning: {note.message} [{note.code}]")
    return f"Wrote {published.index.absolute()}"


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
    checked = check(words, suite=suite, workspace=workspace, with_history=True)
    return Dashboard(checked, workspace.selection(*words), workspace).write(folder).index
