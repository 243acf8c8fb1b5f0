"""What every launcher puts in a run directory for `node.py`, and what it reads back."""

import contextlib
import json
import shlex
from pathlib import Path
from typing import Any

from stepwatch import rundir
from stepwatch.model.job import SCRIPTS, WORK, Job, Status

NODES = "nodes"
"""The folder of a run directory that holds each node's records."""
NODE, PROBE, SPEC = "node.py", "probe.py", "node.json"

Step = dict[str, Any]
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


def shell_line(job: Job) -> str:
    """The job's own command, as a person would type it."""
    assignments = [f"{name}={shlex.quote(value)}" for name, value in job.env.items()]
    place = ["cd", shlex.quote(job.workdir), "&&"] if job.workdir else []
    return " ".join([*place, *assignments, shlex.join(job.argv)])


def bare_steps(job: Job) -> list[Step]:
    """The steps of a job that runs as it is, with no container engine."""
    return [
        {"argv": [job.python, script(job, PROBE)], "workdir": job.workdir, "optional": True},
        {"argv": job.argv, "workdir": job.workdir, "ready": True},
    ]


def node_spec(job: Job, steps: list[Step], **changes: Any) -> dict[str, Any]:
    """What `node.py` carries out."""
    return {
        "steps": steps,
        "env": environment(job),
        "secrets": job.secrets,
        "withheld": job.withheld,
        "timeout": job.timeout,
        "nodes": job.nodes,
        "folder": str(job.folder),
        "adopt": True,
        "rank_variable": None,
        "host_variable": "",
        **changes,
    }


def scripts_of(job: Job, spec: dict[str, Any]) -> dict[str, str]:
    """The text of each file that the job needs, by name."""
    here = Path(__file__).parent
    files = {path.name: path.read_text("utf-8") for path in (here / NODE, here / PROBE, *job.scripts)}
    return files | {SPEC: json.dumps(spec, indent=1)}


def stage(job: Job, files: dict[str, str]) -> None:
    """Make the run directory ready for an attempt."""
    for name in (rundir.LOGS, NODES, SCRIPTS, WORK):
        (job.folder / name).mkdir(parents=True, exist_ok=True)
    for earlier in (job.folder / NODES).iterdir():
        earlier.unlink()
    for name, text in files.items():
        (job.folder / SCRIPTS / name).write_text(text, "utf-8", "surrogateescape")


def read_record(path: Path) -> Record:
    """What one node has reported so far. A line that was cut short is passed over."""
    record: Record = {}
    with contextlib.suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with contextlib.suppress(TypeError, ValueError):
                record |= json.loads(line)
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
    if record.get("oom"):
        return Status("ended", code, "oom", f"the container of rank {rank} ran out of memory")
    if not record["stopped"]:
        return Status("ended", code)
    return Status("ended", code, "cancelled", "it was ended by a signal") if len(done) == job.nodes else None
