"""Incidents as the site's scripts read them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from stepwatch.analysis.views.incidents import pace_of
from stepwatch.analysis.views.series import Series
from stepwatch.model.headlines import is_over, predicate, what_happened
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.metrics import METRICS
from stepwatch.model.policy import SPEED
from stepwatch.model.verdict import Finding, Suspect
from stepwatch.reports.incidents import (
    commands_for,
    duration,
    how_it_ended,
    profiled,
    reasons_of,
    slowdown_in,
)
from stepwatch.reports.site.profiles import difference_data, slowdown_data
from stepwatch.text import percent, quantity


def incidents_data(
    incidents: Sequence[Incident], series: Mapping[str, Series], now: datetime
) -> dict[str, Any]:
    """All that there have been, newest first. `series` is by key."""
    pace = pace_of(incidents)
    return {
        "incidents": [incident_data(incident, series, now) for incident in reversed(incidents)],
        "toDetect": _delay(pace.to_detect),
        "toFix": _span(pace.to_fix),
    }


def incident_data(incident: Incident, series: Mapping[str, Series], now: datetime) -> dict[str, Any]:
    found, slowdown = profiled(incident), slowdown_in(incident)
    return {
        **{
            name: getattr(incident, name)
            for name in ("id", "suite", "branch", "kind", "host", "owner", "ticket")
        },
        "state": "muted" if incident.muted_until else incident.state,
        "fails": incident.fails,
        "predicate": predicate(incident, is_over(incident)),
        "change": incident.change,
        "size": _size(incident.worst.finding, series.get(incident.worst.series)),
        "words": words_of(incident),
        "events": [
            {"time": round(each.time.timestamp()), "event": each.event, "reason": each.reason}
            for each in incident.events
        ],
        "culprit": incident.culprit and [asdict(commit) for commit in incident.culprit.commits],
        **_times(incident),
        "ending": how_it_ended(incident),
        "toDetect": _delay(incident.opened - incident.began),
        "lasted": _span(max((incident.closed or now) - incident.opened, timedelta(0))),
        "hits": [hit_data(hit, series.get(hit.series)) for hit in _open_first(incident)],
        "suspects": [
            asdict(suspect) | {"cases": incident.cases_with(suspect)} for suspect in _suspects(incident)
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


def hit_data(hit: Hit, series: Series | None) -> dict[str, Any]:
    finding = hit.finding
    return {
        "series": hit.series,
        "case": hit.case,
        "state": hit.state,
        **_times(hit),
        **{name: getattr(finding, name) for name in ("check", "figure", "change")},
        "size": _size(finding, series),
        "interval": finding.interval and _interval(finding, series),
        "left": None if hit.left is None or is_over(hit) else f"{percent(hit.left).lstrip('+')} is left",
        "before": finding.before and quantity(finding.before.value, finding.unit),
        "after": finding.after and quantity(finding.after.value, finding.unit),
        "happened": what_happened(finding),
        "happenedThen": what_happened(finding, is_over(hit)),
        "reasons": reasons_of(hit),
        "suspects": [asdict(suspect) for suspect in hit.suspects],
        "lastGood": hit.last_good
        and [(series and series.series_with(hit.last_good)) or hit.series, hit.last_good],
        "firstBad": hit.first_bad,
        "lastBad": hit.last_bad,
    }


def words_of(incident: Incident) -> str:
    """All that a filter finds it by, in lower case. A suspect is there as pages and commands spell it."""
    suspects = (
        f"{each.key}{sign}{each.before} → {each.after}\n{each.key}={each.after}"
        for each in incident.suspects
        for sign in (" ", ": ")
    )
    named = {
        "incident": incident.id,
        "host": incident.host,
        "owner": incident.owner,
        "ticket": incident.ticket,
    }
    terms = (f"{key}={value}\n{key} {value}" for key, value in named.items() if value)
    return "\n".join(dict.fromkeys([*terms, *suspects, *(note.text for note in incident.notes)])).lower()


def _open_first(incident: Incident) -> list[Hit]:
    return sorted(incident.hits, key=lambda hit: hit.state != "open")


def _suspects(incident: Incident) -> list[Suspect]:
    """A slow host is its own cause."""
    return [] if incident.host else incident.suspects


def _falls(finding: Finding, series: Series | None) -> bool:
    """Whether its figure went down as it got worse, so that a plus sign would point the other way."""
    metric = (series.metrics if series else METRICS).get(str(finding.figure))
    return metric is not None and metric.better == "higher"


def _size(finding: Finding, series: Series | None) -> str | None:
    if finding.change is None:
        return None
    if not _falls(finding, series):
        return percent(finding.change)
    return f"{percent(finding.change).lstrip('+')} {'slower' if finding.check == SPEED else 'worse'}"


def _interval(finding: Finding, series: Series | None) -> str:
    text = " to ".join(map(percent, finding.interval or ()))
    return text.replace("+", "") if _falls(finding, series) else text


def _times(item: Incident | Hit) -> dict[str, int | None]:
    times = {name: getattr(item, name) for name in ("began", "opened", "closed")}
    return {name: time and round(time.timestamp()) for name, time in times.items()}


def _span(span: timedelta | None) -> str | None:
    if span is None:
        return None
    return duration(span) if span >= timedelta(hours=1) else "under an hour"


def _delay(span: timedelta | None) -> str | None:
    return "at once" if span == timedelta(0) else _span(span)
