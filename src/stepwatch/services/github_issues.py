"""The GitHub issues that stand for incidents. Each has the label `stepwatch`, and ends with a hidden mark."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from stepwatch.services.github import Repository
from stepwatch.services.web import RequestError

_LABEL = "stepwatch"
_SAME_CLICK = timedelta(minutes=1)
"""The comment of `Close with comment` may be dated a moment after the closing."""
_GONE = (301, 404, 410)
_MARK = re.compile(r"\n<!-- stepwatch incident (\w+)( is over)? -->\s*$")


@dataclass(frozen=True)
class Issue:
    incident: str
    title: str
    body: str
    closed_as: str | None
    """`completed`, `not_planned` or `duplicate`; None while it is open."""
    is_over: bool = False
    """Whether its text is of a closed incident. One that is closed without that was closed by someone else."""
    number: int = 0
    address: str = ""
    closed_at: datetime | None = None
    assignees: tuple[str, ...] = ()


@dataclass(frozen=True)
class Closing:
    who: str
    comment: str
    """Their last one until then, if any."""


@dataclass(frozen=True)
class Issues:
    repository: Repository

    def by_incident(self) -> dict[str, Issue]:
        """Where an incident has several, the oldest."""
        found: dict[str, Issue] = {}
        for each in self.repository.listed(f"issues?labels={_LABEL}&state=all&per_page=100"):
            if (
                "pull_request" not in each
                and _MARK.search(each["body"] or "")
                and self.repository.is_ours(each)
            ):
                issue = _issue(each)
                found[issue.incident] = min(
                    issue, found.get(issue.incident, issue), key=lambda one: one.number
                )
        return found

    def numbered(self, number: int) -> Issue | None:
        """None if it was deleted or moved, or has lost its mark."""
        try:
            answer = self.repository.call("GET", f"issues/{number}")
        except RequestError as refusal:
            if refusal.code in _GONE:
                return None
            raise
        return _issue(answer) if _MARK.search(answer["body"] or "") else None

    def create(self, issue: Issue) -> Issue:
        return _issue(self.repository.call("POST", "issues", {**_texts(issue), "labels": [_LABEL]}))

    def update(self, found: Issue, wanted: Issue) -> None:
        """The state is sent only to change it, so that an issue which someone closes meanwhile stays closed."""
        state: dict[str, str] = {}
        if wanted.closed_as and not found.closed_as:
            state = {"state": "closed", "state_reason": wanted.closed_as}
        elif found.closed_as and not wanted.closed_as:
            state = {"state": "open"}
        self.repository.call("PATCH", f"issues/{found.number}", _texts(wanted) | state)

    def closing_of(self, number: int) -> Closing | None:
        """None unless a person has closed it: a bot that closes stale issues decides nothing."""
        answer = self.repository.call("GET", f"issues/{number}")
        closer = answer.get("closed_by")
        if answer["state"] != "closed" or not closer or closer["type"] == "Bot":
            return None
        until = _time(answer["closed_at"]) + _SAME_CLICK
        theirs = [
            each["body"] or ""
            for each in self.repository.listed(f"issues/{number}/comments?per_page=100")
            if (each["user"] or {}).get("login") == closer["login"] and _time(each["created_at"]) <= until
        ]
        return Closing(closer["login"], theirs[-1].strip() if theirs else "")


def _texts(issue: Issue) -> dict[str, str]:
    mark = f"<!-- stepwatch incident {issue.incident}{' is over' if issue.is_over else ''} -->"
    return {"title": issue.title, "body": f"{issue.body}\n{mark}"}


def _issue(answer: Any) -> Issue:
    body, incident, is_over, _ = _MARK.split(answer["body"])
    is_closed = answer["state"] == "closed"
    return Issue(
        incident,
        answer["title"],
        body,
        closed_as=(answer.get("state_reason") or "completed") if is_closed else None,
        is_over=bool(is_over),
        number=int(answer["number"]),
        address=answer["html_url"],
        closed_at=_time(answer["closed_at"]) if answer.get("closed_at") else None,
        assignees=tuple(sorted(each["login"] for each in answer.get("assignees") or ())),
    )


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))
