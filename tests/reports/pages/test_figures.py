"""Each page's figures against the JSON of the command that gives them, over a team's sixty simulated nights."""

import re
import shlex
from decimal import Decimal

import pytest

from stepwatch.model.metrics import RATE
from stepwatch.model.run import STATISTICS
from tests.reports.pages.browsing import card, cells_of, go

_NUMBER = re.compile(r"[−-]?\d[\d,]*(?:\.\d+)?(?:%| ms)?")


def figures_in(text):
    """Each number of a text, as equal to whatever rounds to it. Percentages are shares, and times are seconds."""
    found = []
    for word in _NUMBER.findall(text):
        scale = 0.01 if word.endswith("%") else 0.001 if word.endswith("ms") else 1
        digits = Decimal(word.replace("−", "-").replace(",", "").rstrip("% ms"))
        found.append(
            pytest.approx(float(digits) * scale, abs=0.52 * scale * 10 ** digits.as_tuple().exponent)
        )
    return found


def stat(page, title):
    return figures_in(
        " ".join(page.locator(".stat", has_text=title).locator("strong, small").all_inner_texts())
    )


def test_the_overview_and_each_series_have_the_verdicts_of_check(visit, site, ask):
    verdicts = {each["series"]: each for each in ask("check")["verdicts"]}
    page = visit(f"{site}#/?view=table")
    keys = page.locator("#results tbody a").evaluate_all("links => links.map((each) => each.hash.slice(9))")
    assert sorted(keys) == sorted(verdicts)
    for key, cells in zip(keys, cells_of(page.locator("#results")), strict=True):
        verdict = verdicts[key]
        assert verdict["verdict"] in cells[3]
        assert figures_in(cells[4]) == ([] if verdict["change"] is None else [verdict["change"]])
        if verdict["interval"]:
            go(page, f"#/series/{key}")
            assert stat(page, "where + is worse") == [verdict["change"], *verdict["interval"]]


def test_each_incident_has_the_figures_of_incidents(visit, site, ask):
    page, incidents = visit(site), ask("incidents", "--all")["incidents"]
    assert {each["kind"] for each in incidents} == {"regression", "failure", "silence", "machine"}
    for incident in incidents:
        go(page, f"#/incident/{incident['id']}")
        assert page.inner_text("h1").endswith(incident["state"])
        assert stat(page, "size") == ([] if incident["change"] is None else [incident["change"]])
        assert incident["began"][:10] in page.locator(".stat", has_text="time to detect").inner_text()
        story = page.locator(".story").text_content()
        assert all(event["reason"] in story for event in incident["events"])
        if (incident["kind"], incident["state"]) == ("regression", "open"):
            key = card(page, "Step time of").get_by_role("link").get_attribute("href").split("/")[-1]
            marked = page.evaluate("async (key) => (await loadSeries(key)).changes.at(-1).change", key)
            assert marked == incident["change"]
        if incident["kind"] == "machine":
            go(page, "#/machines")
            assert figures_in(page.inner_text(".host h2 .badge"))[0] == incident["change"]


def test_runs_have_the_figures_of_show_and_of_compare(visit, site, ask):
    page = visit(site)
    slower = [each for each in ask("check")["verdicts"] if each["failed"] == ["speed"]]
    assert len(slower) >= 3
    for verdict in slower:
        [run] = ask("show", verdict["run"])["runs"]
        go(page, f"#/run/{verdict['series']}/{run['id']}")
        [cells] = cells_of(card(page, "Distribution"))
        assert figures_in(" ".join(cells)) == [run["step_time"][name] for name in STATISTICS]
        assert stat(page, "tokens/s per device") == [run["metrics"][RATE]]
        assert stat(page, "device-hours") == [run["metrics"]["device_hours"]]
        go(page, page.get_by_role("link", name="Compare with").get_attribute("href"))
        [compared] = ask(*shlex.split(page.inner_text(".command code"))[1:])["verdicts"]
        assert figures_in(page.inner_text("h1")) == [compared["change"]]
        named = [cells[0].split()[0] for cells in cells_of(page.locator("#suspects"))]
        assert named == [each["key"] for each in compared["suspects"]]


@pytest.mark.parametrize(
    "choices",
    [
        "against=column:H100",
        "against=rocm:7.0.2&metric=step_time",
        "columns=jax&against=column:0.6.2",
        "rows=model&against=version:jax 0.6.2&metric=mfu",
    ],
)
def test_the_table_has_the_cells_and_the_overall_row_of_its_command(visit, site, ask, choices):
    page = visit(f"{site}#/table?{choices}")
    table = ask(*shlex.split(page.inner_text(".command code"))[1:-2])["table"]
    *rows, overall = (cells[-len(table["columns"]) :] for cells in cells_of(page.locator("#results")))
    for texts, row in zip(rows, table["rows"], strict=True):
        for text, column in zip(texts, table["columns"], strict=True):
            cell = row["cells"].get(column) or {"value": None, "ratio": None, "notes": []}
            assert text.count("[") == len(cell["notes"])
            assert figures_in(re.sub(r"\[\d+\]|±.*", "", text)) == list(filter(None, [cell["value"]]))
            ratios = figures_in(" ".join(re.findall(r"\d\.\d{3}×", text)))
            assert ratios == list(filter(None, [cell["ratio"]]))
    for text, told in zip(overall, table["overall"].values(), strict=True):
        assert figures_in(text)[:1] == ([told["ratio"]] if told["rows"] else [])
        score = f"{told['won']} won, {told['lost']} lost" if told["rows"] else "no case in common"
        assert told["ratio"] == 1 or score in text


def test_sweeps_have_the_figures_of_the_table(visit, site, ask):
    rows = ask("table", "llama3_scaling", "--rows", "nodes")["table"]["rows"]
    rates = [row["cells"]["MI300X"]["value"] for row in rows]
    sweep = card(visit(f"{site}#/sweeps"), "llama3_scaling")
    assert [figures_in(cells[3])[0] for cells in cells_of(sweep.locator(".ranking"))] == rates
    shares = [figures_in(cells[1])[0] for cells in cells_of(sweep.locator(".scaling"))]
    assert shares == [rate / rates[0] for rate in rates]


def test_the_cost_is_that_under_the_table_of_device_hours(visit, site, ask):
    night = ask("table", "--metric", "device_hours")["table"]["night"]
    page = visit(f"{site}#/cost")
    shares = [night[part] / night["device_hours"] for part in ("start_up", "steps", "failed")]
    assert figures_in(page.inner_text("h1")) == [night["device_hours"], *shares]
    hours = [float(cells[1]) for cells in cells_of(page.locator("main table"))]
    assert sum(hours) == pytest.approx(night["device_hours"], rel=0.005)
