"""Sweeps, machines, costs and tunings as the site's scripts read them."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stepwatch.analysis.views.cells import Cell
from stepwatch.analysis.views.machines import Host, SlowSpell
from stepwatch.analysis.views.spending import Shortening, Spending, total_of
from stepwatch.analysis.views.sweeps import Sweep
from stepwatch.model.times import moment
from stepwatch.model.tuning import Tuning, tuning_to_json
from stepwatch.reports.spending import night_sentence, shares_of, shortening_text
from stepwatch.reports.terminal.tuning import answer_of, settings_text, standing_text


def sweep_data(sweep: Sweep) -> dict[str, Any]:
    def figure(cell: Cell) -> float | None:
        return cell.figures[sweep.metric.name].value if sweep.metric.name in cell.figures else None

    return {
        "metric": sweep.metric.name,
        "places": [
            {
                "key": place.cell.source.line,
                "labels": place.cell.source.labels,
                "standing": place.standing,
                "share": place.share,
                "value": figure(place.cell),
                "time": round(place.cell.failure[1] if place.cell.failure else place.cell.time),
                "outcome": place.cell.failure and place.cell.failure[0],
            }
            for place in sweep.places
        ],
        "scaling": [
            {
                "labels": each.labels,
                "unit": each.unit,
                "base": each.base,
                "points": [
                    {
                        "size": point.size,
                        "efficiency": point.efficiency,
                        "outcome": point.cell.failure and point.cell.failure[0],
                    }
                    for point in each.points
                ],
            }
            for each in sweep.scaling
        ],
    }


def host_data(host: Host) -> dict[str, Any]:
    return {
        **{name: getattr(host, name) for name in ("name", "runs", "failures", "offset")},
        "lastSeen": round(host.last_seen),
        "spells": [_spell_data(spell) for spell in host.spells],
        "nights": host.nights.astype(int).tolist(),
        "own": host.own.round(5).tolist(),
        "others": host.others.round(5).tolist(),
    }


def _spell_data(spell: SlowSpell) -> dict[str, Any]:
    """Its text is `6.3% slow, 1 to 12 Dec`, or `6.3% slow since 1 Dec`."""
    incident, began = spell.incident, spell.incident.began
    size, first = f"{incident.change or 0:.1%} slow", f"{began.day} {began:%b}"
    if spell.until is None:
        text = f"{size} since {first}" + (", accepted" if incident.state == "accepted" else "")
    else:
        ended = moment(spell.until)
        first = str(began.day) if (began.year, began.month) == (ended.year, ended.month) else first
        text = f"{size}, {first} to {ended.day} {ended:%b}"
    return {"incident": incident.id, "state": incident.state, "text": text, "lasts": spell.until is None}


def cost_data(costs: Mapping[str, tuple[Spending, Shortening | None]]) -> dict[str, Any]:
    """`costs` are by series. The dearest comes first."""
    total = total_of(spending for spending, _ in costs.values())
    rows = [
        {
            "key": key,
            "hours": spending.device_hours,
            "shares": shares_of(spending),
            "shorter": shorter and shortening_text(shorter),
        }
        for key, (spending, shorter) in sorted(costs.items(), key=lambda item: -item[1][0].device_hours)
    ]
    return {
        "answer": total and night_sentence(total),
        "saves": sum(shorter.saves for _, shorter in costs.values() if shorter),
        "series": rows,
    }


def tuning_data(tuning: Tuning) -> dict[str, Any]:
    return tuning_to_json(tuning) | {
        "finished": round(tuning.finished.timestamp()),
        "answer": next(answer_of(tuning)),
        "trials": [
            asdict(trial) | {"settings": settings_text(trial.settings), "words": standing_text(trial)}
            for trial in tuning.trials
        ],
        "rejected": [
            {"settings": settings_text(each.settings), "reason": each.reason} for each in tuning.rejected
        ],
    }
