"""Make the sources and builds that cases refer to, each once."""

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.flows.build import build_step
from stepwatch.flows.build.placement import installed_engine
from stepwatch.flows.build.sources import Checkout, check_out, digest, state_of
from stepwatch.launchers.staging import describe
from stepwatch.model.job import WORK
from stepwatch.model.series import title
from stepwatch.reports.terminal.progress import Display
from stepwatch.services.context import web_address
from stepwatch.suite.builds import Build
from stepwatch.suite.cases import Case, secrets_of
from stepwatch.suite.placeholders import names_in

_DONE = "done"


@dataclass(frozen=True)
class Made:
    """What a case gets from its sources and builds."""

    values: Mapping[str, str] = field(default_factory=dict)
    """Of their placeholders."""
    folders: tuple[Path, ...] = ()
    suspects: Mapping[str, str] = field(default_factory=dict)
    addresses: Mapping[str, str] = field(default_factory=dict)
    """Where each source is on the web."""
    failed: tuple[str, str] | None = None
    """The name of the first that could not be made, and why."""

    def __or__(self, other: "Made") -> "Made":
        return Made(
            {**self.values, **other.values},
            tuple(dict.fromkeys([*self.folders, *other.folders])),
            {**self.suspects, **other.suspects},
            {**self.addresses, **other.addresses},
            self.failed or other.failed,
        )


class Builder:
    """With no display it is a dry run: nothing is fetched or built, and `planned` says what would be."""

    def __init__(self, display: Display | None = None, given: Mapping[str, str] | None = None) -> None:
        self._display, self._given = display, given or {}
        self._made: dict[str, Made] = {}
        self.planned: list[tuple[str, str]] = []
        self.secrets: set[str] = set()

    def made_for(self, case: Case) -> Made:
        """All that a case needs. A failure is reported in the result, so that it stops nothing else."""
        return self._all(case, [*names_in(case.benchmark), *names_in(case.target)], ())

    def _all(self, case: Case, names: Iterable[str], above: tuple[str, ...]) -> Made:
        # Those that are not needed have a value too, so that a misspelt name gets a suggestion.
        known = [*(f"sources.{n}" for n in case.sources), *(f"builds.{n}" for n in case.suite.builds)]
        made = Made(dict.fromkeys(known, "/not-made") | dict(self._given))
        for placeholder in dict.fromkeys(name for name in names if name in known):
            kind, _, name = placeholder.partition(".")
            if not made.failed:
                made |= self.source(case, name) if kind == "sources" else self._build(case, name, above)
        return made

    def source(self, case: Case, name: str) -> Made:
        source = case.render(case.sources[name], case.values(self._given))
        key = rundir.content_id(name, source.model_dump(), case.folder)
        if key not in self._made:
            try:
                if self._display:
                    self._display.say(f"fetching {name} at {source.ref}")
                    checkout = check_out(name, source, case.folder)
                else:
                    self.planned.append((f"source {name}", f"# check out {source.ref} of {source.git}"))
                    checkout = Checkout(
                        rundir.home() / "sources" / f"{name}-{key[:6]}-COMMIT", source.ref, None
                    )
            except (ServiceError, OSError) as error:
                self._made[key] = Made(failed=(name, f"the source {name} could not be checked out: {error}"))
            else:
                self._made[key] = _from_checkout(name, source.git, checkout)
        return self._made[key]

    def _build(self, case: Case, name: str, above: tuple[str, ...]) -> Made:
        if name in above:
            circle = " needs ".join([*above[above.index(name) :], name])
            raise case.suite.document.error(("builds", name), f"these builds go in a circle: {circle}.")
        template = case.suite.builds[name]
        needs = self._all(case, names_in(template), (*above, name))
        if needs.failed:
            return Made(failed=needs.failed)
        # Filled in, it shows which values of the matrix it depends on.
        build = case.render(template, case.values({**needs.values, "build.output": "/output"}))
        key = rundir.content_id(name, build.model_dump(), None if _starts_in(build, needs) else case.folder)
        if key not in self._made:
            try:
                value = self._make(case, name, build, key, needs)
                folders = () if build.dockerfile or build.image else (Path(value),)
                self._made[key] = replace(needs, values={f"builds.{name}": value}, folders=folders)
            except (ServiceError, OSError) as error:
                failed = (name, f"the build {name} failed: {error}")
                self._made[key] = Made(suspects=needs.suspects, failed=failed)
        return self._made[key]

    def _make(self, case: Case, name: str, build: Build, key: str, needs: Made) -> str:
        """Build, unless the same inputs have been built before. Returns the folder or the image."""
        named = set(names_in(case.suite.builds[name]))
        used = {label: value for label, value in case.labels.items() if f"matrix.{label}" in named}
        step = build_step.Step(
            title=f"build {title(name, used)}",
            folder=rundir.home() / "builds" / f"{name}-{key}",
            suite_folder=case.folder,
            engine=build.engine or _engine_of(case),
            withheld=tuple(sorted({*secrets_of(case.suite), *case.benchmark.secrets})),
            build=build,
            inputs=needs.folders,
        )
        if not self._display:
            step = self._filled(case, name, step, needs)
            self.planned.append((step.title, describe(step.job())))
            login = build.container.login if build.container else None
            self.secrets.update(build.secrets, [login.secret] if login else [])
            return step.value
        inputs = digest(*(case.folder / path for path in build.inputs))
        built = step.folder.with_name(f"{step.folder.name}.built")
        around = [state_of(folder, built) for folder in _read_unlisted(case, name, build, needs)]
        fresh = None if build.cache else rundir.new_id()
        key = rundir.content_id(key, inputs, build_step.image_id(step, self._display), fresh, *around)
        step = self._filled(case, name, replace(step, folder=step.folder.with_name(f"{name}-{key}")), needs)
        with rundir.locked(step.folder):
            if (step.folder / _DONE).exists() and build_step.still_there(step):
                self._display.say(f"{step.title}: cached")
            else:
                build_step.carry_out(step, self._display)
                shutil.rmtree(step.folder / WORK, ignore_errors=True)
                (step.folder / _DONE).touch()
                if built.exists():
                    built.touch()
        return step.value

    def _filled(self, case: Case, name: str, step: build_step.Step, needs: Made) -> build_step.Step:
        """A build gets copies of its sources, so that what it leaves in them reaches no other build."""
        sources = {
            n: Path(v)
            for n, v in needs.values.items()
            if n.startswith("sources.") and Path(v) in needs.folders
        }
        copies = {n: step.folder / WORK / n.removeprefix("sources.") for n in sources}
        values = {**needs.values, **{n: str(copy) for n, copy in copies.items()}}
        return replace(
            step,
            build=case.render(
                case.suite.builds[name], case.values({**values, "build.output": str(step.output)})
            ),
            copies={sources[n]: copy for n, copy in copies.items()},
            inputs=tuple(folder for folder in needs.folders if folder not in sources.values()),
        )


def _starts_in(build: Build, needs: Made) -> bool:
    return bool(build.workdir and any(Path(build.workdir).is_relative_to(f) for f in needs.folders))


def _read_unlisted(case: Case, name: str, build: Build, needs: Made) -> list[Path]:
    """The user's own folders of which a command may read anything, since it lists no `inputs`."""
    template = case.suite.builds[name]
    if build.dockerfile or "inputs" in template.model_fields_set:
        return []
    folders = [case.folder] if "suite.dir" in names_in(template) else []
    if not _starts_in(build, needs):
        workdir = case.folder / rundir.expanded(build.workdir or ".")
        folders.append(case.folder if build.container else workdir)
    return folders


def _from_checkout(name: str, url: str, checkout: Checkout) -> Made:
    suspects = {f"source.{name}": checkout.commit}
    if checkout.patches:
        suspects[f"patches.{name}"] = checkout.patches
    address = web_address(url)
    values = {f"sources.{name}": str(checkout.folder)}
    return Made(values, (checkout.folder,), suspects, {name: address} if address else {})


def _engine_of(case: Case) -> str:
    named = case.target.container and case.target.container.engine
    return named if named in ("docker", "podman") else installed_engine("podman", "docker")
