"""What only a store on a branch has: clones that race, pushes that fail, and people who change the branch."""

import gzip
import json
import os
import random
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch import rundir
from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.judge.check import check
from stepwatch.flows.keep import outbox
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.report import write_site
from stepwatch.model.run import Context
from stepwatch.store import schema
from stepwatch.store.decisions import Post, claim, read_posts, release
from stepwatch.store.git import changes
from stepwatch.store.git.address import parse_address
from stepwatch.store.git.branch import RemoteBranch
from stepwatch.store.git.cells import CellReader, CellWriter
from stepwatch.store.record import append_events, read_events
from tests.builders import make_run
from tests.reports.conftest import server
from tests.store import git_server, writer
from tests.store.git_server import READER, WRITER, git
from tests.store.helpers import ROOT, run_writer, whole
from tests.store.servers import free_port
from tests.verdicts.nights import nights

__all__ = ["server"]

POST = Post("chat", "a", "0")


@pytest.fixture
def remote(tmp_path):
    return git_server.bare_repository(tmp_path / "team.git")


@pytest.fixture
def url(remote):
    return f"git+{remote.as_uri()}"


@pytest.fixture
def served(tmp_path):
    with git_server.running(tmp_path / "served") as server:
        yield server


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Go on with another home."""
    return lambda name: monkeypatch.setenv("STEPWATCH_HOME", str(tmp_path / name))


@contextmanager
def by_hand(remote):
    git(".", "clone", "-q", "-b", "stepwatch", remote, "clone")
    yield sorted(Path("clone").rglob("*.jsonl"))
    git("clone", "commit", "-qam", "by hand")
    git("clone", "push", "-q")


def test_a_clone_that_is_behind_gets_no_claim_and_adds_no_event_twice(url, machine):
    Workspace(url).save(nights([1.0] * 12 + [1.3] * 3))
    events = check(workspace=Workspace(url)).events
    with Workspace(url).open_store(write=True) as first:
        machine("second")
        with Workspace(url).open_store(write=True) as second:
            assert (claim(first, [POST]), claim(second, [POST])) == ([POST], [])
            assert (append_events(second, events, 0), append_events(first, events, 0)) == (True, False)
            assert [each.id for each in read_events(first)] == [each.id for each in events] != []
            release(second, POST)
    machine("third")
    with Workspace(url).open_store() as third:
        assert read_posts(third) == []


def test_a_site_of_many_series_fetches_no_more_often_than_that_of_one(url, monkeypatch):
    Workspace(url).save([make_run(name=name) for name in "abcd"])
    fetches, fetch, counts = [], RemoteBranch.fetch, []
    monkeypatch.setattr(RemoteBranch, "fetch", lambda *arguments: fetches.append(1) or fetch(*arguments))
    for names in ("a", "abcd"):
        fetches.clear()
        write_site(Path("site"), Workspace(url), list(names))
        counts.append(len(fetches))
    assert counts[0] == counts[1] > 0


def test_a_push_whose_answer_is_lost_counts_once(served):
    served.answers_to_lose = 1
    with Workspace(served.url(WRITER)).open_store(write=True) as store:
        assert claim(store, [POST]) == [POST]
    assert (served.answers_to_lose, git(served.repository, "rev-list", "--count", "stepwatch")) == (0, "1")


@given(st.lists(st.binary() | st.text('a,"é').map(lambda text: gzip.compress(text.encode()))))
def test_bytes_come_back_from_a_file_whatever_they_repeat(values):
    def unpacked(data):
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b\x08") and len(data) >= 20 else data

    cells = json.loads(json.dumps(list(map(CellWriter().encoded, values))))
    assert list(map(unpacked, map(CellReader().decoded, cells))) == list(map(unpacked, values))


def test_settings_that_runs_share_are_written_once(url, remote):
    settings = {f"setting.key{n}": "value" for n in range(50)}
    Workspace(url).save([make_run(night=n, suspects=settings | {"setting.key9": str(n)}) for n in range(5)])
    assert git(remote, "grep", "-oh", "setting.key49", "stepwatch") == "setting.key49"


def test_files_are_only_added_and_nothing_else_is_touched(url, remote, monkeypatch):
    git(".", "init", "-q", "-b", "main", "checkout")
    monkeypatch.chdir("checkout")
    Path("code.py").touch()
    git(".", "add", ".")
    git(".", "commit", "-qm", "code")
    git(".", "push", "-q", remote, "main")
    before = {path: path.read_bytes() for path in Path(".git").rglob("*") if path.is_file()}
    monkeypatch.setattr(changes, "_FILE_BYTES", 1000)
    runs = [make_run(night=night) for night in range(3)]
    with monkeypatch.context() as hook:
        hook.delenv("STEPWATCH_HOME")
        hook.setenv("GIT_DIR", str(Path(".git").absolute()))
        Workspace(f"{url}#perf/history").save(runs)
        with Workspace(f"{url}#perf/history").open_store(write=True) as store:
            store.remove([runs[0].id])
        with pytest.raises(UserError, match="holds other files"):
            Workspace(f"{url}#main").save(runs)
    assert before == {path: path.read_bytes() for path in Path(".git").rglob("*") if path.is_file()}
    assert git(".", "status", "--porcelain") == ""
    assert git(remote, "log", "--format=%s", "main") == "code"
    touched = git(remote, "log", "--format=", "--name-status", "perf/history").splitlines()
    assert ({line[0] for line in touched}, len(touched) > 3) == ({"A"}, True)
    assert whole(Workspace(f"{url}#perf/history").load([])) == whole(runs[1:])


def test_a_history_that_cannot_be_reached_is_never_an_empty_or_a_stale_one(url, remote, served, cli):
    for unreachable in (
        f"{url}x",
        f"git+http://127.0.0.1:{free_port()}/x",
        served.url(),
        served.url("wrong-pw"),
    ):
        message = cli("check", "--store", unreachable, status=4).stderr
        assert ("cannot be reached" in message, "wrong-pw" in message) == (True, False)
    Workspace(url).save([make_run()])
    git(remote, "branch", "-D", "stepwatch")
    assert "deleted or rewritten" in cli("check", "--store", url, status=4).stderr
    shutil.rmtree(remote)
    cli("check", "--store", url, status=4)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda file: file.write_text(file.read_text()[:200]), ServiceError, "00-0000.jsonl is damaged"),
        (lambda file: file.write_text('{"format": 3}\n{"table": "x", "put": {}}'), ServiceError, "damaged"),
        (lambda file: file.unlink(), ServiceError, "the file before it is missing"),
        (
            lambda file: file.write_text(f'{{"format": {schema.FORMAT + 1}}}\nnew'),
            UserError,
            "Upgrade stepwatch",
        ),
    ],
)
def test_a_branch_that_was_changed_is_refused_until_that_is_reverted(
    url, remote, machine, change, error, message
):
    for night in range(2):
        Workspace(url).save([make_run(night=night)])
    with by_hand(remote) as files:
        change(files[0])
    machine("fresh")
    with pytest.raises(error, match=message):
        Workspace(url).find([])
    git("clone", "revert", "--no-edit", "HEAD")
    git("clone", "push", "-q")
    assert len(Workspace(url).find([])) == 2


def test_whoever_may_only_read_judges_a_pull_request(served, cli, machine, monkeypatch):
    Workspace(served.url(WRITER)).save(nights([1.0] * 12, context=Context(branch="main")))
    machine("fork")
    reader = Workspace(served.url(READER))
    refused = make_run(night=13)
    outbox.promise([refused.id], reader)
    with pytest.raises(ServiceError, match="contents: write"):
        reader.save([refused])
    proposed = nights([1.5], first=14, context=Context(branch="idea", base_branch="main"))
    reader.save(proposed)
    judged = cli("check", "branch=idea,base_branch=main", "--store", reader.store_url, status=1)
    assert "the store lacks 1 run of this machine" in judged.stderr
    assert git(served.repository, "rev-list", "--count", "stepwatch") == "1"
    cli("store", "sync", "--store", served.url(WRITER))
    machine("fresh")
    assert len(reader.find([])) == 14


def test_a_token_reaches_no_command_line_file_or_other_server(served, monkeypatch, tmp_path):
    Path("gitconfig").write_text(f"[credential]\nhelper = store --file {tmp_path}/saved\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_TRACE", str(tmp_path / "trace"))
    monkeypatch.setenv("GITHUB_TOKEN", WRITER)
    monkeypatch.setenv("GITHUB_SERVER_URL", "https://github.example")
    monkeypatch.setenv("STEPWATCH_STORE_PASSWORD", "of a database")
    assert not parse_address(served.url()).password
    monkeypatch.setenv("GITHUB_SERVER_URL", served.site)
    assert Workspace(served.url()).save([make_run()])
    assert Workspace(served.url(WRITER)).save([make_run(night=1)])
    assert "push" in Path("trace").read_text()
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and WRITER.encode() in path.read_bytes()
    ]
    monkeypatch.delenv("GITHUB_TOKEN")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("STEPWATCH_GIT_TOKEN", WRITER)
        assert Workspace(served.url()).save([make_run(night=3)])
    Path("saved").write_text(served.site.replace("//", f"//me:{WRITER}@") + "\n")
    assert Workspace(served.url()).save([make_run(night=2)])


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("git+https://me:p%40ss@host.example/a/b.git/#stepwatch", "git+https://host.example/a/b.git"),
        (f"git+https://ghp_{'a1' * 18}@host.example/a/b#perf", "git+https://host.example/a/b#perf"),
        ("git+https://0f3a9c17e5b2@host.example/a/b", "git+https://host.example/a/b"),
        ("git+ssh://git@host.example:22/a/b", "git+ssh://git@host.example:22/a/b"),
        ("git+git@host.example:a/b.git", "git+git@host.example:a/b.git"),
        ("git+/srv/team.git", "git+/srv/team.git"),
        ("git+~\0", None),
        *((text, None) for text in ("git+", "git+ext::sh -c x", "git+ftp://host.example/a", "git+/a#-f")),
        *((text, None) for text in ("git+/a#b..c", "git+https://me:p/w@host.example/a", "git+ssh://-oX/a")),
    ],
)
def test_addresses(text, name):
    if name:
        assert parse_address(text).name == name
    else:
        with pytest.raises(UserError, match="store's address"):
            parse_address(text)


def test_a_tilde_that_names_no_user_is_part_of_the_path():
    assert parse_address("git+~no one/team.git").remote == str(Path.cwd() / "~no one/team.git")


def test_a_suite_names_the_store_of_every_command(url, remote, cli):
    Workspace(url).save([make_run()])
    suite = "{name: nightly, store: %s, benchmarks: [{name: llama, command: x}]}"
    Path("perf").mkdir()
    Path("perf/nightly.yaml").write_text(suite % "git+../team.git")
    for words in (
        ["--suite", "perf/nightly.yaml"],
        ["perf/nightly.yaml"],
        ["--suite", "perf/nightly.yaml", "llama"],
    ):
        assert cli.json("check", *words)["verdicts"]
    Path("suite.yaml").write_text(suite % f'"{url}"')
    assert len(cli.json("runs")["runs"]) == 1
    assert cli.json("runs", "--store", "other.db")["runs"] == []
    Path("suite.yaml").write_text(suite % "[")
    assert "suite.yaml" in cli("runs", status=2).stderr


@pytest.mark.usefixtures("long_tests")
def test_sixteen_clones_record_post_and_open_each_incident_once(url, server):
    slower = nights([1.0] * 12 + [1.3] * 3)
    Workspace(url).save([*slower, *nights([1.0] * 6 + [2.0] * 9, name="gemma")])
    done = run_writer("reports", url)
    assert done.returncode == 0, done.stderr
    with Workspace(url).open_store() as store:
        assert [event.event for event in read_events(store)] == ["opened"] * 2
    assert (len(server.messages), len(server.issues)) == (2, 2)


@pytest.mark.usefixtures("long_tests")
@pytest.mark.parametrize("seed", range(4))
def test_writers_that_are_killed_around_any_call_of_git_lose_and_double_nothing(
    url, remote, cli, machine, seed
):
    """Each is killed before or after its nth call, and leaves a lock behind as a killed git does."""
    for moment in random.Random(seed).sample(range(16), 4):
        argv = [sys.executable, "-m", "tests.store.writer", "die-at-git", url, str(moment)]
        status = subprocess.run(argv, cwd=ROOT, env=os.environ).returncode
        assert status in (0, -signal.SIGKILL)
        for folder in rundir.home().glob("branches/*/repository/refs/heads"):
            (folder / "draft.lock").touch()
    cli("store", "sync", "--store", url)
    Workspace(url).save(writer.COMMON)
    machine("fresh")
    assert whole(Workspace(url).load([])) == whole(writer.COMMON)
    put = git(remote, "grep", "-h", '"table": "stepwatch_runs"', "stepwatch").splitlines()
    assert len(put) == len(writer.COMMON)
