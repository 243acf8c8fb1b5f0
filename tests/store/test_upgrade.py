"""A team's store on every database, as `tests/compatibility/write_store.py` had the release of format 1 write it."""

import gzip
import json
import signal

import pytest
import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.store.database import Database, parse_url
from tests.compatibility.write_store import WEBHOOK
from tests.store import servers
from tests.store.helpers import ROOT, load_dump, reader_url, run_writer, select

TEAM = ROOT / "tests/compatibility/format_1/team"
RUNS = json.loads(gzip.decompress((TEAM / "runs.json.gz").read_bytes()))["runs"]
STATES = {("llama",): "open", ("gemma",): "accepted", ("mixtral",): "open"}
RELEASED = ("series", "runs", "documents", "steps", "acceptances", "notices")


@pytest.fixture
def old(url, any_server):
    kind = next((name for name, kind in servers.SERVERS.items() if type(any_server) is kind), "sqlite")
    load_dump(url, TEAM / f"{kind}.sql.gz")
    return url


@pytest.fixture
def posted(monkeypatch):
    messages = []
    monkeypatch.setenv("STEPWATCH_WEBHOOK", WEBHOOK)
    monkeypatch.setattr(
        "stepwatch.services.web.send", lambda method, address, body: messages.append(body["text"])
    )
    return messages


def released_tables(url):
    """Their columns and their rows."""
    database = Database(parse_url(url))
    with database.reading() as connection:
        inspector = sa.inspect(connection)
        columns = [repr(inspector.get_columns(f"stepwatch_{name}")) for name in RELEASED]
    database.close()
    return columns, [sorted(map(repr, select(url, f"SELECT * FROM stepwatch_{name}"))) for name in RELEASED]


def version(url):
    return select(url, "SELECT version_num FROM stepwatch_version")[0]["version_num"]


def assert_whole(cli, url):
    runs = cli.json("runs", "--store", url)["runs"]
    assert [{key: run[key] for key in RUNS[0]} for run in runs] == RUNS
    assert [len(run.steps) for run in Workspace(url).load()] == [run["steps"]["count"] for run in RUNS]
    incidents = cli.json("incidents", "--all", "--store", url)["incidents"]
    assert {tuple(each["cases"]): each["state"] for each in incidents} == STATES
    return incidents


def assert_upgraded(url):
    assert version(url) == "2"
    rows = select(url, "SELECT id, jax, accelerator FROM stepwatch_view_runs")
    assert {row["id"]: (row["jax"], row["accelerator"]) for row in rows} == {
        run["id"]: (run["suspects"].get("jax"), run["facts"].get("accelerator")) for run in RUNS
    }
    others = select(url, "SELECT metric, value FROM stepwatch_view_metrics")
    assert others == [{"metric": "throughput_tot", "value": 68.5}]


def test_it_is_read_with_only_select_and_upgraded_with_nothing_changed_or_posted(
    cli, old, any_server, posted
):
    before, reader = released_tables(old), reader_url(old, any_server)
    incidents = assert_whole(cli, reader)
    cli("check", "--store", reader, status=1)
    cli("export", "csv", "--store", reader)
    cli("report", "--html", "site", "--markdown", "-", "--store", reader)
    assert version(old) == "1"

    cli("report", "--notify", "--store", old)
    assert (posted, released_tables(old)) == ([], before)
    assert_upgraded(reader)
    assert assert_whole(cli, reader) == incidents
    assert len(list(rundir.decisions_folder().iterdir())) == 1

    cli("incident", "llama", "--accept", "meant", "--store", old)
    cli("report", "--notify", "--store", old)
    assert [text.split()[1:3] for text in posted] == [["closed:", "llama"]]


def test_a_kill_at_any_stage_of_the_upgrade_loses_nothing(cli, old):
    before = released_tables(old)
    for statement in (
        "CREATE TABLE stepwatch_run_facts",
        "INSERT INTO stepwatch_run_facts",
        "CREATE VIEW stepwatch_view_metrics",
        "UPDATE stepwatch_version",
    ):
        assert run_writer("die-after", old, statement).returncode == -signal.SIGKILL
        assert len(Workspace(old).find()) == len(RUNS)
        assert (version(old), released_tables(old)) == ("1", before)
    Workspace(old).open_store(write=True).close()
    assert_upgraded(old)
    assert_whole(cli, old)
