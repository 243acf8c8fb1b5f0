"""How MaxText starts."""

from pathlib import Path

from stepwatch.trainers.maxtext import find_entry
from stepwatch.trainers.start import Request, Start

_HARDWARE = {"amd": "gpu", "nvidia": "gpu", "google": "tpu", "cpu": "cpu"}
_JOINING_SECONDS = 1800
"""MaxText's own 300 are too few for a node that is still unpacking an image of 60 GB."""


def start_maxtext(request: Request) -> Start:
    """`python3 ENTRY CONFIG key=value ...`. An entry point that is not named is found on the node."""
    benchmark = request.benchmark
    python, entry = benchmark.python or "python3", benchmark.entrypoint
    words = [f"{key}={value}" for key, value in _settings(request).items()]
    env = {"JAX_PLATFORMS": "cpu"} if request.vendor == "cpu" else {}
    if entry is None:
        source = Path(find_entry.__file__)
        argv = (python, request.script(source), benchmark.config or find_entry.BASE, *words)
        return Start(argv=argv, python=python, env=env, scripts=(source,))
    # Only the newest entry point finds its base configuration by itself.
    config = benchmark.config or ("" if entry.startswith("maxtext.") else "MaxText/configs/base.yml")
    start = [entry] if entry.endswith(".py") else ["-m", entry]
    return Start(argv=(python, *start, *filter(None, [config]), *words), python=python, env=env)


def _settings(request: Request) -> dict[str, str]:
    defaults = {"run_name": request.run_id, "base_output_directory": str(request.work)}
    if request.vendor in _HARDWARE:
        defaults["hardware"] = _HARDWARE[request.vendor]
    if request.vendor == "cpu" and request.nodes == 1:
        defaults["skip_jax_distributed_system"] = "true"
    if request.nodes > 1:
        defaults["jax_distributed_initialization_timeout"] = str(_JOINING_SECONDS)
    # MaxText refuses a key that is given both as an argument and as a variable.
    for key in request.settings:
        if f"M_{key.upper()}" in request.env:
            raise ValueError(f"{key} is a setting, and M_{key.upper()} is set too. MaxText takes only one.")
    free = {key: value for key, value in defaults.items() if f"M_{key.upper()}" not in request.env}
    return free | dict(request.settings)
