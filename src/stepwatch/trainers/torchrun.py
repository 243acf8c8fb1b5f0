"""How PyTorch trainers start: under torchrun, or under Primus, which calls it."""

from stepwatch.trainers.start import Request, Start

_JOIN = '--nnodes="$NNODES" --node-rank="$NODE_RANK" --master-addr="$MASTER_ADDR" --master-port="${MASTER_PORT:-29500}"'


def start_torchrun(request: Request) -> Start:
    """`torchrun ENTRYPOINT CONFIG --key=value ...`, with a process for each device."""
    benchmark = request.benchmark
    python, entry = benchmark.python or "python3", benchmark.entrypoint
    if entry is None:
        raise ValueError("torchrun needs an `entrypoint`: a script, or a module such as torchtitan.train.")
    processes = request.devices_per_node or (1 if request.vendor == "cpu" else "gpu")
    # Only the node knows its rank, so a shell reads it there. On one node, any free port will do.
    join = (
        _JOIN
        if request.nodes > 1
        else "--rdzv-backend=c10d --rdzv-endpoint=localhost:0 --local-addr=localhost"
    )
    script = f'exec "$0" -m torch.distributed.run {join} --nproc-per-node={processes} "$@"'
    program = [entry] if entry.endswith(".py") else ["-m", entry]
    words = [*program, *filter(None, [benchmark.config]), *_options(request)]
    return Start(argv=("sh", "-c", script, python, *words), python=python)


def start_primus(request: Request) -> Start:
    """`primus-cli direct`: stepwatch has already made the container and the job. Primus reads the rank itself."""
    benchmark = request.benchmark
    if benchmark.config is None:
        raise ValueError(
            "Primus needs a `config`, such as examples/maxtext/configs/MI300X/llama2_7B-pretrain.yaml."
        )
    program = (benchmark.entrypoint or "./primus-cli", "direct", "--", "train", "pretrain")
    overrides = [word for key, value in request.settings.items() for word in (f"--{key}", value)]
    return Start(
        argv=(*program, "--config", benchmark.config, *overrides),
        python=benchmark.python or "python3",
        python_is_certain=benchmark.python is not None,
        env={"GPUS_PER_NODE": str(request.devices_per_node)} if request.devices_per_node else {},
    )


def _options(request: Request) -> list[str]:
    """A setting of "" is a bare flag."""
    return [f"--{key}={value}" if value else f"--{key}" for key, value in request.settings.items()]
