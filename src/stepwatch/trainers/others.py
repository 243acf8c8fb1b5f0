"""Lines that stand beside another trainer's, or in place of steps."""

import re
from collections.abc import Iterator

from stepwatch.readers.dialect import Dialect, LineFormat, Observation, number_in_order, sample

# Megatron-Bridge's first rank prints this, and its last the full line, so a log may have this one alone.
BRIDGE = Dialect(
    name="megatron-bridge",
    origin=0,
    fallback=True,
    lines=(
        sample(
            "Step Time : ",
            r"Step Time : (?P<seconds>[\d.]+)s GPU utilization: (?P<device_flops_rate>[\d.]+) ?(?:MODEL_)?TFLOP",
            device_flops_rate=1e12,
        ),
    ),
    prepare=number_in_order,
)


def _performance(text: str) -> Iterator[Observation]:
    """`performance: 1 pass` is the placeholder of scripts that write their figures elsewhere."""
    match = re.search(
        r"(?<![\w-] )\bperformance: +([-+]?[\d.]+(?:[eE][-+]?\d{1,2})?)(?:/\w+)?,? +([A-Za-z][\w/%.-]*)", text
    )
    if match and match[2] != "pass":
        yield "result", {"performance": float(match[1]), "performance_metric": match[2]}


MAD = Dialect(name="mad", fallback=True, lines=(LineFormat("performance: ", _performance),))
