"""A target: where things run."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from stepwatch.model.fields import Count, Flag, Late, Name, Natural, Strict, Text, Texts, Tunable, Variable


def _image(name: str) -> str:
    if name.startswith("-"):
        raise ValueError(f"{name!r} is not the name of an image")
    return name


def _mount(text: str) -> str:
    if not re.fullmatch(r"[^:]+(:[^:]+)?(:r[ow])?", re.sub(r"\$\{\{.*?\}\}", "x", text)):
        raise ValueError(f"{text!r} is not SOURCE, SOURCE:DESTINATION or SOURCE:DESTINATION:ro")
    return text


def _topology(text: str) -> str:
    if not re.fullmatch(r"[1-9]\d{0,2}(x[1-9]\d{0,2}){1,2}", text):
        raise ValueError(f"{text!r} is not a topology, such as 4x4 or 2x2x4")
    return text


def _lines(value: object) -> object:
    return "\n".join(value) if isinstance(value, list) and all(isinstance(v, str) for v in value) else value


Image = Annotated[Text, Field(min_length=1), AfterValidator(_image)]
Script = Annotated[Text, BeforeValidator(_lines), WithJsonSchema({"type": ["string", "array"]})]
"""Bash, as text or as a list of lines."""


class Login(Strict):
    """How to log in to the image's registry."""

    username: Text
    """The user's name at the registry."""
    secret: Variable
    """The name of the environment variable that holds the password or token."""


class Container(Strict):
    """The image that a job runs in. The target's accelerator decides which devices it gets."""

    image: Image
    """The image's name, or for Apptainer and Pyxis also a file."""
    engine: Literal["docker", "podman", "apptainer", "pyxis"] | None = None
    """By default the first of podman, docker and apptainer that is installed where stepwatch runs. `pyxis`
    needs Slurm.
    """
    pull: Literal["missing", "always", "never"] = "missing"
    """When to pull the image. Use `always` for a tag that moves. Apptainer decides for itself."""
    login: Login | None = None
    """A login to the registry. The password reaches the engine through a credential helper, so it is in no
    file or argument, and not in the container.
    """
    mounts: list[Annotated[Text, AfterValidator(_mount)]] = Field(default=[])
    """Each is SOURCE, SOURCE:DESTINATION or SOURCE:DESTINATION:ro."""
    hf_home: Text | None = None
    """A folder of the host for Hugging Face's cache. It is made if need be, and mounted at `/hf_cache` as
    `HF_HOME`.
    """
    setup: Script | None = None
    """Bash that runs in the container before the trainer, which gets what it exports."""
    rdma: Flag = True
    """Whether a GPU job on several nodes gets /dev/infiniband."""
    privileged: Flag = False
    """Whether the container is privileged. A TPU VM needs that."""
    options: Texts = Field(default=[])
    """Further arguments for the engine."""


class Slurm(Strict):
    """How to ask Slurm for nodes."""

    partition: Text | None = None
    """As for sbatch."""
    account: Text | None = None
    """As for sbatch."""
    qos: Text | None = None
    """As for sbatch."""
    exclusive: Flag = True
    """Whether to take whole nodes with all their memory, so that no other job disturbs the timings."""
    options: Texts = Field(default=[])
    """Further arguments for sbatch."""
    setup: Script | None = None
    """Bash that runs before srun, such as `module load rocm`. The nodes get what it exports."""
    use_allocation: Flag = True
    """Whether a stepwatch that runs inside salloc or a batch job runs its jobs there with srun, one at a time.
    With `false` it submits them.
    """


class Kubernetes(Strict):
    """Where and how pods run. The cluster is the one that kubectl reaches."""

    context: Text | None = None
    """By default kubectl's."""
    namespace: Text | None = None
    """By default kubectl's."""
    queue: Text | None = None
    """The name of a Kueue LocalQueue. The Job is created suspended, with the queue's label."""
    secret: Text | None = None
    """The Secret that has a key for each name under `secrets`. stepwatch never reads it, and its values are
    masked in the pod.
    """
    pull_secret: Text | None = None
    """The Secret with which to pull the image."""
    service_account: Text | None = None
    """The pods' service account."""
    node_selector: dict[Name, Text] = Field(default={})
    """Labels that the pods' nodes must have."""
    tolerations: Texts = Field(default=[])
    """Keys of taints to tolerate, besides the accelerator's."""
    resources: dict[Name, Text] = Field(default={})
    """Further limits of each pod, such as memory or an RDMA resource."""
    claims: dict[Name, Text] = Field(default={})
    """PersistentVolumeClaims, each with the path at which to mount it."""
    annotations: dict[Name, Text] = Field(default={})
    """Annotations of the pods."""
    host_network: Flag = False
    """Whether the pods use their nodes' network."""
    topology: Annotated[Text, AfterValidator(_topology), Late] | None = None
    """The shape of one TPU slice, such as 4x4. It decides the number of nodes."""
    slices: Count = 1
    """How many TPU slices train together."""

    @property
    def chips(self) -> int:
        """In one slice."""
        return math.prod(map(int, (self.topology or "0").split("x")))


class Target(Tunable):
    """Where benchmarks run. What is set here outranks what a benchmark sets."""

    launcher: Literal["local", "slurm", "kubernetes"] = "local"
    """What starts the job."""
    accelerator: Text | None = None
    """The GPU or TPU, such as MI300X, H100, v5p or cpu. `--accelerator` outranks it."""
    devices_per_node: Count | None = None
    """How many GPUs or TPU chips a job takes on each node. On Slurm it becomes `--gpus-per-node`. On this
    machine it hides no GPU from JAX: set a variable such as `HIP_VISIBLE_DEVICES` for that.
    """
    nic: Literal["pollara", "thor2", "mellanox"] | None = None
    """The kind of network card. A job on several nodes gets RCCL's variables for it."""
    parallel: Count | None = None
    """How many jobs may be under way at once. By default 1 on this machine, and 4 on a cluster."""
    retries: Natural = 2
    """How often a job starts again after it was preempted or lost a node. Nothing else is retried."""
    container: Container | None = None
    """The image to run in."""
    slurm: Slurm = Slurm()
    """The options of `launcher: slurm`."""
    kubernetes: Kubernetes = Kubernetes()
    """The options of `launcher: kubernetes`."""

    @property
    def inherits_env(self) -> bool:
        """Whether a job sees the variables of the stepwatch that starts it."""
        return self.container is None

    @model_validator(mode="after")
    def _fits(self) -> Any:
        engine = self.container and self.container.engine
        for key in ("slurm", "kubernetes"):
            if self.launcher != key and dict(getattr(self, key)) != dict(Target.model_fields[key].default):
                raise ValueError(f"`{key}` has no effect without `launcher: {key}`")
        if engine == "pyxis" and self.launcher != "slurm":
            raise ValueError("Pyxis is a part of Slurm: it needs `launcher: slurm`")
        if self.launcher == "kubernetes" and not self.container:
            raise ValueError("Kubernetes needs an image: give `container: {image: ...}`")
        if self.container and self.container.login and (engine == "pyxis" or self.launcher == "kubernetes"):
            way = "Enroot's own credentials file" if engine == "pyxis" else "`kubernetes: {pull_secret: ...}`"
            raise ValueError(f"`login` cannot be used here: the image is pulled with {way}")
        return self
