"""The verdict on two sets of runs of one case."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from stepwatch.analysis.run.summary import settle
from stepwatch.analysis.stats.estimates import (
    LEVEL,
    MAX_REPEATS,
    Estimate,
    Noise,
    estimate,
    last_digit,
    repeats_to_settle,
    sequential,
)
from stepwatch.analysis.verdicts import losses
from stepwatch.analysis.verdicts.suspects import find_suspects, flop_formula, lagging_rank
from stepwatch.model.metrics import RATE
from stepwatch.model.policy import Policy, figure, flops_per_token
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.model.series import differences, identity
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Kind, Side, Verdict

_OURS = "stepwatch"
_OWN_RULES = ("steady/", "fixed/")
_STALLS = 0.02
"""How far the mean must move beyond the median to be worth a remark."""
_PARTS, _PART_STEPS = 4, 3
"""A run's unsteadiness is taken between so many stretches of at least so many steps."""


def unlike(a: RunInfo, b: RunInfo) -> dict[str, tuple[object, object]]:
    """The known differences in trainer, workload and hardware."""
    found = differences(identity(a), identity(b))
    return {key: values for key, values in found.items() if key not in ("suite", "name", "labels")}


def describe(found: dict[str, tuple[object, object]]) -> str:
    return ", ".join(f"{key} {before} → {after}" for key, (before, after) in found.items())


def compare_runs(
    name: str,
    before: Sequence[RunInfo],
    after: Sequence[RunInfo],
    policy: Policy = Policy(),  # noqa: B008 - frozen
    *,
    history: Noise | None = None,
    level: float = LEVEL,
    per_token: bool = False,
    paired: bool = False,
) -> Verdict:
    """Judge `after` against `before`, both oldest first, and their loss curves where they have steps.

    With `paired`, the sides' runs were made in pairs, and the verdict may be asked for after every pair.
    """
    a, b = ([run for run in side if run.outcome == "ok"] for side in (before, after))
    notes = [*_failures("A", before), *_failures("B", after)]
    if not a or not b:
        return Verdict(name=name, verdict="incomparable", reasons=tuple(notes))
    own = [[run for run in side if _ruler(run) == _OURS] for side in (a, b)]
    if all(own) and (others := sorted({_ruler(run) for run in (*a, *b)} - {_OURS})):
        a, b = own
        notes.append(
            Note("runs-left-out", f"left out the runs measured by another rule ({', '.join(others)})")
        )
    different = unlike(a[-1], b[0])
    if different and not per_token:
        note = Note(
            "different", f"they differ in {describe(different)}; --per-token compares them all the same"
        )
        return Verdict(name=name, verdict="incomparable", reasons=(note, *notes))
    choices = (RATE,) if per_token else ("step_time", RATE, "tflops_per_device")
    chosen = next((key for key in choices if len(_costs(a, key)) and len(_costs(b, key))), None)
    if chosen is None:
        note = Note("no-timing", f"a side tells no {'tokens/s per device' if per_token else 'step time'}")
        return Verdict(name=name, verdict="incomparable", reasons=(note, *notes))
    if different:
        notes.append(Note("different", f"judged by tokens/s per device, across {describe(different)}"))
    if paired:
        verdict = _by_pairs(name, before, after, chosen, policy, level)
    else:
        known = history or _assumed_noise([*a, *b], policy.noise)
        verdict = _by_speed(name, a, b, chosen, known, policy, level)
    if not different:
        counted = flops_per_token(a[-1].summary), flops_per_token(b[0].summary)
        notes += [*_stalls(a, b), *lagging_rank(a, b), *flop_formula(*counted)]
        verdict = verdict if "loss" in policy.ignore else _by_loss(verdict, a, b)
    return replace(verdict, reasons=(*verdict.reasons, *notes), suspects=find_suspects(a, b), run=b[-1].id)


def noise_note(noise: Noise) -> Note:
    """Where the width of an interval comes from."""
    if noise.source == "assumed":
        return Note(
            "assumed-noise", f"too few runs to measure run-to-run noise, so {noise.sd:.1%} is assumed"
        )
    return Note(f"{noise.source}-noise", f"run-to-run noise is {noise.sd:.2%}, going by the {noise.source}")


def _ruler(run: RunInfo) -> str:
    """Whose rule made a run's figures."""
    return _OURS if run.summary.rule.startswith(_OWN_RULES) else run.summary.rule


def _by_speed(
    name: str,
    a: Sequence[RunInfo],
    b: Sequence[RunInfo],
    chosen: str,
    known: Noise,
    policy: Policy,
    level: float,
) -> Verdict:
    old, new = _costs(a, chosen), _costs(b, chosen)
    found = estimate(old, new, known, level)
    notes, more = [noise_note(found.noise)], None
    if found.noise.source == "assumed" and found.noise.sd > 2 * policy.noise:
        notes.append(
            Note("unsteady", "step times are unsteady within the runs, which widens the assumed noise")
        )
    digit = last_digit(np.exp([*old, *new])) if chosen == "step_time" else 0.0
    rounded = digit > found.radius
    found = replace(found, radius=max(found.radius, digit))
    kind = found.kind(policy.min_change)
    if {run.id for run in a} == {run.id for run in b}:
        kind, notes = "unchanged", [Note("same-runs", "both sides are the same runs")]
        found = Estimate(0.0, 0.0, found.noise)
    elif set(map(_ruler, a)) != set(map(_ruler, b)):
        kind, rules = "inconclusive", sorted({run.summary.rule for run in (*a, *b)})
        notes.insert(0, Note("rule-seam", f"the sides were measured by different rules ({', '.join(rules)})"))
    elif kind == "inconclusive" and rounded:
        notes.append(Note("rounded", f"step times are logged too coarsely: one millisecond is {digit:.1%}"))
    elif kind == "inconclusive":
        more = repeats_to_settle(found, min(len(old), len(new)), policy.min_change, level)
        amount = f"over {more:,}" if more == MAX_REPEATS else f"about {more}"
        notes.append(Note("more-repeats", f"{amount} more repeat{'s' * (more > 1)} a side would settle it"))
    return replace(_verdict(name, kind, found, chosen, old, new), reasons=tuple(notes), more_repeats=more)


def _by_pairs(
    name: str, a: Sequence[RunInfo], b: Sequence[RunInfo], chosen: str, policy: Policy, level: float
) -> Verdict:
    costs = (_costs([run for run in pair if run.outcome == "ok"], chosen) for pair in zip(a, b, strict=True))
    whole = [pair for pair in costs if len(pair) == 2]
    if not whole:
        return Verdict(name=name, verdict="inconclusive")
    old, new = np.transpose(whole)
    found = sequential(np.exp(old).tolist(), np.exp(new).tolist(), level)
    verdict = _verdict(name, found.kind(policy.min_change), found, chosen, old, new)
    return replace(verdict, reasons=(noise_note(found.noise),) * (len(whole) > 1))


def _verdict(name: str, kind: Kind, found: Estimate, chosen: str, old: Floats, new: Floats) -> Verdict:
    return Verdict(
        name=name,
        verdict=kind,
        change=found.change,
        interval=found.interval,
        failed=("speed",) * (kind == "regressed"),
        figure=chosen,
        before=_side(old, chosen),
        after=_side(new, chosen),
    )


def _by_loss(verdict: Verdict, a: Sequence[RunInfo], b: Sequence[RunInfo]) -> Verdict:
    """Fast but wrong is a failure, where the seed is known or repeats show the spread."""
    baseline = [run for run in a if isinstance(run, Run)]
    departures = [losses.departure(baseline, run) for run in b if isinstance(run, Run)]
    found = [note for note in departures if note]
    if 2 * len(found) <= len(departures):
        return verdict
    seeds = losses.seed_and_data(a[-1]).keys() & losses.seed_and_data(b[0]).keys()
    if len(baseline) >= losses.CURVES_FOR_SPREAD or any("seed" in key for key in seeds):
        reasons = (found[-1], *verdict.reasons)
        return replace(verdict, verdict="regressed", reasons=reasons, failed=(*verdict.failed, "loss"))
    doubt = Note("loss", f"{found[-1].message}; if seed and data were the same, B computes something else")
    return replace(verdict, reasons=(*verdict.reasons, doubt))


def _costs(runs: Sequence[RunInfo], name: str) -> Floats:
    """The logarithm of each run's cost."""
    logs = np.log([value for run in runs if (value := figure(run.summary, name)) and value > 0])
    return logs if name.endswith("step_time") else -logs


def _side(costs: Floats, name: str) -> Side:
    value = math.exp(costs.mean() if name == "step_time" else -costs.mean())
    return Side(value, len(costs), float(costs.std(ddof=1)) if len(costs) > 1 else None)


def _assumed_noise(runs: Sequence[RunInfo], stated: float) -> Noise:
    """Where the parts of one run differ by more than two runs were said to, two runs differ by more still."""
    between = stated + 2 * max(0, *(_unsteadiness(run) - stated for run in runs))
    return Noise(math.hypot(between, _median_error(runs)), math.inf, "assumed")


def _unsteadiness(run: RunInfo) -> float:
    """The spread among the medians of a run's stretches, as a share."""
    seconds = settle(run.steps).seconds if isinstance(run, Run) and len(run.steps) else np.empty(0)
    seconds = seconds[seconds > 0]
    if (parts := min(_PARTS, len(seconds) // _PART_STEPS)) < 2:
        return 0.0
    return float(np.log([np.median(part) for part in np.array_split(seconds, parts)]).std(ddof=1))


def _median_error(runs: Sequence[RunInfo]) -> float:
    """How unsure a run's median is from the noise of its steps alone, as a share."""
    errors = [
        (0.93 * (time.q75 - time.q25) / time.median) ** 2 / time.count
        for time in (run.summary.step_time for run in runs)
        if time and time.count and time.median and time.q75 is not None and time.q25 is not None
    ]
    return math.sqrt(sum(errors) / len(errors)) if errors else 0.0


def _stalls(a: Sequence[RunInfo], b: Sequence[RunInfo]) -> Iterator[Note]:
    means, medians = ([_costs(side, name) for side in (a, b)] for name in ("mean_step_time", "step_time"))
    if all(map(len, means + medians)):
        mean, median = (math.expm1(new.mean() - old.mean()) for old, new in (means, medians))
        if mean > max(median, 0) + _STALLS:
            yield Note(
                "stalls", f"B stalls more: its mean step time is {mean:+.1%}, its median {median:+.1%}"
            )


def _failures(side: str, runs: Sequence[RunInfo]) -> Iterator[Note]:
    if not runs:
        yield Note("one-sided", f"{side} has no run of this case")
    elif outcomes := [run.outcome for run in runs if run.outcome != "ok"]:
        kinds = ", ".join(sorted(set(outcomes)))
        if len(outcomes) == len(runs):
            yield Note("no-good-run", f"{side} has no good run ({kinds})")
        else:
            yield Note(
                "runs-left-out", f"left out {len(outcomes)} of the {len(runs)} runs of {side} ({kinds})"
            )
