"""The words in which every report tells of an incident."""

from collections.abc import Iterator
from datetime import timedelta

from stepwatch.model.headlines import what_happened
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.profile import Difference
from stepwatch.model.ranks import Slowdown
from stepwatch.reports.ranks import why_line
from stepwatch.text import count


def how_it_ended(incident: Incident) -> str:
    """`fixed on 2026-03-04`, or `accepted by NAME on 2026-03-04: larger vocabulary`."""
    if incident.closed is None:
        return f"muted until {incident.muted_until:%Y-%m-%d}" if incident.muted_until else "open"
    when = f"on {incident.closed:%Y-%m-%d}"
    last = next(each for each in reversed(incident.events) if each.event in ("closed", "withdrawn"))
    closing = [each for each in incident.decisions if each.action in ("accept", "invalid")]
    if incident.state == "fixed":
        return f"fixed {when}"
    if incident.state == "withdrawn" or last.by_settings or not closing:
        return f"{'withdrawn' if incident.state == 'withdrawn' else 'closed'} {when}: {last.reason}"
    verb = "accepted" if incident.state == "accepted" else "called invalid"
    who = f" by {closing[-1].who}" if closing[-1].who else ""
    return f"{verb}{who} {when}: {closing[-1].text}"


def reasons_of(hit: Hit) -> str:
    return "; ".join(note.message for note in hit.finding.reasons) or what_happened(hit.finding)


def profiled(incident: Incident) -> tuple[str, Difference] | None:
    """The worst case that has profiles of both sides, and their difference."""
    return next(((hit.case, hit.profile) for hit in incident.hits if hit.profile), None)


def slowdown_in(incident: Incident) -> Slowdown | None:
    """That of the worst case that has a cause, or else of the worst whose ranks' parts are known."""
    found = [hit.slowdown for hit in incident.hits if hit.slowdown]
    return next((each for each in found if each.cause), found[0] if found else None)


def why(incident: Incident, among_others: bool = False) -> list[str]:
    """The one sentence on its cause, or nothing. Among several cases or incidents it says whose that is."""
    hit = next((hit for hit in incident.hits if hit.slowdown and hit.slowdown.cause), None)
    if hit is None:
        return []
    whose = f"{hit.case} is " if among_others or incident.case_count > 1 else ""
    return [f"{whose}{why_line(hit.slowdown)}"]


def commands_for(incident: Incident) -> Iterator[tuple[str, str]]:
    """What can be decided of it, each with its command."""
    start = f"stepwatch incident {incident.id}"
    yield "own it", f"{start} --owner NAME"
    yield "link a ticket", f"{start} --ticket URL"
    yield "add a note", f'{start} --note "TEXT"'
    if incident.state == "open":
        yield "accept it", f'{start} --accept "REASON"'
        yield "call it a false alarm", f'{start} --invalid "REASON"'
    elif incident.state in ("accepted", "invalid"):
        yield "reopen it", f"{start} --reopen"


def duration(span: timedelta) -> str:
    """In whole hours, or in days from two on."""
    hours = round(span.total_seconds() / 3600)
    return count(hours, "hour") if hours < 48 else count(round(hours / 24), "day")


def page_of(incident: Incident, dashboard: str | None) -> str | None:
    """Its address on a published dashboard. What a pull request has found is no incident yet, and has none."""
    if not (dashboard and incident.id):
        return None
    index = dashboard if dashboard.endswith(("/", ".html")) else f"{dashboard}/"
    return f"{index}#/incident/{incident.id}"
