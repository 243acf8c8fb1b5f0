"""What the change detector found, for people and for programs."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from stepwatch.model.detection import Detection
from stepwatch.text import UNKNOWN, count, table


def detections_to_json(series: Mapping[str, Detection]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "changes": [asdict(change) for change in found.changes],
            "alarms": list(found.alarms),
            "noise": found.noise,
        }
        for name, found in series.items()
    ]


def detections_table(series: Mapping[str, Detection]) -> str:
    """A line for each change, then the totals."""
    rows = [
        [
            name,
            f"±{found.noise:.1%}",
            str(change.index),
            f"{change.change:+.1%}",
            "worse" if change.change > 0 else "better",
            UNKNOWN if change.first_flagged is None else str(change.first_flagged),
        ]
        for name, found in series.items()
        for change in found.changes
    ]
    changed = sum(bool(found.changes) for found in series.values())
    alarms = sum(len(found.alarms) for found in series.values())
    totals = (
        f"{count(len(rows), 'change')} in {changed:,} of {len(series):,} series; "
        f"judging row by row would have raised {count(alarms, 'alarm')}"
    )
    heading = ["series", "noise", "from row", "change", "", "noticed at row"]
    return f"{table([heading, *rows], right=(1, 2, 3, 5))}\n\n{totals}" if rows else totals
