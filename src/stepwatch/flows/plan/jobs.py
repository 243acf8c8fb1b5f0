"""Make a case concrete: the job to launch, and what is declared about its run."""

import os
import re
from dataclasses import dataclass, replace
from typing import Any

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.build.builds import Builder, Made
from stepwatch.flows.build.editable import imported_from
from stepwatch.flows.plan.templates import JobTemplate, run_values, template_of
from stepwatch.model.facts import WHOLE_NUMBERS
from stepwatch.model.job import Job
from stepwatch.model.masked import run_masker
from stepwatch.model.metrics import metrics_with
from stepwatch.model.run import Context, Control, Declared
from stepwatch.model.stopping import EarlyStop
from stepwatch.readers.accelerators import require_accelerator
from stepwatch.suite.cases import Case
from stepwatch.suite.metrics import declared_metrics
from stepwatch.suite.placeholders import names_in
from stepwatch.suite.policies import Policies
from stepwatch.suite.references import references_in
from stepwatch.suite.schema import Benchmark
from stepwatch.trainers.pattern import check_pattern
from stepwatch.trainers.registry import dialects
from stepwatch.trainers.start import Request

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
    template: JobTemplate | None = None
    """The batches of the first release have none."""
    allocation: str | None = None
    """Launches that have the same one run in turn, on the same nodes where the launcher can keep those."""
    early_stop: EarlyStop | None = None

    def again(self) -> "Launch":
        """The same launch for a new run, with an id and a run directory of its own."""
        assert self.template
        return replace(self, job=self.template.instance(rundir.new_id()).job)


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
    benchmark, _ = case.rendered({**made.values, **run_values(run_id)})  # names the line of any mistake
    template = template_of(case, made)
    dialects(None)  # a mistake in the user's file of trainers must show before anything is launched
    try:
        check_pattern(benchmark.pattern, declared_metrics(benchmark.metrics))
        template = _with_code_of_clone(template, case, run_id)
        instance = template.instance(run_id)
    except (ValueError, UserError) as error:
        raise case.error(f"{case.title}: {error}") from None
    job, request = instance.job, instance.request
    _refuse_secrets(case, job, request)
    settings = {f"setting.{key}": value for key, value in request.settings.items() if run_id not in value}
    sources = {"sources": dict(made.addresses)} if made.addresses else {}
    mask = run_masker(job.credentials)
    declared = Declared(
        name=benchmark.name,
        suite=case.suite.name,
        labels=mask.data(dict(case.labels)),
        facts=mask.data({**instance.start.facts, **_facts(case, benchmark, job), **sources}),
        suspects=mask.suspects({**settings, **made.suspects}),
        context=context,
        trial=trial,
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
        template=template,
        refusal=mask.text(made.failed[1]) if made.failed else None,
    )


def _with_code_of_clone(template: JobTemplate, case: Case, run_id: str) -> JobTemplate:
    """An editable install would give every commit the code of the user's checkout."""
    if case.clone is None or case.target.container:
        return template
    imported = imported_from(case.clone.of, template.instance(run_id).start.python)
    return replace(template, python_path=tuple(case.clone.folder / each for each in imported))


def _control(case: Case, benchmark: Benchmark, made: Made) -> Control:
    metrics = declared_metrics(benchmark.metrics)
    return Control(
        checks=Policies(case.suite).checks_to_carry(benchmark),
        references=tuple(references_in(benchmark.reference, metrics_with(metrics), case.suite.name)),
        metrics=metrics,
        owner=benchmark.owner or case.suite.owner,
        earlier_names=tuple(benchmark.was),
        secrets=tuple(benchmark.secrets),
        failed_build=made.failed[0] if made.failed else None,
        overridden=case.overridden,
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
