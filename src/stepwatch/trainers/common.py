"""What any trainer's log may tell, and the words that trainers share."""

import re
from collections.abc import Iterator

from stepwatch.readers.accelerators import find_accelerator
from stepwatch.readers.dialect import UNLESS_SAID_BEFORE, LineFormat, Observation, clue
from stepwatch.readers.patterns import lazy_pattern
from stepwatch.trainers import plain

_PRECISIONS = {"bfloat16": "bf16", "float16": "fp16", "float32": "fp32", "half": "fp16"}

_VERSION = r"\d[\w.+-]*\w"
_AMD_DEVICES = {
    "740f": "MI210",
    "74a0": "MI300A",
    "74a1": "MI300X",
    "74b5": "MI300X",
    "74a2": "MI308X",
    "74a5": "MI325X",
    "74b9": "MI325X",
    "75a0": "MI350X",
    "75a3": "MI355X",
}
"""By PCI device id, which is all that `rocm-smi` shows of a card. MI250 and MI250X share theirs."""
_TPU_BY_MEMORY = {"30.7": "TPU v4", "15.7": "TPU v5e", "95.7": "TPU v5p", "31.2": "TPU v6e", "94.7": "TPU7x"}
_VENDORS = {"TPU": "google", "cuda": "nvidia", "rocm": "amd"}
_FIRST_GPU = (
    r"\| +0  ((?:NVIDIA|Tesla) .+?) +O(?:n|ff) +\|",  # nvidia-smi
    r"GPU models and configuration: (?:GPU 0: )?(.+?)\s*$",  # torch.utils.collect_env
    r"(?i:\b(?:device|gpu)(?: 0| name| type)?): +((?:NVIDIA|Tesla|AMD Instinct) [\w -]{2,40}?)\s*$",
    r"StreamExecutor (?:device \(\d+\)|\[\d+\]): (.+?), (?:Compute Capability|AMDGPU ISA)",  # XLA
    r"name: ((?:NVIDIA|Tesla|AMD Instinct) .+?), pci bus id",  # TensorFlow
    r"You are using a CUDA device \('(.+?)'\)",  # Lightning
    r"((?:NVIDIA|Tesla) [\w -]+)\. Num GPUs",  # Unsloth
    r"(?:Card [Ss]eries:|MARKET_NAME:|\| [\da-f:.]{12})\s+(AMD Instinct [\w ]+?)(?:\s*$| +\|)",  # rocm-smi, amd-smi
)


def _gpu(text: str) -> Iterator[Observation]:
    """A table may cut a name short, and if that leaves open which GPU it is, it cannot name a series."""
    name = next((match[1] for pattern in _FIRST_GPU if (match := re.search(pattern, text))), None)
    if name and name.endswith("...") and not find_accelerator(name):
        yield "suspect", {"gpu": name}
    elif name:
        yield "fact", {"accelerator": name.removesuffix("...")}


def _amd_device(text: str) -> Iterator[Observation]:
    match = re.search(r"\b0 +\d+ +0x(\w{4}), +\d+ ", text)
    if match and match[1] in _AMD_DEVICES:
        yield "fact", {"accelerator": _AMD_DEVICES[match[1]]}


def _device_memory(text: str) -> Iterator[Observation]:
    """MaxText lists its devices with the memory that XLA may use, which tells TPUs apart."""
    if match := re.search(r"Using \(GB\) \S+ / (\d+\.\d)\d* .* on (TPU|cuda|rocm)[_:]", text):
        known = {"accelerator": _TPU_BY_MEMORY.get(match[1])} if match[2] == "TPU" else {}
        yield "fact", {"vendor": _VENDORS[match[2]]} | {key: name for key, name in known.items() if name}


def _backend(text: str) -> Iterator[Observation]:
    """JAX's platform, which newer versions print on a line of its own."""
    if match := re.search(r"(?:Jax Backend: |^(?: *\d+: )?)(cuda|rocm) \d{5}\s*$", text):
        yield "fact", {"vendor": _VENDORS[match[1]]}


def _nccl_path(text: str) -> Iterator[Observation]:
    """Each kind of link is a suspect of its own, since the ranks print theirs in any order."""
    if match := re.search(r"CCL INFO Channel .* via (P2P|SHM|NET)/(.*GDRDMA)?", text):
        yield "suspect", {f"nccl_via_{'gdrdma' if match[2] else match[1].lower()}": "yes"}


def _version(name: str, needle: str, before: str) -> LineFormat:
    return clue("suspect", needle, rf"{before}(?P<{name}>{_VERSION})")


LINES = (
    *(LineFormat(needle, _gpu) for needle in ("NVIDIA ", "Tesla ", "AMD Instinct")),
    *(LineFormat(needle, _amd_device) for needle in ("  0x740", "  0x74a", "  0x74b", "  0x75a")),
    _version(
        "driver",
        "ersion: ",
        r"(?:NVIDIA-SMI .* Driver V|Nvidia driver v|amdgpu v|^(?:\d+: )?Driver v)ersion: +",
    ),
    _version("cuda", "ersion: ", r"NVIDIA-SMI .* CUDA Version: "),
    _version("rocm", "ROCm version", r"ROCm version ?: "),
    _version("nccl", "CCL version", r"\bNCCL version "),
    _version("rccl", "CCL version", r"\bRCCL version :? ?"),
    _version("torch", "orch version", r"\b(?:Py)?[Tt]orch version(?::| \.+)? "),
    _version("torch", "Torch: ", r"\bTorch: "),
    _version("torch", "- torch: ", r"- torch: "),
    _version("transformers", "transformers_version", r'"transformers_version": "'),
    _version("transformers", "ransformers: ", r"(?:- t|\. T)ransformers: "),
    _version("deepspeed", "DeepSpeed info: ", r"DeepSpeed info: version="),
    clue("fact", "accelerator_type: ", r"accelerator_type: (?P<accelerator>(?:v\d|tpu)[\w-]+)"),
    clue("fact", " (UUID: GPU-", r"GPU \d+: (?P<accelerator>.+?) \(UUID"),
    clue("fact", "TFRT TPU", r"TFRT (?P<accelerator>TPU ?\w+(?: lite)?)"),
    LineFormat("Using (GB) ", _device_memory),
    *(LineFormat(needle, _backend) for needle in ("Backend: ", "cuda 1", "rocm 5", "rocm 6", "rocm 7")),
    clue("suspect", "Using network ", r"[NR]CCL INFO Using network (?P<nccl_network>.*\S)"),
    *(LineFormat(needle, _nccl_path) for needle in ("Channel 00/0 : ", "Channel 00 : ")),
    *(LineFormat(needle, plain.announcements) for needle in ('"facts"', '"suspects"')),
)

_FINISHED = (
    *("arly stop", "topping early", "topping_early", "raining complete", "raining finished"),
    *("raining done", "done training", "inished training", "inished Training", "Training time"),
    *("raining Complete", "RAINING COMPLETE", "raining Finished", "raining ended", "arly Stop"),
    "arlyStopping: Stop",
)
_NOT_YET = lazy_pattern(r"(?i)counter|patience\W+\d+ ?(?:/|of)|estimat|will |[:=] ?(?:true|false|none)")
_STOPS = lazy_pattern(r"(?i)\bstop(?:ping|ped)?\b")
_NUMBERS = lazy_pattern(r"[\d\s.]+")


def _closing_words(text: str) -> Iterator[Observation]:
    if not _NOT_YET.search(text):
        yield "done", {UNLESS_SAID_BEFORE: _NUMBERS.sub("", text)}


def _no_gain(text: str) -> Iterator[Observation]:
    """As in `No improvement for 3 epochs, stopping` or `Out of patience. Stopping`."""
    if _STOPS.search(text):
        yield from _closing_words(text)


CLOSING_WORDS = (
    *(LineFormat(needle, _closing_words, gives_samples=False) for needle in _FINISHED),
    *(LineFormat(needle, _no_gain, gives_samples=False) for needle in (" improve", "atience")),
)
"""How a loop that people write or change for themselves says that it has ended, maybe before its last step."""


def precision_name(text: str) -> str:
    """One spelling for each precision: `bfloat16` and `bf16-mixed` are `bf16`."""
    name = text.lower().removeprefix("torch.").removesuffix("-mixed").removesuffix("-true")
    return _PRECISIONS.get(name, name)
