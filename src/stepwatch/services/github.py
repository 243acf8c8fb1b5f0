"""The repository of a GitHub Actions job, and one comment on its pull request, kept up to date."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.errors import ServiceError, UserError
from stepwatch.services import web

_NEXT = re.compile(r'<([^>]+)>;\s*rel="next"')
_MOST_PAGES = 100


def job_address() -> str | None:
    """The page of this CI run, which has its logs and artifacts."""
    parts = [os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")]
    return "{}/{}/actions/runs/{}".format(*parts) if all(parts) else os.environ.get("CI_JOB_URL")


def dashboard_address() -> str | None:
    """Where the dashboard is published, if it is."""
    address = os.environ.get("STEPWATCH_DASHBOARD")
    return web.web_address("STEPWATCH_DASHBOARD", address) if address else None


@dataclass(frozen=True)
class Repository:
    """The repository that this job runs for, through GitHub's REST interface."""

    api: str
    name: str
    token: str = field(repr=False)

    @classmethod
    def current(cls, option: str) -> "Repository":
        name = _repository_name(option)
        token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", "")).strip()
        if not (token and web.is_header_safe(token)):
            raise UserError(
                f"{option} needs a token. Give the step `env: {{GITHUB_TOKEN: '${{{{ github.token }}}}'}}`."
            )
        api = web.web_address("GITHUB_API_URL", os.environ.get("GITHUB_API_URL", ""))
        return cls(api.rstrip("/"), name, token)

    @contextmanager
    def failures(self, what: str, right: str) -> Iterator[None]:
        """Turn what goes wrong into advice. `right` is the permission that the token needs."""
        try:
            yield
        except web.RequestError as refusal:
            rights = f" The token needs `{right}`; that of a fork's pull request cannot have it."
            advice = {401: " Check $GITHUB_TOKEN.", 403: rights, 404: rights}.get(refusal.code, "")
            advice = advice if refusal.wait is None else " Run the job again later."
            raise ServiceError(f"{what} {self.name}: {refusal}.{advice}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ServiceError(f"{self.api} does not answer as GitHub does. Check $GITHUB_API_URL.") from None

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self._send(method, f"{self.api}/repos/{self.name}/{path}", body)[0]

    def listed(self, path: str) -> Iterator[Any]:
        """The items of every page."""
        address = f"{self.api}/repos/{self.name}/{path}"
        for _ in range(_MOST_PAGES):
            page, links = self._send("GET", address)
            yield from page
            if not (following := _NEXT.search(links)):
                return
            if not (address := following[1]).startswith(f"{self.api}/"):
                break
        raise ValueError("its pages lead elsewhere, or never end")

    def is_ours(self, item: Any) -> bool:
        """A person may have pasted our comment or issue. A job's own token is a bot's, and may not ask who it is."""
        author = item["user"] or {}
        if author.get("type") == "Bot":
            return True
        try:
            return bool(author.get("login") == self._send("GET", f"{self.api}/user")[0]["login"])
        except web.RequestError as refusal:
            if refusal.wait is not None:
                raise
            return False

    def _send(self, method: str, address: str, body: object = None) -> tuple[Any, str]:
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        answer = web.send(method, address, body, headers)
        return json.loads(answer.body), answer.headers.get("Link", "")


@dataclass(frozen=True)
class PullRequest:
    repository: Repository
    number: int

    @classmethod
    def current(cls) -> "PullRequest | None":
        """The one that this job runs for, if any."""
        _repository_name("--comment")
        number = _number()
        return None if number is None else cls(Repository.current("--comment"), number)

    def comment(self, markdown: str, words: Sequence[str] = ()) -> str:
        """Write or rewrite the comment of this workflow and selection, and return its address."""
        marker = f"<!-- stepwatch {rundir.content_id(os.environ.get('GITHUB_WORKFLOW'), list(words))} -->"
        with self.repository.failures(f"No comment on pull request {self.number} of", "pull-requests: write"):
            # Each try looks first, since one that failed may have left its comment all the same.
            return web.with_retries(lambda: self._write(f"{markdown}\n{marker}", marker))

    def _write(self, body: str, marker: str) -> str:
        repository = self.repository
        comments = repository.listed(f"issues/{self.number}/comments?per_page=100")
        marked = (each for each in comments if (each["body"] or "").rstrip().endswith(f"\n{marker}"))
        found = next(filter(repository.is_ours, marked), None)
        if found is None:
            found = repository.call("POST", f"issues/{self.number}/comments", {"body": body})
        elif found["body"] != body:
            repository.call("PATCH", f"issues/comments/{int(found['id'])}", {"body": body})
        return str(found["html_url"])


def _repository_name(option: str) -> str:
    name = os.environ.get("GITHUB_REPOSITORY", "")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name, re.ASCII):
        raise UserError(f"{option} works inside GitHub Actions: $GITHUB_REPOSITORY is not OWNER/NAME.")
    return name


def _number() -> int | None:
    if match := re.match(r"refs/pull/(\d+)/", os.environ.get("GITHUB_REF", "")):
        return int(match[1])
    try:
        return int(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]["number"])
    except (OSError, KeyError, TypeError, ValueError):
        return None
