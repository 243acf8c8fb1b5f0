"""Starts whichever MaxText is installed, or checked out in the current folder.

    python3 find_entry.py CONFIG key=value ...

This file stands alone, because it runs where MaxText is: often in a container, or on another machine.
"""

from __future__ import annotations

import json
import os
import sys
from importlib.util import find_spec
from pathlib import Path

BASE = "base.yml"
"""Stands for MaxText's own base configuration, wherever that is."""
MODULES = ("maxtext.trainers.pre_train.train", "MaxText.train")
"""Newest first."""


def roots() -> list[Path]:
    """The folders that may hold MaxText. A checkout here outranks an installed package."""
    specs = (find_spec(module.partition(".")[0]) for module in MODULES)
    installed = [
        Path(path).parent for spec in specs if spec for path in spec.submodule_search_locations or ()
    ]
    return [Path.cwd(), Path.cwd() / "src", *installed]


def command(config: str, settings: list[str]) -> list[str]:
    """The arguments of the Python that trains. Puts a checkout on its path."""
    for root in roots():
        for module in MODULES:
            script = root.joinpath(*module.split(".")).with_suffix(".py")
            if not script.is_file():
                continue
            if root == Path.cwd() / "src":
                os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(root), os.getenv("PYTHONPATH")]))
            configs = [root / package / "configs" for package in (module.partition(".")[0], "maxtext")]
            found = (path for path in (Path(config), *(f / config for f in configs)) if path.is_file())
            # Before MaxText was a package, its files imported each other by bare name.
            loose = b"\nimport pyconfig" in script.read_bytes()
            return [*([str(script)] if loose else ["-m", module]), str(next(found, config)), *settings]
    sys.exit(
        f"ModuleNotFoundError: No module named 'maxtext' in {sys.executable}, "
        f"and no checkout in {Path.cwd()}. Set `python` or `workdir` in the suite."
    )


def join_on_cpu() -> None:
    """On CPUs MaxText reads other variables than on GPUs, and a coordinator with no port."""
    env = os.environ
    env.update(JAX_COORDINATOR_ADDRESS=env["JAX_COORDINATOR_IP"], JOB_COMPLETION_INDEX=env["NODE_RANK"])
    env.update(JOB_INDEX="0", PROCESSES_IN_JOB=env["NNODES"], JAX_PROCESS_COUNT=env["NNODES"])


def report(arguments: list[str]) -> None:
    """Tell stepwatch the command that was found, so that it can be repeated without this file."""
    env = {"PYTHONPATH": os.environ["PYTHONPATH"]} if "PYTHONPATH" in os.environ else {}
    resolved = {"script": sys.argv[0], "arguments": arguments, "env": env}
    sys.stdout.write(f"stepwatch-node: {json.dumps({'resolved': resolved})}\n")
    sys.stdout.flush()


if __name__ == "__main__":
    found = command(sys.argv[1], sys.argv[2:])
    if "hardware=cpu" in sys.argv and "JAX_COORDINATOR_IP" in os.environ:
        join_on_cpu()
    elif "STEPWATCH_RUN_ID" in os.environ:
        report(found)
    os.execv(sys.executable, [sys.executable, *found])
