"""The same tests on SQLite, MariaDB, MySQL, PostgreSQL and a git branch, as a folder and over HTTP."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.report import write_site
from stepwatch.model.decision import Decision, Mark
from stepwatch.model.run import Context
from stepwatch.model.series import series_key
from stepwatch.model.steps import Steps
from stepwatch.store import schema
from stepwatch.store.database import Database, parse_url
from stepwatch.store.decisions import Post, add_decisions, claim, lease, read_decisions, read_posts, release
from stepwatch.store.sequence import runs_in_turn
from stepwatch.store.store import Store
from tests.builders import FIRST_NIGHT, make_run
from tests.store import writer
from tests.store.helpers import execute, run_writer, whole


def test_runs_come_back_whole_and_are_stored_once(url):
    odd = "Ünï 🦙 '\"; DROP TABLE x; %s :y \\ \0 \udc80"
    runs = [
        make_run(
            1234567.891, suspects={f"setting.{n}": "x" * 40 for n in range(900)} | {"hosts": "h" * 99_999}
        ),
        make_run(night=1, name=odd, labels={odd: odd}, context=Context(branch=odd)),
        make_run(night=2, outcome="diverged", steps=Steps.of([0, 1], [np.nan, 1], loss=[1, np.inf])),
    ]
    assert Workspace(url).save([*runs, runs[0]]) == sorted(run.id for run in runs)
    assert Workspace(url).save(runs) == []
    shutil.rmtree(rundir.home())
    assert whole(Workspace(url).load([])) == whole(runs)
    with Workspace(url).open_store() as store:
        row = store.query(sa.select(schema.runs).where(schema.runs.c.id == runs[0].id))[0]
    assert (row.median, row.time, row.series) == (1234567.891, FIRST_NIGHT.timestamp(), series_key(runs[0]))


def test_steps_may_be_larger_than_a_statement(url):
    seconds = np.random.default_rng(0).random(150_000)
    run = replace(make_run(), steps=Steps.of(range(len(seconds)), seconds))
    Workspace(url).save([run])
    shutil.rmtree(rundir.home())
    assert np.array_equal(Workspace(url).load([])[0].steps.seconds, seconds)


def test_selections_mind_case(url):
    runs = [
        make_run(night=n, context=Context(branch=branch)) for n, branch in enumerate(["main", "Main", "x"])
    ]
    Workspace(url).save(runs)
    for words, expected in {
        "branch=main": [0],
        "llama,latest=2": [1, 2],
        runs[1].id[:6]: [1],
        "Llama": [],
    }.items():
        assert [run.id for run in Workspace(url).find([words])] == [runs[n].id for n in expected]


def test_the_migrations_make_the_schema(sql_url):
    Workspace(sql_url).open_store(write=True).close()
    database = Database(parse_url(sql_url))
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        assert context.get_current_revision() == str(schema.FORMAT)
    database.close()


def test_a_newer_format_is_left_untouched(sql_url):
    Workspace(sql_url).save([make_run()])
    execute(sql_url, f"UPDATE stepwatch_version SET version_num = '{schema.FORMAT + 1}'")
    for attempt in (
        lambda: Workspace(sql_url).find([]),
        lambda: Workspace(sql_url).save([make_run(night=1)]),
    ):
        with pytest.raises(UserError, match="Upgrade stepwatch"):
            attempt()
    execute(sql_url, f"UPDATE stepwatch_version SET version_num = '{schema.FORMAT}'")
    assert len(Workspace(sql_url).find([])) == 1


def test_reading_writes_nothing_and_needs_only_read_rights(sql_url, any_server):
    assert Workspace(sql_url).find([]) == []
    assert any_server or not Path(sql_url).parent.exists()
    Workspace(sql_url).save([make_run()])
    if any_server:
        sql_url = any_server.reader_url(sql_url.rpartition("/")[2])
        with pytest.raises(ServiceError, match="denied"):
            Workspace(sql_url).save([make_run(night=1)])
    before = any_server or Path(sql_url).read_bytes()
    assert whole(Workspace(sql_url).load([])) == whole([make_run()])
    assert any_server or Path(sql_url).read_bytes() == before


def test_copying_carries_runs_and_decisions_there_and_back(url, cli):
    runs = [make_run(night=night) for night in range(3)]
    mark = Mark(series_key(runs[1]), "speed", runs[1].id, runs[1].time.timestamp())
    accepted = Decision(id="d1", time=FIRST_NIGHT, who=None, action="accept", text="meant", marks=(mark,))
    with Workspace().open_store(write=True) as store:
        store.add(runs)
        add_decisions(store, [accepted, accepted])
    assert "3 runs" in cli("store", "copy", url).stderr
    assert "0 runs" in cli("store", "copy", url).stderr
    cli("store", "copy", "back.db", "--store", url)
    assert whole(Workspace("back.db").load([])) == whole(runs)
    with Workspace("back.db").open_store() as store:
        assert read_decisions(store) == [accepted]


def test_sixteen_writers_lose_and_duplicate_nothing(url, request):
    if url.startswith("git+"):
        request.getfixturevalue("long_tests")
    done = run_writer("race", url)
    assert done.returncode == 0, done.stderr
    expected = [*writer.COMMON, *(run for n in range(writer.WRITERS) for run in writer.own(n))]
    assert sorted(done.stdout.split()) == sorted(run.id for run in expected)
    assert whole(Workspace(url).load([])) == whole(expected)


@pytest.mark.parametrize("statement", ["CREATE TABLE stepwatch_runs", "INSERT INTO stepwatch_documents"])
def test_a_killed_writer_leaves_runs_absent_and_recoverable(url, cli, statement):
    assert run_writer("die-after", url, statement).returncode == -signal.SIGKILL
    assert Workspace(url).find([]) == []
    cli("store", "sync", "--store", url)
    assert whole(Workspace(url).load([])) == whole(writer.COMMON)


def test_run_directories_travel_to_a_machine_with_the_database(url, cli, monkeypatch):
    run = make_run(labels={"jax": "0.8.2"}, context=Context(branch="main", run_id="7"))
    (rundir.write(run) / "logs").mkdir()
    (rundir.path_of(run.id) / "logs" / "0.log").write_text("what it printed")
    shutil.make_archive("artifact", "zip", rundir.home())
    shutil.move(rundir.home(), "artifact")
    for path in ("artifact", "artifact.zip"):
        monkeypatch.setenv("STEPWATCH_HOME", f"home of {path}")
        cli("import", path, "--store", url)
        assert whole(Workspace(url).load([])) == whole([run])
        assert (rundir.path_of(run.id) / "logs" / "0.log").read_text() == "what it printed"


def test_of_several_writers_one_claims_the_posts(url):
    def claimed(event):
        with Workspace(url).open_store(write=True) as store:
            return len(claim(store, [Post("chat", incident, event) for incident in "ba"]))

    Workspace(url).open_store(write=True).close()
    with ThreadPoolExecutor(4) as pool:
        for event, number in (("open", 2), ("open", 0), ("closed", 2)):
            assert sorted(pool.map(claimed, [event] * 4)) == [0, 0, 0, number]


def test_of_several_writers_one_gets_a_lease_until_it_lapses_or_is_given_back(url):
    post = Post("chat", "a", "0")

    def leased(now):
        with Workspace(url).open_store(write=True) as store:
            return lease(store, post, now)

    Workspace(url).open_store(write=True).close()
    with ThreadPoolExecutor(2) as pool:
        for now in (0, 1000):
            [right] = filter(None, pool.map(leased, [now] * 2))
    with Workspace(url).open_store(write=True) as store:
        release(store, right)
        assert lease(store, post, 1001)
        claim(store, [post])
        assert post in read_posts(store) and not lease(store, post, 5000)


def test_the_workers_of_a_site_each_read_their_series(url, monkeypatch):
    monkeypatch.setattr("stepwatch.flows.publish.site._WORTH_WORKERS", 0)
    runs = [make_run(name=name, suspects={"jax": f"jax-of-{name}"}) for name in "abcd"]
    Workspace(url).save(runs)
    data = write_site(Path("site"), Workspace(url)).parent / "stepwatch" / "data"
    assert all(run.suspects["jax"] in (data / f"{series_key(run)}.js").read_text() for run in runs)


_AWKWARD = st.lists(st.sampled_from(['"', ",", "\\", ":", "a", "\udc80"]), max_size=3).map("".join)


@given(
    st.lists(_AWKWARD, max_size=4, unique=True),
    st.lists(st.dictionaries(_AWKWARD, _AWKWARD, max_size=2), max_size=6),
)
def test_runs_read_in_turn_have_the_suspects_that_were_stored(keys, nightly):
    runs = [
        make_run(night=night, suspects=dict.fromkeys(keys, ",") | own) for night, own in enumerate(nightly)
    ]
    with Store("in-turn.db", write=True) as store:
        store.add(runs)
        known = {}
        for run, (read, changes) in zip(runs, runs_in_turn(store, [run.id for run in runs]), strict=True):
            known = {key: value for key, value in (known | changes).items() if value is not None}
            assert (read.id, read.summary, known) == (run.id, run.summary, run.suspects)
