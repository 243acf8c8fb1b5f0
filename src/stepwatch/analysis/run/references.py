"""Which reference a run is held against, and how much of it the run reaches."""

import re
from collections.abc import Mapping, Sequence

from stepwatch.model.metrics import Metric
from stepwatch.model.reference import Reference, Share
from stepwatch.model.run import RunInfo
from stepwatch.text import quantity

_SIZE_TOLERANCE = 0.15
"""A model's name rounds its size: Llama 2 7B has 6.7 billion parameters."""


def reference_of(run: RunInfo, references: Sequence[Reference]) -> Reference | None:
    """The first whose whole setup the run shows. What the run does not tell matches nothing."""
    shown = {**run.labels, **run.facts, "trainer": run.trainer}
    for reference in references:
        has_setup = all(
            _is_same(wanted, shown.get(key)) or (key != "accelerator" and wanted == run.labels.get(key))
            for key, wanted in reference.setup.items()
        )
        if has_setup and _has_its_size(run, reference):
            return reference
    return None


def shares_of(run: RunInfo, references: Sequence[Reference], metrics: Mapping[str, Metric]) -> list[Share]:
    """One for each figure of its reference that a good run tells."""
    reference = reference_of(run, references) if run.outcome == "ok" else None
    if reference is None:
        return []
    values = {name: run.summary.value_of(name) for name in reference.figures if name in metrics}
    return [Share(metrics[name], value, reference) for name, value in values.items() if value is not None]


def describe_share(share: Share) -> str:
    """`97.2% of the reference for tokens/s per device, 7,207 tokens/s (SOURCE)`."""
    size = "better than" if share.share is None else f"{share.share:.1%} of"
    expected = quantity(share.expected, share.metric.unit)
    return f"{size} the reference for {share.metric.title}, {expected} ({share.reference.source})"


def _is_same(wanted: str, shown: object) -> bool:
    """`Llama-2-7B` is `llama2-7b`. A dot counts, since Llama 3.1 8B is not Llama 31 8B."""

    def bare(text: str) -> str:
        return re.sub(r"[\s_-]", "", text).lower()

    return shown is not None and bare(wanted) == bare(str(shown))


def _has_its_size(run: RunInfo, reference: Reference) -> bool:
    parameters = run.facts.get("parameters")
    return (
        not (parameters and reference.parameters)
        or abs(parameters / reference.parameters - 1) < _SIZE_TOLERANCE
    )
