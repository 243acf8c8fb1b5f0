"""Which of the step times that a log offers is true: the one that its other clocks bear out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import CONTESTED, DISSENT, FROM_CLOCK, Rows, column
from stepwatch.readers.logs.clocks import resolution_of, seconds_from_clock, stamp_clock

_AGREE = 0.15
"""By how much, in log time, two clocks of the same steps may differ. A stated time often leaves out the logging."""
_TRUSTED = 0.35
"""By how much more a time whose meaning is known may differ: in all, a factor of 1.65."""
_FINE, _ENOUGH = 0.01, 4


@dataclass(frozen=True, eq=False)
class Witness:
    """One way to get the step times from a log."""

    source: str
    """Several readings of one number, as in seconds and in milliseconds, count as one voice."""
    seconds: Floats
    certain: bool
    """Its unit and meaning are known. Otherwise it is a guess, which a certain witness must bear out."""
    runs_on: bool = False
    """It comes from a running clock, so no part of a step is missing from it."""
    error: float = 0.0
    """The share by which rounding can put it off."""


def of_clock(
    source: str, step: Floats, clock: Floats, tick: float | None = None, certain: bool = True
) -> Witness:
    """The witness of a running clock, in seconds."""
    tick = resolution_of(clock) if tick is None else tick
    gaps = np.diff(clock[np.isfinite(clock)])
    error = min(tick / max(float(np.median(gaps)), 1e-9), 0.05) if len(gaps) else 0.0
    return Witness(source, seconds_from_clock(step, clock, tick), certain, runs_on=True, error=error)


def checked(seconds: Floats, rows: Rows) -> Rows:
    """A trainer's own step times, unless a steady clock shows that they are a part of the step, or in another unit."""
    clocks = {"lines": stamp_clock(rows), "own": column(rows, "_clock")}
    witnesses = (of_clock(source, rows["step"], clock) for source, clock in clocks.items())
    steady = [each for each in witnesses if _is_steady(each.seconds)]
    stated = Witness("stated", seconds, certain=True, error=_TRUSTED)
    if not (seconds > 0).any() or not steady or any(_agree(each, stated) for each in steady):
        return {"seconds": seconds}
    return agreed_times([stated, *steady], rows)


def _is_steady(seconds: Floats) -> bool:
    known = seconds[seconds > 0]
    return len(known) >= _ENOUGH and bool(np.ptp(np.log(np.quantile(known, [0.25, 0.75]))) < _AGREE)


def agreed_times(witnesses: Sequence[Witness], rows: Rows) -> Rows:
    """The columns `seconds`, and those that tell of a disagreement. Nothing if no witness is certain."""
    heard = [each for each in witnesses if (each.seconds > 0).any()]
    certain = [each for each in heard if each.certain]
    if not certain:
        return {}
    voices = {each: len({other.source for other in heard if _agree(each, other)}) for each in certain}
    # A time that is shorter than a running clock's is that of a part of the step, however many repeat it.
    whole = [each for each in certain if not any(_is_part(each, other) for other in certain)]
    best = max(whole, key=lambda each: (voices[each], -each.error))
    rivals = [each for each in certain if not _agree(each, best)]
    found: Rows = {}
    if rivals:
        rival = max(rivals, key=lambda each: (each in whole, voices[each]))
        found = {
            name: np.full(len(rows["step"]), _pace(each))
            for name, each in ((DISSENT, rival), (CONTESTED, best))
        }
        if rival in whole and voices[rival] >= voices[best]:
            return found | {"seconds": np.full(len(rows["step"]), np.nan)}
    chosen = min((each for each in heard if _agree(each, best)), key=_standing)
    return found | {"seconds": chosen.seconds} | ({FROM_CLOCK: chosen.seconds} if chosen.runs_on else {})


def _standing(witness: Witness) -> tuple[float, bool, bool]:
    """The finest is read. Among fine ones the trainer's own figure, which leaves out its pauses; and then the first."""
    return max(witness.error, _FINE), witness.runs_on, not witness.certain


def _is_part(witness: Witness, other: Witness) -> bool:
    return (
        other.runs_on
        and not witness.runs_on
        and _log_ratio(witness, other) < 0
        and not _agree(witness, other)
    )


def _agree(one: Witness, other: Witness) -> bool:
    return abs(_log_ratio(one, other)) <= _AGREE + one.error + other.error


def _log_ratio(one: Witness, other: Witness) -> float:
    both = (one.seconds > 0) & (other.seconds > 0)
    if not both.any():
        return float(np.log(_pace(one) / _pace(other)))
    return float(np.median(np.log(one.seconds[both] / other.seconds[both])))


def _pace(witness: Witness) -> float:
    return float(np.median(witness.seconds[witness.seconds > 0]))
