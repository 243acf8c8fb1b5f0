"""The site in real Chromium. Every test also fails on a console error or on a request that leaves the site."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.report import write_site
from stepwatch.model.run import Context
from tests.builders import make_run
from tests.reports.fleet import MODELS, NASTY, crashed, fleet, nasty, trained, with_profiles
from tests.verdicts.nights import nights, run_with, store

SLOWED = "llama3_8b[jax=0.8.2] on MI300X"
PLACE = """([i, line]) => {
  const { plot } = document.querySelector(".chart");
  return { x: plot.valToPos(plot.data[0].at(i), "x"), y: plot.valToPos(plot.data[line].at(i), "y") };
}"""
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STEPWATCH_HOME", str(folder))
        patch.chdir(folder)
        fleet(60, MODELS, ("H100", "MI300X", "MI355X"))
        return write_site(folder / "a site #1", Workspace()).as_uri()


@pytest.fixture
def visit(browser):
    context, problems = browser.new_context(), []
    context.set_default_timeout(60_000)

    def visit(address=None):
        address = address or write_site(Path("site").absolute(), Workspace()).as_uri()
        page, root = context.new_page(), address.partition("index.html")[0]
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error.stack))
        page.on("dialog", problems.append)
        page.on("request", lambda request: request.url.startswith(root) or problems.append(request.url))
        page.goto(address)
        page.wait_for_selector("h1")
        return page

    yield visit
    context.close()
    assert problems == []


def every_page(page):
    """Show each kind of page, for each series and its newest run."""
    rows = page.evaluate("site.series.slice(0, 4).map(row => [row.key, row.run])")
    own = [path for key, run in rows for path in (f"series/{key}", f"run/{key}/{run}")]
    for path in ("", "?view=table", "sweeps", "compare", *own):
        page.evaluate("path => { history.replaceState(null, '', '#/' + path); return render() }", path)
        expect(page.locator("h1")).not_to_contain_text("cannot be shown")
        assert not re.search(r"NaN|undefined|Infinity|\bnull\b|\[object", page.inner_text("main")), path
        for chart in page.locator(".chart").all():
            chart.press("End")
            expect(chart.locator(".tip")).to_be_visible()
        yield path


def test_the_overview_puts_incidents_first(visit, site):
    page = visit(site)
    expect(page.locator("h1")).to_have_text("2 open incidents, 1 case failing, 1 silent")
    expect(page.locator("h2")).to_have_text(["Open incidents", "Failed and silent", "All series 22"])
    incident = page.locator(".incident").first
    expect(incident).to_contain_text("slower, and 2 more cases regressed with it")
    expect(incident).to_contain_text("rocm 7.0.2 → 7.1.0")
    expect(incident.get_by_role("link", name="commits")).to_have_attribute("href", re.compile("/compare/"))
    assert page.locator("script[src*='/data/']").count() == 1


def test_filters_and_order_live_in_the_address(visit, site):
    page = visit(site)
    page.get_by_label("Filter").fill("70B 0.6")
    expect(page.locator(".tile")).to_have_count(3)
    page.get_by_label("View").select_option("table")
    page.get_by_role("button", name="Tokens/s per device").click()
    hardware = ["8 × MI355X", "8 × H100", "8 × MI300X"]
    expect(visit(page.url).locator("td:nth-child(2)")).to_have_text(hardware)
    page.keyboard.press("Enter")
    expect(page.locator("td:nth-child(2)")).to_have_text(hardware[::-1])
    page.get_by_label("Verdict").select_option("regressed")
    expect(page.locator("#results")).to_contain_text("No series matches")


def test_from_an_incident_to_its_series_its_run_and_the_comparison(visit, site):
    page = visit(site)
    page.get_by_role("link", name=SLOWED).click()
    expect(page.locator("main")).to_contain_text("full remat saves memory")
    expect(page.locator(".legend")).to_contain_text("level and noise")
    place = page.evaluate(PLACE, [-6, 1])
    page.locator(".u-over").hover(position=place)
    expect(page.locator(".tip")).to_contain_text("rocm 7.0.2 → 7.1.0")
    page.locator(".u-over").click(position=place)
    expect(page.locator(".legend")).to_contain_text("warm-up (2)")
    expect(page.locator(".command")).to_contain_text("model_name=llama3-8b")
    page.get_by_role("link", name="Compare with the good run before").click()
    expect(page.locator("h1")).to_have_text(re.compile(r"B is [5-7]\.\d% slower than A"))
    expect(page.get_by_role("row", name="rocm 7.0.2 7.1.0")).to_be_visible()
    page.get_by_label("Series A").select_option(label="llama3_8b[jax=0.8.2] on H100")
    expect(page.locator("h1")).to_have_text("These runs did different work")
    expect(visit(page.url).get_by_role("row", name="accelerator H100 MI300X")).to_be_visible()


def test_a_series_switches_metric_overlays_zooms_and_obeys_the_keyboard(visit, site):
    page = visit(site)
    page.get_by_role("link", name=SLOWED).press("Enter")
    page.get_by_label("Metric").select_option("mfu")
    page.get_by_label("Overlay").select_option("jax")
    page = visit(page.url)
    expect(page.locator(".legend")).to_contain_text("llama3_8b[jax=0.6.2] on MI300X")
    area, chart = page.locator(".u-over"), page.locator(".chart")
    area.hover(position=page.evaluate(PLACE, [10, 2]))
    expect(page.locator(".tip")).to_contain_text("jax=0.6.2")
    page.mouse.down()
    area.hover(position=page.evaluate(PLACE, [20, 2]))
    page.mouse.up()
    assert "/series/" in page.url
    assert chart.evaluate("({plot}) => plot.scales.x.max - plot.scales.x.min") == pytest.approx(
        864_000, rel=0.1
    )
    page.reload()
    for key in ("End", "ArrowLeft"):
        chart.press(key)
    expect(page.locator(".tip strong")).to_have_text(re.compile(r"\d\d\.\d%"))
    chart.press("Enter")
    expect(page.locator(".heading")).to_contain_text("2026-02-28 03:00 UTC")


def test_sweeps_show_the_best_and_scaling_and_a_run_its_ranks(visit, site):
    page = visit(f"{site}#/sweeps")
    expect(page.get_by_role("row", name=re.compile(r"^8 8[5-7]\.\d%$"))).to_be_visible()
    expect(
        page.locator(".card", has_text="llama3_8b H100").locator("tr", has_text="best").last
    ).to_contain_text("jax 0.8.2")
    page.get_by_role("link", name="nodes 8").click()
    page.get_by_role("link", name="Newest run").click()
    expect(page.locator(".card", has_text="Lag of each rank")).to_contain_text("Rank 1 lags.")


def test_every_page_fits_a_phone_and_has_a_dark_theme(visit, site):
    page = visit(site)
    page.set_viewport_size({"width": 360, "height": 700})
    page.get_by_role("button", name="light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.wait_for_selector("h1")
    for path in every_page(page):
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path


def proposed():
    base = nights([1.0] * 12, context=Context(branch="main"))
    return [*base, run_with(1.5, 12, context=Context(branch="idea", base_branch="main"))]


@pytest.mark.parametrize(
    ("runs", "title"),
    [
        (lambda: [make_run()], "No verdict yet"),
        (lambda: [crashed(make_run(night=night)) for night in range(3)], "1 case failing"),
        (lambda: nights([1.0] * 12, step_time=None, facts={}), "No regressions"),
        (proposed, "1 open incident"),
    ],
    ids=["one run", "failures only", "rates only", "pull request"],
)
def test_every_page_stands_on_little_data(visit, runs, title):
    store(runs())
    page = visit()
    expect(page.locator("h1")).to_have_text(title)
    assert len(list(every_page(page))) == 6


def test_users_text_stays_text(visit):
    nasty()
    page = visit()
    for path in every_page(page):
        assert NASTY in page.inner_text("main"), path
        assert page.locator("main img, main script, main a:not([href^='#/'])").count() == 0


def test_a_million_steps_draw_with_their_spikes(visit):
    run = trained("long", 0, 1.0, steps=1_000_000)
    store([run])
    page = visit()
    page.locator(".tile").click()
    page.get_by_role("link", name="Newest run").click()
    expect(page.locator("main")).to_contain_text("Of 1,000,000 steps")
    steps, seconds, top = page.locator(".chart").first.evaluate(
        "({plot}) => [...plot.data.slice(0, 2), plot.scales.y.max]"
    )
    drawn = dict(zip(steps, seconds, strict=True))
    spikes = [drawn[500_000], drawn[750_000]]
    assert np.allclose(spikes, run.steps.seconds[[500_000, 750_000]], rtol=1e-5)
    assert len(steps) < 3000
    assert max(spikes) < top < 2


def test_it_works_below_a_path_of_a_web_server_and_explains_a_stale_link(visit):
    store([make_run()])
    write_site(Path("project"), Workspace())
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=Path.cwd())
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            page = visit(f"http://127.0.0.1:{server.server_port}/project/index.html#/series/gone")
            expect(page.locator("main")).to_contain_text("no such series")
            assert len(list(every_page(page))) == 6
        finally:
            server.shutdown()


def test_an_incident_unfolds_its_profiles(visit):
    with_profiles()
    page = visit()
    page.get_by_text("Where the time went").click()
    expect(page.get_by_role("row", name="gemm").last).to_contain_text("+200 ms")
    expect(page.locator("details")).to_contain_text("+100 ms is not explained")
