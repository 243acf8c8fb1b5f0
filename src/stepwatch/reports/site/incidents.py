"""Incidents as the site's scripts read them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.views.incidents import pace_of
from stepwatch.model.headlines import predicate, what_happened
from stepwatch.model.incident import Hit, Incident
from stepwatch.reports.incidents import (
    commands_for,
    duration,
    how_it_ended,
    profiled,
    reasons_of,
    slowdown_in,
)
from stepwatch.reports.site.profiles import difference_data, slowdown_data


def incidents_data(
    incidents: Sequence[Incident], subjects: Mapping[str, Subject], now: datetime
) -> dict[str, Any]:
    """All that there have been, newest first. `subjects` is by series."""
    pace = pace_of(incidents)
    return {
        "incidents": [incident_data(incident, subjects, now) for incident in reversed(incidents)],
        "toDetect": _delay(pace.to_detect),
        "toFix": _span(pace.to_fix),
    }


def incident_data(incident: Incident, subjects: Mapping[str, Subject], now: datetime) -> dict[str, Any]:
    found, slowdown = profiled(incident), slowdown_in(incident)
    return {
        **{
            name: getattr(incident, name)
            for name in ("id", "suite", "branch", "kind", "host", "owner", "ticket")
        },
        "state": "muted" if incident.muted_until else incident.state,
        "fails": incident.fails,
        "predicate": predicate(incident),
        "change": incident.change,
        **_times(incident),
        "ending": how_it_ended(incident),
        "toDetect": _delay(incident.opened - incident.began),
        "lasted": _span(max((incident.closed or now) - incident.opened, timedelta(0))),
        "hits": [hit_data(hit, subjects.get(hit.series)) for hit in incident.hits],
        "suspects": [
            asdict(suspect) | {"cases": incident.cases_with(suspect)} for suspect in incident.suspects
        ],
        "cases": incident.case_count,
        "profile": found and difference_data(found[1]) | {"name": found[0]},
        "slowdown": slowdown and slowdown_data(slowdown),
        "notes": [note.text for note in incident.notes],
        "decisions": [
            {"time": round(each.time.timestamp()), "who": each.who, "action": each.action, "text": each.text}
            for each in incident.decisions
        ],
        "commands": list(commands_for(incident)) if incident.id else [],
    }


def hit_data(hit: Hit, subject: Subject | None) -> dict[str, Any]:
    finding = hit.finding
    return {
        "series": hit.series,
        "case": hit.case,
        "state": hit.state,
        **_times(hit),
        **{name: getattr(finding, name) for name in ("check", "figure", "change", "interval", "unit")},
        "before": finding.before and finding.before.value,
        "after": finding.after and finding.after.value,
        "happened": what_happened(finding),
        "reasons": reasons_of(hit),
        "suspects": [asdict(suspect) for suspect in hit.suspects],
        "lastGood": hit.last_good and [_series_with(hit.last_good, subject) or hit.series, hit.last_good],
        "firstBad": hit.first_bad,
        "lastBad": hit.last_bad,
    }


def _times(item: Incident | Hit) -> dict[str, int | None]:
    times = {name: getattr(item, name) for name in ("began", "opened", "closed")}
    return {name: time and round(time.timestamp()) for name, time in times.items()}


def _span(span: timedelta | None) -> str | None:
    if span is None:
        return None
    return duration(span) if span >= timedelta(hours=1) else "under an hour"


def _delay(span: timedelta | None) -> str | None:
    return "at once" if span == timedelta(0) else _span(span)


def _series_with(run: str, subject: Subject | None) -> str | None:
    """The last good run before a failure may have had another workload."""
    while subject and run not in subject.history["id"]:
        subject = subject.predecessor
    return subject.history.key if subject else None
