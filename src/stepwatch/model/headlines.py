"""An incident in one line, as reports and the SQL view have it."""

from stepwatch.model.incident import KINDS, Incident
from stepwatch.model.policy import SPEED
from stepwatch.model.verdict import Finding
from stepwatch.text import count, percent

_WORDS = {
    "outcome": "fails",
    "silence": "has stopped reporting",
    "limits": "breaks a limit",
    "stalls": "stalls more",
    "compilation": "takes longer to start",
    "memory": "needs more memory",
    "loss": "has another loss curve",
}


def subject_of(incident: Incident) -> str:
    """Its worst case, or its host."""
    return incident.host or incident.hits[0].case


def predicate(incident: Incident) -> str:
    """What follows its subject: `is 5.2% slower, and 2 more cases regressed with it`."""
    if incident.host:
        return f"is a slow host: runs on it take {percent(incident.change or 0).lstrip('+')} longer"
    others = incident.case_count - 1
    more = f", and {count(others, 'more case')} {KINDS[incident.kind].verb} with it" if others else ""
    first = incident.hits[0]
    now = "" if first.left is None or first.state == "fixed" else f" ({percent(first.left).lstrip('+')} now)"
    return what_happened(first.finding) + now + more


def headline(incident: Incident) -> str:
    return f"{subject_of(incident)} {predicate(incident)}"


def what_happened(finding: Finding) -> str:
    """A regression in a few words, to follow its case's name."""
    size = "" if finding.change is None else f"{percent(finding.change).lstrip('+')} "
    if finding.check == SPEED:
        return f"is {size}slower"
    return _WORDS.get(finding.check, f"is {size}worse in {finding.check}")
