"""Cheap checks before anything is launched, so that no time is spent on a run that cannot work."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path

from stepwatch.errors import UserError, missing_extra
from stepwatch.flows.jobs import Launch
from stepwatch.launchers.node import SHORTEST_SECRET
from stepwatch.launchers.registry import LAUNCHERS
from stepwatch.trainers.builtin import train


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
    if Path(train.__file__) in job.scripts and job.python == sys.executable and find_spec("jax") is None:
        raise missing_extra("The built-in trainer", "jax")
    return ()


CHECKS: list[Callable[[Launch], Iterable[str]]] = [_secrets, _jax]
"""Each gives warnings, or raises a StepwatchError that stops the whole suite."""


def preflight(launches: Sequence[Launch]) -> list[str]:
    """The warnings of every check and of the launcher, each once."""
    warnings = [warning for launch in launches for check in CHECKS for warning in check(launch)]
    launchers = {name: make() for name, make in LAUNCHERS.items()}
    for launch in launches:
        warnings += launchers[launch.job.target.launcher].prepare(launch.job)
    return list(dict.fromkeys(warnings))
