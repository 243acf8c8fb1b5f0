"""The search's error rates, in simulation."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.analysis.stats.search import NoisySearch, Unusable, order_of


def search(levels, noise, seed=0, drift=0.0, broken=()):
    rng, calls = np.random.default_rng(seed), []

    def measure(point):
        calls.append(point)
        if point in broken:
            raise Unusable(point, "broken")
        return levels[point] * np.exp(rng.normal(drift * len(calls), noise))

    found = NoisySearch(list(range(len(levels))), measure, 0.005, 30)
    return found.run(), found, len(calls)


def test_the_order_is_balanced():
    assert "".join("AB"[side] for pair in range(4) for side in order_of(pair)) == "ABBABAAB"


@given(st.integers(2, 60), st.data(), st.sampled_from([0.8, 1.2]))
def test_the_step_is_inside_what_is_named_whatever_is_broken(size, data, factor):
    first = data.draw(st.integers(1, size - 1))
    broken = data.draw(st.sets(st.integers(1, size - 1))) - {size - 1}
    result, found, _ = search([1] * first + [factor] * (size - first), 0.001, broken=broken)
    assert found.low < first <= found.high
    assert set(range(found.low + 1, found.high)) <= broken
    assert result == ("range" if {first - 1, first} & broken else "found")


def test_a_wrong_point_is_rarely_named_even_on_a_drifting_machine():
    counts = Counter()
    for seed in range(150):
        first = 1 + seed % 15
        result, found, _ = search([1] * first + [1.03] * (16 - first), 0.01, seed, drift=0.002)
        counts[result == "found" and ("right" if found.high == first else "wrong")] += 1
        counts["invented"] += search([1] * 16, 0.01, seed)[0] == "found"
    assert counts["right"] >= 135
    assert max(counts["wrong"], counts["invented"]) <= 7


def test_repeats_follow_the_noise():
    quiet, noisy = (
        sum(search([1] * 9 + [1.05] * 7, sd, seed)[2] for seed in range(20)) for sd in (0.001, 0.02)
    )
    assert quiet <= 24 * 20
    assert noisy > 2 * quiet
