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
from stepwatch.launchers.node import SHORTEST_SECRET
from stepwatch.launchers.registry import launcher_of
from stepwatch.model.accelerator import Accelerator
from stepwatch.model.health import Health
from stepwatch.model.job import Job
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.trainers.maxtext import recipes


def _secrets(launch: Launch) -> Iterable[str]:
    job, container = launch.job, launch.job.target.container
    login = [container.login.secret] if container and container.login else []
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


def _launcher(launch: Launch) -> Iterable[str]:
    return launcher_of(launch.job).prepare(launch.job)


def _maxtext(launch: Launch, cards: Sequence[gpus.Gpu]) -> Iterable[str]:
    job, target = launch.job, launch.job.target
    if launch.trainer != "maxtext":
        return
    # MaxText takes each setting as an argument or as a variable.
    env = {**os.environ, **job.env} if target.inherits_env else job.env
    settings = {name[2:].lower(): value for name, value in env.items() if name.startswith("M_")}
    suspects = launch.declared.suspects
    settings |= {key.partition(".")[2]: suspects[key] for key in suspects if key.startswith("setting.")}
    accelerator = find_accelerator(target.accelerator or "")
    # A configuration file of the user's own may set the axes that are not among the settings.
    sizes = {} if launch.configured or "num_slices" in settings else _mesh_sizes(job, accelerator, cards)
    image = target.container.image if target.container else ""
    for refusal in recipes.refusals(settings, accelerator, sizes, image):
        raise UserError(f"{job.name}: {refusal}")
    yield from (f"{job.name}: {each}" for each in recipes.warnings(settings, env, accelerator, sizes))


def _mesh_sizes(
    job: Job, accelerator: Accelerator | None, cards: Sequence[gpus.Gpu]
) -> dict[str, int | None]:
    """The devices of a slice, and the slices. What is in doubt is left out: it must not stop a good launch."""
    target = job.target
    if accelerator and target.kubernetes.chips:
        return {"ici": target.kubernetes.chips * accelerator.devices, "dcn": target.kubernetes.slices}
    # NVLink can make several nodes of GB200 one slice.
    if not accelerator or job.vendor not in GPU_VENDORS or (accelerator.name == "GB200" and job.nodes > 1):
        return {}
    container = target.container
    words = [*job.env, *os.environ, *((container.setup or "", *container.options) if container else ())]
    chosen = any(re.search("VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|--gpus|--device", word) for word in words)
    devices = target.devices_per_node
    if target.launcher == "local":  # nothing holds a job to that: JAX takes every GPU that it sees
        alike = {find_accelerator(card.get("name", "")) == accelerator for card in cards} == {True}
        devices = len(cards) if alike else None
    return {"ici": None if chosen else devices, "dcn": job.nodes}


def examine(launches: Sequence[Launch], build_secrets: Iterable[str] = ()) -> list[Health]:
    """All that is found about some launches, each finding once."""
    jobs = [launch.job for launch in launches]
    here = [job for job in jobs if job.target.launcher == "local" and job.vendor in GPU_VENDORS]
    cards = gpus.query() if here else []
    found = _findings("secrets", partial(_check_secrets, "A build", sorted(build_secrets)))
    checks: dict[str, Callable[[Launch], Iterable[str]]] = {
        "secrets": _secrets,
        "jax": _jax,
        "launcher": _launcher,
        "maxtext": partial(_maxtext, cards=cards),
    }
    for launch in launches:
        for name, check in checks.items():
            found += _findings(name, partial(check, launch))
    for job in here:
        wanted = find_accelerator(job.target.accelerator or "")
        found += machine.of_gpus(cards, wanted.name if wanted else None, job.target.devices_per_node)
    for job in jobs:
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
    found = [*examine(launches, build_secrets), *machine.of_disk()]
    for health in found:
        if health.status in ("wrong", "broken"):
            raise (UserError if health.status == "wrong" else ServiceError)(health.message)
    return [health.message for health in found if health.status == "warning"]
