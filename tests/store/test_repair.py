"""A damaged SQLite file: the advice works, and loses nothing."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.reports.conftest import server
from tests.store.helpers import whole
from tests.verdicts.nights import nights, store

__all__ = ["server"]
PAGE = 4096


def first_page_of(path, name):
    with closing(sqlite3.connect(path)) as database:
        [(number,)] = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [name])
    return (number - 1) * PAGE


def damage(path, where):
    data = bytearray(path.read_bytes())
    if where == "cut":
        del data[len(data) // 2 :]
    else:
        start = 0 if where == "header" else first_page_of(path, where)
        data[start : start + PAGE] = b"\xa5" * PAGE
    path.write_bytes(data)
    return bytes(data)


@pytest.mark.parametrize("where", ["header", "cut", "stepwatch_documents", "stepwatch_decisions"])
def test_the_advice_rebuilds_runs_decisions_and_posts(cli, server, where):
    runs = [*nights([1] * 12 + [1.3] * 3), *nights([1] * 15 + [1.3] * 3, first=20, name="gemma")]
    Workspace().save(runs)
    cli("incident", "llama", "--accept", "meant")
    cli("report", "--notify")
    before = cli.json("incidents", "--all")
    damaged = damage(rundir.home() / "store.db", where)
    message = cli("check", status=None).stderr
    cli(*re.findall("`stepwatch (.*?)`", message)[0].split())
    assert whole(Workspace().load()) == whole(runs)
    assert cli.json("incidents", "--all") == before
    cli("report", "--notify")
    assert len(server.messages) == 1
    assert [path.read_bytes() for path in rundir.home().glob("store.db.damaged-*")] == [damaged]


def test_runs_that_the_home_lacks_are_read_from_the_damaged_file(cli):
    runs = store(nights([1] * 30), "team.db")
    damage(Path("team.db"), "stepwatch_runs_by_time")
    assert "store repair" in cli("runs", "--store", "team.db", status=4).stderr
    assert cli.json("store", "repair", "--store", "team.db")["from_file"] == 30
    assert whole(Workspace("team.db").load()) == whole(runs)


def test_a_run_that_is_nowhere_is_named(cli):
    runs = store(nights([1] * 3))
    with closing(sqlite3.connect(rundir.home() / "store.db")) as database, database:
        database.execute("UPDATE stepwatch_documents SET data = x'00' WHERE run = ?", [runs[1].id])
    assert "store repair" in cli("runs", status=4).stderr
    assert f"1 run could not be read, such as {runs[1].id}" in cli("store", "repair", status=2).stderr
    assert whole(Workspace().load()) == whole(runs[::2])


def test_only_a_file_that_exists_is_repaired(cli):
    assert "no such store" in cli("store", "repair", status=2).stderr
    assert "backup" in cli("store", "repair", "--store", "mysql://ci@127.0.0.1:1/x", status=2).stderr
