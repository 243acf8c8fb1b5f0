"""`import`, `runs`, `show` and `store`, on the store in the home folder."""

import subprocess
import sys
from pathlib import Path

import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.run import Diagnosis
from tests.builders import make_run
from tests.exchange.samples import maxtext_log
from tests.store.servers import free_port


def with_logs(run):
    (rundir.path_of(run.id) / "logs").mkdir(parents=True)
    (rundir.path_of(run.id) / "logs" / "0.log").write_text("x" * 100_000)
    return run


def test_a_log_is_imported_once_with_what_was_said_of_it(cli):
    Path("train.log").write_text(maxtext_log())
    arguments = (
        "import",
        "train.log",
        "--name",
        "llama",
        "--time",
        "2026-03-31T22:00+02:00",
        "--label",
        "jax=0.10",
    )
    assert "Added 1 run; 0 already" in cli(*arguments).stderr
    assert "Added 0 runs; 1 already" in cli(*arguments).stderr
    (run,) = cli.json("runs")["runs"]
    assert (run["name"], run["time"], run["labels"]) == (
        "llama",
        "2026-03-31T20:00:00+00:00",
        {"jax": "0.10"},
    )
    assert cli.json("show", run["id"][:4])["runs"] == [run]
    assert cli.json("show", "latest", "--per-step")["runs"][0]["per_step"]["seconds"][:2] == [44.923, 0.319]


def test_a_log_imported_in_a_pull_request_stays_out_of_baselines_however_old(cli, monkeypatch):
    for key, value in {"RUN_ID": "1", "HEAD_REF": "topic", "BASE_REF": "main"}.items():
        monkeypatch.setenv(f"GITHUB_{key}", value)
    Path("new.log").write_text(maxtext_log())
    Path("old.log").write_text(maxtext_log([9, 1, 1, 1]))
    cli("import", "new.log")
    cli("import", "old.log", "--time", "2025-01-01")
    found = {run.name: (bool(run.context.base_branch), run.context.run_id) for run in Workspace().find([])}
    assert found == {"new": (True, "1"), "old": (True, None)}


def test_runs_lists_the_newest_and_says_so(cli):
    assert "holds no runs yet" in cli("runs").stderr
    assert cli.json("runs")["runs"] == []
    with Workspace().open_store(write=True) as store:
        store.add(make_run(night=night) for night in range(22))
    result = cli("runs")
    assert [line.split()[1] for line in result.stdout.splitlines()[1:]] == [
        f"2026-01-{n:02}" for n in range(3, 23)
    ]
    assert "newest 20" in result.stderr
    assert [len(cli.json("runs", *more)["runs"]) for more in ([], ["-n", 3], ["-n", 0])] == [22, 3, 22]


def test_show_tells_all_and_keeps_text_from_the_terminal(cli):
    diagnosis = Diagnosis("oom", "device-memory", "Out of memory", "Lower the batch size.")
    suspects = {"jax": "0.8.2", "setting.remat_policy": "full"}
    Workspace().save(
        [make_run(outcome="oom", diagnosis=diagnosis, command="train \x1b[2J", suspects=suspects)]
    )
    page = cli("show", "latest").stdout
    assert all(
        text in page for text in ("Lower the batch size.", r"train \x1b[2J", "0.8.2", "sequence_length")
    )
    assert "remat_policy" not in page
    assert all(
        text in cli("show", "llama", "--all", "--per-step").stdout for text in ("remat_policy", "30.00")
    )


def test_an_unreachable_store_is_status_4_and_the_run_is_on_disk(cli):
    Path("train.log").write_text(maxtext_log())
    url = f"mysql://ci:hunter2@127.0.0.1:{free_port()}/perf"
    message = cli("import", "train.log", "--store", url, status=4).output
    assert "stepwatch store sync" in message
    assert "hunter2" not in message
    assert cli.json("store", "sync")["added"] == 1


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("oracle://ci:hunter2@127.0.0.1/x", "no database that stepwatch knows"),
        ("mysql://ci:hunter2@127.0.0.1", "names no database"),
        ("mysql://ci:hunter2@127.0.0.1:port/x", "is not SCHEME"),
        ("mysql://ci:x@hunter2@127.0.0.1/x", "special characters"),
        ("ci:hunter2@127.0.0.1/x", "no scheme"),
        ("mysql://ci:hunter2@127.0.0.1/x?ssl_mode=require", "Did you mean 'sslmode'"),
        ("mysql://ci:hunter2@127.0.0.1/x?sslrootcert=none.pem", "none.pem: cannot be loaded"),
        (__file__, "not an SQLite database"),
    ],
)
def test_bad_addresses(cli, url, message):
    output = cli("runs", "--store", url, status=2).output
    assert message in output
    assert "hunter2" not in output


def test_sync_delivers_the_sound_directories_and_names_the_damaged(cli):
    good, bad = (rundir.write(make_run(night=night)) for night in range(2))
    (bad / rundir.STEPS_FILE).write_bytes(b"cut")
    assert f"{bad}: damaged" in cli("store", "sync", status=2).stderr
    assert [run.id for run in Workspace().find([])] == [good.name]


def test_an_artifacts_unfinished_run_is_named(cli, monkeypatch):
    rundir.write(make_run())
    unfinished, artifact = with_logs(make_run(night=1)), rundir.home()
    monkeypatch.setenv("STEPWATCH_HOME", "elsewhere")
    found = cli.json("import", artifact, status=2)
    assert len(found["added"]) == 1
    assert f"{unfinished.id}: this run never finished" in found["problems"][0]


def test_prune_keeps_figures_steps_newer_logs_and_undelivered_runs(cli):
    old, new, undelivered = (with_logs(make_run(night=night)) for night in (0, 9, 1))
    Workspace().save([old, new])
    rundir.write(undelivered)
    assert "Would free 0.1 MB of 1 run" in cli("store", "prune", "until=2026-01-05", "--dry-run").stderr
    assert "Freed 0.1 MB of 1 run" in cli("store", "prune", "until=2026-01-05").stderr
    assert [(rundir.path_of(run.id) / "logs").exists() for run in (old, new, undelivered)] == [
        False,
        True,
        True,
    ]
    assert len(rundir.read(rundir.path_of(old.id)).steps) == len(Workspace().load([old.id])[0].steps) == 11


def test_remove_needs_a_yes_and_sync_does_not_undo_it(cli):
    Workspace().save([make_run(), make_run(name="lama")])
    assert "Nothing was removed" in cli("store", "remove", "lama").stderr
    assert "selects every run" in cli("store", "remove", "", "--yes", status=2).stderr
    assert len(Workspace().find([])) == 2
    cli("store", "remove", "lama", "--yes")
    cli("store", "sync")
    assert [run.name for run in Workspace().find([])] == ["llama"]


def test_a_current_store_opens_without_alembic():
    Workspace().save([make_run()])
    script = (
        "import sys, stepwatch.flows.keep.workspace as w; w.Workspace().save([]);"
        + "sys.exit('alembic' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_git_ignores_the_default_home_and_no_other(cli, monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("a.log").write_text(maxtext_log())
    for home in ("", "results"):
        monkeypatch.setenv("STEPWATCH_HOME", home)
        cli("import", "a.log")
    assert subprocess.getoutput("git status --porcelain").splitlines() == ["?? a.log", "?? results/"]
