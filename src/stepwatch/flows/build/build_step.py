"""One build as a job on this machine, with its secrets masked and its time limit kept like any other's."""

import re
import shlex
import shutil
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.build.placement import placed
from stepwatch.launchers import staging
from stepwatch.launchers.local import LocalLauncher
from stepwatch.model.credentials import with_credentials
from stepwatch.model.job import Job
from stepwatch.model.target import Target
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.interrupts import interrupts
from stepwatch.services.programs import call
from stepwatch.suite.builds import Build
from stepwatch.trainers.commands import argv_of


@dataclass(frozen=True, kw_only=True)
class Step:
    """A build with its placeholders filled in, and its place in the cache."""

    title: str
    build: Build
    folder: Path
    suite_folder: Path
    engine: str
    withheld: tuple[str, ...]
    inputs: tuple[Path, ...]
    copies: Mapping[Path, Path] = field(default_factory=dict)
    """Where each checkout is copied to."""

    @property
    def output(self) -> Path:
        return self.folder / "output"

    @property
    def value(self) -> str:
        """What its placeholder stands for: a folder, or an image whose tag names the inputs."""
        name, _, key = self.folder.name.rpartition("-")
        if not (self.build.dockerfile or self.build.image):
            return str(self.output)
        local = f"localhost/stepwatch-{re.sub('[_-]+', '-', name.lower()).strip('-')}"
        return f"{self.build.push or local}:{key}"

    def job(self) -> Job:
        build = self.build
        job = Job(
            id=self.folder.name.rpartition("-")[2],
            name=self.title,
            folder=self.folder,
            argv=self._argv(),
            workdir=build.workdir,
            target=Target(container=build.container),
            env=build.env,
            secrets=tuple(build.secrets),
            withheld=tuple(name for name in self.withheld if name not in build.secrets),
            timeout=build.timeout or None,
        )
        return with_credentials(placed(job, self.suite_folder, self.inputs), build.args)

    def _argv(self) -> tuple[str, ...]:
        build, engine = self.build, self.engine
        if build.command is None:
            flags = [f"--build-arg={name}={value}" for name, value in build.args.items()]
            flags += [f"--secret=id={name},env={name}" for name in build.secrets]
            if engine == "podman" and build.args:
                # Podman 4.3 takes `ENV A=$A` from its cache whatever the argument: the wrong version would run.
                flags.append("--no-cache")
            lines = [[engine, "build", f"--file={build.dockerfile}", f"--tag={self.value}", *flags, "."]]
        elif build.image:
            lines = [list(argv_of(build.command)), [engine, "tag", build.image, self.value]]
        else:
            return argv_of(build.command)
        lines += [[engine, "push", self.value]] if build.push else []
        return tuple(lines[0]) if len(lines) == 1 else ("sh", "-c", " && ".join(map(shlex.join, lines)))


def image_id(step: Step, display: Display) -> str | None:
    """Of the image that a build runs in. That is one of its inputs, and its tag may have moved."""
    job = replace(step.job(), id=rundir.new_id())
    container = job.target.container
    if container is None or container.engine == "apptainer":
        return None
    if container.pull == "always" or not _image_id(str(container.engine), container.image):
        # A job that does nothing pulls the image just as the build would.
        idle = container.model_copy(update={"setup": None, "mounts": [], "hf_home": None})
        pulling = replace(
            step, title=f"pull {container.image}", folder=step.folder.with_name(f"pull-{job.id}")
        )
        build = Build(command=["true"], container=idle, timeout=step.build.timeout)
        carry_out(replace(pulling, build=build, inputs=()), display)
        shutil.rmtree(pulling.folder, ignore_errors=True)
    return _image_id(str(container.engine), container.image)


def still_there(step: Step) -> bool:
    """Whether an earlier result can be used. A Dockerfile is left to the engine, which has its own cache."""
    if step.build.image:
        return _image_id(step.engine, step.value) is not None
    return not step.build.dockerfile and step.output.is_dir()


def _image_id(engine: str, image: str) -> str | None:
    try:
        return call([engine, "image", "inspect", "--format={{.Id}}", image]).strip()
    except ServiceError:
        return None


def carry_out(step: Step, display: Display) -> None:
    """Build from a clean folder. Raises ServiceError if it fails, and KeyboardInterrupt once it is ended."""
    job, launcher = step.job(), LocalLauncher()
    if (left := launcher.find(job)) is not None:  # by a stepwatch that was killed
        launcher.cancel(left, job)
        while launcher.poll({left: job})[left].state != "ended":
            time.sleep(launcher.interval)
    shutil.rmtree(step.folder, ignore_errors=True)
    step.output.mkdir(parents=True)
    for checkout, copy in step.copies.items():
        shutil.copytree(checkout, copy, symlinks=True)
    launcher.prepare(job)
    log = step.folder / rundir.LOGS / "rank0.log"
    display.say(f"{step.title}: started; its log is {log}")
    with interrupts() as interrupt:
        handle = launcher.submit(job)
        log.touch()
        with log.open("rb") as printed:
            while (status := launcher.poll({handle: job})[handle]).state != "ended":
                if interrupt:
                    launcher.cancel(handle, job)
                display.output(job, 0, printed.read() if display.raw else b"")
                time.sleep(launcher.interval)
            display.output(job, 0, printed.read() if display.raw else b"")
        launcher.release(handle, job)
    if interrupt:
        raise KeyboardInterrupt
    if status.exit_code != 0 or status.outcome:
        why = status.reason or f"exit status {status.exit_code}"
        raise ServiceError(f"{why}. Its last line was {staging.last_line(log)!r}; see {log}")
