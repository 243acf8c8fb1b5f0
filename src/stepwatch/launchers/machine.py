"""Checks of the machine that stepwatch runs on. They report, and never change it."""

import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from stepwatch import rundir
from stepwatch.launchers.gpus import Gpu
from stepwatch.model.health import Health, Status
from stepwatch.readers.accelerators import find_accelerator

NUMA_BALANCING, INFINIBAND = Path("/proc/sys/kernel/numa_balancing"), Path("/sys/class/infiniband")
_IN_USE = 10
"""Per cent of a GPU's time or memory above which something else is using it."""
_LOW_GB, _FULL_GB = 5, 0.05


def of_disk() -> Iterator[Health]:
    """Whether there is room for run directories."""
    home = rundir.home()
    free = shutil.disk_usage(next(folder for folder in (home, *home.parents) if folder.exists())).free / 1e9
    advice = " Free some, with `stepwatch store prune` for one, or set STEPWATCH_HOME." * (free < _LOW_GB)
    yield Health(
        "disk",
        "broken" if free < _FULL_GB else "warning" if advice else "ok",
        f"{free:,.1f} GB free for {home}.{advice}",
    )


def of_gpus(gpus: Sequence[Gpu], wanted: str | None, count: int | None) -> Iterator[Health]:
    """Whether the GPUs are those that a target names, and idle."""
    if not gpus:
        status: Status = "warning" if wanted else "ok"
        yield Health(
            "devices",
            status,
            f"amd-smi, rocm-smi and nvidia-smi show no GPU{f', but the target has {wanted}' * bool(wanted)}.",
        )
        return
    names = Counter(gpu.get("name", "GPU") for gpu in gpus)
    seen = ", ".join(f"{n} × {name}" for name, n in names.items())
    known = {accelerator.name for name in names if (accelerator := find_accelerator(name))}
    if count and count > len(gpus):
        yield Health("devices", "broken", f"The target asks for {count} GPUs, and this machine has {seen}.")
    elif wanted and known and wanted not in known:
        yield Health("devices", "warning", f"The target names {wanted}, but this machine has {seen}.")
    else:
        yield Health("devices", "ok", f"{seen}.")
    busy = [str(n) for n, gpu in enumerate(gpus) if max(gpu.get("busy", 0), gpu.get("memory", 0)) > _IN_USE]
    if busy:
        yield Health(
            "idle", "warning", f"GPU {', '.join(busy)} in use already: timings will suffer. Wait for it."
        )
    elif any("busy" in gpu or "memory" in gpu for gpu in gpus):
        yield Health("idle", "ok", "No GPU is in use.")
    balancing = _read(NUMA_BALANCING)
    if balancing not in ("", "0"):
        advice = "Have it turned off: sysctl kernel.numa_balancing=0"
        yield Health("numa", "warning", f"NUMA balancing is on, which stalls GPU work now and then. {advice}")
    elif balancing:
        yield Health("numa", "ok", "NUMA balancing is off.")


def of_rdma(wanted: str) -> Iterator[Health]:
    """Whether the interfaces that `NCCL_IB_HCA` names are here and up. A login node has none, which says nothing."""
    ports = list(INFINIBAND.glob("*/ports/*/state"))
    up = sorted({port.parts[-4] for port in ports if "ACTIVE" in _read(port)})
    names = (
        []
        if wanted.startswith("^")
        else [name.partition(":")[0] for name in wanted.lstrip("=").split(",") if name]
    )
    missing = [name for name in names if not any(each.startswith(name) for each in up)]
    if ports and (missing or not up):
        problem = f"NCCL_IB_HCA names {', '.join(missing)}" if missing else "There are RDMA interfaces"
        yield Health(
            "rdma", "warning", f"{problem}, but those that are up here are: {', '.join(up) or 'none'}."
        )
    else:
        yield Health("rdma", "ok", f"Up: {', '.join(up)}." if up else "This machine has no RDMA interface.")


def _read(setting: Path) -> str:
    """A driver or a container may refuse what the kernel lists."""
    try:
        return setting.read_text().strip()
    except OSError:
        return ""
