"""Every log and event file of the shared corpus against its manifest."""

import json

import pytest

from stepwatch.flows.read.analyze import analyze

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
        if (summary.count, summary.first, summary.last) != expected:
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


@pytest.mark.parametrize("part", ["public", "captured", "traps"])
def test_every_file_agrees_with_its_manifest(shared, part):
    folder = shared / "corpus" / part
    entries = json.loads((folder / "MANIFEST.json").read_text())
    entries = [entry for entry in entries if entry["format"] in ("log", "jsonl", "json", "tensorboard")]
    wrong = [
        f"{entry['file']}: {problem}"
        for entry in entries
        for problem in disagreements(entry, analyze([str(folder / entry["file"])])[-1])
    ]
    assert entries
    assert not wrong, "\n".join(wrong)
