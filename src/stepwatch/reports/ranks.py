"""Why a step is slow, in one sentence, and a step's parts rank by rank."""

from collections.abc import Sequence
from statistics import median_low

from stepwatch.model.ranks import Delay, RankParts, Slowdown, StepParts
from stepwatch.text import number, table

_MORE = {
    "compute": "computes {} a step longer",
    "work": "takes {} a step longer for its own work",
    "host": "loses {} a step more to its host",
    "input": "waits {} a step longer for input",
    "communication": "communicates {} a step longer",
}
_MOST_NAMED = 4
_NOTABLE = 0.1
"""A wait for input that was less than this share of what it is now is not worth a mention."""


def why_sentence(slowdown: Slowdown) -> str | None:
    """`18% slower: rank 5 (node-17) waits 190 ms a step for input`. None where no one cause accounts for it."""
    cause = slowdown.cause
    if cause is None:
        return None
    (was, now), ranks = slowdown.step_time, slowdown.slowed_ranks
    words = _MORE[cause.part].format(_time(cause.seconds))
    if cause.part == "input" and not cause.moves:
        wait = median_low(each.input for each in slowdown.after.ranks if each.rank in ranks)
        earlier = f", up from {_time(wait - cause.seconds)}" if wait - cause.seconds > _NOTABLE * wait else ""
        words = f"waits {_time(wait)} a step for input{earlier}"
    return f"{now / was - 1:.0%} slower: {_who(cause, ranks, slowdown.after)} {words}"


def why_line(slowdown: Slowdown | None) -> str | None:
    """The sentence, with the runs that show it."""
    sentence = slowdown and why_sentence(slowdown)
    return f"{sentence}, {evidence_of(slowdown)}" if slowdown and sentence else None


def evidence_of(slowdown: Slowdown) -> str:
    """`by the profiles of runs 3f2a9c1e and 77b0d2aa`."""
    source = "logs" if slowdown.after.from_log else "profiles"
    return f"by the {source}{of_runs(slowdown.runs)}"


def of_runs(runs: tuple[str, str] | None) -> str:
    return f" of runs {runs[0][:8]} and {runs[1][:8]}" if runs else ""


def straggler_sentence(parts: StepParts, per_step: bool = True) -> str | None:
    """None for a rank that is on its own."""
    if straggler := parts.straggler:
        words = _MORE[straggler.part].format(_time(straggler.seconds))
        words = words if per_step else f"{words.replace(' a step', '')} in the whole profile"
        return f"{_who(straggler, parts.late_ranks, parts)} holds the others up: it {words}"
    if not parts.knows_waiting:
        return None if parts.from_log else "the traces cannot tell whether a rank holds the others up"
    return "no rank holds the others up" if len(parts.ranks) > 1 else None


def _who(delay: Delay, ranks: Sequence[int], parts: StepParts) -> str:
    if delay.moves:
        return "a different rank each step"
    if delay.rank is None and len(ranks) in (0, len(parts.ranks)):
        return "every rank" if len(parts.ranks) > 1 else "the job"
    if len(ranks) > _MOST_NAMED:
        return f"each of {len(ranks):,} ranks out of {len(parts.ranks):,}"
    *others, last = (f"{rank} ({node})" if (node := parts.node_of(rank)) else str(rank) for rank in ranks)
    return f"each of ranks {', '.join(others)} and {last}" if others else f"rank {last}"


def _time(seconds: float) -> str:
    return f"{number(seconds * 1000, 2)} ms" if seconds < 1 else f"{number(seconds, 3)} s"


def some_ranks(parts: StepParts, most: int) -> Sequence[RankParts]:
    """Of a large job, those that wait least for their peers, in their order. A straggler is among them."""
    named = parts.straggler.rank if parts.straggler else None
    kept = sorted(parts.ranks, key=lambda each: (each.rank != named, each.waiting))[:most]
    return sorted(kept, key=lambda each: each.rank)


def parts_shown(parts: StepParts) -> dict[str, str]:
    """The headings of the parts that are known, by their fields. A log cannot tell compute from the host."""
    if not parts.from_log:
        return {name: name for name in ("compute", "communication", "waiting", "input", "host")}
    if parts.knows_waiting:
        return {
            "compute": "own work",
            "communication": "communication",
            "waiting": "waiting",
            "input": "input",
        }
    return (
        {"compute": "the rest", "input": "input"}
        if any(each.input for each in parts.ranks)
        else {"compute": "all"}
    )


def ranks_table(parts: StepParts, most: int) -> str:
    """In milliseconds."""
    headings = {"step": "step", **parts_shown(parts)}
    rows = [
        [str(each.rank), *(f"{getattr(each, name) * 1000:,.1f}" for name in headings), each.node or ""]
        for each in some_ranks(parts, most)
    ]
    node = "node" if any(row[-1] for row in rows) else ""
    more = f"\nand {len(parts.ranks) - most:,} more, which wait longer" if len(parts.ranks) > most else ""
    return table([["rank", *headings.values(), node], *rows], right=range(len(headings) + 1)) + more
