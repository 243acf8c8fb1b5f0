"""What a trainer is asked to run, and how it answers."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepwatch.model.job import SCRIPTS, WORK
from stepwatch.model.run import Facts
from stepwatch.suite.schema import Benchmark


@dataclass(frozen=True, kw_only=True)
class Request:
    """A benchmark with its placeholders filled in, and where it will run."""

    benchmark: Benchmark
    settings: Mapping[str, str]
    env: Mapping[str, str]
    """What the trainer will see, as far as that is known."""
    run_id: str
    folder: Path
    """The run directory."""
    vendor: str | None
    """As in `Job`."""
    nodes: int
    devices_per_node: int | None
    here: bool
    """Whether it runs outside any container, with stepwatch's own Python at hand."""

    @property
    def work(self) -> Path:
        return self.folder / WORK

    def script(self, source: Path) -> str:
        """The path at which the job finds a file that is listed in `Start.scripts`."""
        return str(self.folder / SCRIPTS / source.name)


@dataclass(frozen=True, kw_only=True)
class Start:
    """How to start a trainer on each node."""

    argv: tuple[str, ...]
    python: str = "python3"
    """The interpreter whose packages are recorded."""
    python_is_certain: bool = True
    """As in `Job`."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Defaults: the suite's variables outrank them."""
    scripts: tuple[Path, ...] = ()
    facts: Facts = field(default_factory=dict)


def importing_first(folder: str, start: Start) -> Start:
    """A shell adds it where the job runs, since an image or its setup may have a PYTHONPATH of its own."""
    script = 'export PYTHONPATH="$0${PYTHONPATH:+:$PYTHONPATH}" && exec "$@"'
    return replace(start, argv=("sh", "-c", script, folder, *start.argv))
