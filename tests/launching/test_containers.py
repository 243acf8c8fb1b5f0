"""Against real rootless Podman and Apptainer, Docker's client on Podman's socket, and a real registry."""

import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from stepwatch import containers, rundir
from stepwatch.containers import enroot_name
from stepwatch.flows.execute.run import RunOptions, dry_run
from stepwatch.suite.cases import plan
from stepwatch.suite.load import load_suite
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
    processes_of,
    start,
    steps,
    wait_for,
    write_suite,
)

IMAGE, REGISTRY, NOBODY = "localhost/base:1", "127.0.0.1:15000", 65534
PASSWORD, PASSWORD_HASH = "open-sesame", "$2b$04$BBvVQgSD.fkA/uUBpbepxefAXU9FTMJjyT7J0NO6/6bLSjhY1obqu"
ENGINE = """
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
[containers]
log_driver = "k8s-file"
"""
# The image is BusyBox. With the host's /usr mounted it also has bash and Python.
ROOT = """
mkdir -p root/bin root/tmp root/etc && cp /bin/busybox root/bin && ln -s usr/lib usr/lib64 root
for name in $(busybox --list | grep -vx busybox); do ln -s busybox root/bin/$name; done
tar --owner=0 --group=0 -C root -c . | podman import -c ENV=PATH=/usr/bin:/bin - localhost/base:1
"""
WAIT = f"{steps()}; echo waiting; sleep 300"


@pytest.fixture(scope="module")
def engine():
    installed("STEPWATCH_TEST_PODMAN")
    with Service() as podman:
        folder = podman.folder
        config = folder / "home/.config/containers"
        for each in (config, folder / "bin", folder / "xdg"):
            each.mkdir(parents=True)
        (config / "containers.conf").write_text(ENGINE)
        (config / "registries.conf").write_text(f'[[registry]]\nlocation = "{REGISTRY}"\ninsecure = true\n')
        nobody = f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
        own = f"HOME={folder}/home XDG_RUNTIME_DIR={folder}/xdg TMPDIR=/tmp"
        for program in (Path("/usr/bin/podman"), installed("STEPWATCH_TEST_APPTAINER") / "apptainer"):
            (folder / "bin" / program.name).write_text(f'#!/bin/sh\n{own} exec {nobody} {program} "$@"\n')
            (folder / "bin" / program.name).chmod(0o755)
        (folder / "bin/docker").symlink_to(installed("STEPWATCH_TEST_DOCKER"))
        podman("chown", "-R", f"{NOBODY}:{NOBODY}", "home", "xdg")
        podman.env |= {
            "PATH": f"{folder}/bin:/usr/sbin:/usr/bin",
            "DOCKER_HOST": f"unix://{folder}/xdg/api.sock",
        }
        podman.env["HOME"] = f"{folder}/elsewhere"
        podman("sh", "-ec", ROOT)
        podman.callback(os.kill, int((folder / "xdg/libpod/tmp/pause.pid").read_text()), signal.SIGTERM)
        podman.callback(podman, "podman", "rm", "--all", "--force", "--time=0")
        podman.start("podman", "system", "service", "--time=0", podman.env["DOCKER_HOST"])
        wait_for((folder / "xdg/api.sock").exists)
        yield podman


@pytest.fixture
def podman(engine, monkeypatch):
    """In a folder where Podman's user can write. Afterwards no container of stepwatch's may be left."""
    folder = Path(tempfile.mkdtemp(dir=engine.folder))
    folder.chmod(0o777)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("STEPWATCH_HOME", str(folder / "a 'home' $(x)"))
    mask = os.umask(0)
    yield engine.use(monkeypatch)
    os.umask(mask)
    assert ours(engine) == []


def ours(podman):
    return podman("podman", "ps", "--all", "--filter=label=stepwatch.run", "--format={{.Names}}").split()


def container(**keys):
    return {"engine": "podman", "image": IMAGE, "mounts": ["/usr:/usr:ro"], **keys}


def contained(*benchmarks, **keys):
    write_suite(*benchmarks, targets={"box": {"container": container(**keys)}})


def test_real_training_records_the_image_and_its_own_packages(cli, podman):
    jax = installed("STEPWATCH_TEST_PODMAN")
    setup = [f"source {jax}/bin/activate", "echo cached >$HF_HOME/file"]
    tiny = {"steps": 8, "width": 32, "vocabulary": 32, "sequence_length": 16, "layers": 1}
    benchmark = {"trainer": "builtin", "settings": tiny, "env": {"JAX_PLATFORMS": "cpu"}}
    contained(benchmark, mounts=["/usr:/usr:ro", f"{jax}:ro"], setup=setup, hf_home="cache/hf")
    (run,) = cli.json("run")["runs"]
    assert (run["trainer"], run["steps"]["count"], run["suspects"]["jaxlib"]) == ("builtin", 8, "0.10.2")
    assert "pytest" not in run["suspects"]
    digest = podman("podman", "image", "inspect", "--format={{.Digest}}", IMAGE)
    assert run["suspects"]["image"] == f"localhost/base@{digest}"
    assert Path("cache/hf/file").stat().st_uid == NOBODY


def test_the_hook_loads_in_an_image_that_has_its_own_python_path(cli, podman):
    shown = "import sys; print(type(sys.meta_path[0]).__name__, sys.path[1])"
    benchmark = {"command": f"python3 -c '{shown}'; {steps()}", "instrument": "torch"}
    contained(benchmark, setup="export PYTHONPATH=/opt/mine")
    (run,) = cli.json("run")["runs"]
    assert "TorchFinder /opt/mine" in log_of(run)


@pytest.mark.parametrize("name", ["podman", "docker"])
def test_awkward_values_arrive_unchanged_and_the_exit_status_comes_back(cli, podman, monkeypatch, name):
    monkeypatch.setenv("TOKEN", SECRET)
    if name == "podman":  # its stand-in for Docker's API takes no comma in a path
        monkeypatch.setenv("STEPWATCH_HOME", 'with a, "comma"')
    contained(*awkward_benchmarks(), {"command": f"{steps()}; exit 7"}, engine=name, setup="set -- other")
    *awkward, failed = cli.json("run", status=3)["runs"]
    assert_unchanged(awkward)
    assert "7" in failed["diagnosis"]["message"]
    assert "sha256:" in failed["suspects"]["image"]
    assert "s3cret" not in cli("run", "--dry-run").stdout


def test_apptainer_passes_awkward_values_on_and_leaves_no_process(cli, podman, monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    shutil.copytree(podman.folder / "root", "image", symlinks=True)
    contained(
        *awkward_benchmarks(), {"command": WAIT, "hang_timeout": 2}, engine="apptainer", image="./image"
    )
    *awkward, hung = cli.json("run", status=None)["runs"]
    assert_unchanged(awkward)
    assert (hung["outcome"], processes_of(hung)) == ("hung", [])


def test_apptainer_has_room_for_a_large_wheel_and_leaves_the_image_as_it_was(cli, podman, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(Path.cwd()))
    shutil.copytree(podman.folder / "root", "image", symlinks=True)
    Path("image/opt").mkdir()
    podman("chown", "-R", f"{NOBODY}:{NOBODY}", Path("image").absolute())
    benchmark = {"command": f"stat -c %s /opt/wheel; {steps()}"}
    keys = {"engine": "apptainer", "image": "./image", "setup": "head -c 100M /dev/zero >/opt/wheel"}
    contained(benchmark, **keys)
    assert str(100 << 20) in log_of(cli.json("run")["runs"][0])
    contained(benchmark, **keys, options=["--writable-tmpfs"])
    assert "No space left" in log_of(cli.json("run", status=3)["runs"][0])
    assert not [*Path("image/opt").iterdir(), *Path().glob("stepwatch-*")]


@pytest.mark.parametrize(
    ("image", "for_enroot"),
    [
        ("docker.io/rocm/jax-training:v1", "rocm/jax-training:v1"),
        ("docker.io#rocm/jax", "rocm/jax"),
        ("index.docker.io/library/ubuntu", "library/ubuntu"),
        ("rocm/jax:1", "rocm/jax:1"),
        ("nvcr.io/nvidia/jax:25.01", "nvcr.io#nvidia/jax:25.01"),
        ("/images/a.sqsh", "/images/a.sqsh"),
    ],
)
def test_enroot_is_never_sent_to_docker_io(image, for_enroot):
    assert containers.enroot_name(image) == for_enroot


def test_a_container_goes_when_it_fails_hangs_or_is_interrupted(cli, podman):
    contained({"command": f"trap '' TERM; {WAIT}", "hang_timeout": 2})
    assert outcomes(cli.json("run", status=3)["runs"]) == [("hung", 5)]
    contained({"command": WAIT}, setup="echo no wheel; false")
    (run,) = cli.json("run", status=3)["runs"]
    assert (run["outcome"], log_of(run)) == ("failed", "no wheel\n")
    contained({"command": WAIT})
    with start() as process:
        wait_for(lambda: logged("waiting") == 2)
        process.send_signal(signal.SIGINT)
        assert outcomes(finished(process, 130)) == [("cancelled", 5)]


def test_the_next_start_removes_the_containers_of_a_killed_stepwatch_and_no_others(cli, podman, monkeypatch):
    others = {"plain": [], "stepwatch-0-999999999": ["--label=stepwatch.owner=1@elsewhere"]}
    for name, flags in others.items():
        podman("podman", "create", f"--name={name}", *flags, IMAGE, "true")
    contained({"command": WAIT, "timeout": 200})
    with start() as alive, start() as killed:
        wait_for(lambda: logged("waiting") == 2)
        (supervisor,) = psutil.Process(killed.pid).children()
        killed.kill()
        killed.wait()
        supervisor.kill()
        wait_for(lambda: not psutil.pid_exists(supervisor.pid))
        assert len(ours(podman)) == 2
        monkeypatch.setenv("STEPWATCH_HOME", "another-workspace")
        contained({"command": steps()})
        cli("run")
        assert [name.rpartition("-")[2] for name in ours(podman)] == [
            str(psutil.Process(alive.pid).children()[0].pid)
        ]
        alive.terminate()
        finished(alive, 130)
    assert set(podman("podman", "ps", "--all", "--format={{.Names}}").split()) == set(others)


@pytest.fixture(scope="module")
def registry(engine):
    (engine.folder / "users").write_text(f"bot:{PASSWORD_HASH}\n")
    (engine.folder / "registry.yml").write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {engine.folder}/images}}}}\n"
        f"http: {{addr: '{REGISTRY}'}}\nauth: {{htpasswd: {{realm: test, path: users}}}}\n"
    )
    engine.start("docker-registry", "serve", "registry.yml")

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", 15000)) == 0

    wait_for(listening)
    engine("podman", "push", f"--creds=bot:{PASSWORD}", IMAGE, f"{REGISTRY}/private:1")
    return f"{REGISTRY}/private:1"


@pytest.mark.parametrize("name", ["podman", "docker"])
def test_a_private_image_is_pulled_with_a_password_that_stays_out_of_files(
    cli, podman, registry, monkeypatch, name
):
    login = {"username": "bot", "secret": "PASSWORD"}
    contained(
        {"command": f'echo "[${{PASSWORD-}}]"; {steps()}'},
        engine=name,
        image=registry,
        pull="always",
        login=login,
    )
    assert "needs the secret PASSWORD" in cli("run", status=2).stderr
    monkeypatch.setenv("PASSWORD", "mistaken")
    assert "auth" in log_of(cli.json("run", status=3)["runs"][0])
    monkeypatch.setenv("PASSWORD", PASSWORD)
    (run,) = cli.json("run", status=None)["runs"]
    assert log_of(run).startswith("[]\n"), log_of(run)
    found = subprocess.run(
        ["grep", "-rlF", "-e", PASSWORD, "-e", "Ym90Om9wZW4tc2VzYW1l", podman.folder], capture_output=True
    )
    assert found.stdout == b""


def test_a_wheel_built_in_a_container_goes_into_an_image(cli, podman):
    Path("Dockerfile").write_text(f"FROM {IMAGE}\nARG VERSION\nENV VERSION=$VERSION\nCOPY suite.yaml /\n")
    builds = {
        "wheel": {
            "container": container(),
            "command": "echo x >>builds; echo wheel >${{ build.output }}/a.whl",
        },
        "image": {"dockerfile": "Dockerfile", "args": {"VERSION": "${{ matrix.v }}"}},
    }
    command = f"echo $VERSION; cat ${{{{ builds.wheel }}}}/a.whl; {steps()}"
    target = {"container": container(image="${{ builds.image }}")}
    write_suite({"command": command, "matrix": {"v": [1, 2]}}, builds=builds, targets={"box": target})
    runs = cli.json("run")["runs"]
    assert [log_of(run).split()[:2] for run in runs] == [["1", "wheel"], ["2", "wheel"]]
    cli("run", "--set", "v=1")
    assert Path("builds").read_text() == "x\n"


def test_an_image_that_a_command_makes_is_cached_while_the_engine_has_it(cli, podman):
    build = {
        "command": f"echo x >>builds; podman tag {IMAGE} localhost/made:latest",
        "image": "localhost/made:latest",
    }
    target = {"container": container(image="${{ builds.Made_Image }}")}
    write_suite({"command": steps()}, builds={"Made_Image": build}, targets={"box": target})
    cli("run")
    cli("run")
    assert Path("builds").read_text() == "x\n"
    names = podman("podman", "images", "--format={{.Repository}}:{{.Tag}}").split()
    podman("podman", "rmi", *(name for name in names if "stepwatch-made-image" in name))
    cli("run")
    assert Path("builds").read_text() == "x\nx\n"


def test_what_root_wrote_goes_to_the_owner_of_the_run(podman):
    contained({"command": "true"}, engine="docker")
    ((launch, _),) = dry_run(plan(load_suite()), RunOptions()).jobs
    mark = rundir.path_of(launch.job.id) / "scripts/node.json"
    mark.parent.mkdir(parents=True)
    files = [mark, mark.parent / "checkpoint", Path("result"), Path("suite.yaml"), Path("theirs")]
    for file, owner, age in zip(files, [NOBODY, 0, 0, 0, 1], [20, 10, 30, 10, 30], strict=True):
        file.touch()
        os.chown(file, owner, owner)
        os.utime(file, (age, age))
    subprocess.run([shutil.which("busybox"), "sh", "-c", containers.ownership_script(launch.job)], check=True)
    assert [file.stat().st_uid for file in files] == [NOBODY, NOBODY, NOBODY, 0, 1]


def flags(cli, engine, accelerator, launcher="local", nodes=1, **keys):
    target = {"launcher": launcher, "nodes": nodes, "accelerator": accelerator}
    write_suite(
        {"command": ["x"], "secrets": ["T"]},
        targets={"t": target | {"container": container(engine=engine, **keys)}},
    )
    lines = cli.json("run", "--dry-run")["jobs"][0]["launch"].splitlines()
    return set(shlex.split(next(line for line in lines if line.startswith(f"exec {engine}"))))


def test_the_accelerator_implies_the_flags(cli):
    rocm = {"--device=/dev/kfd", "--device=/dev/dri", "--group-add=video", "--ipc=host", "--network=host"}
    rocm |= {"--cap-add=SYS_PTRACE", "--security-opt=seccomp=unconfined", "--env=T"}
    docker, podman = flags(cli, "docker", "MI300X"), flags(cli, "podman", "MI300X")
    assert rocm <= docker & podman
    assert "--shm-size=64G" in docker - podman
    assert not {"--privileged", "--device=/dev/infiniband"} & docker
    assert "--privileged" in flags(cli, "docker", "MI300X", privileged=True)
    assert {"--gpus=all", "--device=/dev/infiniband", "--env=JAX_COORDINATOR_IP"} <= flags(
        cli, "docker", "H100", "slurm", 2
    )
    assert "--device=/dev/infiniband" not in flags(cli, "docker", "H100", "slurm", 2, rdma=False)
    assert "--device=nvidia.com/gpu=all" in flags(cli, "podman", "H100")
    assert {"--rocm", f"docker://{IMAGE}"} <= flags(cli, "apptainer", "MI250", "slurm")


def test_the_home_folder_is_not_mounted_for_holding_the_suite(cli, monkeypatch, tmp_path):
    mount = f"--mount=type=bind,source={tmp_path},target={tmp_path}"
    assert mount in flags(cli, "docker", "cpu")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert mount not in flags(cli, "docker", "cpu")


@pytest.mark.parametrize("tag", ["", ":26.1"])
def test_enroot_gets_a_digest_in_place_of_a_tag(tag):
    assert enroot_name(f"reg.io:5000/a/jax{tag}@sha256:0abc") == "reg.io:5000#a/jax:sha256:0abc"
