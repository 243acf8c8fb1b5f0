"""Fast but wrong is a failure: the gate's comparison of loss curves.

Steps are costly to load. So only a run whose final loss stands out has its curve read, and the newest run.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from stepwatch.analysis.gate.decided import Decided
from stepwatch.analysis.gate.episodes import Episode, episode_of
from stepwatch.analysis.gate.subjects import GOOD_RUNS, Archive, Subject
from stepwatch.analysis.stats.loss_gaps import GAPS_FOR_SPREAD, LEAST_GAP
from stepwatch.analysis.stats.scales import spread_of_moves
from stepwatch.analysis.verdicts import losses
from stepwatch.model.history import History
from stepwatch.model.incident import Hit
from stepwatch.model.run import Note, Run
from stepwatch.model.verdict import Finding

_BASELINE_RUNS = 10
_STANDS_OUT, _SCREEN = 6.0, 4.0
"""Standard deviations of the final loss by which a run, and two curves, must differ for more to be read."""
_SERIES_AT_ONCE = 100
"""Whose loss curves are in memory together."""


def loss_departures(subjects: Sequence[Subject], archive: Archive, decided: Decided) -> Iterator[Episode]:
    """Runs of each length are judged apart, since learning rates are scheduled by the length."""
    checked = [subject for subject in subjects if "loss" not in subject.policy.ignore]
    for begin in range(0, len(checked), _SERIES_AT_ONCE):
        some = {each: list(_by_length(each.history)) for each in checked[begin : begin + _SERIES_AT_ONCE]}
        ends = (runs["id"][end] for lengths in some.values() for runs in lengths for end in (0, -1))
        loaded = {run.id: run for run in archive.runs(ends)}  # these are always read, so fetch them together
        for subject, lengths in some.items():
            accepted, wrong = decided.accepted_times(subject, "loss"), set[str]()
            for runs in lengths:
                sound = runs.without(wrong) if runs["id"][0] in wrong else runs
                for episode in LossHistory(subject, sound, archive, loaded).departures(accepted):
                    wrong |= _mended_since(episode.hit, subject.history)
                    yield episode


def _mended_since(hit: Hit, runs: History) -> set[str]:
    """The runs from a departure until its fix. A length that began among them must not have them as its baseline."""
    times, end = runs["time"], hit.closed or hit.began
    return set(runs["id"][(times >= hit.began.timestamp()) & (times < end.timestamp())])


def _with_loss(history: History) -> History:
    good = history.good()
    return good.take(np.isfinite(good.values("final_loss") + good["last_step"]))


def _by_length(history: History) -> Iterator[History]:
    """In the order in which they were first run."""
    runs = _with_loss(history)
    counts = Counter(runs["last_step"].tolist())
    return (runs.take(runs["last_step"] == length) for length in counts if counts[length] > GAPS_FOR_SPREAD)


class LossHistory:
    """A baseline is the first runs with one seed and data since the last acceptance: no wrong curve ages into one."""

    def __init__(self, subject: Subject, runs: History, archive: Archive, loaded: Mapping[str, Run]) -> None:
        self._subject, self._runs, self._archive, self._loaded = subject, runs, archive, dict(loaded)
        self._finals = runs.values("final_loss")

    def departures(self, accepted: Sequence[float]) -> Iterator[Episode]:
        """`accepted` are the times of the runs whose curves were accepted."""
        begin, row, times = 0, GAPS_FOR_SPREAD, self._runs["time"]
        while (found := self._next_departure(begin, row)) is not None:
            row, note = found
            if note is None:  # another seed or other data
                begin, row = row, row + GAPS_FOR_SPREAD
                continue
            baseline = range(begin, min(begin + _BASELINE_RUNS, row))
            end = self._end(baseline, row)
            good = self._runs.take(slice(max(row - GOOD_RUNS, begin), row))
            finding = Finding(check="loss", kind="regressed", reasons=(note,))
            closed = float(times[end]) if end < len(times) else self._back_at_another_length(baseline)
            yield episode_of(
                self._subject,
                "regression",
                finding,
                good,
                self._runs.take(slice(row, end)),
                closed,
                self._archive,
            )
            anchors = [
                int(np.searchsorted(times, time)) for time in accepted if times[row] <= time <= times[end - 1]
            ]
            begin, row = (min(anchors), min(anchors) + GAPS_FOR_SPREAD) if anchors else (begin, end)

    def _next_departure(self, begin: int, row: int) -> tuple[int, Note | None] | None:
        """The first run from a row on that left the baseline, or that has another seed or other data."""
        rows = len(self._finals)
        if row >= rows:
            return None
        first = self._finals[begin : begin + _BASELINE_RUNS]
        usual = float(np.median(first[:GAPS_FOR_SPREAD]))
        size = abs(usual) + 1e-12
        noise = spread_of_moves(first) / size
        gaps, limit = np.abs(self._finals - usual) / size, max(LEAST_GAP, _STANDS_OUT * noise)
        checked = row
        while len(standing_out := np.flatnonzero(gaps[checked:] > limit)):
            checked += int(standing_out[0])
            if not self._alike(begin, checked):
                return self._first_unlike(begin, row, checked), None
            if note := self._departure(begin, checked):
                return checked, note
            limit = 1.5 * float(gaps[checked])
        return self._at_the_newest(begin, row, max(LEAST_GAP, _SCREEN * noise))

    def _at_the_newest(self, begin: int, row: int, screen: float) -> tuple[int, Note | None] | None:
        """A curve may leave its baseline and still end as that does."""
        last = len(self._finals) - 1
        ends = self._load([begin, last])
        if len(ends) < 2:
            return None
        if not losses.same_seed_and_data(*ends):
            return self._first_unlike(begin, row, last), None
        if not (losses.departure(ends[:1], ends[1], screen) and self._departure(begin, last)):
            return None
        first_bad = bisect_left(
            range(last), True, row, key=lambda each: self._departure(begin, each) is not None
        )
        return first_bad, self._departure(begin, first_bad)

    def _end(self, baseline: range, row: int) -> int:
        """The first run after a departure that is back with its baseline; the number of runs if none is."""
        first = self._finals[baseline.start : baseline.stop]
        usual = float(np.median(first))
        gaps = np.abs(self._finals - usual)
        for later in (row + 1 + np.flatnonzero(gaps[row + 1 :] < gaps[row] / 2))[:_BASELINE_RUNS].tolist():
            if not self._departure(baseline.start, later, baseline.stop):
                return int(later)
        last = len(self._finals) - 1
        if not self._alike(baseline.start, last) or self._departure(baseline.start, last, baseline.stop):
            return last + 1
        return bisect_left(
            range(last),
            True,
            row + 1,
            key=lambda each: not self._departure(baseline.start, each, baseline.stop),
        )

    def _back_at_another_length(self, baseline: range) -> float | None:
        """The time of the first longer or shorter run since that follows the baseline for the steps that they share."""
        later = _with_loss(self._subject.history)
        later, curves = later.take(later["time"] > self._runs["time"][-1]), self._load(baseline)

        def is_back(row: int) -> bool:
            runs = self._archive.runs([later["id"][row]])
            return any(
                losses.same_seed_and_data(curves[0], run)
                and not losses.departure(curves, run, any_length=True)
                for run in runs
            )

        if not (curves and len(later) and is_back(len(later) - 1)):
            return None
        return float(later["time"][bisect_left(range(len(later) - 1), True, key=is_back)])

    def _first_unlike(self, begin: int, low: int, high: int) -> int:
        return bisect_left(
            range(high), True, max(low, begin + 1), key=lambda row: not self._alike(begin, row)
        )

    def _alike(self, a: int, b: int) -> bool:
        runs = self._archive.infos(self._runs["id"][[a, b]])
        return len(runs) < 2 or losses.same_seed_and_data(*runs)

    def _departure(self, begin: int, row: int, end: int | None = None) -> Note | None:
        baseline = self._load(range(begin, min(begin + _BASELINE_RUNS, row if end is None else end)))
        for run in self._load([row]):
            alike = [other for other in baseline if losses.same_seed_and_data(other, run)]
            return losses.departure(alike, run) if len(alike) >= GAPS_FOR_SPREAD else None
        return None

    def _load(self, rows: Sequence[int]) -> list[Run]:
        ids = self._runs["id"][list(rows)]
        self._loaded |= {
            run.id: run for run in self._archive.runs([each for each in ids if each not in self._loaded])
        }
        return [self._loaded[each] for each in ids if each in self._loaded]


def of_proposal(base: History, proposed: History, archive: Archive) -> Finding | None:
    """A pull request's newest curve against the newest of its base."""
    base = _with_loss(base)
    baseline = base["id"][np.isin(base["last_step"], proposed.good()["last_step"][-1:])][-_BASELINE_RUNS:]
    for run in archive.runs(proposed.good()["id"][-1:]) if len(baseline) >= GAPS_FOR_SPREAD else ():
        alike = [other for other in archive.runs(baseline) if losses.same_seed_and_data(other, run)]
        if len(alike) >= GAPS_FOR_SPREAD and (note := losses.departure(alike, run)):
            return Finding(check="loss", kind="regressed", reasons=(note,))
    return None
