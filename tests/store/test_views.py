"""The views, on every database, as their page describes them."""

import re
from datetime import datetime, timezone

import pytest

from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Context
from tests.builders import FACTS, FIRST_NIGHT
from tests.store.helpers import ROOT, reader_url, select
from tests.verdicts.nights import nights, run_with, store

PAGE = (ROOT / "docs/reference/programs.md").read_text()


def in_utc(value):
    moment = datetime.fromisoformat(value.replace("Z", "+00:00")) if isinstance(value, str) else value
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def test_the_documented_columns_and_queries_work_with_only_select(cli, sql_url, any_server, monkeypatch):
    monkeypatch.setenv("STEPWATCH_STORE", sql_url)
    told = {
        "facts": FACTS | {"accelerator": "MI300X"},
        "labels": {"torch": "2.9"},
        "context": Context(branch="main", commit="c0ffee", run_id="7"),
        "metrics": {"lddt": -0.5, "samples_per_second": 40.0},
    }
    suspects = {"jax": "0.8.1", "transformer-engine": "2.1", "image": "rocm/jax@sha256:1", "hosts": "n1,n2"}
    good = store(nights([1] * 12, 0.001, suspects=suspects, **told), sql_url)
    store(nights([1.2] * 3, 0.001, 12, suspects=suspects | {"jax": "0.8.2"}, **told), sql_url)
    store([run_with(1, 3.5, outcome="oom", name="gemma"), run_with(1, 4.5, trial="manual")], sql_url)
    for arguments in (["--reason", "first"], ["--undo"], ["--reason", "100% busy"]):
        cli("invalidate", good[1].id, *arguments)
    cli("invalidate", good[2].id, "--reason", "by mistake")
    cli("invalidate", good[2].id, "--undo")
    [incident] = cli.json("incident", "llama", "--owner", "ml-perf")["incidents"]
    reader = reader_url(sql_url, any_server)

    for view, section in re.findall(
        r"^### (stepwatch_view_\w+)\n(.*?)(?=^### )", PAGE, re.MULTILINE | re.DOTALL
    ):
        columns = re.findall(r"\w+", " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)))
        assert sorted(select(reader, f"SELECT * FROM {view}")[0]) == sorted(columns)
        assert select(reader, f"SELECT {', '.join(columns)} FROM {view}")
    lines, by_version, still_open = (
        select(reader, sql) for sql in re.findall("```sql(.*?)```", PAGE, re.DOTALL)
    )
    assert (len(lines), lines[0]["metric"], lines[0]["time"]) == (
        14,
        "llama[torch=2.9]",
        FIRST_NIGHT.timestamp(),
    )
    assert sorted((row["jax"], row["runs"], round(row["step_time"], 1)) for row in by_version) == [
        ("0.8.1", 11, 1.0),
        ("0.8.2", 3, 1.2),
    ]
    assert [(row["id"], row["owner"]) for row in still_open] == [(incident["id"], "ml-perf")]

    runs = select(reader, "SELECT * FROM stepwatch_view_runs ORDER BY time")
    expected = {
        "commit_sha": "c0ffee",
        "ci_run": "7",
        "image": "rocm/jax@sha256:1",
        "hosts": "n1,n2",
        "torch": "2.9",
        "transformer_engine": "2.1",
        "accelerator": "MI300X",
        "devices": 1,
        "training_precision": "bf16",
        "samples_per_second": 40,
        "step_time": good[0].summary.step_time.median,
        "rocm": None,
    }
    assert ({key: runs[0][key] for key in expected}, in_utc(runs[0]["started"])) == (expected, FIRST_NIGHT)
    assert len(runs) == 17
    assert [(run["valid"], run["invalid_reason"]) for run in runs[:3]] == [
        (1, None),
        (0, "100% busy"),
        (1, None),
    ]
    assert {
        row["value"] for row in select(reader, "SELECT * FROM stepwatch_view_metrics WHERE metric = 'lddt'")
    } == {-0.5}
    [row] = select(reader, "SELECT * FROM stepwatch_view_incidents WHERE fails = 1")
    assert (row["worse_by"], row["suspects"]) == (incident["change"], "jax: 0.8.1 → 0.8.2")
    assert in_utc(row["opened"]).isoformat() == incident["opened"]

    standing = "SELECT fails, muted_until, owner, ticket FROM stepwatch_view_incidents"
    cli("mute", "llama", "--until", "2099-01-01", "--reason", "flaky")
    cli("incident", "llama", "--owner", "", "--ticket", "https://tracker.invalid/1")
    [row] = select(reader, standing)
    assert (row["fails"], in_utc(row["muted_until"]).year) == (0, 2099)
    assert (row["owner"], row["ticket"]) == (None, "https://tracker.invalid/1")
    cli("mute", "llama", "--undo")
    assert [(row["fails"], row["muted_until"]) for row in select(reader, standing)] == [(1, None)]
    cli("incident", "llama", "--accept", "meant")
    accepted = select(reader, "SELECT metric, reason FROM stepwatch_acceptances")
    assert accepted == [{"metric": "speed", "reason": "meant"}]

    store(nights([1] * 3, 0.001, 15, suspects=suspects, **told), sql_url)
    cli("store", "sync")
    assert select(reader, "SELECT state, fails FROM stepwatch_view_incidents") == [
        {"state": "fixed", "fails": 0}
    ]
    cli("invalidate", "jax=0.8.2", "--reason", "disturbed")
    assert select(reader, "SELECT id, state FROM stepwatch_view_incidents") == [
        {"id": incident["id"], "state": "withdrawn"}
    ]
    events = select(reader, "SELECT event FROM stepwatch_view_events ORDER BY number")
    assert (events[0], events[-1]) == ({"event": "opened"}, {"event": "withdrawn"})


@pytest.mark.parametrize("any_server", ["mariadb", "mysql"], indirect=True)
def test_a_user_who_may_neither_create_views_nor_delete_stores_runs_all_the_same(cli, sql_url, any_server):
    name = sql_url.rpartition("/")[2]
    limited = any_server.reader_url(name)
    any_server.execute(name, f"GRANT INSERT, UPDATE, CREATE, INDEX ON {name}.* TO {name}@'127.0.0.1'")
    assert Workspace(limited).save([run_with()])
    warnings = cli.json("store", "sync", "--store", limited)["warnings"]
    assert [note["code"] for note in warnings] == ["no-views"]
    assert "CREATE VIEW" not in cli("store", "sync", "--store", sql_url).stderr
    assert len(select(limited, "SELECT id FROM stepwatch_view_runs")) == 1
