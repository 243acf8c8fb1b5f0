"""Make a case concrete: the job to launch, and what is declared about its run."""

import os
import re
from dataclasses import dataclass
from typing import Any

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.build.builds import Builder, Made
from stepwatch.flows.build.placement import placed
from stepwatch.launchers.staging import shell_line
from stepwatch.model.facts import WHOLE_NUMBERS
from stepwatch.model.job import WORK, Job
from stepwatch.model.run import Context, Control, Declared
from stepwatch.model.target import Target
from stepwatch.readers.accelerators import require_accelerator
from stepwatch.suite.cases import Case, secrets_of
from stepwatch.suite.metrics import declared_metrics
from stepwatch.suite.placeholders import names_in
from stepwatch.suite.schema import Benchmark
from stepwatch.trainers import commands
from stepwatch.trainers.pattern import check_pattern
from stepwatch.trainers.start import Request, Start

_CHIPS_A_HOST = 4
"""In every TPU slice that has several hosts."""
_TELLING_LENGTH = 8
"""A secret of this length does not turn up in a command by chance."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """All that is needed to carry out a case, with no suite at hand."""

    job: Job
    declared: Declared
    hang_timeout: float | None = None
    keep_work: bool = False
    refusal: str | None = None
    """Why it cannot start. It then becomes a failed run."""
    trainer: str | None = None
    configured: bool = False
    """Whether the trainer is given a configuration file."""


def check_case(case: Case) -> None:
    """Raise what a run of the case would raise about its suite, whatever variables are set."""
    names = names_in([case.benchmark, case.target, case.suite.builds, dict(case.sources)])
    unset = [name for name in names if name.startswith("env.") and name[4:] not in os.environ]
    launch_of(case, Context(), Builder(given=dict.fromkeys(unset, "1")).made_for(case))


def launch_of(
    case: Case, context: Context, made: Made, *, trial: str | None = None, keep_work: bool = False
) -> Launch:
    """A new run of a case, given its sources and builds. Nothing is written or started."""
    run_id = rundir.new_id()
    folder = rundir.path_of(run_id)
    values = {**made.values, "run.id": run_id, "run.dir": str(folder), "run.work": str(folder / WORK)}
    benchmark, target = case.rendered(values)
    try:
        check_pattern(benchmark.pattern, declared_metrics(benchmark.metrics))
        request = _request(benchmark, target, run_id)
        start = commands.start(request)
        job = placed(_job(case, request, start, target), case.folder, made.folders)
    except (ValueError, UserError) as error:
        raise case.error(f"{case.title}: {error}") from None
    _refuse_secrets(case, job, request)
    settings = {f"setting.{key}": value for key, value in request.settings.items() if run_id not in value}
    sources = {"sources": dict(made.addresses)} if made.addresses else {}
    declared = Declared(
        name=benchmark.name,
        suite=case.suite.name,
        labels=case.labels,
        facts={**start.facts, **_facts(case, benchmark, job), **sources},
        suspects={**settings, **made.suspects},
        context=context,
        trial=trial,
        command=_reproduction(job),
        warmup=benchmark.warmup,
        pattern=benchmark.pattern,
        control=_control(case, benchmark, made),
    )
    return Launch(
        job=job,
        declared=declared,
        hang_timeout=benchmark.hang_timeout or None,
        keep_work=keep_work,
        trainer=benchmark.trainer and benchmark.trainer.lower(),
        configured=benchmark.config is not None,
        refusal=made.failed[1] if made.failed else None,
    )


def _control(case: Case, benchmark: Benchmark, made: Made) -> Control:
    layers = (case.suite.checks, benchmark.checks)
    checks = tuple(layer.model_dump(mode="json", exclude_defaults=True) if layer else {} for layer in layers)
    return Control(
        checks=checks if any(checks) else (),
        metrics=declared_metrics(benchmark.metrics),
        owner=benchmark.owner or case.suite.owner,
        earlier_names=tuple(benchmark.was),
        secrets=tuple(benchmark.secrets),
        failed_build=made.failed[0] if made.failed else None,
    )


def _reproduction(job: Job) -> str:
    """The job's command, after what else it takes to repeat it."""
    container = job.target.container
    places = [f"in the image {container.image}"] if container else []
    places += [f"on each of {job.nodes} nodes"] * (job.nodes > 1)
    lines = [f"# Run this {', '.join(places)}."] if places else []
    lines += [container.setup.rstrip()] if container and container.setup else []
    return "\n".join([*lines, shell_line(job)])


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


def _job(case: Case, request: Request, start: Start, target: Target) -> Job:
    benchmark = request.benchmark
    return Job(
        id=request.run_id,
        name=case.title,
        folder=request.folder,
        argv=start.argv,
        workdir=benchmark.workdir,
        target=target.model_copy(update={"devices_per_node": request.devices_per_node}),
        env={name: value for name, value in {**start.env, **benchmark.env}.items() if value is not None},
        secrets=tuple(benchmark.secrets),
        withheld=tuple(sorted(secrets_of(case.suite) - {*benchmark.secrets})),
        scripts=start.scripts,
        python=start.python,
        nodes=request.nodes,
        vendor=request.vendor,
        timeout=benchmark.timeout or None,
    )


def _facts(case: Case, benchmark: Benchmark, job: Job) -> dict[str, Any]:
    target = job.target
    facts: dict[str, Any] = {"target": case.target_name, "launcher": target.launcher, "nodes": job.nodes}
    if target.accelerator:
        facts["accelerator"] = target.accelerator
    if target.devices_per_node:
        # Schedulers count GPUs as frameworks do, but TPUs by the chip.
        each = require_accelerator(str(target.accelerator)).devices if job.vendor == "google" else 1
        facts["devices"] = target.devices_per_node * job.nodes * each
    for key, value in benchmark.facts.items():
        if key in WHOLE_NUMBERS and not re.fullmatch(r"[0-9]{1,18}", value):
            raise case.error(f"{case.title}: {key}: expected a whole number, found {value!r}.", "facts", key)
        facts[key] = int(value) if key in WHOLE_NUMBERS else value
    return facts


def _refuse_secrets(case: Case, job: Job, request: Request) -> None:
    """Commands, settings and variables are all stored, so none may hold a secret."""
    texts = [
        *job.argv,
        *job.env.values(),
        *request.settings.values(),
        *case.labels.values(),
        job.target.model_dump_json(),
    ]
    for name in (*job.secrets, *job.withheld):
        secret = os.environ.get(name, "")
        if name in job.env and name in job.secrets:
            raise case.error(f"{name} is under both `env` and `secrets`. Keep it under `secrets` alone.")
        if len(secret) >= _TELLING_LENGTH and any(secret in t for t in texts):
            raise case.error(
                f"the value of the secret {name} is in a command, setting or variable, and would be stored. "
                f"Let the program read ${name}."
            )
