"""What holds on every page: on a phone, in Firefox, with little data, and with users' text."""

import os
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from stepwatch.model.run import Context
from tests.builders import make_run
from tests.reports.fleet import NASTY, crashed, nasty, tuned, with_profiles
from tests.reports.pages import firefox
from tests.reports.pages.browsing import EVERY_PAGE, PHONE, go
from tests.verdicts.nights import nights, run_with

BROKEN = re.compile(r"cannot be shown|NaN|undefined|Infinity|\bnull\b|\[object")
SHOW = """async (path) => {
  history.replaceState(null, "", `#/${path}`);
  await render();
  for (const folded of document.querySelectorAll("details")) folded.open = true;
  const charts = [...document.querySelectorAll(".chart")];
  for (const chart of charts) chart.dispatchEvent(new KeyboardEvent("keydown", { key: "End" }));
  await new Promise(requestAnimationFrame);
  return { text: main.innerText, charts: charts.length, tips: document.querySelectorAll(".tip:not([hidden])").length };
}"""
OFF_THE_SCREEN = """() => [...document.querySelectorAll("header *, main *")]
  .filter((each) => each.getBoundingClientRect().right > 390.5).map((each) => each.outerHTML.slice(0, 99))"""


def every_page(call):
    """Show each with all unfolded and a dot of each chart picked, and yield its path and its text."""
    for path in call(EVERY_PAGE):
        shown = call(SHOW, path)
        assert not BROKEN.search(shown["text"]), path
        assert shown["tips"] == shown["charts"], path
        yield path, shown["text"]


def test_nothing_is_off_a_phones_screen_and_the_theme_is_kept(visit, site):
    page = visit(site, **PHONE)
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.wait_for_selector("h1")
    for path, _ in every_page(page.evaluate):
        assert page.evaluate(OFF_THE_SCREEN) == [], path


def test_kernel_changes_fit_a_phone(visit):
    with_profiles()
    page = visit(**PHONE)
    with_kernels = []
    for path, text in every_page(page.evaluate):
        assert page.evaluate(OFF_THE_SCREEN) == [], path
        if "+200 ms" in text:
            with_kernels.append(path.partition("/")[0])
    assert {"", "incident", "compare"} <= set(with_kernels)


def test_every_page_loads_in_firefox(site, tmp_path):
    if not (program := os.environ.get("STEPWATCH_TEST_FIREFOX")):
        pytest.skip("STEPWATCH_TEST_FIREFOX does not name a Firefox")
    with firefox.running(program, tmp_path / "profile") as browser:
        browser.open(site)
        browser.call(
            "async () => { while (main.ariaBusy !== 'false') await new Promise(requestAnimationFrame) }"
        )
        shown = {path.partition("/")[0] for path, _ in every_page(browser.call)}
        assert shown >= set(browser.call("() => [...PAGES.keys()]"))
        browser.call("() => console.error('the only one')")
        browser.call("() => new Promise((resolve) => setTimeout(resolve, 200))")
        assert browser.logged == ["the only one"]


def proposed():
    base = nights([1.0] * 12, context=Context(branch="main"))
    return [*base, run_with(1.5, 12, context=Context(branch="idea", base_branch="main"))]


@pytest.mark.parametrize(
    ("runs", "title"),
    [
        (lambda: [make_run()], "Inconclusive: 1 of 1 case could not be judged"),
        (lambda: [crashed(make_run(night=night)) for night in range(3)], "1 for a failed run"),
        (lambda: nights([1.0] * 12, step_time=None, facts={}), "No regression in 1 case"),
        (proposed, "Regressed: llama is 50.0% slower"),
        (lambda: [make_run(trial="profile")], "Nothing was judged"),
    ],
    ids=["one run", "failures only", "rates only", "pull request", "profiled only"],
)
def test_every_page_stands_on_little_data(visit, keep, runs, title):
    keep(runs())
    page = visit()
    expect(page.locator("h1")).to_contain_text(title)
    assert len(list(every_page(page.evaluate))) == 11


def test_users_text_stays_text(visit, cli):
    nasty()
    tuned(NASTY, NASTY)
    for incident in cli.json("incidents")["incidents"]:
        cli("incident", incident["id"], "--owner", NASTY, "--note", NASTY)
    page = visit()
    for path, text in every_page(page.evaluate):
        assert NASTY in text or path == "cost", path
        assert page.locator("main img, main script, main a:not([href^='#/'])").count() == 0


def test_it_works_below_a_path_of_a_web_server_and_explains_a_stale_link(visit, keep, cli):
    keep([make_run()])
    cli("report", "--html", "project")
    handler = partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            page = visit(f"http://127.0.0.1:{server.server_port}/project/index.html#/")
            for kind in ("series", "incident", "tuning"):
                go(page, f"#/{kind}/gone")
                expect(page.locator("main")).to_contain_text(f"no such {kind}")
            assert len(list(every_page(page.evaluate))) == 11
        finally:
            server.shutdown()
