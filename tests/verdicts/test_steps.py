"""The gate's first three steps, each by itself: find, describe and group. The tests of the record have the fourth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwatch.analysis.changes.find import find, find_each
from stepwatch.analysis.changes.traces import Levels, Shift, Trace
from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.gate.group import changes_in
from stepwatch.analysis.gate.rises import Causes, rises_in
from stepwatch.model.incident import Hit
from stepwatch.model.times import moment
from stepwatch.model.verdict import Finding, Suspect

DAY, LEAST = 86400.0, 0.005


def trace(levels, seed=0, sd=0.004, hosts=(), hours=24):
    costs = np.log(levels) + np.random.default_rng(seed).normal(0, sd, len(levels))
    return Trace(np.arange(len(levels)) * hours * 3600.0, costs, LEAST, 0.015, hosts=hosts)


def starts(levels):
    return [(shift.begin, shift.noticed) for shift in levels.shifts]


@pytest.mark.parametrize("hours", [2, 24, 7 * 24])
@pytest.mark.parametrize("before", [[1] * 30, [1] * 3, [1.3] * 20 + [1] * 3])
def test_find_has_a_plain_rise_by_its_second_run(before, hours):
    for levels in find_each([trace(before + [1.09] * 4, seed, hours=hours) for seed in range(20)]):
        [rise] = [shift for shift in levels.shifts if shift.size > LEAST * 4]
        assert (rise.begin, rise.noticed <= len(before) + 1) == (len(before), True)


def test_find_pools_a_change_that_no_case_shows_alone():
    suite = [trace([1] * 30 + [1.015 if case < 7 else 1], case, 0.005) for case in range(10)]
    assert not any(levels.shifts for levels in find_each(suite))
    moved = [case for case, levels in enumerate(find(suite).series) if starts(levels) == [(30, 30)]]
    assert len(moved) >= 5
    assert max(moved) < 7


def after_a_noisy_start(seed, size):
    """Two weeks with five times the noise and much tuning, ten calm nights, and a rise."""
    rng = np.random.default_rng(seed)
    tuned = np.cumsum(rng.uniform(0.02, 0.1, 14) * (rng.random(14) < 0.25))
    start = np.exp(tuned[-1] - tuned + rng.normal(0, 0.02, 14))
    return trace([*start, *[1] * 10, *[1 + size] * 8], seed)


@pytest.mark.parametrize(("size", "runs"), [(0.1, 2), (0.04, 3), (0.02, 4)])
def test_a_noisy_start_hides_no_later_rise(size, runs):
    caught = 0
    for seed in range(10):
        suite = [after_a_noisy_start(10 * seed + case, 0 if case else size) for case in range(8)]
        rises = rises_in(find(suite).series[0], LEAST)
        caught += any(24 <= rise.shift.noticed < 24 + runs for rise in rises)
    assert caught >= 9


def test_a_noisy_fortnight_is_not_where_the_level_is_learned_anew():
    def noisy_between(case):
        noise = np.random.default_rng(case).normal(0, 0.025, 14)
        return trace([1] * 25 + [*np.exp(noise)] + [1.015 if case == 0 else 1] * 20, case)

    found = find([noisy_between(case) for case in range(8)])
    standing = [[rise.end for rise in rises_in(levels, LEAST)].count(None) for levels in found.series]
    assert standing == [1, 0, 0, 0, 0, 0, 0, 0]


def test_find_takes_back_a_spike_and_keeps_the_level():
    [levels] = find_each([trace([1] * 20 + [1.5] + [1] * 10)])
    assert (levels.shifts, [(spike.rise.begin, spike.back) for spike in levels.spikes]) == ([], [(20, 21)])


def test_find_is_quiet_on_hosts_whose_differences_depend_on_the_case():
    false = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        offsets, stays = rng.normal(1, 0.008, (4, 8)), np.repeat(rng.integers(4, size=20), 3)
        hosts = [f"node{host}" for host in stays]
        found = find([trace(offsets[stays, case], 10 * seed + case, hosts=hosts) for case in range(8)])
        false += any(rises_in(levels, LEAST) for levels in found.series)
    assert false <= 1


def test_find_puts_none_of_the_level_down_to_hosts_that_are_alike():
    rng = np.random.default_rng(0)
    hosts = [[f"pool{case % 3}-{host}" for host in rng.integers(3, size=60)] for case in range(18)]
    found = find([trace([1] * 60, case, hosts=own) for case, own in enumerate(hosts)])
    assert max(map(abs, found.offsets.values())) < 0.003


def test_find_does_not_split_a_large_suite_by_chance():
    found = find([trace([1] * 80, case, 0.01) for case in range(600)])
    assert sum(len(levels.shifts) for levels in found.series) < 10


def test_find_learns_nothing_from_names_that_never_return():
    hosts = [f"pod-{night}" for night in range(40)]
    found = find([trace([1] * 30 + [1.03] * 10, case, hosts=hosts) for case in range(6)])
    assert all([shift.begin for shift in levels.shifts] == [30] for levels in found.series)
    assert not found.spells
    assert not any(found.offsets.values())


def test_find_blames_a_host_once_another_has_shown_it():
    hosts = ["a"] * 20 + ["b"] * 4 + ["a"] * 6 + ["b"] * 4
    found = find(
        [trace([1.2 if host == "b" else 1 for host in hosts], case, hosts=hosts) for case in range(3)]
    )
    assert [(spell.hosts, round(np.exp(spell.size), 1)) for spell in found.spells] == [(("b",), 1.2)]
    assert all([shift.begin for shift in levels.shifts] == [20, 24] for levels in found.series)


def test_find_does_not_blame_the_only_host_of_a_case():
    suite = [
        trace([1] * 20 + [1.05 if case == 0 else 1] * 6, case, hosts=[f"node{case}"] * 26)
        for case in range(4)
    ]
    found = find(suite)
    assert (found.spells, [shift.begin for shift in found.series[0].shifts]) == ([], [20])


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.integers(5, 39))
def test_find_never_looks_ahead(seed, nights):
    rng = np.random.default_rng(seed)
    levels = np.exp(np.cumsum(rng.normal(0, 0.05, (40, 4)) * (rng.random((40, 4)) < 0.08), axis=0))
    suite = [
        trace(levels[:, case], seed + case, hosts=list(map(str, rng.integers(3, size=40))))
        for case in range(4)
    ]
    cut = [replace(t, times=t.times[:nights], costs=t.costs[:nights], hosts=t.hosts[:nights]) for t in suite]

    def alarms(found):
        every = ([*own.shifts, *(spike.rise for spike in own.spikes)] for own in found.series)
        return [sorted((each.begin, each.noticed) for each in own if each.noticed < nights) for own in every]

    assert alarms(find(cut)) == alarms(find(suite))


def levels_at(*stretches):
    """From pairs of a level and a number of runs, with no noise. Each shift is noticed at its second run."""
    costs = np.log(np.concatenate([[level] * runs for level, runs in stretches]))
    begins = (np.flatnonzero(np.diff(costs)) + 1).tolist()
    shifts = [Shift.at(at, at + 1, costs[at - 1], costs[at], 0.003) for at in begins]
    return Levels(shifts, (), costs, np.arange(len(costs)), 0.003, 30, 0)


def described(*stretches, **more):
    return [
        (rise.shift.begin, round(100 * np.expm1(rise.size), 1), rise.closed)
        for rise in rises_in(levels_at(*stretches), LEAST, **more)
    ]


@pytest.mark.parametrize(
    ("stretches", "expected"),
    [
        ([(1, 10), (1.1, 5), (1, 5)], [(10, 10, 16)]),
        ([(1, 10), (0.8, 6), (0.952, 5)], [(16, 19, None)]),
        ([(1, 10), (1.1, 5), (1.039, 5)], [(10, 10, None)]),
        ([(1, 10), (1.01, 5), (1.02, 5), (1.03, 5)], [(10, 3, None)]),
        ([(1, 10), (1.1, 5), (1.21, 5), (1, 5)], [(10, 10, 21), (15, 10, 21)]),
        ([(1, 10), (1.05, 5), (1.26, 5), (1.2, 5)], [(10, 5, 21), (15, 20, None)]),
        ([(1, 10), (0.99, 5), (1, 5)], []),
        ([(1, 10), (0.95, 2), (1, 5)], []),
        ([(1, 10), (1.004, 20), (1.008, 5)], [(30, 0.8, None)]),
    ],
    ids=[
        "fixed",
        "gain lost",
        "partly",
        "stairs",
        "both",
        "the older",
        "small dip",
        "brief dip",
        "adding up",
    ],
)
def test_describe_reads_rises_off_levels(stretches, expected):
    assert described(*stretches) == expected


def test_a_gain_that_was_within_the_noise_of_its_day_is_no_dip_today():
    levels = levels_at((1, 10), (0.94, 12), (0.9776, 5))
    fall, rise = levels.shifts
    levels = replace(levels, shifts=[replace(fall, sd=0.03), rise])
    assert [each.shift.begin for each in rises_in(levels, LEAST)] == [22]


def test_describe_ends_the_rise_whose_cause_is_undone():
    stretches = (1, 10), (1.05, 5), (1.1025, 5), (1.05, 5)
    for undone, ends in ((10, [21, None]), (15, [None, 21])):
        causes = Causes(undoes=lambda fall, rise, undone=undone: rise.begin == undone)
        assert [closed for *_, closed in described(*stretches, causes=causes)] == ends


def test_describe_gives_a_small_rise_with_a_cause_of_its_own_an_incident():
    causes = Causes(came_with_one=lambda shift: True)
    assert len(described((1, 10), (1.02, 5), (1.04, 5), causes=causes)) == 2


def episode(case, night, *suspects, minute=0, doubt=0, closed=None, kind="regression"):
    began = night * DAY + 60 * minute
    hit = Hit(
        case=case,
        series=case,
        finding=Finding(check="speed", kind="regressed"),
        since=moment(began - (1 + doubt) * DAY),
        began=moment(began),
        opened=moment(began + DAY),
        closed=closed and moment(closed * DAY),
        suspects=tuple(Suspect(key, "old", value) for key, value in suspects),
    )
    return Episode(subject=None, kind=kind, hit=hit, raised_by=case, latest=began + doubt * DAY)


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        ([episode("a", 9), episode("b", 9, minute=30)], ["ab"]),
        ([episode("a", 9, minute=30), episode("b", 10)], ["a", "b"]),
        ([episode("a", 9), episode("b", 10, doubt=1)], ["ab"]),
        ([episode("a", 9, ("jax", "2")), episode("b", 15, ("jax", "2"))], ["ab"]),
        ([episode("a", 9, ("jax", "2"), closed=12), episode("b", 15, ("jax", "2"))], ["a", "b"]),
        ([episode("a", 9, ("jax", "2")), episode("b", 9, ("setting.remat", "full"))], ["a", "b"]),
        ([episode("a", 9), episode("b", 9, kind="failure")], ["a", "b"]),
    ],
    ids=["one night", "two nights", "unsure", "weekly", "landed again", "two causes", "two kinds"],
)
def test_group_goes_by_cause_and_then_by_time(episodes, expected):
    assert ["".join(each.hit.case for each in change) for change in changes_in(episodes)] == expected
