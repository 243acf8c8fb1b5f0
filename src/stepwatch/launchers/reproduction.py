"""The shell text that repeats a run by hand. It needs no stepwatch, and nothing from the shell but the secrets."""

import os
import shlex
from dataclasses import replace

from stepwatch import containers
from stepwatch.launchers import slurm_script, staging
from stepwatch.launchers.staging import Record
from stepwatch.masking import MASK
from stepwatch.model.credentials import concealed_job, read_from_variables
from stepwatch.model.job import WORK, Job
from stepwatch.model.target import Container

_ALONE = {"MASTER_ADDR": "localhost", "NNODES": "1", "NODE_RANK": "0"}


def reproduction(job: Job, record: Record) -> str:
    """`record` is what the first node reported: its variables, its image, and the command that it resolved."""
    job = concealed_job(_as_resolved(job, record))
    container = job.target.container
    masked = [
        name for name, value in _inherited(job, record).items() if MASK in value and name not in job.env
    ]
    needed = dict.fromkeys(
        [*job.secrets, *job.credentials, *([] if container and container.engine != "apptainer" else masked)]
    )
    notes = [f"# Export {', '.join(needed)} first."] if needed else []
    if container and job.target.launcher == "kubernetes":
        place = f"each of {job.nodes} pods" if job.nodes > 1 else "a pod"
        notes.append(f"# Run this in {place} of the image {record.get('image', container.image)}.")
    on_node = _on_node(job, record)
    is_slurm = job.target.launcher == "slurm"
    lines = [_in_allocation(job, on_node)] if is_slurm else ["(", " &&\n".join(on_node), ")"]
    return read_from_variables("\n".join([*notes, *lines]), job.credentials)


def _as_resolved(job: Job, record: Record) -> Job:
    """With the trainer's own command in place of a script that found it: the run directory may be gone."""
    resolved = record.get("resolved")
    if not resolved or resolved["script"] not in job.argv:
        return job
    before = job.argv[: job.argv.index(resolved["script"])]
    # The node has masked what it reported. The script passes on all that follows its first argument as it is.
    settings = job.argv[len(before) + 2 :]
    found = resolved["arguments"][: len(resolved["arguments"]) - len(settings)]
    return replace(job, argv=(*before, *found, *settings), env={**job.env, **resolved["env"]})


def _on_node(job: Job, record: Record) -> list[str]:
    container, env = job.target.container, staging.environment(job)
    if job.target.launcher != "slurm" and job.nodes == 1:
        env = _ALONE | env
    folders = [str(job.folder / WORK), *(mount.source for mount in job.mounts if mount.created)]
    make_folders = shlex.join(["mkdir", "-p", *folders])
    if container and container.engine in ("docker", "podman") and job.target.launcher != "kubernetes":
        exact = container.model_copy(update={"image": record.get("image", container.image)})
        return [make_folders, containers.by_hand(job, exact, env)]
    env = {name: value for name, value in _inherited(job, record).items() if MASK not in value} | env
    if container and container.engine == "apptainer" and job.target.launcher != "kubernetes":
        return [make_folders, containers.by_hand(job, container, env)]
    return [
        make_folders,
        *(f"export {name}={shlex.quote(value)}" for name, value in env.items()),
        *([f"cd {shlex.quote(job.workdir)}"] if job.workdir else []),
        shlex.join(containers.after_setup(job, container) if container else job.argv),
    ]


def _inherited(job: Job, record: Record) -> dict[str, str]:
    """What the job had from the shell that started it. Slurm chooses the GPUs anew, and an image has its own paths."""
    found: dict[str, str] = {
        **({} if job.target.container else record.get("paths", {})),
        **record.get("env", {}),
    }
    if job.target.launcher == "local":
        return found
    return {name: value for name, value in found.items() if not name.endswith(("VISIBLE_DEVICES", "ORDINAL"))}


def _in_allocation(job: Job, on_node: list[str]) -> str:
    """Bash hands exported functions on to salloc and srun, which spares two layers of quotes."""
    container: Container | None = job.target.container
    pyxis = containers.pyxis_flags(job, container) if container and container.engine == "pyxis" else []
    ranks = [f"export NNODES={job.nodes} NODE_RANK=$SLURM_PROCID"]
    if job.nodes > 1:
        ranks.append(
            "export JAX_COORDINATOR_IP=$MASTER_ADDR JAX_COORDINATOR_PORT=$MASTER_PORT "
            "JAX_COORDINATOR_ADDRESS=$MASTER_ADDR:$MASTER_PORT"
        )
    cluster = os.environ.get("SLURM_CONF")
    lines = [
        f"bash <<'END_{job.id}'",
        *([f"export SLURM_CONF={shlex.quote(cluster)}"] if cluster else []),
        shlex.join(["mkdir", "-p", str(job.folder)]),
        "on_each_node() {",
        " &&\n".join([*ranks, *on_node]),
        "}",
        "in_allocation() {",
        *slurm_script.rendezvous(job),
        shlex.join(["srun", *slurm_script.step_flags(job), *pyxis, "bash", "-c", "on_each_node"]),
        "}",
        "export -f on_each_node in_allocation",
        shlex.join(["salloc", *slurm_script.allocation_flags(job), "bash", "-c", "in_allocation"])
        + " </dev/null",
        f"END_{job.id}",
    ]
    return "\n".join(lines)
