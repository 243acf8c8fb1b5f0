"""The winner against the suite, on fresh runs in pairs. The search chose by other runs, so luck favours neither."""

import math
from dataclasses import dataclass

import numpy as np

from stepwatch.analysis.stats.estimates import Estimate, from_pairs, last_digit
from stepwatch.analysis.stats.pacing import in_order
from stepwatch.analysis.tuning.knowledge import Knowledge
from stepwatch.analysis.tuning.logbook import Logbook
from stepwatch.analysis.tuning.space import Point
from stepwatch.analysis.tuning.trials import Trial
from stepwatch.model.verdict import Kind

FEWEST_PAIRS = 3
_USUAL_PAIRS = 5
_MOST_FAILURES = 3


@dataclass(frozen=True)
class Confirmation:
    pairs: int
    before: float
    """The mean cost of the suite as it is."""
    estimate: Estimate
    """Of the winner's cost less the suite's."""
    kind: Kind


def pairs_to_reserve(known: Knowledge, runs: int) -> int:
    """Enough to show the gain that is expected through the noise that has been seen, within a third of all runs."""
    usual = min(max(runs // 8, FEWEST_PAIRS), _USUAL_PAIRS)
    leader = known.best(known.eligible) or known.space.start
    gain, noise = known.gains([leader], known.space.start)[0][0], known.surface.regression.noise
    for pairs in range(usual, runs // 6):
        unit = np.resize([-1.0, 1.0], pairs)
        if from_pairs(0, unit * noise * math.sqrt(2)).radius < 0.7 * gain:
            return pairs
    return max(usual, runs // 6)


def confirm(book: Logbook, winner: Point, planned: int) -> Confirmation | None:
    """So many pairs, and then more while they do not settle it. None if not one pair ran."""
    planned = max(planned, min(_USUAL_PAIRS, book.runs_left // 2))  # the search may have left runs over
    pairs: list[tuple[Trial, Trial]] = []
    made, found = 0, None
    while book.runs_left >= 2 and made - len(pairs) < _MOST_FAILURES and winner in book.known.eligible:
        most = made + book.runs_left // 2
        numbers = book.lab.pace.next_pairs(
            made, most if len(pairs) >= planned else min(most, made + planned - len(pairs))
        )
        sides = (book.rules.space.start, winner)
        trials = book.run(
            "confirmation", [[p for n in each for p in in_order(n, sides)] for each in numbers], True
        )
        for number, both in enumerate(zip(trials[::2], trials[1::2], strict=True), made):
            old, new = in_order(number, both)
            if old and new and old.fate == new.fate == "ok":
                pairs.append((old, new))
        made += len(trials) // 2
        found = _judged(book.known, pairs) if pairs else None
        if found and len(pairs) >= planned and (found.kind != "inconclusive" or found.estimate.is_too_coarse):
            break
    return found


def _judged(known: Knowledge, pairs: list[tuple[Trial, Trial]]) -> Confirmation:
    old, new = known.scale.costs([[trial.value for trial in pair] for pair in pairs]).T
    found = from_pairs(old, new)
    if known.rules.objective.is_speed:
        found = found.no_finer_than(_rounding(pairs))
    return Confirmation(len(pairs), float(old.mean()), found, found.kind(math.expm1(known.least_gain)))


def _rounding(pairs: list[tuple[Trial, Trial]]) -> float:
    times = [trial.step_time for pair in pairs for trial in pair if trial.step_time]
    return last_digit(times) if times else 0.0
