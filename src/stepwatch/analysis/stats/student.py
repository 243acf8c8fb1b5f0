"""Student's t distribution. SciPy would triple the size of the install; the tests hold this against it."""

import math
from functools import lru_cache
from statistics import NormalDist

_NORMAL_FROM = 1000
"""Degrees of freedom from which the normal distribution stands in."""


@lru_cache(maxsize=4096)
def critical(level: float, dof: float) -> float:
    """The value that |t| exceeds with probability `level`. Fractions of a degree are dropped, to be safe."""
    if dof >= _NORMAL_FROM:
        return NormalDist().inv_cdf(1 - level / 2)
    low, high = 0.0, math.pi / 2
    whole = max(int(dof + 1e-9), 1)
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, whole) < 1 - level else (low, angle)
    return math.sqrt(whole) * math.tan(high)


def _within(angle: float, dof: int) -> float:
    """P(|t| < sqrt(dof) tan(angle)), by the finite series for whole degrees of freedom."""
    odd = dof % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for k in range(odd, dof - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (k + 1) / (k + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
