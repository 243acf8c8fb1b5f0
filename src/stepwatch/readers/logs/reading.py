"""From the transcripts of a job's files to what they say of each run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from stepwatch.model.run import Facts, Note
from stepwatch.model.steps import Event, Floats, Steps
from stepwatch.model.symptom import Symptom
from stepwatch.readers.dialect import Dialect, Rows, column
from stepwatch.readers.logs.attempts import Attempt, attempts_in
from stepwatch.readers.logs.ranks import compare_ranks, concatenate, one_row_a_step, stopped_first
from stepwatch.readers.logs.timing import resolution_of, seconds_from_clock
from stepwatch.readers.logs.transcript import Transcript

FROM_CLOCK = "_from_clock"
"""A column by which a dialect says that its times are derived from a clock."""
_RATES = {"tokens_rate": "tokens", "device_tokens_rate": "device_tokens", "device_flops_rate": "device_flops"}
_NOT_KEPT = ("step", "seconds", "weight", "total", "attempt", *_RATES)
_LONGEST_STEP, _MOST_WORK = 1e7, 1e30


@dataclass(frozen=True, kw_only=True)
class Reading:
    """What its files say of one run."""

    steps: Steps
    trainer: str | None = None
    origin: int | None = None
    """The number of this trainer's first step."""
    facts: Facts = field(default_factory=dict)
    suspects: dict[str, str] = field(default_factory=dict)
    symptoms: Sequence[Symptom] = ()
    done: bool = False
    """The trainer said that it had finished."""
    notes: Sequence[Note] = ()
    began: float | None = None
    stopped_first: int | None = None
    """The rank whose steps end before the others'."""


def readings(
    transcripts: Sequence[Transcript], one_run: bool = False, in_turn: bool = False
) -> list[Reading]:
    """The runs in the files of one job: its ranks and streams, or with `in_turn` one file after another.

    A restart from a checkpoint continues its run, and a fresh start is a further run, unless `one_run`.
    """
    runs: list[list[Attempt]] = []
    one_by_one = (
        [attempt for each in transcripts for attempt in attempts_in(each) if len(attempt)] if in_turn else []
    )
    for attempt in one_by_one or _across_files(transcripts):
        if runs and (one_run or _continues(attempt, runs[-1][-1])):
            runs[-1].append(attempt)
        else:
            runs.append([attempt])
    notes = [note for transcript in transcripts for note in transcript.notes]
    return [_reading(attempts, notes) for attempts in runs]


def _across_files(transcripts: Sequence[Transcript]) -> list[Attempt]:
    stepping: list[list[Attempt]] = []
    silent: list[list[Attempt]] = []
    for transcript in transcripts:
        attempts = attempts_in(transcript)
        for attempt in attempts:
            if transcript.rank is not None:
                attempt.rows["_rank"] = np.full(len(attempt), float(transcript.rank))
        (stepping if any(map(len, attempts)) or len(transcripts) == 1 else silent).append(attempts)
    together = [[each for each in parts if each is not None] for parts in zip_longest(*stepping)] or [[]]
    together[-1] += [attempt for attempts in silent for attempt in attempts]
    return [_merge(parts) for parts in together]


def _merge(parts: list[Attempt]) -> Attempt:
    if len(parts) <= 1:
        return parts[0] if parts else attempts_in(Transcript(""))[0]
    lead = min(parts, key=lambda part: (not len(part), part.dialect.fallback, not part.dialect.name))
    alike = [part for part in parts if part.dialect.name in (lead.dialect.name, "")]
    merged = Attempt(lead.dialect, concatenate([part.rows for part in alike]), began=lead.began)
    for part in reversed(alike):
        merged.events |= part.events
        for kind, values in part.found.items():
            merged.found[kind].update(values)
    merged.symptoms = [symptom for part in parts for symptom in part.symptoms]
    return merged


def _continues(attempt: Attempt, previous: Attempt) -> bool:
    if attempt.dialect.name != previous.dialect.name or not len(previous):
        return False
    if "resume" in attempt.found or not len(attempt):
        return "resume" in attempt.found
    steps = np.unique(attempt.rows["step"])
    stride = steps[1] - steps[0] if len(steps) > 1 else 1
    # A fresh start first prints its first step, or the last of its first logging interval.
    origin = max(attempt.dialect.origin or 0, min(previous.rows["step"].min(), 1))
    return bool(steps[0] > (stride if stride > 1 else origin))


def _reading(attempts: list[Attempt], notes: list[Note]) -> Reading:
    last = attempts[-1]
    dialect = last.dialect
    found: dict[str, dict[str, Any]] = {"fact": {}, "setting": {}, "suspect": {}, "result": {}}
    for attempt in attempts:
        for kind, values in found.items():
            values.update(attempt.found.get(kind, {}))
    facts = found["fact"] | found["result"] | dict(dialect.facts(found["setting"]) if dialect.facts else {})
    stepping = [attempt for attempt in attempts if len(attempt)]
    parts = [_timed(attempt, facts) for attempt in stepping]
    steps = _steps(stepping, parts, found["setting"])
    rank_facts, lag = compare_ranks(max(reversed(stepping), key=len).rows) if stepping else ({}, [])
    totals = column(parts[-1], "total") if parts else np.empty(0)
    if np.isfinite(totals).any():
        facts["steps"] = int(totals[np.isfinite(totals)][-1])
    if len(stepping) > 1:
        facts["restarts"] = len(stepping) - 1
    if any(FROM_CLOCK in part for part in parts) and np.isfinite(steps.seconds).any():
        message = "The trainer logs no step time: these come from its timestamps or its progress bar."
        notes = [*notes, Note("derived-times", message)]
    times = steps.column("time")[np.isfinite(steps.column("time"))]
    began = attempts[0].began or (float(times[0]) if len(times) else None)
    return Reading(
        steps=steps,
        trainer=facts.pop("trainer", dialect.name) or None,
        origin=dialect.origin,
        facts=_wall_clock(steps, began) | facts | rank_facts,
        suspects={f"setting.{key}": value for key, value in found["setting"].items()} | found["suspect"],
        symptoms=last.symptoms,
        done="done" in last.found,
        notes=[*notes, *lag],
        began=began,
        stopped_first=stopped_first(last.rows),
    )


def _timed(attempt: Attempt, facts: Facts) -> Rows:
    """An attempt's steps, each with its time, weight and work."""
    dialect = attempt.dialect
    rows = one_row_a_step(attempt.rows)
    with np.errstate(all="ignore"):  # nonsense in a log becomes "not logged" below
        rows = rows | dialect.derive(rows, facts) if dialect.derive else rows
        if np.isnan(column(rows, "seconds")).all():
            clock = column(rows, "time")
            rows["seconds"] = rows[FROM_CLOCK] = seconds_from_clock(rows["step"], clock, resolution_of(clock))
        seconds = rows["seconds"] = np.where(
            (rows["seconds"] >= 0) & (rows["seconds"] < _LONGEST_STEP), rows["seconds"], np.nan
        )
        for rate, work in _RATES.items():
            if rate in rows and work not in rows:
                rows[work] = rows[rate] * seconds
    for name in rows.keys() & {"flops", "memory_bytes", *_RATES.values()}:
        rows[name] = np.where((rows[name] >= 0) & (rows[name] < _MOST_WORK), rows[name], np.nan)
    if "weight" not in rows:
        averaged = dialect.averaged or FROM_CLOCK in rows
        rows["weight"] = _intervals(rows["step"], dialect) if averaged else np.ones(len(seconds))
    return rows


def _intervals(step: Floats, dialect: Dialect) -> Floats:
    """How many steps each line averages. A gap wider than the usual one is a lost line, not a longer mean."""
    gaps = np.diff(step)
    usual = float(np.ceil(np.median(gaps))) if len(gaps) else 1.0
    return np.clip(np.append(step[0] + 1 - (dialect.origin or 0), gaps), 1, usual)


def _steps(attempts: list[Attempt], parts: list[Rows], settings: dict[str, str]) -> Steps:
    if not attempts:
        return Steps.of([], [])
    events: dict[int, Event] = {}
    offset, resumed = 0, "resume" in attempts[0].found
    for number, (attempt, part) in enumerate(zip(attempts, parts, strict=True)):
        planned = attempt.dialect.events(part["step"], settings) if attempt.dialect.events else {}
        for step, event in [*attempt.events.items(), *planned.items()]:
            row = int(np.searchsorted(part["step"], step))
            if row < len(part["step"]) and (part["step"][row] == step or attempt.dialect.averaged):
                events[offset + row] = event
        part["attempt"] = np.full(len(part["step"]), number + resumed)
        offset += len(part["step"])
    rows = concatenate(parts)
    kept = {name: values for name, values in rows.items() if name[:1] != "_" and name not in _NOT_KEPT}
    return Steps(
        rows["step"].astype(np.int64),
        rows["seconds"],
        np.nan_to_num(rows["weight"], nan=1).clip(1, 2**31).astype(np.int64),
        rows["attempt"].astype(np.int64),
        {name: values for name, values in kept.items() if not np.isnan(values).all()},
        events,
        attempts[-1].dialect.unsettled,
    )


def _wall_clock(steps: Steps, began: float | None) -> dict[str, float]:
    """How long the run and its first step took, where the log has timestamps from before that step."""
    times = steps.column("time")
    if began is None or not len(steps) or not times[-1] > times[0] or not times[0] >= began:
        return {}
    first = float(times[0] - began)
    known = float(np.nan_to_num(steps.seconds[0] * steps.weight[0]))
    facts = (
        {"wall_seconds": round(float(times[-1] - times[0]) + max(first, known), 3)} if first or known else {}
    )
    if first > known and steps.number[0] <= 1:
        facts["first_step_seconds"] = round(first, 3)
    return facts
