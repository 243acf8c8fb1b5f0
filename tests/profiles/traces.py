"""Small profiles in the forms that real profilers write. Times are in microseconds."""

import json
from pathlib import Path

ROCPD = """
CREATE TABLE dispatch_0a (symbol, agent, start, end);
INSERT INTO dispatch_0a VALUES ('Cijk_A', 2, 1000, 5000), ('Cijk_A', 3, 1000, 3000);
CREATE VIEW kernels AS SELECT symbol AS name, agent AS agent_abs_index, start, end FROM dispatch_0a;
CREATE VIEW memory_copies AS SELECT 'MEMORY_COPY_DEVICE_TO_HOST' AS name, 4000 AS start, 6000 AS end,
    2 AS src_agent_abs_index, 0 AS dst_agent_abs_index;
"""
_TIMES, _AGENT = {"start_timestamp": 1000, "end_timestamp": 5000}, {"handle": 2}
ROCPROF_JSON = {
    "rocprofiler-sdk-tool": [
        {
            "kernel_symbols": [{"kernel_id": 7, "kernel_name": "Cijk_A"}],
            "kernel_dispatch": [{"dispatch_info": {"kernel_id": 7, "agent_id": _AGENT}, **_TIMES}],
            "memory_copy": [{"operation": 2, "src_agent_id": _AGENT, "dst_agent_id": _AGENT, **_TIMES}],
        }
    ]
}


def torch_trace(name, kernels, steps=0, **dumps):
    """Each kernel is (name, stream, start, length), with the device as a fifth if it is not 0."""
    events = [
        {"ph": "X", "cat": "kernel", "name": k, "pid": [*device, 0][0], "tid": stream, "ts": 1e9 + start, "dur": length,
         "args": {"grid": [{"x": 1}, {"y": 2}], "note": '},{"]'}}
        for k, stream, start, length, *device in kernels
    ]  # fmt: skip
    for step in range(steps):
        for category in ("user_annotation", "gpu_user_annotation"):
            events.append({"ph": "X", "cat": category, "name": f"ProfilerStep#{step}", "ts": 1e9, "dur": 1e6})
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(json.dumps({"a": [{}, {}], "traceEvents": events, "z": [{}, {}]}, **dumps))
    return name


def tpu_trace(name, operations):
    """Each operation is (name, hlo_category, start, length)."""
    lines = ((1, "XLA Modules"), (2, "XLA Ops"))
    events = [
        {"ph": "X", "pid": 3, "tid": 1, "name": "jit_train_step", "ts": 0, "dur": 1e6},
        {"ph": "X", "pid": 701, "tid": 9, "name": "train", "ts": 0, "dur": 1e6, "args": {"step_num": "5"}},
        *({"ph": "X", "pid": 3, "tid": 2, "name": op, "ts": start, "dur": length, "args": {"hlo_category": kind}}
          for op, kind, start, length in operations),
        {"ph": "M", "pid": 3, "name": "process_name", "args": {"name": "/device:TPU:0"}},
        *({"ph": "M", "pid": 3, "tid": tid, "name": "thread_name", "args": {"name": line}} for tid, line in lines),
        {},
    ]  # fmt: skip
    Path(name).write_text(json.dumps({"traceEvents": events}))
    return name


def message(*fields):
    """A protocol buffer of (number, value) pairs, whose values are whole numbers or bytes."""

    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])

    return b"".join(
        varint(n << 3) + varint(value)
        if isinstance(value, int)
        else varint(n << 3 | 2) + varint(len(value)) + value
        for n, value in fields
    )


def xplane(device):
    """One stream, on which `gemm` runs twice for 3 microseconds."""
    operation = message((1, 1), (5, b"dot.1"))
    events = [(4, message((1, 1), (2, start), (3, 3_000_000), (4, operation))) for start in (0, 5_000_000)]
    line = message((1, 1), (2, b"Stream #1"), (3, 1000), *events)
    kind, statistic = (message((1, 1), (2, message((1, 1), (2, name)))) for name in (b"gemm", b"hlo_op"))
    return message((1, message((2, device.encode()), (3, line), (4, kind), (5, statistic))))


def micros(entries, key="seconds"):
    return {each["name"]: round(each[key] * 1e6, 3) for each in entries if each[key]}


def gpu_job(folder, own, steps=3, transfer=10_000, ahead=False, clocks=0, change=lambda rank, events: events):
    """The traces of ranks that load a batch, run Python, compute, and then all-reduce.

    `own(rank, step)` gives the microseconds of the first three. With `ahead`, the host never waits for its device,
    and the profile opens while the step before still runs. Each rank's clock is `clocks` ahead of the one before.
    """
    ranks = range(len(own) if isinstance(own, list) else 4)
    times = (lambda rank, _: own[rank]) if isinstance(own, list) else own
    events, now, launch = {rank: [] for rank in ranks}, 0, 0

    def add(rank, category, name, start, length, thread=1, **args):
        at = 1e9 + rank * clocks + start
        event = {"ph": "X", "cat": category, "name": name, "pid": 0, "tid": thread, "ts": at, "dur": length}
        events[rank].append(event | {"args": args})

    for step in range(-1 if ahead else 0, steps):
        arrivals = [now + sum(times(rank, step)) for rank in ranks]
        end = max(arrivals) + transfer
        for rank, arrival in zip(ranks, arrivals, strict=True):
            loading, python, computing = times(rank, step)
            began = now - (end - now) * ahead
            kernels = (
                ("gemm", 7, arrival - computing, computing),
                ("ncclAllReduce", 9, arrival, end - arrival),
            )
            for name, stream, start, length in kernels:
                launch += 1
                add(rank, "kernel", name, start, length, stream, correlation=launch)
                if step >= 0:
                    add(
                        rank,
                        "cuda_runtime",
                        "cudaLaunchKernel",
                        began + loading + python,
                        1,
                        correlation=launch,
                    )
            if step >= 0:
                add(rank, "user_annotation", f"ProfilerStep#{step}", began, end - now)
                add(rank, "user_annotation", "enumerate(DataLoader)#_Iter.__next__", began, loading)
        now = end
    Path(folder).mkdir(parents=True, exist_ok=True)
    for rank in ranks:
        about = {"backend": "nccl", "rank": rank, "world_size": len(ranks)}
        trace = {
            "distributedInfo": about,
            "host_name": f"node-{rank}",
            "traceEvents": change(rank, events[rank]),
        }
        Path(folder, f"rank-{rank}.json").write_text(json.dumps(trace))
    return folder
