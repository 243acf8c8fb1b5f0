"""What the name of a number says that it is. A key is a name's words, in lower case and with spaces between."""

from enum import IntEnum
from functools import lru_cache

from stepwatch.readers.patterns import lazy_pattern

_HELD_OUT = (
    r"(?:eval(?:uat(?:e|ion|ing))?|val|valid(?:at(?:e|ion|ing))?|test(?:ing)?|dev|inference|predict\w*)"
)
_SUFFIX = r"(?: (?:idx|id|index|i|no|num|number|count|train|training))?"
_STEP = r"(?:steps?|it|itr|iters?|iterations?|batch(?:es)?|updates?)"
_PER = r"(?: / | per )"
_SECONDS = r"(?:s|secs?|seconds?)"

HELD_OUT = lazy_pattern(rf"\b{_HELD_OUT}\b")
HELD_OUT_LINE = lazy_pattern(rf"(?i)(?<![\w/.-]){_HELD_OUT}(?![\w/-]|\.\w)")
"""In what stands before a line's numbers, as a word of its own and no part of a path or a name."""
HELD_OUT_LABEL = lazy_pattern(rf"(?i)\b(?:phase|split|mode|stage|type|event)\W{{1,5}}{_HELD_OUT}\b(?![/.-])")
"""Anywhere in a line."""
EPOCH = lazy_pattern(rf"\b(?:epochs?|ep|epo){_SUFFIX}$")
TOTAL = lazy_pattern(rf"\b(?:total|max)(?: train(?:ing)?)? {_STEP}$")
LOSS = lazy_pattern(r"\b(?:loss(?:es)?|nll)\b(?! scale| weight|.*#)")
MAIN_LOSS = lazy_pattern(r"(?:^|\b(?:train|training|total|info|lm) (?:/ )?)loss$")
OF_TRAINING = lazy_pattern(r"\b(?:lr|learning rate|grad norm|gnorm)$|^train \w|^(?:train|ce|xent|ppl)$")

TIME = lazy_pattern(
    r"\b(?:time|times|took|takes|elapsed|wall|walltime|runtime|duration|latency|timestamp|cost|dt|ms|minutes|hours"
    rf"|{_SECONDS})\b|\bts?$"
)
PART_OF_A_STEP = lazy_pattern(
    r"\b(?:data\w*|load\w*|reader|io|forward|fwd|backward|bwd|optim\w*|opt|comm\w*|sync|wait\w*|sav\w+|checkpoint\w*"
    rf"|ckpt|gen|generat\w+|compil\w+|micro\w*|epoch|{_HELD_OUT})\b"
)
PLAIN_TIME = lazy_pattern(
    rf"(?:^|\b(?:train|training|avg|average|mean|total|wall|info) (?:/ )?)"
    rf"(?:time|duration|latency|elapsed|ms|{_SECONDS})(?: \w{{1,7}})?$|\bdt ms$|\b(?:took|takes|in|dt|total)$|#"
)
"""A name that does not say of what it is the time, as `reward time` does."""
CLOCK = lazy_pattern(r"\b(?:ts?|minutes|hours)$|[^ -~]$|^$")
"""More such names, which only a clock has; a name in another language; or none."""
DATA_TIME = lazy_pattern(r"data(?: time| t)?$")
STEP_TIME = lazy_pattern(
    rf"\b(?:{_STEP} (?:/ )?(?:time|duration|latency|cost|t|ms|{_SECONDS})|(?:time|ms|{_SECONDS}){_PER}{_STEP}"
    r"|(?:step|iter|batch)time)\b"
)
STEP_RATE = lazy_pattern(rf"\b(?:{_STEP}{_PER}{_SECONDS}|(?:steps|it|iters|batches|updates) (?:s|sec)|ups)$")
WORK_RATE = lazy_pattern(r"\b(?:tok|tokens?|samples?|examples?|img|images?)s? (?:s|sec)$")
OF_BATCHES = lazy_pattern(r"\b(?:it|itr|iter\w*|batch\w*)\b")
OTHER_RATE = lazy_pattern(rf"{_PER}\w+(?: / \w+)?$")
RUNNING_TIME = lazy_pattern(r"\b(?:elapsed|wall|walltime|runtime|timestamp|total)\b")
TIME_LEFT = lazy_pattern(r"\b(?:eta|remain\w*|left)\b")

_UPDATES = lazy_pattern(
    rf"\b(?:global ?(?:step|iter)s?|num updates|(?:opt|optim|optimizer) steps?){_SUFFIX}$"
)
_STEPS = lazy_pattern(rf"\b(?:steps?|updates?){_SUFFIX}$")
_ITERATIONS = lazy_pattern(rf"\b(?:it|itr|iters?|iterations?){_SUFFIX}$")
_BATCHES = lazy_pattern(rf"\b(?:(?:mini)?batch(?:es)?|micro ?(?:step|iter)s?){_SUFFIX}$")
_NO_COUNT = lazy_pattern(
    rf"(?: per |\b(?:time|ms|{_SECONDS}|tokens) / ){_STEP}$|\b(?:skipped|nan|warmup|remaining)\b"
)


class Counts(IntEnum):
    """What a counter counts. Of several in one line, the highest is the nearest to an optimizer's step."""

    UNNAMED = 0
    BATCHES = 1
    ITERATIONS = 2
    STEPS = 3
    UPDATES = 4


@lru_cache(maxsize=4096)
def is_held_out_loss(name: str) -> bool:
    return bool(LOSS.search(name) and HELD_OUT.search(name)) and "best" not in name


@lru_cache(maxsize=4096)
def counts(name: str) -> Counts | None:
    """What a number of this name would count, if its name says so."""
    if _NO_COUNT.search(name):
        return None
    kinds = (
        (_BATCHES, Counts.BATCHES),
        (_UPDATES, Counts.UPDATES),
        (_STEPS, Counts.STEPS),
        (_ITERATIONS, Counts.ITERATIONS),
    )
    return next((kind for pattern, kind in kinds if pattern.search(name)), None)
