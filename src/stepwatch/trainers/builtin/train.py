"""A small decoder-only transformer that trains for real on a CPU, GPU or TPU.

    python train.py steps=30 remat=true

This file stands alone and needs only JAX. The same settings and seed give the same losses. Where
`JAX_COORDINATOR_ADDRESS` is set and `NNODES` is above 1, it joins a data-parallel job as process `NODE_RANK`.
Where `STEPWATCH_PROFILE_DIR` is set, it profiles three steps after the fifth into that folder.
"""

# mypy: allow-untyped-calls

import json
import os
import sys
import time
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

Tree = Any
SKIPPED, PROFILED = 5, 3


@dataclass(frozen=True)
class Settings:
    steps: int = 30
    per_device_batch_size: int = 8
    sequence_length: int = 64
    layers: int = 2
    width: int = 128
    heads: int = 4
    vocabulary: int = 256
    learning_rate: float = 0.003
    precision: str = "fp32"
    remat: bool = False
    """Compute each layer again for the backward pass: the same result with less memory and more time."""
    log_median: bool = False
    """Also log the median weight: a harmless-looking metric that sorts whole matrices at every step."""
    seed: int = 0


def parse(words: "list[str]") -> Settings:
    """Settings from `key=value` words. Raises ValueError for one that cannot be used."""
    values = asdict(Settings())
    for key, _, text in (word.partition("=") for word in words):
        if key not in values:
            raise ValueError(f"unknown setting {key!r}; the settings are {', '.join(values)}")
        kind = type(values[key])
        try:
            values[key] = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
            raise ValueError(f"{key} must be {wanted}, not {text!r}") from None
        if kind is int and values[key] < (0 if key == "seed" else 1):
            raise ValueError(f"{key} cannot be {text}")
    settings = Settings(**values)
    if settings.precision not in ("fp32", "bf16"):
        raise ValueError("precision must be fp32 or bf16")
    if settings.width % settings.heads:
        raise ValueError("width must be a multiple of heads")
    return settings


def flops_per_token(s: Settings) -> int:
    """Model FLOPs, forward and backward: causal attention counts half, and recomputation not at all."""
    weights = s.layers * 12 * s.width**2 + s.width * s.vocabulary
    return 6 * weights + 6 * s.layers * s.width * s.sequence_length


def initial_weights(s: Settings) -> Tree:
    import numpy as np

    random = np.random.default_rng(s.seed)

    def matrix(rows: int, columns: int) -> Any:
        return random.normal(0, 0.02, (rows, columns)).astype(np.float32)

    d = s.width
    shapes = {"qkv": (d, 3 * d), "out": (d, d), "up": (d, 4 * d), "down": (4 * d, d)}
    return {
        "embedding": matrix(s.vocabulary, d),
        "position": matrix(s.sequence_length, d),
        "layers": [{name: matrix(*shape) for name, shape in shapes.items()} for _ in range(s.layers)],
        "head": matrix(d, s.vocabulary),
    }


def batch_of(s: Settings, step: int, rows: int) -> Any:
    """Sequences that count upwards in strides of 1 to 4, so that there is something to learn."""
    import numpy as np

    random = np.random.default_rng([s.seed, step])
    start, stride = random.integers(s.vocabulary, size=(rows, 1)), random.integers(1, 5, size=(rows, 1))
    return ((start + stride * np.arange(s.sequence_length + 1)) % s.vocabulary).astype(np.int32)


def loss_of(s: Settings, weights: Tree, tokens: Any) -> Any:
    import jax
    import jax.numpy as jnp

    def norm(x: Any) -> Any:
        return x * jax.lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)

    def layer(x: Any, w: Tree) -> Any:
        q, k, v = jnp.split((norm(x) @ w["qkv"]).reshape(*x.shape[:2], 3 * s.heads, -1), 3, axis=2)
        x = x + jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ w["out"]
        return x + jax.nn.gelu(norm(x) @ w["up"]) @ w["down"]

    def scanned(x: Any, w: Tree) -> Any:
        return layer(x, w), None

    weights = jax.tree.map(lambda w: w.astype("bfloat16" if s.precision == "bf16" else "float32"), weights)
    x = weights["embedding"][tokens[:, :-1]] + weights["position"]
    # In a scan the compiler cannot merge the recomputation back into the forward pass.
    stacked = jax.tree.map(lambda *layers: jnp.stack(layers), *weights["layers"])
    x, _ = jax.lax.scan(jax.checkpoint(scanned) if s.remat else scanned, x, stacked)
    scores = jax.nn.log_softmax((norm(x) @ weights["head"]).astype(jnp.float32))
    return -jnp.take_along_axis(scores, tokens[:, 1:, None], axis=-1).mean()


def train_step(s: Settings, state: Tree, tokens: Any, step: Any) -> Tree:
    """One step of Adam."""
    import jax

    weights, mean, square = state
    loss, gradients = jax.value_and_grad(partial(loss_of, s))(weights, tokens)
    mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, gradients)
    square = jax.tree.map(lambda v, g: 0.99 * v + 0.01 * g * g, square, gradients)
    rate = s.learning_rate * (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
    weights = jax.tree.map(lambda w, m, v: w - rate * m / (v**0.5 + 1e-8), weights, mean, square)
    logged = {"loss": loss}
    if s.log_median:
        logged["median_weight"] = jax.numpy.median(
            jax.numpy.stack([layer["up"] for layer in weights["layers"]])
        )
    return (weights, mean, square), logged


def join_job() -> None:
    import jax

    address, nodes = os.environ.get("JAX_COORDINATOR_ADDRESS"), int(os.environ.get("NNODES", "1"))
    if address and nodes > 1:
        jax.config.update("jax_cpu_collectives_implementation", "gloo")
        # Left to detect Slurm, JAX would take one device for each process.
        jax.distributed.initialize(
            address,
            nodes,
            int(os.environ["NODE_RANK"]),
            cluster_detection_method="deactivate",
            initialization_timeout=1800,  # another node may still be fetching its image
        )


def report(**record: Any) -> None:
    sys.stdout.write(f"stepwatch: {json.dumps(record)}\n")
    sys.stdout.flush()


def announce(s: Settings, weights: Tree) -> None:
    import jax

    facts = {
        "trainer": "builtin",
        "model": f"transformer-{s.layers}x{s.width}-h{s.heads}-v{s.vocabulary}",
        "global_batch_size": s.per_device_batch_size * jax.device_count(),
        "sequence_length": s.sequence_length,
        "precision": s.precision,
        "devices": jax.device_count(),
        "nodes": jax.process_count(),
        "accelerator": jax.devices()[0].device_kind,
        "parameters": sum(w.size for w in jax.tree.leaves(weights)),
        "seed": s.seed,
        "steps": s.steps,
    }
    suspects = {f"setting.{key}": str(value).lower() for key, value in asdict(s).items()}
    report(facts=facts, suspects={"jax": jax.__version__, **suspects})


def train(s: Settings) -> None:
    import jax
    import numpy as np
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    join_job()
    mesh = Mesh(np.array(jax.devices()), ("data",))

    def placed(array: Any, *axes: str) -> Any:
        sharding = NamedSharding(mesh, PartitionSpec(*axes))
        return jax.make_array_from_callback(array.shape, sharding, lambda index: array[index])

    weights = initial_weights(s)
    announce(s, weights)
    zeros = jax.tree.map(np.zeros_like, weights)
    state = jax.tree.map(placed, (weights, zeros, zeros))
    everywhere = NamedSharding(mesh, PartitionSpec())
    advance = jax.jit(partial(train_step, s), donate_argnums=0, out_shardings=everywhere)
    rows = s.per_device_batch_size * jax.device_count()
    work = {"tokens": rows * s.sequence_length, "flops": rows * s.sequence_length * flops_per_token(s)}
    folder = os.environ.get("STEPWATCH_PROFILE_DIR")
    profiled = range(min(SKIPPED, max(s.steps - PROFILED, 1)), s.steps)[:PROFILED] if folder else ()
    for step in range(s.steps):
        tokens = jax.block_until_ready(placed(batch_of(s, step, rows), "data"))
        if step in profiled[:1]:
            jax.profiler.start_trace(f"{folder}/rank{jax.process_index()}")
        with jax.profiler.StepTraceAnnotation("train", step_num=step):
            started = time.perf_counter()
            state, logged = jax.block_until_ready(advance(state, tokens, np.float32(step)))
            seconds = time.perf_counter() - started
        if step in profiled[-1:]:
            jax.profiler.stop_trace()
        record = {name: float(value) for name, value in logged.items()}
        if peak := (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use"):
            record["memory_bytes"] = peak
        report(
            step=step, seconds=seconds, **record, **work, **({"profiled": True} if step in profiled else {})
        )


if __name__ == "__main__":
    try:
        chosen = parse(sys.argv[1:])
    except ValueError as error:
        sys.exit(f"train.py: {error}")
    train(chosen)
