"""How each trainer starts. A new one is a function from a Request to a Start, and a line in `TRAINERS`.

Such a function raises ValueError, with a sentence for the suite's author, for a request that cannot work.
"""

import re
from collections.abc import Callable

from stepwatch.errors import did_you_mean
from stepwatch.trainers.builtin.command import start_builtin, start_speeds
from stepwatch.trainers.maxtext.command import start_maxtext
from stepwatch.trainers.maxtext.rules import MaxTextRules
from stepwatch.trainers.profiling import under_profiler
from stepwatch.trainers.rules import Rules
from stepwatch.trainers.start import Request, Start
from stepwatch.trainers.torch_hook.command import with_hook
from stepwatch.trainers.torchrun import start_primus, start_torchrun

TRAINERS: dict[str, Callable[[Request], Start]] = {
    "builtin": start_builtin,
    "maxtext": start_maxtext,
    "torchrun": start_torchrun,
    "primus": start_primus,
}
_INTERNAL = {"speeds": start_speeds}
"""What stepwatch launches for its own ends, and offers to nobody."""
RULES: dict[str, Rules] = {"maxtext": MaxTextRules()}


def rules_of(trainer: str | None) -> Rules:
    """What else is known of a trainer, by its name in a suite or in a run."""
    return RULES.get((trainer or "").lower(), Rules())


def start(request: Request) -> Start:
    """How to start a benchmark, under its profiler if it has one."""
    profiler = request.benchmark.profile
    if profiler is None:
        return _start_measured(request)
    rules = rules_of(request.benchmark.trainer)
    return under_profiler(profiler, request, _start_measured, rules)


def _start_measured(request: Request) -> Start:
    start = _start_plainly(request)
    hooked = "torch" in (request.benchmark.instrument, request.benchmark.profile)
    return with_hook(start, request) if hooked else start


def _start_plainly(request: Request) -> Start:
    trainer, command = request.benchmark.trainer, request.benchmark.command
    if command is not None:
        if trainer is not None:
            raise ValueError("give `trainer` or `command`, not both. The trainer of a command is recognised.")
        return _start_command(command, request.benchmark.python)
    if trainer is None:
        raise ValueError(f"nothing to run. Give a `command`, or a `trainer`: {', '.join(TRAINERS)}.")
    if (starter := (TRAINERS | _INTERNAL).get(trainer.lower())) is None:
        hint = did_you_mean(trainer.lower(), list(TRAINERS)) or f" Choose from {', '.join(TRAINERS)}."
        raise ValueError(f"unknown trainer {trainer!r}.{hint} Any other program runs as a `command`.")
    return starter(request)


def argv_of(command: str | list[str]) -> tuple[str, ...]:
    """A list is argv. Text runs in bash, where neither a pipe nor a later line hides a failure."""
    return ("bash", "-eo", "pipefail", "-c", command) if isinstance(command, str) else tuple(command)


def _start_command(command: str | list[str], python: str | None) -> Start:
    words = command.split() if isinstance(command, str) else command
    named = next((word for word in words if re.fullmatch(r"([\w./ +-]*/)?python[\d.]*", word)), None)
    # Whatever comes before the interpreter in a script may install packages, or put another on the path.
    is_first = named is not None and words[0] == named
    is_alone = not isinstance(command, str) or not re.search(
        r"[;&\n]", re.sub(r"\\\n|>&", "", command.strip())
    )
    certain = python is not None or (is_first and is_alone)
    return Start(argv=argv_of(command), python=python or named or "python3", python_is_certain=certain)
