"""Where a job's command runs: its engine, its mounts and its working folder."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.model.job import LOCAL_DEVICES, Job, Mount
from stepwatch.model.target import Container

HF_CACHE = "/hf_cache"


def installed_engine(*engines: str) -> str:
    """The first of some engines that is installed, or else Docker."""
    return next(filter(shutil.which, engines), "docker")


def placed(job: Job, folder: Path, inputs: Sequence[Path] = ()) -> Job:
    """The job with paths made absolute from a suite's folder and, in a container, with all that it must see.

    The run directory, the suite's folder and the inputs keep their paths, so a command is the same in a
    container as outside. Raises ValueError for what cannot be mounted.
    """
    return _with_local_devices(_with_paths(job, folder, inputs))


def _with_local_devices(job: Job) -> Job:
    """Where the number of GPUs is in doubt, each node counts its own."""
    count = job.target.devices_per_node
    settings = [*job.env, *os.environ, job.target.slurm.setup or ""]
    chosen_by_user = any(re.search(f"{LOCAL_DEVICES}|_VISIBLE_DEVICES", each) for each in settings)
    if not job.jax_sees_slurm or not count or chosen_by_user:
        return job
    return replace(job, env={**job.env, LOCAL_DEVICES: ",".join(map(str, range(count)))})


def _with_paths(job: Job, folder: Path, inputs: Sequence[Path]) -> Job:
    container = job.target.container
    workdir = _absolute(job.workdir or ".", folder)
    if container is None:
        return replace(job, workdir=workdir)
    mounts = [_mount(text, folder) for text in container.mounts]
    env = dict(job.env)
    if container.hf_home:
        mounts.append(Mount(_absolute(container.hf_home, folder), HF_CACHE, created=True, reclaimed=True))
        env.setdefault("HF_HOME", HF_CACHE)
    if job.target.launcher == "kubernetes":
        if inputs:
            raise ValueError(
                "a pod cannot see this machine's sources or built files. Build them into an image."
            )
        return replace(job, env=env, mounts=tuple(mounts))
    # A suite that lies in the home folder must not bring the user's keys into the container.
    shared = [*inputs] if Path.home().is_relative_to(folder) else [folder, *inputs]
    own = [Mount(str(job.folder), str(job.folder)), *(Mount(str(p), str(p), reclaimed=True) for p in shared)]
    return replace(
        job,
        env=env,
        workdir=workdir if job.workdir or folder in shared else None,
        mounts=tuple({mount.destination: mount for mount in [*own, *mounts]}.values()),
        target=job.target.model_copy(update={"container": _concrete(container, folder)}),
    )


def _concrete(container: Container, folder: Path) -> Container:
    is_file = container.image.startswith((".", "~")) or container.image.endswith((".sif", ".sqsh"))
    image = (
        _absolute(container.image, folder) if is_file and "://" not in container.image else container.image
    )
    engine = container.engine or (
        "apptainer" if image.endswith(".sif") else installed_engine("podman", "docker", "apptainer")
    )
    return container.model_copy(update={"engine": engine, "image": image})


def _mount(text: str, folder: Path) -> Mount:
    parts = text.split(":")
    mode = parts.pop() if len(parts) > 1 and parts[-1] in ("ro", "rw") else "rw"
    source = _absolute(parts[0], folder)
    destination = parts[1] if len(parts) > 1 else source
    if not destination.startswith("/"):
        raise ValueError(f"the mount {text!r} needs a destination that begins with `/`.")
    return Mount(source, destination, read_only=mode == "ro")


def _absolute(path: str, folder: Path) -> str:
    return os.path.normpath(folder / rundir.expanded(path))
