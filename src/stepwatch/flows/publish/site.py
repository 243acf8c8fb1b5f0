"""The dashboard of what the gate found."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from stepwatch import rundir
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.profiles.profile_diff import difference
from stepwatch.analysis.verdicts.groups import regressions_in
from stepwatch.analysis.verdicts.suspects import KINDS, SET_OR_ABSENT
from stepwatch.analysis.views.cells import CellSource
from stepwatch.analysis.views.machines import hosts_of
from stepwatch.analysis.views.series import Series
from stepwatch.analysis.views.sweeps import sweeps_of
from stepwatch.errors import UserError
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.judge.profiles import median_step_times, profile_of
from stepwatch.flows.keep.tunings import finished_tunings
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.site_series import WrittenSeries, shown_series, weight, write_series
from stepwatch.flows.publish.site_tables import cells_of, table_selection, tables_of
from stepwatch.model.facts import FACTS
from stepwatch.model.incident import Incident
from stepwatch.model.metrics import METRICS
from stepwatch.model.profile import PROFILES, Profile
from stepwatch.model.run import STATISTICS, Note, RunInfo
from stepwatch.model.series import IDENTIFYING, WORKLOAD, title
from stepwatch.model.tuning import Tuning
from stepwatch.readers.bytes.parallel import in_parallel
from stepwatch.reports.headline import NextStep, headline_of, next_steps, open_incidents
from stepwatch.reports.site.html import Site, encoded, size_of_pages
from stepwatch.reports.site.incidents import incident_data, incidents_data
from stepwatch.reports.site.profiles import difference_data, profile_data
from stepwatch.reports.site.series import metric_data
from stepwatch.reports.site.views import cost_data, host_data, sweep_data, tuning_data
from stepwatch.store.selection import Selection
from stepwatch.text import count

MAX_SIZE = 10**9
"""Bytes, unless the user says otherwise: what GitHub Pages takes."""
_WORTH_WORKERS = 200_000
"""The weight of some 2,000 short runs."""
_SHARED_BYTES, _SHARED_BYTES_A_SERIES = 100_000, 30_000
"""Room for the files that are of no one series."""
_MOST_PROFILES = 24
"""Reading one takes up to seconds."""


@dataclass(frozen=True)
class Published:
    index: Path
    notes: Sequence[Note]


class Dashboard:
    """All that a site shows. It holds one series' runs at a time, so memory does not grow with their number."""

    def __init__(self, checked: Checked, selection: Selection, workspace: Workspace) -> None:
        """`checked` was made with its history."""
        self._checked, self._selection = checked, selection
        with workspace.open_store() as self._store:
            self._shown = shown_series(checked, selection, self._store)
        found = finished_tunings()
        self._tunings = [each for each in found.tunings if self._shows(each, selection)]
        self._warnings = [*checked.warnings, *found.warnings]

    @property
    def is_empty(self) -> bool:
        return not (self._shown or self._tunings or self._checked.suites)

    def write(self, folder: Path, max_size: int = MAX_SIZE) -> Published:
        site, checked = Site(folder), self._checked
        written = self._write_series(site, max_size)
        sources = list(self._sources(written))
        by_key = {series.key: series for series, _ in self._shown}
        tables, profiles = tables_of(sources), _profiles(written)
        sweeps = sweeps_of(cells_of(sources, (), math.inf), {key: own.nodes for key, own in written.items()})
        now, still_open = checked.as_of or rundir.now(), incidents_to_show(checked)
        headline = headline_of(checked.verdicts, still_open, self._warnings)
        files: dict[str, object] = {
            **{f"table-{place}": data for place, data in enumerate(tables.values())},
            **{f"profile-{run}": data for run, data in profiles.items()},
            "incidents": incidents_data(checked.incidents, by_key, now),
            "machines": list(self._machines()),
            "sweeps": [sweep_data(each) for each in sweeps],
            "cost": cost_data({key: own.cost for key, own in written.items() if own.cost}),
            "tunings": [tuning_data(each) for each in self._tunings],
            "overview": {
                "generated": round(rundir.now().timestamp()),
                "now": round(now.timestamp()),
                "headline": {"kind": headline.kind, "text": str(headline)},
                "openIncidents": open_incidents(still_open),
                "nextSteps": [asdict(step) for step in steps_to_take(checked)],
                "warnings": [note.message for note in self._warnings],
                "metrics": {name: metric_data(metric) for name, metric in METRICS.items()},
                "workload": WORKLOAD,
                "statistics": STATISTICS,
                "setup": ("trainer", *IDENTIFYING),
                "suspectKinds": KINDS,
                "setOrAbsent": SET_OR_ABSENT,
                "series": [own.row for own in written.values()],
                "incidents": [incident_data(each, by_key, now) for each in still_open],
                "factUnits": {name: fact.unit for name, fact in FACTS.items() if fact.unit},
                "tables": list(tables),
                "tableSelection": table_selection(
                    self._selection, {suite for _, suite in self._shown if suite}
                ),
                "until": checked.as_of and checked.as_of.isoformat(timespec="seconds"),
                "profiles": list(profiles),
            },
        }
        size = sum(site.write(name, encoded(data)) for name, data in files.items())
        size += size_of_pages() + sum(own.size for own in written.values())
        index = site.finish({*files, *(name for own in written.values() for name in own.files)})
        return Published(
            index, list(_size_notes(size, max_size, sum(own.without_steps for own in written.values())))
        )

    def _shows(self, tuning: Tuning, selection: Selection) -> bool:
        if selection.until and tuning.finished > selection.until:
            return False
        cases = {
            (s.identity["suite"], title(s.identity["name"], s.identity["labels"])) for s, _ in self._shown
        }
        return (
            not (selection.words or selection.wanted or selection.unwanted)
            or (tuning.suite, tuning.name) in cases
        )

    def _write_series(self, site: Site, max_size: int) -> dict[str, WrittenSeries]:
        """Each has a share of the room that goes by its steps."""
        every = [series for series, _ in self._shown]
        weights = {series.key: weight(series) for series in every}
        total = sum(weights.values())
        room = max_size - size_of_pages() - _SHARED_BYTES - _SHARED_BYTES_A_SERIES * len(every)
        with_profile = {folder.parent.name for folder in (rundir.home() / "runs").glob(f"*/{PROFILES}")}

        def work(series: Series) -> WrittenSeries | None:
            with self._store as store:  # closed in between, so that workers share no connection
                return write_series(series, site, store, room * weights[series.key] / total, with_profile)

        if total < _WORTH_WORKERS:
            results = list(map(work, every))
        else:
            with closing(in_parallel(work, every)) as found:
                results = list(found)
        return {series.key: own for series, own in zip(every, results, strict=True) if own}

    def _sources(self, written: Mapping[str, WrittenSeries]) -> Iterator[CellSource]:
        for series, suite in self._shown:
            if series.subject and suite and series.key in written and len(series.subject.history):
                own = written[series.key]
                whole = series.subject.history
                for part in whole.by_labels():
                    rows = np.isin(whole["series"], np.unique(part["series"]))
                    releases = {key: np.array(values, object)[rows] for key, values in own.releases.items()}
                    yield CellSource(series.subject, suite, part, releases, own.reference)

    def _machines(self) -> Iterator[dict[str, Any]]:
        seen: set[JudgedSuite | None] = {suite for _, suite in self._shown}
        for _, suite in self._checked.suites:
            if suite in seen and (hosts := hosts_of(suite)):
                yield {
                    "suite": suite.scope.suite,
                    "branch": suite.scope.base_branch or suite.scope.branch,
                    "hosts": list(map(host_data, hosts)),
                }


def incidents_to_show(checked: Checked) -> list[Incident]:
    """The open ones, and the regressions of a pull request."""
    return [*checked.open_incidents, *regressions_in(checked.verdicts)]


def steps_to_take(checked: Checked) -> list[NextStep]:
    good_runs = {key: len(each.subject.history.good()) for key, each in checked.series.items()}
    return list(next_steps(checked.verdicts, good_runs))


def _profiles(written: Mapping[str, WrittenSeries]) -> dict[str, dict[str, Any]]:
    """By run: its profile, and how that differs from each other one. The series take turns, newest run first."""
    in_turn = chain.from_iterable(zip_longest(*(own.profiled for own in written.values())))
    read: list[tuple[RunInfo, Profile]] = []
    data: dict[str, dict[str, Any]] = {}
    for run in islice(filter(None, in_turn), _MOST_PROFILES):
        try:
            read.append((run, profile_of(run)))
        except (UserError, OSError) as error:
            data[run.id] = {"problem": str(error), "against": {}}
    for run, profile in read:
        against = {
            other.id: difference_data(difference(before, profile, median_step_times([other], [run])))
            for other, before in read
            if other is not run
        }
        data[run.id] = profile_data(profile) | {"against": against}
    return data


def _size_notes(size: int, max_size: int, without_steps: int) -> Iterator[Note]:
    if without_steps:
        left_out = f"the site leaves out the steps of {count(without_steps, 'run')}"
        yield Note(
            "site-bounded", f"to stay within {max_size / 1e6:g} MB, {left_out}; --max-size gives it more room"
        )
    if size > max_size:
        message = f"the site takes {size / 1e6:.1f} MB, since it always has every run's figures; select fewer series"
        yield Note("site-too-large", message)
