"""An incident in one line, as reports and the SQL view have it."""

from stepwatch.model.incident import KINDS, Hit, Incident
from stepwatch.model.policy import SPEED
from stepwatch.model.verdict import Finding
from stepwatch.text import count, percent

_WORDS = {
    "outcome": ("fails", "failed"),
    "silence": ("has stopped reporting", "stopped reporting"),
    "limits": ("breaks a limit", "broke a limit"),
    "stalls": ("stalls more", "stalled more"),
    "compilation": ("takes longer to start", "took longer to start"),
    "memory": ("needs more memory", "needed more memory"),
    "loss": ("has another loss curve", "had another loss curve"),
}
"""By check: in the present, and in the past."""


def subject_of(incident: Incident) -> str:
    """Its worst case, or its host."""
    return incident.host or first_hit(incident).case


def predicate(incident: Incident, past: bool = False) -> str:
    """What follows its subject: `is 5.2% slower, and 2 more cases regressed with it`.

    While it is open, only the cases that are open count.
    """
    if incident.host:
        size = percent(incident.change or 0).lstrip("+")
        return (
            f"was a slow host: runs on it took {size} longer"
            if past
            else f"is a slow host: runs on it take {size} longer"
        )
    still_open = {hit.series or hit.case for hit in incident.hits if hit.state == "open"}
    others = (len(still_open) or incident.case_count) - 1
    more = f", and {count(others, 'more case')} {KINDS[incident.kind].verb} with it" if others else ""
    first = first_hit(incident)
    now = "" if first.left is None or first.state == "fixed" else f" ({percent(first.left).lstrip('+')} now)"
    return what_happened(first.finding, past) + now + more


def headline(incident: Incident, past: bool = False) -> str:
    return f"{subject_of(incident)} {predicate(incident, past)}"


def is_over(item: Incident | Hit) -> bool:
    """Whether it is told in the past tense. What was accepted still holds."""
    return item.state not in ("open", "accepted")


def what_happened(finding: Finding, past: bool = False) -> str:
    """A regression in a few words, to follow its case's name."""
    if finding.check in _WORDS:
        return _WORDS[finding.check][past]
    size = "" if finding.change is None else f"{percent(finding.change).lstrip('+')} "
    how = "slower" if finding.check == SPEED else f"worse in {finding.check}"
    return f"{'was' if past else 'is'} {size}{how}"


def first_hit(incident: Incident) -> Hit:
    """A case that is open and muted comes before one that is closed."""
    return next((hit for hit in incident.hits if hit.state == "open"), incident.hits[0])
