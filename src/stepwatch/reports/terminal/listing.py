"""Stored runs, one a line."""

from collections.abc import Sequence

from stepwatch.model.metrics import RATE
from stepwatch.model.run import RunInfo
from stepwatch.model.series import title
from stepwatch.text import UNKNOWN, number, table

_ID_SHOWN = 10
_FIGURES = ("steps", "median s", "mean s", "max s", "tokens/s/device")


def listing(runs: Sequence[RunInfo]) -> str:
    """A table of some runs. A column that is empty for all of them is left out."""
    rows = [_row(run) for run in runs]
    columns = [key for key in rows[0] if any(row[key] not in ("", UNKNOWN) for row in rows)]
    right = [index for index, key in enumerate(columns) if key in _FIGURES]
    return table([columns, *([row[key] for key in columns] for row in rows)], right)


def _row(run: RunInfo) -> dict[str, str]:
    summary, context = run.summary, run.context
    times = [number(getattr(summary.step_time, name, None)) for name in ("median", "mean", "max")]
    rate = number(summary.metrics.get(RATE))
    figures = [f"{summary.count:,}" if summary.count else UNKNOWN, *times, rate]
    devices, accelerator = run.facts.get("devices"), run.facts.get("accelerator")
    remarks = (
        run.trial and f"{run.trial} trial",
        context.base_branch and f"pull request into {context.base_branch}",
        not summary.rule.startswith("steady/") and f"rule {summary.rule}",
    )
    return {
        "id": run.id[:_ID_SHOWN],
        "time (UTC)": f"{run.time:%Y-%m-%d %H:%M}",
        "suite": run.suite or "",
        "run": title(run.name, run.labels),
        "outcome": run.outcome,
        **dict(zip(_FIGURES, figures, strict=True)),
        "hardware": f"{devices} × {accelerator}" if devices and accelerator else str(accelerator or ""),
        "branch": context.branch or "",
        "": ", ".join(remark for remark in remarks if remark),
    }
