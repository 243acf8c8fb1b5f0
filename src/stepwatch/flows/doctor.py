"""Everything that can be checked without training."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from stepwatch import rundir
from stepwatch.containers import GPU_VENDORS
from stepwatch.errors import StepwatchError
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.execute.run import run_case
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.plan import preflight
from stepwatch.flows.plan.jobs import launch_of
from stepwatch.launchers import gpus, machine
from stepwatch.model.health import Health
from stepwatch.model.run import Context
from stepwatch.readers.accelerators import require_accelerator
from stepwatch.suite.cases import Case

_PROGRAMS = ("podman", "docker", "apptainer", "sbatch", "kubectl")
_ODD = 0.9
"""A device or node under this share of the others' median speed is the odd one out."""


@dataclass(frozen=True)
class Examination:
    checks: list[Health]
    speeds: list[dict[str, Any]]
    """For each device and node that was probed: its `place`, and what was measured there."""


def examine(
    cases: Sequence[Case], workspace: Workspace, probe: bool = False, accelerator: str | None = None
) -> Examination:
    """Check the machine, the store and each case. With `probe`, measure the largest case's nodes too."""
    found = [*machine.of_disk(), *_store(workspace)]
    launches, builder = [], Builder()
    for case in cases:
        try:
            launches.append(launch_of(case, Context(), builder.made_for(case)))
        except StepwatchError as error:
            found.append(preflight.failure("suite", error))
    found += preflight.examine(launches, builder.secrets)
    if not any(health.check == "devices" for health in found):
        wanted = require_accelerator(accelerator) if accelerator and not cases else None
        found += machine.of_gpus(
            gpus.query(), wanted.name if wanted and wanted.vendor in GPU_VENDORS else None, None
        )
    if not any(health.check == "rdma" for health in found):
        found += machine.of_rdma("")
    installed = ", ".join(filter(shutil.which, _PROGRAMS)) or f"none of {', '.join(_PROGRAMS)}"
    found.append(Health("programs", "ok", f"Installed: {installed}."))
    speeds: list[dict[str, Any]] = []
    if probe and not any(health.status in ("wrong", "broken") for health in found):
        nodes = [launch.job.nodes for launch in launches]
        speeds, verdicts = _probe(cases[nodes.index(max(nodes))])
        found += verdicts
    return Examination(list(dict.fromkeys(found)), speeds)


def _store(workspace: Workspace) -> Iterator[Health]:
    try:
        with workspace.open_store() as store:
            yield Health("store", "ok", f"{store.name} can be read.")
    except StepwatchError as error:
        yield preflight.failure("store", error)


def _probe(case: Case) -> tuple[list[dict[str, Any]], list[Health]]:
    """Launched as the case would be: on its target and nodes, in its container, with its variables."""
    probe = case.changed(trainer="speeds", pattern=None, profile=None)
    run = run_case(replace(probe, benchmark=probe.benchmark.model_copy(update={"facts": {}})), trial="probe")
    if run.diagnosis:
        where = rundir.path_of(run.id) / rundir.LOGS
        return [], [Health("probe", "broken", f"{run.diagnosis.line or run.diagnosis.message} See {where}.")]
    shutil.rmtree(rundir.path_of(run.id))
    speeds = [
        place for key, places in sorted(run.facts.items()) if key.startswith("speeds.") for place in places
    ]
    fine = (
        "No device or node is slower than the others."
        if speeds[1:]
        else "One device, and no other to compare."
    )
    return speeds, list(odd_ones_out(speeds)) or [Health("probe", "ok", fine)]


def odd_ones_out(speeds: Sequence[dict[str, Any]]) -> Iterator[Health]:
    """Each place that is much slower than the others at something."""
    for key in dict.fromkeys(key for place in speeds for key in place if key != "place"):
        measured = [place for place in speeds if key in place]
        for place in measured if len(measured) > 1 else ():
            usual = median(other[key] for other in measured if other is not place)
            if place[key] < _ODD * usual:
                message = f"{place['place']} is the odd one out: {key} {place[key]:.4g} against {usual:.4g}."
                yield Health("probe", "warning", message)
