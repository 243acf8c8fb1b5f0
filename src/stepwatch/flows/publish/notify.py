"""Each new incident goes once to a Slack-compatible webhook.

The store decides who posts: an incident is claimed there first, and the claim is given back where the post is
known not to have arrived.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.judge.check import Checked
from stepwatch.flows.judge.check_series import AGAIN, Judged
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.model.verdict import Verdict
from stepwatch.reports.ci.alerts import chat_message, listed
from stepwatch.reports.incidents import Incident, incidents_of
from stepwatch.services import web
from stepwatch.services.github import job_address
from stepwatch.store.store import Notice, Store
from stepwatch.text import printable

WEBHOOK = "STEPWATCH_WEBHOOK"

_News = tuple[Notice, Verdict | None]
"""A notice to claim, and what to say if it is new."""


def webhook() -> str:
    """The address that the environment names."""
    return web.web_address(WEBHOOK, os.environ.get(WEBHOOK, ""))


def notify(checked: Checked, address: str, workspace: Workspace) -> int:
    """Post what is new in a check made with its history, and return how many. Pull requests are left out."""
    series = {key: judged for key, judged in checked.series.items() if judged.line.proposed is None}
    incidents = incidents_of([judged.verdict for judged in series.values()])
    with workspace.open_store(write=True) as store:
        # A broken limit has no onset to tell a new breach from the old, so it is closed once it holds again.
        holding = (j for j in series.values() if "limits" not in j.verdict.failed)
        store.release(_notice(j, "limits", address) for j in holding if j.line.judged["outcome"][-1] == "ok")
        _adopt(store, [series[str(v.series)] for each in incidents for v in each.verdicts], address)
        posted = sum(_post_incident(store, address, each, series) for each in incidents)
        passed = [_news(j, "outcome", j.passed, address) for j in series.values() if j.passed]
        return posted + (_post(store, address, None, [], passed) if passed else 0)


def _notice(judged: Judged, topic: str, address: str, verdict: Verdict | None = None) -> Notice:
    runs = judged.line.judged
    newest = float(runs["time"][-1])
    began = runs["time"][runs["id"] == (verdict or judged.verdict).first_bad]
    onset = 0.0 if topic == "limits" else newest if topic == "silence" or not len(began) else float(began[0])
    return Notice(rundir.content_id(address, runs["branch"][-1], runs.key, topic), onset, newest)


def _news(judged: Judged, topic: str, verdict: Verdict, address: str) -> _News:
    return _notice(judged, topic, address, verdict), replace(verdict, name=judged.verdict.name)


def _own(judged: Judged, address: str) -> Notice:
    return _notice(judged, judged.verdict.failed[0], address)


def _further(judged: Judged, address: str) -> list[_News]:
    """Whatever else is wrong with a case that has regressed."""
    further = [_news(judged, topic, verdict, address) for topic, verdict in judged.further.items()]
    # Hindsight may later split the rise that is told of now in two, which is no news.
    for check in {curve.figure.check for curve in judged.curves}.intersection(judged.verdict.failed):
        if (topic := AGAIN.format(check)) not in judged.further:
            further.append((_notice(judged, topic, address, judged.further.get(check)), None))
    return further


def _adopt(store: Store, regressed: Sequence[Judged], address: str) -> None:
    """A store may hold only the first check of a post that named them all. A mark says that it holds each."""
    told, claims = {notice.id: notice.time for notice in store.notices()}, []
    for judged in regressed:
        own, mark = _own(judged, address), replace(_notice(judged, "every check", address), onset=0.0)
        if mark.id not in told:
            claims.append(mark)
            if own.id in told and told[own.id] >= own.onset:
                claims += [notice for notice, _ in _further(judged, address)]
    store.claim(claims)


def _post_incident(store: Store, address: str, incident: Incident, series: Mapping[str, Judged]) -> int:
    """A failure that joins it later is posted, and so is what else is wrong with cases that it has no room for."""
    cases, shown = [series[str(verdict.series)] for verdict in incident.verdicts], len(listed(incident))
    first, rest = (
        [news for each in some for news in _further(each, address)] for some in (cases[:shown], cases[shown:])
    )
    first += [(_own(each, address), each.verdict) for each in cases if each.verdict.failed[0] == "outcome"]
    posted = _post(store, address, incident, [_own(each, address) for each in cases], first)
    return posted + (_post(store, address, None, [], first + rest) if rest else 0)


def _post(
    store: Store, address: str, incident: Incident | None, own: list[Notice], further: list[_News]
) -> bool:
    """Post an incident. If it was told before, though cases may have joined it since, post what else is new."""
    told = incident

    def attempt() -> bool:
        nonlocal told
        new = store.claim([*own, *(notice for notice, _ in further)])
        told = incident if own and set(own) <= set(new) else _untold(further, new)
        if told:
            _send(store, new, address, chat_message(told, job_address()))
        return told is not None

    try:
        return web.patiently(attempt)
    except web.Refusal as refusal:
        what = printable(f"{told.verdicts[0].name} {told.headline}") if told else ""
        fate = (
            "It may have arrived, and is not sent again" if refusal.unsure else "The next --notify sends it"
        )
        raise ServiceError(f"${WEBHOOK}: {refusal}. {fate}: {what}.") from None


def _untold(further: Sequence[_News], new: Collection[Notice]) -> Incident | None:
    """What is new, unless it is no failed run and was told of another case with the same check and suspects."""
    old = [v for notice, v in further if v and notice not in new]
    told = {(v.failed, v.suspects) for v in old if v.suspects and "outcome" not in v.failed}
    verdicts = [v for notice, v in further if v and notice in new and (v.failed, v.suspects) not in told]
    return Incident(verdicts) if verdicts else None


def _send(store: Store, claimed: Sequence[Notice], address: str, message: object) -> None:
    try:
        web.send("POST", address, message)
    except web.Refusal as refusal:
        if refusal.unsure:
            refusal.wait = None
        else:
            store.release(claimed)
        raise
