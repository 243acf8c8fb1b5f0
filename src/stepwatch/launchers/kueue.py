"""What Kueue says of a suspended Job. It says it on a Workload of its own, and never on the Job."""

import json
from collections.abc import Sequence

from stepwatch.errors import ServiceError
from stepwatch.launchers.kubernetes_manifests import Manifest
from stepwatch.model.job import Status
from stepwatch.services.programs import call

PREEMPTED = Status("ended", None, "preempted", "its Job was suspended, as Kueue does to preempt one")


def status_of(suspended: Manifest, kubectl: Sequence[str]) -> Status:
    """Of a Job that waits to be admitted."""
    selector = f"--selector=kueue.x-k8s.io/job-uid={suspended['metadata']['uid']}"
    try:
        workloads = json.loads(call([*kubectl, "get", "workloads.kueue.x-k8s.io", selector, "--output=json"]))
    except ServiceError as error:
        if "doesn't have a resource type" in str(error):
            return Status("ended", None, "failed", "the cluster has no Kueue to admit it. Leave `queue` out")
        return Status("queued", reason=f"(for Kueue, which cannot be asked why: {error})")
    conditions = {
        condition["type"]: condition
        for workload in workloads["items"]
        for condition in workload.get("status", {}).get("conditions", ())
    }
    if conditions.get("Evicted", {}).get("status") == "True":
        return PREEMPTED
    quota = conditions.get("QuotaReserved", {})
    why = quota.get("message", "") if quota.get("status") == "False" else ""
    if why.endswith("doesn't exist"):
        return Status("ended", None, "failed", f"Kueue cannot admit it: {why}. Check `queue` and `namespace`")
    return Status("queued", reason=f"({why or 'for Kueue'})")
