"""The history of github-action-benchmark, written as its `write.ts` writes it."""

import json
from pathlib import Path

import pytest

from tests.builders import FIRST_NIGHT


def entry(night, tool, **benches):
    return {
        "commit": {"id": f"{night:040x}", "message": "a change", "timestamp": "2020-01-01T00:00:00Z"},
        "date": int(FIRST_NIGHT.timestamp() + night * 86400) * 1000,
        "tool": tool,
        "benches": [{"name": name, "value": value, "unit": unit} for name, (value, unit) in benches.items()],
    }


def data_js(entries, prefix="window.BENCHMARK_DATA = ", end="", encoding="utf-8"):
    data = {"lastUpdate": 1, "repoUrl": "https://github.example/ml/training", "entries": entries}
    Path("data.js").write_text(prefix + json.dumps(data, indent=2) + end, encoding)
    return "data.js"


def test_commits_units_and_directions_reach_the_verdicts(cli):
    rise = [1 + night % 3 / 1000 + 0.2 * (night >= 12) for night in range(15)]
    smaller = [
        entry(n, "customSmallerIsBetter", step=(1500 * x, "ms"), memory=(80 * x, "GiB"), flaky=(0, "count"))
        for n, x in enumerate(rise)
    ]
    bigger = [
        entry(n, "customBiggerIsBetter", rate=(9e3 * x, "tokens/s"), score=(7 / x, "points"))
        for n, x in enumerate(rise)
    ]
    runs = cli.json("import", data_js({"Times": smaller, "Rates": bigger}))["runs"]
    first = next(run for run in runs if run["name"] == "step")
    assert (first["suite"], first["step_time"]["median"]) == ("Times", 1.5)
    verdicts = {each["name"]: each for each in cli.json("check", status=1)["verdicts"]}
    regressed = {name for name, each in verdicts.items() if each["verdict"] == "regressed"}
    assert (regressed, verdicts["rate"]["verdict"]) == ({"step", "memory", "score"}, "improved")
    [suspect] = verdicts["step"]["suspects"]
    assert (suspect["key"], suspect["after"]) == ("commit", f"{12:040x}")
    grown = {"Times": [*smaller[3:], entry(15, "customSmallerIsBetter", step=(1.8, "s"))]}
    assert len(cli.json("import", data_js(grown))["added"]) == 1


@pytest.mark.parametrize(
    "saved", [{"prefix": ""}, {"end": ";\r\n", "encoding": "utf-8-sig"}, {"encoding": "utf-16"}]
)
def test_it_is_read_however_it_was_saved(cli, saved):
    entries = {"Benchmark": [entry(0, "go", fib=("41653", "ns/op\t 12 B/op"))]}
    [run] = cli.json("import", data_js(entries))["runs"]
    assert run["step_time"]["median"] == pytest.approx(41653e-9)
    assert cli.json("import", data_js(entries, **saved))["added"] == []


def test_what_cannot_be_read_is_named_and_the_rest_is_stored(cli):
    entries = [entry(0, "cargo", good=(1, "s"), bad=(None, "s"), skipped=(0, "s")), {"date": 1}]
    told = cli("import", data_js({"Benchmark": entries}), status=2).stderr
    assert all(text in told for text in ("data.js:Benchmark:1", "Benchmark:2", "took no time", "Added 1 run"))
    Path("data.js").write_text(Path("data.js").read_text()[:200])
    assert "cut short" in cli("import", "data.js", status=2).stderr
