"""Time by pass and by source function, from the compiled module that an xplane embeds."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepwatch.flows.read.profiles import read_profile
from stepwatch.model.profile import Origin
from stepwatch.readers.profiles.attribution import Attribution
from stepwatch.readers.profiles.hlo import Instruction
from tests.profiles.traces import torch_trace

TRAINING = """
import jax, jax.numpy as jnp

def attention(x):
    return jax.nn.softmax(x @ x.T) @ x

def layer(x, w):
    return jnp.tanh(attention(x) @ w), None

def loss(weights, x):
    return jax.lax.scan(jax.checkpoint(layer), x, weights)[0].sum()

@jax.jit
def step(weights, x):
    return weights - jnp.sort(jax.grad(loss)(weights, x))

weights, x = jnp.ones((3, 64, 64)), jnp.ones((256, 64))
step(weights, x).block_until_ready()
with jax.profiler.trace("profile"):
    step(weights, x).block_until_ready()
"""


def gains(entries):
    return {each["name"]: 1000 * (each["after"] - each["before"]) for each in entries}


def test_attention_in_plain_operations_on_an_h100(cli, shared):
    """All of the 107 ms more a step is attention, inside CUDA graphs and with no kernel named so."""
    sides = shared / "corpus/gpu/flash", shared / "corpus/gpu/dot-product"
    difference = cli.json("profile", "diff", *sides)
    assert gains(difference["categories"])["attention"] == pytest.approx(107, rel=0.05)
    passes, functions = gains(difference["passes"]), gains(difference["functions"])
    # With full recomputation, what the forward pass gains is done a second time.
    assert passes["recomputation"] == pytest.approx(passes["forward"], rel=0.02)
    assert abs(passes["optimiser"]) < 2
    in_attention = [gain for name, gain in functions.items() if name.startswith("attention_op.py:")]
    assert sum(in_attention) == pytest.approx(107, rel=0.05)
    assert "unattributed (0.7% → 0.5%)" in cli("profile", "diff", *sides).stdout


def test_every_kernel_of_cudnns_attention_is_attention(shared):
    kernels = read_profile(str(shared / "corpus/gpu/flash")).kernels
    assert {kernel.category for kernel in kernels if "cudnn" in kernel.name} == {"attention"}
    helper = "void cudnn::fusion::compute_dot_do_o_specialized<true, 128>(void const*)"
    assert read_profile(torch_trace("a.json", [(helper, 0, 0, 10)])).kernels[0].category == "attention"


@pytest.mark.parametrize(
    "file", ["public/xplane/jax-fused-attention.xplane.pb", "captured/maxtext-profile-base", "gpu/flash"]
)
def test_nearly_all_is_attributed_and_nothing_counts_twice(shared, file):
    """On ROCm, on a CPU from the compilation cache, and on CUDA."""
    profile = read_profile(str(shared / "corpus" / file))
    busy = sum(kernel.seconds for kernel in profile.kernels)
    assert [sum(profile.passes.values()), sum(profile.functions.values())] == pytest.approx([busy, busy])
    assert profile.passes["unattributed"] < 0.1 * busy
    assert profile.passes["backward"] > profile.passes["forward"]


def test_a_program_that_is_profiled_here(cli, tmp_path):
    pytest.importorskip("jax", minversion="0.7")
    (tmp_path / "model.py").write_text(TRAINING)
    subprocess.run([sys.executable, "model.py"], env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
    shown = cli.json("profile", "show", "profile")
    assert {"forward", "backward", "recomputation", "optimiser"} <= {each["name"] for each in shown["passes"]}
    assert {"model.py:attention", "model.py:layer", "model.py:step"} <= {
        f["name"] for f in shown["functions"]
    }
    assert "attention" in {kernel["category"] for kernel in shown["kernels"]}


def test_a_format_with_no_module_has_no_such_tables(cli, shared):
    trace = torch_trace("a.json", [("gemm", 0, 0, 10)])
    assert cli.json("profile", "show", trace)["passes"] == []
    difference = cli.json("profile", "diff", trace, shared / "corpus/gpu/flash")
    assert difference["functions"] == []
    assert "one-side-attributed" in [note["code"] for note in difference["warnings"]]


@given(st.lists(st.sampled_from(["add", "mul", "matmul", "attention"]), min_size=1, max_size=14), st.data())
def test_a_kernel_in_a_command_buffer_is_never_given_to_the_wrong_instruction(kinds, data):
    launched = {"matmul": ["Memset 0", "nvjet_tst"], "attention": ["cudnn_prepare", "cudnn_flash"]}
    targets = {"matmul": "__cublas$lt$matmul", "attention": "__cudnn$fmha"}
    schedule, kernels = [], []
    for place, kind in enumerate(kinds):
        origin, opcode = Origin("forward", f"f{place}"), "custom-call" if kind in targets else "fusion"
        code = place if kind in targets else kind
        schedule.append(Instruction(f"{kind}.{place}", opcode, targets.get(kind, ""), code, origin))
        kernels.append([(name, origin) for name in launched.get(kind, [f"{kind}_{kinds.index(kind)}"])])
    module = Attribution(schedule, {name for each in kernels for name, _ in each})
    start = data.draw(st.integers(0, len(kinds) - 1))
    end = data.draw(st.integers(start + 1, len(kinds)))
    names, true = zip(*(pair for each in kernels[start:end] for pair in each), strict=True)
    for found, origin in zip(module.of_command_buffer(names), true, strict=True):
        assert found.function in (None, origin.function)
