"""Intervals and verdicts keep their stated level, in simulation."""

import math

import numpy as np
import pytest
from scipy import stats

from stepwatch.analysis.stats.estimates import LEVEL, Noise, estimate, from_pairs, repeats_to_settle
from stepwatch.analysis.stats.student import critical

TRIALS = 2000
SLACK = 2.5 * math.sqrt(LEVEL * (1 - LEVEL) / TRIALS)
ASSUMED = Noise(0.015, math.inf, "assumed")


@pytest.mark.parametrize("dof", [1, 2, 3, 4, 9, 60, math.inf])
@pytest.mark.parametrize("level", [0.5, 0.05, 1e-5])
def test_critical_values_are_scipys(level, dof):
    assert critical(level, dof) == pytest.approx(stats.t.isf(level / 2, dof), rel=1e-6)


def medians(rng, runs, run_noise, change=0.0):
    """Of runs of 20 steps, each run with an offset of its own under its steps' noise."""
    steps = rng.normal(0, run_noise, (TRIALS, runs, 1)) + rng.normal(0, 0.01, (TRIALS, runs, 20))
    return np.median(steps, axis=2) + math.log1p(change)


@pytest.mark.parametrize(
    ("runs", "noises"),
    [
        ((1, 1), (0.0147, 0.0147)),
        ((2, 2), (0.03, 0.03)),
        ((1, 5), (0.03, 0.03)),
        ((5, 5), (0.02, 0.02)),
        ((4, 10), (0.03, 0.02)),
    ],
)
def test_intervals_cover_and_like_with_like_is_seldom_a_verdict(runs, noises):
    rng = np.random.default_rng(0)
    a, same = (medians(rng, *side) for side in zip(runs, noises, strict=True))
    kinds = [estimate(x, y, ASSUMED).kind(0.005) for x, y in zip(a, same, strict=True)]
    assert np.isin(kinds, ["regressed", "improved"]).mean() <= LEVEL + SLACK
    slower = medians(rng, runs[1], noises[1], 0.03)
    low, high = np.array([estimate(x, y, ASSUMED).interval for x, y in zip(a, slower, strict=True)]).T
    assert ((low <= 0.03) & (high >= 0.03)).mean() == pytest.approx(1 - LEVEL, abs=0.005 + SLACK)


def test_the_repeats_asked_for_settle_it():
    rng = np.random.default_rng(0)
    known = Noise(0.01, 60, "history")
    first = estimate([0.0], [0.015], known)
    total = 1 + repeats_to_settle(first, 1, 0.005)
    assert (first.kind(0.005), total) == ("inconclusive", 4)
    spread = stats.zscore(rng.normal(size=total), ddof=1) * 0.008
    assert estimate(spread, spread + 0.015, known).kind(0.005) == "regressed"


def stop(a, b, judge):
    """The first settled verdict of an experiment that looks after every pair."""
    kinds = (judge(a[:n], b[:n]).kind(0.005) for n in range(2, len(a) + 1))
    return next((kind for kind in kinds if kind != "inconclusive"), "inconclusive")


def sequential(a, b):
    return from_pairs(np.log(a), np.log(b))


def experiments(change, trials=300, pairs=20):
    rng = np.random.default_rng(0)
    weather = rng.normal(0, 0.01, (trials, pairs))  # what the two runs of a pair share
    a, b = np.exp(weather + rng.normal(0, 0.02, (2, trials, pairs)))
    return zip(a, b * (1 + change), strict=True)


def test_stopping_early_keeps_the_level_where_a_plain_interval_does_not():
    def plain(a, b):
        return estimate(np.log(a), np.log(b), ASSUMED)

    def false_alarms(judge):
        return np.isin([stop(a, b, judge) for a, b in experiments(0)], ["regressed", "improved"]).mean()

    assert false_alarms(sequential) <= LEVEL < false_alarms(plain)


def test_a_clear_change_stops_early():
    assert np.mean([stop(a, b, sequential) == "regressed" for a, b in experiments(0.1, 100, 6)]) >= 0.9
    assert sequential([1, 1], [2, 2]).interval is None
    assert sequential([1, 1, 1], [1, 1, 1]).kind(0.005) == "unchanged"
