"""The search's error rates, in simulation."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.analysis.stats.pacing import Pace, in_order
from stepwatch.analysis.stats.search import NoisySearch, Unusable


def search(levels, noise, seed=0, drift=0.0, broken=(), rounds=None, **options):
    rng, calls = np.random.default_rng(seed), []

    def figure(point):
        calls.append(point)
        if point in broken:
            return Unusable(point, "broken")
        return levels[point] * np.exp(rng.normal(drift * len(calls), noise))

    def measure(allocations):
        if rounds is not None:
            rounds.append(allocations)
        return [[figure(point) for point in points] for points in allocations]

    points = list(range(len(levels)))
    found = NoisySearch(points=points, measure=measure, min_change=0.005, max_pairs=30, **options)
    return found.run(), found, len(calls)


def test_the_order_is_balanced():
    assert "".join(side for pair in range(4) for side in in_order(pair, "AB")) == "ABBABAAB"


@given(st.integers(1, 9), st.booleans(), st.integers(0, 29))
def test_a_round_goes_on_from_the_pairs_so_far_within_its_bounds(parallel, queued, done):
    allocations = Pace(parallel, queued).next_pairs(done, 30)
    pairs = [pair for each in allocations for pair in each]
    assert 1 <= len(allocations) <= parallel
    assert pairs == list(range(done, done + len(pairs)))
    assert done + len(pairs) <= min(30, done + max(done, 4))


@given(
    st.integers(2, 60), st.data(), st.sampled_from([0.8, 1.2, 0.0, -3.0]), st.integers(1, 5), st.booleans()
)
def test_the_step_is_inside_what_is_named_whatever_is_broken(size, data, factor, parallel, queued):
    first = data.draw(st.integers(1, size - 1))
    broken = data.draw(st.sets(st.integers(1, size - 1))) - {size - 1}
    result, found, _ = search(
        [1] * first + [factor] * (size - first), 0.001, broken=broken, pace=Pace(parallel, queued)
    )
    assert found.low < first <= found.high
    assert set(range(found.low + 1, found.high)) <= broken
    assert result == ("range" if {first - 1, first} & broken else "found")


def test_a_wrong_point_is_rarely_named_even_on_a_drifting_machine():
    counts = Counter()
    for seed in range(60):
        first = 1 + seed % 15
        result, found, _ = search([1] * first + [1.03] * (16 - first), 0.01, seed, drift=0.002)
        counts[result == "found" and ("right" if found.high == first else "wrong")] += 1
        counts["invented"] += search([1] * 16, 0.01, seed)[0] == "found"
    assert counts["right"] >= 54
    assert max(counts["wrong"], counts["invented"]) <= 3


def test_repeats_follow_the_noise():
    quiet, noisy = (
        sum(search([1] * 9 + [1.05] * 7, sd, seed)[2] for seed in range(20)) for sd in (0.001, 0.02)
    )
    assert quiet <= 24 * 20
    assert noisy > 2 * quiet


def test_points_are_tried_several_at_once_and_a_queue_is_waited_for_seldom():
    for first in range(1, 7):
        for parallel in (1, 2, 4, 16):
            rounds = []
            levels = [1] * first + [1.1] * (7 - first)
            result, found, _ = search(levels, 0.002, first, rounds=rounds, pace=Pace(parallel, queued=True))
            assert (result, found.high) == ("found", first)
            assert max(map(len, rounds)) <= parallel
            assert sum(map(len, rounds)) <= 10
            assert len(rounds) <= {1: 5, 2: 4, 4: 4, 16: 3}[parallel]
