"""MaxText's answers to the questions of `trainers.rules`."""

from collections.abc import Iterator, Mapping
from configparser import ConfigParser
from pathlib import Path

from stepwatch.containers import GPU_VENDORS
from stepwatch.model.accelerator import Accelerator
from stepwatch.model.run import RunInfo
from stepwatch.trainers.maxtext import recipes
from stepwatch.trainers.rules import Planned, Rules

_SKIPPED, _PROFILED = 5, 3
_NVLINK_RACKS = ("GB200", "GB300")
"""NVLink can make several nodes of these one slice."""


class MaxTextRules(Rules):
    def needs_accelerator(self, settings: Mapping[str, str | None]) -> bool:
        """Unless it is told, it looks for a TPU."""
        return "hardware" not in settings

    def refusals(self, planned: Planned) -> Iterator[str]:
        container = planned.job.target.container
        image = container.image if container else ""
        return recipes.refusals(_settings(planned), planned.accelerator, _mesh_sizes(planned), image)

    def warnings(self, planned: Planned) -> Iterator[str]:
        return recipes.warnings(_settings(planned), planned.env, planned.accelerator, _mesh_sizes(planned))

    def with_jax_profiler(self, settings: Mapping[str, str]) -> Mapping[str, str]:
        steps = settings.get("steps", "")
        skipped = min(_SKIPPED, max(0, int(steps) - _PROFILED)) if steps.isdecimal() else _SKIPPED
        defaults = {
            "skip_first_n_steps_for_profiler": str(skipped),
            "profiler_steps": str(_PROFILED),
            "upload_all_profiler_results": "true",
        }
        return {**defaults, **settings, "profiler": "xplane"}

    def profile_folder(self, run: RunInfo) -> Path | None:
        folder = run.suspects.get("setting.tensorboard_dir")
        return Path(folder) if folder else None

    def event_files(self, suspects: Mapping[str, str]) -> list[Path]:
        folder = suspects.get("setting.tensorboard_dir")
        return list(Path(folder).glob("*/events.out.tfevents.*")) if folder else []

    def tuning_space(self, accelerator: Accelerator | None) -> Mapping[str, str]:
        spaces = ConfigParser()
        spaces.read(Path(__file__).with_name("tuning.ini"), "utf-8")
        kind = accelerator and (accelerator.vendor or accelerator.name)
        return {**spaces.defaults(), **spaces[kind]} if kind and kind in spaces else {}


def _settings(planned: Planned) -> dict[str, str]:
    """MaxText takes each setting as an argument or as a variable."""
    variables = {name[2:].lower(): value for name, value in planned.env.items() if name.startswith("M_")}
    return variables | dict(planned.settings)


def _mesh_sizes(planned: Planned) -> dict[str, int | None]:
    """The devices of a slice, and the slices. What is in doubt is left out: it must not stop a good launch."""
    job, accelerator = planned.job, planned.accelerator
    # A configuration file of the user's own may set the axes that are not among the settings.
    if accelerator is None or planned.has_config or "num_slices" in _settings(planned):
        return {}
    if chips := job.target.kubernetes.chips:
        return {"ici": chips * accelerator.devices, "dcn": job.target.kubernetes.slices}
    if job.vendor not in GPU_VENDORS or (accelerator.name in _NVLINK_RACKS and job.nodes > 1):
        return {}
    return {"ici": planned.devices_per_node, "dcn": job.nodes}
