"""Prints one record of what is installed where it runs. This file stands alone."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

DRM = Path("/sys/class/drm")
_TUNING = re.compile(r"(XLA|JAX|LIBTPU|NCCL|RCCL|NVTE|HSA|HIP|GPU|CUDA|CUDNN|MIOPEN|TORCH|PYTORCH|OMP)_")
_PATHS = re.compile(
    r"(PATH|LD_LIBRARY_PATH|LD_PRELOAD|PYTHONPATH|ROCM_PATH|HF_HOME)$|(M|TF_CPP|TF_GPU|TPU|ROCR|GLOO)_"
)
"""What else it takes to repeat a run, though a change of it is no suspect."""
_NOT_TUNING = re.compile(r"TOKEN|KEY|SECRET|PASS|CREDENTIAL|COORDINATOR")


def text_of(path: str | Path) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def first(pattern: str, path: str) -> str:
    match = re.search(pattern, text_of(path))
    return match.group(1) if match else ""


def packages() -> dict[str, str]:
    """By folder name, which is far quicker than reading each package's metadata."""
    found: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for path in Path(folder).glob("*-*.*-info"):
            name, version = path.stem.split("-")[:2]
            found.setdefault(re.sub(r"[_.]+", "-", name).lower(), version)
    return found


def gpus() -> list[str]:
    amd = [text_of(path) for path in sorted(DRM.glob("renderD*/device/product_name"))]
    try:
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        nvidia = subprocess.check_output(query, timeout=20, stderr=subprocess.DEVNULL).decode().splitlines()
    except (OSError, subprocess.SubprocessError):
        nvidia = []
    return [name for name in amd + nvidia if name]


def partition() -> str:
    """The mode in which AMD's GPUs are split into several devices each, as `CPX`."""
    modes = {text_of(path) for path in DRM.glob("card*/device/current_compute_partition")} - {""}
    return modes.pop() if len(modes) == 1 else ""


def variables(pattern: re.Pattern[str]) -> dict[str, str]:
    return {k: v for k, v in os.environ.items() if pattern.match(k) and not _NOT_TUNING.search(k)}


def main() -> None:
    system = {
        "python": platform.python_version(),
        "kernel": platform.release(),
        "rocm": text_of(Path(os.environ.get("ROCM_PATH", "/opt/rocm")) / ".info/version"),
        "driver": text_of("/sys/module/amdgpu/version") or text_of("/sys/module/nvidia/version"),
    }
    machine = {
        "cpu": first(r"model name\s*: (.*)", "/proc/cpuinfo") or platform.machine(),
        "cpus": os.cpu_count(),
    }
    record = {
        "versions": {**packages(), **{name: version for name, version in system.items() if version}},
        "env": variables(_TUNING),
        "partition": partition(),
        "paths": variables(_PATHS),
        "machine": {**machine, "gpus": gpus()},
    }
    sys.stdout.write(f"stepwatch-node: {json.dumps(record)}\n")


if __name__ == "__main__":
    main()
