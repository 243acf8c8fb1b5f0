"""What people say of incidents, runs and cases."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.analysis.gate.subjects import Subject
from stepwatch.analysis.gate.suites import JudgedSuite
from stepwatch.errors import ServiceError, UserError, did_you_mean
from stepwatch.flows.judge.check import Checked, JudgedSeries, check
from stepwatch.flows.judge.record import record_all, recorded
from stepwatch.flows.keep import decisions
from stepwatch.flows.keep.workspace import Workspace, require
from stepwatch.model.decision import Action, Decision, Mark, muted, set_aside
from stepwatch.model.durations import seconds_in
from stepwatch.model.incident import KINDS, Hit, Incident
from stepwatch.model.run import RunInfo
from stepwatch.model.verdict import Verdict
from stepwatch.store.selection import parse

_LONGEST_TEXT = 10_000
_NEEDS_A_REASON = ("accept", "invalid", "invalidate", "mute")


@dataclass(frozen=True)
class Triage:
    """Decides within one workspace, under one suite's checks."""

    workspace: Workspace
    suite: Path | None = None
    min_change: float | None = None

    def judged(self, words: Sequence[str] = (), *, every_branch: bool = True) -> Checked:
        return check(
            words,
            suite=self.suite,
            min_change=self.min_change,
            workspace=self.workspace,
            every_branch=every_branch,
        )

    def incidents(self, words: Sequence[str], texts: Mapping[Action, str]) -> list[Incident]:
        """Those that some ids name, or the open ones of a selection, after what is said of them."""
        checked, chosen = self._chosen(words, closed="reopen" in texts)
        if not texts:
            return chosen
        made = []
        for incident in chosen:
            for action, text in texts.items():
                _refuse_pointless(incident, action)
                made.append(self._on(incident, incident.hits, action, text, checked.home_of(incident)))
        ids = {incident.id for incident in chosen}
        return [incident for incident in self._keep(made, checked).incidents if incident.id in ids]

    def accept(self, words: Sequence[str], reason: str) -> list[Verdict]:
        """Accept all that is open in the selected series, limits aside. Returns their verdicts from before."""
        _require_text("accept", reason)
        checked = self.judged(words, every_branch=False)
        made = []
        for incident in filter(lambda each: KINDS[each.kind].fails, checked.open_incidents):
            hits = [hit for hit in incident.hits if hit.state == "open" and hit.finding.check != "limits"]
            if hits := [hit for hit in hits if hit.series in checked.series]:
                made.append(self._on(incident, hits, "accept", reason, checked.series[hits[0].series].suite))
        for each in checked.series.values():
            if marks := tuple(_marks_without_incident(each)):
                made.append(self._decision("accept", reason, marks=marks))
        if made:
            self._keep(made, checked)
        accepted = {mark.series for decision in made for mark in decision.marks}
        return [verdict for verdict in checked.verdicts if verdict.series in accepted]

    def acceptance_as_of(self, incident: Incident, seen: datetime | None, reason: str) -> Decision | None:
        """One that covers an incident as it stood at some time, and is not recorded yet. None for a broken limit."""
        checked = self.judged([f"until={seen.isoformat()}"] if seen else [])
        for then in (each for each in checked.incidents if each.id == incident.id):
            if any(hit.finding.check != "limits" for hit in then.hits):
                return self._on(then, then.hits, "accept", reason, checked.home_of(then))
        return None

    def invalidate(self, words: Sequence[str], reason: str, *, undo: bool = False) -> list[RunInfo]:
        """Set the selected runs aside, or bring them back. Returns those for which that changed anything."""
        _require_selection(words)
        with self.workspace.open_store() as store:
            runs = require(store, self.workspace.selection(*words))
            aside = set_aside(decisions.known(store, self.workspace))
        decision = self._decision("restore" if undo else "invalidate", reason)
        changed = [run for run in runs if (run.id in aside) == undo]
        if changed:
            record_all(self.workspace, self.suite)
            decisions.record([replace(decision, runs=tuple(run.id for run in changed))], self.workspace)
            record_all(self.workspace, self.suite)
        return changed

    def mute(self, words: Sequence[str], until: datetime | None, reason: str) -> list[Verdict]:
        """Mute the selected cases until some time, or with None hear them again. Returns their verdicts from before."""
        _require_selection(words)
        if until and until <= rundir.now():
            raise UserError(
                f"{until:%Y-%m-%d} has passed. Give a later date, or a length of time such as 14d."
            )
        decision = self._decision("mute" if until else "unmute", reason, until=until)
        checked = self.judged(words)
        chosen = [each for each in checked.series.values() if until or each.verdict.muted]
        if until:
            keys = {each.subject.line.judged.key for each in chosen}
        else:
            keys = {key for each in chosen for key in each.subject.keys_so_far}
            keys &= muted(checked.decisions, rundir.now()).keys()
        if keys:
            self._keep([replace(decision, series=tuple(sorted(keys)))], checked)
        return [each.verdict for each in chosen]

    def _chosen(self, words: Sequence[str], closed: bool) -> tuple[Checked, list[Incident]]:
        _require_selection(words)
        every = self.judged()
        ids = [word.strip() for text in words for word in text.split(",")]
        named = [
            [each for each in every.incidents if len(word) >= 4 and each.id.startswith(word.lower())]
            for word in ids
        ]
        if all(len(found) == 1 for found in named):
            return every, list({found[0].id: found[0] for found in named}.values())
        try:
            selected = self.judged(words)
        except UserError as error:
            hint = did_you_mean(words[0], [incident.id for incident in every.incidents])
            raise UserError(
                f"No incident has the id {words[0]!r}.{hint} `stepwatch incidents --all` lists them. "
                f"As a selection: {error}"
            ) from None
        wanted = ("accepted", "invalid") if closed else ("open",)
        found = [incident for incident in selected.incidents if incident.state in wanted]
        if not found:
            raise UserError(
                f"{' '.join(words)} has no {' or '.join(wanted)} incident. `stepwatch incidents --all` lists them."
            )
        return selected, found

    def _decision(self, action: Action, text: str, **about: Any) -> Decision:
        _require_text(action, text)
        return decisions.made(action, text, self.workspace, **about)

    def _on(
        self, incident: Incident, hits: Sequence[Hit], action: Action, text: str, suite: JudgedSuite
    ) -> Decision:
        """A decision on some hits, as they stand. What is said on a branch that inherited them holds only there."""
        subjects = {subject.history.key: subject for subject in suite.subjects}
        marks = tuple(
            _mark(each.today, subjects[hit.series])
            for hit in hits
            for each in suite.hits.get(hit.series, ())
            if each.incident.id == incident.id and each.hit.key == hit.key and hit.series in subjects
        )
        is_own = suite.scope.holds(incident) or action != "accept"
        return self._decision(action, text, incident=incident.id if is_own else None, marks=marks)

    def _keep(self, made: Sequence[Decision], seen: Checked) -> Checked:
        """What its author saw is recorded before a decision, so that its ids are given for good."""
        ids = {decision.incident for decision in made if decision.incident}
        with suppress(ServiceError):  # the decision is kept in the home all the same
            recorded(self.workspace, self.suite, decided_on=ids, judged=seen if seen.is_usual else None)
        decisions.record(made, self.workspace)
        return recorded(self.workspace, self.suite, decided_on=ids)


def end_of_mute(text: str) -> datetime:
    """From a length of time such as `14d`, or a date, all of which is then muted."""
    with suppress(ValueError, OverflowError):
        if text.strip()[-1:].isalpha():
            return rundir.now() + timedelta(seconds=seconds_in(text))
    try:
        return parse(f"until={text}").until or rundir.now()
    except UserError:
        raise UserError(
            f"--until {text} needs a date such as 2027-03-31, or a length of time such as 14d."
        ) from None


def said(
    *,
    owner: str | None = None,
    ticket: str | None = None,
    note: str | None = None,
    accept: str | None = None,
    invalid: str | None = None,
    reopen: bool = False,
) -> dict[Action, str]:
    """What is to be recorded of an incident, in order."""
    if (accept is not None) + (invalid is not None) + reopen > 1:
        raise UserError("An incident is accepted, called invalid or reopened: give one of the three.")
    texts: dict[Action, str | None] = {
        "owner": owner,
        "ticket": ticket,
        "note": note,
        "accept": accept,
        "invalid": invalid,
    }
    texts["reopen"] = "" if reopen else None
    return {action: text for action, text in texts.items() if text is not None}


def _mark(hit: Hit, subject: Subject) -> Mark:
    runs = subject.history if hit.finding.check in ("outcome", "silence") else subject.history.good()
    return Mark(
        series=subject.history.key,
        check=hit.finding.check,
        run=runs["id"][-1],
        time=float(runs["time"][-1]),
        opened=hit.opened.timestamp(),
        began=hit.began.timestamp(),
        change=hit.finding.change,
        cause=hit.cause,
    )


def _marks_without_incident(judged: JudgedSeries) -> Iterator[Mark]:
    """What a pull request or a push to a new branch fails, and a case that is no longer run."""
    runs = judged.subject.line.judged
    runs = runs.take(runs["trial"] == "")
    in_incidents = {
        each.hit.finding.check for each in judged.suite.hits_of(judged.subject) if each.hit.state == "open"
    }
    checks = [check for check in judged.verdict.failed if check not in in_incidents]
    if (
        judged.is_missing
        and "limits" not in judged.verdict.failed
        and not (judged.stopped and judged.verdict.failed)
    ):
        checks.append("silence")
    for name in (each for each in checks if each != "limits" and len(runs)):
        yield Mark(runs.key, name, runs["id"][-1], float(runs["time"][-1]))


def _refuse_pointless(incident: Incident, action: Action) -> None:
    if action == "reopen" and not any(hit.state in ("accepted", "invalid") for hit in incident.hits):
        raise UserError(
            f"Incident {incident.id} is {incident.state}. Only one that a decision closed can be reopened."
        )
    if action in ("accept", "invalid") and all(hit.finding.check == "limits" for hit in incident.hits):
        raise UserError(
            f"Incident {incident.id} is a broken limit. Change the limit in the suite, or mute the case."
        )


def _require_text(action: Action, text: str) -> None:
    if action in _NEEDS_A_REASON and not text.strip():
        option = "--reason" if action in ("invalidate", "mute") else f"--{action}"
        raise UserError(f'{option} needs a reason, as in {option} "larger vocabulary".')
    if len(text) > _LONGEST_TEXT:
        raise UserError(
            f"The text has {len(text):,} characters, and may have {_LONGEST_TEXT:,}. Link to the rest."
        )


def _require_selection(words: Sequence[str]) -> None:
    """An unset shell variable must not select everything."""
    if not "".join(words).strip(", "):
        raise UserError("An empty selection selects everything. If you mean that, write '*'.")
