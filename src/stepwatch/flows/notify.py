"""Each new incident goes once to a Slack-compatible webhook.

The store decides who posts: an incident is claimed there first, and the claim is given back where the post is
known not to have arrived.
"""

import os
from collections.abc import Mapping
from functools import partial

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows import web
from stepwatch.flows.check import Checked
from stepwatch.flows.check_series import Judged
from stepwatch.flows.github import job_address
from stepwatch.flows.storing import open_store
from stepwatch.reports.alerts import chat_message
from stepwatch.reports.incidents import Incident, incidents_of
from stepwatch.reports.text import printable
from stepwatch.store.store import Notice, Store

WEBHOOK = "STEPWATCH_WEBHOOK"


def webhook() -> str:
    """The address that the environment names."""
    return web.web_address(WEBHOOK, os.environ.get(WEBHOOK, ""))


def notify(checked: Checked, address: str, store_url: str | None = None) -> int:
    """Post what is new in a check made with its history, and return how many. Pull requests are left out."""
    series = {key: judged for key, judged in checked.series.items() if judged.line.proposed is None}
    incidents = incidents_of([judged.verdict for judged in series.values()])
    with open_store(store_url, write=True) as store:
        # A broken limit has no onset to tell a new breach from the old, so it is closed once it holds again.
        holding = (j for j in series.values() if "limits" not in j.verdict.failed)
        store.release(_notice(j, "limits", address) for j in holding if j.line.judged["outcome"][-1] == "ok")
        return sum(_post(store, incident, series, address) for incident in incidents)


def _notice(judged: Judged, check: str, address: str) -> Notice:
    runs, verdict = judged.line.judged, judged.verdict
    newest = float(runs["time"][-1])
    began = runs["time"][runs["id"] == verdict.first_bad]
    onset = 0.0 if check == "limits" else newest if check == "silence" or not len(began) else float(began[0])
    return Notice(rundir.content_id(address, runs["branch"][-1], runs.key, check), onset, newest)


def _post(store: Store, incident: Incident, series: Mapping[str, Judged], address: str) -> bool:
    notices = [_notice(series[str(v.series)], v.failed[0], address) for v in incident.verdicts]
    try:
        return web.patiently(partial(_try, store, notices, address, chat_message(incident, job_address())))
    except web.Refusal as refusal:
        what = printable(f"{incident.verdicts[0].name} {incident.headline}")
        fate = (
            "It may have arrived, and is not sent again" if refusal.unsure else "The next --notify sends it"
        )
        raise ServiceError(f"${WEBHOOK}: {refusal}. {fate}: {what}.") from None


def _try(store: Store, notices: list[Notice], address: str, message: object) -> bool:
    if len(store.claim(notices)) < len(notices):  # told before, though cases may have joined it since
        return False
    try:
        web.send("POST", address, message)
    except web.Refusal as refusal:
        if refusal.unsure:
            refusal.wait = None
        else:
            store.release(notices)
        raise
    return True
