"""Which runs may be compared. This is the only place that defines it."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from stepwatch.model.run import RunInfo

WORKLOAD = ("model", "global_batch_size", "sequence_length", "precision")
HARDWARE = ("accelerator", "devices")
IDENTIFYING = (*WORKLOAD, *HARDWARE, "architecture")
"""The facts that are part of an identity."""
VERSION = "version"
"""The key of a run's framework and its version, whichever that is."""
FRAMEWORKS = ("jax", "torch")

Identity = Mapping[str, Any]

_SORTED = json.JSONEncoder(sort_keys=True)


def identity(run: RunInfo) -> Identity:
    """Suite, benchmark, labels, workload and hardware. What the run does not tell is None."""
    facts = {key: run.facts.get(key) for key in IDENTIFYING}
    return {"suite": run.suite, "name": run.name, "labels": dict(run.labels), "trainer": run.trainer, **facts}


def series_key(run: RunInfo) -> str:
    """A short, stable name for the run's identity."""
    return hashlib.sha256(_SORTED.encode(identity(run)).encode()).hexdigest()[:20]


def differences(a: Identity, b: Identity) -> dict[str, tuple[Any, Any]]:
    """The fields in which two identities are known to differ, with both values.

    An unknown value differs from nothing: old results that name no batch size, and a run that died before it
    printed one, belong with the runs that do.
    """
    return {key: (a[key], b[key]) for key in a if None not in (a[key], b[key]) and a[key] != b[key]}


def title(name: str, labels: Mapping[str, str]) -> str:
    """How a case or a series is named to people: `llama[jax=0.8.2]`."""
    return f"{name}[{','.join(f'{key}={value}' for key, value in labels.items())}]" if labels else name


def framework_of(run: RunInfo) -> str | None:
    """`jax 0.8.2`: as the run showed it, or else as it was labelled."""
    versions = ((key, run.suspects.get(key) or run.labels.get(key)) for key in FRAMEWORKS)
    return next((f"{key} {version}" for key, version in versions if version), None)


def case_of(series: Identity) -> str:
    """What all series that could be joined have in common."""
    return json.dumps([series["name"], series["labels"]], sort_keys=True)
