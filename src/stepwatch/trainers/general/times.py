"""The step times that a line's numbers may stand for, for the log's other clocks to choose from."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from stepwatch.model.durations import UNIT_SECONDS
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import ARRIVED, DISSENT, Rows, column
from stepwatch.readers.logs.clocks import arrival_clock, in_bursts, seconds_from_clock, stamp_clock
from stepwatch.readers.logs.witnesses import Witness, agreed_times, of_clock
from stepwatch.trainers.general import words
from stepwatch.trainers.general.fields import DURATION, TIME_OF_DAY, key_of

UNTIMED = "_untimed"
"""Marks a line that follows an unknown number of steps."""
EPOCH, IN_EPOCH, LEFT = "_epoch", "_in_epoch", "_left"
"""A line's epoch, and the steps done and left in that."""
HELD_OUT_LOSS = "_held_out_loss"
_UNITS = {**UNIT_SECONDS, "us": 1e-6, "µs": 1e-6, "msec": 1e-3, "msecs": 1e-3, DURATION: 1.0}
_UNIX = ((1e9, 1.0), (1e12, 1e-3))
"""Where Unix times in seconds and in milliseconds begin."""
_SURELY_SECONDS = 3
"""A step time with no unit is in seconds if it is under this. No training takes so few milliseconds a step."""
_USUAL_UNITS = (1.0, 1e-3)
_ESTIMATE = 0.3
"""The error of a pace that comes from the time left, which is a mean that includes the warm-up."""
_ENOUGH_RISES = 7
_ENOUGH_MEANS, _NOTABLE = 6, 0.01
"""So many lines can show a mean since the start. It matters if it is off the pace by this share."""
_STEADY = 0.03
"""The share within which the time left must fall alike from line to line, to be a clock."""
_SOON = 60
"""Seconds left that may be a rough estimate of none."""


def is_time(key: str, unit: str) -> bool:
    """Whether a number may tell how long steps take."""
    spelt = key_of(unit)
    if words.STEP_TIME.search(spelt) or words.STEP_RATE.search(spelt) or key == TIME_OF_DAY:
        return True
    name = key.partition("#")[0]
    if words.WORK_RATE.search(name):
        return False
    if "/" in unit or (words.PART_OF_A_STEP.search(name) and not words.TIME_LEFT.search(name)):
        return False
    if words.STEP_TIME.search(name) or words.STEP_RATE.search(name):
        return "#" not in key or unit in _UNITS
    if unit in _UNITS:
        return unit not in ("m", "d", "w") or bool(words.TIME.search(name))
    timely = words.TIME.search(name) or words.TIME_LEFT.search(name)
    return bool(timely) and not unit and "#" not in key and not words.OTHER_RATE.search(name)


def name_of(key: str, unit: str) -> str:
    """A unit such as `s/it` says more than a name."""
    spelt = key_of(unit)
    return spelt if words.STEP_TIME.search(spelt) or words.STEP_RATE.search(spelt) else key


def is_of_steps(key: str, unit: str) -> bool:
    """Whether a time's name is enough to tie it to the steps, so that it may stand on a line of its own."""
    named = name_of(key, unit)
    plain_clock = words.RUNNING_TIME.search(key) and words.PLAIN_TIME.search(key)
    return is_time(key, unit) and bool(
        words.STEP_TIME.search(named) or words.STEP_RATE.search(named) or plain_clock
    )


def in_unit(unit: str, usual: str) -> float:
    """The factor from a number's unit to that of other lines, as where `1s/step` stands among `980ms/step`."""
    own, wanted = (_UNITS.get(each.partition("/")[0]) for each in (unit, usual))
    return 1.0 if unit == usual else own / wanted if own and wanted else np.nan


def step_times(rows: Rows, units: Mapping[str, str], metered: bool) -> Rows:
    """`units` has the key and the unit of each time in the rows."""
    step = rows["step"]
    stamps = stamp_clock(rows)
    if "time" not in rows and not in_bursts(day := column(rows, f"_{TIME_OF_DAY}")):
        stamps = day
    in_minutes = not (stamps % 60 > 0).any()
    witnesses = [of_clock("lines", step, stamps, 60 if in_minutes else None)]
    for key, unit in units.items():
        if key != TIME_OF_DAY and np.isfinite(column(rows, f"_{key}")).mean() > 0.5:
            witnesses += _readings(key, unit, rows, metered)
    witnesses = _with_time_left(witnesses, rows, units)
    arrived = arrival_clock(rows)
    seen = [] if arrived is None else [of_clock(ARRIVED, step, arrived, tick=0)]
    for each in (*witnesses, *seen):
        if each.runs_on:
            each.seconds[column(rows, UNTIMED) == 1] = np.nan
    found = agreed_times([*witnesses, *seen], rows)
    # Lines that arrive faster than they say are replayed, so their arrival settles nothing.
    return agreed_times(witnesses, rows) if DISSENT in found and np.isnan(found["seconds"]).all() else found


def _readings(key: str, unit: str, rows: Rows, metered: bool) -> Iterator[Witness]:
    """Each thing that a number can mean: a rate, a step's time, the time since the line before, or a clock."""
    name, values, step = name_of(key, unit), rows[f"_{key}"], rows["step"]
    usual = float(np.nanmedian(values))
    error = _last_digit(values) / 2 / usual if usual > 0 else 1.0
    if words.TIME_LEFT.search(name):
        return
    if words.STEP_RATE.search(name):
        yield _stated(key, np.where(values > 0, 1 / values, np.nan), rows, True, error)
        return
    scale, named_so = _scale(key, unit, usual), bool(words.STEP_TIME.search(name))
    changes = _changes(values, rows)
    if not named_so and _rises(changes):
        clocks = list(_as_clock(key, unit, values, step, scale))
        yield from clocks
        if any(each.certain for each in clocks) or len(values) > _ENOUGH_RISES:
            return
    counts = np.diff(step, prepend=np.nan)
    every_step = len(step) < 2 or np.median(counts[1:]) == 1
    may_be_clock = len(changes) == 1 and changes[0] > 0
    plain = words.PLAIN_TIME.search(key) and unit != DURATION and not (may_be_clock or _is_countdown(changes))
    of_one_step = named_so or bool(plain and (every_step or metered))
    for each in [scale] if scale else _USUAL_UNITS:
        has_unit = each == scale or (each == 1 and usual < _SURELY_SECONDS)
        yield _stated(key, values * each, rows, of_one_step and has_unit, error)
        if not every_step:
            yield Witness(key, values * each / counts, certain=False, error=error)


def _stated(key: str, seconds: Floats, rows: Rows, certain: bool, error: float) -> Witness:
    """A step time as it stands, unless it is the mean since the run or its epoch began.

    Such a mean, times the steps that it covers, is a running clock.
    """
    for covered in (rows["step"], column(rows, IN_EPOCH)):
        known = seconds * covered > 0
        first = known & (np.cumsum(np.diff(covered, prepend=-1) <= 0) == 0)
        clock = np.where(known, seconds * covered, np.nan)
        if _is_mean_since_start(seconds[first], covered[first]) or _fits_timestamps_better(
            clock, seconds, rows
        ):
            return of_clock(key, rows["step"], clock, 2 * error * float(np.nanmax(clock)), certain)
    return Witness(key, seconds, certain, error=error)


def _fits_timestamps_better(clock: Floats, seconds: Floats, rows: Rows) -> bool:
    """Whether the lines' timestamps follow the clock that a mean would be, and not the times as they stand."""
    stamped, by_clock = (seconds_from_clock(rows["step"], each, 0) for each in (stamp_clock(rows), clock))
    both = (stamped > 0) & (by_clock > 0)
    if both.sum() < _ENOUGH_MEANS:
        return False
    as_mean, as_stated = (np.abs(np.log(each / stamped))[both].mean() for each in (by_clock, seconds))
    return bool(as_mean < as_stated / 2)


def _is_mean_since_start(seconds: Floats, step: Floats) -> bool:
    """Such a mean spreads the cost of starting over ever more steps, so it nears the pace as one over their number."""
    if len(step) < _ENOUGH_MEANS or step[0] > 2 * (step[-1] - step[-2]) + 1:
        return False
    clock = seconds * step
    pace = (clock[-1] - clock[0]) / (step[-1] - step[0])
    expected = (clock[0] + pace * (step - step[0])) / step
    misfit = np.median(np.abs(np.log(seconds / expected))[1:-1])
    excess = np.median(np.abs(np.log(seconds / pace)))
    runs_on = (np.diff(clock[:_ENOUGH_MEANS]) > 0).all()  # later, rounding may hide a line's share
    return bool(runs_on and excess > _NOTABLE and misfit < excess / 4)


def _as_clock(key: str, unit: str, values: Floats, step: Floats, scale: float | None) -> Iterator[Witness]:
    named = bool(words.RUNNING_TIME.search(key)) or unit == DURATION
    of_the_run = words.PLAIN_TIME.search(key) or words.CLOCK.search(key)
    runs = named or (of_the_run and _began_with_the_steps(step, values)) or np.nanmedian(values) > _UNIX[0][0]
    scale = scale or _UNITS.get(key.rpartition(" ")[2])  # of a clock, `min` is no minimum
    in_seconds = np.median(_paces(step, values)) < _SURELY_SECONDS and (named or _jitters(step, values))
    for each in [scale] if scale else _USUAL_UNITS:
        known = each == scale or (each == 1 and in_seconds)
        yield of_clock(key, step, values * each, _last_digit(values) * each, bool(known and runs))


def _paces(step: Floats, clock: Floats) -> Floats:
    """What a step adds to a clock, between each reading and the next."""
    known = np.isfinite(clock)
    return np.diff(clock[known]) / np.diff(step[known])


def _jitters(step: Floats, values: Floats) -> bool:
    """A clock has fractions and jitter, as a count or a simulated time has not."""
    paces = _paces(step, values)
    return _last_digit(values) < 1 and not np.allclose(paces, paces[0])


def _is_countdown(changes: Floats) -> bool:
    """A step time falls too, but only while it warms up."""
    return len(changes) >= _ENOUGH_RISES and _rises(-changes) and _rises(-changes[len(changes) // 2 :])


def _scale(key: str, unit: str, usual: float) -> float | None:
    """The seconds in a number's unit, where its line or its size tells."""
    if (written := unit.partition("/")[0]) in _UNITS:
        return _UNITS[written]
    named = [word for word in key.split() if word in _UNITS and word not in ("min", "d", "w", "m", "h")]
    if named:
        return _UNITS[named[-1]]
    return next((scale for least, scale in _UNIX if least < usual < 10 * least), None)


def _changes(values: Floats, rows: Rows) -> Floats:
    """From line to line, but for the falls of a clock that begins again with an epoch."""
    known = np.isfinite(values)
    changes = np.diff(values[known])
    new_epoch = np.diff(column(rows, EPOCH)[known]) > 0
    return changes if new_epoch.all() else changes[~(new_epoch & (changes < 0))]


def _rises(changes: Floats) -> bool:
    """As a clock does. A steady step time also rises, half of the time."""
    return bool((changes > 0).sum() >= max(2, 5 * (changes < 0).sum()))


def _began_with_the_steps(step: Floats, values: Floats) -> bool:
    """Whether the last reading is about what all the steps so far take, at the pace of the readings."""
    known = np.isfinite(values)
    pace = float(np.median(_paces(step, values)))
    return bool(values[known][-1] <= 3 * pace * (step[known][-1] + 1))


def _with_time_left(witnesses: list[Witness], rows: Rows, units: Mapping[str, str]) -> list[Witness]:
    """The time left is read only where it falls steadily. Over the steps left, it can show which guess is right."""
    if any(each.certain and np.isfinite(each.seconds).any() for each in witnesses):
        return witnesses
    step, left = rows["step"], _time_left(rows, units)
    paces = [left / steps for steps in (column(rows, LEFT), column(rows, "total") - step)]
    falls = -np.diff(left) / np.diff(step)
    steady = (
        len(falls) >= _ENOUGH_MEANS - 1 and np.quantile(np.abs(falls / np.median(falls) - 1), 0.8) < _STEADY
    )
    countdown = [of_clock("left", step, -left, tick=0)] if steady else []

    def borne_out(guess: Witness) -> bool:
        ratios = (np.log(guess.seconds / pace) for pace in paces)
        finite = (each[np.isfinite(each)] for each in ratios)
        return any(len(each) and abs(np.median(each)) < _ESTIMATE for each in finite)

    return [*(replace(each, certain=borne_out(each)) for each in witnesses), *countdown]


def _time_left(rows: Rows, units: Mapping[str, str]) -> Floats:
    """In seconds; NaN where the lines do not give it with a unit."""
    for key, unit in units.items():
        if words.TIME_LEFT.search(key) and (scale := _UNITS.get(unit or key.rpartition(" ")[2])):
            return column(rows, f"_{key}") * scale
    return np.full(len(rows["step"]), np.nan)


def evaluates_between_lines(rows: Rows) -> bool:
    """Whether most lines have a new epoch or validation loss. Some loops repeat that loss until the next one."""
    new_loss = np.abs(np.diff(column(rows, HELD_OUT_LOSS), prepend=np.inf)) > 0
    new_epoch = np.diff(np.floor(column(rows, EPOCH)), prepend=np.nan) == 1
    return bool((new_loss | new_epoch).mean() > 0.5)


def has_time_left(rows: Rows, units: Mapping[str, str]) -> bool:
    """Whether the last line expects training to go on for longer than it takes to print two more."""
    left = _time_left(rows, units)
    left = left[np.isfinite(left)]
    return len(left) > 1 and bool(left[-1] > _SOON + 2 * np.median(np.abs(np.diff(left))))


def _last_digit(values: Floats) -> float:
    """What the last printed digit is worth; 0 for one that is too small to matter."""
    known = values[np.isfinite(values)]
    for digit in (1, 0.1, 0.01, 0.001):
        if np.allclose(known / digit, (known / digit).round(), rtol=0, atol=1e-4):
            return digit
    return 0.0
