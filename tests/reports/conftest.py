"""A real Chromium, and a local stand-in for GitHub and Slack."""

import os
import time

import pytest

from tests.reports.server import running

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("STEPWATCH_TEST_CHROMIUM")):
        pytest.skip("STEPWATCH_TEST_CHROMIUM does not name a Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS.split(), timeout=180_000)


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
        yield server
