"""References, the share of them that a run reaches, and checks that differ by accelerator."""

import json
import re
from pathlib import Path

import pytest

from stepwatch.model.metrics import METRICS, RATE
from stepwatch.readers.accelerators import accelerators
from stepwatch.readers.references import published_references
from tests.builders import FACTS, make_run
from tests.verdicts.nights import store

TRAINER = """for i in $(seq 0 11); do
echo "stepwatch: {\\"step\\": $i, \\"seconds\\": $1, \\"samples\\": 80}"; done"""
ON_H100 = {
    "model": "llama2-7b",
    "accelerator": "H100",
    "devices": 8,
    "precision": "bf16",
    "sequence_length": 4096,
    "global_batch_size": 16,
    "parameters": 6.738e9,
}


def suite(path="suite.yaml", top=(), **benchmark):
    benchmarks = [{"name": "llama", "command": "true", **benchmark}]
    Path(path).write_text(json.dumps({"name": "nightly", "benchmarks": benchmarks, **dict(top)}, indent=1))


def on(accelerator, seconds=1.0, **fields):
    return make_run(seconds, facts=FACTS | {"accelerator": accelerator}, **fields)


@pytest.mark.parametrize(("seconds", "status", "share"), [(2.0, 0, "96.4%"), (2.1, 1, "91.8%")])
def test_a_new_cluster_is_accepted_by_its_first_run(cli, seconds, status, share):
    Path("train.sh").write_text(TRAINER)
    suite(
        "accept.yaml",
        command=f"sh train.sh {seconds}",
        python="true",
        facts={"accelerator": "MI300X"},
        reference={"AMD Instinct MI300X": {"samples_per_second": 41.5, "source": "the vendor's offer"}},
        accelerators={"MI300X": {"checks": {"limits": "reference >= 95%"}}},
    )
    said = f"{share} of the reference for samples/s, all devices, 41.50 samples/s (the vendor's offer)"
    assert said in cli("run", "accept.yaml").stdout
    Path("accept.yaml").unlink()  # the run carries all that it is judged by
    assert said in cli("show", "latest").stdout
    checked = cli("check", status=status).stdout
    assert said in checked
    assert ("below the limit of 39.425, which is 95% of the reference" in checked) == bool(status)


def test_a_time_counts_as_its_speed_and_the_suite_outranks_a_publication(cli):
    store([make_run(0.8, facts=ON_H100)])
    [share] = cli.json("show", "latest")["runs"][0]["reference"]
    assert (share["reference"], share["share"]) == (0.721, pytest.approx(0.721 / 0.8))
    assert "NVIDIA/JAX-Toolbox" in share["source"]
    suite(checks={"limits": "reference >= 95%"})
    assert cli.json("check", status=1)["verdicts"][0]["failed"] == ["limits"]
    suite(checks={"limits": "reference >= 95%"}, reference={"h100": {"step_time": "780ms"}})
    assert "97.5% of the reference for median step time, 0.7800 s (the suite nightly)" in cli("check").stdout


@pytest.mark.parametrize(
    "other",
    [{key: 4} for key in ("devices", "sequence_length", "global_batch_size")]
    + [{"precision": "fp8"}, {"accelerator": "H100 PCIe"}, {"parameters": 7.5e8}, {"model": None}],
    ids=str,
)
def test_a_figure_holds_only_for_its_whole_setup(cli, other):
    store([make_run(5.0, facts={key: value for key, value in (ON_H100 | other).items() if value})])
    suite(checks={"limits": "reference >= 95%"})
    assert "reference" not in cli.json("show", "latest")["runs"][0]
    [verdict] = cli.json("check")["verdicts"]
    assert (verdict["verdict"], "no-reference" in verdict["codes"]) == ("inconclusive", True)


def test_each_case_of_a_matrix_may_have_its_own(cli):
    store(on("MI300X", labels={"batch": batch}) for batch in ("8", "16", "32"))
    suite(reference={"MI300X": [{"when": {"batch": 8}, RATE: 2048}, {"when": {"batch": 16}, RATE: 1024}]})
    runs = cli.json("runs")["runs"]
    shares = {run["labels"]["batch"]: [each["share"] for each in run.get("reference", ())] for run in runs}
    assert shares == {"8": [0.5], "16": [1.0], "32": []}


def test_checks_differ_by_accelerator(cli):
    store([on("MI300X", 1.5), on("MI355X", 1.5), on("H100", 1.5)])
    defaults = {
        "accelerators": {name: {"checks": {"limits": "step_time <= 1"}} for name in ("MI355", "H100")}
    }
    top = {"defaults": defaults, "checks": {"limits": "step_time <= 2"}}
    suite(top=top, accelerators={"H100": {"checks": {"limits": "step_time <= 3"}}})
    failed = [each["name"] for each in cli.json("check", status=1)["verdicts"] if each["failed"]]
    assert failed == ["llama (accelerator=MI355X)"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"reference": {"H100": {"step_tim": 1}}}, "Did you mean 'step_time'"),
        ({"reference": {"H100": {RATE: "7,207"}}}, "with no comma"),
        ({"reference": {"H100": {"mfu": 45}}}, "write '45%'"),
        ({"reference": {"H100": {"final_loss": 0}}}, "above zero"),
        ({"reference": {"H100": {"source": "a talk"}}}, "has no figure"),
        ({"reference": {"step_time": 2}}, "expected"),
        ({"checks": {"limits": "reference >= 95"}}, "write 'reference >= 95%'"),
        ({"checks": {"limits": "reference <= 95%"}}, "write 'reference >= 95%'"),
        ({"accelerators": {"H100": {"checks": {"limits": "lddt >= 1"}}}}, "not a figure that can be limited"),
        ({"accelerators": {"H100": {"checks": {"limit": "mfu >= 1"}}}}, "Did you mean 'limits'"),
    ],
)
def test_mistakes_are_named_with_their_line(cli, keys, message):
    suite(**keys)
    error = cli("list", status=2).stderr
    assert message in error
    assert re.search(r"suite\.yaml:\d+", error)


def test_every_published_figure_has_a_pinned_source_and_a_setup_of_its_own():
    published = published_references()
    for each in published:
        assert re.match(r"https://github\.com/[^/]+/[^/]+/blob/[0-9a-f]{40}/", each.source)
        assert each.setup.keys() >= {
            "trainer",
            "model",
            "accelerator",
            "devices",
            "precision",
            "sequence_length",
        }
        assert "global_batch_size" in each.setup or "no batch size" in each.measured_with
        assert each.setup["accelerator"] in accelerators()
        assert each.figures.keys() <= METRICS.keys()
    assert len({json.dumps(each.setup, sort_keys=True) for each in published}) == len(published)
