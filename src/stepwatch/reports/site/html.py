"""The static site: fixed pages and scripts, and data as further scripts, since `file://` refuses `fetch`."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError
from stepwatch.model.incident import Incident
from stepwatch.model.profile import Difference
from stepwatch.model.run import Note, Run
from stepwatch.reports.incidents import predicate, profiled
from stepwatch.reports.site.series import FIGURES, Series, overview_row, series_data
from stepwatch.reports.site.steps import steps_data
from stepwatch.reports.site.sweeps import sweeps
from stepwatch.reports.terminal.profiles import largest

_ASSETS = Path(__file__).with_name("assets")
_OURS = b'<meta name="generator" content="stepwatch">'
_DATA_FILE = re.compile(r"[0-9a-f]{20}(-\d+)?\.js")
_RUNS_A_FILE = 20
_KERNELS = 8


class Site:
    """Takes one series at a time, so that memory does not grow with their number."""

    def __init__(self, folder: Path) -> None:
        self.index = folder / "index.html"
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file. The site needs a folder.")
        if self.index.exists() and _OURS not in self.index.read_bytes():
            raise UserError(f"{self.index} was not written by stepwatch. Name another folder.")
        self._root = folder / "stepwatch"
        self._rows: list[dict[str, Any]] = []
        self._written: set[str] = set()
        (self._root / "data").mkdir(parents=True, exist_ok=True)

    def add(self, series: Series, with_steps: Iterable[Run], excerpts: Mapping[str, object]) -> None:
        """`excerpts` holds, by run, the numbered log lines around its diagnosis."""
        key = str(series.verdict.series)
        files: dict[str, str] = {}
        drawn = [(run.id, steps_data(run) | {"log": excerpts.get(run.id)}) for run in with_steps]
        for part, begin in enumerate(range(0, len(drawn), _RUNS_A_FILE)):
            runs = dict(drawn[begin : begin + _RUNS_A_FILE])
            self._write(f"{key}-{part}", runs)
            files |= dict.fromkeys(runs, f"{key}-{part}")
        self._write(key, series_data(series, files))
        self._rows.append(overview_row(series))

    def finish(self, incidents: Sequence[Incident], warnings: Sequence[Note], now: datetime) -> Path:
        """Write the overview, drop the data of an earlier site, and return the page to open."""
        shown = {row["key"] for row in self._rows}
        loud = [
            each
            for each in incidents
            if each.fails and each.kind != "silence" and each.hits[0].series in shown
        ]
        overview = {
            "generated": round(now.timestamp()),
            "figures": {
                name: {"title": metric.title, "unit": metric.unit, "better": metric.better}
                for name, metric in FIGURES.items()
            },
            "series": self._rows,
            "incidents": [_incident(incident, shown) for incident in loud],
            "sweeps": sweeps(self._rows),
            "warnings": [note.message for note in warnings],
        }
        self._write("overview", overview)
        for source in filter(Path.is_file, _ASSETS.rglob("*")):
            target = self.index if source.name == "index.html" else self._root / source.relative_to(_ASSETS)
            target.parent.mkdir(exist_ok=True)
            target.write_bytes(source.read_bytes())
        for file in (self._root / "data").iterdir():
            if _DATA_FILE.fullmatch(file.name) and file.stem not in self._written:
                file.unlink()
        return self.index

    def _write(self, name: str, data: object) -> None:
        """The JSON goes as one string, which is quicker to parse and in which no key has a meaning."""
        text = json.dumps(json.dumps(data, separators=(",", ":"), allow_nan=False)).replace("<", "\\u003c")
        (self._root / "data" / f"{name}.js").write_text(f'receive("{name}", {text});\n', "ascii")
        self._written.add(name)


def _incident(incident: Incident, shown: set[str]) -> dict[str, Any]:
    found = profiled(incident)
    return {
        "headline": predicate(incident),
        "series": list(dict.fromkeys(hit.series for hit in incident.hits if hit.series in shown)),
        "suspects": [
            asdict(suspect) | {"cases": incident.cases_with(suspect)} for suspect in incident.suspects
        ],
        "profile": found and _profile(*found),
    }


def _profile(name: str, difference: Difference) -> dict[str, Any]:
    return {
        "name": name,
        "perStep": difference.per_step,
        "categories": [asdict(c) for c in difference.categories if c.before or c.after],
        "passes": [asdict(each) for each in difference.passes],
        "functions": [asdict(each) for each in largest(difference.functions, _KERNELS)],
        "kernels": [asdict(k) | {"status": k.status} for k in largest(difference.kernels, _KERNELS)],
        "unexplained": difference.unexplained,
        "notes": [note.message for note in difference.notes],
    }
