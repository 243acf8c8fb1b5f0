"""Against a real API server and Job controller. Pods are run by a stand-in kubelet."""

import json
import os
import secrets
import signal
from pathlib import Path

import pytest
import yaml

from stepwatch import rundir
from tests.launching.helpers import (
    SECRET,
    Service,
    assert_unchanged,
    awkward_benchmarks,
    finished,
    installed,
    log_of,
    logged,
    outcomes,
    start,
    steps,
    wait_for,
    write_suite,
)
from tests.launching.kubelet import IMAGE_ID, NODE, PODS, Kubelet

SERVER, ETCD = "https://127.0.0.1:16443", "http://127.0.0.1:12379"
WAIT = f"{steps()}; echo waiting; until [ -e ${{{{ suite.dir }}}}/go ]; do sleep 0.1; done; {steps(first=5)}"
TPU = {
    "accelerator": "v6e",
    "nodes": None,
    "kubernetes": {"topology": "4x4", "slices": 2, "queue": "team", "claims": {"data": "/data"}},
}


@pytest.fixture(scope="module")
def cluster():
    programs = installed("STEPWATCH_TEST_KUBERNETES")
    with Service() as k8s:
        folder, token = k8s.folder, secrets.token_hex(16)
        k8s.env |= {"KUBECONFIG": f"{folder}/config", "KUBECACHEDIR": f"{folder}/cache"}
        k8s.env["PATH"] = f"{programs}:{os.environ['PATH']}"
        k8s("openssl", "genrsa", "-out", "accounts.key", "2048")
        (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
        listen = [f"--listen-client-urls={ETCD}", "--listen-peer-urls=http://127.0.0.1:12380"]
        k8s.start("etcd", "--data-dir=etcd", "--unsafe-no-fsync", f"--advertise-client-urls={ETCD}", *listen)
        k8s.start(
            "kube-apiserver",
            f"--etcd-servers={ETCD}",
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=16443"),
            *(
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--cert-dir=certs",
            ),
            *("--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--allow-privileged"),
            *("--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key"),
            "--service-account-issuer=https://localhost",
            "--disable-admission-plugins=ServiceAccount",
        )
        authority = f"--certificate-authority={folder}/certs/apiserver.crt"
        k8s("kubectl", "config", "set-cluster", "test", f"--server={SERVER}", authority)
        k8s("kubectl", "config", "set-credentials", "test", f"--token={token}")
        k8s("kubectl", "config", "set-context", "test", "--cluster=test", "--user=test")
        k8s("kubectl", "config", "use-context", "test")
        k8s.wait_for(lambda: k8s("kubectl", "get", "--raw=/readyz", check=False) == "ok", 180)
        k8s.start(
            "kube-controller-manager",
            *(f"--kubeconfig={folder}/config", "--secure-port=0", "--leader-elect=false"),
            "--controllers=job,garbagecollector",
        )
        k8s.kubelet = k8s.enter_context(Kubelet(folder, SERVER, token))
        yield k8s


@pytest.fixture
def k8s(cluster, monkeypatch):
    """Afterwards nothing of stepwatch's may be left."""
    yield cluster.use(monkeypatch)
    kinds, ours = "jobs,pods,services,configmaps,secrets", "app.kubernetes.io/managed-by=stepwatch"
    try:
        wait_for(lambda: not cluster("kubectl", "get", kinds, "-l", ours, "-o", "name"), 60)
    finally:
        cluster("kubectl", "delete", kinds, "-l", ours, "--wait=false")


def on_kubernetes(*benchmarks, **target):
    target = {"launcher": "kubernetes", "nodes": 2, "container": {"image": "example.com/jax:1"}, **target}
    write_suite(*benchmarks, targets={"cluster": target})


def pods(k8s):
    return k8s.kubelet.api("GET", PODS)["items"]


def test_awkward_values_arrive_unchanged_and_secrets_come_from_the_cluster(cli, k8s, monkeypatch, tmp_path):
    monkeypatch.setenv("STEPWATCH_HOME", str(tmp_path / "a 'home' $(NODE_NAME)"))
    k8s("kubectl", "create", "secret", "generic", "tokens", "--from-file=TOKEN=/dev/stdin", stdin=SECRET)
    profile = (
        'cd "$STEPWATCH_RUN_DIR"; mkdir -p profiles/rank$NODE_RANK; seq 99999 >profiles/rank$NODE_RANK/notes'
    )
    place = {"command": f"echo $NODE_RANK/$NNODES $JAX_COORDINATOR_IP; {steps()}; {profile}"}
    on_kubernetes(*awkward_benchmarks(), place)
    assert "kubernetes: {secret: NAME}" in cli("run", status=2).stderr
    on_kubernetes(*awkward_benchmarks(), place, kubernetes={"secret": "tokens"})
    *awkward, run = cli.json("run")["runs"]
    assert_unchanged(awkward, ranks=2)
    name = f"stepwatch-{run['id']}"
    assert log_of(run, 1).splitlines()[0] == f"1/2 {name}-0-0.{name}"
    assert len(log_of(run, 1).splitlines()) == 6
    assert run["suspects"].items() >= {"image": IMAGE_ID, "hosts": NODE}.items()
    assert "python" in run["suspects"]
    assert (rundir.path_of(run["id"]) / "profiles/rank1/notes").read_text().endswith("99998\n99999\n")


def test_failures_get_their_outcomes(cli, k8s):
    second = f"{steps()}; [ $NODE_RANK = 0 ] && sleep 300"
    on_kubernetes(
        {"command": f"{second}; exit 7"},
        {"command": f"{second}; kill -KILL $$"},
        {"command": f"{steps()}; sleep 300", "timeout": 4},
        {"command": f"{steps()}; sleep 300", "hang_timeout": 6},
    )
    runs = cli.json("run", status=3)["runs"]
    assert outcomes(runs) == [("failed", 5), ("oom", 5), ("timeout", 5), ("hung", 5)]
    assert "7" in runs[0]["diagnosis"]["message"]


def test_an_image_that_cannot_be_had_fails_in_place_of_waiting(cli, k8s):
    on_kubernetes({"command": steps()}, container={"image": "missing", "pull": "never"})
    (run,) = cli.json("run", status=3)["runs"]
    assert "ErrImageNeverPull" in run["diagnosis"]["message"]


def test_what_the_server_would_refuse_stops_the_suite_before_it_starts(cli, k8s):
    on_kubernetes({"command": steps()}, kubernetes={"resources": {"nvidia.com/gpu": "0.5"}})
    assert "must be an integer" in cli("run", status=4).stderr


def test_an_evicted_job_is_retried_and_then_preempted(k8s):
    on_kubernetes({"command": f"echo $NODE_RANK >>${{{{ suite.dir }}}}/started; {WAIT}"}, retries=1)
    Path("started").touch()
    with start() as process:
        for attempt in (1, 2):
            wait_for(lambda n=attempt: len(Path("started").read_text().split()) == 2 * n)
            victim = next(
                pod["metadata"]["name"] for pod in pods(k8s) if "deletionTimestamp" not in pod["metadata"]
            )
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim}}
            k8s.kubelet.api("POST", f"{PODS}/{victim}/eviction", eviction)
        (run,) = finished(process, 3)
    assert (run["outcome"], run["facts"]["retries"]) == ("preempted", 1)


def test_ctrl_c_deletes_the_job_and_keeps_the_steps(k8s):
    on_kubernetes({"command": WAIT})
    with start() as process:
        wait_for(lambda: logged("waiting") == 2)
        process.send_signal(signal.SIGINT)
        assert outcomes(finished(process, 130)) == [("cancelled", 5)]


def test_resume_copies_each_line_once(cli, k8s):
    on_kubernetes({"command": WAIT})
    with start() as process:
        wait_for(lambda: logged("waiting") == 2)
        process.kill()
    Path("go").touch()
    (run,) = cli.json("run", "--resume")["runs"]
    assert [len(log_of(run, rank).splitlines()) for rank in (0, 1)] == [11, 11]


def test_two_tpu_slices_wait_in_a_queue_and_go_with_their_first_job(cli, k8s):
    on_kubernetes({"command": steps()}, **TPU)
    cli("run", "--detach")
    jobs = json.loads(k8s("kubectl", "get", "jobs", "-o", "json"))["items"]
    assert [(job["spec"]["suspend"], job["spec"]["completions"]) for job in jobs] == [(True, 4), (True, 4)]
    assert jobs[1]["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] == "team"
    k8s("kubectl", "delete", "job", jobs[0]["metadata"]["name"])
    wait_for(lambda: "stepwatch" not in k8s("kubectl", "get", "services,configmaps", "-o", "name"))
    assert outcomes(cli.json("run", "--resume", status=3)["runs"]) == [("cancelled", 0)]


KUEUE = "kueue.x-k8s.io"


def test_kueue_is_missing_lacks_the_queue_or_preempts(cli, k8s):
    """Its part is played here, on a real control plane: the conditions of a Workload, and `suspend`."""

    def waiting_job():
        jobs = json.loads(k8s("kubectl", "get", "jobs", "-o", "json"))["items"]
        return next(
            (
                job["metadata"]
                for job in jobs
                if job["spec"]["suspend"] and job["metadata"]["uid"] not in seen
            ),
            None,
        )

    def create(kind, version, metadata, **rest):
        document = {"apiVersion": version, "kind": kind, "metadata": metadata, **rest}
        k8s("kubectl", "create", "-f", "-", stdin=json.dumps(document))

    def suspend(job, value):
        k8s("kubectl", "patch", "job", job["name"], "-p", json.dumps({"spec": {"suspend": value}}))

    seen = set()
    on_kubernetes({"command": WAIT}, nodes=1, retries=1, kubernetes={"queue": "team"})
    assert "has no Kueue" in cli.json("run", status=3)["runs"][0]["diagnosis"]["message"]

    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {"group": KUEUE, "scope": "Namespaced", "names": {"plural": "workloads", "kind": "Workload"}}
    spec["versions"] = [{"name": "v1beta1", "served": True, "storage": True, "schema": schema}]
    metadata = {"name": f"workloads.{KUEUE}", "annotations": {"api-approved.kubernetes.io": "unapproved"}}
    create("CustomResourceDefinition", "apiextensions.k8s.io/v1", metadata, spec=spec)
    k8s.wait_for(lambda: k8s("kubectl", "api-resources", f"--api-group={KUEUE}", "-o", "name"))
    with start() as process:
        labels = {f"{KUEUE}/job-uid": wait_for(waiting_job)["uid"]}
        said = {"type": "QuotaReserved", "status": "False", "message": "LocalQueue team doesn't exist"}
        create("Workload", f"{KUEUE}/v1beta1", {"name": "w", "labels": labels}, status={"conditions": [said]})
        assert said["message"] in finished(process, 3)[0]["diagnosis"]["message"]

    with start() as process:
        suspend(job := wait_for(waiting_job), False)
        seen.add(job["uid"])
        wait_for(lambda: logged("waiting"))
        suspend(job, True)
        job = wait_for(waiting_job)
        Path("go").touch()
        suspend(job, False)
        [run] = finished(process, 0)
    assert run["facts"]["retries"] == 1


def manifests(cli):
    text = cli.json("run", "--dry-run")["jobs"][0]["launch"]
    return list(yaml.safe_load_all(text.partition("\n")[2].partition("\nEND\n")[0]))


def test_a_dry_run_shows_the_slices_and_needs_no_cluster(cli):
    on_kubernetes({"command": steps()}, **TPU)
    _, service, _, second = manifests(cli)
    pod = second["spec"]["template"]["spec"]
    assert (service["spec"]["clusterIP"], pod["subdomain"]) == ("None", service["metadata"]["name"])
    assert list(pod["nodeSelector"].values()) == ["tpu-v6e-slice", "4x4"]
    assert pod["containers"][0]["resources"]["limits"] == {"google.com/tpu": "4"}
    env = {variable["name"]: variable.get("value") for variable in pod["containers"][0]["env"]}
    assert [env[name] for name in ("MEGASCALE_NUM_SLICES", "MEGASCALE_SLICE_ID", "STEPWATCH_FIRST_RANK")] == [
        "2",
        "1",
        "4",
    ]


@pytest.mark.parametrize(("accelerator", "resource"), [("MI300X", "amd.com/gpu"), ("H100", "nvidia.com/gpu")])
def test_the_accelerator_chooses_the_resource(cli, accelerator, resource):
    on_kubernetes({"command": steps()}, accelerator=accelerator, devices_per_node=8)
    (container,) = manifests(cli)[2]["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"] == {resource: "8"}
    assert "privileged" not in container["securityContext"]
