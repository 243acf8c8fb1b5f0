"""Starts a trainer under a profiler. Each rank writes into `profiles` of the run directory."""

from collections.abc import Callable
from dataclasses import replace

from stepwatch.model.profile import PROFILES
from stepwatch.trainers.rules import Rules
from stepwatch.trainers.start import Request, Start
from stepwatch.trainers.torch_hook.sitecustomize import PROFILE_VARIABLE

FOLDER_VARIABLE = "STEPWATCH_PROFILE_DIR"
_WRAPPERS = {
    "rocprofv3": "rocprofv3 --hip-trace --kernel-trace --memory-copy-trace --rccl-trace --stats "
    '--output-format pftrace csv -d "$folder" --',
    # A report would otherwise hold the environment, secrets included.
    "nsys": 'nsys profile --trace=cuda,nvtx,cudnn,cublas --discard-environment=true --output="$folder/%p"',
}


def under_profiler(profiler: str, request: Request, plain: Callable[[Request], Start], rules: Rules) -> Start:
    """How `plain` would start the request, with a profiler watching."""
    folder = str(request.folder / PROFILES)
    if profiler == "jax":
        request = replace(request, settings=rules.with_jax_profiler(request.settings))
    start = plain(request)
    start = replace(start, facts={**start.facts, "profiler": profiler})
    if profiler == "jax":
        return replace(start, env={**start.env, FOLDER_VARIABLE: folder})
    if profiler == "torch":
        return replace(start, env={**start.env, PROFILE_VARIABLE: folder})
    script = f'folder=$0/rank${{NODE_RANK:-0}} && mkdir -p "$folder" && exec {_WRAPPERS[profiler]} "$@"'
    return replace(start, argv=("sh", "-c", script, folder, *start.argv))
