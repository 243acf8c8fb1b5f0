"""The dry run of an experiment: its first jobs, and what it is likely to cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from stepwatch.errors import StepwatchError
from stepwatch.flows.execute.run import DryRun, RunOptions, dry_run
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan.jobs import Launch
from stepwatch.model.cost import Cost
from stepwatch.model.run import RunInfo
from stepwatch.store.selection import Selection
from stepwatch.suite.cases import Case

_RECENT, _TYPICAL = 200, 5
"""Of so many of a benchmark's newest runs, so many tell how long a case takes."""


@dataclass(frozen=True)
class Preview:
    planned: DryRun
    cost: Cost


def preview(cases: Sequence[Case], runs: tuple[int, int], workspace: Workspace) -> Preview:
    """Show some cases, and the cost of from so many to so many runs that are like them on average."""
    planned = dry_run(cases, RunOptions(workspace=workspace))
    launches = [launch for launch, _ in planned.jobs]
    earlier = [_earlier_runs(launch, workspace) for launch in launches]
    known = [run for each in earlier for run in each]
    seconds = [
        median(run.facts["wall_seconds"] for run in own or known) if known else launch.job.timeout
        for launch, own in zip(launches, earlier, strict=True)
    ]
    if not launches or not all(seconds):
        return Preview(planned, Cost(runs=runs))
    devices = [_devices(launch, own or known) for launch, own in zip(launches, earlier, strict=True)]
    device_seconds = sum(each * (time or 0) for each, time in zip(devices, seconds, strict=True))
    hours = device_seconds / len(launches) / 3600
    cost = Cost(
        runs=runs,
        gpu_hours=(runs[0] * hours, runs[1] * hours),
        seconds_per_run=sum(filter(None, seconds)) / len(launches),
        devices=max(devices),
        basis="earlier runs" if known else "the time limit",
    )
    return Preview(planned, cost)


def _earlier_runs(launch: Launch, workspace: Workspace) -> list[RunInfo]:
    """A dry run may be made where the store cannot be reached."""
    declared = launch.declared
    try:
        with workspace.open_store() as store:
            runs = store.select(Selection(words=(str(declared.name),), wanted={"outcome": ("ok",)}), _RECENT)
    except StepwatchError:
        return []
    alike = [
        run
        for run in runs
        if (run.suite, run.labels, run.facts.get("target"))
        == (declared.suite, declared.labels, declared.facts["target"])
        and "wall_seconds" in run.facts
    ]
    return alike[-_TYPICAL:]


def _devices(launch: Launch, earlier: Sequence[RunInfo]) -> int:
    told = launch.declared.facts.get("devices") or (earlier and earlier[-1].facts.get("devices"))
    return int(told or launch.job.nodes)
