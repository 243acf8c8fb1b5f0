"""The verdict on two sets of runs of one case: repeats, or pairs that were run in turn."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.stats.estimates import (
    LEVEL,
    MAX_REPEATS,
    Estimate,
    Noise,
    estimate,
    from_pairs,
    last_digit,
    repeats_to_settle,
)
from stepwatch.analysis.stats.loss_gaps import GAPS_FOR_SPREAD
from stepwatch.analysis.stats.scales import Scale
from stepwatch.analysis.verdicts import losses
from stepwatch.analysis.verdicts.assumed import assumed_noise, sat_apart
from stepwatch.analysis.verdicts.checks import (
    BY_TOTAL_TIME,
    MEAN_STEP_TIME,
    Check,
    limit_findings,
    one_a_check,
    only_median_fell,
    other_checks,
    speed_check,
    speed_checks,
)
from stepwatch.analysis.verdicts.suspects import find_suspects, flop_formula, lagging_rank, slower_gpus
from stepwatch.model.history import History, flops_per_token
from stepwatch.model.metrics import RATE, STEP_TIME, Metric, metrics_with
from stepwatch.model.policy import SPEED, Policy
from stepwatch.model.run import Note, Run, RunInfo
from stepwatch.model.series import differences, identity
from stepwatch.model.steps import Floats
from stepwatch.model.verdict import Finding, Lasting, Routine, Side, Verdict, verdict_of

_OURS = "stepwatch"
_OWN_RULES = ("steady/", "fixed/")


def unlike(a: RunInfo, b: RunInfo) -> dict[str, tuple[object, object]]:
    """The known differences in trainer, workload and hardware."""
    found = differences(identity(a), identity(b))
    if "accelerator" not in found:  # a log that names no model may still show whose it is
        found |= differences(*({"vendor": run.facts.get("vendor")} for run in (a, b)))
    return {key: values for key, values in found.items() if key not in ("suite", "name", "labels")}


def describe(found: dict[str, tuple[object, object]]) -> str:
    return ", ".join(f"{key} {before} → {after}" for key, (before, after) in found.items())


def compare_runs(
    name: str,
    before: Sequence[RunInfo],
    after: Sequence[RunInfo],
    policy: Policy = Policy(),  # noqa: B008 - frozen
    *,
    history: Mapping[str, Noise] | None = None,
    level: float = LEVEL,
    per_token: bool = False,
    paired: bool = False,
) -> Verdict:
    """Judge `after` against `before`, both oldest first, and their loss curves where they have steps.

    `history` holds, by check, the noise that stored runs have shown. With `paired`, the sides' runs were made in
    pairs, and the verdict may be asked for after every pair.
    """
    notes = [*_failures("A", before), *_failures("B", after)]
    a, b = ([run for run in side if run.outcome == "ok"] for side in (before, after))
    if not a or not b:
        all_failed = (before and not a) or (after and not b)
        findings = [Finding(check="outcome", kind="incomparable")] if all_failed else []
        return Verdict(name=name, verdict="incomparable", reasons=tuple(notes), findings=tuple(findings))
    if paired:
        pairs = [
            pair for pair in zip(before, after, strict=True) if pair[0].outcome == pair[1].outcome == "ok"
        ]
        if not pairs:
            return Verdict(name=name, verdict="inconclusive", reasons=tuple(notes))
        a, b = [old for old, _ in pairs], [new for _, new in pairs]
    else:
        a, b = _best_measured(a, b, notes)
    different = unlike(a[-1], b[0])
    if different and not per_token:
        note = Note(
            "different", f"they differ in {describe(different)}; --per-token compares them all the same"
        )
        return Verdict(name=name, verdict="incomparable", reasons=(note, *notes))
    sides = _Sides(a, b, History.of(a), History.of(b), policy, history or {}, level, paired)
    checks = sides.checks(per_token, like_work=not different)
    if not any(check.is_main for check in checks):
        note = Note("no-timing", f"a side tells no {'tokens/s per device' if per_token else 'step time'}")
        return Verdict(name=name, verdict="incomparable", reasons=(note, *notes))
    findings = one_a_check([finding for check in checks if (finding := sides.finding(check))])
    findings += limit_findings(b[-1], policy)
    if different:
        notes.append(Note("different", f"judged by tokens/s per device, across {describe(different)}"))
    else:
        counted = flops_per_token(a[-1].summary), flops_per_token(b[0].summary)
        notes += [*lagging_rank(a, b), *slower_gpus(a, b), *flop_formula(*counted, [a[-1], b[0]])]
        if "loss" not in policy.ignore:
            findings += _loss_finding(a, b, notes)
    return replace(verdict_of(name, findings, notes), suspects=find_suspects(a, b), run=b[-1].id)


def noise_note(noise: Noise) -> Note:
    """Where the width of an interval comes from."""
    if noise.source == "assumed":
        return Note(
            "assumed-noise", f"too few runs to measure run-to-run noise, so {noise.sd:.1%} is assumed"
        )
    kind = Routine if noise.source == "repeats" else Note
    return kind(f"{noise.source}-noise", f"run-to-run noise is {noise.sd:.2%}, going by the {noise.source}")


@dataclass(frozen=True)
class _Sides:
    """The good runs of both sides, as runs and by column."""

    a: Sequence[RunInfo]
    b: Sequence[RunInfo]
    old: History
    new: History
    policy: Policy
    history: Mapping[str, Noise]
    level: float
    paired: bool

    def checks(self, per_token: bool, like_work: bool) -> list[Check]:
        """Those for which both sides have figures. Across workloads, only the work done in a second compares."""
        declared = (*self.a[-1].control.metrics, *self.b[-1].control.metrics)
        metrics: dict[str, Metric] = metrics_with((*declared, *self.policy.metrics), self.new.metrics)
        speeds = speed_checks(metrics, self.policy, self.old)
        if per_token:
            speeds = [speed_check(metrics[RATE], self.policy)]
        speed = next(filter(self._is_told, speeds), None)
        if speed is None and per_token:
            return []
        others = filter(self._is_told, other_checks(metrics, self.policy, speed)) if like_work else ()
        return [*filter(None, [speed]), *others]

    def finding(self, check: Check) -> Finding | None:
        old, new = self._values(check)
        scale = check.scale(np.concatenate([old, new]))
        before, after = _side(old, scale), _side(new, scale)
        found, notes = self._estimate(check, scale.costs(old), scale.costs(new))
        digit = last_digit([*old, *new]) if check.metric.name == STEP_TIME else 0.0
        found = found.no_finer_than(digit)
        start = float(scale.costs(before.value))
        min_change = math.expm1(scale.least(start, check.min_change))
        finding = check.finding(found.kind(min_change), found, scale, before, after)
        if finding.kind == "regressed" and not check.matters(before.value, after.value, len(new)):
            finding = replace(finding, kind="unchanged")
        if not check.is_main:
            return self._if_worse(check, finding)
        if {run.id for run in self.a} == {run.id for run in self.b}:
            note = Note("same-runs", "both sides are the same runs")
            return replace(finding, kind="unchanged", change=0.0, interval=(0.0, 0.0), reasons=(note,))
        if set(map(measurer, self.a)) != set(map(measurer, self.b)):
            rules = ", ".join(sorted({*self.old["rule"], *self.new["rule"]}))
            note = Lasting("rule-seam", f"the sides were measured by different rules ({rules})")
            return replace(finding, kind="inconclusive", reasons=(note, *notes))
        if finding.kind == "inconclusive" and found.is_too_coarse:
            notes.append(
                Lasting("rounded", f"step times are logged too coarsely: one millisecond is {digit:.1%}")
            )
        elif finding.kind == "inconclusive" and not self.paired:
            more = repeats_to_settle(found, min(len(old), len(new)), min_change, self.level)
            finding = replace(finding, more_repeats=more)
            notes.append(_more_repeats(more))
        if check.name != SPEED:
            notes = [replace(note, message=f"{check.name}: {note.message}") for note in notes]
        return replace(finding, reasons=(*_size_notes(check, finding), *notes))

    def _is_told(self, check: Check) -> bool:
        return all(len(values) for values in self._values(check))

    def _values(self, check: Check) -> tuple[Floats, Floats]:
        old, new = check.values(self.old), check.values(self.new)
        if self.paired:
            whole = ~np.isnan(old + new)
            return old[whole], new[whole]
        return old[~np.isnan(old)], new[~np.isnan(new)]

    def _estimate(self, check: Check, old: Floats, new: Floats) -> tuple[Estimate, list[Note]]:
        if self.paired:
            found = from_pairs(old, new, self.level)
            return found, [noise_note(found.noise)] if len(old) > 1 else []
        known = self.history.get(check.name) or assumed_noise(check, self.a, self.b, self.policy)
        apart = sat_apart(self.a, self.b)
        between_nights = known.sd if known.source == "history" else check.noise
        found = estimate(old, new, known, self.level, shared_sd=between_nights if apart else 0.0)
        notes = [noise_note(found.noise)]
        if found.noise.source == "assumed" and found.noise.sd > 2 * check.noise:
            notes.append(
                Note("unsteady", "step times are unsteady within the runs, which widens the assumed noise")
            )
        if apart:
            message = (
                f"each side's repeats share a night and a host, and those differ by about {between_nights:.1%}; "
                "`run --ab` interleaves the sides"
            )
            notes.append(Note("sides-apart", message))
        return found, notes

    def _if_worse(self, check: Check, finding: Finding) -> Finding | None:
        if finding.kind != "regressed" or only_median_fell(check, self.old, self.new):
            return None
        if check.metric.basis and len({run.facts.get(check.metric.basis) for run in (*self.a, *self.b)}) > 1:
            return None
        return replace(finding, reasons=tuple(_size_notes(check, finding)))


def _size_notes(check: Check, finding: Finding) -> Iterator[Note]:
    """What the change in step time that heads a verdict does not say."""
    if check.name == SPEED and check.metric.name == MEAN_STEP_TIME:
        yield BY_TOTAL_TIME
    if finding.kind not in ("regressed", "improved") or not (finding.before and finding.after):
        return
    if check.name != SPEED:
        yield Note(check.name, f"{check.moved(finding.before.value, finding.after.value)} in B")
    elif check.metric.better == "higher":
        yield Note("as-fast", f"B is {finding.after.value / finding.before.value:.2f}× as fast as A")


def _more_repeats(more: int) -> Note:
    amount = f"over {more:,}" if more == MAX_REPEATS else f"about {more}"
    return Note("more-repeats", f"{amount} more {'repeats' if more > 1 else 'repeat'} a side would settle it")


def _side(values: Floats, scale: Scale) -> Side:
    costs = scale.costs(values)
    mean = float(costs.mean())
    if len(costs) == 1:
        return Side(scale.value(mean), 1)
    sd = float(costs.std(ddof=1))
    return Side(scale.value(mean), len(costs), sd if scale.unit is None else scale.change(mean, sd))


def measurer(run: RunInfo) -> str:
    """Whose rule made a run's figures."""
    return _OURS if run.summary.rule.startswith(_OWN_RULES) else run.summary.rule


def _best_measured(
    a: list[RunInfo], b: list[RunInfo], notes: list[Note]
) -> tuple[list[RunInfo], list[RunInfo]]:
    """Without other tools' figures, where both sides have runs that stepwatch measured."""
    old, new = ([run for run in side if measurer(run) == _OURS] for side in (a, b))
    others = sorted({measurer(run) for run in (*a, *b)} - {_OURS})
    if not (old and new and others):
        return a, b
    notes.append(Note("runs-left-out", f"left out the runs measured by another rule ({', '.join(others)})"))
    return old, new


def _loss_finding(a: Sequence[RunInfo], b: Sequence[RunInfo], notes: list[Note]) -> list[Finding]:
    """Fast but wrong is a failure, where the seed is known or repeats show the spread. Otherwise it is a note."""
    baseline = [run for run in a if isinstance(run, Run)]
    departures = [losses.departure(baseline, run) for run in b if isinstance(run, Run)]
    found = [note for note in departures if note]
    if isinstance(b[-1], Run) and baseline and (why := losses.why_unlike(baseline, b[-1])):
        notes.append(Note("loss-unchecked", f"the loss curves are not compared: {why}"))
    if 2 * len(found) <= len(departures):
        return []
    seeds = losses.seed_and_data(a[-1]).keys() & losses.seed_and_data(b[0]).keys()
    if len(baseline) >= GAPS_FOR_SPREAD or any("seed" in key for key in seeds):
        return [Finding(check="loss", kind="regressed", reasons=(found[-1],))]
    notes.append(
        Note("loss", f"{found[-1].message}; if seed and data were the same, B computes something else")
    )
    return []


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
