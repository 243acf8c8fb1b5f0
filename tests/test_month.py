"""Nights of a suite against a real database server, with one mishap after another. Each is reported once."""

import os
import subprocess
from datetime import date, timedelta
from pathlib import Path

import pytest

from stepwatch.flows.keep.workspace import Workspace
from tests.launching.helpers import logged, start, wait_for, write_suite
from tests.reading.logs import write
from tests.reports.server import running
from tests.store import servers

TRAINING = """
. ./model.sh
awk -v night="$(cat night)" -v pace=$PACE -v loss=$LOSS 'BEGIN {
  srand(night); pace *= 1 + (rand() - 0.5) / 100
  for (n = 0; n < 20; n++) printf "completed step: %d, seconds: %.3f, loss: %s\\n", n, pace * (n ? 1 : 9), loss
}'
while [ -e hold ]; do sleep 0.1; done
exit $STATUS
"""
MISHAPS = ("slow", None, "fixed", "nan", None, "crash", None, "nan in an outage", None, "killed", None)
NIGHTS = int(os.environ.get("STEPWATCH_TEST_NIGHTS", len(MISHAPS) + 2))


def commit(pace=2.0, loss="2.5", status=0):
    write("model.sh", [f"PACE={pace} LOSS={loss} STATUS={status}"])
    for words in (["add", "model.sh"], ["commit", "--allow-empty", "-m", "night"]):
        git = ["git", "-c", "user.name=t", "-c", "user.email=t@example.org"]
        subprocess.run([*git, *words], check=True, capture_output=True)
    return subprocess.getoutput("git rev-parse HEAD")


@pytest.fixture
def server(monkeypatch):
    with servers.running("postgres") as server:
        monkeypatch.setenv("STEPWATCH_STORE", server.url(server.new_database()))
        yield server


@pytest.fixture
def chat(monkeypatch):
    with running() as chat:
        monkeypatch.setenv("STEPWATCH_WEBHOOK", f"{chat.address}/services/T0/B0/secret")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield chat


def run_the_night(cli, server, mishap):
    if mishap == "nan in an outage":
        server.crash()
        assert "store sync" in cli("run", status=4).stderr
        server.start()
        assert "[undelivered]" in cli("check").stderr
    elif mishap == "killed":
        Path("hold").touch()
        before, driver = logged("step: 19"), start()
        wait_for(lambda: logged("step: 19") > before)
        driver.kill()
        driver.communicate()
        assert "1 run of s unfinished" in cli("check").stderr
        Path("hold").unlink()
        cli("run", "--resume")
    else:
        cli("run", status=3 if mishap in ("nan", "crash") else 0)


def test_a_month_in_short(cli, server, chat):
    subprocess.run(["git", "init", "-q", "-b", "main"], check=True)
    write_suite({"name": "llama", "command": TRAINING})
    old = [f"{date(2025, 1, 1) + timedelta(n)},llama,{1.9 + 0.002 * (n % 5)}" for n in range(20)]
    cli("import", write("old.csv", ["date,name,value", *old]))
    quiet, pace, slow, posted = NIGHTS - len(MISHAPS), 2.0, None, []
    for night, mishap in enumerate([None] * quiet + list(MISHAPS)):
        write("night", [night])
        pace = {"slow": 2.5, "fixed": 2.0}.get(mishap, pace)
        head = commit(pace, "nan" if "nan" in str(mishap) else "2.5", 7 * (mishap == "crash"))
        slow = head if mishap == "slow" else slow
        run_the_night(cli, server, mishap)
        expected = ["speed"] if pace > 2 else ["outcome"] if mishap in ("nan", "crash") else []
        (verdict,) = cli.json("check", status=int(bool(expected)))["verdicts"]
        cli("report", "--notify")
        posted += [(mishap, message["text"].splitlines()[0]) for message in chat.messages[len(posted) :]]
        assert verdict["failed"] == expected, (night, verdict)
        if pace > 2:
            assert [(each["key"], each["after"]) for each in verdict["suspects"]] == [("commit", slow)]
    outcomes = [run.outcome for run in Workspace(os.environ["STEPWATCH_STORE"]).find(["rule=steady/1"])]
    assert (len(outcomes), [each for each in outcomes if each != "ok"]) == (
        NIGHTS,
        ["diverged", "failed", "diverged"],
    )
    assert [mishap for mishap, _ in posted] == ["slow", "nan", "crash", None]
    assert posted[-1][1] == "stepwatch: llama failed, and has passed since"
