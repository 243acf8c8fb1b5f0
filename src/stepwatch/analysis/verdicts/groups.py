"""Regressions that have no record, grouped as incidents are."""

from collections.abc import Sequence

from stepwatch.model.incident import Hit, Incident
from stepwatch.model.times import moment
from stepwatch.model.verdict import Verdict


def regressions_in(verdicts: Sequence[Verdict]) -> list[Incident]:
    """The regressions of a comparison or a pull request, which have no record: one for each set of suspects."""
    groups: dict[object, list[Hit]] = {}
    for position, verdict in enumerate(verdicts):
        for finding in verdict.findings:
            if finding.kind == "regressed" and not verdict.incidents:
                hit = Hit(
                    case=verdict.name,
                    series=verdict.series or "",
                    finding=finding,
                    since=moment(0),
                    began=moment(0),
                    opened=moment(0),
                    suspects=verdict.suspects,
                    last_good=verdict.last_good,
                    first_bad=verdict.first_bad,
                    profile=verdict.profile,
                    slowdown=verdict.slowdown,
                )
                groups.setdefault(verdict.suspects or position, []).append(hit)
    return [
        Incident(id="", suite=None, branch=None, kind="regression", hits=tuple(hits))
        for hits in groups.values()
    ]
