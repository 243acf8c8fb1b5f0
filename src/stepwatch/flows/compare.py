"""Compare two sets of runs."""

from collections.abc import Sequence
from pathlib import Path

from stepwatch.analysis.comparison import compare_runs
from stepwatch.analysis.estimates import LEVEL, Noise
from stepwatch.analysis.figures import curve_of, judged, speed_figure
from stepwatch.analysis.gating import history_noise
from stepwatch.analysis.lines import case_of, join, line_of
from stepwatch.analysis.pairing import pair_up
from stepwatch.errors import UserError
from stepwatch.flows.analyze import analyze
from stepwatch.flows.storing import open_store, require
from stepwatch.model.policy import Policy
from stepwatch.model.run import Declared, RunInfo
from stepwatch.model.series import differences, identity
from stepwatch.model.verdict import Verdict, rank
from stepwatch.store.history import read_histories
from stepwatch.store.selection import parse
from stepwatch.store.store import Store

_WITH_STEPS = 12
"""How many of a stored side's newest runs have their loss curves compared."""


def compare(
    a: str,
    b: str,
    policy: Policy = Policy(),  # noqa: B008 - frozen
    *,
    per_token: bool = False,
    warmup: int | None = None,
    store_url: str | None = None,
) -> list[Verdict]:
    """Judge each case of `b` against `a`, worst first. A side is a path, a run id or a selection."""
    if not (a.strip() and b.strip()):
        raise UserError("A side is empty. Give a path, a run id or a selection.")
    with open_store(store_url) as store:
        before, after = (_side(text, store, warmup) for text in (a, b))
        pairs = pair_up(before, after, named_by_file=_is_path(a) or _is_path(b))
        level = LEVEL / max(sum(bool(pair.before and pair.after) for pair in pairs), 1)
        noises = _history_noises(store, [(pair.before or pair.after)[-1] for pair in pairs])
        verdicts = [
            compare_runs(
                pair.name,
                pair.before if _is_path(a) else _with_steps(store, pair.before),
                pair.after if _is_path(b) else _with_steps(store, pair.after),
                policy,
                history=noise,
                level=level,
                per_token=per_token,
            )
            for pair, noise in zip(pairs, noises, strict=True)
        ]
    return sorted(verdicts, key=rank)


def _is_path(text: str) -> bool:
    try:
        return text == "-" or "://" in text or Path(text).exists()
    except OSError:  # too long for a file's name, which a selection may be
        return False


def _side(text: str, store: Store, warmup: int | None) -> Sequence[RunInfo]:
    if _is_path(text):
        return analyze([text], Declared(warmup=warmup))
    try:
        runs = require(store, parse(text))
    except UserError as error:
        raise UserError(f"{text}: no such file or folder, and no stored run. {error}") from None
    return [run for run in runs if run.trial != "profile"] or runs  # a profiler slows the run that it watches


def _with_steps(store: Store, runs: Sequence[RunInfo]) -> list[RunInfo]:
    return [*runs[:-_WITH_STEPS], *store.with_steps(runs[-_WITH_STEPS:])]


def _history_noises(store: Store, runs: Sequence[RunInfo]) -> list[Noise | None]:
    """For each run, the noise of its series, where the store has enough of it."""
    stored, curves = store.series(), {}
    cases = {key: case_of(series) for key, series in stored.items()}
    for i, run in enumerate(runs):
        own = identity(run)
        case = case_of(own)
        alike = {key: s for key, s in stored.items() if cases[key] == case and not differences(s, own)}
        histories = join(read_histories(store, alike))
        if len(histories) == 1 and (line := line_of(histories[0])):
            good = line.history.take(line.history["outcome"] == "ok")
            curves[i] = curve_of(speed_figure(Policy.min_change), good)
    noises = dict(zip(curves, map(history_noise, judged(list(curves.values()))), strict=True))
    return [noises.get(i) for i in range(len(runs))]
