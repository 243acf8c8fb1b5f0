"""One GitHub issue for each incident, kept up to date and closed with it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path

from stepwatch import rundir
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.judge.decide import Triage
from stepwatch.flows.judge.record import recorded
from stepwatch.flows.keep import decisions, post_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.issue_decisions import decided_on
from stepwatch.model.decision import Decision
from stepwatch.model.headlines import headline, is_over
from stepwatch.model.incident import Incident
from stepwatch.model.times import moment
from stepwatch.reports.ci.markdown import incident_markdown
from stepwatch.services import web
from stepwatch.services.github import Repository, dashboard_address
from stepwatch.services.github_issues import Issue, Issues
from stepwatch.store.decisions import Post, claim, lease, read_posts, release
from stepwatch.store.git.address import is_git
from stepwatch.store.store import Store
from stepwatch.text import printable, shortened

_LONGEST_TITLE = 200
_OPENED, _SHOWN = "issue ", "shown "
"""How the events of its posts begin. A number follows: the issue's, or the time up to which its text goes."""


def keep_issues(workspace: Workspace, suite: Path | None = None, words: Sequence[str] = ()) -> int:
    """Take what people decided on the issues, and then open, rewrite or close them until they match the incidents.

    Returns how many were touched.
    """
    repository, checked = Repository.current("--issues"), recorded(workspace, suite, words)
    issues, channel, touched = Issues(repository), rundir.content_id(repository.api, repository.name), 0
    with workspace.open_store(write=True) as store, repository.failures("No issue in", "issues: write"):
        # In this order: what another job opens in between is then listed, or else still leased.
        posts = [post for post in read_posts(store) if post.channel == channel]
        numbers, shown = _numbers_after(_OPENED, posts), _numbers_after(_SHOWN, posts)
        existing = _issues_of(checked.on_record, numbers, issues)
        triage, decided = Triage(workspace, suite), list[Decision]()
        for incident in (each for each in checked.on_record if each.id in existing):
            until = moment(shown[incident.id]) if incident.id in shown else None
            decided += decided_on(existing[incident.id], incident, until, issues, checked, triage)
        if decided:
            decisions.record(decided, workspace)
            checked = recorded(workspace, suite, words, decided_on={str(each.incident) for each in decided})
        for incident in checked.on_record:
            issue, wanted, is_written = existing.get(incident.id), _wanted(incident, store), False
            if issue:
                is_written = _update(issues, issue, wanted)
            elif incident.state == "open" and not incident.muted_until and incident.id not in numbers:
                issue = _open(issues, wanted, channel, store)
                is_written = issue is not None
            if is_written:
                claim(store, [Post(channel, incident.id, f"{_SHOWN}{_known_until(incident, checked)}")])
                touched += 1
            if issue and incident.id not in numbers:
                _record(issue, incident, channel, store, workspace)
    return touched


def _numbers_after(beginning: str, posts: Sequence[Post]) -> dict[str, int]:
    """By incident, the highest among its posts of one kind."""
    alike = (post for post in posts if post.event.startswith(beginning))
    return dict(sorted((post.incident, int(post.event.removeprefix(beginning))) for post in alike))


def _issues_of(incidents: Sequence[Incident], numbers: Mapping[str, int], issues: Issues) -> dict[str, Issue]:
    """An issue whose label was taken off is found by its number."""
    found = web.with_retries(issues.by_incident)
    for name in (each.id for each in incidents if each.id in numbers and each.id not in found):
        if issue := web.with_retries(partial(issues.numbered, numbers[name])):
            found[name] = issue
    return found


def _known_until(incident: Incident, checked: Checked) -> int:
    """The Unix time of its newest event or run."""
    keys = {hit.series for hit in incident.hits}
    runs = [each.newest for each in checked.home_of(incident).subjects if each.history.key in keys]
    return ceil(max([*(run.time for run in runs), *(event.time for event in incident.events)]).timestamp())


def _wanted(incident: Incident, store: Store) -> Issue:
    """The job's link is left out, or every night would rewrite it. A title mentions nobody."""
    title = f"stepwatch: {headline(incident, is_over(incident))}"
    title = printable(shortened(title, _LONGEST_TITLE)).replace("@", "@\u200b")
    closed_as = {"open": None, "fixed": "completed"}.get(incident.state, "not_planned")
    body = incident_markdown(incident, dashboard_address(), store.name if is_git(store.name) else None)
    return Issue(incident.id, title, body, closed_as, is_over=bool(closed_as))


def _update(issues: Issues, issue: Issue, wanted: Issue) -> bool:
    def shows(each: Issue) -> object:
        return each.title, each.body, each.is_over, bool(each.closed_as)

    if shows(issue) == shows(wanted):
        return False
    web.with_retries(lambda: issues.update(issue, wanted))
    return True


def _open(issues: Issues, wanted: Issue, channel: str, store: Store) -> Issue | None:
    """Of several jobs at once, the one that gets the lease opens it."""
    right = lease(store, Post(channel, wanted.incident, "opening"), rundir.now().timestamp())
    if right is None:
        return None
    tries = 0

    def attempt() -> Issue:
        nonlocal tries
        tries += 1
        # A try that failed may have left its issue all the same.
        left = issues.by_incident().get(wanted.incident) if tries > 1 else None
        return left or issues.create(wanted)

    try:
        return web.with_retries(attempt)
    except web.RequestError:
        release(store, right)
        raise


def _record(issue: Issue, incident: Incident, channel: str, store: Store, workspace: Workspace) -> None:
    """The issue becomes the ticket of an incident that has none."""
    opened = Post(channel, incident.id, f"{_OPENED}{issue.number}")
    if claim(store, [opened]) and not incident.ticket:
        link = decisions.made("ticket", issue.address, workspace, incident=incident.id)
        decisions.record([replace(link, who="stepwatch")], workspace)
    post_files.save(store, workspace.store_key)
