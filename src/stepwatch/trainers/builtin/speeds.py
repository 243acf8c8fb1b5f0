"""Measures each device's matrix multiplication and memory, and an all-reduce over the devices of this node.

This file stands alone and needs only JAX. Each node works by itself, so that a slow one stands out.
"""

# mypy: allow-untyped-calls

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from typing import Any

ROUNDS = 5
BURST = 20
"""Starting a call and waiting for it costs a GPU a fraction of a millisecond, and the work itself only about one."""


def best_seconds(work: "Callable[[Any], Any]", operand: Any) -> float:
    """The time of one call, when they are queued back to back. Other load only ever adds time."""
    work(operand).block_until_ready()  # compiles
    times = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        for _ in range(BURST):
            result = work(operand)
        result.block_until_ready()
        times.append((time.perf_counter() - started) / BURST)
    return min(times)


def measure() -> "list[dict[str, Any]]":
    import jax
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    devices = jax.local_devices()
    on_cpu = devices[0].platform == "cpu"
    side, length = (512, 1 << 22) if on_cpu else (8192, 1 << 28)
    node = f"node {os.environ.get('NODE_RANK', '0')} ({socket.gethostname()})"
    values = np.random.default_rng(0).standard_normal((side, side), np.float32)  # zeros would draw less power
    multiply, add = jax.jit(lambda x: x @ x), jax.jit(lambda x: x + 1)
    found = []
    for device in devices:
        matrix = jax.device_put(values, device).astype("float32" if on_cpu else "bfloat16")
        vector = jax.device_put(np.ones(length, np.float32), device)
        speeds = {
            "matmul_tflops": 2 * side**3 / best_seconds(multiply, matrix) / 1e12,
            "memory_gb_per_second": 2 * vector.nbytes / best_seconds(add, vector) / 1e9,
        }
        found.append({"place": f"{node}, device {device.id}", **speeds})
    if (count := len(devices)) > 1:
        mesh = Mesh(np.array(devices), ("all",))
        rows = jax.device_put(
            np.ones((count, length // 4), np.float32), NamedSharding(mesh, PartitionSpec("all"))
        )
        total = jax.jit(lambda x: x.sum(0), out_shardings=NamedSharding(mesh, PartitionSpec()))
        moved = 2 * (count - 1) / count * rows.nbytes / count  # bus bandwidth, as NCCL's tests define it
        found.append({"place": node, "all_reduce_gb_per_second": moved / best_seconds(total, rows) / 1e9})
    return found


if __name__ == "__main__":
    import jax

    # The kind of device shows a JAX that has fallen back to the CPU.
    facts = {
        f"speeds.{os.environ.get('NODE_RANK', '0')}": measure(),
        "accelerator": jax.devices()[0].device_kind,
    }
    for record in ({"facts": facts}, {"step": 0}):
        sys.stdout.write(f"stepwatch: {json.dumps(record)}\n")
