"""What a decision covers: the cases that its author saw, as bad as they were then."""

from collections.abc import Iterator, Mapping, Sequence

from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.model.decision import Decision, Mark
from stepwatch.model.incident import Hit

_OF_THE_STATE = ("accept", "invalid", "reopen")
_WORSE = 1.5, 0.01
"""A change is another matter once it is so many times what it was, and larger by so much."""


class Decided:
    def __init__(self, decisions: Sequence[Decision], archive: Archive) -> None:
        """The decisions are oldest first."""
        self._archive = archive
        self._marks: dict[tuple[str, str], list[tuple[int, Decision, Mark]]] = {}
        for place, decision in enumerate(decisions):
            for mark in decision.marks if decision.action in _OF_THE_STATE else ():
                self._marks.setdefault((mark.series, mark.check), []).append((place, decision, mark))

    def last_word(self, incident: str | None, subject: Subject, hit: Hit) -> tuple[Decision, Mark] | None:
        """The newest decision on the state of a hit, with what it saw of it. No decision closes a broken limit."""
        for decision, mark in (
            self._about(subject, hit.finding.check) if hit.finding.check != "limits" else ()
        ):
            was_failing = hit.began.timestamp() <= mark.time and (
                not hit.closed or mark.time < hit.closed.timestamp()
            )
            if decision.incident is None and was_failing and self._is_on_its_branch(mark, subject):
                return decision, mark
            if incident and decision.incident == incident:
                return decision, mark
        return None

    def at_newest_run(self, subject: Subject, check: str) -> Decision | None:
        """The acceptance of a check that was made at the newest run of a line, or at a repeat of its commit."""
        line = subject.line
        ids = line.history["id"][-1:] if line.proposed is None else line.proposed["id"]
        found = next((decision for decision, mark in self._about(subject, check) if mark.run in ids), None)
        return found if found and found.action == "accept" else None

    def accepted_times(self, subject: Subject, check: str) -> list[float]:
        """The times of the runs at which a check was accepted or called invalid, and not reopened since."""
        found = {
            (each.incident, mark.began): (each, mark) for each, mark in [*self._about(subject, check)][::-1]
        }
        return [mark.time for decision, mark in found.values() if decision.action != "reopen"]

    def _about(self, subject: Subject, check: str) -> Iterator[tuple[Decision, Mark]]:
        """Newest first."""
        found = [each for key in subject.line.judged.keys for each in self._marks.get((key, check), ())]
        return ((decision, mark) for _, decision, mark in sorted(found, key=lambda each: -each[0]))

    def _is_on_its_branch(self, mark: Mark, subject: Subject) -> bool:
        return mark.run in subject.history["id"] or all(
            run.context.branch == subject.newest.context.branch and not run.context.base_branch
            for run in self._archive.infos([mark.run])
        )


def outgrown(mark: Mark, hit: Hit) -> str | None:
    """How a hit has become something that a decision did not see, if it has."""
    if mark.cause and hit.cause != mark.cause:
        return "it now fails for another cause"
    if (hit.worsened and hit.worsened.timestamp() > mark.time) or is_worse(mark.change, hit.finding.change):
        return "it has got worse"
    return None


def is_worse(before: float | None, now: float | None) -> bool:
    factor, least = _WORSE
    return before is not None and now is not None and now > max(factor * before, before + least)


def mute_of(subject: Subject | None, mutes: Mapping[str, Decision]) -> Decision | None:
    """A case stays muted when it goes on under another workload."""
    return next((mutes[key] for key in subject.keys_so_far if key in mutes), None) if subject else None
