from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.analysis.run.outliers import share_dispatch_time
from stepwatch.analysis.run.summary import summarize
from stepwatch.errors import UserError
from stepwatch.model.steps import Steps
from stepwatch.readers.accelerators import find_accelerator, require_accelerator
from tests.reading.logs import maxtext, write

ASYNC = [44.923, 0.319, 5.658, 5.402, 5.669, 5.668, 5.668, 5.669, 5.668, 5.667]
SECONDS = st.lists(st.floats(0.001, 100), min_size=1, max_size=40)


def summary_of(seconds, warmup=None, **columns):
    return summarize(Steps.of(range(len(seconds)), seconds, **columns), {}, warmup).summary


def figures(time):
    return [time.min, time.q25, time.median, time.mean, time.q75, time.max]


def test_a_falsely_fast_step_is_warm_up_and_a_stray_one_is_an_outlier():
    summary = summary_of(ASYNC)
    assert (summary.warmup, [outlier.step for outlier in summary.outliers]) == ((0, 1), [3])
    assert figures(summary.step_time) == pytest.approx([5.402, 5.665, 5.668, 5.634, 5.668, 5.669], abs=5e-4)


@pytest.mark.parametrize(
    ("seconds", "warmup"),
    [
        ([1.0] * 20, 1),
        ([9, 3, 2, 1.5, 1.2, 1.1, *[1.0] * 30], 6),
        ([0.1, 1.0, 0.002, *[1.0] * 9], 3),
        ([9, *[0.001] * 7, *[1.0] * 30], 8),
        ([9, 1.0, 5.0, *[1.0] * 9], 1),
        ([9, *[1.0] * 20, *[1.3] * 25], 1),
        ([9, 4, *[1.3] * 20, *[1.0] * 25], 2),
        ([9, 0.3, 5], 3),
        ([1.25, 1.0, 1.0, 1.0, 1.2], 1),
    ],
)
def test_warm_up(seconds, warmup):
    assert summary_of(seconds).warmup == tuple(range(warmup))


@pytest.mark.parametrize("unsettled", [[3, 2, 1.6, 1.3], [1.5, 1.6, 1.5, 1.6, 1.5]])
def test_a_profile_right_after_warm_up_keeps_no_unsettled_step(unsettled):
    seconds = [9, *unsettled, *[2.5] * 5, *[1.0] * 9]
    profile = dict.fromkeys(range(len(unsettled) + 1, len(unsettled) + 6), "profile")
    summary = summarize(replace(Steps.of(range(len(seconds)), seconds), events=profile), {}).summary
    assert (summary.step_time.max, summary.profiled) == (1, tuple(profile))


def test_a_stall_stays_in_and_its_near_zero_neighbour_is_never_the_minimum():
    summary = summary_of([9, *[1.0] * 9, 21.0, 0.01, *[1.0] * 9])
    assert [(outlier.step, outlier.seconds) for outlier in summary.outliers] == [(10, pytest.approx(20.01))]
    assert (summary.step_time.min, summary.step_time.mean) == (1.0, pytest.approx(39.01 / 20))


def test_rounding_makes_no_outliers():
    assert not summary_of([9, *[0.010] * 20, 0.011, 0.009, 0.010]).outliers


@given(SECONDS)
def test_sharing_keeps_the_total(seconds):
    assert share_dispatch_time(np.array(seconds)).sum() == pytest.approx(sum(seconds))


@given(SECONDS)
def test_without_warm_up_the_figures_are_numpys(seconds):
    low, q25, q75, high = np.percentile(seconds, [0, 25, 75, 100])
    assert figures(summary_of(seconds, 0).step_time) == [
        low,
        q25,
        np.median(seconds),
        np.mean(seconds),
        q75,
        high,
    ]


@given(SECONDS, st.floats(0.5, 1000))
def test_the_first_step_is_always_left_out_whatever_the_scale(seconds, scale):
    assert summary_of([each * scale for each in seconds]).warmup[0] == 0


def test_a_line_that_averages_steps_weighs_as_many():
    steps = replace(Steps.of([1, 2, 11], [1.0, 1.0, 2.0], tokens=[60] * 3), weight=np.array([1, 1, 9]))
    summary = summarize(steps, {}, 0).summary
    assert (summary.step_time.count, summary.step_time.median) == (3, 2.0)
    assert summary.step_time.mean == pytest.approx(20 / 11)
    assert summary.metrics["tokens_per_second"] == pytest.approx(660 / 20)


def test_a_rate_is_total_work_over_total_time_and_the_unknown_is_null():
    metrics = summary_of([1, 3], 0, device_tokens=[100, 100]).metrics
    assert (metrics["tokens_per_second_per_device"], metrics["tokens_per_second"], metrics["mfu"]) == (
        50,
        None,
        None,
    )


def test_goodput_and_time_to_first_step():
    metrics = summary_of([11, *[1.0] * 9]).metrics
    assert (metrics["goodput"], metrics["time_to_first_step"]) == (0.5, 11)


@pytest.mark.parametrize(
    ("accelerator", "devices", "tokens_a_second", "facts", "mfu"),
    [
        ("TPU v4", 6144, 238_300, {"parameters": 540e9}, 0.457),
        ("v4-8", 6144, 238_300, {"flops_per_token": 6 * 540e9 + 12 * 118 * 48 * 256 * 2048}, 0.462),
        ("NVIDIA A100-SXM4-80GB", 2240, 65_430, {"parameters": 530e9}, 0.297),
        ("TPU v6 lite", 1, 7207, {"flops_per_token": 57.913e9}, 0.4546),
        ("v6e", 1, 960, {"flops_per_token": 481.435e9}, 0.5033),
        ("MI250", 2, 1, {"flops_per_token": 181.05e12}, 0.5),
        ("MI300X", 1, 1, {"flops_per_token": 1307.4e12, "precision": "nanoo_fp8"}, 0.5),
    ],
)
def test_published_mfu(accelerator, devices, tokens_a_second, facts, mfu):
    steps = Steps.of(range(9), [1.0] * 9, tokens=[tokens_a_second] * 9)
    analysis = summarize(steps, facts | {"devices": devices}, None, find_accelerator(accelerator))
    assert analysis.summary.metrics["mfu"] == pytest.approx(mfu, abs=8e-4)  # one paper cuts 29.77% to 29.7%
    assert find_accelerator(accelerator).name in analysis.facts["mfu_basis"]


def test_maxtexts_own_line_gives_its_published_mfu(cli):
    line = (
        "completed step: {}, seconds: 5.667, TFLOP/s/device: 134.924, Tokens/s/device: 8672.758, loss: 10.374"
    )
    log = write("a.log", [line.format(n) for n in range(12)])
    (run,) = cli.json("analyze", log, "--accelerator", "v5p")["runs"]
    assert run["metrics"]["mfu"] == pytest.approx(0.2940, abs=5e-5)
    assert run["facts"]["flops_per_token"] == pytest.approx(764.67e12 / (24 * 2048), rel=1e-4)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("AMD Instinct MI250X", "MI250X"),
        ("NVIDIA H100 PCIe", "H100 PCIe"),
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA GB200", "GB200"),
        ("TPU v5 lite", "TPU v5e"),
        ("TPU v5", "TPU v5p"),
        ("linux-jax-mi355-8", "MI355X"),
        ("gfx942", None),
        ("AMD Instinct MI300A", "MI300A"),
        ("AMD Instinct MI308X OAM", "MI308X"),
        ("NVIDIA GH200 480GB", "GH200"),
        ("NVIDIA GH200 144G HBM3e", "GH200"),
        ("NVIDIA B300 SXM6 AC", "B300"),
        ("NVIDIA GB300", "GB300"),
        ("AMD Instinct MI100", None),
    ],
)
def test_accelerator_names(text, name):
    assert getattr(find_accelerator(text), "name", None) == name


def test_users_extend_the_table_and_an_impossible_mfu_warns(cli, monkeypatch):
    with pytest.raises(UserError, match="Did you mean 'MI300X'"):
        require_accelerator("mi300")
    monkeypatch.setenv("STEPWATCH_ACCELERATORS", write("own.yaml", ["Z1: {peak_tflops: {bf16: 100}}"]))
    (run,) = cli.json("analyze", write("a.log", maxtext()), "--accelerator", "z1")["runs"]
    assert (round(run["metrics"]["mfu"]), run["warnings"][0]["code"]) == (2, "mfu-over-100")
    monkeypatch.setenv("STEPWATCH_ACCELERATORS", write("bad.yaml", ["Z1: 100"]))
    assert "bad.yaml" in cli("analyze", "a.log", status=2).stderr
