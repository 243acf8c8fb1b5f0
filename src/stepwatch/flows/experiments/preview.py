"""The dry run of an experiment: its first jobs, and what it is likely to cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from stepwatch.flows.execute.run import DryRun, RunOptions, dry_run
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.estimate import devices_of, estimate
from stepwatch.model.cost import Cost
from stepwatch.suite.cases import Case


@dataclass(frozen=True)
class Preview:
    planned: DryRun
    cost: Cost


def preview(cases: Sequence[Case], runs: tuple[int, int], workspace: Workspace) -> Preview:
    """Show some cases, and the cost of from so many to so many runs that are like them on average."""
    planned = dry_run(cases, RunOptions(workspace=workspace))
    launches = [launch for launch, _ in planned.jobs]
    if found := estimate(launches, workspace):
        hours, seconds = found.spending.device_hours / found.runs, found.seconds / found.runs
    elif launches and all(launch.job.timeout for launch in launches):
        limits = [(launch.job.timeout or 0, devices_of(launch)) for launch in launches]
        hours = fmean(limit * devices for limit, devices in limits) / 3600
        seconds = fmean(limit for limit, _ in limits)
    else:
        return Preview(planned, Cost(runs=runs))
    cost = Cost(
        runs=runs,
        gpu_hours=(runs[0] * hours, runs[1] * hours),
        seconds_per_run=seconds,
        devices=round(hours * 3600 / seconds),
        basis="earlier runs" if found else "the time limit",
    )
    return Preview(planned, cost)
