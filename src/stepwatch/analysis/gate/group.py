"""The gate's third step: the episodes that have one cause are one change."""

from collections.abc import Iterable, Iterator, Sequence

from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.stats.nights import NIGHT_GAP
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
    for part in _noticed_together(episodes):
        recent = [each for each in recent if _seconds_between(each[0], part[0]) < _LATEST_JOIN]
        able = [each for each in reversed(recent) if _can_be_one(each, part)]
        by_cause = (each for each in able if _came_with(each[0]) & _came_with(_surest(part)))
        home = next(by_cause, None) or next((each for each in able if _at_one_time(each, part)), None)
        if home is None:
            changes.append(home := [])
            recent.append(home)
        home += part
    return list(changes)


def _noticed_together(episodes: Iterable[Episode]) -> Iterator[list[Episode]]:
    """Those of one night that came with the same commit, version or setting. Of one run's, speed comes first."""
    parts: list[list[Episode]] = []
    for episode in sorted(episodes, key=lambda e: (e.hit.opened, e.hit.finding.check != SPEED, e.raised_by)):
        while parts and _seconds_between(parts[0][0], episode) > NIGHT_GAP:
            yield parts.pop(0)
        alike = (part for part in parts if _came_with(part[0]) & _came_with(episode))
        if part := next((part for part in alike if _can_be_one(part, [episode])), None):
            part.append(episode)
        else:
            parts.append([episode])
    yield from parts


def _can_be_one(earlier: Change, later: Change) -> bool:
    """A case has a check once in a change, and a change that was over cannot have hit a later run."""
    if (earlier[0].kind, earlier[0].host) != (later[0].kind, later[0].host):
        return False
    keys, began = {each.hit.key for each in later}, _surest(later).hit.began
    lasted = any(each.hit.closed is None or began < each.hit.closed for each in earlier)
    return lasted and all(each.hit.key not in keys for each in earlier)


def _came_with(episode: Episode) -> set[tuple[str, str | None]]:
    return {
        (each.key, each.after) for each in episode.hit.suspects if episode.host or not is_of_machine(each.key)
    }


def _at_one_time(earlier: Change, later: Change) -> bool:
    """Most of the time in which one can have begun is such for the other too, and they do not surely name other causes.

    Not any of it will do: cases run one after another, so the windows of successive nights overlap a little.
    """
    pair = _surest(earlier), _surest(later)
    (a_from, a_to), (b_from, b_to) = (each.window for each in pair)
    overlap = min(a_to, b_to) - max(a_from, b_from) >= min(a_to - a_from, b_to - b_from) / 2
    is_placed = all(each.latest == each.hit.began.timestamp() for each in pair)
    name_causes = all(any(is_deliberate(key) for key, _ in _came_with(each)) for each in pair)
    return overlap and not (is_placed and name_causes)


def _surest(change: Change) -> Episode:
    return min(change, key=lambda episode: episode.window[1] - episode.window[0])


def _seconds_between(first: Episode, second: Episode) -> float:
    return (second.hit.opened - first.hit.opened).total_seconds()
