"""What people decide on an incident's GitHub issue: closing it as not planned, and assigning it."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from stepwatch import rundir
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.judge.decide import Triage
from stepwatch.flows.keep import decisions
from stepwatch.model.decision import Decision
from stepwatch.model.incident import Incident
from stepwatch.services import web
from stepwatch.services.github_issues import Issue, Issues
from stepwatch.text import shortened

_ON_GITHUB = "GitHub"
"""Who is said to have assigned an issue. The issue does not tell."""
_LONGEST_REASON = 2000


def decided_on(
    issue: Issue, incident: Incident, shown: datetime | None, issues: Issues, checked: Checked, triage: Triage
) -> Iterator[Decision]:
    """Those that are new. Their ids follow from what was done, so two jobs make one decision, and make it once.

    `shown` is the time up to which the issue's text told of the incident.
    """
    yield from _assignment(issue, incident, triage)
    name = rundir.content_id(issue.address, issue.closed_at)
    is_new = issue.closed_as == "not_planned" and not issue.is_over and incident.state == "open"
    if not is_new or any(each.id == name for each in checked.decisions):
        return
    if closing := web.with_retries(lambda: issues.closing_of(issue.number)):
        reason = shortened(closing.comment, _LONGEST_REASON) or f"{issue.address} was closed as not planned"
        if acceptance := triage.acceptance_as_of(incident, shown or issue.closed_at, reason):
            yield replace(acceptance, id=name, who=closing.who)


def _assignment(issue: Issue, incident: Incident, triage: Triage) -> Iterator[Decision]:
    """Only a change of the assignees counts, so an owner who was named since then stays."""
    owners = [each for each in incident.decisions if each.action == "owner"]
    assigned = [each for each in owners if each.who == _ON_GITHUB]
    owner = ", ".join(issue.assignees)
    if owner == (assigned[-1].text if assigned else "") or (not owner and owners[-1] != assigned[-1]):
        return
    decision = decisions.made("owner", owner, triage.workspace, incident=incident.id)
    yield replace(decision, id=rundir.content_id(issue.address, owner, len(assigned)), who=_ON_GITHUB)
