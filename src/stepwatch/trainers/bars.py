"""Progress bars, which are all the timing that Hugging Face's Trainer and Lightning print."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stepwatch.model.durations import seconds_in
from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats, Mask
from stepwatch.readers.dialect import FROM_CLOCK, NUMBER, Rows, Sample, column, numbers, select
from stepwatch.readers.logs.clocks import line_clock, resolution_of, seconds_from_clock
from stepwatch.readers.patterns import lazy_pattern

NEEDLES = ("it/s", "s/it", "step/s", "s/step", "batch/s", "s/batch", "iter/s", "steps/s", "batches/s")
NOT_TRAINING = lazy_pattern(r"(?i)eval|valid|\bval\b|\btest|predict|sanity|infer|generat|sampl(?:e|ing)\b")
"""In the title of a bar."""
EPOCH = lazy_pattern(r"(?i)\bepoch[: \[(#]{0,3}(?P<epoch>\d+)(?: ?/ ?(?P<epochs>\d+))?(?!\d*$)")
"""In what stands before a bar. The number that ends that is the percentage."""
_COUNTED = "(?:iter|it|steps?|batch(?:es)?)"
_BAR = lazy_pattern(
    r"%(?:\|[^|]{0,900}\|)? *(?P<step>\d+)/(?P<total>\d+) \[(?P<elapsed>[\d:]+)<[\d:?]+, *"
    rf"(?P<rate>[\d.]+)(?P<unit> ?{_COUNTED}/s|s/ ?{_COUNTED})(?P<postfix>[^\]]*)\]"
)
_OPENED = lazy_pattern(r"%(?:\|[^|]{0,900}\|)? *0/(\d+) \[00:00<\?")
_PREFIX = lazy_pattern(r".*(?:\dZ|pid=\d+[^)]*\)|\|) ")
_TITLE = lazy_pattern(r"([^\W\d][^:\]]*):[ :]*\d+$")
_LOSS_AFTER = lazy_pattern(rf"(?<!val_)loss(?:_step)?=({NUMBER})")
_LOSS_BEFORE = lazy_pattern(rf"(?i)(?<!val.)\bloss(?:: ?| ?= ?| )(?:tensor\()?({NUMBER})(?!\d*$)")
_LONGEST_HEADING = 160
_SMOOTHING = 0.3
"""tqdm's default weight for the newest interval."""
_LAST_DIGIT = 0.01
_DELAY, _DRIFT = 2.0, 0.01
"""Another clock is borne out if it stays within so many seconds of the elapsed time, and such a share of it."""
_UNSMOOTHED_TICK = 0.15
"""Undoing the smoothing triples any disturbance of the rate, and the elapsed time cannot check one short step.

So the result counts as a clock of this resolution, by which short steps share their mean over three seconds,
or over a fifth of a shorter bar.
"""


class Bar(NamedTuple):
    heading: str
    """All that stands before it, up to its percentage."""
    values: Sample
    postfix: str
    """What follows the rate."""

    @property
    def title(self) -> str:
        return _title(self.heading)

    @property
    def loss(self) -> Sample:
        found = _LOSS_AFTER.search(self.postfix) or _LOSS_BEFORE.search(self.heading)
        return numbers({"loss": found[1]}) if found else {}


@lru_cache(maxsize=1)
def bars(text: str) -> list[Bar]:
    """Each bar in a line that has advanced. Several dialects ask about the same line."""
    found, start = [], 0
    for bar in _BAR.finditer(text):
        heading, start = text[max(start, bar.start() - _LONGEST_HEADING) : bar.start()], bar.end()
        shown = float(bar["rate"])
        if shown and int(bar["step"]):
            values = {
                "step": float(bar["step"]),
                "total": float(bar["total"]),
                "_elapsed": elapsed_seconds(bar["elapsed"]),
                "_shown": 1 / shown if bar["unit"].endswith("/s") else shown,
                "_error": _LAST_DIGIT / shown,
            }
            found.append(Bar(heading, values, bar["postfix"]))
    return found


@lru_cache(maxsize=64)
def elapsed_seconds(shown: str) -> float:
    """tqdm leaves out the hours while there are none."""
    return seconds_in(f"0:{shown}" if shown.count(":") == 1 else shown)


def opened(text: str) -> Iterator[tuple[str, float]]:
    """The title and total of each bar in a line that has yet to advance."""
    for bar in _OPENED.finditer(text):
        yield _title(text[: bar.start()]), float(bar[1])


def _title(heading: str) -> str:
    title = _TITLE.search(_PREFIX.sub("", heading[-80:], count=1))
    return title[1].strip() if title else ""


def times(rows: Rows, facts: Facts) -> Rows:
    """Step times, by the finest clock that each bar's elapsed time bears out."""
    drawn = np.flatnonzero(np.isfinite(column(rows, "_shown")))
    if not len(drawn):
        return {}
    seconds = np.full(len(rows["step"]), np.nan)
    count = rows.get("_count", rows["step"])
    for part in np.split(drawn, np.flatnonzero(_begins_again(count[drawn], rows["_elapsed"][drawn])) + 1):
        seconds[part] = _one_bar(select(rows, part), count[part])
    return {"seconds": seconds, FROM_CLOCK: seconds}


def _begins_again(count: Floats, elapsed: Floats) -> Mask:
    return (np.diff(count) <= 0) | (np.diff(elapsed) < 0)


def _one_bar(rows: Rows, count: Floats) -> Floats:
    """The elapsed time is in whole seconds. The rate has digits, but is a mean of one of two kinds."""
    step, elapsed, shown, error = (rows[name] for name in ("step", "_elapsed", "_shown", "_error"))
    printed = line_clock(rows)
    if len(step) > 1 and resolution_of(printed) == 0 and np.ptp(printed - elapsed) <= _DELAY:
        return seconds_from_clock(step, printed, 0)
    since_start = count * shown
    if (np.abs(since_start - elapsed - 0.5) <= 0.5 + since_start * error).all() and (
        np.ptp(shown) > 0 or len(step) == 1
    ):
        tick = float(np.max(since_start * error))
        clock, tick = (np.maximum.accumulate(since_start), tick / 2) if tick < 1 else (elapsed, 1.0)
        return seconds_from_clock(np.append(step[0] - count[0], step), np.append(0, clock), tick)[1:]
    intervals = _unsmoothed(count, elapsed, shown, error)
    clock = np.cumsum(intervals)
    if len(step) < 2 or np.ptp((clock - elapsed)[1:]) > _DELAY + _DRIFT * np.ptp(elapsed):
        return seconds_from_clock(step, elapsed, 1.0)  # the bar is smoothed some other way
    seconds = seconds_from_clock(step, clock, min(_UNSMOOTHED_TICK, np.ptp(clock) / 100))
    if count[0] == 1:
        seconds[0] = intervals[0]
    return seconds


def _unsmoothed(count: Floats, elapsed: Floats, shown: Floats, error: Floats) -> Floats:
    """The time between draws. tqdm shows a moving average of those over a moving average of the counts."""
    counts = np.diff(count, prepend=count[0] - 1)
    weight = np.empty(len(count))
    average = 0.0 if count[0] <= 1 or elapsed[0] <= shown[0] + 1 else float(np.median(counts))
    before = average
    for row, added in enumerate(counts.tolist()):
        weight[row] = average = _SMOOTHING * added + (1 - _SMOOTHING) * average
    smoothed = shown * weight
    undone = (smoothed - (1 - _SMOOTHING) * np.append(shown[0] * before, smoothed[:-1])) / _SMOOTHING
    rounding = smoothed * error / _SMOOTHING
    gap = np.diff(elapsed, prepend=elapsed[0] - undone[0])
    intervals = np.where((undone > 2 * rounding) & (np.abs(undone - gap) <= 1 + rounding), undone, gap)
    # tqdm draws ten times a second. Several steps in a longer gap mean that draws were lost, with their averages.
    as_shown = shown * counts
    return np.where((counts > 1) & (gap > 1) & (np.abs(as_shown - gap) <= 1), as_shown, intervals)
