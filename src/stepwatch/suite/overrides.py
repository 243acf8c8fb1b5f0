"""What the keys of `--set` change."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stepwatch.errors import UserError, did_you_mean
from stepwatch.model.target import Target
from stepwatch.suite.matrix import keys_of
from stepwatch.suite.placeholders import names_in, plain
from stepwatch.suite.schema import Benchmark

_OF_THE_LAUNCH = ("image", "nodes", "nic")
_OF_EXPERIMENTS = {"commit": "Check the commit out", "xla": "Give all flags in --set env.XLA_FLAGS"}
"""Keys that `--ab` takes and `--set` does not, with what to do instead."""


@dataclass(frozen=True)
class Changes:
    """Keys of a benchmark, to be merged into it, and the whole target, both as a suite spells them."""

    benchmark: dict[str, Any]
    target: dict[str, Any]

    def alter(self, benchmark: Benchmark) -> bool:
        """Whether a setting, a variable or the configuration file is now another than the suite's."""
        pairs = ((self.benchmark["settings"], benchmark.settings), (self.benchmark["env"], benchmark.env))
        return "config" in self.benchmark or any(
            own.get(key) != new[key] for new, own in pairs for key in new
        )


def changes(benchmark: Benchmark, target: Target, overrides: Mapping[str, str]) -> Changes:
    """A key is a setting, unless it has a prefix, is in the matrix, or is one of the launch that no setting has."""
    own = _settings_of(benchmark, target)
    found = Changes({"settings": {}, "env": {}}, plain(target))
    for key, value in overrides.items():
        if key.startswith("env."):
            found.benchmark["env"][key.removeprefix("env.")] = value
        elif key in benchmark.settings:
            found.benchmark["settings"][key] = value
        elif key.startswith(("matrix.", "source.")) or key in keys_of(benchmark.matrix):
            continue
        elif key not in own and _is_of_the_launch(key, benchmark):
            _change_launch(found, key, value)
        elif key not in own and (instead := _OF_EXPERIMENTS.get(key.partition(".")[0])):
            raise UserError(f"--set {key}: only --ab takes that. {instead}, or write settings.{key}.")
        else:
            found.benchmark["settings"][key.removeprefix("settings.")] = value
    return found


def _settings_of(benchmark: Benchmark, target: Target) -> set[str]:
    """Those that placeholders take."""
    names = names_in([benchmark, target])
    return {name.removeprefix("settings.") for name in names if name.startswith("settings.")}


def _is_of_the_launch(key: str, benchmark: Benchmark) -> bool:
    """A script that is named as the entry point and has no `config` may take an option of that name."""
    takes_config = benchmark.trainer is not None and (benchmark.config or not benchmark.entrypoint)
    return key in _OF_THE_LAUNCH or (key == "config" and bool(takes_config))


def _change_launch(found: Changes, key: str, value: str) -> None:
    container = found.target.get("container")
    if key == "image":
        if not container:
            raise UserError(
                "--set image: the target has no container. Choose another, or write settings.image."
            )
        container["image"] = value
    elif key == "nic":
        found.target["nic"] = value
    elif key == "config" and Path(value).is_file():
        # A path on a command line starts from here, and not from the trainer's `workdir`.
        found.benchmark["config"] = file = str(Path(value).resolve())
        if container:
            container["mounts"] = [*container.get("mounts", ()), f"{file}:ro"]
    else:
        found.benchmark[key] = value


def check_used(key: str, selected: Iterable[tuple[Benchmark, Target]]) -> None:
    """A change that changes nothing would pass for a measurement of it."""
    known: set[str] = set(_OF_THE_LAUNCH)
    for benchmark, target in selected:
        if benchmark.command is None and not key.startswith("matrix."):
            return
        settings, axes = _settings_of(benchmark, target), keys_of(benchmark.matrix)
        known.update(settings, axes, (f"settings.{n}" for n in settings), (f"matrix.{n}" for n in axes))
    if key not in known and not key.startswith(("env.", "source.")):
        raise UserError(
            f"--set {key}: no selected benchmark uses it.{did_you_mean(key, sorted(known))} A command "
            f"takes a setting as ${{{{ settings.NAME }}}}, and a variable is set with --set env.NAME=VALUE."
        )
