"""Progress bars, which are all the timing that Hugging Face's Trainer and Lightning print."""

import re
from collections.abc import Iterator

import numpy as np

from stepwatch.model.durations import seconds_in
from stepwatch.model.run import Facts
from stepwatch.model.steps import Floats
from stepwatch.readers.dialect import Rows, Sample, column
from stepwatch.readers.logs.reading import FROM_CLOCK
from stepwatch.readers.logs.timing import seconds_from_clock

NEEDLES = ("it/s", "s/it")
_BAR = re.compile(
    r"%(?:\|[^|]{0,300}\|)? *(?P<step>\d+)/(?P<total>\d+) \[(?P<elapsed>[\d:]+)<[\d:?]+, *"
    r"(?P<rate>[\d.]+)(?P<unit>it/s|s/it)(?P<postfix>[^\]]*)\]"
)
_OPENED = re.compile(r"%(?:\|[^|]{0,300}\|)? *0/(\d+) \[00:00<\?")
_PREFIX = re.compile(r".*(?:\dZ|pid=\d+[^)]*\)|\|) ")
_TITLE = re.compile(r"([^\W\d][^:\]]*):[ :]*\d+$")
_SMOOTHING = 0.3
"""tqdm's default weight for the newest interval."""
_LAST_DIGIT = 0.01


def bars(text: str) -> Iterator[tuple[str, Sample, str]]:
    """Each bar in a line that has advanced: its title, its numbers and what follows the rate."""
    for bar in _BAR.finditer(text):
        shown = float(bar["rate"])
        if not shown or not int(bar["step"]):
            continue
        values = {
            "step": float(bar["step"]),
            "total": float(bar["total"]),
            "_elapsed": elapsed_seconds(bar["elapsed"]),
            "_shown": 1 / shown if bar["unit"] == "it/s" else shown,
            "_error": _LAST_DIGIT / shown,
        }
        yield _title(text, bar.start()), values, bar["postfix"]


def elapsed_seconds(shown: str) -> float:
    """tqdm leaves out the hours while there are none."""
    return seconds_in(f"0:{shown}" if shown.count(":") == 1 else shown)


def opened(text: str) -> Iterator[tuple[str, float]]:
    """The title and total of each bar in a line that has yet to advance."""
    for bar in _OPENED.finditer(text):
        yield _title(text, bar.start()), float(bar[1])


def _title(text: str, end: int) -> str:
    title = _TITLE.search(_PREFIX.sub("", text[max(0, end - 80) : end], count=1))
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
