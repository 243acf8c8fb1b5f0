"""The trainers that are recognised from their output."""

from collections.abc import Sequence
from functools import cache

from stepwatch.readers.dialect import Dialect
from stepwatch.trainers import (
    huggingface,
    lightning,
    megatron,
    mlperf,
    nanogpt,
    nemo,
    others,
    plain,
    rocm_llama,
    torchtitan,
)
from stepwatch.trainers import pattern as patterns
from stepwatch.trainers.maxtext import output as maxtext

ENTRY_POINTS = "stepwatch.dialects"

DIALECTS = (
    plain.DIALECT,
    maxtext.DIALECT,
    megatron.DIALECT,
    nemo.DIALECT,
    torchtitan.DIALECT,
    rocm_llama.DIALECT,
    nanogpt.NANOGPT,
    nanogpt.MODDED,
    nanogpt.LLM_C,
    others.NEURON,
    others.AXLEARN,
    mlperf.DIALECT,
    others.BRIDGE,
    lightning.DIALECT,
    huggingface.DIALECT,
    others.MAD,
)
"""Where two describe the same steps, the earlier is read."""


def dialects(pattern: str | None) -> Sequence[Dialect]:
    """What to look for in a log: the user's pattern alone, if there is one."""
    return DIALECTS if pattern is None else (patterns.dialect(pattern),)


@cache
def from_other_packages() -> Sequence[Dialect]:
    """Dialects that installed packages add. Finding them is slow, so they are asked for only when ours fail."""
    from importlib.metadata import entry_points

    return [point.load() for point in entry_points(group=ENTRY_POINTS)]
