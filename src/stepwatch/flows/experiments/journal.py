"""What an unfinished experiment was asked and has run, kept in `$STEPWATCH_HOME/experiments`."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeVar

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.flows.experiments.questions import Budget, Question, SuiteChoice
from stepwatch.flows.keep import records
from stepwatch.launchers import processes
from stepwatch.model.credentials import concealed, credentials_in, revealed, still_concealed
from stepwatch.model.masked import each_text

Q = TypeVar("Q", bound=Question)


@dataclass(kw_only=True)
class Journal:
    """A strategy that is asked again, and told the same results, goes the same way. So its own state is not kept."""

    command: str
    question: dict[str, Any]
    budget: Budget
    runs: dict[str, list[str | None]] = field(default_factory=dict)
    """For each case that was asked for, the id of its first run, its second, and so on."""
    seconds: list[float] = field(default_factory=list)
    """How long each finished round took."""
    id: str = field(default_factory=lambda: f"{rundir.now():%Y%m%dT%H%M%S}-{rundir.new_id()}")
    driver: str = field(default_factory=processes.identify)
    """The stepwatch that is seeing to it. Empty once that has let go."""
    format: Literal[1] = 1

    @property
    def path(self) -> Path:
        return _folder() / f"{self.id}.json"

    @property
    def run_ids(self) -> list[str]:
        return [run_id for ids in self.runs.values() for run_id in ids if run_id]

    def save(self) -> None:
        records.write(self.path, records.as_data(self))

    def let_go(self) -> None:
        if self.path.exists():
            self.driver = ""
            self.save()

    def close(self) -> None:
        self.path.unlink(missing_ok=True)


def as_kept(question: Question) -> dict[str, Any]:
    data = records.as_data(question)
    texts: list[tuple[str, str]] = []

    def note(text: str, key: str) -> str:
        texts.append((key.rpartition(".")[2], text))
        return text

    return dict(concealed(each_text(data, note), credentials_in(texts)))


def claim(question: Question, resume: bool) -> Journal | None:
    """The newest unfinished experiment that asks the same, as this process's own.

    Only `resume` takes one from another machine, where its stepwatch may still be running.
    """
    if not _folder().is_dir():
        return None
    with rundir.locked(_folder()):
        for journal in _journals(type(question)):
            if journal.question != as_kept(question):
                continue
            if resume and processes.living(journal.driver):
                raise UserError(
                    f"Another stepwatch is seeing to this `{question.command}`. Wait for it, or end it."
                )
            if (
                resume
                or not journal.driver
                or (processes.is_here(journal.driver) and not processes.living(journal.driver))
            ):
                journal.driver = processes.identify()
                journal.save()
                return journal
    return None


def unfinished(kind: type[Q], subject: SuiteChoice) -> Q | None:
    """The question of the newest experiment of a kind that no stepwatch on this machine is seeing to."""
    for journal in _journals(kind):
        asked = revealed(journal.question)
        question = records.from_data(asked, kind, journal.path)
        if subject.covers(question.subject) and not processes.living(journal.driver):
            for name in still_concealed(json.dumps(asked)):
                raise UserError(
                    f"This `{kind.command}` was given a credential, and no file keeps those. Export it as {name}."
                )
            return question
    return None


def _journals(kind: type[Question]) -> Iterator[Journal]:
    """Newest first."""
    for path in sorted(_folder().glob("*.json"), reverse=True):
        if (journal := records.read(path, Journal)) and journal.command == kind.command:
            yield journal


def _folder() -> Path:
    return rundir.home() / "experiments"
