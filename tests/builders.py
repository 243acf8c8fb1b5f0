"""Runs for tests that need some, without a log."""

from datetime import datetime, timedelta, timezone

import numpy as np

from stepwatch import rundir
from stepwatch.model.run import Run, StepTime, Summary
from stepwatch.model.steps import Steps

FIRST_NIGHT = datetime(2026, 1, 1, 3, tzinfo=timezone.utc)
FACTS = {"model": "m", "global_batch_size": 8, "sequence_length": 128, "precision": "bf16", "devices": 1}


def make_run(seconds=1.0, night=0, **fields):
    """A good run whose ten settled steps each take `seconds`, after one slow step."""
    defaults = {
        "id": rundir.content_id(seconds, night, fields),
        "name": "llama",
        "suite": "nightly",
        "trainer": "maxtext",
        "time": FIRST_NIGHT + timedelta(days=night),
        "outcome": "ok",
        "facts": FACTS,
        "steps": Steps.of(range(11), [30.0, *[seconds] * 10], loss=np.linspace(9, 8, 11)),
        "summary": Summary(
            rule="steady/1",
            count=11,
            first=0,
            last=10,
            warmup=(0,),
            step_time=StepTime(10, *[seconds] * 6),
            metrics={"tokens_per_second_per_device": 1024 / seconds, "final_loss": 8.0},
        ),
    }
    return Run(**defaults | fields)
