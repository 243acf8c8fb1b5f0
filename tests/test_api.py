import pytest

import stepwatch
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import FACTS, make_run
from tests.reading.logs import TIMES, maxtext, write


def test_logs_are_analysed_and_compared(tmp_path):
    write("a.log", maxtext())
    write("b.log", maxtext([1.2 * time for time in TIMES]))
    (run,) = stepwatch.analyze(tmp_path / "a.log", accelerator="MI300X")
    assert (run.summary.step_time.median, len(run.steps), run.facts["accelerator"]) == (2.002, 20, "MI300X")
    (verdict,) = stepwatch.compare("a.log", "b.log")
    assert (verdict.verdict, round(verdict.change, 2)) == ("regressed", 0.2)
    with pytest.raises(stepwatch.StepwatchError, match="no such file"):
        stepwatch.analyze("c.log")


def test_a_store_is_queried_and_checked():
    nights = [
        make_run(1 + 0.001 * (n % 3) + 0.3 * (n == 19), n, facts=FACTS if n > 4 else {}) for n in range(20)
    ]
    Workspace("team.db").save([*nights, make_run(2, 18, facts=FACTS | {"devices": 2})])
    store = stepwatch.open_store("team.db")
    assert sorted(map(len, store.series("llama"))) == [1, 20]
    assert store.runs("gemma") == []
    assert store.with_steps("latest")[0].steps.seconds[0] == 30
    assert stepwatch.check("devices=1", store="team.db")[0].verdict == "regressed"
