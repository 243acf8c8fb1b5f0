"""The cause of a slowdown: the part of a step that grew, and on which rank."""

from collections.abc import Sequence
from statistics import mean, median, median_low

from stepwatch.analysis.profiles.logged_ranks import logged_parts
from stepwatch.analysis.profiles.stragglers import LEAST
from stepwatch.model.ranks import DATA_WAIT, Delay, Part, Slowdown, StepParts, gains
from stepwatch.model.run import RunInfo

_MOST = 0.5
"""A cause accounts for at least this share of the slowdown. The ranks share one where the others have as much of it."""


def slowdown_of(
    before: Sequence[RunInfo],
    after: Sequence[RunInfo],
    step_time: tuple[float, float],
    traced: Slowdown | None,
) -> Slowdown | None:
    """Why the runs `after` a change are slower: by their profiles, if `traced` tells, or else by what they logged.

    On each side the last run is the one nearest to the change.
    """
    found = [slowdown_between(traced.before, traced.after, step_time, traced.runs)] if traced else []
    was, now = (_nearest_log(side) for side in (before, after))
    # A wait that only one side logs has not thereby grown.
    if was and now and len({run.summary.value_of(DATA_WAIT) is None for run, _ in (was, now)}) == 1:
        found.append(slowdown_between(was[1], now[1], step_time, (was[0].id, now[0].id)))
    return next((each for each in found if each.cause), found[0] if found else None)


def _nearest_log(runs: Sequence[RunInfo]) -> tuple[RunInfo, StepParts] | None:
    return next(((run, parts) for run in reversed(runs) if (parts := logged_parts(run))), None)


def slowdown_between(
    before: StepParts, after: StepParts, step_time: tuple[float, float] | None, runs: tuple[str, str] | None
) -> Slowdown:
    """`step_time` is that of the runs, where it is known."""
    was, now = step_time or (_step(before), _step(after))
    cause = max([*_of_the_straggler(before, after), *_shared(before, after)], key=lambda each: each.seconds)
    accounts = 0 < LEAST * was < now - was and cause.seconds >= _MOST * (now - was)
    return Slowdown(
        before=before, after=after, step_time=(was, now), cause=cause if accounts else None, runs=runs
    )


def _step(parts: StepParts) -> float:
    return mean(rank.step for rank in parts.ranks)


def _shared(before: StepParts, after: StepParts) -> list[Delay]:
    # That all of a log's ranks work longer says no more than that the step is slower.
    parts: list[Part] = ["input"] if after.from_log else ["compute", "input", "host"]
    if before.knows_waiting and after.knows_waiting:
        parts.append("communication")
    return [Delay(part, None, median_low(gains(before, after, part).values())) for part in parts]


def _of_the_straggler(before: StepParts, after: StepParts) -> list[Delay]:
    straggler = after.straggler
    if straggler is None:
        return []
    if straggler.rank is None:
        earlier = before.straggler.seconds if before.straggler else 0.0
        return [Delay(straggler.part, None, straggler.seconds - earlier, moves=True)]
    found = []
    parts: list[Part] = [straggler.part] if after.from_log else ["compute", "input", "host"]
    for part in parts:
        gained = gains(before, after, part)
        own = gained.pop(straggler.rank, 0.0)
        if gained and median(gained.values()) < _MOST * own:
            found.append(Delay(part, straggler.rank, own))
    return found
