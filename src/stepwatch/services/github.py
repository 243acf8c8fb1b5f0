"""One comment on a pull request, kept up to date."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.errors import ServiceError, UserError
from stepwatch.services import web

_NEXT = re.compile(r'<([^>]+)>;\s*rel="next"')
_MOST_PAGES = 100
_RIGHTS = " The token needs `pull-requests: write`; that of a fork's pull request cannot have it."
_ADVICE = {401: " Check $GITHUB_TOKEN.", 403: _RIGHTS, 404: _RIGHTS}


def job_address() -> str | None:
    """The page of this CI run, which has its logs and artifacts."""
    parts = [os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID")]
    return "{}/{}/actions/runs/{}".format(*parts) if all(parts) else os.environ.get("CI_JOB_URL")


@dataclass(frozen=True)
class PullRequest:
    api: str
    repository: str
    number: int
    token: str = field(repr=False)

    @classmethod
    def current(cls) -> "PullRequest | None":
        """The one that this job runs for, if any."""
        repository = os.environ.get("GITHUB_REPOSITORY", "")
        if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository, re.ASCII):
            raise UserError("--comment works inside GitHub Actions: $GITHUB_REPOSITORY is not OWNER/NAME.")
        if (number := _number()) is None:
            return None
        token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", "")).strip()
        if not (token and web.is_header_safe(token)):
            raise UserError(
                "--comment needs a token. Give the step `env: {GITHUB_TOKEN: '${{ github.token }}'}`."
            )
        api = web.web_address("GITHUB_API_URL", os.environ.get("GITHUB_API_URL", ""))
        return cls(api.rstrip("/"), repository, number, token)

    def comment(self, markdown: str, words: Sequence[str] = ()) -> str:
        """Write or rewrite the comment of this workflow and selection, and return its address."""
        marker = f"<!-- stepwatch {rundir.content_id(os.environ.get('GITHUB_WORKFLOW'), list(words))} -->"
        try:
            # Each try looks first, since one that failed may have left its comment all the same.
            return web.patiently(lambda: self._write(f"{markdown}\n{marker}", marker))
        except web.Refusal as refusal:
            advice = _ADVICE.get(refusal.code, "") if refusal.wait is None else " Run the job again later."
            raise ServiceError(f"No comment on {self.repository}#{self.number}: {refusal}.{advice}") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ServiceError(f"{self.api} does not answer as GitHub does. Check $GITHUB_API_URL.") from None

    def _write(self, body: str, marker: str) -> str:
        marked = (each for each in self._comments() if (each["body"] or "").rstrip().endswith(f"\n{marker}"))
        found, issues = (
            next(filter(self._is_ours, marked), None),
            f"{self.api}/repos/{self.repository}/issues",
        )
        if found is None:
            found = self._call("POST", f"{issues}/{self.number}/comments", {"body": body})[0]
        elif found["body"] != body:
            self._call("PATCH", f"{issues}/comments/{int(found['id'])}", {"body": body})
        return str(found["html_url"])

    def _comments(self) -> Iterator[Any]:
        address = f"{self.api}/repos/{self.repository}/issues/{self.number}/comments?per_page=100"
        for _ in range(_MOST_PAGES):
            page, links = self._call("GET", address)
            yield from page
            if not (following := _NEXT.search(links)):
                return
            if not (address := following[1]).startswith(f"{self.api}/"):
                break
        raise ValueError("its pages lead elsewhere, or never end")

    def _is_ours(self, comment: Any) -> bool:
        """A person may have pasted ours. A job's own token is a bot's, and may not ask who it is."""
        author = comment["user"] or {}
        if author.get("type") == "Bot":
            return True
        try:
            return bool(author.get("login") == self._call("GET", f"{self.api}/user")[0]["login"])
        except web.Refusal as refusal:
            if refusal.wait is not None:
                raise
            return False

    def _call(self, method: str, address: str, body: object = None) -> tuple[Any, str]:
        headers = {"Authorization": f"Bearer {self.token}", "Accept": "application/vnd.github+json"}
        answer = web.send(method, address, body, headers)
        return json.loads(answer.body), answer.headers.get("Link", "")


def _number() -> int | None:
    if match := re.match(r"refs/pull/(\d+)/", os.environ.get("GITHUB_REF", "")):
        return int(match[1])
    try:
        return int(json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())["pull_request"]["number"])
    except (OSError, KeyError, TypeError, ValueError):
        return None
