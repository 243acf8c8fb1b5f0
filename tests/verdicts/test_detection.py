"""The change detector on series whose truth is known."""

import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stepwatch.analysis.gate.detection import detect


def noisy(rows=100, sd=0.01, seed=0):
    return 2.0 * np.exp(np.random.default_rng(seed).normal(0, sd, rows))


def stepped(values, *steps):
    values = np.array(values, float)
    for row, size in steps:
        values[row:] *= 1 + size
    return values


def one(values, **options):
    return detect([values], **options)[0]


def test_one_change_raises_one_alarm_and_is_placed():
    found = one(stepped(noisy(), (50, 0.06)))
    [change] = found.changes
    assert (change.index, change.first_flagged, found.alarms) == (50, 51, (51,))
    assert change.change == pytest.approx(0.06, abs=0.006)
    assert found.noise == pytest.approx(0.01, rel=0.25)


def test_one_per_cent_is_caught_within_nights():
    found = detect([stepped(noisy(60, 0.003, seed), (40, 0.01)) for seed in range(100)])
    assert sum(any(40 <= row < 45 for row in each.alarms) for each in found) >= 80


def test_an_improvement_is_a_change_and_no_alarm():
    found = one(stepped(noisy(), (50, -0.08)))
    assert ([(c.index, c.first_flagged) for c in found.changes], found.alarms) == ([(50, 51)], ())


def test_a_reverted_regression_is_two_changes_and_one_alarm():
    found = one(stepped(noisy(), (50, 0.08), (54, 1 / 1.08 - 1)))
    assert ([c.index for c in found.changes], found.alarms) == ([50, 54], (51,))


def test_a_gain_that_runs_bore_out_counts_at_once():
    assert one(stepped(noisy(), (50, -0.08), (54, 1 / 0.92 - 1))).alarms == (55,)


def test_the_end_of_a_slight_dip_is_no_regression():
    assert one(stepped(noisy(sd=0.003), (50, -0.015), (55, 1 / 0.985 - 1))).alarms == ()


@pytest.mark.parametrize("rows", [3, 5, 10, 20, 60])
def test_a_row_far_out_alarms_at_once(rows):
    found = detect([stepped(noisy(rows + 1, seed=seed), (rows, 0.2)) for seed in range(100)])
    caught = [each.alarms[-1:] == (rows,) and each.changes[-1].index == rows for each in found]
    assert sum(caught) >= (90 if rows > 20 else 85)


@pytest.mark.parametrize("nights", [3, 10])
def test_a_regression_that_was_fixed_does_not_dull_the_next_alarm(nights):
    steps = (30, 0.2), (30 + nights, 1 / 1.2 - 1), (60, 0.2)
    found = detect([stepped(noisy(70, 0.005, seed), *steps) for seed in range(50)])
    assert sum(each.alarms == (30, 60) for each in found) >= 48


def test_a_far_row_raises_no_alarm_where_slow_nights_are_known():
    values = noisy(61)
    values[[12, 30, 44]] *= 1.12
    found = one(stepped(values, (60, 0.2)))
    assert (found.alarms, found.changes) == ((), ())


def noise_of(kind, rng, rows=200):
    z = rng.normal(size=rows)
    if kind == "correlated":
        for t in range(1, rows):
            z[t] = 0.6 * z[t - 1] + 0.8 * z[t]
    shaped = {
        "heavy tails": rng.standard_t(3, rows),
        "skewed": rng.exponential(size=rows),
        "slow nights": z + (rng.random(rows) < 0.02) * rng.exponential(8, rows),
        "two hosts": z + 5 * (rng.random(rows) < 0.4),
        "rounded": np.round(0.4 * z) * 0.8,
        "weekly": z + 1.5 * (np.arange(rows) % 7 > 4),
    }
    return 1 + 0.01 * shaped.get(kind, z)


@pytest.mark.parametrize(
    "kind", ["normal", "correlated", "heavy tails", "skewed", "slow nights", "two hosts", "rounded", "weekly"]
)
def test_quiet_series_seldom_alarm(kind):
    rng = np.random.default_rng(1)
    found = detect([noise_of(kind, rng) for _ in range(60)])
    in_1000_nights = 1000 * sum(len(each.alarms) for each in found) / (60 * 200)
    assert in_1000_nights <= (3.5 if kind == "correlated" else 2)


@pytest.mark.parametrize("sd", [0.0, 0.003, 0.01])
def test_slow_drift_adds_up_to_an_alarm(sd):
    assert one(noisy(400, sd) * np.linspace(1, 1.04, 400)).alarms


def test_constant_and_short_series():
    flat, step, flip, single, empty = detect(
        [[3.0] * 50, [3.0] * 30 + [3.06] * 3, [0.15] * 30 + [0.151], [1], []]
    )
    assert (flat.changes, flat.alarms, flip.alarms, single.alarms, empty.changes) == ((), (), (), (), ())
    assert (step.alarms, step.changes[0].index) == ((31,), 30)


def test_changes_below_the_smallest_of_interest_are_left_out():
    values = stepped(noisy(sd=0.002), (50, 0.02))
    assert one(values).alarms
    assert (one(values, min_change=0.05).alarms, one(values, min_change=0.05).changes) == ((), ())


def test_rows_without_a_value_keep_their_numbers():
    values = stepped(noisy(), (50, 0.08))
    values[[0, 10, 20]] = np.nan, 0, -1
    assert [change.index for change in one(values).changes] == [50]


def test_a_long_series_is_judged_across_its_blocks():
    rows = [1000, 1792, 2047, 3000, 4097, 6000]
    found = one(stepped(noisy(7000, 0.005), *((row, 0.04) for row in rows)))
    assert [change.index for change in found.changes if abs(change.change) > 0.02] == rows
    assert all(sum(row <= alarm < row + 30 for alarm in found.alarms) == 1 for row in rows)


_ROUGH = st.lists(
    st.one_of(st.sampled_from([1.0, 1.001, 1.05, 1.3]), st.floats(1e-300, 1e300)), min_size=1, max_size=30
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(_ROUGH, _ROUGH)
def test_alarms_depend_on_no_later_row_and_no_other_series(first, later):
    cut, whole = one(first), detect([later, first + later])[1]
    assert cut.alarms == tuple(row for row in whole.alarms if row < len(first))
    starts = [change.index for change in whole.changes]
    assert starts == sorted(set(starts) - {0})


@settings(max_examples=15)
@given(st.integers(0, 1000), st.floats(1e-9, 1e9))
def test_the_unit_does_not_matter(seed, unit):
    values = stepped(noisy(60, seed=seed), (30, 0.03)).round(2)
    plain, scaled = detect([values, values * unit])
    assert (plain.alarms, [c.index for c in plain.changes]) == (
        scaled.alarms,
        [c.index for c in scaled.changes],
    )


def write(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    return tmp_path / "t.csv"


def test_the_command_takes_interleaved_series_and_rates(cli, tmp_path):
    rates = zip(1 / stepped(noisy(40), (25, 0.08)), 1 / noisy(40), strict=True)
    path = write(
        tmp_path, "Series;Value\n" + "".join(f"a;{a:.5f}\nb;{b:.5f}\n" for a, b in rates).replace(".", ",")
    )
    a, b = cli.json("detect", path, "--higher-is-better")["series"]
    assert (a["name"], a["alarms"], a["changes"][0]["index"], b["changes"]) == ("a", [26], 25, [])
    assert "1 change in 1 of 2 series" in cli("detect", path).stdout


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("series,value\n", "no row has a value"),
        ("a,b\n1,2\n", "no header row"),
        ("series,value\na,1\na,fast\n", "t.csv:3"),
        ("series,value\na,1\n,2\n", "Name the series"),
    ],
)
def test_bad_tables_are_refused(cli, tmp_path, text, message):
    assert message in cli("detect", write(tmp_path, text), status=2).stderr


def test_rows_that_are_left_out_are_named(cli, tmp_path):
    assert "t.csv:3" in cli("detect", write(tmp_path, "series,value\na,1\na,NaN\na,0\n")).stderr


@pytest.mark.parametrize(
    ("name", "f1", "false_alarms", "in_3", "in_2"),
    [("latency", 0.8, 2.8, 0.9, 0.75), ("planted", 0.9, 2.8, 0.86, 0.9)],
)
def test_real_series(cli, shared, tmp_path, name, f1, false_alarms, in_3, in_2):
    folder = shared / "detection" / "real" / name
    (tmp_path / "result.json").write_text(cli("detect", folder / "series.csv", "--json").stdout)
    scorer = [sys.executable, shared / "detection" / "score.py", folder / "truth.json", "result.json"]
    scores = json.loads(subprocess.run(scorer, capture_output=True, check=True).stdout.splitlines()[-1])
    assert scores["f1"] >= f1
    assert scores["false_alarms_per_1000"] < false_alarms
    assert scores["caught_3sigma_in_3"] >= in_3
    assert scores["caught_6sigma_in_2"] >= in_2


def test_a_mistyped_name_is_pointed_out(cli, tmp_path):
    warnings = cli("detect", write(tmp_path, "series,value\nLlama,1\n" + "llama,1\n" * 9)).stderr
    assert "'Llama' and 'llama' are judged as two series" in warnings
    assert "'Llama' has too few rows" in warnings


@pytest.mark.parametrize(("days", "warned"), [("123", False), ("321", True), ("xyz", False)])
def test_a_table_that_is_newest_first_is_named(cli, tmp_path, days, warned):
    text = "date,series,value\n" + "".join(f"2026-01-0{day},{name},1\n" for name in "ab" for day in days)
    assert ("t.csv:3: the dates go backwards" in cli("detect", write(tmp_path, text)).stderr) == warned
