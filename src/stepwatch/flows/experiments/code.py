"""Which code a case would run now. An experiment that carries on may reuse only the runs of the same."""

import os
import shlex
from contextlib import suppress
from pathlib import Path

from stepwatch import rundir
from stepwatch.flows.build.builds import Builder
from stepwatch.flows.build.sources import digest
from stepwatch.services.git import ask, commit_of
from stepwatch.suite.cases import Case
from stepwatch.suite.placeholders import names_in

_CODE = (".py", ".sh", ".yml", ".yaml", ".toml", ".gin", ".c", ".cc", ".cpp", ".h", ".cu", ".hip")
"""Other files may be written by the runs themselves."""


class Code:
    """Each folder is looked at once, so that one command gives all its runs the same answer."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._checkouts: dict[Path, object] = {}
        self._files: dict[Path, str] = {}

    def of(self, case: Case) -> str:
        """A hash of its checkouts, the scripts that it names, its sources' commits and the variables that it uses."""
        folders = [case.folder, case.folder / (case.benchmark.workdir or ".")]
        names = sorted(set(names_in([case.benchmark, case.target, case.suite.builds, dict(case.sources)])))
        inputs = [case.folder / path for build in case.suite.builds.values() for path in build.inputs]
        return rundir.content_id(
            [self._checkout(folder, case.suite.document.path) for folder in folders],
            [self._file(path) for path in (*_named_files(case, folders[1]), *inputs)],
            [
                self._builder.source(case, name).suspects
                for name in case.sources
                if f"sources.{name}" in names
            ],
            [os.environ.get(name.removeprefix("env.")) for name in names if name.startswith("env.")],
        )

    def _checkout(self, folder: Path, suite: Path) -> object:
        """Its commit and what was edited since. The suite's own file counts only as far as it changes the case."""
        if folder not in self._checkouts:
            code = [f":(top)*{suffix}" for suffix in _CODE]
            edits = ask(folder, "diff", "--no-ext-diff", "HEAD", "--", *code, f":(exclude)*{suite.name}")
            self._checkouts[folder] = (commit_of(folder, "HEAD"), edits)
        return self._checkouts[folder]

    def _file(self, path: Path) -> str:
        if path not in self._files:
            self._files[path] = ""
            with suppress(OSError):  # it is in a container, or on another machine
                self._files[path] = digest(path)
        return self._files[path]


def _named_files(case: Case, workdir: Path) -> list[Path]:
    benchmark = case.benchmark
    command = benchmark.command if isinstance(benchmark.command, str) else shlex.join(benchmark.command or ())
    text = " ".join(filter(None, [command, benchmark.entrypoint, benchmark.config]))
    words = [word.strip("'\";") for word in text.replace("${{ suite.dir }}", str(case.folder)).split()]
    return [workdir / word for word in words if word.endswith(_CODE)]
