"""From a benchmark and a target to a job with a given id. A job that must run again is made anew from its template."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.flows.build.builds import Made
from stepwatch.flows.build.placement import placed
from stepwatch.model.credentials import with_credentials
from stepwatch.model.job import WORK, Job
from stepwatch.model.masked import run_masker
from stepwatch.model.target import Target
from stepwatch.readers.accelerators import require_accelerator
from stepwatch.suite.cases import Case, secrets_of
from stepwatch.suite.placeholders import fill, names_in, plain, render
from stepwatch.suite.schema import Benchmark
from stepwatch.trainers import commands
from stepwatch.trainers.start import Request, Start, importing_first

_CHIPS_A_HOST = 4
"""In every TPU slice that has several hosts."""
_NOT_OF_THE_JOB = ("checks", "metrics", "matrix")


@dataclass(frozen=True)
class Instance:
    """A job, with what its trainer was asked and answered."""

    job: Job
    request: Request
    start: Start


@dataclass(frozen=True, kw_only=True)
class JobTemplate:
    """A case's job but for its id. It is plain data, and needs no suite."""

    name: str
    benchmark: Mapping[str, Any]
    target: Mapping[str, Any]
    """Both as a suite spells them, with their placeholders."""
    values: Mapping[str, str]
    """Of the placeholders that are the same for any id."""
    folder: Path
    inputs: tuple[Path, ...]
    withheld: tuple[str, ...]
    python_path: tuple[Path, ...] = ()
    """Folders that its Python imports from before any other."""

    def instance(self, run_id: str) -> Instance:
        """Raises ValueError for a job that cannot work."""
        benchmark, target = Benchmark.model_validate(self.benchmark), Target.model_validate(self.target)
        values = {**self.values, **run_values(run_id)}
        settings = {key: fill(text, values) for key, text in benchmark.settings.items() if text is not None}
        values |= {f"settings.{key}": text for key, text in settings.items()}
        benchmark, target = render(benchmark, values), render(target, values)
        request = _request(benchmark, target, run_id)
        start = commands.start(request)
        if self.python_path:
            start = importing_first(os.pathsep.join(map(str, self.python_path)), start)
        job = Job(
            id=run_id,
            name=self.name,
            folder=request.folder,
            argv=start.argv,
            workdir=benchmark.workdir,
            target=target.model_copy(update={"devices_per_node": request.devices_per_node}),
            env={name: value for name, value in {**start.env, **benchmark.env}.items() if value is not None},
            secrets=tuple(benchmark.secrets),
            withheld=self.withheld,
            scripts=start.scripts,
            python=start.python,
            python_is_certain=start.python_is_certain,
            nodes=request.nodes,
            vendor=request.vendor,
            timeout=benchmark.timeout or None,
        )
        job = with_credentials(placed(job, self.folder, self.inputs), request.settings)
        return Instance(job, request, start)


def template_of(case: Case, made: Made) -> JobTemplate:
    benchmark = {key: value for key, value in plain(case.benchmark).items() if key not in _NOT_OF_THE_JOB}
    target = plain(case.target)
    used = set(names_in([benchmark, target]))
    return JobTemplate(
        name=run_masker().text(case.title),
        benchmark=benchmark,
        target=target,
        values={name: value for name, value in case.values(made.values).items() if name in used},
        folder=case.folder,
        inputs=made.folders,
        withheld=tuple(sorted(secrets_of(case.suite) - {*case.benchmark.secrets})),
    )


def run_values(run_id: str) -> dict[str, str]:
    """What the `run.` placeholders stand for."""
    folder = rundir.path_of(run_id)
    return {"run.id": run_id, "run.dir": str(folder), "run.work": str(folder / WORK)}


def _request(benchmark: Benchmark, target: Target, run_id: str) -> Request:
    accelerator = require_accelerator(target.accelerator) if target.accelerator else None
    env = {**(os.environ if target.inherits_env else {}), **benchmark.env}
    nodes, devices = benchmark.nodes or 1, target.devices_per_node
    if chips := target.kubernetes.chips:
        devices = devices or min(chips, _CHIPS_A_HOST)
        if chips % devices or benchmark.nodes not in (None, chips // devices):
            shape = f"{nodes} nodes of {devices} chips"
            raise ValueError(f"the topology {target.kubernetes.topology} is not {shape}. Leave `nodes` out.")
        nodes = chips // devices
    return Request(
        benchmark=benchmark,
        settings={key: value for key, value in benchmark.settings.items() if value is not None},
        env={name: value for name, value in env.items() if value is not None},
        run_id=run_id,
        folder=rundir.path_of(run_id),
        vendor=accelerator.vendor or accelerator.name if accelerator else None,
        nodes=nodes * target.kubernetes.slices,
        devices_per_node=devices,
        here=target.inherits_env,
    )
