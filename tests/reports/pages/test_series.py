"""The page of a series: its events, its chart, and the history that it goes on from."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect

from stepwatch.model.metrics import DeclaredMetric
from stepwatch.model.run import Control
from stepwatch.model.steps import Steps
from tests.builders import FACTS, make_run
from tests.reports.fleet import crashed
from tests.reports.pages.browsing import PHONE, card, cells_of, drawn, go, place_of, to_run, to_series
from tests.reports.pages.test_compare import measured
from tests.verdicts.nights import nights, run_with

DAY = 86400


def events_of(page):
    """Oldest first, each as its date and its badge without the sign."""
    return [(date, badge[1:]) for date, badge, *_ in reversed(cells_of(card(page, "Events")))]


def days_shown(page):
    return page.locator(".chart").evaluate("({ plot }) => plot.scales.x.max - plot.scales.x.min") / DAY


def test_a_regression_that_was_reverted_is_listed_with_its_fix(visit, keep):
    runs = keep(
        nights([1.0] * 15, 0.002, suspects={"jax": "1"})
        + nights([1.2] * 2, 0.002, first=15, suspects={"jax": "2"})
        + nights([1.0] * 10, 0.002, first=17, suspects={"jax": "1"})
    )
    page = visit(to_series(runs[0]))
    (began, regression), (ended, fix) = events_of(page)
    assert (began, ended) == ("2026-01-16", "2026-01-18")
    assert re.fullmatch(r"(19|20)\.\d% slower", regression)
    assert re.fullmatch(r"fixed: 1[67]\.\d% faster", fix)
    expect(card(page, "Events").locator(".suspects")).to_have_text(["jax 2 → 1", "jax 1 → 2"])


def test_failures_stalls_and_silences_are_events_too(visit, keep):
    def night(n):
        run = run_with(1.0, n, step_time={"max": 9.0, "mean": 1.8} if n in range(20, 24) else {})
        return crashed(run) if n == 12 else run

    own = [night(n) for n in range(50) if n not in range(32, 42)]
    keep(own + nights([1.0] * 50, name="other"))
    events = events_of(visit(to_series(own[0])))
    expected = ["fails", "fixed", "stalls more", "fixed", "has stopped reporting", "reports again"]
    assert [event for _, event in events] == expected
    assert [date for date, _ in events] == sorted(date for date, _ in events)


def test_the_nearest_dot_of_an_overlay_is_picked_by_mouse_and_by_keyboard(visit, keep):
    own = nights([1.0] * 60, 0, labels={"jax": "1"})
    other = [run_with(1.5, night + 0.003, labels={"jax": "2"}) for night in range(60)]
    keep(own + other)
    page = visit(f"{to_series(own[0])}?overlay=jax")
    area, chart, tip = (page.locator(name) for name in (".u-over", ".chart", ".tip"))
    for line, run in ((1, own[30]), (2, other[30])):
        for offset in (-2, 2):
            place = place_of(page, 30, line)
            area.hover(position=place | {"x": place["x"] + offset})
            expect(tip).to_contain_text(f"llama[jax={line}] · {run.time:%Y-%m-%d %H:%M}")
    area.click(position=place_of(page, 30, 1))
    page.wait_for_url(re.compile(to_run(own[30])))
    expect(card(page, "Distribution")).to_be_visible()
    page.go_back()
    expect(page.locator(".legend")).to_contain_text("llama[jax=2]")
    page.mouse.move(0, 0)
    for key in ("End", "ArrowLeft"):
        chart.press(key)
    expect(tip).to_contain_text("llama[jax=1] · 2026-02-28")
    for key in ("ArrowDown", "ArrowLeft", "Enter"):
        chart.press(key)
    page.wait_for_url(re.compile(to_run(other[57])))


def test_a_zoom_is_in_the_link_and_is_undone_without_opening_a_run(visit, keep):
    runs = keep(nights([1.0] * 60))
    page = visit(to_series(runs[0]))
    area, whole = page.locator(".u-over"), days_shown(page)
    area.drag_to(area, source_position=place_of(page, 10), target_position=place_of(page, 20))
    assert days_shown(page) == pytest.approx(10, abs=0.3)

    linked = visit(page.url)
    assert days_shown(linked) == days_shown(page)
    linked.get_by_role("button", name="Reset zoom").click()
    assert days_shown(linked) == whole

    area.dblclick(position=place_of(page, 15))
    page.wait_for_timeout(600)  # a single click would have opened its run by now
    assert (days_shown(page), page.url.partition("#")[2]) == (whole, to_series(runs[0])[1:])
    page.keyboard.press("End")
    expect(page.locator(".tip")).to_contain_text("2026-03-01")


def test_a_tap_shows_a_run_before_it_opens_it(visit, keep):
    runs = keep(nights([1.0] * 12))
    page = visit(to_series(runs[0]), **PHONE)
    page.locator(".u-over").tap(position=place_of(page, 5))
    page.wait_for_timeout(600)
    expect(page.locator(".tip")).to_contain_text("2026-01-06")
    page.get_by_role("link", name="Open this run").tap()
    page.wait_for_url(re.compile(to_run(runs[5])))


def test_a_users_own_metric_is_charted_as_step_time_is(visit, keep):
    def fold(night, lddt):
        run = run_with(
            1.0, night, metrics={"lddt": lddt}, control=Control(metrics=(DeclaredMetric("lddt", "higher"),))
        )
        return replace(run, steps=Steps.of(run.steps.number, run.steps.seconds, lddt=[lddt] * 11))

    values = [(0.8 if night < 15 else 0.64) + night % 3 / 1000 for night in range(20)]
    runs = keep([fold(night, value) for night, value in enumerate(values)])
    page = visit()
    expect(page.locator(".tile")).to_contain_text("regressed: lddt")
    expect(page.locator(".tile")).to_contain_text("0.6410 lddt")
    page.locator(".incident h3 a").click()
    expect(page.locator("h2").first).to_contain_text("lddt of llama")
    go(page, to_series(runs[0]))
    page.get_by_label("Metric").select_option("lddt")
    expect(page.locator(".legend li")).to_contain_text(["lddt", "level and noise", "change", "incident"])
    assert drawn(page.locator(".chart")) == pytest.approx(values)
    expect(card(page, "History")).to_contain_text("Higher is better")
    [(date, event)] = events_of(page)
    assert (date, event.partition(" ")[2]) == ("2026-01-16", "worse in lddt")
    go(page, to_run(runs[-1]))
    assert drawn(card(page, "lddt").locator(".chart")) == pytest.approx([0.641] * 11)
    page.get_by_role("link", name="Compare with").click()
    expect(page.get_by_role("row", name="lddt")).to_contain_text("−20.1%")
    go(page, "#/table?metric=lddt")
    expect(page.locator(".result")).to_contain_text("0.6408")


def test_a_renamed_benchmark_keeps_its_history(visit, keep):
    Path("suite.yaml").write_text(
        "name: nightly\nbenchmarks: [{name: fold, was: [alphafold], command: train}]"
    )
    keep(nights([1.0] * 12, 0, name="alphafold") + nights([1.0] * 3, 0, first=12, name="fold"))
    page = visit()
    page.locator(".tile").click()
    expect(page.locator("h1")).to_contain_text("fold")
    assert len(drawn(page.locator(".chart"))) == 15


def test_a_label_that_replaces_another_goes_on_in_one_line(visit, keep):
    old = nights([1.0] * 12, 0, labels={"jax": "0.8.1"})
    keep(old + nights([1.5] * 3, 0, first=12, labels={"jax": "0.8.2"}))
    page = visit()
    page.locator(".tile").click()
    expect(card(page, "Events")).to_contain_text("jax 0.8.1 → 0.8.2")
    assert drawn(page.locator(".chart")) == [1.0] * 12 + [1.5] * 3


def test_a_new_series_shows_the_history_of_the_one_before(visit, keep):
    old = nights([1.0] * 12, 0)
    keep(old + nights([1.5] * 3, 0, first=12, facts=FACTS | {"global_batch_size": 16}))
    page = visit()
    page.locator(".tile").click()
    expect(card(page, "Events")).to_contain_text("global_batch_size 8 → 16")
    assert [drawn(page.locator(".chart"), line) for line in (1, 2)] == [[1.5] * 3, [1.0] * 12]
    page.get_by_role("link", name="The series before").click()
    expect(page.locator(".reasons")).to_contain_text("Its case has gone on as")
    assert page.url.endswith(to_series(old[0]))


def test_a_run_that_was_set_aside_is_marked_and_is_in_no_line(visit, keep, cli):
    runs = keep([*nights([1.0] * 12, 0), make_run(3.0, 12), make_run(1.0, 13)])
    cli("invalidate", runs[12].id, "--reason", "another job shared the GPU")
    page = visit(to_series(runs[0]))
    assert [drawn(page.locator(".chart"), line) for line in (1, 2)] == [[1.0] * 13, [3.0]]
    expect(page.locator(".legend")).to_contain_text("set aside")
    assert ("2026-01-13", "set aside") in events_of(page)
    go(page, to_run(runs[12]))
    expect(page.locator("main")).to_contain_text("set it aside: another job shared the GPU")
    go(page, to_run(runs[13]))
    expect(card(page, "Changed since")).to_contain_text(runs[11].id[:8])


def test_a_series_opens_on_what_has_regressed(visit, keep):
    runs = keep([measured(night, memory=4e10 if night < 12 else 8e10) for night in range(15)])
    page = visit(to_series(runs[0]))
    expect(page.get_by_label("Metric")).to_have_value("peak_memory_bytes")
    expect(page.locator(".stat").first).to_contain_text("change in step time")
