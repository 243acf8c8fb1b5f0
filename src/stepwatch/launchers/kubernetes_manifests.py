"""The objects that run a job on Kubernetes. Nothing here talks to a cluster."""

import re
from typing import Any

from stepwatch import containers
from stepwatch.launchers import staging
from stepwatch.model.job import SCRIPTS, WORK, Job
from stepwatch.model.target import Container

Manifest = dict[str, Any]

RUN_LABEL = "stepwatch/run"
FIRST_RANK = "stepwatch/first-rank"
CONTAINER = "trainer"
RESOURCES = {"amd": "amd.com/gpu", "nvidia": "nvidia.com/gpu", "google": "google.com/tpu"}

_KEPT_SECONDS = 7 * 86400
"""How long an ended Job that stepwatch never came back for stays, with its pods and their logs."""
_RETURNED = ("profiles/**/*", f"{WORK}/**/plugins/profile/**/*")
"""The files of a pod's run directory that come back."""
_SLICE_LABEL = "stepwatch/slice"
_NODE_POOL = "cloud.google.com/gke-nodepool"
_TPUS = {
    "v4": "tpu-v4-podslice",
    "v5(e|[ -]?lite)": "tpu-v5-lite-podslice",
    "v5": "tpu-v5p-slice",
    "v6": "tpu-v6e-slice",
    "7x|ironwood": "tpu7x",
}
_PULL = {"missing": "IfNotPresent", "always": "Always", "never": "Never"}


def name_of(job: Job) -> str:
    """Of the Service, the ConfigMap and the Secret. Each slice's Job has its number added."""
    return f"stepwatch-{job.id}"


def node_spec(job: Job) -> dict[str, Any]:
    """In a pod, the log and the records both go to standard output."""
    return staging.node_spec(
        job, folder=None, returned=_RETURNED, rank_variable="JOB_COMPLETION_INDEX", host_variable="NODE_NAME"
    )


def manifests(job: Job, files: dict[str, str]) -> list[Manifest]:
    """The scripts, a headless Service through which the pods find each other, and an Indexed Job a slice."""
    metadata = {"name": name_of(job), "labels": _labels(job)}
    service = {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": {RUN_LABEL: job.id}}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": staging.carriers(job)}
    return [
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service},
        *(_indexed_job(job, number) for number in range(job.target.kubernetes.slices)),
        *([secret] if job.credentials else []),
    ]


def _labels(job: Job) -> dict[str, str]:
    return {"app.kubernetes.io/managed-by": "stepwatch", RUN_LABEL: job.id}


def _indexed_job(job: Job, number: int) -> Manifest:
    settings = job.target.kubernetes
    pods = job.nodes // settings.slices
    queue = {"kueue.x-k8s.io/queue-name": settings.queue} if settings.queue else {}
    metadata = {
        "labels": _labels(job) | {_SLICE_LABEL: f"{job.id}-{number}"},
        "annotations": {**settings.annotations, FIRST_RANK: str(number * pods)},
    }
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": f"{name_of(job)}-{number}",
            "labels": _labels(job) | queue,
            "annotations": {"stepwatch/case": job.name},
        },
        "spec": {
            "completionMode": "Indexed",
            "completions": pods,
            "parallelism": pods,
            "backoffLimit": 0,
            # An evicted pod is deleted. This rule leaves the cause in the Job's status.
            "podFailurePolicy": {
                "rules": [
                    {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
                ]
            },
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            **({"suspend": True} if queue else {}),
            "template": {"metadata": metadata, "spec": _pod(job, number, number * pods)},
        },
    }


def _pod(job: Job, number: int, first_rank: int) -> Manifest:
    settings, container = job.target.kubernetes, job.target.container
    assert container is not None
    volumes = _volumes(job)
    tolerated = [*settings.tolerations, *filter(None, [RESOURCES.get(job.vendor or "")])]
    optional = {
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": settings.pull_secret and [{"name": settings.pull_secret}],
        "nodeSelector": _tpu_selector(job) | settings.node_selector,
        "tolerations": [{"key": key, "operator": "Exists"} for key in tolerated],
        "affinity": settings.slices > 1 and _own_node_pool(f"{job.id}-{number}"),
        "hostNetwork": settings.host_network,
        "dnsPolicy": settings.host_network and "ClusterFirstWithHostNet",
    }
    mounts = [{"name": f"v{i}", **mount} for i, (mount, _) in enumerate(volumes)]
    return {
        "restartPolicy": "Never",
        "subdomain": name_of(job),
        **{key: value for key, value in optional.items() if value},
        "containers": [_container(job, container, number, first_rank) | {"volumeMounts": mounts}],
        "volumes": [{"name": f"v{i}", **source} for i, (_, source) in enumerate(volumes)],
    }


def _container(job: Job, container: Container, number: int, first_rank: int) -> Manifest:
    settings = job.target.kubernetes
    first = f"{name_of(job)}-0-0.{name_of(job)}"
    env = {"MASTER_ADDR": first, "MASTER_PORT": staging.port_of(job), "STEPWATCH_FIRST_RANK": str(first_rank)}
    if settings.slices > 1:
        env["MEGASCALE_COORDINATOR_ADDRESS"] = first
        env |= {"MEGASCALE_NUM_SLICES": str(settings.slices), "MEGASCALE_SLICE_ID": str(number)}
    resource, devices = RESOURCES.get(job.vendor or ""), job.target.devices_per_node
    limits = ({resource: str(devices)} if resource and devices else {}) | settings.resources
    scripts = [staging.script(job, name) for name in (staging.NODE, staging.SPEC)]
    rdma = containers.uses_rdma(job, container)
    security: Manifest = {"capabilities": {"add": ["IPC_LOCK"]}} if rdma else {}
    return {
        "name": CONTAINER,
        "image": container.image,
        "imagePullPolicy": _PULL[container.pull],
        # The job's own command and variables are in node.json, where Kubernetes expands no $(NAME).
        "command": ["python3", "-IS", *(path.replace("$", "$$") for path in scripts)],
        "env": [
            *({"name": name, "value": value} for name, value in env.items()),
            {"name": "NODE_NAME", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
            *(
                {"name": n, "valueFrom": {"secretKeyRef": {"name": settings.secret, "key": n}}}
                for n in job.secrets
            ),
            *(
                {"name": n, "valueFrom": {"secretKeyRef": {"name": name_of(job), "key": n}}}
                for n in staging.carriers(job)
            ),
        ],
        "resources": {"limits": limits},
        "securityContext": {"privileged": True} if container.privileged else security,
    }


def _volumes(job: Job) -> list[tuple[Manifest, Manifest]]:
    """Each mount with its source."""
    volumes: list[tuple[Manifest, Manifest]] = [
        ({"mountPath": str(job.folder)}, {"emptyDir": {}}),
        ({"mountPath": str(job.folder / WORK)}, {"emptyDir": {}}),
        ({"mountPath": str(job.folder / SCRIPTS)}, {"configMap": {"name": name_of(job)}}),
        ({"mountPath": "/dev/shm"}, {"emptyDir": {"medium": "Memory"}}),
    ]
    for claim, path in job.target.kubernetes.claims.items():
        volumes.append(({"mountPath": path}, {"persistentVolumeClaim": {"claimName": claim}}))
    for mount in job.mounts:
        source = {"path": mount.source, **({"type": "DirectoryOrCreate"} if mount.created else {})}
        volumes.append(({"mountPath": mount.destination, "readOnly": mount.read_only}, {"hostPath": source}))
    return volumes


def _tpu_selector(job: Job) -> dict[str, str]:
    topology, name = job.target.kubernetes.topology, (job.target.accelerator or "").lower()
    if not topology:
        return {}
    kinds = [kind for pattern, kind in _TPUS.items() if re.search(pattern, name)]
    accelerator = {"cloud.google.com/gke-tpu-accelerator": kinds[0]} if kinds else {}
    return accelerator | {"cloud.google.com/gke-tpu-topology": topology}


def _own_node_pool(slice_: str) -> Manifest:
    """On GKE a slice is a node pool: all of this Job's pods go in one, and no other slice's with them."""

    def rule(*expressions: Manifest) -> Manifest:
        term = {"labelSelector": {"matchExpressions": list(expressions)}, "topologyKey": _NODE_POOL}
        return {"requiredDuringSchedulingIgnoredDuringExecution": [term]}

    return {
        "podAffinity": rule({"key": _SLICE_LABEL, "operator": "In", "values": [slice_]}),
        "podAntiAffinity": rule(
            {"key": _SLICE_LABEL, "operator": "Exists"},
            {"key": _SLICE_LABEL, "operator": "NotIn", "values": [slice_]},
        ),
    }
