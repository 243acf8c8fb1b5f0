"""When a trial may stop early."""

from dataclasses import replace

import numpy as np

from stepwatch.analysis.tuning.stopping import settled_step
from stepwatch.flows.execute.referee import Referee
from stepwatch.model.steps import Steps
from stepwatch.model.stopping import EarlyStop
from stepwatch.trainers.live import Progress
from tests.builders import make_run


def first_call(rule, seconds, monkeypatch):
    """The step at which the referee stops a run whose steps really take so long, and why."""
    referee, clock = Referee(rule), 0
    monkeypatch.setattr("time.monotonic", lambda: clock)
    for step, took in enumerate(seconds):
        clock += took
        if why := referee.call(Progress(step, took, len(seconds) - step - 1)):
            return step, why
    return None


def test_only_steady_slowness_is_hopeless(monkeypatch):
    rule = EarlyStop(hopeless_above=1.25)
    assert first_call(rule, [40, 9, 2, 2, *[1] * 9, 30] * 3, monkeypatch) is None
    assert first_call(rule, [1, 1, *[2] * 30], monkeypatch) == (11, "hopeless")
    assert first_call(EarlyStop(hopeless_above=0.01), [0.02] * 100, monkeypatch) is None


def test_a_run_is_not_stopped_at_its_last_step(monkeypatch):
    assert first_call(EarlyStop(settled_at=5), [1] * 9, monkeypatch) == (5, "settled")
    assert first_call(EarlyStop(settled_at=5), [1] * 6, monkeypatch) is None


def test_a_run_has_settled_only_where_its_later_steps_change_nothing():
    def settled(seconds, wall=1000):
        return settled_step(
            replace(make_run(facts={"wall_seconds": wall}), steps=Steps.of(range(300), seconds))
        )

    steady = np.random.default_rng(0).normal(1, 0.003, 300)
    assert settled(steady) == 21
    assert settled(steady, wall=1) is None
    assert settled(steady + 20 * (np.arange(300) % 100 == 99)) is None
