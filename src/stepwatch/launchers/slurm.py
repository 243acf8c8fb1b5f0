"""Run a job on Slurm. The run directory must be on a file system that the nodes share."""

import os
import re
import shlex
import signal
from collections.abc import Mapping, Sequence
from dataclasses import replace

from stepwatch.errors import ServiceError, UserError
from stepwatch.launchers import processes, slurm_turns, staging
from stepwatch.launchers.node import OWN_SECRETS
from stepwatch.launchers.slurm_script import LAUNCH, OUTPUT, job_name, launch_script, minutes_of, sbatch_argv
from stepwatch.launchers.slurm_turns import Turn
from stepwatch.model.job import LOCAL_DEVICES, Job, Status
from stepwatch.model.run import Outcome
from stepwatch.services.programs import call, require

_ENDED: dict[str, tuple[Outcome | None, str]] = {
    "COMPLETED": (None, ""),
    "FAILED": (None, ""),
    "CANCELLED": ("cancelled", "it was cancelled in Slurm"),
    "TIMEOUT": ("timeout", "it reached Slurm's time limit"),
    "DEADLINE": ("timeout", "it reached Slurm's deadline"),
    "OUT_OF_MEMORY": ("oom", "Slurm ended it for using too much memory"),
    "NODE_FAIL": ("node_failure", "Slurm reports that a node failed"),
    "BOOT_FAIL": ("node_failure", "Slurm reports that a node did not boot"),
    "PREEMPTED": ("preempted", "Slurm preempted it"),
}
_RUNNING = ("RUNNING", "COMPLETING", "SIGNALING", "STAGE_OUT", "RESIZING")
_NEVER_STARTS = re.compile(r"(QOS|Assoc)Max\w+Per(Job|Node)(Limit)?|QOSMin\w+|PartitionTimeLimit")
"""The reasons of a job that asks for what it may not have. Slurm keeps it in the queue for ever."""
_TOO_LONG = re.compile("Wall|Minutes|Time")
_FORGOTTEN = "forgotten"
"""The handle of a job that ran, and that Slurm no longer lists."""


class SlurmLauncher:
    """A handle is what `sbatch --parsable` prints or, inside an allocation, names the process of `srun`.

    That of a job which shares its allocation ends in `#` and the job's id.
    """

    interval = 10.0

    def __init__(self) -> None:
        self._steps = processes.Children()

    def holds(self, job: Job) -> bool:
        return not _inside(job)

    def describe(self, job: Job) -> str:
        start = ["bash", staging.script(job, LAUNCH)] if _inside(job) else sbatch_argv([job])
        where = "On each node"
        if staging.counts_its_gpus(job):
            where += f", with {LOCAL_DEVICES} set to all its GPUs"
        return f"{shlex.join(start)}\n# {LAUNCH}:\n{launch_script(job)}# {where}:\n{staging.describe(job)}"

    def prepare(self, job: Job) -> list[str]:
        require("srun" if _inside(job) else "sbatch", "A Slurm target")
        have = os.environ.get("SLURM_JOB_NUM_NODES", "")
        if _inside(job) and have.isdecimal() and job.nodes > int(have):
            raise UserError(
                f"{job.name} needs {job.nodes} nodes, and this allocation has {have}. "
                "Run outside it, or set `slurm: {use_allocation: false}`."
            )
        return []

    def submit(self, job: Job, after: str | None = None) -> str:
        env = _stage(job, {})
        if _inside(job):
            return self._steps.start(["bash", staging.script(job, LAUNCH)], job.folder / OUTPUT, env)
        return _sbatch([job], LAUNCH, after, env)

    def submit_together(self, jobs: Sequence[Job], after: str | None = None) -> list[str]:
        jobs = slurm_turns.sharing(jobs)
        if len(jobs) == 1 or _inside(jobs[0]):
            return [self.submit(jobs[0], after)]
        env = _stage(jobs[0], {slurm_turns.SCRIPT: slurm_turns.script(jobs)})
        for job in jobs[1:]:
            _stage(job, {})
        slurm_turns.note_order(jobs)
        allocation = _sbatch(jobs, slurm_turns.SCRIPT, after, env)
        return [f"{allocation}#{job.id}" for job in jobs]

    def find(self, job: Job) -> str | None:
        if _inside(job) and (step := processes.find(staging.script(job, staging.SPEC), program="srun")):
            return step
        order = slurm_turns.order_of(job)
        first, own = (order[0], f"#{job.id}") if order else (job.id, "")
        for number, state, _, name in _queue(""):
            if name == job_name(replace(job, id=first)) and state not in _ENDED:
                return number + own
        return _FORGOTTEN + own if any(staging.read_records(job)) else None

    def poll(self, jobs: Mapping[str, Job]) -> dict[str, Status]:
        # Turns are read first: one that is over by then did not end with an allocation that is then still running.
        turns = {handle: Turn.of(job.folder) for handle, job in jobs.items() if "#" in handle}
        states = self._states({_allocation(handle) for handle in jobs})
        refused = _refused(jobs, states)
        statuses = {}
        for handle, job in jobs.items():
            state, reason = states.get(_allocation(handle), ("", ""))
            if _allocation(handle) in refused:
                why = f"Slurm would never start it ({reason}). Ask for less, or for another `qos` or `partition`"
                statuses[handle] = Status("ended", None, "failed", why)
            elif handle not in turns:
                statuses[handle] = _status(job, state, reason)
            else:
                turn = turns[handle] if state == "RUNNING" else Turn.of(job.folder)
                statuses[handle] = _turn_status(job, turn, state, reason)
        return statuses

    def _states(self, handles: set[str]) -> dict[str, tuple[str, str]]:
        """Slurm's state and reason for each handle that it knows."""
        batch = [handle for handle in handles if handle[0].isdecimal() and "@" not in handle]
        states = {
            handle: ("RUNNING", "") for handle in handles if "@" in handle and self._steps.running(handle)
        }
        for cluster in {handle.partition(";")[2] for handle in batch}:
            numbers = {
                handle.partition(";")[0]: handle for handle in batch if handle.partition(";")[2] == cluster
            }
            found = {number: (state, reason) for number, state, reason, _ in _queue(cluster)}
            found |= _accounted([number for number in numbers if number not in found], cluster)
            states |= {handle: found[number] for number, handle in numbers.items() if number in found}
        return states

    def cancel(self, handle: str, job: Job) -> None:
        number, _, cluster = _allocation(handle).partition(";")
        if number == _FORGOTTEN:
            return
        others_go_on = "@" in handle or ("#" in handle and slurm_turns.skip(job))
        record = staging.read_records(job)[0]
        if not others_go_on:
            call(["scancel", *_on(cluster), number], env=_plain_environment())
        elif step := record.get("slurm_step"):
            call(["scancel", *_on(cluster), "--quiet", "--signal=TERM", step], env=_plain_environment())
        elif "@" in handle:
            # On SIGTERM, srun would kill its tasks before they could clean up. SIGUSR1 it passes on.
            processes.send(handle, signal.SIGUSR1)

    def release(self, handle: str, job: Job) -> None:
        staging.mask_file(job.folder / OUTPUT, job)


def _refused(jobs: Mapping[str, Job], states: Mapping[str, tuple[str, str]]) -> set[str]:
    """Cancel the allocations that can never start, and return them. A shared one is first cut to one job's time."""
    refused, firsts = set(), dict[str, Job]()
    for handle, job in jobs.items():
        firsts.setdefault(_allocation(handle), job)
    for allocation, job in firsts.items():
        state, reason = states.get(allocation, ("", ""))
        if state != "PENDING" or not _NEVER_STARTS.fullmatch(reason):
            continue
        number, _, cluster = allocation.partition(";")
        if _TOO_LONG.search(reason) and slurm_turns.may_be_shortened(job):
            call(["scontrol", *_on(cluster), "update", f"JobId={number}", f"TimeLimit={minutes_of(job)}"])
            slurm_turns.note_shortened(job)
        else:
            call(["scancel", *_on(cluster), number], env=_plain_environment())
            refused.add(allocation)
    return refused


def _inside(job: Job) -> bool:
    return job.target.slurm.use_allocation and "SLURM_JOB_ID" in os.environ


def _allocation(handle: str) -> str:
    return handle.partition("#")[0]


def _stage(job: Job, further_scripts: Mapping[str, str]) -> dict[str, str]:
    """Returns the job's environment. Slurm keeps that, so it is given no secret that the job does not need."""
    spec = staging.node_spec(job, rank_variable="SLURM_PROCID", host_variable="SLURMD_NODENAME")
    staging.stage(job, {**staging.scripts_of(job, spec), LAUNCH: launch_script(job), **further_scripts})
    needed = {*job.secrets, *(step.get("secret") for step in spec["steps"])}
    withheld = {*job.withheld, *OWN_SECRETS} - needed
    return {name: value for name, value in os.environ.items() if name not in withheld} | staging.carriers(job)


def _sbatch(jobs: Sequence[Job], script: str, after: str | None, env: Mapping[str, str]) -> str:
    env = {name: value for name, value in env.items() if not _of_allocation(name)}
    earlier = _allocation(after).partition(";")[0] if after else None
    try:
        return call(sbatch_argv(jobs, script, earlier), env=env).split()[-1]
    except ServiceError as error:
        if not (
            re.search("MaxWall|Minutes|time limit", str(error)) and slurm_turns.may_be_shortened(jobs[0])
        ):
            raise
    slurm_turns.note_shortened(jobs[0])
    return call(sbatch_argv(jobs[:1], script, earlier), env=env).split()[-1]


def _of_allocation(name: str) -> bool:
    """Whether a variable describes the allocation that stepwatch runs in, and would mislead another job."""
    return name.startswith("SLURM_") and not name.startswith(("SLURM_CONF", "SLURM_JWT", "SLURM_CLUSTERS"))


def _plain_environment() -> dict[str, str]:
    """Without the user's own filters, which would hide jobs."""
    return {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SACCT_", "SCANCEL_"))}


def _on(cluster: str) -> list[str]:
    return [f"--clusters={cluster}"] if cluster else []


def _queue(cluster: str) -> list[list[str]]:
    """The number, state, reason and name of each of the user's jobs that Slurm still lists."""
    flags = ["--noheader", "--all", "--states=all", f"--user={os.getuid()}", "--format=%i|%T|%r|%j"]
    lines = call(["squeue", *_on(cluster), *flags], env=_plain_environment()).splitlines()
    return [line.split("|", 3) for line in lines if line.count("|") >= 3]


def _accounted(numbers: list[str], cluster: str) -> dict[str, tuple[str, str]]:
    """The last states of jobs that have left the queue. A cluster need not keep accounts."""
    flags = [
        "--noheader",
        "--parsable2",
        "--allocations",
        "--format=JobID,State",
        f"--jobs={','.join(numbers)}",
    ]
    try:
        lines = (
            call(["sacct", *_on(cluster), *flags], env=_plain_environment()).splitlines() if numbers else []
        )
    except ServiceError:
        return {}
    states = {number: state.partition(" ")[0] for number, _, state in (line.partition("|") for line in lines)}
    return {number: (state, "") for number, state in states.items() if state in _ENDED}


def _turn_status(job: Job, turn: Turn, state: str, reason: str) -> Status:
    """Of a job that shares its allocation, given the state of that."""
    is_alive = bool(state) and state not in _ENDED
    is_first = slurm_turns.order_of(job)[:1] == [job.id]
    reported = staging.reported_status(job)
    if turn.skipped and not reported and (not turn.begun or turn.exit_status is not None):
        return Status("ended", None, "cancelled", "it was cancelled before its turn")
    # A turn is also over when Slurm ends the allocation, and then only Slurm can say why.
    if turn.exit_status is not None and (
        state == "RUNNING" or (reported and reported.outcome != "cancelled")
    ):
        return _status(job, "FAILED" if turn.exit_status else "COMPLETED", "")
    if is_alive and state in _RUNNING and not turn.begun:
        return Status("queued", reason="(for its turn in the allocation)")
    if not is_alive and not is_first and (state == "TIMEOUT" or (not turn.begun and state != "CANCELLED")):
        return Status("ended", None, "preempted", "its allocation ended too soon", lost_its_turn=True)
    return _status(job, state, reason)


def _status(job: Job, state: str, reason: str) -> Status:
    """Slurm knows why it ended a job. How a job ended by itself, its nodes know better."""
    if state and state not in _ENDED:
        waiting = f"({reason})" if reason not in ("", "None") else ""
        return Status("running") if state in _RUNNING else Status("queued", reason=waiting)
    outcome, why = _ENDED.get(state, (None, ""))
    reported = staging.reported_status(job)
    if outcome:
        return replace(reported or Status("ended"), outcome=outcome, reason=why)
    if reported or state == "COMPLETED":
        return reported or Status("ended", 0)
    silent = [str(rank) for rank, record in enumerate(staging.read_records(job)) if "exit_code" not in record]
    said = staging.last_line(job.folder / OUTPUT)
    why = f"Slurm said: {said}" if said else f"Is {job.folder} on a file system that the nodes share?"
    return Status("ended", None, "failed", f"Rank {', '.join(silent)} ended without a report. {why}")
