"""The series that a site shows, and the files of each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.run.references import reference_of
from stepwatch.analysis.views.levels import NIGHTS
from stepwatch.analysis.views.series import Series
from stepwatch.analysis.views.spending import Shortening, Spending, shortening_of, spending_of
from stepwatch.analysis.views.steps import STRETCHES
from stepwatch.flows.judge.check import Checked
from stepwatch.model.decision import set_aside
from stepwatch.model.history import History
from stepwatch.model.masked import run_masker
from stepwatch.model.metrics import Metric, metrics_with
from stepwatch.model.reference import Reference
from stepwatch.model.run import RunInfo
from stepwatch.model.series import (
    FRAMEWORKS,
    VERSION,
    Identity,
    differences,
    framework_of,
    identity,
    series_key,
    title,
)
from stepwatch.readers.references import published_references
from stepwatch.reports.site.html import Site, encoded
from stepwatch.reports.site.runs import Records, details
from stepwatch.reports.site.series import newest_and_good, overview_row, series_data
from stepwatch.store.selection import Selection, values_of
from stepwatch.store.sequence import runs_in_turn
from stepwatch.store.store import Store, batches

RELEASES = (VERSION, "rocm", "cuda", "image")
"""What a table on the site can have for columns, besides what a series' identity holds."""
_KEPT_SUSPECTS = (*FRAMEWORKS, "rocm", "cuda", "image", "driver", "hosts")
_FILE_BYTES = 200_000
_STEPS_AT_ONCE = 5000
_RECENT_FAILURES = 10
_LINES_AROUND, _LONGEST_LINE = 8, 500
_RUN_WORTH_STEPS = 50
"""What a run's details take besides its steps, in steps."""


@dataclass(frozen=True)
class WrittenSeries:
    """What the rest of the site needs to know of a series whose files are written."""

    row: dict[str, Any]
    files: list[str]
    size: int
    reference: Reference | None
    nodes: object
    releases: Mapping[str, Sequence[str]]
    """For each of `RELEASES`, the value of every run of its history."""
    cost: tuple[Spending, Shortening | None] | None
    without_steps: int
    profiled: list[RunInfo]
    """The runs whose profiles are on this machine, newest first."""


def shown_series(
    checked: Checked, selection: Selection, store: Store
) -> list[tuple[Series, JudgedSuite | None]]:
    """Those that are judged, worst first; then those that their cases have left, and those that were only profiled."""
    aside = set_aside(checked.decisions)
    profiles = store.select(Selection(wanted={"trial": ("profile",)}, until=selection.until))
    others: dict[str, list[RunInfo]] = {}
    for run in {run.id: run for run in (*profiles, *store.infos(aside))}.values():
        if selection.until is None or run.time <= selection.until:
            others.setdefault(series_key(run), []).append(replace(run, suspects={}))
    subjects = {key: (each.subject, each.suite) for key, each in checked.series.items()}
    for subject, suite in _former(checked, selection):
        subjects.setdefault(subject.history.key, (subject, suite))
    shown: list[tuple[Series, JudgedSuite | None]] = []
    for key, (subject, suite) in subjects.items():
        own = [
            run for each in subject.line.judged.keys for run in others.pop(each, ()) if _is_of(subject, run)
        ]
        judged, runs = checked.series.get(key), subject.line.judged
        stated = {*subject.history.metrics, *runs.metrics}
        series = Series(
            key=key,
            title=_title(runs.identity, judged.distinctions if judged else _distinctions(subject, subjects)),
            identity=runs.identity,
            metrics=metrics_with(subject.policy.metrics, stated),
            verdict=judged.verdict if judged else None,
            subject=subject,
            curves=suite.curves[subject],
            hits=[
                (each.incident, each.hit) for each in suite.hits.get(key, []) if each.hit.state != "withdrawn"
            ],
            others=own,
            set_aside={run.id: aside[run.id] for run in own if run.id in aside},
        )
        shown.append((series, suite))
    for key, found in others.items():
        if own := [run for run in found if run.id not in aside and _is_selected(run, selection)]:
            shown.append((_only_profiled(key, own), None))
    return shown


def weight(series: Series) -> float:
    """About how much room the details of all its runs take."""
    history = series.subject.history if series.subject else History.of(series.others)
    steps = history["last_step"].clip(0, 2 * STRETCHES)
    return float(steps[steps > 0].sum()) + _RUN_WORTH_STEPS * (len(history) + 1)


def write_series(
    series: Series, site: Site, store: Store, room: float, with_profile: set[str]
) -> WrittenSeries | None:
    """Its figures always, and the details of as many runs as fit in so many bytes. None where it has been removed."""
    records, runs = Records(), []
    for run, changes in runs_in_turn(store, series.run_ids()):
        records.add(run, changes)
        kept = {key: records.suspects[key] for key in _KEPT_SUSPECTS if key in records.suspects}
        runs.append(replace(run, suspects=kept))
    if not runs:
        return None
    newest, good = newest_and_good(series, runs)
    references = series.subject.policy.references if series.subject else published_references()
    reference = reference_of(good, references) if good else None
    data = series_data(series, runs, records.records, reference)
    data["profiled"] = [run.id for run in runs if run.id in with_profile]
    text = encoded(data)
    size = len(text) + sum(len(run.id) + 4 for run in runs)
    files, details_size = _write_details(series, runs, site, store, room - size)
    size = site.write(series.key, f'{{"files":{encoded(files)},{text[1:]}') + details_size
    by_id = {run.id: {VERSION: framework_of(run), **run.suspects} for run in runs}
    ids = series.subject.history["id"] if series.subject else ()
    return WrittenSeries(
        row=overview_row(series, runs, reference) | {"terms": _terms(series, good or newest, newest)},
        files=[series.key, *(f"{series.key}-{part}" for part in range(len(files)))],
        size=size,
        reference=reference,
        nodes=(good or newest).facts.get("nodes"),
        releases={key: [by_id.get(run, {}).get(key) or "" for run in ids] for key in RELEASES},
        cost=_cost(series, runs, store),
        without_steps=len(runs) - sum(map(len, files)),
        profiled=[run for run in reversed(runs) if run.id in with_profile],
    )


def _cost(series: Series, runs: Sequence[RunInfo], store: Store) -> tuple[Spending, Shortening | None] | None:
    """Of a series that is still judged."""
    if not (series.verdict and series.subject and (spending := spending_of(series.subject.history))):
        return None
    newest = set(series.subject.history.good()["id"][-NIGHTS:])
    return spending, shortening_of(list(store.with_steps(run for run in runs if run.id in newest)))


def _former(checked: Checked, selection: Selection) -> Iterator[tuple[Subject, JudgedSuite]]:
    since = selection.since.timestamp() if selection.since else 0.0
    for loaded, suite in checked.suites:
        for subject in loaded.asked if not suite.scope.base_branch else ():
            if subject.history["time"][-1] >= since:
                yield subject, suite
    for judged in checked.series.values():
        earlier = judged.subject.predecessor
        while earlier:
            yield earlier, judged.suite
            earlier = earlier.predecessor


def _only_profiled(key: str, runs: Sequence[RunInfo]) -> Series:
    newest = runs[-1]
    name = title(newest.name, newest.labels)
    return Series(key=key, title=name, identity=identity(newest), metrics=newest.metric_table, others=runs)


def _is_of(subject: Subject, run: RunInfo) -> bool:
    """Whether a run is of the branch or the pull request that is shown."""
    shown = subject.newest.context
    if run.context.base_branch:
        return (run.context.branch, run.context.base_branch) == (shown.branch, shown.base_branch)
    return run.context.branch in (None, shown.branch, shown.base_branch) or shown.branch is None


def _is_selected(run: RunInfo, selection: Selection) -> bool:
    is_named = not selection.words or selection.names(identity(run))
    return is_named and selection.holds(run) and (selection.since is None or run.time >= selection.since)


def _distinctions(subject: Subject, subjects: Mapping[str, tuple[Subject, JudgedSuite]]) -> dict[str, Any]:
    own = subject.history
    namesakes = (other.history.identity for other, _ in subjects.values() if other.history.title == own.title)
    return {key: own.identity[key] for other in namesakes for key in differences(own.identity, other)}


def _title(own: Identity, distinctions: Mapping[str, Any]) -> str:
    """Namesakes are told apart as by their verdicts, but more briefly by the accelerator."""
    name, rest = title(own["name"], own["labels"]), dict(distinctions)
    if own["accelerator"] and not rest.keys().isdisjoint(("accelerator", "architecture")):
        name += f" on {own['accelerator']}"
        rest = {key: value for key, value in rest.items() if key not in ("accelerator", "architecture")}
    return f"{name} ({', '.join(f'{key}={value}' for key, value in rest.items())})" if rest else name


def _terms(series: Series, good: RunInfo, newest: RunInfo) -> dict[str, str]:
    """What a filter can ask of a series, under the keys of a selection."""
    known = {
        key: value for run in (good, newest) for key, value in values_of(run).items() if value is not None
    }
    known |= {"name": series.identity["name"], "series": series.key}
    return {key: str(value) for key, value in known.items() if isinstance(value, str | int)}


def _write_details(
    series: Series, runs: Sequence[RunInfo], site: Site, store: Store, room: float
) -> tuple[list[list[str]], int]:
    """Landmarks and recent failures first, then from the newest back. Returns each file's runs, and their bytes."""
    failures = [run.id for run in runs if run.outcome != "ok"][-_RECENT_FAILURES:]
    first = series.landmarks().union(failures)
    metrics = [metric for metric in series.metrics.values() if metric.column]
    files: list[list[str]] = []
    texts: dict[str, str] = {}
    size = pending = 0

    def flush() -> int:
        files.append(list(texts))
        return site.write(f"{series.key}-{len(files) - 1}", f"[{','.join(texts.values())}]")

    in_order = sorted(runs, key=lambda run: (run.id in first, run.time), reverse=True)
    for run, text in zip(in_order, _details_of(in_order, metrics, store), strict=True):
        if size + pending + len(text) > room:
            break
        texts[run.id], pending = text, pending + len(text)
        if pending > _FILE_BYTES:
            size, pending = size + flush(), 0
            texts.clear()
    return files, size + (flush() if texts else 0)


def _details_of(runs: Sequence[RunInfo], metrics: Sequence[Metric], store: Store) -> Iterator[str]:
    """Short runs go through each stage together, which is quicker than one by one."""
    at_once = 1 + _STEPS_AT_ONCE // (1 + max(run.summary.count for run in runs))
    for some in batches(store.with_steps(runs), at_once):
        yield from map(encoded, [details(run, metrics, _log_excerpt(run)) for run in some])


def _log_excerpt(run: RunInfo) -> list[tuple[int, str]] | None:
    """The lines around a diagnosis. Only a launched run's own logs are read. An earlier release masked less."""
    found = run.diagnosis
    if not (run.command and found and found.file and found.line and found.line_number):
        return None
    first = max(found.line_number - _LINES_AROUND, 1)
    try:
        with (rundir.path_of(run.id) / rundir.LOGS / Path(found.file).name).open("rb") as log:
            wanted = islice(log, first - 1, found.line_number + _LINES_AROUND)
            mask = run_masker().text
            lines = {n: mask(line.decode(errors="replace").rstrip()) for n, line in enumerate(wanted, first)}
    except OSError:  # it ran on another machine, or was pruned
        return None
    if found.line[:40].rstrip("…") not in lines.get(found.line_number, ""):
        return None
    return [(number, line[:_LONGEST_LINE]) for number, line in lines.items()]
