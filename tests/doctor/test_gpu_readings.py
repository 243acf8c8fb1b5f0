"""What the GPUs report while a run steps: power, slowdowns, and clocks that are lower than others."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

from stepwatch.analysis.run.power import with_power
from stepwatch.analysis.verdicts.suspects import find_suspects, slower_gpus
from stepwatch.launchers import gpus
from stepwatch.readers.accelerators import find_accelerator
from tests.builders import make_run
from tests.doctor.cards import rocm_smi
from tests.launching.helpers import write_suite

BUSY = {"busy": 100, "watts": 512, "mhz": 1560, "power_cap_watts": 700}


def sampled(*nodes, readings=9):
    """A run whose nodes' GPUs each read the same all along."""
    return with_power(make_run(), [dict.fromkeys(range(readings), node) for node in nodes])


def jittered(random, mhz, readings, count=1):
    clocks = random.normal(mhz, 0.05 * mhz, (readings, count))
    samples = {time / readings: [BUSY | {"mhz": each} for each in row] for time, row in enumerate(clocks)}
    return with_power(make_run(), [samples])


def warnings_of(run):
    return {note.code: note.message for note in run.warnings}


def test_a_real_h100_at_its_power_cap_is_healthy(shared):
    lines = (shared / "corpus/gpu/healthy-readings.jsonl").read_text().splitlines()
    samples = {
        float(key.removeprefix(gpus.SAMPLE)): cards
        for line in lines
        for key, cards in json.loads(line).items()
    }
    run = with_power(make_run(0.5), [samples])
    assert (run.warnings, run.facts["gpu"]["mhz"], run.facts["gpu"]["throttled"]) == ((), 1560, 0)


@pytest.mark.parametrize(
    ("reason", "slowdown"),
    [
        ("sw_power_cap", None),
        ("hw_slowdown", True),
        ("hw_thermal_slowdown", True),
        ("hw_power_brake_slowdown", True),
        ("sw_thermal_slowdown", True),
    ],
)
def test_nvidias_reasons(shared, reason, slowdown):
    text = (shared / "corpus/public/smi/nvidia-smi-a100.xml").read_text()
    [gpu] = gpus.parse(text.replace(f"reason_{reason}>Not Active", f"reason_{reason}>Active"))
    assert (gpu.get("slowdown"), gpu["power_cap_watts"], gpu["watts"]) == (slowdown, 500, 67.03)


@pytest.mark.parametrize(
    "limit", [{"socket_power": {"value": 1400}}, {"ppt0": {"socket_power_limit": {"value": 1400}}}]
)
@pytest.mark.parametrize(("violation", "found"), [("ppt", {}), ("socket_thermal", {"slowdown": True})])
def test_amd_smi_gives_names_and_readings_apart(tool, limit, violation, found):
    static = json.dumps([{"asic": {"market_name": "AMD Instinct MI355X"}, "limit": limit}])
    reading = {
        "usage": {"gfx_activity": {"value": 99}},
        "power": {"socket_power": {"value": 900, "unit": "W"}, "throttle_status": "THROTTLED"},
        "throttle": {"prochot_violation_status": "NOT ACTIVE", f"{violation}_violation_status": "ACTIVE"},
    }
    metric = json.dumps({"gpu_data": [reading]})
    tool("amd-smi", script=f"[ $1 = static ] && echo '{static}' || echo '{metric}'")
    assert gpus.query() == [
        {"name": "AMD Instinct MI355X", "busy": 99, "watts": 900, "power_cap_watts": 1400, **found}
    ]


def test_power_comes_from_busy_gpus_during_the_settled_steps():
    idle = {"busy": 0, "watts": 100, "mhz": 100}
    samples = {0: [BUSY | {"watts": 300}, idle], **dict.fromkeys(range(31, 40), (BUSY, idle)), 60: [idle] * 2}
    run = with_power(make_run(), [samples])
    assert (run.summary.metrics["tokens_per_joule"], run.warnings) == (2, ())


def test_one_hot_gpu_among_many_is_named_once_it_has_enough_readings():
    nodes = [[BUSY] * 8, [*[BUSY] * 7, BUSY | {"slowdown": True}]]
    assert "GPU 7 of node 1 in 9 of 9 readings" in warnings_of(sampled(*nodes))["throttled"]
    assert not sampled(*nodes, readings=2).warnings


def test_a_gpu_with_a_lower_clock_or_cap_than_the_others_is_named():
    run = sampled([BUSY, BUSY | {"mhz": 1200}, BUSY | {"power_cap_watts": 500}, BUSY | {"mhz": 1480}])
    assert warnings_of(run) == {
        "slow-gpu": "GPU 2 is capped at 500 W, against 700 W; GPU 1 ran at 1,200 MHz, against 1,560 MHz. "
        "The other GPUs wait for the slowest."
    }


@pytest.mark.parametrize("readings", [3, 10, 60])
def test_jitter_is_no_warning_and_no_suspect_but_a_real_drop_is(readings):
    random = np.random.default_rng(readings)
    nights = [jittered(random, 1560 * random.normal(1, 0.005), readings) for _ in range(200)]
    assert sum(bool(find_suspects(nights[n - 5 : n], [nights[n]])) for n in range(5, 200)) <= 1
    assert not any(jittered(random, 1560, readings, count=8).warnings for _ in range(30))
    [suspect] = find_suspects(nights[:5], [jittered(random, 1200, readings)])
    assert suspect.key == "gpu.clock"


def test_a_lower_cap_and_clock_than_the_series_had_are_told():
    good, bad = sampled([BUSY]), sampled([BUSY | {"mhz": 1200, "power_cap_watts": 500}])
    assert [(each.key, each.before, each.after) for each in find_suspects([good], [bad])] == [
        ("gpu.power_cap", "700 W", "500 W"),
        ("gpu.clock", "1,560 MHz", "1,200 MHz"),
    ]
    assert (
        slower_gpus([good], [bad])[0].message == "the GPUs' power cap is 500 W, against 700 W in earlier runs"
    )
    assert not find_suspects([bad], [good])
    assert not find_suspects([make_run()], [bad])


def test_a_run_is_sampled(cli, tool):
    tool("rocm-smi", rocm_smi(2, busy=100, watts=500))
    line = 'stepwatch: {"step": %s, "seconds": 9, "tokens": 9000}\\n'
    command = f"until grep -qs gpus@ $STEPWATCH_RUN_DIR/nodes/*; do sleep .1; done; printf '{line}' 0 1 2 3 4"
    write_suite({"command": command, "facts": {"devices": 2}, "timeout": 60})
    (run,) = cli.json("run")["runs"]
    gpu = run["facts"]["gpu"]
    assert (run["metrics"]["tokens_per_joule"], gpu["celsius"], gpu["power_cap_watts"]) == (1, 71, 750)


def test_a_board_that_names_only_its_family_is_known_by_its_id():
    card = {"Card series": "AMD INSTINCT MI200 (MCM) OAM AC MBA", "Device ID": "0x7408"}
    assert gpus.parse(json.dumps({"card0": card})) == [{"name": "AMD Instinct MI250X"}]
    assert find_accelerator("AMD INSTINCT MI200 (MCM) OAM LC MBA HPE C2").name == "MI250X"


def test_amd_smi_in_a_guest_has_no_limits_to_tell(tool):
    refusal = """case "$*" in *--limit*) echo '{"error": "Parameter --limit is invalid", "code": -2}'; exit 2;; esac"""
    cards = [{"gpu": 0, "asic": {"market_name": "AMD Instinct MI300X VF", "device_id": "0x74b5"}}]
    tool("amd-smi", json.dumps(cards), script=f'{refusal}; cat "$0.out"')
    assert gpus.query() == [{"name": "AMD Instinct MI300X VF"}]


@pytest.mark.parametrize(("mode", "mfu"), [("SPX", 0.05), ("DPX", 0.1), ("CPX", 0.4)])
def test_a_partition_has_its_share_of_the_peak(cli, tool, mode, mfu):
    (card := Path("drm/card1/device")).mkdir(parents=True)
    (card / "current_compute_partition").write_text(f"{mode}\n")
    tool("python", script=f"""sed 's|/sys/class/drm|drm|' "$1" | {sys.executable} -""")
    line = "completed step: %s, seconds: 2.0, TFLOP/s/device: 65.37, Tokens/s/device: 24576.0, loss: 9.0\\n"
    write_suite(
        {"command": f"printf '{line}' $(seq 0 9)", "python": "python", "facts": {"accelerator": "MI300X"}}
    )
    [run] = cli.json("run")["runs"]
    assert run["metrics"]["mfu"] == pytest.approx(mfu, rel=0.01)
