"""Incidents on a terminal: a line each, or all that is known of one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from stepwatch.model.headlines import headline, is_over
from stepwatch.model.incident import Incident
from stepwatch.reports.incidents import commands_for, duration, how_it_ended, profiled, reasons_of, why
from stepwatch.reports.ranks import of_runs
from stepwatch.reports.terminal.profiles import difference_text
from stepwatch.reports.terminal.verdicts import suspect_line, suspect_lines
from stepwatch.text import UNKNOWN, count, percent, printable, shortened, table

_LONGEST_CELL, _KERNELS = 44, 5


def incidents_table(incidents: Sequence[Incident]) -> str:
    """A column that says the same of all, or nothing of any, is left out."""
    rows = [_row(incident) for incident in incidents]
    shown = [
        name for name in rows[0] if name not in ("suite", "branch", "owner", "closed") or _tells(name, rows)
    ]
    right = [position for position, name in enumerate(shown) if name == "change"]
    return table([shown, *([row[name] for name in shown] for row in rows)], right)


def incident_page(incident: Incident) -> str:
    found_after = incident.opened - incident.began
    about = {
        "state": how_it_ended(incident),
        "why": "".join(why(incident)),
        "suite": incident.suite,
        "branch": incident.branch,
        "began": f"{incident.began:%Y-%m-%d %H:%M} UTC",
        "opened": f"{incident.opened:%Y-%m-%d %H:%M} UTC"
        + (f", {duration(found_after)} later" if found_after >= timedelta(hours=1) else ""),
        "owner": incident.owner,
        "ticket": incident.ticket,
    }
    cases = [
        ["", hit.case, "" if hit.state == incident.state else hit.state, reasons_of(hit)]
        for hit in incident.hits
    ]
    said = [
        ["", f"{each.time:%Y-%m-%d %H:%M}", each.who or UNKNOWN, each.action, each.text]
        for each in incident.decisions
    ]
    sections = {
        f"incident {incident.id}: {headline(incident, is_over(incident))}": [
            ["", key, value] for key, value in about.items() if value
        ],
        "cases": cases,
        "what changed": [["", line] for line in suspect_lines(incident)],
        "events": [["", f"{each.time:%Y-%m-%d %H:%M}", each.event, each.reason] for each in incident.events],
        "decisions": said,
        "to decide": [["", purpose, command] for purpose, command in commands_for(incident)],
    }
    parts = [f"{printable(heading)}\n{table(rows)}" for heading, rows in sections.items() if rows]
    if found := profiled(incident):
        lines = difference_text(found[1], _KERNELS).splitlines()
        parts.insert(
            -1,
            "\n".join(
                [
                    printable(f"{found[0]}; by the profiles{of_runs(found[1].runs)}:"),
                    *(f"  {s}".rstrip() for s in lines),
                ]
            ),
        )
    return "\n\n".join(parts)


def _tells(name: str, rows: Sequence[dict[str, str]]) -> bool:
    values = {row[name] for row in rows}
    return len(values) > 1 or (name in ("owner", "closed") and values != {UNKNOWN})


def _row(incident: Incident) -> dict[str, str]:
    cases, suspects = incident.cases, incident.suspects
    checks = ", ".join(dict.fromkeys(hit.finding.check for hit in incident.hits))
    return {
        "id": incident.id,
        "suite": incident.suite or UNKNOWN,
        "branch": incident.branch or UNKNOWN,
        "kind": incident.kind
        if incident.kind != "regression" or checks == "speed"
        else f"regression ({checks})",
        "state": "muted" if incident.muted_until else incident.state,
        "opened": f"{incident.opened:%Y-%m-%d}",
        "closed": f"{incident.closed:%Y-%m-%d}" if incident.closed else UNKNOWN,
        "change": UNKNOWN if incident.change is None else percent(incident.change),
        "cases": cases[0] if incident.case_count == 1 else count(incident.case_count, "case"),
        "owner": incident.owner or UNKNOWN,
        "suspect": incident.host
        or (shortened(suspect_line(replace(suspects[0], link=None)), _LONGEST_CELL) if suspects else UNKNOWN),
    }
