"""The shell lines that run a job in a container. They are built here with no I/O, and run on each node."""

import csv
import io
import json
import re
import shlex
from collections.abc import Sequence

from stepwatch.model.job import SCRIPTS, Job, Mount, Phase
from stepwatch.model.target import Container

_RANKS = ("MASTER_ADDR", "MASTER_PORT", "NNODES", "NODE_RANK")
_COORDINATOR = ("JAX_COORDINATOR_ADDRESS", "JAX_COORDINATOR_IP", "JAX_COORDINATOR_PORT")
_VISIBLE = {"amd": ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"), "nvidia": ("CUDA_VISIBLE_DEVICES",)}
GPU_VENDORS = tuple(_VISIBLE)
_ROCM = (
    "--device=/dev/kfd",
    "--device=/dev/dri",
    "--group-add=video",
    "--ipc=host",
    "--cap-add=SYS_PTRACE",
    "--security-opt=seccomp=unconfined",
)
_NVIDIA = {
    "docker": ("--gpus=all", "--ipc=host", "--ulimit=stack=67108864"),
    "podman": ("--device=nvidia.com/gpu=all", "--ipc=host", "--security-opt=label=disable"),
}
_OWNER = '"stepwatch.owner=$(id -u)@$(uname -n)/$(readlink /proc/self/ns/pid | tr -dc 0-9)"'
"""A process id means something only on one host and in one namespace."""
_DOCKER_HUB = re.compile(r"^(docker://)?(index\.)?docker\.io[/#]")
_CREDENTIAL_HELPER = "docker-credential-stepwatch"


def uses_rdma(job: Job, container: Container) -> bool:
    return job.nodes > 1 and container.rdma and job.vendor in GPU_VENDORS


def is_file(image: str) -> bool:
    """Whether an image is a file or a folder, and not in a registry."""
    return "://" not in image and (image.startswith(("/", ".")) or image.endswith((".sif", ".sqsh")))


def inner_argv(job: Job, container: Container) -> list[str]:
    """What runs inside: the setup, a look at what is installed, and then the job's own command."""
    probe = shlex.join([job.python, str(job.folder / SCRIPTS / "probe.py")])
    lines = [f"{probe} 2>/dev/null || true", """echo 'stepwatch-node: {"ready": true}'"""]
    return after_setup(job, container, lines)


def after_setup(job: Job, container: Container, lines: Sequence[str] = ()) -> list[str]:
    """The job's command, after the container's setup and some further shell lines."""
    rest = "; ".join([*lines, 'exec "$@"'])
    if not container.setup:
        return ["sh", "-c", rest, "stepwatch", *job.argv] if lines else list(job.argv)
    # In a function, the setup keeps what it exports and cannot lose the arguments.
    script = f"setup() {{\n{container.setup.rstrip()}\n}}\nsetup\n{rest}"
    return ["bash", "-eo", "pipefail", "-c", script, "stepwatch", *job.argv]


def by_hand(job: Job, container: Container, env: dict[str, str]) -> str:
    """The shell line with which a person starts the job's container, with no stepwatch around it."""
    inner = after_setup(job, container)
    if container.engine == "apptainer":
        line = _apptainer_exec(job, container, env, inner, overlay='"$overlay"')
        return f"overlay=$(mktemp -d) && trap {shlex.quote(_removal_of('$overlay'))} EXIT && {line}"
    return f"{container.engine} run --rm {_run_arguments(job, container, env, inner)}"


def phases(job: Job, container: Container, env: dict[str, str]) -> list[Phase]:
    """Everything that Docker, Podman or Apptainer does on a node for a job with these variables."""
    folders = [mount.source for mount in job.mounts if mount.created]
    before = [Phase(shlex.join(["mkdir", "-p", *folders]))] if folders else []
    if container.engine == "apptainer":
        return [*before, *_apptainer(job, container, env)]
    engine = container.engine or "docker"
    # The name ends in the process id of the shell's parent, which watches over the job.
    name = f'"stepwatch-{job.id}-$PPID"'
    image = shlex.quote(container.image)
    digest = 'stepwatch-node: {"image": "{{if .RepoDigests}}{{index .RepoDigests 0}}{{else}}{{.Id}}{{end}}"}'
    oom = 'stepwatch-node: {"oom": {{.State.OOMKilled}}}'
    labels = f"--label {_OWNER} --label=stepwatch.run={job.id}"
    arguments = _run_arguments(job, container, env, inner_argv(job, container))
    return [
        *before,
        Phase(_sweep(engine), optional=True),
        *pull(job, container),
        Phase(f"{engine} image inspect --format {shlex.quote(digest)} {image}", optional=True),
        Phase(f"exec {engine} run --name {name} {labels} --pull=never {arguments}", together=True),
        Phase(f"{engine} inspect --format {shlex.quote(oom)} {name}", optional=True, always=True),
        Phase(f"{_remove(engine)} {name} >/dev/null", optional=True, always=True),
        *([_give_back(job, container)] if engine == "docker" else []),
    ]


def pull(job: Job, container: Container) -> list[Phase]:
    """Fetch the image. The engine asks a helper for the password, so it is in no file and no argument."""
    engine, image, login = container.engine or "docker", shlex.quote(container.image), container.login
    line = f"{engine} pull --quiet {image} >/dev/null"
    if login:
        folder = shlex.quote(str(job.folder / SCRIPTS))
        config = {
            "podman": f"REGISTRY_AUTH_FILE={folder}/config.json",
            "docker": 'DOCKER_HOST="$(docker context inspect --format {{.Endpoints.docker.Host}})" '
            f"DOCKER_CONFIG={folder}",
        }
        line = f'{config[engine]} PATH={folder}:"$PATH" {line}'
    if container.pull == "missing":
        line = f"{engine} image inspect {image} >/dev/null 2>&1 || {line}"
    return [] if container.pull == "never" else [Phase(line, secret=login.secret if login else None)]


def login_files(container: Container) -> dict[str, str]:
    """The credential helper that `pull` needs among the job's scripts, and the settings that name it."""
    if not container.login or container.engine == "apptainer":
        return {}
    host, slash, _ = container.image.partition("/")
    named = slash and (re.search("[.:]", host) or host == "localhost") and host != "docker.io"
    hub = "docker.io" if container.engine == "podman" else "https://index.docker.io/v1/"
    answer = f"{{'Username': {container.login.username!r}, 'Secret': os.environ[{container.login.secret!r}]}}"
    return {
        "config.json": json.dumps({"credHelpers": {host if named else hub: "stepwatch"}}),
        _CREDENTIAL_HELPER: f"#!/usr/bin/env python3\nimport json, os\nprint(json.dumps({answer}))\n",
    }


def removal(job: Job, container: Container) -> str | None:
    """Removes the job's containers on this machine, for when the process that watched over them has died."""
    if container.engine not in ("docker", "podman"):
        return None
    listed = f"{container.engine} ps --all --quiet --filter label=stepwatch.run={job.id}"
    return f'for id in $({listed}); do {_remove(container.engine)} "$id"; done'


def enroot_name(image: str) -> str:
    """Enroot writes REGISTRY#IMAGE. It takes a registry's name for its address, which `docker.io` is not."""
    if is_file(image):
        return image
    # Enroot 3 takes all before an `@` for a user's name. Every version takes a digest in place of a tag.
    image = re.sub(r"(:[\w.-]+)?@(?=sha256:)", ":", image)
    if _DOCKER_HUB.match(image):
        return _DOCKER_HUB.sub("", image)
    return image if "#" in image or "://" in image else re.sub(r"^([^/]*[.:][^/]*)/", r"\1#", image)


def pyxis_flags(job: Job, container: Container) -> list[str]:
    """What makes `srun` start its tasks in the image."""
    return [
        f"--container-image={enroot_name(container.image)}",
        f"--container-mounts={','.join(map(_bind, job.mounts))}",
        "--no-container-mount-home",
        "--container-writable",
        *container.options,
    ]


def _run_arguments(job: Job, container: Container, env: dict[str, str], inner: list[str]) -> str:
    program, *arguments = inner
    flags = [*_flags(job, container), *_variables(job, env), *container.options]
    return shlex.join([*flags, f"--entrypoint={program}", container.image, *arguments])


def _flags(job: Job, container: Container) -> list[str]:
    engine = container.engine or "docker"
    flags = ["--init", "--network=host"]
    flags += {"amd": _ROCM, "nvidia": _NVIDIA[engine]}.get(job.vendor or "", ())
    if any("keep-groups" in option for option in container.options) and job.vendor == "amd":
        flags.remove("--group-add=video")  # Podman takes one or the other
    if engine == "docker" or "--ipc=host" not in flags:  # Podman refuses the two together
        flags.append("--shm-size=64G")
    if rdma := uses_rdma(job, container):
        flags += ["--device=/dev/infiniband", "--cap-add=IPC_LOCK"]
    if engine == "docker" and (rdma or job.vendor == "nvidia"):  # rootless Podman cannot raise a limit
        flags.append("--ulimit=memlock=-1")
    if container.privileged:
        flags.append("--privileged")
    return [*flags, *map(_mount, job.mounts), *([f"--workdir={job.workdir}"] if job.workdir else [])]


def _variables(job: Job, env: dict[str, str]) -> list[str]:
    """A name with no value takes the node's, if it has one."""
    ranks = [*_RANKS, *(_COORDINATOR if job.nodes > 1 else ())]
    names = [name for name in (*ranks, *_VISIBLE.get(job.vendor or "", ())) if name not in env]
    return [f"--env={word}" for word in (*names, *job.secrets, *(f"{k}={v}" for k, v in env.items()))]


def _mount(mount: Mount) -> str:
    """`--mount` takes any path, and unlike `--volume` makes no missing folder as root."""
    fields = ["type=bind", f"source={mount.source}", f"target={mount.destination}"]
    row = io.StringIO()
    csv.writer(row).writerow([*fields, *(["readonly"] if mount.read_only else [])])
    return "--mount=" + row.getvalue().removesuffix("\r\n")


def _bind(mount: Mount) -> str:
    return f"{mount.source}:{mount.destination}{':ro' if mount.read_only else ''}"


def _remove(engine: str) -> str:
    return f"{engine} rm --force --volumes{' --time=0' if engine == 'podman' else ''}"


def _sweep(engine: str) -> str:
    """Removes the containers of this user on this host whose watching process has gone."""
    listed = f"{engine} ps --all --filter label={_OWNER} --format '{{{{.Names}}}}'"
    stale = f'kill -0 "${{name##*-}}" || {_remove(engine)} "$name" >/dev/null'
    return f"for name in $({listed}); do {stale}; done"


def ownership_script(job: Job) -> str:
    """Gives what a container's root wrote to the owner of the job's scripts, as the container sees that owner."""
    mark = shlex.quote(str(job.folder / SCRIPTS / "node.json"))
    others = [mount.destination for mount in job.mounts if mount.reclaimed]
    change = '-exec chown -h "$owner" {} +'
    lines = [f"owner=$(stat -c %u:%g {mark})", f"find {shlex.quote(str(job.folder))} -xdev {change}"]
    if others:
        lines.append(f"find {shlex.join(others)} -xdev -user 0 -newer {mark} {change}")
    return "; ".join(lines)


def _give_back(job: Job, container: Container) -> Phase:
    flags = [
        "--rm",
        "--pull=never",
        "--network=none",
        "--user=0",
        *map(_mount, job.mounts),
        "--entrypoint=sh",
    ]
    line = shlex.join(["docker", "run", *flags, container.image, "-c", ownership_script(job)])
    return Phase(f'[ "$(id -u)" = 0 ] || {line}', optional=True, always=True)


def _apptainer(job: Job, container: Container, env: dict[str, str]) -> list[Phase]:
    """What the job writes into the image goes to a folder on the node's own disk. A tmpfs would hold 64 MiB."""
    overlay = f"${{TMPDIR:-/tmp}}/stepwatch-{job.id}-$PPID"
    login, secret = "", None
    if container.login:
        user, secret = shlex.quote(container.login.username), container.login.secret
        login = f'export APPTAINER_DOCKER_USERNAME={user} APPTAINER_DOCKER_PASSWORD="${secret}"; '
    start = _apptainer_exec(job, container, env, inner_argv(job, container), f'"{overlay}"')
    phases = [Phase(f'mkdir "{overlay}"')]
    if job.nodes > 1 and not is_file(container.image):
        fill_cache = shlex.join(["apptainer", "exec", "--no-home", _apptainer_image(container), "true"])
        phases.append(Phase(login + fill_cache, secret=secret))
    return [
        *phases,
        Phase(f"{login}exec {start}", secret=secret, together=True),
        Phase(_removal_of(overlay), optional=True, always=True),
    ]


def _apptainer_exec(
    job: Job, container: Container, env: dict[str, str], inner: list[str], overlay: str
) -> str:
    """Secrets and rank variables are inherited. `env` sets the rest, as Apptainer would split their values."""
    chosen_by_user = any(option.startswith(("--writable", "--overlay")) for option in container.options)
    # A setuid Apptainer lets only root have a folder as an overlay.
    writable = "" if chosen_by_user else f" --userns --overlay {overlay}"
    flags = ["--no-home", "--no-eval", *{"amd": ["--rocm"], "nvidia": ["--nv"]}.get(job.vendor or "", [])]
    flags += [
        *map(_mount, job.mounts),
        *([f"--pwd={job.workdir}"] if job.workdir else []),
        *container.options,
    ]
    variables = [f"{name}={value}" for name, value in env.items()]
    return f"apptainer exec{writable} " + shlex.join(
        [*flags, _apptainer_image(container), "env", *variables, *inner]
    )


def _apptainer_image(container: Container) -> str:
    named = is_file(container.image) or "://" in container.image
    return container.image if named else f"docker://{container.image}"


def _removal_of(overlay: str) -> str:
    """An overlay has folders that not even their owner may enter."""
    return f'chmod -R u+rwx "{overlay}"; rm -rf "{overlay}"'
