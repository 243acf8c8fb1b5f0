"""Why the runs no longer show something that is on record."""

from collections.abc import Mapping
from datetime import datetime

from stepwatch.analysis.gate.reconcile import Absence
from stepwatch.analysis.gate.subjects import Archive, Subject
from stepwatch.model.decision import Decision
from stepwatch.model.incident import Hit, Incident
from stepwatch.model.policy import CHECKS, SPEED

_DONE_TO_RUNS = {"invalidate": "set aside", "remove": "removed", "supersede": "corrected"}


def absence_of(
    incident: Incident,
    hit: Hit,
    subject: Subject | None,
    aside: Mapping[str, Decision],
    archive: Archive,
    now: datetime,
) -> Absence | None:
    """None where the runs that were read cannot tell. `aside` has the decision that keeps each run out of verdicts."""
    if decision := aside.get(hit.first_bad or ""):
        if hit.state == "fixed" and (decision.action != "invalidate" or hit.last_bad not in aside):
            return None
        why = f": {decision.text}" if decision.text else ""
        return Absence(f"the runs that raised it were {_DONE_TO_RUNS[decision.action]}{why}", decision.time)
    if hit.state == "fixed":
        return None
    if subject is None or hit.opened.timestamp() < subject.history["time"][0]:
        is_gone = hit.first_bad and not archive.infos([hit.first_bad])
        return Absence("the runs that raised it are no longer stored", now) if is_gone else None
    check, policy, newest = hit.finding.check, subject.policy, subject.newest.time
    if check == "limits":
        return Absence("the limit was changed in the suite", newest, by_settings=True)
    if check in policy.ignore or (check not in CHECKS and all(each.name != check for each in policy.metrics)):
        return Absence(f"the suite no longer checks {check}", newest, by_settings=True)
    if incident.kind == "regression" and policy.now_lets_pass(check, hit.finding.change):
        return Absence("it is below the smallest change of interest in the suite", newest, by_settings=True)
    if incident.kind == "silence":
        return Absence("it did run in that time", newest)
    if check == SPEED and (subject.line.reruns["time"] > hit.began.timestamp()).any():
        return Absence("a rerun did not bear it out", newest)
    return Absence("later runs did not bear it out", newest)
