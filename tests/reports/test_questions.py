"""What happened this week, and what a night costs."""

import re
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa

from stepwatch.analysis.run.summary import summarize
from stepwatch.analysis.views.spending import shortening_of
from stepwatch.model.steps import Steps
from stepwatch.store.migrations.device_hours import fill_device_hours
from tests.builders import FACTS, make_run
from tests.reports.fleet import crashed
from tests.verdicts.nights import nights, store


def test_the_week_has_what_closed_what_was_gained_and_whose_the_rest_is(cli, keep):
    mended = nights([1.0] * 30, 0.002, name="mended")
    faster = nights([1.0] * 25, 0.002, name="faster", suspects={"jax": "1"})
    faster += nights([0.9] * 5, 0.002, first=25, name="faster", suspects={"jax": "2"})
    keep(
        [
            *(crashed(run) if night in (5, 26) else run for night, run in enumerate(mended)),
            *faster,
            *nights([1.0] * 14 + [1.2] * 16, 0.002, name="slower"),
            *nights([1.0] * 12 + [0.8] * 18, 0.002, name="long ago"),
        ]
    )
    [still_open] = cli.json("incidents")["incidents"]
    cli("incident", still_open["id"], "--owner", "ada")
    text = cli("report", "since=7d", "--markdown", "-").stdout
    assert "**Since 2026-01-23:** 1 incident opened, 1 closed, 1 still open, 1 gain." in text
    assert re.search(r"- `slower` is \d+\.\d% slower: .*owner `ada`", text)
    assert re.search("- `mended` failed: .*opened on 2026-01-27, fixed on 2026-01-28", text)
    assert re.search(r"- `faster` got (9|10)\.\d% faster on 2026-01-26; `jax` `1` → `2`", text)
    assert "**Since" not in cli("report", "--markdown", "-").stdout


def timed(night, change=None):
    """Eight devices for 225 seconds, of which 25 pass before 200 steps. Nights differ by 1%, and steps by 0.1%."""
    rng = np.random.default_rng(night)
    seconds = rng.normal(1, 0.001, 200) * rng.normal(1, 0.01)
    if change:
        change(seconds)
    steps = Steps.of(range(201), [25, *seconds])
    facts = FACTS | {"devices": 8, "wall_seconds": 225.0}
    return make_run(night=night, facts=facts, steps=steps, summary=summarize(steps, facts).summary)


def test_a_night_is_estimated_from_history_with_its_shares(cli):
    Path("suite.yaml").write_text(
        "name: nightly\nbenchmarks: [{name: llama, command: x}, {name: new, command: x}]"
    )
    assert cli.json("run", "--dry-run")["estimate"] is None
    store(crashed(timed(night)) if night == 5 else timed(night) for night in range(10))
    shares = "0.500 device-hours: 10% start-up, 76% steps, 14% failed runs"
    assert f"a night takes {shares}" in cli("table", "--metric", "device_hours").stdout
    planned = cli("run", "--dry-run").stdout
    assert f"# estimate for 1 run, by earlier ones: {shares}; 1 run with no history not counted" in planned
    assert re.search(r"# llama: 20 steps of its 201 would have .* saved 0\.40\d device-hours a run", planned)
    assert cli.json("run", "--dry-run", "--repeat", "3")["estimate"]["device_hours"] == pytest.approx(1.5)


def test_start_up_is_unknown_where_a_run_does_not_tell_it(cli):
    untold = make_run(name="other", facts=FACTS | {"devices": 8, "wall_seconds": 225.0})
    untold.summary.metrics.pop("time_to_first_step", None)
    store([timed(0), untold])
    night = cli.json("table", "--metric", "device_hours")["table"]["night"]
    assert night == {"device_hours": 1, "start_up": None, "steps": None, "failed": 0}
    assert "device-hours: 0% failed runs" in cli("table", "--metric", "device_hours").stdout


def stall_late(seconds):
    seconds[180] += 5


def heat_up(seconds):
    seconds *= np.linspace(1, 1.1, len(seconds))


@pytest.mark.parametrize("change", [stall_late, heat_up])
def test_no_shorter_run_is_advised_where_late_steps_count(change):
    assert shortening_of([timed(night, change) for night in range(7)]) is None


def test_a_run_of_an_earlier_release_has_its_device_hours_in_sql(cli):
    run = timed(0)
    store([replace(run, summary=replace(run.summary, metrics={}))], "old.db")
    asked = "SELECT value FROM stepwatch_view_metrics WHERE metric = 'device_hours'"
    with closing(sqlite3.connect("old.db", isolation_level=None)) as connection:
        assert connection.execute(asked).fetchall() == [(0.5,)]
        connection.execute("DELETE FROM stepwatch_metrics")
        with sa.create_engine("sqlite:///old.db", poolclass=sa.NullPool).begin() as upgrading:
            fill_device_hours(upgrading)
        assert connection.execute(asked).fetchall() == [(0.5,)]
