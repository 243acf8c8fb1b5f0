"""The step times that a line's numbers may stand for, for the log's other clocks to choose from."""

from collections.abc import Iterator, Mapping

import numpy as np

from stepwatch.model.durations import UNIT_SECONDS
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import ARRIVED, DISSENT, Rows, column
from stepwatch.readers.logs.clocks import arrival_clock, in_bursts, stamp_clock
from stepwatch.readers.logs.witnesses import Witness, agreed_times, of_clock
from stepwatch.trainers.general import words
from stepwatch.trainers.general.fields import DURATION, TIME_OF_DAY, key_of

UNTIMED, LEFT = "_untimed", "_left"
"""Marks a line that follows an unknown number of steps; and the steps left in its epoch."""
_UNITS = {**UNIT_SECONDS, "us": 1e-6, "µs": 1e-6, "msec": 1e-3, "msecs": 1e-3, DURATION: 1.0}
_UNIX = ((1e9, 1.0), (1e12, 1e-3))
"""Where Unix times in seconds and in milliseconds begin."""
_SURELY_SECONDS = 3
"""A step time with no unit is in seconds if it is under this. No training takes so few milliseconds a step."""
_SECONDS_BESIDE_DATA = 30
_USUAL_UNITS = (1.0, 1e-3)
_ESTIMATE = 0.3
"""The error of a pace that comes from the time left, which is a mean that includes the warm-up."""
_ENOUGH_RISES = 7
_EARLY, _DRIFT = 20, 0.01
"""A mean since the start shows within so many lines, as a drift of over this share."""


def is_time(key: str, unit: str) -> bool:
    """Whether a number may tell how long steps take."""
    spelt = key_of(unit)
    if words.STEP_TIME.search(spelt) or words.STEP_RATE.search(spelt) or key == TIME_OF_DAY:
        return True
    name = key.partition("#")[0]
    if "/" in unit or (words.PART_OF_A_STEP.search(name) and not words.TIME_LEFT.search(name)):
        return False
    if words.STEP_TIME.search(name) or words.STEP_RATE.search(name):
        return "#" not in key or unit in _UNITS
    if unit in _UNITS:
        return unit not in ("m", "d", "w") or bool(words.TIME.search(name))
    timely = words.TIME.search(name) or words.TIME_LEFT.search(name)
    return bool(timely) and not unit and "#" not in key and not words.OTHER_RATE.search(name)


def is_of_steps(key: str, unit: str) -> bool:
    """Whether a time's name is enough to tie it to the steps, so that it may stand on a line of its own."""
    named = f"{key} {key_of(unit)}".strip()
    plain_clock = words.RUNNING_TIME.search(key) and words.PLAIN_TIME.search(key)
    return is_time(key, unit) and bool(
        words.STEP_TIME.search(named) or words.STEP_RATE.search(named) or plain_clock
    )


def in_unit(unit: str, usual: str) -> float:
    """The factor from a number's unit to that of other lines, as where `1s/step` stands among `980ms/step`."""
    own, wanted = (_UNITS.get(each.partition("/")[0]) for each in (unit, usual))
    return 1.0 if unit == usual else own / wanted if own and wanted else np.nan


def step_times(rows: Rows, units: Mapping[str, str], beside_data_time: bool) -> Rows:
    """`units` has the key and the unit of each time in the rows."""
    step = rows["step"]
    stamps = stamp_clock(rows)
    if "time" not in rows and not in_bursts(day := column(rows, f"_{TIME_OF_DAY}")):
        stamps = day
    in_minutes = not (stamps % 60 > 0).any()
    witnesses = [of_clock("lines", step, stamps, 60 if in_minutes else None)]
    for key, unit in units.items():
        if key != TIME_OF_DAY and np.isfinite(values := column(rows, f"_{key}")).mean() > 0.5:
            witnesses += _readings(key, unit, values, step, beside_data_time)
    witnesses = _with_time_left(witnesses, rows, units)
    arrived = arrival_clock(rows)
    seen = [] if arrived is None else [of_clock(ARRIVED, step, arrived, tick=0)]
    for each in (*witnesses, *seen):
        if each.runs_on:
            each.seconds[column(rows, UNTIMED) == 1] = np.nan
    found = agreed_times([*witnesses, *seen], rows)
    # Lines that arrive faster than they say are replayed, so their arrival settles nothing.
    return agreed_times(witnesses, rows) if DISSENT in found and np.isnan(found["seconds"]).all() else found


def _readings(key: str, unit: str, values: Floats, step: Floats, beside_data_time: bool) -> Iterator[Witness]:
    """Each thing that a number can mean: a rate, a step's time, the time since the line before, or a clock."""
    spelt = key_of(unit)
    name = spelt if words.STEP_TIME.search(spelt) or words.STEP_RATE.search(spelt) else key
    usual = float(np.nanmedian(values))
    error = _last_digit(values) / 2 / usual if usual > 0 else 1.0
    if words.TIME_LEFT.search(name):
        return
    if words.STEP_RATE.search(name):
        yield _stated(key, np.where(values > 0, 1 / values, np.nan), step, True, error)
        return
    scale, named_so = _scale(key, unit, usual), bool(words.STEP_TIME.search(name))
    if not named_so and _rises(values):
        clocks = list(_as_clock(key, unit, values, step, scale))
        yield from clocks
        if any(each.certain for each in clocks) or len(values) > _ENOUGH_RISES:
            return
    counts = np.diff(step, prepend=np.nan)
    every_step = len(step) < 2 or np.median(counts[1:]) == 1
    plain = words.PLAIN_TIME.search(key) and unit != DURATION and not _is_countdown(values)
    of_one_step = named_so or bool(plain and (every_step or beside_data_time or scale == _UNITS["ms"]))
    in_seconds = usual < (_SECONDS_BESIDE_DATA if beside_data_time else _SURELY_SECONDS)
    for each in [scale] if scale else _USUAL_UNITS:
        has_unit = each == scale or (each == 1 and in_seconds)
        yield _stated(key, values * each, step, of_one_step and has_unit, error)
        if not every_step:
            yield Witness(key, values * each / counts, certain=False, error=error)


def _stated(key: str, seconds: Floats, step: Floats, certain: bool, error: float) -> Witness:
    """A step time as it stands, unless it is the mean since the start. That times the steps is a running clock.

    Taking any other time so would multiply its noise, so the steadier of the two readings is the true one.
    """
    clock = seconds * step
    early = np.flatnonzero(clock > 0)[:_EARLY]
    paces = np.diff(clock[early]) / np.diff(step[early])
    if len(paces) > _ENOUGH_RISES and (paces > 0).all():
        drift = _spread(seconds[early][1:])
        if drift > max(_DRIFT, 2 * _spread(paces)):
            return of_clock(key, step, clock, 2 * error * float(np.nanmax(clock)), certain)
    return Witness(key, seconds, certain, error=error)


def _spread(seconds: Floats) -> float:
    """The usual distance from the median, as a share of it."""
    return float(np.median(np.abs(np.log(seconds / np.median(seconds)))))


def _as_clock(key: str, unit: str, values: Floats, step: Floats, scale: float | None) -> Iterator[Witness]:
    named = bool(words.RUNNING_TIME.search(key)) or unit == DURATION
    runs = named or _began_with_the_steps(step, values) or np.nanmedian(values) > _UNIX[0][0]
    scale = scale or _UNITS.get(key.rpartition(" ")[2])  # of a clock, `min` is no minimum
    for each in [scale] if scale else _USUAL_UNITS:
        known = each == scale or (each == 1 and (named or _ticks_in_seconds(step, values)))
        yield of_clock(key, step, values * each, _last_digit(values) * each, bool(known and runs))


def _ticks_in_seconds(step: Floats, values: Floats) -> bool:
    """A clock has fractions and jitter, as a count or a simulated time has not."""
    known = np.isfinite(values)
    paces = np.diff(values[known]) / np.diff(step[known])
    jitters = not np.allclose(paces, paces[0])
    return bool(jitters and _last_digit(values) < 1 and np.median(paces) < _SURELY_SECONDS)


def _is_countdown(values: Floats) -> bool:
    """A step time falls too, but only while it warms up."""
    return len(values) > _ENOUGH_RISES and _rises(-values) and _rises(-values[len(values) // 2 :])


def _scale(key: str, unit: str, usual: float) -> float | None:
    """The seconds in a number's unit, where its line or its size tells."""
    if (written := unit.partition("/")[0]) in _UNITS:
        return _UNITS[written]
    named = [word for word in key.split() if word in _UNITS and word not in ("min", "d", "w", "m", "h")]
    if named:
        return _UNITS[named[-1]]
    return next((scale for least, scale in _UNIX if least < usual < 10 * least), None)


def _rises(values: Floats) -> bool:
    """As a clock does, which may begin again in each epoch. A steady step time also rises, half of the time."""
    changes = np.diff(values[np.isfinite(values)])
    return bool(
        (changes > 0).sum() >= max(2, 5 * (changes < 0).sum()) and np.ptp(values[np.isfinite(values)]) > 0
    )


def _began_with_the_steps(step: Floats, values: Floats) -> bool:
    """Whether the last reading is about what all the steps so far take, at the pace of the readings."""
    known = np.isfinite(values)
    pace = float(np.median(np.diff(values[known]) / np.diff(step[known])))
    return bool(values[known][-1] <= 3 * pace * (step[known][-1] + 1))


def _with_time_left(witnesses: list[Witness], rows: Rows, units: Mapping[str, str]) -> list[Witness]:
    """The time left, over the steps left, is too rough to be read. It can show which guess is right."""
    paces = [
        column(rows, f"_{key}") * _UNITS[unit] / steps
        for key, unit in units.items()
        if words.TIME_LEFT.search(key) and unit in _UNITS
        for steps in (column(rows, LEFT), column(rows, "total") - rows["step"])
    ]
    if any(each.certain and np.isfinite(each.seconds).any() for each in witnesses):
        return witnesses

    def borne_out(guess: Witness) -> bool:
        ratios = (np.log(guess.seconds / pace) for pace in paces)
        finite = (each[np.isfinite(each)] for each in ratios)
        return any(len(each) and abs(np.median(each)) < _ESTIMATE for each in finite)

    return [
        Witness(each.source, each.seconds, borne_out(each), each.runs_on, each.error) for each in witnesses
    ]


def _last_digit(values: Floats) -> float:
    """What the last printed digit is worth; 0 for one that is too small to matter."""
    known = values[np.isfinite(values)]
    for digit in (1, 0.1, 0.01, 0.001):
        if np.allclose(known / digit, (known / digit).round(), rtol=0, atol=1e-4):
            return digit
    return 0.0
