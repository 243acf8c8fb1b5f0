"""A tuning from its first run to its answer: baseline, screening, search, checking and confirmation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.stats.loss_gaps import LEAST_GAP
from stepwatch.analysis.tuning.answer import answer
from stepwatch.analysis.tuning.confirmation import FEWEST_PAIRS, confirm, pairs_to_reserve
from stepwatch.analysis.tuning.knowledge import TuningRules
from stepwatch.analysis.tuning.lab import Lab, Order, Refusal
from stepwatch.analysis.tuning.logbook import Logbook
from stepwatch.analysis.tuning.objective import Objective
from stepwatch.analysis.tuning.proposals import promising, screening
from stepwatch.analysis.tuning.space import Dimension, Point, Space
from stepwatch.analysis.tuning.standing import described
from stepwatch.analysis.tuning.stopping import settled_step
from stepwatch.analysis.tuning.winner import checked_winner, is_vetted, witnesses
from stepwatch.errors import Exit, StepwatchError, UserError
from stepwatch.model.metrics import Metric
from stepwatch.model.policy import Policy
from stepwatch.model.run import Run
from stepwatch.model.tuning import Settings, Tuned

FEWEST_RUNS = 2 * FEWEST_PAIRS + 4
"""A baseline, three trials and a confirmation."""
_TRIES = 2
_FEWEST_ROUNDS = 6
"""Trials that run at once cannot learn from each other, so a search keeps at least so many rounds ahead of it."""


class BaselineError(StepwatchError):
    """The suite as it is gives no good run to start from."""

    status = Exit.RUN_FAILED


class GoalError(UserError):
    """The first run shows that there is nothing to measure, or nothing to vary."""


@dataclass(frozen=True, kw_only=True)
class Goal:
    over: Mapping[str, Sequence[str]]
    current: Settings
    """What the suite sets each key to."""
    policy: Policy
    metric: Metric | None = None
    """None is throughput."""
    loss_tolerance: float | None = None


def tune(goal: Goal, lab: Lab) -> Tuned:
    """The same results always lead to the same further orders, so a tuning can be taken up again from its runs."""
    book = _begin(goal, lab)
    space, runs = book.rules.space, len(book.trials) + book.runs_left
    repeats = min(runs // 12, 2)
    book.try_out("baseline", [space.start] * repeats, whole=True)
    spare = book.runs_left - 2 * FEWEST_PAIRS
    book.try_out("screening", screening(space, max(spare // 3, min(spare - 1, 3), 0)))
    while True:
        _search(book, runs)
        planned = pairs_to_reserve(book.known, runs)
        before = len(book.trials)
        winner = checked_winner(book, reserve=2 * min(planned, book.runs_left // 2))
        if winner is None and len(book.trials) > before:
            continue  # checking showed something against it, which the search can use
        unchecked = winner if winner and not is_vetted(book.known, winner) else None
        winner = _fallback(book) if winner is None or unchecked else winner
        confirmation = None if winner == space.start else confirm(book, winner, planned)
        if winner == space.start or winner in book.known.eligible or book.runs_left < 2 * FEWEST_PAIRS:
            return answer(book, winner, confirmation, unchecked)


def _begin(goal: Goal, lab: Lab) -> Logbook:
    """The first good run shows what there is to measure, and what the trainer uses where the suite is silent."""
    runs = _first_runs(lab)
    first, policy = runs[-1], goal.policy
    objective = (
        Objective.of(goal.metric, first, policy) if goal.metric else Objective.throughput(first, policy)
    )
    if objective is None or objective.value(first) is None:
        raise GoalError(
            f"Run {first.id} tells no {goal.metric.name if goal.metric else 'throughput or step time'}. "
            "`stepwatch show` lists its figures; choose one with --metric."
        )
    if "loss" not in policy.ignore and not np.isfinite(first.steps.column("loss")).any():
        raise GoalError(
            f"Run {first.id} logs no loss, so nothing could show that other settings learn the same. "
            "Have the trainer log it, or write `ignore: [loss]` under `checks` to tune by speed alone."
        )
    dimensions = [Dimension.of(key, values, _current(goal, key, first)) for key, values in goal.over.items()]
    settled_at = settled_step(first)
    logged = np.isfinite(first.steps.column("loss")) & (first.steps.number <= (settled_at or -1))
    tolerance = LEAST_GAP if goal.loss_tolerance is None else goal.loss_tolerance
    rules = TuningRules(
        space=Space(tuple(dimensions)),
        objective=objective,
        limits=policy.limits,
        loss_tolerance=None if "loss" in policy.ignore else tolerance,
        early_losses=int(logged.sum()) or None,
    )
    if rules.space.size == 1:
        raise GoalError("--over gives no value that the trainer does not use already.")
    book = Logbook(lab, rules, settled_at)
    trials = [book.add("baseline", rules.space.start, run) for run in runs]
    for trial in trials:
        lab.report(described(book.known, "baseline", trial))
    return book


def _first_runs(lab: Lab) -> list[Run]:
    """The last of them is good. One failure may be chance."""
    runs = []
    lab.begin("baseline")
    for _ in range(_TRIES):
        [[run]] = lab.run([[Order({})]])
        if isinstance(run, Refusal):
            raise UserError(run.reason)
        if run is None:
            raise UserError("--budget is spent before the suite as it is has run. Allow more time.")
        runs.append(run)
        if run.outcome == "ok":
            return runs
    raise BaselineError(
        f"The suite as it is ends in {runs[-1].outcome}; see `stepwatch show {runs[-1].id}`. "
        "Tuning starts from settings that work: give those with --set."
    )


def _current(goal: Goal, key: str, first: Run) -> str | None:
    own = goal.current.get(key)
    return first.suspects.get(f"setting.{key.removeprefix('settings.')}") if own is None else own


def _search(book: Logbook, runs: int) -> None:
    """Until nothing is worth a run, or only the runs for checking and confirmation are left."""
    while True:
        known = book.known
        leader = known.best(known.eligible) or known.space.start
        for_checking = max(
            min(len(known.space.changed(leader)) + 4, runs // 8), len(witnesses(known, leader))
        )
        spare = book.runs_left - 2 * pairs_to_reserve(known, runs) - for_checking
        if spare <= 0:
            return
        if _is_time_to_vet(book, leader, spare, runs) and (wanted := witnesses(known, leader)):
            book.try_out("checking", wanted, whole=True)
        elif points := promising(known, min(book.lab.pace.parallel, max(spare // _FEWEST_ROUNDS, 2), spare)):
            book.try_out("search", points)
        else:
            return


def _is_time_to_vet(book: Logbook, leader: Point, spare: int, runs: int) -> bool:
    """Midway, and again after each fault that it finds: at the end there would be no runs left to recover."""
    known = book.known
    if spare > runs // 4 or is_vetted(known, leader):
        return False
    checked = [
        trial.point for stage, trial in zip(book.stages, book.trials, strict=True) if stage == "checking"
    ]
    return not any(point in known.eligible and not known.only_resized(point) for point in checked)


def _fallback(book: Logbook) -> Point:
    """The best of the points whose loss has been checked already."""
    known = book.known
    return known.best([point for point in known.eligible if is_vetted(known, point)]) or known.space.start
