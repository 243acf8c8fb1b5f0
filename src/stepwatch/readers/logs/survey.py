"""Looks over a log whose only steps are a progress bar's, for what shows that it is a training's."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stepwatch.readers.logs.symptoms import sign_in

_LONGEST_LINE = 8192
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


class BareBar(NamedTuple):
    """The bar that is drawn most often."""

    line: int
    text: str
    pattern: str
    may_be_training: bool
    """The log holds nothing else, or speaks of training."""


def bare_bar(lines: Iterable[tuple[int, str]]) -> BareBar | None:
    """None where the lines hold no bar."""
    draws: Counter[str] = Counter()
    last: dict[str, tuple[int, str]] = {}
    others = False
    seen: set[re.Pattern[str]] = set()
    for number, text in lines:
        if drawn := _BAR.search(text):
            total = drawn[0].rpartition("/")[2].partition(" ")[0]
            draws[total] += 1
            last[total] = number, text
        else:
            seen.update(each for each in {_TRAINS, _OF_TRAINING, _OF_EVALUATION} - seen if each.search(text))
            others = others or not (_TRACEBACK.search(text) or sign_in(text))
    if not draws:
        return None
    total = draws.most_common(1)[0][0]
    of_training = _TRAINS in seen or (_OF_TRAINING in seen and _OF_EVALUATION not in seen)
    return BareBar(*last[total], _BAR_PATTERN.format(total=f"(?P<total>{total})"), of_training or not others)


def lines_in(chunks: Iterable[bytes]) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, and each draw of one, with its number."""
    number = 1
    for chunk in chunks:
        lines = chunk.decode(errors="replace").replace("\xa0", " ").split("\n")
        for offset, line in enumerate(lines):
            for text in filter(str.strip, line.split("\r")):
                yield number + offset, text[:_LONGEST_LINE]
        number += len(lines) - 1
