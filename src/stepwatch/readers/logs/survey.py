"""Looks over a log in which no trainer was recognised, for the lines that may be its steps."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import NamedTuple

from stepwatch.readers.logs.symptoms import quoted, sign_in

_MOST_LINES, _LONGEST_LINE, _KEPT, _ENOUGH = 50_000, 2000, 200, 3
_VALUE = r"[\d.]+(?:[eE][-+]?\d+)?"
_COUNTER = re.compile(
    r"(?i)(?<![a-z])(?:step|it|iter|iteration|batch|update|epoch)s?(?:_?(?:num|idx|id))?"
    r"""["']?[ :=#\[(]{0,4}["']? {0,8}(\d+)(?![\d.]*\.\d)(?: ?/ ?(\d+))?"""
)
_FRACTION = re.compile(r"\[ {0,8}(\d+) ?/ ?(\d+)(?:\]| \()")
_LOSS = re.compile(r"""(?i)(?<!val.)loss["']?(?: ?[:=] {0,4}| {1,4})(?=[-\d]|nan)""")
_TIME = re.compile(
    r"(?i)(?<![\w/-])(?<!data )(?<!total )(?<!remaining )"
    r"(?P<label>(?:(?:step|iter|batch)[_ -]?)?(?:time|took|dt|duration|latency)|elapsed)"
    r"""(?:[_ (]{1,2}(?P<named>ms|s|sec|seconds)\)?)?["']?[ :=]{1,4}"""
    rf"(?P<value>{_VALUE}) ?(?P<unit>(?:ms|sec|s)\b)?"
)
_PACE = re.compile(rf"(?P<value>{_VALUE}) ?(?P<unit>ms|sec|s)/(?:step|it|iter|batch)\b")
_BAR = re.compile(r"%(?:\|.*\|)? *\d+/\d+ \[[\d:]+<")
_BAR_PATTERN = r"(?P<step>\d+)/{total} \[(?P<elapsed>[\d:]+)<"
_TRACEBACK = re.compile(r"Traceback \(most|  File \"|^(?:\S+ )?    ")
_TRAINS = re.compile(
    r"(?i)running training|(?:start(?:ing)?|begin(?:ning)?) (?:the )?training|training start|gradient.checkpointing"
    r"|in (?:_inner_training_loop|training_step)$|trainer\.train\(|\.backward\(|find_unused_parameters"
)
_OF_TRAINING = re.compile(r"(?i)\btrain(?:ing|er)\b|train\w*\.py|fine-?tun(?:e\b|ing)|\boptimizer\b")
_OF_EVALUATION = re.compile(
    r"(?i)\b(?:evaluat(?:ion|ing|e)|inference|predicti(?:on|ng))\b|eval\w*\.py|'eval_loss'"
)


class Suggestion(NamedTuple):
    line: int
    text: str
    pattern: str


@dataclass(frozen=True)
class Survey:
    steps: Suggestion | None
    """The line that looks most like a step, if any that is not a bar does."""
    bar: Suggestion | None
    """The progress bar that is drawn most often."""
    bar_may_be_training: bool
    """The log holds nothing else, or speaks of training; and no other line is like a step."""


class _Candidate(NamedTuple):
    line: int
    text: str
    counter: re.Match[str]


def survey(chunks: Iterable[bytes]) -> Survey:
    """What the first lines of a log hold."""
    candidates: dict[str, list[_Candidate]] = defaultdict(list)
    draws: Counter[str] = Counter()
    bars: dict[str, Suggestion] = {}
    others = False
    seen: set[re.Pattern[str]] = set()
    for number, text in islice(_lines(chunks), _MOST_LINES):
        if drawn := _BAR.search(text):
            total = drawn[0].rpartition("/")[2].partition(" ")[0]
            draws[total] += 1
            bars[total] = Suggestion(number, quoted(text), _BAR_PATTERN.format(total=f"(?P<total>{total})"))
            continue
        seen.update(words for words in {_TRAINS, _OF_TRAINING, _OF_EVALUATION} - seen if words.search(text))
        others = others or not (_TRACEBACK.search(text) or sign_in(text))
        for counter in islice((*_COUNTER.finditer(text), *_FRACTION.finditer(text)), 4):
            shape = (
                _literal(text[counter.start() : counter.start(1)])
                + re.sub(r"[^a-zA-Z]+", "", text[counter.end() :])[:4]
            )
            if len(candidates[shape]) < _KEPT:
                candidates[shape].append(_Candidate(number, text, counter))
    best = max(filter(_counts_up, candidates.values()), key=_likeness, default=None)
    steps = _suggestion(best) if best else None
    of_training = _TRAINS in seen or (_OF_TRAINING in seen and _OF_EVALUATION not in seen)
    bar = bars[draws.most_common(1)[0][0]] if bars else None
    return Survey(steps, bar, not steps and (of_training or not others))


def _lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    number = 1
    for chunk in chunks:
        lines = chunk.decode(errors="replace").split("\n")
        for offset, line in enumerate(lines):
            for text in filter(str.strip, line.split("\r")):
                yield number + offset, text[:_LONGEST_LINE]
        number += len(lines) - 1


def _counts_up(lines: list[_Candidate]) -> bool:
    values = [int(each.counter[1][:15]) for each in lines]
    rises, falls = (sum(compare(b, a) for a, b in pairwise(values)) for compare in (int.__gt__, int.__lt__))
    return rises >= _ENOUGH - 1 and rises > 2 * falls


def _likeness(lines: list[_Candidate]) -> tuple[bool, bool, bool, int]:
    last = lines[-1]
    timed = bool(_TIME.search(last.text) or _PACE.search(last.text))
    return bool(_LOSS.search(last.text)), timed, "epoch" not in last.counter[0].lower(), len(lines)


def _suggestion(lines: list[_Candidate]) -> Suggestion:
    """A pattern of the step's number, and of a loss and a time where the line says which they are."""
    number, text, counter = lines[1]
    step = _literal(text[counter.start() : counter.start(1)]) + r"(?P<step>\d+)"
    if counter[2]:
        step += _literal(text[counter.end(1) : counter.start(2)]) + r"(?P<total>\d+)"
    pieces = [(counter.start(), counter.end(), step)]
    if loss := _LOSS.search(text):
        pieces.append((loss.start(), loss.end(), _literal(loss[0]) + r"(?P<loss>[-+\w.]*\w)"))
    if time := _time_piece(text, [each.text for each in lines]):
        pieces.append(time)
    pieces.sort()
    apart = all(one[1] <= other[0] for one, other in pairwise(pieces))
    return Suggestion(number, quoted(text), ".*?".join(piece for _, _, piece in pieces) if apart else step)


def _time_piece(text: str, alike: list[str]) -> tuple[int, int, str] | None:
    """A time counts only with its unit. One that only ever grows, and by much, is a running clock."""
    kind = _PACE if _PACE.search(text) else _TIME
    match = kind.search(text)
    unit = match and (match["unit"] or match.groupdict().get("named"))
    if not match or not unit:
        return None
    shown = [found["value"] for each in alike if (found := kind.search(each))]
    values = [float(value) for value in shown if re.fullmatch(r"\d+\.?\d*", value)]
    running = len(values) > 1 and values == sorted(values) and values[-1] > 1.5 * values[0]
    group = "ms" if unit.lower() == "ms" else "seconds"
    if running or (match.groupdict().get("label") or "").lower() == "elapsed":
        if group == "ms" or not running:
            return None
        group = "elapsed_seconds"
    before, after = (
        text[match.start() : match.start("value")],
        text[match.end("value") : match.end()].rstrip(),
    )
    return (
        match.start(),
        match.end("value") + len(after),
        rf"{_literal(before)}(?P<{group}>[\d.]+){_literal(after)}",
    )


def _literal(text: str) -> str:
    """A pattern for a text, with any amount of padding. A quote becomes a dot, so that a shell can take it."""
    escaped = re.sub(r"[][().*+?|^$\\{}]", r"\\\g<0>", text).replace("'", ".")
    return re.sub(" +", " *", escaped + " " if escaped.endswith(("[", "(")) else escaped)
