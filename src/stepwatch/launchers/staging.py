"""What every launcher puts in a run directory for `node.py`, and what it reads back."""

import contextlib
import json
import os
import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from stepwatch import containers, masking, rundir
from stepwatch.model.credentials import concealed_job, read_from_variables
from stepwatch.model.job import LOCAL_DEVICES, SCRIPTS, WORK, Job, Phase, Status

NODES = "nodes"
"""The folder of a run directory that holds each node's records."""
NODE, PROBE, GPUS, SPEC = "node.py", "probe.py", "gpus.py", "node.json"

Record = dict[str, Any]


def script(job: Job, name: str) -> str:
    """The path at which the job finds one of its scripts."""
    return str(job.folder / SCRIPTS / name)


def environment(job: Job) -> dict[str, str]:
    """The job's variables, after those that every job gets."""
    return {
        "PYTHONUNBUFFERED": "1",
        "STEPWATCH_RUN_ID": job.id,
        "STEPWATCH_RUN_DIR": str(job.folder),
        "STEPWATCH_WORK_DIR": str(job.folder / WORK),
        **job.env,
    }


def carriers(job: Job) -> dict[str, str]:
    """The variables that `node.py` must be started with. They hold what its files have stand-ins for."""
    return {masking.CARRIER + name: value for name, value in job.credentials.items()}


def mask_file(path: Path, job: Job) -> None:
    """For what was written outside `node.py`, such as the output of Slurm's `setup`."""
    masker = masking.Masker(
        os.environ, [*job.credentials.values(), *(os.environ.get(n, "") for n in job.secrets)]
    )
    with contextlib.suppress(OSError):
        said = path.read_bytes()
        if (masked := masker.mask(said)) != said:
            path.write_bytes(masked)


def shell_line(job: Job) -> str:
    """The job's own command, as a person would type it."""
    assignments = [f"{name}={shlex.quote(value)}" for name, value in job.env.items()]
    place = ["cd", shlex.quote(job.workdir), "&&"] if job.workdir else []
    return " ".join([*place, *assignments, shlex.join(job.argv)])


def port_of(job: Job) -> str:
    """Where the first node listens: below the ports that the kernel hands out, and different for each job."""
    return str(20000 + int(job.id, 16) % 12000)


def _engine_phases(job: Job) -> list[Phase]:
    """Empty where `node.py` runs beside the command: on the bare node, in a pod or under Pyxis."""
    container = job.target.container
    if container is None or container.engine == "pyxis" or job.target.launcher == "kubernetes":
        return []
    by_name = _with_stand_ins(job)
    env = {name: value for name, value in environment(job).items() if name not in by_name}
    return containers.phases(replace(job, secrets=(*job.secrets, *by_name)), container, env)


def _with_stand_ins(job: Job) -> dict[str, str]:
    """The variables that hold a credential. An engine inherits them, so that they are not among its arguments."""
    stand_ins = list(map(masking.stand_in, job.credentials))
    return {name: value for name, value in job.env.items() if any(each in value for each in stand_ins)}


def counts_its_gpus(job: Job) -> bool:
    """Whether each node must find its own `JAX_LOCAL_DEVICE_IDS`, as the target does not say how many GPUs it has."""
    return job.jax_sees_slurm and LOCAL_DEVICES not in job.env


def describe(job: Job) -> str:
    """What each node runs, as shell lines."""
    job = concealed_job(job)
    if phases := _engine_phases(job):
        return "\n".join(phase.line for phase in phases)
    container = job.target.container
    return shell_line(replace(job, argv=tuple(containers.inner_argv(job, container))) if container else job)


def node_spec(job: Job, **changes: Any) -> dict[str, Any]:
    """What `node.py` carries out."""
    job = concealed_job(job)
    container, env, adopt = job.target.container, environment(job), True
    steps: list[dict[str, Any]]
    if container is None:
        steps = [
            {"argv": [job.python, script(job, PROBE)], "workdir": job.workdir, "optional": True},
            {"argv": job.argv, "workdir": job.workdir, "ready": True},
        ]
    elif phases := _engine_phases(job):
        lines = [read_from_variables(phase.line, job.credentials, masking.CARRIER) for phase in phases]
        steps = [
            asdict(phase) | {"argv": ["sh", "-c", line], "shell": True}
            for phase, line in zip(phases, lines, strict=True)
        ]
        # The job's variables are for the container, not for the engine.
        env, adopt = {"STEPWATCH_RUN_ID": job.id, **_with_stand_ins(job)}, container.engine == "apptainer"
    else:
        steps = [{"argv": containers.inner_argv(job, container), "workdir": job.workdir}]
    return {
        "steps": steps,
        "env": env,
        "secrets": job.secrets,
        "withheld": job.withheld,
        "credentials": list(job.credentials),
        "timeout": job.timeout,
        "nodes": job.nodes,
        "folder": str(job.folder),
        "adopt": adopt,
        "sampler": script(job, GPUS) if job.vendor in (None, *containers.GPU_VENDORS) else None,
        "gpu_counter": script(job, GPUS) if counts_its_gpus(job) else None,
        "rank_variable": None,
        "host_variable": "",
        **changes,
    }


def scripts_of(job: Job, spec: dict[str, Any]) -> dict[str, str]:
    """The text of each file that the job needs, by name."""
    here = Path(__file__).parent
    paths = (here / NODE, Path(masking.__file__), here / PROBE, here / GPUS, *job.scripts)
    files = {path.name: path.read_text("utf-8") for path in paths}
    if job.target.container:
        files |= containers.login_files(job.target.container)
    return files | {SPEC: json.dumps(spec, indent=1)}


def stage(job: Job, files: dict[str, str]) -> None:
    """Make the run directory ready for an attempt."""
    for name in (rundir.LOGS, NODES, SCRIPTS, WORK):
        (job.folder / name).mkdir(parents=True, exist_ok=True)
    for earlier in (job.folder / NODES).iterdir():
        earlier.unlink()
    for name, text in files.items():
        (job.folder / SCRIPTS / name).write_text(text, "utf-8", "surrogateescape")
        if text.startswith("#!"):
            (job.folder / SCRIPTS / name).chmod(0o755)


def last_line(path: Path) -> str:
    """The last thing that a file of any size says, if it is there."""
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(max(path.stat().st_size - 2000, 0))
        return file.read().decode(errors="replace").strip().rpartition("\n")[2][-300:]
    return ""


def read_record(path: Path) -> Record:
    """What one node has reported so far. A line that was cut short is passed over."""
    record: Record = {}
    with contextlib.suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with contextlib.suppress(TypeError, ValueError):
                news = dict(json.loads(line))
                if "started" in news:  # a queue that suspended the job has started it again
                    record.pop("exit_code", None)
                record |= news
    return record


def read_records(job: Job) -> list[Record]:
    """The record of each node, by rank."""
    return [read_record(job.folder / NODES / f"rank{rank}.jsonl") for rank in range(job.nodes)]


def reported_status(job: Job) -> Status | None:
    """How the job ended, if its nodes say: by the first that went wrong, as the rest only follow."""
    records = list(enumerate(read_records(job)))
    done = [(rank, record) for rank, record in records if "exit_code" in record]
    wrong = [(rank, record) for rank, record in done if record["exit_code"] or record["stopped"]]
    if not wrong:
        return Status("ended", 0) if len(done) == job.nodes else None
    rank, record = min(wrong, key=lambda pair: (pair[1]["stopped"] == "signal", pair[1].get("ended", 0)))
    code = record["exit_code"]
    if record["stopped"] == "timeout":
        return Status("ended", code, "timeout", f"it reached its time limit of {job.timeout:g} s")
    if record.get("oom") and not record["stopped"]:
        return Status("ended", code, "oom", f"the container of rank {rank} ran out of memory")
    if not record["stopped"] and job.nodes > 1:
        # Saying so keeps the other ranks' word that they were terminated from being taken for the cause.
        how = f"was killed by signal {-code}" if code < 0 else f"ended with exit status {code}"
        return Status("ended", code, "failed", f"rank {rank} {how}")
    if not record["stopped"]:
        return Status("ended", code)
    return Status("ended", code, "cancelled", "it was ended by a signal") if len(done) == job.nodes else None
