"""Whatever happens in whatever order: no id dies, no event changes, each is posted once, and no decision closes
what came after it.
"""

import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.judge.check import check
from stepwatch.flows.judge.decide import Triage
from stepwatch.flows.judge.record import record_all, recorded
from stepwatch.flows.keep import upkeep
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish import notify
from stepwatch.flows.transfer.importing import ImportOptions, import_runs
from stepwatch.model.run import Declared
from stepwatch.store.decisions import claim
from stepwatch.store.record import read_events
from tests.builders import FIRST_NIGHT
from tests.reading.logs import write

CASES = ("llama", "gemma")
FIRST = 10
cases, picks = st.sampled_from(CASES), st.integers(0, 50)


class Team(RuleBasedStateMachine):
    """Its results are a table that it imports again whenever that changes."""

    sent: Counter

    def __init__(self):
        super().__init__()
        os.environ["STEPWATCH_HOME"] = tempfile.mkdtemp(dir=".")
        self.workspace, self.triage = Workspace(), Triage(Workspace())
        self.rows, self.late, self.levels = {}, {}, dict.fromkeys(CASES, 1.0)
        self.events, self.ids, self.night = {}, set(), FIRST
        self.sent.clear()

    def teardown(self):
        shutil.rmtree(rundir.home())

    def value(self, case, night):
        return round(self.levels[case] * (1 + night * 7 % 5 / 2000), 4)

    def upload(self, record=True):
        rows = (
            f"{FIRST_NIGHT + timedelta(night):%F},{case},{value}"
            for (night, case), value in self.rows.items()
        )
        table = write("results.csv", ["date,name,value", *rows])
        import_runs([str(table)], ImportOptions(declared=Declared(suite="nightly")), self.workspace)
        assert not record or not record_all(self.workspace)

    def add_nights(self, count):
        for _ in range(count):
            self.rows |= {(self.night, case): self.value(case, self.night) for case in CASES}
            self.night += 1

    def judged(self):
        return check(workspace=self.workspace, every_branch=True)

    @initialize()
    def a_history_with_a_regression(self):
        self.add_nights(10)
        self.nights("llama", 1.3, 2, False)

    @rule(
        case=cases,
        factor=st.sampled_from([1, 1.3, 1.8, None]),
        count=st.integers(1, 3),
        is_late=st.booleans(),
    )
    def nights(self, case, factor, count, is_late):
        """A factor of None mends the case. One of its runs may arrive later."""
        self.levels[case] = self.levels[case] * factor if factor else 1.0
        first = self.night
        self.add_nights(count)
        if is_late and count > 1:
            self.late[first, case] = self.rows.pop((first, case))
        self.upload()

    @rule(count=st.integers(0, 4))
    def late_runs_and_a_back_fill(self, count):
        first = min(night for night, _ in self.rows)
        self.rows |= {
            (night, case): 1 + night % 3 / 2000 for night in range(first - count, first) for case in CASES
        }
        self.rows |= self.late
        self.upload()

    @rule(pick=picks, factor=st.sampled_from([0.77, 1.001]))
    def a_correction(self, pick, factor):
        key = sorted(self.rows)[-1 - pick % 8]
        self.rows[key] = round(self.rows[key] * factor, 4)
        self.upload()

    @rule(case=cases, count=st.integers(1, 3), undo=st.booleans())
    def invalidate(self, case, count, undo):
        self.triage.invalidate([f"{case},latest={count}"], "disturbed", undo=undo)

    @rule(pick=picks, action=st.sampled_from(["accept", "invalid", "reopen", "note"]))
    def decide(self, pick, action):
        with suppress(UserError):  # only what a decision closed can be reopened
            self.triage.incidents([sorted(self.ids)[pick % len(self.ids)]], {action: "so it is"})

    @rule(case=cases, other=cases)
    def accept_just_before_it_gets_worse(self, case, other):
        self.triage.accept([case], "meant")
        self.nights(other, 1.8, 2, False)
        assert any(each.name == other and "speed" in each.failed for each in self.judged().verdicts)

    @rule(case=cases)
    def two_writers(self, case):
        """One has judged, and another records a later night before the first gets to write."""
        self.levels[case] *= 1.3
        self.add_nights(1)
        self.upload(record=False)
        first = self.judged()
        self.add_nights(1)
        self.upload()
        self.post(recorded(self.workspace, judged=first))

    @rule()
    def the_store_is_rebuilt(self):
        (rundir.home() / "store.db").unlink()
        assert not upkeep.sync(self.workspace).problems

    def post(self, checked):
        notify.notify(checked, "https://chat.invalid/hook", self.workspace)

    @invariant()
    def the_record_only_grows_and_all_news_is_posted_once(self):
        checked = recorded(self.workspace)
        self.post(checked)
        with self.workspace.open_store() as store:
            events = {event.id: event for event in read_events(store)}
        assert {name: events.get(name) for name in self.events} == self.events
        assert self.ids <= {incident.id for incident in checked.incidents}
        assert not checked.events and set(self.sent.values()) <= {1}
        for incident in (
            each for each in checked.incidents if each.state == "open" or f"{each.id}-0" in self.sent
        ):
            assert {event.id for event in incident.events if event.is_news} <= self.sent.keys()
        for incident in checked.incidents:
            for hit in (hit for hit in incident.hits if hit.state in ("accepted", "invalid")):
                marks = [
                    mark for each in incident.decisions for mark in each.marks if mark.series == hit.series
                ]
                assert any(hit.since.timestamp() < mark.time for mark in marks)
        self.events, self.ids = events, {incident.id for incident in checked.incidents}


@pytest.mark.usefixtures("long_tests")
def test_the_record_holds(monkeypatch):
    sent = Counter()
    monkeypatch.setattr(Team, "sent", sent, raising=False)
    monkeypatch.setattr(notify, "_SECONDS_A_POST", 0)
    monkeypatch.setattr(notify.web, "send", lambda *_: None)

    def claim_once_sent(store, posts):
        sent.update(f"{each.incident}-{each.event}" for each in posts)
        return claim(store, posts)

    monkeypatch.setattr(notify, "claim", claim_once_sent)
    examples = int(os.environ.get("STEPWATCH_TEST_HISTORIES", 6))
    quickly = settings(max_examples=examples, stateful_step_count=10, phases=[Phase.generate])
    run_state_machine_as_test(Team, settings=quickly)
