"""Cheap checks before anything is launched, so that no time is spent on a run that cannot work."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from importlib.util import find_spec

from stepwatch.errors import ServiceError, StepwatchError, UserError, missing_extra
from stepwatch.flows import machine
from stepwatch.flows.jobs import Launch
from stepwatch.launchers import gpus
from stepwatch.launchers.node import SHORTEST_SECRET
from stepwatch.launchers.registry import launcher_of
from stepwatch.model.health import Health
from stepwatch.readers.accelerators import find_accelerator
from stepwatch.trainers.maxtext import recipes


def _secrets(launch: Launch) -> Iterable[str]:
    job, container = launch.job, launch.job.target.container
    login = [container.login.secret] if container and container.login else []
    # A pod takes its secrets from the cluster.
    return () if job.target.launcher == "kubernetes" else check_secrets(job.name, [*job.secrets, *login])


def check_secrets(user: str, names: Iterable[str]) -> Iterable[str]:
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


def _maxtext(launch: Launch, gpus_here: int) -> Iterable[str]:
    job, target = launch.job, launch.job.target
    if launch.trainer != "maxtext":
        return
    settings = {
        key.removeprefix("setting."): v
        for key, v in launch.declared.suspects.items()
        if key.startswith("setting.")
    }
    accelerator = find_accelerator(target.accelerator or "")
    chosen = any("VISIBLE_DEVICES" in name for name in (*job.env, *os.environ))
    devices = target.devices_per_node or (None if chosen else gpus_here)
    sizes: dict[str, int | None] = {}
    if job.vendor in ("amd", "nvidia"):
        sizes = {"ici": devices, "dcn": job.nodes}
    elif accelerator and target.kubernetes.chips:
        sizes = {"ici": target.kubernetes.chips * accelerator.devices, "dcn": target.kubernetes.slices}
    image = target.container.image if target.container else ""
    # A configuration file of the user's own may set the axes that are not among the settings.
    for refusal in recipes.refusals(settings, accelerator, {} if launch.configured else sizes, image):
        raise UserError(f"{job.name}: {refusal}")
    yield from (f"{job.name}: {each}" for each in recipes.warnings(settings, job.env, accelerator))


def examine(launches: Sequence[Launch]) -> list[Health]:
    """All that is found about some launches, each finding once."""
    jobs = [launch.job for launch in launches]
    here = [job for job in jobs if job.target.launcher == "local" and job.vendor in ("amd", "nvidia")]
    cards = gpus.query() if here else []
    found = []
    for launch in launches:
        checks: dict[str, Callable[[Launch], Iterable[str]]] = {
            "secrets": _secrets,
            "jax": _jax,
            "launcher": _launcher,
        }
        checks["maxtext"] = partial(_maxtext, gpus_here=len(cards) if launch.job in here else 0)
        for name, check in checks.items():
            try:
                found += [Health(name, "warning", message) for message in check(launch)]
            except StepwatchError as error:
                found.append(failure(name, error))
    for job in here:
        wanted = find_accelerator(job.target.accelerator or "")
        found += machine.of_gpus(cards, wanted.name if wanted else None, job.target.devices_per_node)
    for job in jobs:
        if job.target.launcher != "kubernetes" and (job.nodes > 1 or "NCCL_IB_HCA" in job.env):
            found += machine.of_rdma(job.env.get("NCCL_IB_HCA", ""))
    return list(dict.fromkeys(found))


def failure(check: str, error: StepwatchError) -> Health:
    """An error as a finding."""
    return Health(check, "wrong" if isinstance(error, UserError) else "broken", str(error))


def preflight(launches: Sequence[Launch]) -> list[str]:
    """The warnings about some launches. What would stop one of them is raised."""
    found = [*examine(launches), *machine.of_disk()]
    for health in found:
        if health.status in ("wrong", "broken"):
            raise (UserError if health.status == "wrong" else ServiceError)(health.message)
    return [health.message for health in found if health.status == "warning"]
