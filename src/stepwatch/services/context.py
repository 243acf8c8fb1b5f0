"""Where in version control and CI a run takes place."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from stepwatch.model.run import Context
from stepwatch.services.git import ask, commit_of

_REMOTE = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>[^/:@]+)(?P<port>:\d+(?=/))?[:/](?P<path>[^?#]+)"
)


def current_context(folder: Path) -> Context:
    """What git says about a folder, and the CI system about this job.

    The commit is the checkout's, since that is what runs. The branch is the CI system's, since it checks
    out a detached head.
    """
    ci = _ci(os.environ)
    return replace(
        ci,
        repository=ci.repository or web_address(ask(folder, "config", "--get", "remote.origin.url") or ""),
        commit=commit_of(folder, "HEAD") or ci.commit,
        branch=ci.branch or ask(folder, "symbolic-ref", "--short", "--quiet", "HEAD"),
    )


def web_address(remote: str) -> str | None:
    """The web address of a git remote, without credentials. A folder on this machine has none."""
    match = _REMOTE.match(remote)
    if not match or ":" not in remote or remote.startswith("file:"):
        return None
    web = match["scheme"] in ("http", "https")
    site = f"{match['scheme']}://{match['host']}{match['port'] or ''}" if web else f"https://{match['host']}"
    return f"{site}/{match['path'].strip('/').removesuffix('.git')}"


def _ci(environ: Mapping[str, str]) -> Context:
    def first(*names: str) -> str | None:
        return next((environ[name] for name in names if environ.get(name)), None)

    github = first("GITHUB_REPOSITORY")
    site = first("GITHUB_SERVER_URL") or "https://github.com"
    return Context(
        repository=web_address(f"{site}/{github}" if github else first("CI_PROJECT_URL") or ""),
        commit=first("GITHUB_SHA", "CI_COMMIT_SHA"),
        branch=first("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"),
        base_branch=first("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME"),
        run_id=first("GITHUB_RUN_ID", "CI_PIPELINE_ID"),
        ref=first("GITHUB_REF_NAME", "GITHUB_REF", "CI_COMMIT_REF_NAME"),
        event=first("GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE"),
        actor=first("GITHUB_ACTOR", "GITLAB_USER_LOGIN"),
    )
