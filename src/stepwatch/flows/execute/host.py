"""Add what a job's nodes reported to what was declared about its run."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timezone

from stepwatch.launchers.reproduction import reproduction
from stepwatch.launchers.staging import Record
from stepwatch.model import xla
from stepwatch.model.job import Job
from stepwatch.model.masked import run_masker
from stepwatch.model.run import Declared
from stepwatch.text import is_version

_OF_THE_MACHINE = ("kernel", "rocm", "driver")


def observed(declared: Declared, job: Job, records: list[Record], submitted: float) -> Declared:
    """With the start time, hosts, versions and tuning variables. Rank 0 speaks for all but the hosts."""
    first = records[0]
    hosts = [record["host"] for record in records if "host" in record]
    started = first.get("started", submitted)
    facts = {
        "host": first.get("host"),
        "machine": first.get("machine"),
        "partition": first.get("partition") or None,
    }
    if job.target.launcher != "local" and "started" in first:
        facts["queue_seconds"] = round(max(started - submitted, 0), 3)
    env = {**first.get("env", {}), **job.env}
    suspects = {
        **_tuning({name: value for name, value in env.items() if job.id not in value}),
        "commit": declared.context.commit,
        "image": first.get("image") or (first and job.target.container and job.target.container.image),
        "hosts": ",".join(sorted(set(hosts))),
    }
    versions = _versions(first.get("versions", {}), declared, job)
    mask = run_masker(job.credentials)
    return replace(
        declared,
        command=reproduction(job, first),
        time=datetime.fromtimestamp(started, timezone.utc),
        facts={**declared.facts, **{key: value for key, value in facts.items() if value is not None}},
        suspects={
            **mask.suspects({key: str(value) for key, value in suspects.items() if value}),
            **declared.suspects,
            **mask.suspects({key: str(value) for key, value in versions.items() if value}),
        },
    )


def _versions(found: Mapping[str, str], declared: Declared, job: Job) -> Mapping[str, str]:
    """What is installed. An interpreter that was guessed, and contradicts the suite, is not the one that trained."""
    said = {key: str(value) for key, value in {**declared.facts, **declared.labels}.items()}
    versions = {key: value for key, value in said.items() if key in found and value[:1].isdigit()}
    contradicted = any(not is_version(found[key], value) for key, value in versions.items())
    if job.python_is_certain or not contradicted:
        return found
    return versions | {key: found[key] for key in _OF_THE_MACHINE if key in found}


def _tuning(env: Mapping[str, str]) -> dict[str, str]:
    """XLA_FLAGS may also name a file of flags."""
    found: dict[str, str] = {}
    for name, value in env.items():
        is_flags = name in xla.VARIABLES
        found |= (is_flags and xla.flags(value)) or {f"env.{name}": value.strip() if is_flags else value}
    return found
