"""The site in real Chromium. Every test also fails on a console error or on a request that leaves the site."""

import os
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.report import write_site
from tests.reports.fleet import fleet, tuned

FLAGS = """--disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync"""
SLOW_LINKS = """addEventListener("hashchange", (event) => {
  if (!event.isTrusted) return;
  event.stopImmediatePropagation();
  setTimeout(() => dispatchEvent(new Event("hashchange")), 300);
})"""
"""A link is followed late, so that a test which does not wait for the next page fails on every machine."""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := os.environ.get("STEPWATCH_TEST_CHROMIUM")):
        pytest.skip("STEPWATCH_TEST_CHROMIUM does not name a Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS.split(), timeout=180_000)


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    """The home of a team's sixty nights, the morning after them, and the address of their site."""
    if not {"STEPWATCH_TEST_CHROMIUM", "STEPWATCH_TEST_FIREFOX"} & os.environ.keys():
        pytest.skip("neither STEPWATCH_TEST_CHROMIUM nor STEPWATCH_TEST_FIREFOX names a browser")
    folder = tmp_path_factory.mktemp("fleet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEPWATCH_HOME", str(folder))
        patch.chdir(folder)
        morning = max(run.time for run in fleet(60)) + timedelta(hours=5)
        patch.setattr(rundir, "now", lambda: morning)
        tuned()
        return folder, morning, write_site(folder / "a site #1", Workspace()).as_uri()


@pytest.fixture
def site(team):
    return team[2]


@pytest.fixture
def ask(team, cli, monkeypatch):
    """`ask("check")` is the JSON of a command in the team's home."""
    monkeypatch.setenv("STEPWATCH_HOME", str(team[0]))
    monkeypatch.setattr(rundir, "now", lambda: team[1])
    return partial(cli.json, status=None)


@pytest.fixture
def visit(browser, cli):
    """`visit(address)` opens a page. One that begins with `#` is in a new site of the test's store."""
    pages, problems = [], []

    def visit(address="#/", *report_options, **device):
        if address.startswith("#"):
            cli("report", "--html", "site", *report_options)
            address = Path("site/index.html").absolute().as_uri() + address
        page, root = browser.new_page(**device), address.partition("index.html")[0]
        pages.append(page)
        page.set_default_timeout(60_000)
        page.add_init_script(SLOW_LINKS)
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", problems.append)
        page.on("request", lambda request: request.url.startswith(root) or problems.append(request.url))
        page.goto(address)
        page.wait_for_selector("main[aria-busy=false]")
        return page

    yield visit
    for page in pages:
        page.close()
    assert problems == []
