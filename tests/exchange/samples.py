"""A MaxText run whose step 0 compiles and whose step 1 is falsely fast."""

from dataclasses import replace

import numpy as np

from stepwatch import rundir
from stepwatch.flows.read.assemble import assemble
from stepwatch.model.run import Declared
from stepwatch.model.steps import Steps
from tests.builders import FIRST_NIGHT

VECTOR = [44.923, 0.319, 5.658, 5.402, 5.669, 5.668, 5.668, 5.669, 5.668, 5.667]
FACTS = {
    "model": "llama2-7b",
    "global_batch_size": 32,
    "per_device_batch_size": 4,
    "sequence_length": 2048,
    "precision": "bf16",
    "devices": 8,
    "accelerator": "MI300X",
}
MAD = """model, n_gpus, training_precision, args, gpu_architecture, performance, metric, status, \
test_duration, batch_size, seq_len
llama,8,,,gfx942,4096.0,tok_per_s_per_gpu,SUCCESS,100.5,4,8192
llama,8,,,gfx942,210.5,TFLOPS_per_gpu,SUCCESS,100.5,4,8192
wrapper,-1,,,gfx942,1,pass,SUCCESS,9,,
llama,8,,,gfx942,,,FAILURE,3.1,,
llama,8,,,gfx942,,,SKIPPED,,,
llama,8,,,gfx942,2048.0,tok_per_s_per_gpu,SUCCESS,200.5,4,8192
"""


def maxtext_log(times=VECTOR):
    rates = "TFLOP/s/device: 1.0, Tokens/s/device: 2.0, total_weights: 65536"
    return "".join(
        f"completed step: {n}, seconds: {t:.3f}, {rates}, loss: 9.{n}\n" for n, t in enumerate(times)
    )


def maxtext_run(outcome="ok", **declared):
    columns = {
        "device_flops": np.full(10, 764.67e12),
        "device_tokens": np.full(10, 8192.0),
        "loss": np.linspace(10, 9.1, 10),
    }
    given = Declared(**{"name": "llama2_7b", "time": FIRST_NIGHT, "facts": FACTS} | declared)
    run = assemble(rundir.content_id(declared), Steps.of(range(10), VECTOR, **columns), given, "maxtext")
    return replace(run, outcome=outcome)
