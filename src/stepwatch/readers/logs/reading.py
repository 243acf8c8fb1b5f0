"""From the attempts in a job's files to what they say of each run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stepwatch.model.ranks import RankLog
from stepwatch.model.run import Facts, Note
from stepwatch.model.steps import Event, Steps
from stepwatch.model.symptom import Quote, Symptom
from stepwatch.readers.dialect import (
    ARRIVED,
    BELOW_LIMIT,
    CONTESTED,
    COUNTED,
    DISSENT,
    ESTIMATED,
    FROM_CLOCK,
    OPEN_ENDED,
    UNCONFIRMED,
    UNFINISHED,
    WITH_EVALUATION,
    Rows,
    column,
)
from stepwatch.readers.logs.attempts import Attempt
from stepwatch.readers.logs.clocks import in_bursts
from stepwatch.readers.logs.ranks import (
    concatenate,
    conflicts,
    one_row_a_step,
    rank_log,
    stopped_first,
)
from stepwatch.readers.logs.timing import RATES, flop_rounding, timed

_NOT_KEPT = ("step", "seconds", "weight", "total", "attempt", *RATES)
_NOTABLE_ROUNDING = 0.002
DERIVED_TIMES = Note(
    "derived-times",
    "The trainer logs no step time: these come from when it logged, or from its progress bar.",
)
_CAVEATS = {
    FROM_CLOCK: DERIVED_TIMES,
    ESTIMATED: Note(
        "estimated-times",
        "Only some micro-batches of each step are timed. Step times take the others to be as long.",
    ),
    WITH_EVALUATION: Note(
        "times-include-evaluation",
        "The time between step lines also covers an evaluation or an epoch's end. Have the program log more often; "
        "for Keras, with `verbose=1`.",
    ),
    COUNTED: Note(
        "counted-steps",
        "The lines do not say which step they are, so they are numbered from 1, and each may stand for many steps. "
        "Capture standard error too, or log at the level `info`.",
    ),
}
_BUFFERED = Note(
    "buffered-output",
    "The step lines came several at a time, so when they came tells nothing of the steps. "
    "Have the program flush its output after each line, or print each step's time.",
)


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
    unfinished: bool = False
    """The trainer always says so and did not, or it started and printed no step."""
    open_ended: bool = False
    """More epochs may follow the total that it states."""
    below_limit: int | None = None
    """A number of steps that the log names and does not reach, and that may be only a cap."""
    counted: bool = False
    """The step numbers only count the lines."""
    unconfirmed: bool = False
    """The steps are those of a progress bar, and nothing read shows that it is a training's."""
    by_bar: bool = False
    """The steps are those of a progress bar, which may count epochs or micro-batches."""
    from_clock: bool = False
    """The step times come from when the trainer logged."""
    quotes: Mapping[int, Quote] = field(default_factory=dict)
    """By step number: the lines at which the loss or the gradient went bad."""
    notes: Sequence[Note] = ()
    began: float | None = None
    ranks: RankLog | None = None
    stopped_first: int | None = None
    """The rank whose steps end before the others'."""

    @property
    def is_timed(self) -> bool:
        return bool(np.isfinite(self.steps.seconds).any())

    @property
    def is_unrecognised(self) -> bool:
        return self.unconfirmed or not len(self.steps)


def readings(attempts: Iterable[Attempt], notes: Sequence[Note], one_run: bool = False) -> list[Reading]:
    """The runs of a job. A restart from a checkpoint continues its run; a fresh start is another, unless `one_run`."""
    runs: list[list[Attempt]] = []
    for attempt in attempts:
        if runs and (one_run or _continues(attempt, runs[-1][-1])):
            runs[-1].append(attempt)
        else:
            runs.append([attempt])
    return [_reading(attempts, notes) for attempts in runs]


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


def _reading(attempts: list[Attempt], notes: Sequence[Note]) -> Reading:
    last = attempts[-1]
    dialect = last.dialect
    found: dict[str, dict[str, Any]] = {"fact": {}, "setting": {}, "suspect": {}, "result": {}}
    for attempt in attempts:
        for kind, values in found.items():
            values.update(attempt.found.get(kind, {}))
    facts = found["fact"] | found["result"] | dict(dialect.facts(found["setting"]) if dialect.facts else {})
    stepping = [attempt for attempt in attempts if len(attempt)]
    parts = [timed(one_row_a_step(each.rows), each.dialect, facts, each.events) for each in stepping]
    steps = _steps(stepping, parts, found["setting"])
    if parts and (total := _last_count(parts[-1], "total")) is not None:
        facts["steps"] = total
    if len(stepping) > 1:
        facts["restarts"] = len(stepping) - 1
    if parts and (rounding := flop_rounding(parts[-1])) > _NOTABLE_ROUNDING:
        facts["flop_rounding"] = float(f"{rounding:.2g}")
    times = steps.column("time")[np.isfinite(steps.column("time"))]
    began = attempts[0].began or (float(times[0]) if len(times) else None)
    return Reading(
        steps=steps,
        trainer=facts.pop("trainer", dialect.name if dialect.trainer is None else dialect.trainer) or None,
        origin=dialect.origin,
        facts=_wall_clock(steps, began) | facts,
        suspects={f"setting.{key}": value for key, value in found["setting"].items()} | found["suspect"],
        symptoms=last.symptoms,
        done="done" in last.found,
        unfinished=(_is_flagged([last.rows], UNFINISHED) or (not stepping and "start" in last.found))
        and "steps" not in facts,
        open_ended=OPEN_ENDED in last.rows,
        below_limit=_last_count(last.rows, BELOW_LIMIT),
        counted=COUNTED in last.rows,
        unconfirmed=bool(stepping) and all(UNCONFIRMED in each.rows for each in stepping),
        by_bar=bool(np.isfinite(column(last.rows, "_shown")).any()),
        from_clock=_is_flagged(parts, FROM_CLOCK),
        quotes={step: quote for attempt in attempts for step, quote in attempt.quotes.items()},
        notes=[*notes, *_caveats(stepping, parts)],
        began=began,
        ranks=rank_log(_ranks(max(reversed(attempts), key=len))),
        stopped_first=stopped_first(_ranks(last)),
    )


def _last_count(rows: Rows, name: str) -> int | None:
    values = column(rows, name)
    return int(values[np.isfinite(values)][-1]) if np.isfinite(values).any() else None


def _ranks(attempt: Attempt) -> list[Rows]:
    return [attempt.rows, *attempt.other_ranks]


def _is_flagged(parts: list[Rows], flag: str) -> bool:
    return any(np.isfinite(column(part, flag)).any() for part in parts)


def _caveats(attempts: list[Attempt], parts: list[Rows]) -> list[Note]:
    notes = [note for flag, note in _CAVEATS.items() if _is_flagged(parts, flag)]
    notes += [_disagreement(part) for part in parts if DISSENT in part][:1]
    if any(np.isnan(part["seconds"]).all() and _was_buffered(part) for part in parts):
        notes.append(_BUFFERED)
    return notes + [note for attempt in attempts for note in conflicts(attempt.rows)][:1]


def _disagreement(rows: Rows) -> Note:
    said = f"One of the log's clocks gives {rows[CONTESTED][0]:.4g} s a step, and another {rows[DISSENT][0]:.4g} s."
    if np.isfinite(rows["seconds"]).any():
        return Note(
            "clocks-disagree", f"{said} The first is used: it covers the whole step, or more bear it out."
        )
    return Note(
        "clocks-disagree", f"{said} Nothing shows which is right, so there is no step time. Give a pattern."
    )


def _was_buffered(rows: Rows) -> bool:
    return any(in_bursts(column(rows, name)) for name in ("time", ARRIVED))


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
