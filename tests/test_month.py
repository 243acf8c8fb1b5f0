"""Nights of a suite against a real database server, with one mishap after another. Each is reported once."""

import os
import re
import subprocess
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import FACTS, FIRST_NIGHT
from tests.launching.helpers import logged, start, wait_for, write_suite
from tests.reading.logs import write
from tests.reports.server import running
from tests.store import servers
from tests.store.helpers import select
from tests.verdicts.nights import run_with

TRAINING = """
. ./model.sh
awk -v night="$(cat night)" -v pace=$PACE -v loss=$LOSS 'BEGIN {
  srand(night); pace *= 1 + (rand() - 0.5) / 100
  for (n = 0; n < 20; n++) printf "completed step: %d, seconds: %.3f, loss: %s\\n", n, pace * (n ? 1 : 9), loss
}'
while [ -e hold ]; do sleep 0.1; done
exit $STATUS
"""
MISHAPS = (
    "slow",
    None,
    "fixed",
    "borne out",
    "nan",
    None,
    "crash",
    None,
    "nan in an outage",
    None,
    "killed",
    None,
)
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
        for _ in range(2):
            cli("report", "--notify", status=4)
        server.start()
    elif mishap == "killed":
        Path("hold").touch()
        before, driver = logged("step: 19"), start()
        wait_for(lambda: logged("step: 19") > before)
        driver.kill()
        driver.communicate()
        assert "1 run of s unfinished" in cli("check").stderr
        cli("report", "--notify")
        cli("report", "--notify")
        Path("hold").unlink()
        cli("run", "--resume")
    else:
        cli("run", status=3 if mishap in ("nan", "crash") else 0)


def test_a_month_in_short(cli, server, chat):
    subprocess.run(["git", "init", "-q", "-b", "main"], check=True)
    write_suite({"name": "llama", "command": TRAINING})
    old = [
        f"{date(2025, 1, 1) + timedelta(n)},llama,{2.2 + 0.002 * (n % 5)}" for n in range(20)
    ]  # with compilation
    cli("import", write("old.csv", ["date,name,value", *old]))
    quiet, pace, slow, posted = NIGHTS - len(MISHAPS), 2.0, None, []
    for night, mishap in enumerate([None] * quiet + list(MISHAPS)):
        write("night", [night])
        pace = {"slow": 2.5, "fixed": 2.0}.get(mishap, pace)
        head = commit(pace, "nan" if "nan" in str(mishap) else "2.5", 7 * (mishap == "crash"))
        slow = head if mishap == "slow" else slow
        run_the_night(cli, server, mishap)
        fails = mishap in ("nan", "crash", "nan in an outage")
        expected = ["speed"] if pace > 2 or mishap == "fixed" else ["outcome"] if fails else []
        (verdict,) = cli.json("check", status=int(bool(expected)))["verdicts"]
        cli("report", "--notify")
        posted += [(mishap, message["text"].splitlines()[0]) for message in chat.messages[len(posted) :]]
        assert verdict["failed"] == expected, (night, verdict)
        if pace > 2:
            assert [(each["key"], each["after"]) for each in verdict["suspects"]] == [("commit", slow)]
    outcomes = [run.outcome for run in Workspace(os.environ["STEPWATCH_STORE"]).find(["rule=steady/2"])]
    assert (len(outcomes), [each for each in outcomes if each != "ok"]) == (
        NIGHTS,
        ["diverged", "failed", "diverged"],
    )
    assert [(mishap, re.sub(r"[\d.]+% ", "", text)) for mishap, text in posted] == [
        ("slow", "stepwatch: llama is slower"),
        ("borne out", "stepwatch: closed: llama was slower"),
        ("nan", "stepwatch: llama fails"),
        (None, "stepwatch: closed: llama failed"),
        ("crash", "stepwatch: llama fails"),
        (None, "stepwatch: closed: llama failed"),
        ("nan in an outage", "stepwatch: the store is down, so nothing was judged"),
        ("nan in an outage", "stepwatch: llama fails"),
        (None, "stepwatch: closed: llama failed"),
        ("killed", "stepwatch: the driver of s died with 1 run unfinished"),
    ]


CASES = {"llama": 2.0, "gemma": 1.0, "mixtral": 3.0, "qwen": 1.5, "gpt": 0.8, "flaky": 1.2}
HOSTS = ("node1", "node2", "node3")
SLOW_JAX, RENAMED, LARGER_BATCH, REVERTED, BY_HAND, SET_ASIDE = 10, 12, 14, 17, 19, 21
BAD_NODE, NODE_MENDED, MUTED, UNMUTED = 22, 27, 8, 26


def runs_of_night(night, rng):
    """Each case takes the hosts in turn."""
    for number, (name, seconds) in enumerate(CASES.items()):
        host, facts = HOSTS[(night + number) % len(HOSTS)], FACTS
        is_slow_jax = name == "llama" and SLOW_JAX <= night < REVERTED
        seconds *= rng.normal(1, 0.002) * (1.2 if is_slow_jax else 1)
        seconds *= 1.08 if host == "node2" and BAD_NODE <= night < NODE_MENDED else 1
        rate = 1024 / seconds
        if name == "gemma" and night >= LARGER_BATCH:
            seconds, facts = 2 * seconds, FACTS | {"global_batch_size": 16}
        yield run_with(
            seconds,
            night + number / 100,
            name="llama2" if name == "llama" and night >= RENAMED else name,
            facts=facts,
            metrics={"tokens_per_second_per_device": rate},
            suspects={
                "hosts": host,
                "jax": "0.9.0" if is_slow_jax else "0.8.2",
                "setting.remat_policy": "full",
            },
            outcome="hung" if name == "flaky" and night > MUTED and (night % 4 == 1 or night >= 25) else "ok",
        )


def runs_by_hand(night):
    """A faster setting that someone records by mistake, and a slower one that is a trial."""
    for turn in range(3):
        suspects = {"hosts": "node1", "jax": "0.8.2", "setting.remat_policy": "minimal"}
        yield run_with(2.6 + turn / 500, night + 0.4 + turn / 50, name="mixtral", suspects=suspects)
    yield run_with(9, night + 0.5, name="qwen", trial="manual")


def test_a_month_of_everyday_work_posts_each_event_once(cli, server, chat, monkeypatch):
    rng, workspace = np.random.default_rng(0), Workspace(os.environ["STEPWATCH_STORE"])
    posted, red = [], []
    for night in range(30):
        morning = FIRST_NIGHT + timedelta(days=night, hours=18)
        monkeypatch.setattr(rundir, "now", lambda morning=morning: morning)
        monkeypatch.setenv("STEPWATCH_HOME", f"runner{night % 2}")
        benchmarks = [{"name": name, "command": "x"} for name in CASES]
        if night >= RENAMED:
            benchmarks[0] |= {"name": "llama2", "was": ["llama"]}
        write_suite(*benchmarks, name="nightly")
        workspace.save([*runs_of_night(night, rng), *(runs_by_hand(night) if night == BY_HAND else ())])
        if night == MUTED:
            cli(
                "mute",
                "flaky",
                "--until",
                f"{morning + timedelta(UNMUTED - MUTED - 1):%F}",
                "--reason",
                "hangs",
            )
        if night == SET_ASIDE:
            cli("invalidate", "setting.remat_policy=minimal", "--reason", "by hand")
        if night < MUTED:
            continue
        if any(each["verdict"] == "regressed" for each in cli.json("report", "--notify")["verdicts"]):
            red.append(night)
        if len(chat.messages) > len(posted):
            monkeypatch.setenv("STEPWATCH_HOME", "another runner")
            assert "Posted 0" in cli("report", "--notify").stderr
        posted += [(night, message["text"].splitlines()[0]) for message in chat.messages[len(posted) :]]
    assert [re.sub(r"[\d.]+% ", "", text.removeprefix("stepwatch: ")) for _, text in posted] == [
        "llama is slower",
        "closed: llama2 was slower",
        "mixtral is slower",
        "closed: mixtral was slower",
        "node2 is a slow host: runs on it take longer",
        "flaky fails",
        "closed: node2 was a slow host: runs on it took longer",
    ]
    nights = [night for night, _ in posted]
    assert [*nights[:4], nights[5]] == [SLOW_JAX, REVERTED + 1, BY_HAND + 1, SET_ASIDE, UNMUTED]
    assert BAD_NODE <= nights[4] < NODE_MENDED <= nights[6]
    assert red == [*range(SLOW_JAX, REVERTED + 1), BY_HAND + 1, *range(UNMUTED, 30)]
    still_open = select(
        workspace.store_url, "SELECT cases FROM stepwatch_view_incidents WHERE state = 'open'"
    )
    assert still_open == [{"cases": "flaky"}]
