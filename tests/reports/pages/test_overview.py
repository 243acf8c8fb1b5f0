"""The overview: its headline, its counts, its marks and its filters."""

import re

from playwright.sync_api import expect

from stepwatch.model.run import Context
from stepwatch.model.series import series_key
from tests.builders import FACTS, make_run
from tests.reports.fleet import crashed
from tests.reports.pages.browsing import go
from tests.verdicts.nights import nights, run_with

OLD, NEW = {"jax": "0.8.1"}, {"jax": "0.8.2"}


def headline_in_markdown(cli):
    first_line = cli("report", "--markdown", "-").stdout.splitlines()[0]
    return first_line.split(" ", 2)[2].replace("`", "")


def tile_of(page, name):
    return page.locator(f".tile[title^='{name}']")


def test_the_morning_after_four_of_five_cases_got_slower(visit, keep, cli):
    runs = []
    for name, level in {"a": 1.10, "b": 1.11, "c": 1.12, "d": 1.13, "e": 1.0}.items():
        runs += [
            *nights([1.0] * 20, 0.004, name=name, suspects=OLD),
            run_with(level, 20, name=name, suspects=NEW),
        ]
    keep(runs)
    page = visit()
    expect(page.locator("h1")).to_have_text(
        re.compile(r"d is 1[23]\.\d% slower.* 3 more cases .*jax 0.8.1 → 0.8.2")
    )
    assert page.inner_text("h1") == headline_in_markdown(cli)
    for name in "abcd":
        expect(tile_of(page, name)).to_contain_text(re.compile(r"\+(9|1\d)\.\d%"))
    expect(tile_of(page, "e")).to_contain_text("unchanged")


def test_one_slow_night_of_a_lone_case_is_in_the_headline_with_its_size(visit, keep, cli):
    keep([*nights([1.0] * 12, suspects=OLD), run_with(1.1, 12, suspects=NEW)])
    page = visit()
    expect(page.locator("h1")).to_have_text(re.compile(r"llama is (9|10)\.\d% slower.*jax 0.8.1 → 0.8.2"))
    assert page.inner_text("h1") == headline_in_markdown(cli)
    expect(page.locator(".tile")).to_contain_text(re.compile(r"\+(9|10)\.\d%"))


def test_a_suite_that_stopped_eight_nights_ago_is_not_green(visit, keep, cli, real_ages):
    keep(nights([1.0] * 20), days_later=8)
    page = visit()
    expect(page.locator("h1")).to_have_text("Silent: no run of nightly for 8 days, since 2026-01-20")
    assert page.inner_text("h1") == headline_in_markdown(cli)
    expect(page.locator(".tile")).to_contain_text("last run 2026-01-20")


def test_one_run_says_how_many_a_verdict_needs(visit, keep, cli):
    keep([make_run()])
    step = visit().locator(".decision")
    expect(step).to_contain_text("A verdict needs 7 good runs of a case: make 6 more")
    expect(step.locator("code")).to_have_text("stepwatch run")
    keep(nights([1.0] * 6, first=1))
    assert cli.json("check")["verdicts"][0]["verdict"] == "unchanged"
    expect(visit().locator(".decision")).to_have_count(0)


def test_only_failures_say_how_to_see_why(visit, keep, cli):
    keep([crashed(make_run(night=night)) for night in range(3)])
    page = visit()
    expect(page.locator(".decision").first).to_contain_text("No run of 1 case has ended well yet")
    _, *arguments = page.locator(".decision code").first.inner_text().split()
    assert "out of memory" in cli(*arguments, status=None).stdout


def test_the_site_markdown_and_check_give_one_count(visit, keep, cli):
    keep(
        [
            *nights([1.0] * 12 + [1.2] * 3, name="slower"),
            *nights([1.0] * 15, name="steady"),
            *nights([1.0] * 14, name="large"),
            crashed(make_run(night=14, name="large")),
            make_run(night=14, name="new"),
        ]
    )
    page, counts = visit(), ["2 regressed", "1 inconclusive", "1 unchanged"]
    expect(page.locator(".answer .badge")).to_contain_text(counts)
    assert ", ".join(counts) in cli("check", status=1).stdout
    assert f"{', '.join(counts)}; 2 open incidents." in cli("report", "--markdown", "-").stdout
    assert len(cli.json("incidents")["incidents"]) == 2
    expect(page.locator(".answer")).to_contain_text("2 open incidents")
    assert page.inner_text("main").count("ran out of memory") == 1
    assert page.locator("script[src*='/data/']").count() == 1


def test_what_was_accepted_or_muted_is_marked_and_can_be_filtered(visit, keep, cli):
    keep(
        [
            *nights([1.0] * 12 + [1.2] * 3, name="slower"),
            *nights([1.0] * 12 + [1.3] * 3, name="flaky"),
            *nights([1.0] * 15, name="steady"),
            *nights([1.0] * 14, name="large", suspects=OLD),
            crashed(make_run(night=14, name="large", suspects=NEW)),
        ]
    )
    large = tile_of(visit(), "large")
    expect(large).to_have_class("tile bad")
    expect(large.locator(".variant")).to_have_text("large · jax 0.8.2")
    expect(large).to_contain_text("figures of 2026-01-14, on jax 0.8.1")

    cli("check", "slower", "large", "--accept", "a larger vocabulary")
    cli("mute", "flaky", "--until", "14d", "--reason", "a bad driver")
    page = visit()
    expect(page.locator(".answer.bad, .tile.bad, .badge.bad")).to_have_count(0)
    page.get_by_label("Marked").select_option("accepted")
    expect(page.locator(".variant")).to_have_text(["large · jax 0.8.2", "slower"])
    expect(page.locator(".tile .remarks")).to_contain_text(["accepted", "accepted"])
    page.get_by_label("Marked").select_option("muted")
    expect(page.locator(".variant")).to_have_text(["flaky"])
    expect(page.locator(".incident")).to_contain_text("muted until 2026-01-29")
    page.locator(".tile").click()
    expect(page.locator(".reasons")).to_contain_text("a bad driver")


def test_a_link_whose_filter_matches_nothing_shows_the_filter(visit, site):
    page = visit(f"{site}#/?verdict=improved&hardware=TPU&q=gpt")
    for label, value in {"Verdict": "improved", "Hardware": "TPU", "Filter": "gpt"}.items():
        expect(page.get_by_label(label)).to_have_value(value)
    expect(page.locator("#results")).to_contain_text("No series matches “gpt” and “improved” and “TPU”")
    page.get_by_role("link", name="Show all").click()
    expect(page.locator(".tile")).to_have_count(22)


def test_the_filter_selects_as_the_command_line_does(visit, keep, cli):
    runs = keep(
        [
            make_run(name=name, labels={"batch": batch}, suspects=suspects)
            for name, suspects in {"llama2": OLD, "llama3": NEW, "tinyllama": NEW}.items()
            for batch in ("8", "16")
        ]
    )
    page = visit()
    selections = [
        "llama*",
        "llama2 tiny*",
        "llama[3-4]",
        "llama?[batch=8]",
        "*llama* batch!=8",
        "jax=*.2,batch=16",
    ]
    for selection in selections:
        page.get_by_label("Filter").fill(selection)
        shown = page.locator(".tile").evaluate_all("tiles => tiles.map((each) => each.hash.split('/').pop())")
        selected = {run["id"] for run in cli.json("runs", *selection.split())["runs"]}
        assert selected
        assert sorted(shown) == sorted(series_key(run) for run in runs if run.id in selected), selection


def test_filters_and_order_live_in_the_address(visit, site):
    page = visit(site)
    page.get_by_label("Filter").fill("70B 0.6")
    page.get_by_label("View").select_option("table")
    page.get_by_role("button", name="Tokens/s per device").click()
    hardware = ["8 × MI355X", "8 × H100", "8 × MI300X"]
    expect(visit(page.url).locator("#results td:nth-child(2)")).to_have_text(hardware)
    page.keyboard.press("Enter")
    expect(page.locator("#results td:nth-child(2)")).to_have_text(hardware[::-1])


def test_a_filter_finds_what_people_paste_or_says_that_it_is_not_offered(visit, keep, cli):
    def slowed(accelerator):
        fields = {"labels": {"batch": "8", "remat": "full"}, "facts": FACTS | {"accelerator": accelerator}}
        level = 1.2 if accelerator == "H100" else 1.0
        good = nights([1.0] * 12, 0.002, suspects={"setting.fused": "on"}, **fields)
        return good + nights([level] * 3, 0.002, first=12, suspects={"setting.fused": "off"}, **fields)

    keep([*slowed("H100"), *slowed("MI300X"), *nights([1.0] * 15, name="other")])
    [incident] = cli.json("incidents")["incidents"]
    cli("incident", incident["id"], "--owner", "Ada", "--ticket", "https://tracker.example/PERF-7")
    printed = cli.json("check", status=1)["verdicts"][0]["name"]
    page = visit()
    shown = page.locator(".incident .members a").inner_text()
    found = (printed, shown, "setting.fused: on → off", "ada", "owner=Ada", "PERF-7", incident["id"])
    for address, item in {
        "#/": ".tile",
        "#/incidents": ".timeline > li:not(.axis)",
        "#/table": "a.result",
    }.items():
        go(page, address)
        for text in found:
            page.get_by_label("Filter").fill(text)
            assert page.locator(item).count() == 1, (address, text)
        for text in ("since=3d", "latest"):
            page.get_by_label("Filter").fill(text)
            expect(page.locator("main")).to_contain_text(f"“{text}” is not offered here")


def test_a_link_with_a_filter_and_the_back_button_lead_to_the_place(visit, site):
    page = visit(f"{site}#/?q=llama3_70b")
    expect(page.locator(".tile").first).to_be_in_viewport()
    expect(page.locator("h1")).not_to_be_in_viewport()
    go(page, "#/")
    page.locator(".tile").last.hover()
    place = page.evaluate("scrollY")
    page.locator(".tile").last.click()
    expect(page.locator(".chart")).to_be_visible()
    assert page.evaluate("scrollY") == 0
    page.go_back()
    expect(page.locator(".tile").last).to_be_in_viewport()
    assert page.evaluate("scrollY") == place


def test_the_headline_counts_only_what_is_still_open(visit, keep, cli):
    def slowed(name, level):
        good = nights([1.0] * 12, 0, name=name, suspects=OLD)
        return good + nights([level] * 3, 0, first=12, name=name, suspects=NEW)

    broken = [*nights([1.0] * 14, name="large"), crashed(make_run(night=14, name="large"))]
    keep([*slowed("a", 1.3), *slowed("b", 1.2), *broken])
    cli("check", "a", "large", "--accept", "worth it")
    page = visit()
    expect(page.locator("h1")).to_have_text(re.compile(r"b is 20\.0% slower[^,]*jax 0.8.1 → 0.8.2"))
    assert page.inner_text("h1") == headline_in_markdown(cli)
    cli("check", "b", "--accept", "worth it")
    page = visit()
    expect(page.locator("h1")).to_have_text("No regression in 3 cases; the failure of 1 was accepted")
    assert page.inner_text("h1") == headline_in_markdown(cli)


def test_the_filter_finds_a_commit_as_it_is_shown_and_a_former_series_by_its_name(visit, keep):
    good, bad = (
        nights([level] * count, 0, first=first, context=Context(commit=digit * 40))
        for level, count, first, digit in ((1.0, 12, 0, "a"), (1.2, 3, 12, "b"))
    )
    larger = make_run(night=15, name="other", facts=FACTS | {"global_batch_size": 16})
    keep([*good, *bad, *nights([1.0] * 15, 0, name="other"), larger])
    page = visit()
    shown = " ".join(page.locator(".suspects li").first.inner_text().split()[:4])
    assert shown == "commit aaaaaaaaaa → bbbbbbbbbb"
    for text, title in ((shown, "llama"), ("other (global_batch_size=8)", "other (global_batch_size=8)")):
        page.get_by_label("Filter").fill(text)
        expect(page.locator(".tile")).to_have_attribute("title", f"{title} · 1 device")
