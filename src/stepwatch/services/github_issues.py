"""The GitHub issues that stand for incidents. Each has the label `stepwatch`, and ends with a hidden mark."""

import re
from dataclasses import dataclass
from typing import Any

from stepwatch.services.github import Repository
from stepwatch.services.web import Refusal

_LABEL = "stepwatch"
_GONE = (301, 404, 410)
_MARK = re.compile(r"\n<!-- stepwatch incident (\w+) -->\s*$")


@dataclass(frozen=True)
class Issue:
    incident: str
    title: str
    body: str
    closed_as: str | None
    """`completed` or `not_planned`; None while it is open."""
    number: int = 0
    address: str = ""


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
        except Refusal as refusal:
            if refusal.code in _GONE:
                return None
            raise
        return _issue(answer) if _MARK.search(answer["body"] or "") else None

    def create(self, issue: Issue) -> Issue:
        return _issue(self.repository.call("POST", "issues", {**_texts(issue), "labels": [_LABEL]}))

    def update(self, number: int, issue: Issue) -> None:
        state = {"state": "closed", "state_reason": issue.closed_as} if issue.closed_as else {"state": "open"}
        self.repository.call("PATCH", f"issues/{number}", _texts(issue) | state)


def _texts(issue: Issue) -> dict[str, str]:
    return {"title": issue.title, "body": f"{issue.body}\n<!-- stepwatch incident {issue.incident} -->"}


def _issue(answer: Any) -> Issue:
    body, incident, _ = _MARK.split(answer["body"])
    closed_as = (answer.get("state_reason") or "completed") if answer["state"] == "closed" else None
    return Issue(incident, answer["title"], body, closed_as, int(answer["number"]), answer["html_url"])
