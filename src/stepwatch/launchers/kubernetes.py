"""Run a job on Kubernetes, through kubectl and so with whatever the user's kubeconfig needs."""

import contextlib
import json
import shlex
import time
from collections.abc import Mapping
from dataclasses import replace

import yaml

from stepwatch.errors import ServiceError, UserError
from stepwatch.launchers import kueue, staging
from stepwatch.launchers.kubernetes_logs import PodLog, unpack_files
from stepwatch.launchers.kubernetes_manifests import (
    CONTAINER,
    FIRST_RANK,
    RESOURCES,
    RUN_LABEL,
    Manifest,
    manifests,
    name_of,
    node_spec,
)
from stepwatch.model.credentials import concealed
from stepwatch.model.job import Job, Status
from stepwatch.model.run import Outcome
from stepwatch.readers.documents.spelling import parse_time
from stepwatch.services.programs import call, require

_INDEX = "batch.kubernetes.io/job-completion-index"
_LOST_NODE = {"DeletionByPodGC", "DeletionByTaintManager", "NodeLost"}
_PATIENCE = {
    "InvalidImageName": 0,
    "ErrImageNeverPull": 0,
    "CreateContainerConfigError": 60,
    "ImagePullBackOff": 600,
}
"""For how many seconds a pod may wait for each of these reasons. Kubernetes would wait for ever."""
_LAST_LINES_SECONDS = 10


class KubernetesLauncher:
    """A handle is the job's id, which labels all its objects."""

    interval = 5.0

    def __init__(self) -> None:
        self._logs: dict[str, dict[str, PodLog]] = {}
        self._accepted: set[str] = set()

    def holds(self, job: Job) -> bool:
        return True

    def describe(self, job: Job) -> str:
        objects = manifests(job, dict.fromkeys(staging.scripts_of(job, {}), "..."))
        text = yaml.safe_dump_all(
            concealed(json.loads(json.dumps(objects)), job.credentials), sort_keys=False
        )
        create = shlex.join(_kubectl(job, "create", "--filename=-"))
        return f"{create} <<'END'\n{text}END\n# In each pod, as node.json says:\n{staging.describe(job)}"

    def prepare(self, job: Job) -> list[str]:
        target = job.target
        if job.secrets and not target.kubernetes.secret:
            raise UserError(
                f"{job.name} needs {', '.join(job.secrets)}. Put each in a Secret of the cluster under that "
                "key, and name it in the target: `kubernetes: {secret: NAME}`."
            )
        if job.vendor in RESOURCES and not (target.devices_per_node or target.kubernetes.resources):
            raise UserError(
                f"{job.name}: its pods would get no {target.accelerator}. Set `devices_per_node`."
            )
        require("kubectl", "A Kubernetes target")
        if (kind := f"{target.model_dump_json()} {_kinds_owned(job)}") not in self._accepted:
            call(_kubectl(job, "create", "--dry-run=server", "--filename=-"), _document(manifests(job, {})))
            self._accepted.add(kind)
        return []

    def submit(self, job: Job, after: str | None = None) -> str:
        files = staging.scripts_of(job, node_spec(job))
        staging.stage(job, files)
        try:
            create = _kubectl(job, "create", "--filename=-", "--output=jsonpath={.metadata.uid} ")
            uids = call(create, _document(manifests(job, files))).split()
        except ServiceError:
            with contextlib.suppress(ServiceError):
                self._delete(job)
            raise
        # Owned by the first Job, the rest go when it does, even if stepwatch never comes back.
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": f"{name_of(job)}-0", "uid": uids[2]}
        patch = json.dumps({"metadata": {"ownerReferences": [owner]}})
        with contextlib.suppress(ServiceError):
            owned = [f"{kind}/{name_of(job)}" for kind in _kinds_owned(job)]
            call(_kubectl(job, "patch", *owned, "--type=merge", f"--patch={patch}"))
        return job.id

    def find(self, job: Job) -> str | None:
        found = call(
            _kubectl(job, "get", "jobs,configmaps", f"--selector={RUN_LABEL}={job.id}", "--output=name")
        )
        if "job.batch/" in found:
            return job.id
        if found:
            self._delete(job)
        return None

    def poll(self, jobs: Mapping[str, Job]) -> dict[str, Status]:
        try:
            return self._poll(jobs)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise ServiceError(
                f"kubectl's answer is not a list of Jobs and pods ({type(error).__name__}: {error}). "
                "If `kubectl` is a wrapper, have it print nothing of its own."
            ) from error

    def _poll(self, jobs: Mapping[str, Job]) -> dict[str, Status]:
        objects: list[Manifest] = []
        for place in {tuple(_kubectl(job)) for job in jobs.values()}:
            get = [
                *place,
                "get",
                "jobs,pods",
                f"--selector={RUN_LABEL} in ({','.join(jobs)})",
                "--output=json",
            ]
            objects += json.loads(call(get))["items"]
        return {
            handle: self._status(job, [o for o in objects if o["metadata"]["labels"][RUN_LABEL] == handle])
            for handle, job in jobs.items()
        }

    def _status(self, job: Job, objects: list[Manifest]) -> Status:
        slices = [each for each in objects if each["kind"] == "Job"]
        # Pods of an earlier attempt may still be on their way out.
        uids = {each["metadata"]["uid"] for each in slices}
        pods = [
            o for o in objects if uids & {owner["uid"] for owner in o["metadata"].get("ownerReferences", ())}
        ]
        logs = [self._log(job, pod) for pod in pods if {"running", "terminated"} & _state(pod).keys()]
        status = _scheduler_status(job, slices, pods)
        if status.state != "ended" and (
            suspended := [each for each in slices if each["spec"].get("suspend")]
        ):
            status = _suspended_status(job, suspended[0])
        if status.state != "ended":
            for log in logs:
                log.follow()
            return status
        self._wait_for_logs(job, _LAST_LINES_SECONDS)
        for log in logs:
            log.follow(live=False)
        self._wait_for_logs(job, _LAST_LINES_SECONDS)
        reported = staging.reported_status(job)
        if status.outcome:
            return replace(status, exit_code=reported.exit_code if reported else status.exit_code)
        if reported or status.exit_code is not None:
            return reported or status
        return replace(status, outcome="failed")

    def _log(self, job: Job, pod: Manifest) -> PodLog:
        logs, metadata = self._logs.setdefault(job.id, {}), pod["metadata"]
        if metadata["uid"] not in logs:
            argv = [*_kubectl(job), "logs", metadata["name"], f"--container={CONTAINER}"]
            logs[metadata["uid"]] = PodLog(argv, job.folder, _rank(pod), metadata["uid"])
            logs[metadata["uid"]].record(image=_container(pod).get("imageID", "").rpartition("://")[2])
        return logs[metadata["uid"]]

    def _wait_for_logs(self, job: Job, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for log in self._logs.get(job.id, {}).values():
            log.wait(max(deadline - time.monotonic(), 0))

    def cancel(self, handle: str, job: Job) -> None:
        self._delete(job)

    def release(self, handle: str, job: Job) -> None:
        self._logs.pop(job.id, None)
        self._delete(job)
        unpack_files(job.folder)

    def _delete(self, job: Job) -> None:
        selector = f"--selector={RUN_LABEL}={job.id}"
        kinds = ",".join(["jobs", *_kinds_owned(job)])
        call(_kubectl(job, "delete", kinds, selector, "--ignore-not-found", "--wait=false"))


def _kinds_owned(job: Job) -> list[str]:
    return ["services", "configmaps", *(["secrets"] if job.credentials else [])]


def _kubectl(job: Job, *words: str) -> list[str]:
    settings = job.target.kubernetes
    named = {"context": settings.context, "namespace": settings.namespace}
    return ["kubectl", *(f"--{key}={value}" for key, value in named.items() if value), *words]


def _document(objects: list[Manifest]) -> str:
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})


def _rank(pod: Manifest) -> int:
    annotations = pod["metadata"]["annotations"]
    return int(annotations[FIRST_RANK]) + int(annotations[_INDEX])


def _container(pod: Manifest) -> Manifest:
    statuses = pod["status"].get("containerStatuses", ())
    return next((status for status in statuses if status["name"] == CONTAINER), {})


def _state(pod: Manifest) -> Manifest:
    state: Manifest = _container(pod).get("state", {})
    return state


def _condition(thing: Manifest, *types: str) -> Manifest | None:
    conditions = thing.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] in types and each["status"] == "True"), None)


def _scheduler_status(job: Job, slices: list[Manifest], pods: list[Manifest]) -> Status:
    if len(slices) < job.target.kubernetes.slices:
        return Status("ended", None, "cancelled", "its Job was deleted")
    if all(_condition(each, "Complete") for each in slices):
        return Status("ended", 0)
    if failure := next(filter(None, (_condition(each, "FailureTarget", "Failed") for each in slices)), None):
        return _failure(failure, pods)
    waits = []
    for pod in pods:
        waiting, since = _state(pod).get("waiting", {}), pod["status"].get("startTime")
        reason = waiting.get("reason")
        if (
            reason in _PATIENCE
            and (time.time() - parse_time(since).timestamp() if since else 0) >= _PATIENCE[reason]
        ):
            return Status(
                "ended", None, "failed", f"its pod cannot start: {reason}: {waiting.get('message', '')}"
            )
        conditions = pod["status"].get("conditions", ())
        waits += [reason, *(each.get("reason") for each in conditions if each["type"] == "PodScheduled")]
    if pods and all(pod["status"]["phase"] != "Pending" for pod in pods):
        return Status("running")
    return Status("queued", reason=next((f"({reason})" for reason in waits if reason), ""))


def _suspended_status(job: Job, suspended: Manifest) -> Status:
    first_rank = int(suspended["spec"]["template"]["metadata"]["annotations"][FIRST_RANK])
    if "started" in staging.read_records(job)[first_rank]:
        return kueue.PREEMPTED
    return kueue.status_of(suspended, _kubectl(job))


def _failure(failure: Manifest, pods: list[Manifest]) -> Status:
    code = None
    for pod in pods:
        ended, status = _state(pod).get("terminated", {}), pod["status"]
        if ended.get("reason") == "OOMKilled":
            return Status("ended", ended["exitCode"], "oom", f"the pod of rank {_rank(pod)} was OOMKilled")
        disruption = _condition(pod, "DisruptionTarget") or (
            status if status.get("reason") == "Evicted" else None
        )
        if disruption:
            outcome: Outcome = "node_failure" if disruption.get("reason") in _LOST_NODE else "preempted"
            why = disruption.get("message") or disruption.get("reason")
            return Status("ended", None, outcome, f"the pod of rank {_rank(pod)} was evicted: {why}")
        if not pod["metadata"].get("deletionTimestamp"):
            code = code or ended.get("exitCode") or None
    if failure.get("reason") == "PodFailurePolicy":
        return Status("ended", None, "preempted", "a pod was evicted")
    if failure.get("reason") == "DeadlineExceeded":
        return Status("ended", None, "timeout", "its Job passed its deadline")
    return Status("ended", code, reason=failure.get("message", ""))
