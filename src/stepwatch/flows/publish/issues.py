"""One GitHub issue for each incident, kept up to date and closed with it."""

from collections.abc import Sequence
from dataclasses import replace

from stepwatch import rundir
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.keep import decisions, post_files
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.headlines import headline
from stepwatch.model.incident import Incident
from stepwatch.reports.ci.markdown import incident_markdown
from stepwatch.services import web
from stepwatch.services.github import Repository
from stepwatch.services.github_issues import Issue, Issues
from stepwatch.store.decisions import Post, claim, read_posts, release
from stepwatch.store.store import Store
from stepwatch.text import printable, shortened

_LONGEST_TITLE = 200
_CLAIMED, _OPENED = "opening ", "issue "
"""How the events of its posts begin. A number follows."""
_CLAIM_SECONDS = 900
"""Longer than all tries to open an issue take."""


def keep_issues(checked: Checked, workspace: Workspace) -> int:
    """Open, rewrite or close issues until they match the incidents. Returns how many were touched."""
    repository = Repository.current("--issues")
    issues, channel, touched = Issues(repository), rundir.content_id(repository.api, repository.name), 0
    with workspace.open_store(write=True) as store, repository.failures("No issue in", "issues: write"):
        # In this order: what another job opens in between is then listed, or else still claimed.
        posts = [post for post in read_posts(store) if post.channel == channel]
        existing = web.with_retries(issues.by_incident)
        numbers = {
            post.incident: int(post.event.split()[1]) for post in posts if post.event.startswith(_OPENED)
        }

        def issue_of(incident: str) -> Issue | None:
            """Its label may have been taken off. One that was deleted is not opened again."""
            if incident in existing or incident not in numbers:
                return existing.get(incident)
            return web.with_retries(lambda: issues.numbered(numbers[incident]))

        for incident in checked.on_record:
            if issue := issue_of(incident.id):
                touched += _update(issues, issue, _wanted(incident))
            elif incident.state == "open" and not incident.muted_until and incident.id not in numbers:
                issue = _open(issues, incident, _claim_of(incident, channel, posts), store)
                touched += issue is not None
            if issue and incident.id not in numbers:
                _record(issue, incident, channel, store, workspace)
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


def _claim_of(incident: Incident, channel: str, posts: Sequence[Post]) -> Post:
    """The right to open its issue. That of a job which was killed passes to another after a while.

    A claim has its time as its title.
    """
    earlier = [post for post in posts if post.incident == incident.id and post.event.startswith(_CLAIMED)]
    now = rundir.now().timestamp()
    turn = sum(now - float(post.title) > _CLAIM_SECONDS for post in earlier)
    return Post(channel, incident.id, f"{_CLAIMED}{turn}", title=str(now))


def _open(issues: Issues, incident: Incident, right: Post, store: Store) -> Issue | None:
    """Of several jobs at once, the one that claims it opens it."""
    if not claim(store, [right]):
        return None
    tries = 0

    def attempt() -> Issue:
        nonlocal tries
        tries += 1
        # A try that failed may have left its issue all the same.
        left = issues.by_incident().get(incident.id) if tries > 1 else None
        return left or issues.create(_wanted(incident))

    try:
        return web.with_retries(attempt)
    except web.Refusal:
        release(store, [right])
        raise


def _record(issue: Issue, incident: Incident, channel: str, store: Store, workspace: Workspace) -> None:
    """The issue becomes the ticket of an incident that has none."""
    opened = Post(channel, incident.id, f"{_OPENED}{issue.number}")
    if claim(store, [opened]) and not incident.ticket:
        link = decisions.made("ticket", issue.address, workspace, incident=incident.id)
        decisions.record([replace(link, who="stepwatch")], workspace)
    post_files.save(store, workspace.store_key)
