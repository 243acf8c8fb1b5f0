"""Cheap checks before anything is launched, so that no time is spent on a run that cannot work."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec

from stepwatch.containers import GPU_VENDORS
from stepwatch.errors import ServiceError, StepwatchError, UserError, missing_extra
from stepwatch.flows.plan.jobs import Launch
from stepwatch.launchers import gpus, machine
from stepwatch.launchers.registry import launcher_of
from stepwatch.masking import SHORTEST_SECRET
from stepwatch.model.accelerator import Accelerator
from stepwatch.model.credentials import still_concealed
from stepwatch.model.health import Health
from stepwatch.model.job import Job
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.trainers.commands import rules_of
from stepwatch.trainers.rules import Planned


def _secrets(launch: Launch) -> Iterable[str]:
    job, container = launch.job, launch.job.target.container
    login = [container.login.secret] if container and container.login else []
    for name in still_concealed(" ".join(job.credentials.values())):
        raise UserError(
            f"{job.name} needs a credential from its suite, and no file keeps those. Export it as {name}."
        )
    # A pod takes its secrets from the cluster.
    return () if job.target.launcher == "kubernetes" else _check_secrets(job.name, [*job.secrets, *login])


def _check_secrets(user: str, names: Iterable[str]) -> Iterable[str]:
    """Refuse a secret that is not set, and warn of one that cannot be masked."""
    for name in names:
        if not os.environ.get(name):
            raise UserError(f"{user} needs the secret {name}, which is not set. Export it first.")
        if len(os.environ[name]) < SHORTEST_SECRET:
            yield f"the secret {name} is under {SHORTEST_SECRET} characters: too short to be masked in logs"


def _jax(launch: Launch) -> Iterable[str]:
    job = launch.job
    if launch.trainer in ("builtin", "speeds") and job.python == sys.executable and find_spec("jax") is None:
        raise missing_extra("The built-in trainer", "jax")
    return ()


def _nodes(launch: Launch) -> Iterable[str]:
    job = launch.job
    if job.target.launcher == "local" and job.nodes > 1:
        raise UserError(f"{job.name} needs {job.nodes} nodes, and this machine is one. Choose a --target.")
    return ()


def _launcher(launch: Launch) -> Iterable[str]:
    return launcher_of(launch.job).prepare(launch.job)


def _trainer(launch: Launch, cards: Sequence[gpus.Gpu]) -> Iterable[str]:
    job, suspects = launch.job, launch.declared.suspects
    accelerator = find_accelerator(job.target.accelerator or "")
    planned = Planned(
        job=job,
        settings={key.partition(".")[2]: suspects[key] for key in suspects if key.startswith("setting.")},
        env={**os.environ, **job.env} if job.target.inherits_env else job.env,
        has_config=launch.configured,
        accelerator=accelerator,
        devices_per_node=_devices_seen(job, accelerator, cards),
    )
    rules = rules_of(launch.trainer)
    for refusal in rules.refusals(planned):
        raise UserError(f"{job.name}: {refusal}")
    yield from (f"{job.name}: {warning}" for warning in rules.warnings(planned))


def _devices_seen(job: Job, accelerator: Accelerator | None, cards: Sequence[gpus.Gpu]) -> int | None:
    """How many GPUs of a node the trainer will see, where that is certain."""
    container = job.target.container
    words = [*job.env, *os.environ, *((container.setup or "", *container.options) if container else ())]
    if any(re.search("VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|--gpus|--device", word) for word in words):
        return None
    if job.target.launcher != "local":
        return job.target.devices_per_node
    # Nothing holds a job on this machine to `devices_per_node`: it takes every GPU that it sees.
    alike = {find_accelerator(card.get("name", "")) == accelerator for card in cards} == {True}
    return len(cards) if alike else None


def _on_local_gpus(launches: Sequence[Launch]) -> list[Job]:
    jobs = (launch.job for launch in launches)
    return [job for job in jobs if job.target.launcher == "local" and job.vendor in GPU_VENDORS]


def _of_plans(launches: Sequence[Launch], cards: Sequence[gpus.Gpu]) -> list[Health]:
    """What is wrong with the jobs themselves, whatever is installed or exported here."""
    found = []
    for launch in launches:
        found += _findings("launcher", partial(_nodes, launch))
        found += _findings(launch.trainer or "trainer", partial(_trainer, launch, cards))
    return found


def examine(launches: Sequence[Launch], build_secrets: Iterable[str] = ()) -> list[Health]:
    """All that is found about some launches, each finding once."""
    here = _on_local_gpus(launches)
    cards = gpus.query() if here else []
    found = _findings("secrets", partial(_check_secrets, "A build", sorted(build_secrets)))
    for launch in launches:
        for name, check in (("secrets", _secrets), ("jax", _jax), ("launcher", _launcher)):
            found += _findings(name, partial(check, launch))
    found += _of_plans(launches, cards)
    for job in here:
        wanted = find_accelerator(job.target.accelerator or "")
        found += machine.of_gpus(cards, wanted.name if wanted else None, job.target.devices_per_node)
    for job in (launch.job for launch in launches):
        if job.target.launcher != "kubernetes" and (job.nodes > 1 or "NCCL_IB_HCA" in job.env):
            found += machine.of_rdma(job.env.get("NCCL_IB_HCA", ""))
    return list(dict.fromkeys(found))


def _findings(name: str, check: Callable[[], Iterable[str]]) -> list[Health]:
    try:
        return [Health(name, "warning", message) for message in check()]
    except StepwatchError as error:
        return [failure(name, error)]


def failure(check: str, error: StepwatchError) -> Health:
    """An error as a finding."""
    return Health(check, "wrong" if isinstance(error, UserError) else "broken", str(error))


def preflight(launches: Sequence[Launch], build_secrets: Iterable[str] = ()) -> list[str]:
    """The warnings about some launches. What would stop one of them is raised."""
    return _warnings([*examine(launches, build_secrets), *machine.of_disk()])


def review(launches: Sequence[Launch]) -> list[str]:
    """As `preflight`, for a dry run: that may be made on a machine that could not launch them."""
    cards = gpus.query() if _on_local_gpus(launches) else []
    return _warnings(list(dict.fromkeys(_of_plans(launches, cards))))


def _warnings(found: Sequence[Health]) -> list[str]:
    for health in found:
        if health.status in ("wrong", "broken"):
            raise (UserError if health.status == "wrong" else ServiceError)(health.message)
    return [health.message for health in found if health.status == "warning"]
