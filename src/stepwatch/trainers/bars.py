"""Progress bars, which are all the timing that Hugging Face's Trainer and Lightning print."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from stepwatch.model.durations import seconds_in
from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import FROM_CLOCK, NUMBER, Rows, Sample, column, numbers
from stepwatch.readers.logs.timing import seconds_from_clock
from stepwatch.readers.patterns import lazy_pattern

NEEDLES = ("it/s", "s/it")
NOT_TRAINING = lazy_pattern(r"(?i)eval|valid|\bval\b|\btest|predict|sanity|infer|generat|sampl(?:e|ing)\b")
"""In the title of a bar."""
EPOCH = lazy_pattern(r"(?i)\bepoch[: \[(#]{0,3}(?P<epoch>\d+)(?: ?/ ?(?P<epochs>\d+))?(?!\d*$)")
"""In what stands before a bar. The number that ends that is the percentage."""
_BAR = lazy_pattern(
    r"%(?:\|[^|]{0,900}\|)? *(?P<step>\d+)/(?P<total>\d+) \[(?P<elapsed>[\d:]+)<[\d:?]+, *"
    r"(?P<rate>[\d.]+)(?P<unit>it/s|s/it)(?P<postfix>[^\]]*)\]"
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
                "_shown": 1 / shown if bar["unit"] == "it/s" else shown,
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
    """Step times. The elapsed time is in whole seconds, and the rate has digits but is smoothed: use both."""
    if "_shown" not in rows:
        return {}
    seconds = np.full(len(rows["step"]), np.nan)
    count = rows.get("_count", rows["step"])
    for part in np.split(np.arange(len(count)), np.flatnonzero(np.diff(count) < 0) + 1):  # a bar an epoch
        seconds[part] = _one_bar(
            count[part], *(column(rows, name)[part] for name in ("_elapsed", "_shown", "_error"))
        )
    return {"seconds": seconds, FROM_CLOCK: seconds}


def _one_bar(step: Floats, elapsed: Floats, shown: Floats, error: Floats) -> Floats:
    since_start = step * shown
    if (np.abs(since_start - elapsed - 0.5) <= 0.5 + since_start * error).all() and np.ptp(shown) > 0:
        # The rate is the mean since the bar began, which makes it a finer clock.
        tick = float(np.max(since_start * error))
        clock, tick = (since_start, tick / 2) if tick < 1 else (elapsed, 1.0)
        return seconds_from_clock(np.append(0, step), np.append(0, clock), tick)[1:]
    coarse = seconds_from_clock(step, elapsed, 1.0)
    counts = np.diff(step, prepend=step[0] - 1)
    # tqdm shows a moving average of intervals over a moving average of counts. Undo it.
    weight = np.empty(len(step))
    average = 0.0 if step[0] <= 1 or elapsed[0] <= shown[0] + 1 else float(np.median(counts))
    before = average
    for row, count in enumerate(counts.tolist()):
        weight[row] = average = _SMOOTHING * count + (1 - _SMOOTHING) * average
    smoothed = shown * weight
    interval = (smoothed - (1 - _SMOOTHING) * np.append(shown[0] * before, smoothed[:-1])) / _SMOOTHING
    rounding = smoothed * error / _SMOOTHING
    gap = np.diff(elapsed, prepend=elapsed[0] - interval[0])
    agrees = (interval > 2 * rounding) & (np.abs(interval - gap) <= 1 + rounding)
    undone = np.where(agrees, interval / counts, np.nan)
    if np.ptp(elapsed) >= 10 and abs(
        np.nansum((undone * counts)[1:]) - gap[1:][agrees[1:]].sum()
    ) > 2 + 0.1 * np.ptp(elapsed):
        return coarse  # the bar is smoothed some other way
    return np.where(agrees, undone, coarse)
