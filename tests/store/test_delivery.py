"""A store that is mistyped, locked or stalled costs no training time."""

import signal
import sqlite3
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
import pytest
import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.store import database
from tests.builders import make_run
from tests.launching.helpers import finished, start, steps, wait_for, write_suite
from tests.store import servers


def finished_on_disk():
    return len(list(rundir.home().glob("runs/*/run.json")))


@pytest.fixture(scope="module")
def postgres():
    with servers.running("postgres") as server:
        yield server


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("postgress://u@127.0.0.1:1/db", "no database that stepwatch knows"),
        ("postgresql:/127.0.0.1/db", "no //"),
        ("postgresql://u@127.0.0.1:1", "names no database"),
        ("postgresql://u@127.0.0.1:1/db?sslmod=require", "Did you mean 'sslmode'"),
        ("mysql://u@127.0.0.1:1/db?sslmode=maybe", "sslmode=maybe is unknown"),
        ("suite.yaml", "not an SQLite database"),
    ],
)
def test_an_address_that_can_never_work_is_refused_before_any_job(cli, address, words):
    write_suite({"command": "touch trained"})
    for more in ((), ("--dry-run",), ("--ab", "env.A=1")):
        assert words in cli("run", "--store", address, *more, status=2).stderr
    assert not Path("trained").exists()


def test_a_store_that_is_down_is_told_of_while_the_first_job_runs():
    write_suite({"command": f"until [ -e go ]; do sleep .05; done; {steps()}"})
    with start("--store", "postgresql://u@127.0.0.1:1/db") as driver:
        assert any("Training goes on" in line for line in driver.stderr)
        Path("go").touch()
        assert len(finished(driver, 4)) == 1


def test_jobs_are_launched_and_watched_while_the_store_is_locked():
    Workspace().save([make_run()])
    write_suite({"command": steps()}, {"command": steps()}, {"command": steps()})
    with closing(sqlite3.connect(rundir.home() / "store.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with start() as driver:
            wait_for(lambda: finished_on_disk() == 4)
            other.rollback()
            finished(driver, 0)
    assert len(Workspace().find(["suite=s"])) == 3


def test_a_stalled_postgresql_stops_no_job_and_sigterm_ends_the_wait(postgres, cli):
    url = postgres.url(postgres.new_database())
    Workspace(url).save([make_run()])
    write_suite({"command": steps()}, {"command": steps()})
    engine = sa.create_engine(database.parse_url(url), poolclass=sa.NullPool)
    with engine.begin() as other:
        other.exec_driver_sql("LOCK TABLE stepwatch_runs")
        with start("--store", url) as driver:
            wait_for(lambda: finished_on_disk() == 3)
            driver.send_signal(signal.SIGTERM)
            driver.wait(30)
    cli("run", "--resume", "--store", url)
    assert len(Workspace(url).find(["suite=s"])) == 2


@pytest.mark.parametrize("limit", [2, 3])
def test_a_postgresql_that_falls_silent_is_given_up(postgres, monkeypatch, limit):
    """The real server's process for the connection is frozen, right after the login or once it is in use."""
    from stepwatch.store.postgres import TimedConnection

    monkeypatch.setattr(database, "LOCK_SECONDS", 1)
    url = postgres.url(postgres.new_database()) + "?connect_timeout=2"
    real_wait, frozen = TimedConnection.wait, []
    with ExitStack() as thaw:

        def frozen_wait(connection, *args, **options):
            if connection.answer_seconds == limit and not frozen:
                backend = psutil.Process(connection.info.backend_pid)
                frozen.append(backend)
                backend.suspend()
                thaw.callback(backend.resume)
                wait_for(lambda: backend.status() == psutil.STATUS_STOPPED)
            return real_wait(connection, *args, **options)

        monkeypatch.setattr(TimedConnection, "wait", frozen_wait)
        began = time.monotonic()
        with pytest.raises(ServiceError, match=f"has not answered for {limit} s"):
            Workspace(url).find()
    assert time.monotonic() - began < 30
