"""What a bisection has found goes on the record of the incident that it explains."""

from collections.abc import Iterator
from contextlib import suppress

from stepwatch.errors import StepwatchError, UserError
from stepwatch.flows.build import commits
from stepwatch.flows.experiments.bisect_points import BisectSpace, figure_of
from stepwatch.flows.judge.check import Checked, NothingToJudge
from stepwatch.flows.judge.record import record_culprit, recorded
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.variants import settable
from stepwatch.model.bisection import Bisection
from stepwatch.model.incident import Culprit, Hit, Incident
from stepwatch.model.run import Note
from stepwatch.suite import catalogue


def explain(found: Bisection, space: BisectSpace, workspace: Workspace) -> Iterator[Note]:
    """Say which incidents it was recorded on. The search has its answer, so a failure here is only a warning."""
    is_worse = found.step is None or found.step.change is None or found.step.change > 0
    if found.result != "found" or not is_worse:
        return
    suite = space.case.suite
    path = None if catalogue.is_catalogue(suite) else suite.document.path
    try:
        for incident in _explained(found, space, recorded(workspace, path)):
            record_culprit(incident.id, Culprit(found.causes, found.commits), workspace)
            yield Note("explains", f"incident {incident.id} now names this as its cause")
    except NothingToJudge:
        return
    except StepwatchError as error:
        yield Note("not-recorded", f"no incident was told of this: {error}")


def _explained(found: Bisection, space: BisectSpace, checked: Checked) -> Iterator[Incident]:
    for incident in checked.on_record:
        hits = (
            hit for hit in incident.hits if hit.state in ("open", "accepted") and hit.case == space.case.title
        )
        if incident.suite in (None, space.case.suite.name) and any(
            _lies_in(hit, found, space) for hit in hits
        ):
            yield incident


def _lies_in(hit: Hit, found: Bisection, space: BisectSpace) -> bool:
    """Whether the search was for the hit's figure, and ended between its last good and its first bad run."""
    if figure_of(hit.finding) not in (space.figure, found.figure):
        return False
    before, after = settable(space.case, hit.suspects)
    for cause in (cause for cause in found.causes if cause.key in after):
        if commits.is_git(cause.key) and found.commits:
            with suppress(UserError):  # one of the two is no longer in the repository
                between = commits.between(
                    space.case, cause.key, str(before[cause.key]), str(after[cause.key])
                )
                return found.commits[0] in between[1:]
        values = [point.variant.get(cause.key) for point in space.points]
        if cause.after == after[cause.key]:
            return True
        if before[cause.key] in values and after[cause.key] in values:
            return (
                values.index(before[cause.key]) < values.index(cause.after) <= values.index(after[cause.key])
            )
    return False
