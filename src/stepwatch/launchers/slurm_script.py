"""The commands and scripts that ask Slurm for a job. Nothing here does I/O."""

import math
import shlex
import sys

from stepwatch import containers
from stepwatch.launchers import staging
from stepwatch.model.job import Job

OUTPUT = "slurm.log"
"""What Slurm itself says about a job, in the run directory."""
LAUNCH = "launch.sh"
_MARGIN_MINUTES = 2
"""Each node keeps the exact time limit. Slurm's is later, to leave time for cleaning up."""


def job_name(job: Job) -> str:
    return f"stepwatch-{job.id}"


def sbatch_argv(job: Job, after: str | None = None) -> list[str]:
    """Retries are stepwatch's, so Slurm must not requeue."""
    slurm = job.target.slurm
    named = {"partition": slurm.partition, "account": slurm.account, "qos": slurm.qos}
    return [
        "sbatch",
        "--parsable",
        *_resources(job),
        *(f"--{key}={value}" for key, value in named.items() if value),
        *(["--exclusive", "--mem=0"] if slurm.exclusive else []),
        *([f"--dependency=afterany:{after}"] if after else []),
        "--no-requeue",
        f"--chdir={job.folder}",
        f"--output={OUTPUT}",
        "--open-mode=append",
        *slurm.options,
        staging.script(job, LAUNCH),
    ]


def _resources(job: Job) -> list[str]:
    flags = [f"--job-name={job_name(job)}", f"--nodes={job.nodes}", f"--ntasks={job.nodes}"]
    flags += ["--ntasks-per-node=1", "--export=ALL"]
    if job.target.devices_per_node and job.vendor not in ("cpu", "google"):
        flags.append(f"--gpus-per-node={job.target.devices_per_node}")
    if job.timeout:
        flags.append(f"--time={math.ceil(job.timeout / 60) + _MARGIN_MINUTES}")
    return flags


def launch_script(job: Job) -> str:
    """Runs once in the allocation: it chooses the nodes, finds the address of the first, and starts them all."""
    nodes = f'scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1,{job.nodes}p | paste -sd,'
    found = """$(scontrol show node "${nodes%%,*}" | sed -n 's/.*NodeAddr=\\([^ ]*\\).*/\\1/p')"""
    lines = [
        "#!/bin/bash",
        job.target.slurm.setup and f"set -e\n{job.target.slurm.setup.rstrip()}",
        "set -eo pipefail",
        f"nodes=$({nodes})",
        f"MASTER_ADDR={shlex.quote(job.env['MASTER_ADDR']) if 'MASTER_ADDR' in job.env else found}",
        f"export MASTER_ADDR MASTER_PORT={shlex.quote(job.env.get('MASTER_PORT', staging.port_of(job)))}",
        f'exec srun --nodelist="$nodes" {shlex.join(_srun_arguments(job))}',
    ]
    return "\n".join(filter(None, lines)) + "\n"


def _srun_arguments(job: Job) -> list[str]:
    """One task a node. If one fails the others are ended, since they would wait for it for ever."""
    flags = [*_resources(job), "--cpu-bind=none", "--kill-on-bad-exit=1", f"--chdir={job.folder}"]
    node = ["-IS", staging.script(job, staging.NODE), staging.script(job, staging.SPEC)]
    container = job.target.container
    if container and container.engine == "pyxis":
        return [*flags, *containers.pyxis_flags(job, container), "python3", *node]
    # A compute node may lack either stepwatch's Python or one of its own.
    either = '[ -x "$0" ] && exec "$0" "$@"; exec python3 "$@"'
    return [*flags, "sh", "-c", either, sys.executable, *node]
