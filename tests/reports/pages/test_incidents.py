"""The pages of incidents and of machines."""

import re
import shlex
from itertools import product

import numpy as np
import pytest
from playwright.sync_api import expect

from stepwatch.model.metrics import RATE
from tests.builders import make_run
from tests.profiles.test_why import SENTENCE, slow_loader
from tests.reports.pages.browsing import card, cells_of, drawn, go, to_series
from tests.verdicts.nights import nights, run_with
from tests.verdicts.test_breakdown import trace
from tests.verdicts.test_compare import log


def test_the_timeline_has_every_incident_that_there_has_been(visit, site, ask):
    incidents = ask("incidents", "--all")["incidents"]
    page = visit(f"{site}#/incidents")
    entries = page.locator(".timeline li:not(.axis)")
    states = [text.split()[-1] for text in entries.locator(".badge").all_inner_texts()]
    assert states == [incident["state"] for incident in reversed(incidents)]
    assert set(states) == {"open", "accepted", "fixed"}
    expect(entries).to_contain_text([f"{each['kind']} {each['id']}" for each in reversed(incidents)])
    expect(entries.filter(has_text="accepted by ml-perf")).to_contain_text("full remat saves memory")
    page.get_by_label("State").select_option("fixed")
    page.get_by_label("Kind").select_option("regression")
    entries.filter(has_text="setting.megablox true → false").get_by_role("link").first.click()
    expect(page.locator(".reasons")).to_contain_text("Fixed on 2026-02-0")
    expect(page.locator(".stat", has_text="time to fix")).to_contain_text(re.compile("[345] days"))
    assert len(cells_of(card(page, "Cases"))) == 6


def test_an_incidents_page_tells_its_story_and_its_commands_work(visit, keep, cli):
    good = nights([1.0] * 12, 0.002, suspects={"jax": "0.8.1"})
    keep(good + nights([1.2] * 5, 0.002, first=12, suspects={"jax": "0.8.2"}))
    [incident] = cli.json("incidents")["incidents"]
    address = f"#/incident/{incident['id']}"
    page = visit(address)
    expect(page.locator(".stat", has_text="size")).to_contain_text(f"{incident['change']:+.1%}")
    expect(page.locator(".stat", has_text="time to detect")).to_contain_text("began 2026-01-13")
    expect(card(page, "What changed")).to_contain_text("jax 0.8.1 → 0.8.2")

    typed = {"NAME": "ada", "URL": "https://tracker.example/7", "TEXT": "attention", "REASON": "worth it"}
    commands = dict(
        zip(*(page.locator(f".decision {part}").all_inner_texts() for part in ("span", "code")), strict=True)
    )
    for purpose in ("Own it", "Link a ticket", "Add a note", "Accept it"):
        cli(*(typed.get(word, word) for word in shlex.split(commands[purpose])[1:]))
    page = visit(address)
    expect(page.locator(".stat", has_text="owner")).to_contain_text("ada")
    expect(page.get_by_role("link", name="tracker.example")).to_have_attribute("href", typed["URL"])
    expect(page.locator(".story")).to_contain_text("noted: attention")
    expect(page.locator(".reasons")).to_have_text(re.compile("Accepted.* on 2026-01-17: worth it"))
    reopen = page.locator(".decision", has_text="Reopen it")
    reopen.get_by_role("button", name="Copy").click()
    assert page.evaluate("String(getSelection())") == f"stepwatch incident {incident['id']} --reopen"


def test_an_imported_profile_is_shown_and_outlives_an_acceptance(visit, cli):
    for night, seconds in enumerate([1.0] * 12 + [1.3] * 3):
        log(f"night{night}/train.log", seconds)
        if night in (11, 12):
            trace(f"night{night}/profile", 1e5 if seconds == 1 else 3e5)
        cli("import", f"night{night}", "--name", "llama", "--time", f"2026-01-{night + 1:02}")
    cli("check", "--accept", "a larger vocabulary")
    page = visit("#/incidents")
    page.get_by_role("link", name="llama is 30.0% slower").click()
    kernels = card(page, "Where the time went")
    expect(kernels.get_by_role("row", name="gemm").first).to_contain_text("+200 ms")
    expect(kernels).to_contain_text("+100 ms of the change is not in the devices' work")
    page.get_by_role("link", name="Last good against first bad").click()
    expect(page.locator("h1")).to_have_text("B is 30.0% slower than A")
    expect(kernels.get_by_role("row", name="gemm").first).to_contain_text("+200 ms")
    page.locator("h2 a").nth(1).click()
    expect(card(page, "Profile").get_by_role("row", name="gemm").last).to_contain_text("300.0 ms")


def test_an_incident_says_why_beside_a_bar_for_each_rank(visit):
    slow_loader()
    page = visit()
    expect(page.locator(".incident")).to_contain_text(SENTENCE)
    page.locator(".incident h3 a").click()
    why = card(page, "Why")
    expect(why).to_contain_text(SENTENCE)
    waiting, loading = (why.locator(f".bar .{part}") for part in ("waiting", "input"))
    assert waiting.nth(2).bounding_box()["width"] == pytest.approx(
        loading.nth(3).bounding_box()["width"], rel=0.05
    )
    assert loading.nth(3).bounding_box()["width"] > 20 * loading.nth(1).bounding_box()["width"]


def test_a_slow_host_stands_out_from_the_others(visit, site):
    page = visit(site)
    page.get_by_role("link", name="The host's history").click()
    expect(page.locator(".host h2")).to_contain_text("h100-2")
    own, others = (drawn(page.locator(".chart"), line) for line in (1, 2))
    assert (own[-1], own[0], others[-1]) == pytest.approx((0.04, 0, 0), abs=0.012)
    slowest, *rest = cells_of(page.locator("table"))
    assert re.fullmatch(r"h100-2 ▲[345]\.\d% slow since \d+ Feb \+[34]\.\d%", " ".join(slowest[:2]))
    assert len(rest) == 8
    assert all(re.fullmatch(r"[+−]0\.\d+%", cells[1]) for cells in rest)


def on_three_hosts(slow_until):
    """Six cases take turns on them for 50 nights. From 1 February, `node-2` is 6.3% slower."""
    rng = np.random.default_rng(0)
    for night, case in product(range(50), range(6)):
        host = (night + case) % 3
        seconds = rng.normal(1.063 if host == 2 and 31 <= night < slow_until else 1, 0.001)
        yield make_run(seconds, night, name=f"m{case}", suspects={"hosts": f"node-{host}"})


def test_machines_open_on_a_host_that_has_recovered_with_its_size_and_dates(visit, keep):
    keep(on_three_hosts(slow_until=43))
    title = visit("#/machines").locator(".host h2")
    expect(title).to_contain_text(re.compile(r"node-2 ✓6\.[234]% slow, 1 to 12 Feb"))


def test_a_slow_host_is_shown_against_the_others_and_stays_slow_once_accepted(visit, keep, cli):
    runs = keep(on_three_hosts(slow_until=50))
    [incident] = cli.json("incidents")["incidents"]
    page = visit(f"#/incident/{incident['id']}")
    chart = card(page, "node-2 against the other hosts").locator(".chart")
    assert [drawn(chart, line)[-1] for line in (1, 2)] == pytest.approx([0.063, 0], abs=0.005)
    expect(card(page, "What changed")).to_have_count(0)
    go(page, to_series(runs[0]))
    expect(page.locator(".legend")).to_contain_text("a slow host")
    assert "incident" not in page.inner_text(".legend")
    cli("incident", incident["id"], "--accept", "it has older memory")
    title = visit("#/machines").locator(".host h2")
    expect(title).to_contain_text(re.compile(r"node-2 ★6\.[234]% slow since 1 Feb, accepted"))


def test_an_incident_of_a_rate_has_one_direction_and_units(visit, keep, cli):
    rates = [7930] * 12 + [7121] * 3
    keep(run_with(1, n, step_time=None, metrics={RATE: rate}) for n, rate in enumerate(rates))
    [incident] = cli.json("incidents")["incidents"]
    page = visit(f"#/incident/{incident['id']}")
    [cells] = cells_of(card(page, "Cases"))
    assert cells[2:4] == ["7,930 tokens/s", "7,121 tokens/s"]
    assert cells[4].startswith("11.4% slower")
    assert "+" not in page.inner_text(".stats") + cells[4]


def test_a_fixed_incident_is_told_in_the_past_and_a_silence_shows_as_a_gap(visit, keep, cli):
    keep([*nights([1.0] * 12 + [1.2] * 4 + [1.0] * 14, 0), *(silent := nights([1.0] * 15, name="gone"))])
    page = visit("#/incidents")
    expect(page.locator(".timeline a")).to_have_text(
        ["gone has stopped reporting", "llama was 20.0% slower"], use_inner_text=True
    )
    go(page, to_series(silent[0]))
    last, end = page.locator(".chart").evaluate("({ plot }) => [plot.data[0].at(-1), plot.scales.x.max]")
    assert end - last > 15 * 86400
