"""The standard normal distribution, for arrays."""

import math

import numpy as np
from numpy.typing import ArrayLike

from stepwatch.model.steps import Floats

_erfc = np.vectorize(math.erfc, otypes=[np.float64])


def below(z: ArrayLike) -> Floats:
    """The chance of a value below `z`."""
    with np.errstate(under="ignore"):
        return np.asarray(0.5 * _erfc(-np.asarray(z) / math.sqrt(2)))


def density(z: ArrayLike) -> Floats:
    return np.asarray(np.exp(-0.5 * np.square(z)) / math.sqrt(2 * math.pi))
