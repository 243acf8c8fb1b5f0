"""A team's store on every database, as `tests/compatibility/write_store.py` had each release write it."""

import gzip
import json
import shutil
import signal
from dataclasses import asdict, replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.store.database import Database, parse_url
from stepwatch.store.decisions import Post
from stepwatch.store.schema import FORMAT
from stepwatch.store.store import insert_runs
from tests.compatibility.write_store import WEBHOOK
from tests.store import servers
from tests.store.git_server import bare_repository
from tests.store.helpers import ROOT, execute, load_dump, reader_url, run_writer, select

STATES = {"llama": "open", "gemma": "accepted", "mixtral": "open"}
KEPT = ("series", "runs", "documents", "steps")
STATEMENTS = {
    1: (
        "CREATE TABLE stepwatch_run_facts",
        "INSERT INTO stepwatch_run_facts",
        "CREATE TABLE stepwatch_hit_facts",
    ),
    2: ("CREATE TABLE stepwatch_hit_facts", "INSERT INTO stepwatch_events", "UPDATE stepwatch_version"),
}
"""After which an upgrade from each format is killed."""


def team(version):
    return ROOT / f"tests/compatibility/format_{version}/team"


def runs_of(version):
    return json.loads(gzip.decompress((team(version) / "runs.json.gz").read_bytes()))["runs"]


def load(version, url, server=None):
    kind = next((name for name, kind in servers.SERVERS.items() if type(server) is kind), "sqlite")
    load_dump(url, team(version) / f"{kind}.sql.gz")


@pytest.fixture
def posted(monkeypatch):
    messages = []
    monkeypatch.setenv("STEPWATCH_WEBHOOK", WEBHOOK)
    monkeypatch.setattr("stepwatch.flows.publish.notify._SECONDS_A_POST", 0)
    monkeypatch.setattr(
        "stepwatch.services.web.send", lambda method, address, body: messages.append(body["text"])
    )
    return messages


@pytest.fixture
def old():
    """The default store, of format 2."""
    url = str(rundir.home() / "store.db")
    load(2, url)
    return url


def kept_tables(url):
    """Their columns and their rows."""
    database = Database(parse_url(url))
    with database.reading() as connection:
        inspector = sa.inspect(connection)
        columns = [repr(inspector.get_columns(f"stepwatch_{name}")) for name in KEPT]
    database.close()
    return columns, [sorted(map(repr, select(url, f"SELECT * FROM stepwatch_{name}"))) for name in KEPT]


def format_of(url):
    return int(select(url, "SELECT version_num FROM stepwatch_version")[0]["version_num"])


def old_ids(url):
    return {row["cases"]: row["id"] for row in select(url, "SELECT id, cases FROM stepwatch_incidents")}


def incidents(cli, url=""):
    return cli.json("incidents", "--all", *(("--store", url) if url else ()))["incidents"]


def ids(cli, url=""):
    found = [each for each in incidents(cli, url) if each["suite"] and each["state"] != "withdrawn"]
    assert sorted((each["cases"][0], each["state"]) for each in found) == sorted(STATES.items())
    return {each["cases"][0]: each["id"] for each in found}


def assert_runs_whole(version, url):
    assert [(run.id, len(run.steps)) for run in Workspace(url).load()] == [
        (run["id"], run["steps"]["count"]) for run in runs_of(version)
    ]


def assert_upgraded(version, url):
    assert format_of(url) == FORMAT
    rows = select(url, "SELECT id, jax, accelerator FROM stepwatch_view_runs")
    assert {row["id"]: (row["jax"], row["accelerator"]) for row in rows} == {
        run["id"]: (run["suspects"].get("jax"), run["facts"].get("accelerator")) for run in runs_of(version)
    }
    assert select(url, "SELECT metric, value FROM stepwatch_view_metrics") == [
        {"metric": "throughput_tot", "value": 68.5}
    ]
    assert select(url, "SELECT reason FROM stepwatch_acceptances") == [{"reason": "larger vocabulary"}]


@pytest.mark.parametrize("version", [1, 2])
def test_it_is_upgraded_with_no_id_changed_and_nothing_posted_again(
    cli, version, sql_url, any_server, posted
):
    load(version, sql_url, any_server)
    before, reader = kept_tables(sql_url), reader_url(sql_url, any_server)
    assert_runs_whole(version, reader)
    cli("export", "csv", "--store", reader)
    if version == 2:
        known, read_only = old_ids(sql_url), incidents(cli, reader)
        assert known.items() >= ids(cli, reader).items()
        cli("check", "--store", reader, status=1)
    elif any_server:
        assert "store sync" in cli("check", "--store", reader, status=4).stderr
    assert format_of(sql_url) == version

    cli("report", "--notify", "suite=nightly", "--store", sql_url)
    assert (posted, kept_tables(sql_url)) == ([], before)
    assert_upgraded(version, reader)
    shown = select(reader, "SELECT cases, id FROM stepwatch_view_incidents WHERE suite = 'nightly'")
    assert {row["cases"]: row["id"] for row in shown} == ids(cli, reader)
    if version == 2:
        assert incidents(cli, reader) == read_only

    cli("incident", "llama", "--accept", "meant", "--store", sql_url)
    cli("report", "--notify", "suite=nightly", "--store", sql_url)
    assert [text.split()[1:3] for text in posted] == [["closed:", "llama"]]


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.usefixtures("long_tests")
def test_a_kill_at_any_stage_of_the_upgrade_loses_nothing(cli, version, sql_url, any_server, posted):
    load(version, sql_url, any_server)
    before = kept_tables(sql_url)
    for statement in (*STATEMENTS[version], "DROP TABLE stepwatch_acceptances"):
        assert run_writer("die-after", sql_url, statement).returncode == -signal.SIGKILL
        assert (len(Workspace(sql_url).find()), kept_tables(sql_url)) == (len(runs_of(version)), before)
    cli("report", "--notify", "suite=nightly", "--store", sql_url)
    assert_upgraded(version, sql_url)
    assert ids(cli, sql_url) and not posted


def test_a_workflows_old_file_is_copied_to_a_branch_with_its_incidents_and_posts(cli, posted):
    load(2, "store.db")
    known, branch = old_ids("store.db"), f"git+{bare_repository(Path('team.git'))}"
    cli("store", "copy", branch, "--store", "store.db")
    shutil.rmtree(rundir.home())
    assert_runs_whole(2, branch)
    assert known.items() >= ids(cli, branch).items()
    cli("report", "--notify", "suite=nightly", "--store", branch)
    assert (posted, format_of("store.db")) == ([], 2)


def test_the_gate_fills_the_figures_in_and_changes_no_state(cli, old):
    cli("store", "sync")
    found = {each["cases"][0]: each for each in incidents(cli)}
    assert [event["event"] for event in found["llama"]["events"]] == ["opened", "explained"]
    assert [event["event"] for event in found["gemma"]["events"]] == ["opened", "closed", "explained"]
    assert found["llama"]["hits"][0]["finding"]["before"]["value"] == pytest.approx(2, abs=0.01)
    assert (found["llama"]["suspects"][0]["after"], found["llama"]["owner"]) == ("0.8.2", "ml-perf")
    assert found["mixtral"]["hits"][0]["finding"]["reasons"]


def test_an_id_that_no_run_would_give_today_stays_and_so_does_the_one_before_it(cli, old, posted):
    """As after a back-fill, for which format 2 gave an accepted incident a new id, and posted it again."""
    earlier = old_ids(old)["gemma"]
    execute(old, "UPDATE stepwatch_incidents SET id = 'abcdef0' WHERE cases = 'gemma'")
    cli("report", "--notify", "suite=nightly")
    assert (ids(cli)["gemma"], posted) == ("abcdef0", [])
    [former] = cli.json("incident", earlier)["incidents"]
    assert (former["state"], former["events"][-1]["reason"]) == (
        "withdrawn",
        "it goes on as incident abcdef0",
    )


@pytest.mark.parametrize("how", ["sync", "import"])
def test_a_store_that_is_rebuilt_from_a_home_of_format_2_keeps_its_ids_and_posts_nothing(
    cli, old, posted, how
):
    known, posts = old_ids(old), [asdict(Post(**row)) for row in select(old, "SELECT * FROM stepwatch_posts")]
    Path(old).unlink()
    home = rundir.home() if how == "sync" else Path("elsewhere")
    shutil.unpack_archive(team(2) / "home.tar.xz", home)
    (home / "posts").mkdir()
    (home / f"posts/{Workspace().store_key}.json").write_text(
        json.dumps({"posts": posts, "notices": {}, "format": 1})
    )
    cli(*(("store", "sync") if how == "sync" else ("import", home)), status=None)
    cli("report", "--notify", "suite=nightly")
    assert known.items() >= ids(cli).items() and not posted
    assert {each["events"][0]["reason"] for each in incidents(cli) if each["suite"]} == {
        "taken over from an earlier release"
    }


def test_an_incident_that_format_2_closed_on_one_good_run_is_not_reopened(cli, old, posted):
    [good] = Workspace().load(["llama,until=2026-01-12,latest"])
    with Workspace().open_store() as store:
        store.write(partial(insert_runs, {"f": replace(good, id="f", time=good.time + timedelta(4))}, {}))
    closed = (good.time + timedelta(4)).timestamp()
    execute(old, f"UPDATE stepwatch_incidents SET state = 'fixed', closed = {closed} WHERE cases = 'llama'")
    cli("report", "--notify", "llama")
    assert [text.split()[1:3] for text in posted] == [["closed:", "llama"]]
    assert [each["state"] for each in incidents(cli) if each["cases"] == ["llama"]] == ["fixed"]
