"""The trainers that are recognised from their output."""

import os
from collections.abc import Sequence
from functools import cache

from stepwatch.readers.dialect import Dialect
from stepwatch.trainers import (
    epoch_bars,
    megatron,
    mlperf,
    nanogpt,
    nemo,
    others,
    plain,
    torchtitan,
)
from stepwatch.trainers import pattern as patterns
from stepwatch.trainers.described import loading
from stepwatch.trainers.huggingface import output as huggingface
from stepwatch.trainers.maxtext import output as maxtext

ENTRY_POINTS = "stepwatch.dialects"

_DESCRIBED = loading.built_in()
DIALECTS = (
    plain.DIALECT,
    maxtext.DIALECT,
    megatron.DIALECT,
    nemo.DIALECT,
    torchtitan.DIALECT,
    nanogpt.NANOGPT,
    nanogpt.MODDED,
    nanogpt.LLM_C,
    *(dialect for dialect in _DESCRIBED if not dialect.last_resort),
    mlperf.DIALECT,
    others.BRIDGE,
    epoch_bars.LIGHTNING,
    epoch_bars.OTHER_LOOP,
    huggingface.DIALECT,
    *(dialect for dialect in _DESCRIBED if dialect.last_resort),
    others.MAD,
)
"""Where two describe the same steps, the earlier is read."""


def dialects(pattern: str | None) -> Sequence[Dialect]:
    """What to look for in a log: the user's pattern alone, if there is one. Else their own trainers come first."""
    if pattern is not None:
        return (patterns.dialect(pattern),)
    if not (path := os.environ.get("STEPWATCH_TRAINERS")):
        return DIALECTS
    own = {dialect.name: dialect for dialect in loading.from_file(path)}
    return (*own.values(), *(dialect for dialect in DIALECTS if dialect.name not in own))


@cache
def from_other_packages() -> Sequence[Dialect]:
    """Dialects that installed packages add. Finding them is slow, so they are asked for only when ours fail."""
    from importlib.metadata import entry_points

    return [point.load() for point in entry_points(group=ENTRY_POINTS)]
