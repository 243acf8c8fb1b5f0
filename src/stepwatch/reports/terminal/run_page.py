"""One run on a terminal: its figures, then all that is known about it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from stepwatch.model.reference import Share
from stepwatch.model.run import Run
from stepwatch.model.series import series_key
from stepwatch.reports.terminal.runs import runs_table
from stepwatch.text import printable, quantity, table

_TELLING = re.compile(
    r"(env|xla|source)\.|(commit|image|driver|hosts|args|python|rocm|cuda|flax|maxtext|libtpu|torch)$"
    r"|jax(lib|-rocm|-cuda|$)|transformer.engine"
)


def run_page(
    run: Run, folder: Path | None = None, *, everything: bool = False, shares: Sequence[Share] = ()
) -> str:
    """The page of a run. Settings and packages are many, so most are only counted unless all are asked for."""
    hidden = set() if everything else {key for key in run.suspects if not _TELLING.match(key)}
    suspects = {key: value for key, value in sorted(run.suspects.items()) if key not in hidden}
    if hidden:
        suspects["..."] = f"{len(hidden):,} more settings and packages, listed by --all"
    about = {
        "id": run.id,
        "began": f"{run.time:%Y-%m-%d %H:%M:%S} UTC",
        "suite": run.suite,
        "trainer": run.trainer,
        "trial": run.trial,
        "series": series_key(run),
        "rule": run.summary.rule,
        "read from": ", ".join(run.sources) or None,
        "directory": folder,
    }
    sections: dict[str, Mapping[str, object]] = {
        "figures": dict(_metrics(run)),
        "run": about,
        "facts": {key: value for key, value in run.facts.items() if key != "mfu_basis"},
        "version control and CI": asdict(run.context),
        "suspects": suspects,
    }
    parts = [runs_table([run], {run.id: shares}), *filter(None, map(_section, sections, sections.values()))]
    if run.command:  # not indented, so that it can be pasted
        parts.append("\n".join(["command", *map(printable, run.command.split("\n"))]))
    return "\n\n".join(parts)


def _metrics(run: Run) -> Iterator[tuple[str, str]]:
    metrics = run.metric_table
    for name, value in run.summary.metrics.items():
        if value is not None:
            title, unit = (metrics[name].title, metrics[name].unit) if name in metrics else (name, "")
            yield title, quantity(value, "" if title.startswith(unit) and "/" in unit else unit)


def _section(heading: str, values: Mapping[str, object]) -> str:
    rows = [["", key, _text(value)] for key, value in values.items() if value not in (None, {})]
    return f"{printable(heading)}\n{table(rows)}" if rows else ""


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return ", ".join(f"{key}={item}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(str, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{value:,}" if type(value) is int else str(value)
