"""Every log and event file of the shared corpus against its manifest."""

import json
from functools import reduce

import pytest

from stepwatch.errors import UserError
from stepwatch.flows.read.analyze import analyze
from stepwatch.model.wire import run_to_json

COARSE = {
    "incomplete": {"incomplete", "timeout", "cancelled", "preempted"},
    "failed": {"failed", "hung", "node_failure"},
}
SAME_FACTS = (
    "model",
    "global_batch_size",
    "sequence_length",
    "devices",
    "layers",
    "mesh",
    "jax",
    "parameters",
)


def disagreements(entry, run):
    summary = run.summary
    if entry["steps"] is not None:
        expected = entry["steps"], entry["first_step"], entry["last_step"]
        found = summary.count, summary.first, summary.last
        if any(value not in (None, seen) for value, seen in zip(expected, found, strict=True)):
            yield f"steps {summary.count, summary.first, summary.last}, not {expected}"
    if entry["outcome"] and run.outcome not in COARSE.get(entry["outcome"], {entry["outcome"]}):
        yield f"outcome {run.outcome}, not {entry['outcome']}: {run.diagnosis}"
    if entry["step_time"] and (summary.step_time or summary.count > 5):
        low, high = entry["step_time"]
        if not (summary.step_time and low <= summary.step_time.median <= high):
            yield f"{summary.step_time} is outside {low}-{high}"
    for key in entry["facts"].keys() & SAME_FACTS:
        if run.facts.get(key) != entry["facts"][key]:
            yield f"{key} is {run.facts.get(key)}, not {entry['facts'][key]}"
    if "last_loss" in entry["facts"] and summary.metrics["final_loss"] != entry["facts"]["last_loss"]:
        yield f"final loss {summary.metrics['final_loss']}"


def unmet_expectations(entry, run):
    first_bad = entry["facts"].get("first_bad_step")
    if first_bad and entry["outcome"] == "diverged" and getattr(run.diagnosis, "step", None) != first_bad:
        yield f"the first bad step is not that of {run.diagnosis}"
    if entry["facts"].get("announced_steps", run.facts.get("steps")) != run.facts.get("steps"):
        yield f"{run.facts.get('steps')} steps are announced"
    for path, wanted in entry.get("expect", {}).items():
        value = reduce(lambda found, key: (found or {}).get(key), path.split("."), run_to_json(run))
        if value is None or not (
            wanted in value if isinstance(wanted, str) else wanted[0] <= value <= wanted[1]
        ):
            yield f"{path} is {value!r}, not {wanted}"


@pytest.mark.parametrize("part", ["public", "captured", "traps", "field", "wild"])
def test_every_file_agrees_with_its_manifest(shared, part):
    folder = shared / "corpus" / part
    entries = json.loads((folder / "MANIFEST.json").read_text())
    entries = [entry for entry in entries if entry["format"] in ("log", "jsonl", "json", "tensorboard")]
    wrong = [
        f"{entry['file']}: {problem}"
        for entry in entries
        for run in analyze([str(folder / entry["file"])])[-1:]
        for problem in (*disagreements(entry, run), *unmet_expectations(entry, run))
    ]
    assert entries
    assert not wrong, "\n".join(wrong)


def test_an_event_file_with_only_hyperparameters_is_no_run(shared):
    with pytest.raises(UserError, match="no training step"):
        analyze([str(shared / "corpus/wild/hyperparameters-only")])


def test_our_own_gpu_logs_name_their_gpu(shared):
    (run,) = analyze([str(shared / "corpus/gpu/flash/train.log")])
    assert (run.facts["accelerator"], run.summary.metrics["mfu"]) == ("H100", pytest.approx(0.409, abs=0.005))
