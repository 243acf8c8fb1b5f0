"""Simulated histories with all that a report can show."""

import math
from dataclasses import replace
from datetime import timedelta
from functools import cache

import numpy as np

from stepwatch import rundir
from stepwatch.analysis.run.summary import summarize
from stepwatch.flows.judge.check import check
from stepwatch.flows.keep.tunings import keep_tuning
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.decision import Decision, Mark
from stepwatch.model.metrics import METRICS, RATE
from stepwatch.model.run import Context, Diagnosis, Note, Summary
from stepwatch.model.series import series_key
from stepwatch.model.steps import Steps
from stepwatch.model.tuning import Rejection, TunedSetting, Tuning, TuningTrial
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.store.decisions import add_decisions
from tests.builders import FACTS, FIRST_NIGHT, make_run
from tests.verdicts.nights import nights, store
from tests.verdicts.test_breakdown import profiled

NASTY = "::error::</script><img src=x onerror=alert(1)>|`a``b`\\|@octocat ##[error]#1 [x](http://e.test) <!here>&amp;"
OOM = Diagnosis(
    "oom",
    "device-memory",
    "A device ran out of memory.",
    "Lower the batch size, or rematerialise more.",
    "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 21474836480 bytes.",
    "rank0.log",
    412,
)
MODELS = {"llama3_8b": (8e9, 1.9), "llama3_70b": (70e9, 15.4), "mixtral_8x7b": (13e9, 3.9)}
_accelerator = cache(find_accelerator)


def trained(name, night, seconds, *, accelerator="MI300X", nodes=1, steps=40, parameters=8e9, **fields):
    """A run whose summary comes from its steps, which have a warm-up, a checkpoint and a stall."""
    rng = np.random.default_rng(night)
    times = seconds * rng.normal(1, 0.003, steps)
    times[[0, 1, steps // 2, steps * 3 // 4]] *= 22, 0.1, 1.3, 1.12
    loss = 7 + 4 * np.exp(-np.arange(steps) * 3 / steps)
    raw = replace(Steps.of(range(steps), times, loss=loss), events={steps // 2: "checkpoint"})
    facts = {
        "model": name.replace("_", "-"),
        "global_batch_size": 16 * nodes,
        "sequence_length": 8192,
        "precision": "bf16",
        "accelerator": accelerator,
        "devices": 8 * nodes,
        "nodes": nodes,
        "parameters": parameters,
        "wall_seconds": float(times.sum()),
    }
    if nodes > 1:
        facts["rank_seconds"] = {str(rank): seconds * (1 + 0.03 * (rank == 1)) for rank in range(nodes)}
        facts["lagging_rank"] = 1
    context = Context(
        repository="https://git.example/ml/training",
        commit=(rundir.content_id(night) * 3)[:40],
        branch="main",
    )
    defaults = {
        "id": rundir.content_id(name, night, seconds, accelerator, fields.get("labels")),
        "context": context,
        "command": f"python -m maxtext.train base.yml model_name={facts['model']} steps={steps}",
        "summary": summarize(raw, facts, None, _accelerator(accelerator)).summary,
    }
    return make_run(seconds, night, name=name, facts=facts, steps=raw, **defaults | fields)


def crashed(run, diagnosis=OOM):
    return replace(
        run, outcome="oom", diagnosis=diagnosis, steps=Steps.of([], []), summary=Summary(rule="steady/1")
    )


def fleet(length, models=MODELS, accelerators=("H100", "MI300X", "MI355X")):
    """Store a team's nights, on which all that a report can show has happened.

    A ROCm upgrade slows JAX 0.8.2 on MI300X for the last six, one case runs out of memory on the last, one has gone
    silent, one slowdown was accepted and one was fixed, a host has turned slow, and one benchmark scales over nodes.
    """
    rng = np.random.default_rng(1)
    runs = [
        run
        for name in models
        for accelerator in accelerators
        for jax in ("0.6.2", "0.8.2")
        for run in _case(name, accelerator, jax, length, rng)
    ]
    for nodes, efficiency in {1: 1, 2: 0.97, 4: 0.93, 8: 0.86}.items():
        for night in range(length - 12, length):
            seconds = 1.9 / efficiency * rng.normal(1, 0.004)
            runs.append(trained("llama3_scaling", night, seconds, nodes=nodes, labels={"nodes": str(nodes)}))
    store(runs)
    when = FIRST_NIGHT + timedelta(length * 2 // 3 + 2)
    accepted = [run for run in runs if run.name == "llama3_8b" and run.time == when]
    marks = tuple(Mark(series_key(run), "speed", run.id, when.timestamp()) for run in accepted)
    incidents = check(["llama3_8b", f"until={when.isoformat()}"], workspace=Workspace()).incidents
    [incident] = (each.id for each in incidents if each.state == "open" and each.kind == "regression")
    decide("accept", "full remat saves memory", when + timedelta(hours=6), marks=marks, incident=incident)
    return runs


def _case(name, accelerator, jax, length, rng):
    parameters, level = MODELS[name]
    level *= {"H100": 0.97, "MI300X": 1, "MI355X": 0.5}[accelerator] * (1.04 if jax < "0.8" else 1)
    silent_nights = 9 if (name, accelerator, jax) == ("mixtral_8x7b", "H100", "0.6.2") else 0
    for night in range(length - silent_nights):
        upgraded, tuned = night >= length - 6, night >= length // 3
        larger = name == "llama3_8b" and night >= length * 2 // 3
        unfused = name == "mixtral_8x7b" and length // 2 <= night < length // 2 + 4
        host = f"{accelerator.lower()}-{rng.integers(3)}"
        changes = {
            0.06: upgraded and (accelerator, jax) == ("MI300X", "0.8.2"),
            -0.05: tuned,
            0.03: larger,
            0.11: unfused,
            0.04: host == "h100-2" and night >= length * 5 // 6,
        }
        seconds = (
            level * rng.normal(1, 0.004) * math.prod(1 + size for size, holds in changes.items() if holds)
        )
        suspects = {
            "jax": jax,
            "python": "3.12.8",
            "hosts": host,
            "setting.remat_policy": "full" if larger else "minimal",
            "setting.megablox": str(not unfused).lower(),
            "xla.xla_gpu_enable_latency_hiding_scheduler": str(tuned).lower(),
        }
        if accelerator != "H100":
            suspects["rocm"] = "7.1.0" if upgraded else "7.0.2"
        details = {"accelerator": accelerator, "parameters": parameters, "suspects": suspects}
        run = trained(name, night, seconds, labels={"jax": jax}, **details)
        fails = (name, accelerator, jax) == ("llama3_70b", "MI355X", "0.8.2") and night in (
            length // 2,
            length - 1,
        )
        yield crashed(run) if fails else run


def decide(action, text, when, **fields):
    decision = Decision(
        id=rundir.content_id(action, text), time=when, who="ml-perf", action=action, text=text, **fields
    )
    with Workspace().open_store(write=True) as opened:
        add_decisions(opened, [decision])


def tuned(name="llama3_8b", text="remat_policy"):
    """Keep a finished tuning that found a gain, rejected a setting, and ran out of memory once."""
    outcomes = [
        ("baseline", {}, "ok", 8000, ""),
        ("screening", {text: "minimal"}, "ok", 9050, ""),
        ("screening", {"fast_math": "true"}, "loss", 9600, "the loss is 4% higher at step 19"),
        ("search", {"batch": "32"}, "oom", None, "A device ran out of memory."),
        ("confirmation", {text: "minimal"}, "ok", 8960, ""),
    ]
    trials = [
        TuningTrial(
            stage=stage,
            settings=settings,
            standing=standing,
            reason=reason,
            run=rundir.content_id(settings, stage),
            value=value,
            gain=value and value / 8000 - 1,
        )
        for stage, settings, standing, value, reason in outcomes
    ]
    metric, interval = METRICS[RATE], (0.11, 0.13)
    tuning = Tuning(
        id="a1b2c3",
        name=name,
        suite="nightly",
        target="mi300x",
        accelerator="MI300X",
        result="improved",
        metric=RATE,
        title=metric.title,
        unit=metric.unit,
        better=metric.better,
        gain=0.12,
        interval=interval,
        before=8000,
        after=8960,
        pairs=6,
        space={text: ("full", "minimal")},
        baseline={text: "full"},
        best={text: "minimal"},
        changes=(TunedSetting(key=text, before="full", after="minimal", worth=0.12, interval=interval),),
        rejected=(Rejection({"fast_math": "true"}, "the loss is 4% higher at step 19"),),
        trials=tuple(trials),
        finished=FIRST_NIGHT + timedelta(10),
        yaml=f"accelerators:\n  MI300X:\n    settings: {{{text}: minimal}}",
    )
    keep_tuning(tuning)


def slowed(name="llama", first=0, **fields):
    """Store twelve good nights and three that are 20% slower, with a new JAX."""
    good = nights([1.0] * 12, first=first, name=name, suspects={"jax": f"0.{first}.1"}, **fields)
    return store(
        good + nights([1.2] * 3, first=first + 12, name=name, suspects={"jax": f"0.{first}.2"}, **fields)
    )


def nasty():
    """Store a slowdown and a crash in which every text that a user controls tries to be markup."""
    fields = {
        "name": NASTY,
        "suite": NASTY,
        "command": NASTY,
        "facts": FACTS | {"model": NASTY, "accelerator": NASTY, "__proto__": NASTY},
        "warnings": (Note("odd", f"{NASTY}\n{NASTY}"),),
    }
    runs = []
    for label in (NASTY, "crash"):
        for first, levels, value in ((0, [1.0] * 12, "a"), (12, [1.2] * 3, "b")):
            context = Context(repository="javascript:alert(1)//", commit=value * 40)
            own = {
                "labels": {NASTY: label},
                "suspects": {NASTY: f"{NASTY}\n{value}", "hosts": NASTY},
                "context": context,
            }
            runs += nights(levels, first=first, **fields, **own)
    runs[-1] = crashed(runs[-1], Diagnosis("oom", "device-memory", NASTY, NASTY, NASTY, NASTY, 1))
    return store(runs)


def with_profiles():
    """Store a slowdown of 300 ms a step, of which profiles find 200 in the kernel `gemm`."""
    store(nights([1.0] * 12 + [1.3], noise=0))
    profiled(5.5, 1e5)
    profiled(12.5, 3e5)
