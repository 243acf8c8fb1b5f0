"""How the built-in trainer starts."""

import sys
from pathlib import Path

from stepwatch.trainers.builtin import speeds, train
from stepwatch.trainers.start import Request, Start


def start_builtin(request: Request) -> Start:
    """Run `train.py` with the benchmark's settings, which are checked here first."""
    words = [f"{key}={value}" for key, value in request.settings.items()]
    try:
        train.parse(words)
    except ValueError as error:
        raise ValueError(f"{error}.") from None
    return _start(request, Path(train.__file__), *words)


def start_speeds(request: Request) -> Start:
    """Run `speeds.py`, which is no training: `doctor --probe` launches it as if it were."""
    return _start(request, Path(speeds.__file__))


def _start(request: Request, source: Path, *words: str) -> Start:
    python = request.benchmark.python or (sys.executable if request.here else "python3")
    return Start(
        argv=(python, request.script(source), *words),
        python=python,
        scripts=(source,),
        env={"JAX_PLATFORMS": "cpu"} if request.vendor == "cpu" else {},
    )
