"""A tuning on a terminal: a line for each trial while it runs, and then its answer."""

import math
from collections.abc import Iterator, Mapping, Sequence

from stepwatch.model.tuning import Settings, Stage, TunedSetting, Tuning, TuningTrial
from stepwatch.text import UNKNOWN, count, percent, printable, quantity, shortened, table

_LONGEST_REASON = 200
_MOST_VALUES = 8
_STANDINGS = {"loss": "changes the loss", "limit": "breaks a limit", "oom": "out of memory"}


def settings_text(settings: Settings) -> str:
    spelled = (f"no {key}" if value is None else f"{key}={value}" for key, value in settings.items())
    return ", ".join(spelled) or "the suite as it is"


def standing_text(trial: TuningTrial) -> str:
    return _STANDINGS.get(trial.standing, trial.standing)


def space_text(over: Mapping[str, Sequence[str]]) -> str:
    """`tuning batch=1…32, remat=full|none: 64 combinations`."""
    keys = (
        f"{key}={'|'.join(values) if len(values) <= _MOST_VALUES else f'{values[0]}…{values[-1]}'}"
        for key, values in over.items()
    )
    return f"tuning {', '.join(keys)}: {count(math.prod(map(len, over.values())), 'combination')}"


class Scoreboard:
    """What to show while the trials come in. Its gains are those of single runs."""

    def __init__(self, most_runs: int) -> None:
        self._most_runs, self._runs = most_runs, 0
        self._best: TuningTrial | None = None

    def headline(self, stage: Stage) -> str:
        line = f"{stage}, after {self._runs} of at most {self._most_runs} runs"
        if self._best and self._best.gain:
            line += f"; best run {percent(self._best.gain)}: {settings_text(self._best.settings)}"
        return line

    def add(self, trial: TuningTrial) -> str:
        if trial.run is None:
            return f"not run: {settings_text(trial.settings)}: {shortened(trial.reason, _LONGEST_REASON)}"
        self._runs += 1
        words = [] if trial.gain is None else [percent(trial.gain)]
        if trial.standing != "ok" or not words:
            words.append(standing_text(trial))
        elif trial.settings and (trial.gain or 0) > ((self._best and self._best.gain) or 0):
            self._best = trial
            words.append("the best so far")
        return f"[{self._runs}/{self._most_runs}] {trial.stage}: {settings_text(trial.settings)}: {', '.join(words)}"


def tuning_text(tuning: Tuning) -> str:
    """The answer first, then what it rests on. It ends with the YAML."""
    rejected = [
        f"  {settings_text(each.settings)}: {shortened(each.reason, _LONGEST_REASON)}"
        for each in tuning.rejected
    ]
    parts = [
        "\n".join(map(printable, answer_of(tuning))),
        _changes(tuning.changes),
        "\n".join(map(printable, ["rejected:", *rejected])) if rejected else "",
        "\n".join(printable(f"note: {note.message}") for note in tuning.warnings),
        _tally(tuning),
        "\n".join(map(printable, ["# Merge this into the benchmark:", *tuning.yaml.splitlines()]))
        if tuning.yaml
        else "",
    ]
    return "\n\n".join(filter(None, parts))


def answer_of(tuning: Tuning) -> Iterator[str]:
    """What it found, and then its figures."""
    if tuning.result == "no-gain":
        yield f"{tuning.name}: nothing helps. No setting that was tried is soundly better than the suite as it is"
    elif tuning.result == "inconclusive":
        yield f"{tuning.name}: no gain was confirmed. A larger --max-runs or --budget may show one"
    else:
        size = (
            "better"
            if tuning.gain is None
            else f"a gain of {percent(tuning.gain)}{_interval(tuning.interval)}"
        )
        lead = "these settings keep the limits, with " if tuning.result == "within-limits" else ""
        yield f"{tuning.name}: {lead}{size}, on {count(tuning.pairs, 'fresh pair')} of runs"
    after = f" → {quantity(tuning.after, tuning.unit)}" if tuning.changes else ""
    yield f"{tuning.title}: {quantity(tuning.before, tuning.unit)}{after}"


def _changes(changes: Sequence[TunedSetting]) -> str:
    rows = [["setting", "from", "to", "worth", ""]]
    for change in changes:
        worth = UNKNOWN if change.worth is None else percent(change.worth)
        remark = (
            f"needed: without it {change.needed}" if change.needed else _interval(change.interval).strip()
        )
        rows.append(
            [
                change.key,
                *("(not set)" if v is None else v for v in (change.before, change.after)),
                worth,
                remark,
            ]
        )
    return table(rows, right=(3,)) if changes else ""


def _interval(interval: tuple[float, float] | None) -> str:
    return f" ({percent(interval[0])} to {percent(interval[1])})" if interval else ""


def _tally(tuning: Tuning) -> str:
    trials = [trial for trial in tuning.trials if trial.run]
    counts = {
        "ran out of memory": sum(trial.standing == "oom" for trial in trials),
        "failed": sum(trial.standing in ("failed", "lost") for trial in trials),
        "stopped early": sum(trial.stopped_early for trial in trials),
    }
    return ", ".join([count(len(trials), "run"), *(f"{n} {what}" for what, n in counts.items() if n)])
