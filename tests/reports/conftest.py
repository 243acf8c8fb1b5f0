"""The morning after some runs, and a local stand-in for GitHub and Slack."""

import time
from datetime import timedelta

import pytest

from stepwatch import rundir
from tests.reports.server import running
from tests.verdicts.nights import store


@pytest.fixture
def keep(monkeypatch):
    """Store runs, and set the clock to five hours after the newest, or to some days later."""

    def keep(runs, days_later=0):
        runs = store(runs)
        now = max(run.time for run in runs) + timedelta(days=days_later, hours=5)
        monkeypatch.setattr(rundir, "now", lambda: now)
        return runs

    return keep


@pytest.fixture
def server(monkeypatch):
    """The environment of a job for pull request 7. Pauses are recorded and not made."""
    with running() as server:
        variables = {
            "GITHUB_API_URL": server.address,
            "GITHUB_REPOSITORY": "ml/training",
            "GITHUB_REF": "refs/pull/7/merge",
            "GITHUB_TOKEN": server.token,
            "STEPWATCH_WEBHOOK": f"{server.address}/services/T0/B0/secret",
            "no_proxy": "127.0.0.1",
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        clock = type("Clock", (), {"time": time.time, "sleep": server.pauses.append})
        monkeypatch.setattr("stepwatch.services.web.time", clock)
        monkeypatch.setattr("stepwatch.flows.publish.notify.time", clock)
        yield server
