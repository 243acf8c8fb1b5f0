"""What the webhook and GitHub's issues share."""

from collections.abc import Iterable

from stepwatch import rundir
from stepwatch.flows.judge.check import Checked
from stepwatch.store.decisions import Post


def scope_of(suite: str | None, branch: str | None) -> str:
    return rundir.content_id(suite, branch or "")


def vanished(posts: Iterable[Post], checked: Checked) -> list[Post]:
    """A post for each incident that was told of and no longer exists, as when its runs were set aside.

    Only a suite that was judged as of today, on the incident's branch, can tell.
    """
    suites = (
        [] if checked.as_of else [(loaded, suite) for loaded, suite in checked.suites if not loaded.branch[1]]
    )
    scopes = {scope_of(loaded.name, loaded.branch[0]) for loaded, _ in suites}
    scopes |= {scope_of(loaded.name, None) for loaded, _ in suites if loaded.is_trunk}
    existing = {incident.id for _, suite in suites for incident in suite.incidents}
    posts = [post for post in posts if post.scope in scopes and post.incident not in existing]
    return list({post.incident: post for post in posts}.values())
