"""`stepwatch table`."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from stepwatch.model.metrics import DeclaredMetric
from stepwatch.model.run import Context, Control
from tests.builders import FACTS
from tests.reports.fleet import NASTY, crashed, nasty
from tests.verdicts.nights import nights, run_with, store


def on(accelerator, levels, facts=(), **fields):
    return nights(levels, 0, facts=FACTS | {"accelerator": accelerator} | dict(facts), **fields)


@pytest.fixture
def cells(cli):
    def cells(*args, field="value"):
        rows = cli.json("table", *args)["table"]["rows"]
        found = {
            (*row["keys"].values(), column): cell for row in rows for column, cell in row["cells"].items()
        }
        return {
            place: round(c[field], 4) if isinstance(c[field], float) else c[field]
            for place, c in found.items()
        }

    return cells


def test_a_cell_is_the_newest_level_as_of_any_date(cells):
    store(on("MI300X", [1.0] * 12 + [1.28] * 3) + on("H100", [0.5] * 15))
    assert cells() == {("llama", "H100"): 2048, ("llama", "MI300X"): 800}
    assert cells("until=2026-01-12", "--metric", "step_time") == {
        ("llama", "H100"): 0.5,
        ("llama", "MI300X"): 1,
    }
    assert cells("--against", "until=2026-01-12", field="ratio") == {
        ("llama", "H100"): 1,
        ("llama", "MI300X"): 0.7812,
    }
    assert cells("--against", "accelerator=H100", field="ratio")["llama", "MI300X"] == 0.3906
    assert "28.0% slower since 2026-01-13: incident" in cells(field="notes")["llama", "MI300X"][0]


def test_a_version_that_never_split_the_series_makes_columns_and_ratios(cells):
    old, new = {"suspects": {"jax": "0.9"}}, {"suspects": {"jax": "0.10"}, "first": 10}
    store([*on("H100", [1.0] * 10, **old), *on("H100", [0.8] * 10, **new), crashed(run_with(1, 20))])
    by_version = cells("--columns", "jax", "--metric", "step_time")
    assert by_version == {("llama", "0.9"): 1, ("llama", "0.10"): 0.8}
    assert cells("--against", "jax=0.9", field="ratio") == {("llama", "H100"): 1.25}
    assert cells("--columns", "version", "--against", "jax=0.9", field="ratio")["llama", "jax 0.10"] == 1.25


def test_unlike_runs_are_never_averaged_or_held_against_each_other(cells):
    store(on("H100", [1.0] * 3) + on("H100", [0.5] * 3, {"precision": "fp8"}))
    store(on("MI300X", [4.0] * 3) + on("MI300X", [2.0] * 3, {"global_batch_size": 16}, first=3))
    expected = {("llama", "bf16", "H100"): 1, ("llama", "fp8", "H100"): 0.5, ("llama", "bf16", "MI300X"): 2}
    assert cells("--metric", "step_time") == expected
    assert cells("--metric", "step_time", "--rows", "global_batch_size")["8", "bf16", "MI300X"] == 4
    against, place = ("--against", "accelerator=H100"), ("llama", "bf16", "MI300X")
    assert cells("--metric", "step_time", *against, field="ratio")[place] is None
    assert cells(*against, field="notes")[place] == ["its ratio is to runs with global_batch_size=8"]


def test_only_the_runs_that_the_gate_goes_by_count(cli, cells):
    main = {"context": Context(branch="main")}
    runs = store(on("H100", [1.0] * 8 + [1.01], **main))
    store(on("H100", [3.0], first=9, trial="manual", **main))
    store(on("H100", [2.0], first=10, context=Context(branch="idea", base_branch="main")))
    cli("invalidate", runs[-1].id, "--reason", "shared GPU")
    assert cells() == {("llama", "H100"): 1024}
    assert cells("branch=idea", "base_branch=main") == {("llama", "H100"): 512}


def test_failures_strays_and_old_runs_are_said(cli):
    store([*on("H100", [1.0] * 30), crashed(on("H100", [1.0], first=30)[0])])
    store([*on("MI300X", [1.0] * 3), crashed(on("MI355X", [1.0], first=30)[0])])
    store(on("B200", [0.99, 1.0, 1.01, 1.0] * 7 + [1.0, 1.0, 0.96]))
    shown = cli("table").stdout
    assert shown.splitlines()[3].endswith(" oom")
    for note in (
        "of 2026-01-31, ended in oom",
        "last measured on 2026-01-03",
        "lies apart, at 1,067 tokens/s",
    ):
        assert note in shown


def test_a_host_that_turned_slow_does_not_pass_for_the_gpu(cli, cells):
    rng = np.random.default_rng(0)
    hosts = {
        (night, case): "c" if night > 25 and case == 0 and night % 3 else "abc"[(night + case) % 3]
        for night in range(33)
        for case in range(4)
    }
    store(
        run_with(
            rng.normal(1, 0.003) * (1.08 if host == "c" and night >= 20 else 1),
            night,
            name=f"m{case}",
            suspects={"hosts": host},
        )
        for (night, case), host in hosts.items()
    )
    assert [each["host"] for each in cli.json("incidents")["incidents"]] == ["c"]
    assert np.allclose([*cells("--metric", "step_time").values()], 1, atol=0.005)


def test_the_users_own_metrics_may_be_zero_or_negative(cli, cells):
    control = Control(metrics=(DeclaredMetric("reward", "higher"), DeclaredMetric("wait", "lower", "ms")))
    for accelerator, reward in (("H100", -2.5), ("MI300X", 4.0)):
        metrics = {
            "reward": reward,
            "wait": 0.0,
            "tokens_per_second_per_device": None,
            "samples_per_second": 41.5,
        }
        store(on(accelerator, [1.0] * 8, control=control, metrics=metrics))
    assert set(cells().values()) == {41.5}
    assert cells("--metric", "reward") == {("llama", "H100"): -2.5, ("llama", "MI300X"): 4}
    assert set(cells("--metric", "reward", "--against", "accelerator=H100", field="ratio").values()) == {
        None,
        1,
    }
    assert "wait in ms by accelerator" in cli("table", "--metric", "wait").stdout
    assert set(cells("--metric", "wait").values()) == {0}


def test_the_share_of_a_reference_is_a_metric_too(cells):
    store(on("H100", [1.0]) + on("MI300X", [1.0]))
    benchmark = (
        "{name: llama, command: x, reference: {H100: {step_time: 0.9, tokens_per_second_per_device: 1000}}}"
    )
    Path("suite.yaml").write_text(f"name: nightly\nbenchmarks: [{benchmark}]")
    assert cells("--metric", "reference") == {("llama", "H100"): 0.9, ("llama", "MI300X"): None}


def test_intervals_cover_the_truth_although_repeats_share_their_night(cells):
    rng = np.random.default_rng(0)
    store(
        run_with(level * rng.normal(1, 0.001), night + repeat / 100, name=f"m{series}", suite=f"s{series}")
        for series in range(40)
        for night, level in enumerate(rng.normal(1, 0.01, 12))
        for repeat in range(2)
    )
    intervals = np.array([*cells("--metric", "step_time", field="interval").values()])
    assert np.mean((intervals[:, 0] < 1) & (intervals[:, 1] > 1)) >= 0.9
    assert np.median(np.diff(intervals)) / 2 < 1.7 * 1.96 * 0.01 / np.sqrt(7)


def test_csv_has_plain_numbers_and_no_formula(cli):
    store(on("H100", [0.1] * 8, name="=1+1") + on("MI300X", [0.2] * 8, name="=1+1"))
    text = cli("table", "--format", "csv", "--against", "accelerator=H100").stdout
    [row] = csv.DictReader(io.StringIO(text))
    assert (row.pop("name"), row["H100"], row["MI300X ratio"]) == ("'=1+1", "10240.0", "0.5")
    assert float(row["H100 low"]) < 10240 < float(row["H100 high"])
    assert all(np.isfinite(float(cell)) for cell in row.values() if cell)


def test_users_text_stays_text_in_markdown(cli):
    nasty()
    html = MarkdownIt("gfm-like", {"linkify": False}).render(cli("table", "--format", "markdown").stdout)
    assert (html.count("<tr>"), html.count("<td"), html.count("<img"), html.count("<a ")) == (3, 6, 0, 0)
    assert NASTY not in cli("table").stdout  # it begins with a command to GitHub's runner


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--columns", "precison"], "Did you mean 'precision'"),
        (["--metric", "step_tim"], "Did you mean 'step_time'"),
        (["--metric", "mfu"], "They have step_time"),
        (["--metric", "reference"], "No reference matches"),
        (["--against", "accelerator=H200"], "matches 'accelerator=H200'"),
        (["--against", ""], "--against is empty"),
        (["--rows", "gpu"], "name a key twice"),
        (["--columns", "jax,rocm"], "takes one key"),
        (["lama"], "Did you mean 'llama'"),
    ],
    ids=str,
)
def test_mistakes_are_named(cli, args, message):
    store(on("H100", [1.0]))
    assert message in cli("table", *args, status=2).stderr


def test_a_move_to_a_slower_host_is_no_ratio_beyond_doubt(cli):
    rng = np.random.default_rng(0)
    hosts = {(night, case): "ab"[(night + case) % 2] for night in range(36) for case in range(4)}
    hosts |= {(night, 0): "a" if night < 10 else "b" for night in (*range(10), *range(26, 36))}
    store(
        run_with(
            rng.normal(1.015 if host == "b" else 1, 0.001), night, name=f"m{case}", suspects={"hosts": host}
        )
        for (night, case), host in hosts.items()
    )
    shown = cli("table", "m0", "--against", "until=2026-01-10").stdout
    ratio, radius = map(float, re.search(r"([\d.]+)× ±([\d.]+)", shown).groups())
    assert ratio < 0.99 < 1 < ratio + radius


def test_commits_are_abbreviated_and_stand_in_the_order_that_they_ran(cli):
    store(run_with(1, night, suspects={"commit": digit * 40}) for night, digit in enumerate("b1a"))
    assert re.search("b{12} +1{12} +a{12}\n", cli("table", "--columns", "commit").stdout)


def release(name, before, after, noise=0.003):
    """Ten nights on JAX 1, and eight on JAX 2 unless it has no level there."""
    old = nights([before] * 10, noise, name=name, suspects={"jax": "1"})
    return old + (nights([after] * 8, noise, first=10, name=name, suspects={"jax": "2"}) if after else [])


@pytest.mark.parametrize("columns", ["jax", "accelerator"])
def test_the_overall_row_is_the_geometric_mean_of_what_both_sides_measured(cli, columns):
    store([*release("a", 1, 0.8), *release("b", 2, 2.2), *release("c", 3, 3), *release("gone", 1, None)])
    asked = ("table", "--columns", columns, "--against", "jax=1")
    overall = cli.json(*asked)["table"]["overall"]["2" if columns == "jax" else ""]
    truth = (1 / 0.8 / 1.1) ** (1 / 3)
    assert overall["ratio"] == pytest.approx(truth, rel=0.005)
    assert 1 < overall["ratio_interval"][0] < truth < overall["ratio_interval"][1]
    assert [overall[key] for key in ("rows", "won", "lost", "missing")] == [3, 1, 1, 1]
    text = cli(*asked, "--metric", "step_time").stdout
    assert re.search(r"\noverall .*0\.9[56]\d× ±", text)
    assert "against jax=1: 1 won, 1 lost, 1 within noise, 1 missing" in text


def test_compare_takes_the_levels_of_the_table(cli, cells):
    earlier = nights([1.3] * 12, 0.003, first=12, suspects={"jax": "1"})
    store([*earlier, *nights([1.0] * 10, 0.003, first=24, suspects={"jax": "1"})])
    store(nights([1.04] * 9, 0.003, first=34, suspects={"jax": "2"}))
    [verdict] = cli.json("compare", "jax=1", "jax=2", status=1)["verdicts"]
    levels = cells("--columns", "jax", "--metric", "step_time")
    sides = [verdict[side]["value"] for side in ("before", "after")]
    assert sides == pytest.approx([levels["llama", "1"], levels["llama", "2"]], abs=1e-4)


def test_a_replaced_label_keeps_its_column_and_its_incident(cli):
    store(
        nights([1.0] * 10 + [1.2] * 4, 0, labels={"jax": "1"})
        + nights([1.2] * 4, 0, first=14, labels={"jax": "2"})
    )
    [row] = cli.json("table", "--columns", "jax")["table"]["rows"]
    assert ["20.0% slower" in cell["notes"][0] for cell in row["cells"].values()] == [True, True]


def test_a_release_whose_regression_was_fixed_since_tells_it_as_past(cells):
    for version, levels, first in (("1", [1.0] * 12, 0), ("2", [1.28] * 3, 12), ("3", [1.0] * 3, 15)):
        store(nights(levels, 0, first=first, suspects={"jax": version}))
    [note] = cells("--columns", "jax", field="notes")["llama", "2"]
    assert note.startswith("it was 28.0% slower from 2026-01-13 to 2026-01-17: incident")


@pytest.mark.parametrize(("moved", "told"), [({"hosts": "new"}, True), ({}, False)])
def test_a_ratio_tells_an_accepted_slowdown_that_was_not_the_release(cells, cli, moved, told):
    store(nights([1.0] * 12, 0, suspects={"jax": "1", "hosts": "old"}))
    store(nights([1.0 if moved else 1.2] * 4, 0, first=12, suspects={"jax": "2", "hosts": "old"}))
    store(nights([1.2] * 4, 0, first=16, suspects={"jax": "2", "hosts": "old"} | moved))
    cli("check", "--accept", "meant")
    notes = cells("--columns", "jax", "--against", "jax=1", field="notes")["llama", "2"]
    expected = ["its ratio includes the accepted incident ID, when hosts changed"] if told else []
    assert [re.sub(r"\b[0-9a-f]{7}\b", "ID", note) for note in notes] == expected
