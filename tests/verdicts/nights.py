"""Stored histories for the tests of verdicts."""

from dataclasses import replace

import numpy as np

from stepwatch import rundir
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.steps import Steps
from tests.builders import make_run


def run_with(seconds=1.0, night=0, *, loss=1.0, rule="steady/1", step_time=(), metrics=(), **fields):
    """A run with some figures changed. `loss` scales its loss curve, as a whole or step by step."""
    run = make_run(seconds, night, **fields)
    losses = run.steps.column("loss") * loss
    summary = replace(
        run.summary,
        rule=rule,
        step_time=None if step_time is None else replace(run.summary.step_time, **dict(step_time)),
        metrics={**run.summary.metrics, "final_loss": losses[-1], **dict(metrics)},
    )
    steps = Steps.of(run.steps.number, run.steps.seconds, loss=losses)
    return replace(run, id=rundir.content_id(run.id, summary, losses), summary=summary, steps=steps)


def nights(levels, noise=0.01, first=0, **fields):
    """A run a night, at some levels with noise."""
    seconds = np.array(levels) * np.random.default_rng(first).normal(1, noise, len(levels))
    return [run_with(each, first + night, **fields) for night, each in enumerate(seconds.tolist())]


def store(runs, url=None):
    runs = list(runs)
    with Workspace(url).open_store(write=True) as opened:
        opened.add(runs)
    return runs
