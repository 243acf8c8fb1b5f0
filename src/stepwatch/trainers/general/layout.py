"""Finds, among the lines of a log, those that count a training's steps."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from statistics import median
from typing import NamedTuple

from stepwatch.readers.patterns import lazy_pattern
from stepwatch.trainers.general import times, words
from stepwatch.trainers.general.fields import THOUSANDS, TIME_OF_DAY, NamedNumber, key_of, numbers_in
from stepwatch.trainers.general.words import Counts

_WORTH_A_LOOK = lazy_pattern(r"(?i)step|\bit\b|iter|itr|batch|update|epoch|loss|total time|\[ *\d+ ?/ *\d+\]")
IS_BAR = lazy_pattern(r"(?<!\d)(\d{1,15})/(\d{1,15}) \[[\d:]+<")
_KEPT, _MOST_KINDS, _LONGEST_INTERVAL = 400, 200, 100_000
_DRAWN = ("\b", "━", "[=", "[>", "[.")
_NEARBY, _BLOCK = 4, 40
"""On a line of its own, a loss stands within so many lines of its step, and a time within so many."""
_NO_DIGITS = str.maketrans("", "", "0123456789")
_OF_ONE_SHAPE, _MOST_PARSED = 2000, 300_000
"""Lines that differ only in their digits, and numbers in all. So a log with no steps is refused in seconds."""
_COUNTERS_A_LINE, _WATCHED = 8, 16384
_WORD = lazy_pattern(r"[^\W\d_]+")
_USUAL_INTERVALS = (1, 2, 5, 10, 20, 25, 30, 50, 100, 200, 250, 500, 1000)
"""A counter with no name that rises by another number, such as 640, may count samples."""
_EPOCHS = "it counts epochs, and nothing tells how many steps one has"

Numbers = Mapping[str, NamedNumber]


class CountingLine(NamedTuple):
    number: int
    text: str
    numbers: Numbers
    nearby: dict[str, NamedNumber]
    """The losses and times on the next few lines."""


@dataclass(frozen=True)
class StepLayout:
    """Where the step lines of a log have what. Each is the key of a number."""

    counter: str
    counts: Counts
    micro_batches: tuple[str, ...]
    epoch: str | None
    total: str | None
    loss: str | None
    below: tuple[NamedNumber, ...]
    """One of each loss or time that stands on a line of its own, after the counter's."""
    times: Mapping[str, str]
    """With their units."""
    metered: bool
    """The line has the time spent on data with its mean, as in `Data 0.01 (0.02)`. Such meters time single steps."""
    needle: str
    """Text that each step line holds."""
    doubt: str | None
    """Why these lines may not be a training's steps."""
    lines: tuple[CountingLine, ...]

    def is_step_line(self, numbers: Numbers) -> bool:
        if self.counter not in numbers or is_held_out(numbers, self.loss or self.counter):
            return False
        elsewhere = (None, TIME_OF_DAY, *(each.key for each in self.below))
        own = [key for key in (self.loss, *self.times) if key not in elsewhere]
        return not own or any(key in numbers for key in own)


class LayoutSearch:
    """Takes the lines of a log, and keeps the first few hundred of each kind that has a counter."""

    def __init__(self) -> None:
        self._kinds: dict[str, list[CountingLine]] = defaultdict(list)
        self._early: dict[str, list[CountingLine]] = defaultdict(list)
        """Early draws, which are all that a run has if it ends in its first epoch."""
        self._shapes: Counter[int] = Counter()
        self._parsed = 0

    def add(self, number: int, text: str) -> bool:
        """Says whether enough lines have now been seen."""
        shape = hash(text.translate(_NO_DIGITS))
        self._shapes[shape] += 1
        if self._shapes[shape] > _OF_ONE_SHAPE:
            return False
        numbers = _numbers_of(text)
        counters = _counters(numbers)
        self._parsed += len(numbers)
        if not counters:
            self._add_below(number, numbers)
        for counter in counters:
            kinds, key = self._early if is_early_draw(text, counter) else self._kinds, counter.key
            if len(kinds[key]) < _KEPT if key in kinds else len(kinds) < _MOST_KINDS:
                kinds[key].append(CountingLine(number, text, numbers, {}))
        full = any(len(self._kinds.get(key, ())) == _KEPT for key in numbers)
        return (full and bool(_loss_of(numbers))) or self._parsed > _MOST_PARSED

    def _add_below(self, number: int, numbers: Numbers) -> None:
        """Give a line's loss and times to the counting lines above it."""
        loss = _loss_of(numbers)
        for key, found in numbers.items():
            if (key == loss or times.is_of_steps(key, found.unit)) and not is_held_out(numbers, key):
                reach = _NEARBY if key == loss else _BLOCK
                for line in (
                    lines[-1] for lines in self._kinds.values() if number - lines[-1].number <= reach
                ):
                    line.nearby.setdefault(key, found)

    def best(self, of_training: bool = False) -> StepLayout | None:
        """The lines that are most like steps. A log that is known to be `of_training` needs no loss."""
        kinds = (self._early | self._kinds).items()
        layouts = [found for key, lines in kinds if (found := _layout(key, lines, of_training))]
        finer = {key for each in layouts if not each.doubt for key in each.micro_batches}
        return max((each for each in layouts if each.counter not in finer), key=_likeness, default=None)


class CounterWatch:
    """Follows a job that is still running, whose layout cannot yet be known."""

    def __init__(self) -> None:
        self._last: dict[str, float] = {}

    def risen(self, output: bytes) -> NamedNumber | None:
        """The step counter of the last lines, if it has moved since the last call."""
        moved = None
        for text in output[-_WATCHED:].decode(errors="replace").splitlines():
            numbers = _numbers_of(text)
            counters = [each for each in _counters(numbers) if _counts(each) is not None]
            if counters and (_loss_of(numbers) or max(map(_rank, counters)) >= Counts.STEPS):
                counter = max(counters, key=_rank)
                moved = counter if self._last.get(counter.key, counter.value) != counter.value else moved
                if counter.key in self._last or len(self._last) < _MOST_KINDS:
                    self._last[counter.key] = counter.value
        return moved


def is_held_out(numbers: Numbers, key: str) -> bool:
    """Whether a line says, up to this number, that it is an evaluation's."""
    keys = list(numbers)
    heading = " ".join(numbers[each].before for each in keys[: keys.index(key) + 1]) if key in numbers else ""
    said = words.HELD_OUT.search(key) or words.HELD_OUT_LINE.search(heading)
    return bool(said) and "train" not in key


def may_be_step(text: str) -> bool:
    """Bars have readers of their own, and a record may say that it is an evaluation's."""
    return not (IS_BAR.search(text) or words.HELD_OUT_LABEL.search(text))


def _numbers_of(text: str) -> Numbers:
    """Nothing for a line that cannot be a step's."""
    try:
        return numbers_in(text) if _WORTH_A_LOOK.search(text) and may_be_step(text) else {}
    except ValueError:
        return {}


def is_early_draw(text: str, counter: NamedNumber) -> bool:
    """Keras draws a line again and again, with means since its epoch began. The last draw tells all."""
    return bool(counter.total and counter.value < counter.total and any(mark in text for mark in _DRAWN))


def _counters(numbers: Numbers) -> list[NamedNumber]:
    """The numbers of a line that may count steps or epochs of a training."""
    loss = _loss_of(numbers)
    whole = (each for each in numbers.values() if each.value.is_integer())
    counters = (each for each in whole if _counts(each) is not None or words.EPOCH.search(each.key))
    counters = (each for each in counters if loss or each.key or each.total)
    return [each for each in islice(counters, _COUNTERS_A_LINE) if not is_held_out(numbers, loss or each.key)]


def _rank(counter: NamedNumber) -> Counts:
    return _counts(counter) or Counts.UNNAMED


def _counts(number: NamedNumber) -> Counts | None:
    if words.EPOCH.search(number.key) or "/" in number.unit:
        return None
    named = words.counts(number.key if number.unit in ("", THOUSANDS) else number.unit)
    leads = not number.key  # as in `[100] loss=2.8`
    return Counts.UNNAMED if named is None and (number.total or leads) and not number.unit else named


def _loss_of(keys: Iterable[str]) -> str | None:
    return _loss_among(tuple(keys))


@lru_cache(maxsize=256)
def _loss_among(keys: tuple[str, ...]) -> str | None:
    losses = [key for key in keys if words.LOSS.search(key) and not words.HELD_OUT.search(key)]
    return min(losses, key=lambda key: not words.MAIN_LOSS.search(key), default=None)


def _layout(counter: str, lines: list[CountingLine], of_training: bool) -> StepLayout | None:
    steps = len({line.numbers[counter].value for line in lines})
    shown = Counter(key for line in lines for key in line.numbers)
    usual = [key for key, count in shown.items() if count >= steps / 2]
    units = {
        key: next(line.numbers[key].unit for line in reversed(lines) if key in line.numbers) for key in usual
    }
    loss = _loss_of(usual)
    lines = [line for line in lines if not loss or loss in line.numbers]
    if not lines or not _counts_up([line.numbers[counter] for line in lines], bool(loss)):
        return None
    clocks = {key: unit for key, unit in units.items() if key != counter and times.is_time(key, unit)}
    counts = _counts(lines[-1].numbers[counter])
    if micro_batches := _micro_batches(counter, lines):  # the time of one of those is not the step's
        clocks = {
            key: unit for key, unit in clocks.items() if not words.OF_BATCHES.search(times.name_of(key, unit))
        }
    below = _usually_below(lines, steps, usual)
    clocks |= {key: each.unit for key, each in below.items() if times.is_of_steps(key, each.unit)}
    return StepLayout(
        counter,
        counts or Counts.UNNAMED,
        micro_batches,
        _epoch_of(counter, usual),
        next((key for key in usual if words.TOTAL.search(key) and key != counter), None),
        loss,
        tuple(below.values()),
        clocks,
        any(words.DATA_TIME.search(key) and f"{key}#2" in usual for key in usual),
        _needle(lines[-1].numbers, counter, loss),
        _doubt(counter, counts, lines, [*usual, *below], clocks, of_training),
        tuple(lines),
    )


def _micro_batches(counter: str, lines: list[CountingLine]) -> tuple[str, ...]:
    """The other counters of these lines that are further from the optimizer, and rise at least twice as fast."""
    numbers = lines[-1].numbers
    others = (each for each in _counters(numbers) if _counts(each) is not None)
    finer = (each.key for each in others if _rank(each) < _rank(numbers[counter]))
    return tuple(key for key in finer if _interval(key, lines) >= 2 * _interval(counter, lines))


def _interval(counter: str, lines: list[CountingLine]) -> float:
    """By how much it usually rises."""
    values = [line.numbers[counter].value for line in lines if counter in line.numbers]
    return median([after - before for before, after in pairwise(values) if after > before] or [1])


def _usually_below(lines: list[CountingLine], steps: int, own: list[str]) -> dict[str, NamedNumber]:
    """The loss and the times that follow most steps, and that their own lines lack."""
    shown = Counter(key for line in lines for key in line.nearby)
    found = {key: each for line in lines for key, each in line.nearby.items() if shown[key] > steps / 2}
    loss = None if _loss_of(own) else _loss_of(found)
    wanted = (key for key, each in found.items() if key == loss or times.is_of_steps(key, each.unit))
    return {key: found[key] for key in wanted if key not in own}


def _counts_up(counter: list[NamedNumber], with_loss: bool) -> bool:
    """One that is always at its total has a line for each epoch."""
    if len(counter) > 1 and all(each.value == each.total != 1 for each in counter):
        return True
    if sum(before.total != after.total for before, after in pairwise(counter)) > max(len(counter) / 2, 2):
        return False  # as in `Batch 3/1200`, where 3 is the epoch
    changes = [after.value - before.value for before, after in pairwise(counter)]
    rises, falls = sum(change > 0 for change in changes), sum(change < 0 for change in changes)
    needed = 1 if with_loss and _rank(counter[0]) >= Counts.ITERATIONS else 2
    return rises >= max(needed, falls)


def _epoch_of(counter: str, keys: list[str]) -> str | None:
    """In `[2/90][10/900]` the epoch has no name, and stands just before the step."""
    named = next((key for key in keys if words.EPOCH.search(key) and key != counter), None)
    first = counter.removesuffix("#2")
    return named or (first if first != counter and first in keys else None)


def _doubt(
    counter: str,
    counts: Counts | None,
    lines: list[CountingLine],
    keys: list[str],
    clocks: Mapping[str, str],
    of_training: bool,
) -> str | None:
    following = lines[-1].numbers.get(f"{counter}#2")
    if counts is None or (following and following.total):
        return _EPOCHS
    trains = (
        (of_training and counts >= Counts.ITERATIONS)
        or _loss_of(keys)
        or any(map(words.OF_TRAINING.search, keys))
        or (counts >= Counts.BATCHES and any(map(words.EPOCH.search, keys)))
    )
    timed = [
        key
        for key in clocks
        if key != TIME_OF_DAY and not (words.RUNNING_TIME.search(key) or words.TIME_LEFT.search(key))
    ]
    if not trains and not (timed and counts >= Counts.ITERATIONS):
        return "nothing shows that it is training"
    interval = _interval(counter, lines)
    if counts is not Counts.UNNAMED:
        return None if interval <= _LONGEST_INTERVAL else "it rises so fast that it may count tokens"
    per_step = any(words.STEP_TIME.search(f"{key} {key_of(clocks[key])}") for key in timed)
    first = lines[0].numbers[counter]
    bare = not first.total and "ms" not in clocks.values()
    always_evaluated = first.value != first.total and any(map(words.HELD_OUT.search, keys))
    if interval == 1 and not per_step and (bare or always_evaluated):
        return "its counter has no name, and may count epochs"
    if interval in _USUAL_INTERVALS or per_step or any(map(words.DATA_TIME.search, keys)):
        return None if _loss_of(keys) or timed else "nothing shows that it is training"
    return "its counter has no name, and may count samples"


def _needle(numbers: Numbers, counter: str, loss: str | None) -> str:
    """The counter's own word; or where it has none, that of the loss. The empty text is in every line."""
    return next(filter(None, (word_of(numbers[key]) for key in (counter, loss) if key)), "")


def word_of(number: NamedNumber) -> str:
    """The last word of a number's name, as it is written; empty if it has none."""
    return "" if "#" in number.key else "".join(_WORD.findall(number.before)[-1:])


def _likeness(layout: StepLayout) -> tuple[bool, bool, bool, Counts, int]:
    timed = bool(layout.times.keys() - {TIME_OF_DAY})
    return layout.doubt is None, layout.loss is not None, timed, layout.counts, len(layout.lines)


def pattern_for(layout: StepLayout) -> str | None:
    """A pattern that takes the counter for the step. A quote becomes a dot, so that a shell can take it."""
    if layout.doubt == _EPOCHS:
        return None
    line = layout.lines[-1]
    counter = line.numbers[layout.counter]
    before = re.sub(
        r"[][().*+?|^$\\{}]", r"\\\g<0>", counter.before[-20:].rpartition("|")[2].strip()
    ).replace("'", ".")
    total = rf" ?/ *{counter.total:.0f}\b" if counter.total else ""
    return rf"{re.sub(' +', ' *', before)} *(?P<step>\d+){total}"
