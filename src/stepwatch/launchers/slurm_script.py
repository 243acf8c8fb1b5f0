"""The commands and scripts that ask Slurm for a job. Nothing here does I/O."""

import math
import re
import shlex
import sys
from collections.abc import Sequence

from stepwatch import containers, rundir
from stepwatch.launchers import staging
from stepwatch.masking import CARRIER
from stepwatch.model.credentials import concealed_job, read_from_variables, still_concealed
from stepwatch.model.job import Job
from stepwatch.model.target import Container

OUTPUT = "slurm.log"
"""What Slurm itself says about a job, in the run directory."""
LAUNCH = "launch.sh"
_MARGIN_MINUTES = 2
"""Each node keeps the exact time limit. Slurm's is later, to leave time for cleaning up."""


def job_name(job: Job) -> str:
    return f"stepwatch-{job.id}"


def sbatch_argv(jobs: Sequence[Job], script: str = LAUNCH, after: str | None = None) -> list[str]:
    """For a script of the first job that runs them all. Retries are stepwatch's, so Slurm must not requeue."""
    job = jobs[0]
    return [
        "sbatch",
        "--parsable",
        *_resources(job),
        *_time(jobs),
        *_placement(job),
        *([f"--dependency=afterany:{after}"] if after else []),
        "--no-requeue",
        f"--chdir={job.folder}",
        f"--output={OUTPUT}",
        "--open-mode=append",
        *job.target.slurm.options,
        staging.script(job, script),
    ]


def allocation_flags(job: Job) -> list[str]:
    """What asks `salloc` for the same nodes."""
    resources = [flag for flag in _resources(job) if flag != "--export=ALL"]
    return [*resources, *_time([job]), *_placement(job), *job.target.slurm.options]


def step_flags(job: Job) -> list[str]:
    """One task a node. If one fails the others are ended, since they would wait for it for ever."""
    return [
        *_resources(job),
        *_time([job]),
        "--cpu-bind=none",
        "--kill-on-bad-exit=1",
        f"--chdir={job.folder}",
    ]


def _resources(job: Job) -> list[str]:
    flags = [f"--job-name={job_name(job)}", f"--nodes={job.nodes}", f"--ntasks={job.nodes}"]
    flags += ["--ntasks-per-node=1", "--export=ALL"]
    if job.target.devices_per_node and job.vendor not in ("cpu", "google"):
        flags.append(f"--gpus-per-node={job.target.devices_per_node}")
    return flags


def minutes_of(job: Job) -> int:
    return math.ceil((job.timeout or 0) / 60) + _MARGIN_MINUTES


def has_own_time(job: Job) -> bool:
    return any(re.match("--time=|--time$|-t", option) for option in job.target.slurm.options)


def _time(jobs: Sequence[Job]) -> list[str]:
    """Where a partition does not allow the sum, Slurm gives as much as it can, and at least enough for the first."""
    minutes = [minutes_of(job) for job in jobs if job.timeout]
    if len(minutes) < len(jobs):
        return []
    least = [] if len(jobs) == 1 or has_own_time(jobs[0]) else [f"--time-min={minutes[0]}"]
    return [f"--time={sum(minutes)}", *least]


def _placement(job: Job) -> list[str]:
    slurm = job.target.slurm
    named = {"partition": slurm.partition, "account": slurm.account, "qos": slurm.qos}
    flags = [f"--{key}={value}" for key, value in named.items() if value]
    return [*flags, "--exclusive", "--mem=0"] if slurm.exclusive else flags


def launch_script(job: Job) -> str:
    """Runs once in the allocation, and starts every node."""
    job = concealed_job(job)
    node = ["-IS", staging.script(job, staging.NODE), staging.script(job, staging.SPEC)]
    container = job.target.container
    if container and container.engine == "pyxis":
        start = _under_pyxis(job, container, ["python3", *node])
    else:
        # A compute node may lack either stepwatch's Python or one of its own.
        either = '[ -x "$0" ] && exec "$0" "$@"; exec python3 "$@"'
        start = [_srun(job, ["sh", "-c", either, sys.executable, *node])]
    script = "\n".join(["#!/bin/bash", *rendezvous(job), *start, ""])
    return read_from_variables(script, job.credentials, CARRIER)


def rendezvous(job: Job) -> list[str]:
    """The user's setup, and then the lines that choose the nodes and find the address of the first."""
    nodes = f'scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1,{job.nodes}p | paste -sd,'
    found = """$(scontrol show node "${nodes%%,*}" | sed -n 's/.*NodeAddr=\\([^ ]*\\).*/\\1/p')"""
    setup = (job.target.slurm.setup or "").rstrip()
    if still_concealed(setup):  # a stand-in becomes a variable only inside quotes
        setup = f"eval {shlex.quote(setup)}"
    return [
        *(["set -e", setup] if setup else []),
        "set -eo pipefail",
        f"nodes=$({nodes})",
        f"MASTER_ADDR={shlex.quote(job.env['MASTER_ADDR']) if 'MASTER_ADDR' in job.env else found}",
        f"export MASTER_ADDR MASTER_PORT={shlex.quote(job.env.get('MASTER_PORT', staging.port_of(job)))}",
    ]


def _srun(job: Job, arguments: list[str]) -> str:
    return f'exec srun --nodelist="$nodes" {shlex.join([*step_flags(job), *arguments])}'


def _under_pyxis(job: Job, container: Container, command: list[str]) -> list[str]:
    """Pyxis would import the image on every node for every run. One node does, into a file that all share.

    Where the file cannot be written, as for want of room, the nodes import the image after all.
    """
    as_named = _srun(job, [*containers.pyxis_flags(job, container), *command])
    if containers.is_file(container.image):
        return [as_named]
    name = re.sub(r"[^\w.-]+", "+", container.image)[-100:]
    kept = rundir.home() / "images" / f"{name}-{rundir.content_id(container.image)}.sqsh"
    file, unfinished = shlex.quote(str(kept)), f"{kept}.{job.id}"
    source = f"--container-image={containers.enroot_name(container.image)}"
    one_node = ["srun", "--nodes=1", "--ntasks=1", "--no-container-mount-home"]
    save = shlex.join([*one_node, source, f"--container-save={unfinished}", "true"])
    save += f" && mv {shlex.quote(unfinished)} {file}"
    if container.pull != "always":
        save = f"[ -e {file} ] || {{ {save}; }}"
    from_file = containers.pyxis_flags(job, container.model_copy(update={"image": str(kept)}))
    return [
        f"mkdir -p {shlex.quote(str(kept.parent))}",
        f"if (flock 9; {save}) 9>{file}.lock; then {_srun(job, [*from_file, *command])}; fi",
        f"rm -f {shlex.quote(unfinished)}",
        as_named,
    ]
