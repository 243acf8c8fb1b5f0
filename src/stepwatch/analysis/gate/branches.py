"""A branch begins with the runs of the one that it was cut from, and so with that one's incidents."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stepwatch.analysis.gate.decided import Decided, outgrown
from stepwatch.analysis.gate.episodes import Episode
from stepwatch.analysis.gate.reconcile import matched
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.record import in_order
from stepwatch.model.times import moment

_ACTIVE = 7 * 86400
"""A branch that has had no run for so long before a fix elsewhere is taken to be finished with."""

Borrowed = dict[Episode, tuple[Incident, Hit]]
"""The episodes that are told of in another branch's incidents."""


def share_out(
    episodes: Sequence[Episode], own: Sequence[Incident], others: Sequence[Incident]
) -> tuple[list[Episode], Borrowed]:
    """What a branch has inherited stays the other's incident, until it is fixed there and not here."""
    recorded = matched(own, episodes)
    inherited = [each for each in episodes if each not in recorded and not _was_raised_here(each)]
    borrowed = matched([each for each in others if each.state != "withdrawn"], inherited)
    kept = [
        each for each in episodes if each not in borrowed and (each not in inherited or not each.hit.closed)
    ]
    for episode, (incident, hit) in list(borrowed.items()):
        runs = episode.subject.history
        was_accepted = any(
            each.key == hit.key and each.state == "accepted" for e in incident.events for each in e.hits
        )
        if hit.state != "fixed" or not hit.closed or episode.hit.closed or was_accepted:
            continue
        if runs["time"][-1] > hit.closed.timestamp() - _ACTIVE:
            del borrowed[episode]
            first_own = runs.take(runs["branch"] == runs["branch"][-1])
            opened = max(hit.closed, moment(first_own["time"][0]))
            kept.append(
                replace(episode, hit=replace(episode.hit, opened=opened), raised_by=first_own["id"][0])
            )
    return kept, borrowed


def as_on_the_branch(
    borrowed: Borrowed, decided: Decided
) -> Iterator[tuple[Incident, dict[tuple[str, str], Episode]]]:
    """Each borrowed incident with the hits that the branch has, which may be fixed or accepted there alone."""
    by_id: dict[str, list[tuple[Incident, Hit, Episode]]] = {}
    for episode, (incident, hit) in borrowed.items():
        found = decided.last_word(None, episode.subject, episode.hit)
        if episode.hit.closed:
            hit = replace(hit, state="fixed", closed=episode.hit.closed)
        elif found and found[0].action == "accept" and not outgrown(found[1], episode.hit):
            hit = replace(hit, state="accepted", closed=found[0].time)
        by_id.setdefault(incident.id, []).append((incident, hit, episode))
    for parts in by_id.values():
        hits = in_order(hit for _, hit, _ in parts)
        yield replace(parts[0][0], hits=hits), {hit.key: episode for _, hit, episode in parts}


def _was_raised_here(episode: Episode) -> bool:
    runs = episode.subject.history
    return runs["branch"][-1] in runs["branch"][runs["id"] == episode.raised_by]
