"""Small profiles in the forms that real profilers write. Times are in microseconds."""

import json
from pathlib import Path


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


def micros(entries, key="seconds"):
    return {each["name"]: round(each[key] * 1e6, 3) for each in entries if each[key]}
