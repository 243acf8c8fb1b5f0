"""Where in version control and CI a run takes place."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from stepwatch.model.run import Context
from stepwatch.services.git import ask, commit_of

_REMOTE = re.compile(
    r"(?:(?P<scheme>[a-z+]+)://)?(?:[^/]*@)?(?P<host>[^/:@]+)(?P<port>:\d+(?=/))?[:/](?P<path>[^?#]+)"
)
_MERGE_QUEUE = re.compile(r"gh-readonly-queue/(?P<base>.+)/pr-\d+-\w+")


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


def runner_name() -> str | None:
    """The machine of this CI job. GitHub's own are new for each job, so their names tell nothing."""
    if os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted":
        return None
    name = _first(os.environ, "RUNNER_NAME", "CI_RUNNER_DESCRIPTION") or _of_jenkins(os.environ).get(
        "NODE_NAME"
    )
    return name and name.replace(",", " ")  # a comma would make it two hosts


def web_address(remote: str) -> str | None:
    """The web address of a git remote, without credentials. A folder on this machine has none."""
    match = _REMOTE.match(remote)
    if not match or ":" not in remote or remote.startswith("file:"):
        return None
    web = match["scheme"] in ("http", "https")
    site = f"{match['scheme']}://{match['host']}{match['port'] or ''}" if web else f"https://{match['host']}"
    return f"{site}/{match['path'].strip('/').removesuffix('.git')}"


def _ci(environ: Mapping[str, str]) -> Context:
    """Of GitHub Actions, GitLab or Jenkins. A merge queue's run counts as a pull request's."""
    first = partial(_first, environ)
    jenkins = partial(_first, _of_jenkins(environ))
    github = first("GITHUB_REPOSITORY")
    site = first("GITHUB_SERVER_URL") or "https://github.com"
    queued = _MERGE_QUEUE.fullmatch(first("GITHUB_REF_NAME") or "")
    base = first("GITHUB_BASE_REF", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME") or jenkins("CHANGE_TARGET")
    branch = jenkins("CHANGE_BRANCH", "BRANCH_NAME") or (jenkins("GIT_BRANCH") or "").removeprefix("origin/")
    return Context(
        repository=web_address(f"{site}/{github}" if github else first("CI_PROJECT_URL") or ""),
        commit=first("GITHUB_SHA", "CI_COMMIT_SHA") or jenkins("GIT_COMMIT"),
        branch=first("GITHUB_HEAD_REF", "GITHUB_REF_NAME", "CI_COMMIT_REF_NAME") or branch or None,
        base_branch=queued["base"] if queued else base,
        run_id=first("GITHUB_RUN_ID", "CI_PIPELINE_ID") or jenkins("BUILD_TAG"),
        ref=first("GITHUB_REF_NAME", "GITHUB_REF", "CI_COMMIT_REF_NAME"),
        event=first("GITHUB_EVENT_NAME", "CI_PIPELINE_SOURCE"),
        actor=first("GITHUB_ACTOR", "GITLAB_USER_LOGIN"),
    )


def _of_jenkins(environ: Mapping[str, str]) -> Mapping[str, str]:
    """Its variables have names that others use too."""
    return environ if environ.get("JENKINS_URL") else {}


def _first(environ: Mapping[str, str], *names: str) -> str | None:
    return next((environ[name] for name in names if environ.get(name)), None)
