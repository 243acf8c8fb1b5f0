"""The gate's third step: the episodes that have one cause are one change."""

from collections.abc import Iterable, Sequence

from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.verdicts.suspects import is_deliberate, is_of_machine
from stepwatch.model.policy import SPEED

Change = Sequence[Episode]
"""In the order in which they were noticed."""

_LATEST_JOIN = 60 * 86400
"""A case that shows a change so long after the first one did is told apart."""


def changes_in(episodes: Iterable[Episode]) -> list[Change]:
    """Those of one suite on one branch, oldest first."""
    changes: list[list[Episode]] = []
    recent: list[list[Episode]] = []
    for episode in sorted(episodes, key=_in_order_of_noticing):
        recent = [
            each
            for each in recent
            if (episode.hit.opened - each[0].hit.opened).total_seconds() < _LATEST_JOIN
        ]
        fitting = [(fit, change) for change in recent if (fit := _fit(change, episode))]
        if fitting:
            max(fitting, key=lambda pair: pair[0])[1].append(episode)
        else:
            changes.append([episode])
            recent.append(changes[-1])
    return list(changes)


def _in_order_of_noticing(episode: Episode) -> tuple[object, ...]:
    """Of those that one run raised, speed names the incident."""
    return episode.hit.opened, episode.hit.finding.check != SPEED, episode.raised_by


def _fit(change: Change, episode: Episode) -> int:
    """2 where it came with what the change's first case came with; 1 where it only came at the same time; else 0."""
    first, own = change[0], episode.hit
    if (first.kind, first.host) != (episode.kind, episode.host) or any(
        each.hit.key == own.key for each in change
    ):
        return 0
    if first.host:
        return int(first.hit.began == own.began)
    if all(each.hit.closed and each.hit.closed <= own.began for each in change):
        return 0
    if any(_came_with(episode) & _came_with(each) for each in change[:_ASKED]):
        return 2
    chosen = [{key for key, _ in _came_with(each) if is_deliberate(key)} for each in (first, episode)]
    is_placed = all(each.latest == each.hit.began.timestamp() for each in (first, episode))
    return int(
        any(_at_one_time(each, episode) for each in change[:_ASKED]) and not (is_placed and all(chosen))
    )


_ASKED = 3


def _came_with(episode: Episode) -> set[tuple[str, str | None]]:
    return {(each.key, each.after) for each in episode.hit.suspects if not is_of_machine(each.key)}


def _at_one_time(a: Episode, b: Episode) -> bool:
    """The cases of a suite run one after another, so the windows of successive nights overlap a little."""
    (a_from, a_to), (b_from, b_to) = a.window, b.window
    return min(a_to, b_to) - max(a_from, b_from) >= min(a_to - a_from, b_to - b_from) / 2
