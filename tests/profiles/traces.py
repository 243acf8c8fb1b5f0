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
