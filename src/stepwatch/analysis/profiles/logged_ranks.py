"""A step's parts and its straggler, from what each rank logged. A run keeps them among its facts."""

from dataclasses import asdict
from typing import Any

import numpy as np

from stepwatch.analysis.profiles.stragglers import find_lead, straggler_of
from stepwatch.model.metrics import DeclaredMetric, metrics_with
from stepwatch.model.ranks import (
    DATA_WAIT,
    HOST_OF_RANK,
    PEER_WAIT,
    Delay,
    Part,
    RankLog,
    RankParts,
    StepParts,
)
from stepwatch.model.run import Facts, Note, RunInfo, Summary
from stepwatch.model.steps import Floats

_ENOUGH = 4
_LATER = 0.25
"""As a share of the step. Lines that are stamped less late than this show only how they were collected."""
_SECONDS_IN = {"s": 1.0, "ms": 1e-3}
_WORDS = {
    "input": "waits {:.3g} s a step longer for input than the others",
    "work": "takes {:.3g} s a step longer than the others",
}


def with_ranks(
    facts: Facts, log: RankLog | None, summary: Summary, own: tuple[DeclaredMetric, ...]
) -> tuple[dict[str, Any], list[Note]]:
    """A run's facts with those of its ranks, and a note on the rank that lags, if one does."""
    nodes = {key.removeprefix(HOST_OF_RANK): facts[key] for key in facts if key.startswith(HOST_OF_RANK)}
    found = {key: value for key, value in facts.items() if not key.startswith(HOST_OF_RANK)}
    if log is None:
        return found, []
    found["ranks"] = len(log.ranks)
    settled = ~np.isin(log.steps, [*log.steps[:1], *summary.warmup, *summary.profiled])
    tables = {name: table[settled] for name, table in log.tables.items()}
    tables[DATA_WAIT] = tables[DATA_WAIT] * _SECONDS_IN.get(metrics_with(own)[DATA_WAIT].unit, np.nan)
    if len(seconds := _compared(tables["seconds"])):
        medians = zip(log.ranks, seconds.T, strict=True)
        found["rank_seconds"] = {
            str(int(rank)): float(np.nanmedian(times)) for rank, times in medians if np.isfinite(times).any()
        }
    step = summary.step_time.median if summary.step_time else 0.0
    parts = _parts(tables)
    if parts:
        found["rank_parts"] = _means(parts, log.ranks, nodes)
    if straggler := _straggler(tables, parts, log.ranks, step):
        found["straggler"] = asdict(straggler)
        rank, words = straggler.rank, _WORDS[straggler.part].format(straggler.seconds)
    elif late := _late_reporter(tables["time"], log.ranks, step):
        rank, words = late[0], f"reports each step {late[1]:.3g} s after the others, unless its clock differs"
    else:
        return found, []
    if rank is None:
        return found, [Note("lagging-rank", f"A different rank each time {words}.")]
    return found | {"lagging_rank": rank}, [Note("lagging-rank", f"Rank {rank} {words}.")]


def _compared(table: Floats) -> Floats:
    """The steps that at least two ranks logged; none, if they are too few."""
    rows: Floats = table[np.isfinite(table).sum(axis=1) >= 2]
    return rows if len(rows) >= _ENOUGH else rows[:0]


def _parts(tables: dict[str, Floats]) -> dict[str, Floats]:
    """Over the steps in which every rank logged its time and its waits. Empty where no wait is logged."""
    waits = {name: tables[name] for name in (DATA_WAIT, PEER_WAIT) if np.isfinite(tables[name]).any()}
    work = tables["seconds"] - sum(waits.values())
    whole = np.isfinite(work).all(axis=1)
    # Waits that are longer than their steps were not logged in seconds.
    if not waits or whole.sum() < _ENOUGH or work[whole].mean() < 0:
        return {}
    parts = {"compute": work[whole]}
    if DATA_WAIT in waits:
        parts["input"] = waits[DATA_WAIT][whole]
    if PEER_WAIT in waits:
        blocked = waits[PEER_WAIT][whole]
        parts["communication"] = np.broadcast_to(blocked.min(axis=1, keepdims=True), blocked.shape)
        parts["waiting"] = blocked - parts["communication"]
    return parts


def _means(parts: dict[str, Floats], ranks: Floats, nodes: dict[str, Any]) -> dict[str, list[Any]]:
    """By column, since a job may have thousands of ranks."""
    numbers = [int(rank) for rank in ranks]
    means = {name: np.maximum(table.mean(axis=0), 0).round(6).tolist() for name, table in parts.items()}
    return {"rank": numbers, "node": [nodes.get(str(rank)) for rank in numbers], **means}


def _straggler(
    tables: dict[str, Floats], parts: dict[str, Floats], ranks: Floats, step: float
) -> Delay | None:
    spent: dict[Part, Floats] = {"work": parts.get("compute", _compared(tables["seconds"]))}
    if "input" in parts:
        spent["input"] = parts["input"]
    if "waiting" in parts and (lead := find_lead(-parts["waiting"], step)):
        return straggler_of(lead, ranks, spent)
    # Ranks may also wait for a peer in the rest of the step. Then only a steady lead in what is logged counts.
    signs: list[tuple[Part, Floats]] = [("work", _compared(tables["seconds"]))]
    if "input" in parts:
        signs.insert(0, ("input", parts["input"]))
    for part, table in signs:
        if (lead := find_lead(table, step)) and not lead.moves:
            return straggler_of(lead, ranks, {part: table})
    return None


def _late_reporter(times: Floats, ranks: Floats, step: float) -> tuple[int, float] | None:
    lead = find_lead(_compared(times), step)
    if lead is None or lead.moves or lead.seconds < _LATER * step:
        return None
    return int(ranks[lead.columns[0]]), lead.seconds


def logged_parts(run: RunInfo) -> StepParts | None:
    """As far as a run's log tells them: from its ranks' waits, their step times, or its one wait for input."""
    import msgspec  # `analyze` starts quicker without

    step = run.summary.step_time and (run.summary.step_time.mean or run.summary.step_time.median)
    wait = (run.summary.value_of(DATA_WAIT) or 0) * _SECONDS_IN.get(run.metric_table[DATA_WAIT].unit, 0)
    try:
        columns = msgspec.convert(run.facts.get("rank_parts", {}), dict[str, list[Any]])
        seconds = msgspec.convert(run.facts.get("rank_seconds", {}), dict[int, float], str_keys=True)
        if columns:
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        elif step and 0 < wait <= step:
            rows = [{"rank": 0, "compute": step - wait, "input": wait}]
        else:
            rows = [{"rank": rank, "compute": own} for rank, own in seconds.items()]
        ranks = msgspec.convert(rows, tuple[RankParts, ...])
        straggler = msgspec.convert(run.facts.get("straggler"), Delay | None)
    except ValueError:  # a trainer's own facts of such names
        return None
    if not ranks:
        return None
    return StepParts(ranks=ranks, straggler=straggler, knows_waiting="waiting" in columns, from_log=True)
