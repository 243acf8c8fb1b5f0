"""The verdict on one series: its open incidents, and where its figures stand tonight."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stepwatch.analysis.changes.ledger import HOLD
from stepwatch.analysis.gate import loss_curves
from stepwatch.analysis.gate.causes import causes_of
from stepwatch.analysis.gate.curves import Curve
from stepwatch.analysis.gate.incidents import accepted_times, mute_of
from stepwatch.analysis.gate.outcomes import ending, good_before
from stepwatch.analysis.gate.proposals import proposal
from stepwatch.analysis.gate.silences import disuse
from stepwatch.analysis.gate.standing import LEARNING, level_began, newest_apart, standing_of, tonight
from stepwatch.analysis.gate.subjects import Archive, Subject, day, moment
from stepwatch.analysis.gate.succession import against_predecessor
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.analysis.verdicts.checks import (
    BY_TOTAL_TIME,
    MEAN_STEP_TIME,
    limit_findings,
    one_a_check,
    only_median_fell,
    reference_notes,
)
from stepwatch.analysis.verdicts.suspects import find_suspects, flop_formula, slower_gpus
from stepwatch.model.decision import Decision, muted
from stepwatch.model.incident import Hit
from stepwatch.model.policy import SPEED
from stepwatch.model.run import NOT_ITS_FAULT, Note
from stepwatch.model.verdict import Finding, Suspect, Verdict, verdict_of
from stepwatch.text import shortened

_SAME_NIGHT = 12 * 3600
"""For how long a failure that has passed is a reason of the verdict."""
_TOLD_OFFSET = 0.03
_NAMED_SUSPECTS, _LONGEST_VALUE = 3, 60


@dataclass(frozen=True)
class Setting:
    """What all verdicts of one call share."""

    archive: Archive
    decisions: Sequence[Decision]
    now: float
    store_time: float
    """When the newest ordinary run of any suite began."""
    proposal_level: float


class VerdictMaker:
    """Collects the findings of one series. `first_sign` then says whether running it again is worth the cost."""

    def __init__(self, subject: Subject, suite: JudgedSuite, setting: Setting) -> None:
        self._subject, self._suite, self._setting = subject, suite, setting
        self._curves, self._runs = suite.curves[subject], subject.line.judged
        hits = suite.hits.get(self._runs.key, []) if subject.line.proposed is None else []
        self._hits = [(incident, hit) for incident, hit in hits if incident.kind != "machine"]
        self._open = [(incident, hit) for incident, hit in self._hits if hit.state == "open"]
        self._notes: list[Note] = []
        self._cause: dict[str, object] = {}
        self.first_sign = False

    @property
    def has_open_incident(self) -> bool:
        return bool(self._open)

    @property
    def is_retired(self) -> bool:
        """Whether its silence was accepted, and it has not run since."""
        accepted = accepted_times(self._setting.decisions, self._runs.keys, "silence")
        return not self._open and max(accepted, default=-np.inf) >= self._runs["time"][-1]

    def verdict(self) -> Verdict:
        subject = self._subject
        findings = [*(self._on_its_branch() if subject.line.proposed is None else self._as_proposed())]
        if subject.newest.outcome == "ok":
            limits = limit_findings(subject.newest, subject.policy)
            findings += [
                each for each in limits if each.kind != "regressed" or subject.line.proposed is not None
            ]
        findings += filter(
            None, [disuse(subject, self._setting.store_time) if self._may_be_disused() else None]
        )
        findings = findings or [Finding(check=SPEED, kind="inconclusive", reasons=(self._why_unjudged(),))]
        verdict = verdict_of(self._runs.title, one_a_check(findings), [*self._notes, *self._remarks()])
        ids = tuple(dict.fromkeys(incident.id for incident, _ in self._open))
        verdict = replace(verdict, series=self._runs.key, run=subject.newest.id, incidents=ids, **self._cause)  # type: ignore[arg-type]
        return self._unless_muted(replace(verdict, branch=subject.newest.context.branch))

    def _on_its_branch(self) -> Iterator[Finding]:
        subject = self._subject
        by_check: dict[str, list[Hit]] = {}
        for _, hit in sorted(self._open, key=lambda pair: pair[1].finding.check != "outcome"):
            by_check.setdefault(hit.finding.check, []).append(hit)
        for hits in list(by_check.values())[:1]:
            self._name_cause(hits[0].suspects, hits[0].last_good, hits[0].first_bad)
        if "outcome" in by_check:
            yield by_check.pop("outcome")[-1].finding
        elif subject.newest.outcome != "ok":
            yield self._excused_failure()
        for curve in self._curves:
            hits = [hit for hit in by_check.get(curve.check.name, ()) if curve.is_of(hit.finding)]
            if hits:
                yield self._still_open(curve, hits)
            # After a failed run, the figures of an earlier one would pass for its own.
            elif curve.check.name not in by_check and curve.followed and subject.newest.outcome == "ok":
                yield from self._without_incident(curve)
        with_curves = {curve.check.name for curve in self._curves}
        yield from (hits[-1].finding for name, hits in by_check.items() if name not in with_curves)
        if subject.newest.outcome == "ok" and not any(curve.check.is_main for curve in self._curves):
            yield Finding(check=SPEED, kind="inconclusive", reasons=(self._why_unjudged(),))

    def _still_open(self, curve: Curve, hits: Sequence[Hit]) -> Finding:
        """Regressions on top of each other add up. The verdict's suspects are the first one's."""
        first, last = hits[0].finding, hits[-1].finding
        assert first.before and first.after and last.after
        notes = [*first.reasons, *map(_rose_again, hits[1:])]
        if len(hits) > 1:
            start = float(curve.scale.costs(first.before.value))
            change = curve.scale.change(start, float(curve.scale.costs(last.after.value)) - start)
            shift = (change or 0) - (last.change or 0)
            interval = last.interval and (last.interval[0] + shift, last.interval[1] + shift)
            first = replace(first, change=change, interval=interval, after=last.after)
            moved = curve.check.moved(hits[0].finding.before.value, last.after.value)  # type: ignore[union-attr]
            notes[0] = Note(curve.check.name, f"{moved} since {hits[0].began:%Y-%m-%d}")
        if apart := newest_apart(curve):
            share = abs(curve.scale.change(standing_of(curve).level, apart) or 0)
            notes.append(
                Note(
                    "newest-apart",
                    f"the newest run alone is {share:.1%} {'worse' if apart > 0 else 'better'} than that",
                )
            )
        self.first_sign |= (last.after.runs == 1 or apart > 0) and not curve.reruns[-1]
        return replace(first, reasons=(*notes, *_how_timed(curve)))

    def _without_incident(self, curve: Curve) -> Iterator[Finding]:
        assert curve.followed
        subject, shifts = self._subject, curve.followed.shifts
        newcomer = subject.predecessor and curve.check.name == SPEED and standing_of(curve).nights <= HOLD
        if newcomer and subject.predecessor:
            across, suspects = against_predecessor(
                self._runs, subject.predecessor.history, subject, self._setting.archive
            )
            if len(curve.runs) < LEARNING and standing_of(curve).nights == 1:
                self._name_cause(suspects, None, None)
                yield across
                return
            self._notes += across.reasons
        if len(curve.runs) == 1:
            if curve.check.is_main:
                note = Note("short-history", "its first good run: there is nothing to judge it against yet")
                yield Finding(check=curve.check.name, kind="inconclusive", reasons=(note,))
            return
        finding, sign = tonight(curve)
        if not (curve.check.is_main or (sign and len(curve.runs) >= LEARNING and _got_worse(curve))):
            return
        self.first_sign |= sign
        if finding.kind == "improved" or (
            shifts and shifts[-1].noticed == len(curve.runs) - 1 and shifts[-1].is_return
        ):
            suspects, notes = causes_of(curve, shifts[-1], self._setting.archive)
            self._notes += notes
            if finding.kind == "improved" or notes:
                self._name_cause(suspects, *curve.runs["id"][shifts[-1].begin - 1 : shifts[-1].begin + 1])
        elif sign:
            self._name_newest(curve)
        yield replace(finding, reasons=(*finding.reasons, *_how_timed(curve)))

    def _as_proposed(self) -> Iterator[Finding]:
        subject, setting = self._subject, self._setting
        good = self._runs.good()
        if subject.newest.outcome != "ok":
            yield self._proposed_failure()
            return
        findings = []
        for curve in self._curves:
            if found := proposal(curve, good, self._suite.offsets, setting.proposal_level):
                findings.append(found[0])
                self.first_sign |= found[1] and not self._is_accepted(curve.check.name)
        if "loss" not in subject.policy.ignore:
            findings += filter(None, [loss_curves.of_proposal(subject.history, good, setting.archive)])
        if not any(finding.check in (SPEED, finding.figure) for finding in findings):
            findings.append(self._without_base())
        elif any(finding.kind != "unchanged" for finding in findings):
            self._name_against_base(good["id"][0])
        for finding in findings:
            yield replace(finding, kind="unchanged") if self._is_accepted(finding.check) else finding

    def _without_base(self) -> Finding:
        subject = self._subject
        if subject.predecessor and not len(subject.history):
            across, suspects = against_predecessor(
                self._runs, subject.predecessor.history, subject, self._setting.archive
            )
            self._name_cause(suspects, None, None)
            return across
        return Finding(check=SPEED, kind="inconclusive", reasons=(self._why_unjudged(),))

    def _proposed_failure(self) -> Finding:
        subject = self._subject
        good = good_before(subject, np.inf)
        base_fails = len(subject.history) and subject.history["outcome"][-1] not in ("ok", *NOT_ITS_FAULT)
        if (
            subject.newest.outcome in NOT_ITS_FAULT
            or not len(good)
            or base_fails
            or self._is_accepted("outcome")
        ):
            return self._excused_failure("the base branch fails too" if len(good) and base_fails else None)
        self._name_against_base(subject.newest.id)
        note = Note(
            "outcome",
            f"the newest run {ending(subject.newest)}; the last good run was on {day(good['time'][-1])}",
        )
        return Finding(check="outcome", kind="regressed", reasons=(note,))

    def _excused_failure(self, excuse: str | None = None) -> Finding:
        newest = self._subject.newest
        if newest.outcome in NOT_ITS_FAULT:
            excuse = "that says nothing about the code, so run it again"
        elif not len(good_before(self._subject, np.inf)):
            excuse = "it has never had a good run"
        note = Note("outcome", f"the newest run {ending(newest)}; {excuse or 'this failure was accepted'}")
        return Finding(check="outcome", kind="inconclusive", reasons=(note,))

    def _is_accepted(self, check: str) -> bool:
        """Of a pull request: an acceptance covers the commit that it was made at."""
        return (
            max(accepted_times(self._setting.decisions, self._runs.keys, check), default=-np.inf)
            in self._runs["time"]
        )

    def _may_be_disused(self) -> bool:
        return self._subject.line.proposed is None and all(
            hit.finding.check != "silence" for _, hit in self._open
        )

    def _why_unjudged(self) -> Note:
        if self._subject.line.proposed is not None:
            return Note(
                "no-baseline", "the base branch has no good run of it that was measured in the same way"
            )
        return Note("no-timing", "no run of it tells a step time or a rate")

    def _name_cause(self, suspects: Sequence[Suspect], last_good: str | None, first_bad: str | None) -> None:
        self._cause = self._cause or {
            "suspects": tuple(suspects),
            "last_good": last_good,
            "first_bad": first_bad,
        }

    def _name_newest(self, curve: Curve) -> None:
        first = len(curve.runs) - max(
            standing_of(curve).newest_runs if standing_of(curve).nights > 1 else 1, 1
        )
        self._name_between(curve.runs["id"][max(first - 8, 0) : first], curve.runs["id"][first])

    def _name_against_base(self, first_bad: str) -> None:
        self._name_between(good_before(self._subject, np.inf)["id"], first_bad)

    def _name_between(self, good_ids: Sequence[str] | np.ndarray, first_bad: str) -> None:
        good, bad = self._setting.archive.infos(good_ids), self._setting.archive.infos([first_bad])
        if good and bad:
            self._name_cause(find_suspects(good, bad), good[-1].id, first_bad)

    def _remarks(self) -> Iterator[Note]:
        """What changes no verdict, and should be known."""
        subject, newest = self._subject, self._subject.newest
        counts = np.concatenate(
            [subject.history["flops_per_token"][-HOLD - 1 :], self._runs["flops_per_token"][-1:]]
        )
        if len(counts := counts[np.isfinite(counts)]):
            yield from flop_formula(float(counts[0]), float(counts[-1]), [newest])
        if "gpu" in newest.facts and newest.outcome == "ok":
            earlier = good_before(subject, newest.time.timestamp() - 1)["id"]
            yield from slower_gpus(self._setting.archive.infos(earlier), [newest])
        yield from reference_notes(newest, subject.policy)
        yield from self._of_hosts()
        for _, hit in self._hits:
            recent = newest.time.timestamp() - hit.began.timestamp() <= _SAME_NIGHT
            if hit.finding.check == "outcome" and hit.state == "fixed" and recent and newest.outcome == "ok":
                for run in self._setting.archive.infos([str(hit.last_bad)]):
                    yield Note(
                        "passed-failure",
                        f"an earlier run, {run.id[:10]} of {run.time:%Y-%m-%d}, {ending(run)}",
                    )
        for decision in self._setting.decisions:
            is_of_newest = decision.action == "accept" and any(
                mark.run == newest.id for mark in decision.marks
            )
            if is_of_newest and accepted_times(
                self._setting.decisions, self._runs.keys, decision.marks[0].check
            ):
                yield Note("accepted", f"accepted: {decision.text}")

    def _of_hosts(self) -> Iterator[Note]:
        """The verdict's figures are without the hosts' offsets, so a large one is told."""
        hosts = [name.strip() for name in self._subject.newest.suspects.get("hosts", "").split(",")]
        slow = [each for each in self._suite.incidents if each.state == "open" and each.host in hosts]
        for incident in slow:
            yield Note("slow-host", f"{incident.hits[0].finding.reasons[0].message}, which is allowed for")
        offset = math.expm1(min(sum(self._suite.offsets.get(name, 0.0) for name in hosts), 100))
        if not slow and abs(offset) > _TOLD_OFFSET:
            code, word = ("slow-host", "slower") if offset > 0 else ("fast-host", "faster")
            names = shortened(", ".join(hosts), _LONGEST_VALUE)
            yield Note(
                code, f"runs on {names} are {abs(offset):.1%} {word} than is usual, which is allowed for"
            )

    def _unless_muted(self, verdict: Verdict) -> Verdict:
        mute = mute_of(self._subject, muted(self._setting.decisions, moment(self._setting.now)))
        if not mute:
            return verdict
        self.first_sign = False
        who = f" by {mute.who}" if mute.who else ""
        note = Note("muted", f"muted{who} until {mute.until:%Y-%m-%d}: {mute.text}")
        findings = tuple(
            replace(f, kind="inconclusive") if f.kind == "regressed" else f for f in verdict.findings
        )
        kind = "inconclusive" if verdict.verdict == "regressed" else verdict.verdict
        return replace(
            verdict, verdict=kind, failed=(), muted=True, findings=findings, reasons=(note, *verdict.reasons)
        )


def _got_worse(curve: Curve) -> bool:
    began = level_began(curve)
    return not only_median_fell(
        curve.check, curve.runs.take(slice(began, -1)), curve.runs.take(slice(-1, None))
    )


def _how_timed(curve: Curve) -> list[Note]:
    return [BY_TOTAL_TIME] if curve.check.name == SPEED and curve.check.metric.name == MEAN_STEP_TIME else []


def _rose_again(hit: Hit) -> Note:
    named = [
        f"{each.key}: {shortened(str(each.before), _LONGEST_VALUE)} → {shortened(str(each.after), _LONGEST_VALUE)}"
        for each in hit.suspects[:_NAMED_SUSPECTS]
    ]
    size = "" if hit.finding.change is None else f", by {hit.finding.change:.1%}"
    then = f"; what changed then: {', '.join(named)}" if named else ""
    return Note("rose-again", f"it got worse again on {hit.began:%Y-%m-%d}{size}{then}")
