"""One GitHub issue for each incident, kept up to date and closed with it."""

from dataclasses import replace

from stepwatch import rundir
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.keep import decisions
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.posts import scope_of, vanished
from stepwatch.model.decision import Decision
from stepwatch.model.incident import Incident
from stepwatch.reports.ci.markdown import incident_markdown
from stepwatch.reports.incidents import headline
from stepwatch.services import web
from stepwatch.services.github import Repository
from stepwatch.services.github_issues import Issue, Issues
from stepwatch.store.decisions import Post, claim, read_posts, release
from stepwatch.store.store import Store
from stepwatch.text import printable, shortened

_LONGEST_TITLE = 200


def keep_issues(checked: Checked, workspace: Workspace) -> int:
    """Open, rewrite or close issues until they match the incidents. Returns how many were touched."""
    repository = Repository.current("--issues")
    issues, channel, touched = Issues(repository), rundir.content_id(repository.api, repository.name), 0
    with workspace.open_store(write=True) as store, repository.failures("No issue in", "issues: write"):
        existing = web.with_retries(issues.by_incident)
        for incident in checked.incidents:
            if incident.id in existing:
                touched += _update(issues, existing[incident.id], _wanted(incident))
            elif incident.state == "open" and not incident.muted_until:
                touched += _open(issues, incident, channel, store, workspace)
        for post in vanished((each for each in read_posts(store) if each.channel == channel), checked):
            if issue := existing.get(post.incident):
                touched += _update(issues, issue, replace(issue, closed_as=issue.closed_as or "not_planned"))
    return touched


def _wanted(incident: Incident) -> Issue:
    """The job's link is left out, or every night would rewrite it. A title mentions nobody."""
    title = printable(shortened(f"stepwatch: {headline(incident)}", _LONGEST_TITLE)).replace("@", "@\u200b")
    closed_as = {"open": None, "fixed": "completed"}.get(incident.state, "not_planned")
    return Issue(incident.id, title, incident_markdown(incident), closed_as)


def _update(issues: Issues, issue: Issue, wanted: Issue) -> bool:
    if (issue.title, issue.body, bool(issue.closed_as)) == (
        wanted.title,
        wanted.body,
        bool(wanted.closed_as),
    ):
        return False
    web.with_retries(lambda: issues.update(issue.number, wanted))
    return True


def _open(issues: Issues, incident: Incident, channel: str, store: Store, workspace: Workspace) -> bool:
    """Of several jobs at once, the one that claims it opens it. It becomes the ticket of an incident that has none."""
    post = Post(channel, incident.id, "issue", scope_of(incident.suite, incident.branch), headline(incident))
    if not claim(store, [post]):
        return False
    tries = 0

    def attempt() -> Issue:
        nonlocal tries
        tries += 1
        # A try that failed may have left its issue all the same.
        return (issues.by_incident().get(incident.id) if tries > 1 else None) or issues.create(
            _wanted(incident)
        )

    try:
        issue = web.with_retries(attempt)
    except web.Refusal:
        release(store, [post])
        raise
    if not incident.ticket:
        link = Decision(
            id=rundir.new_id(),
            time=rundir.now(),
            who="stepwatch",
            action="ticket",
            text=issue.address,
            incident=incident.id,
        )
        decisions.keep([link], workspace)
    return True
