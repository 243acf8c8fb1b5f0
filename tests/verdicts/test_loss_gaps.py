"""The one test of loss curves, on seeded noise."""

import numpy as np
import pytest

from stepwatch.analysis.stats.loss_gaps import gap_between, stretch_means, tolerance

CURVE = 2 + 8 / (1 + np.arange(50) / 15)
NOISES = {
    "of steps": lambda rng: rng.normal(0, 0.004, 50),
    "of seeds": lambda rng: rng.normal(0, 0.01) + rng.normal(0, 0.004, 50),
    "that wanders": lambda rng: np.cumsum(rng.normal(0, 0.002, 50)),
}


def departures(noise, baseline, factor=1, trials=300):
    rng, found = np.random.default_rng(0), 0
    for _ in range(trials):
        own, *others = (stretch_means(CURVE * (1 + NOISES[noise](rng))) for _ in range(baseline + 1))
        usual = np.median(others, axis=0)
        tolerated = tolerance([gap_between(each, usual) for each in others])
        found += bool(gap_between(own * factor, usual).beyond(tolerated))
    return found


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("baseline", [3, 5])
def test_a_few_like_curves_raise_no_alarm(noise, baseline):
    assert departures(noise, baseline) == 0


@pytest.mark.parametrize("factor", [0.985, 1.015])
def test_the_later_half_shows_a_gap_that_no_single_stretch_does(factor):
    assert departures("of steps", 30, factor, trials=20) == 20
