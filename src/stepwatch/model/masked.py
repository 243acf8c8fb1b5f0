"""Runs and plain data with their credentials masked: as they enter, and as they are loaded from an older store."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeVar

from stepwatch.masking import Masker, as_passwords, is_credential
from stepwatch.model.run import Diagnosis, RunInfo

R = TypeVar("R", bound=RunInfo)

_REMEMBERED = 50_000
_QUOTED, _SEARCHED = 80, 10_000
_WITHOUT_TEXT = {int, float}
_NEVER_A_SUSPECT = re.compile(
    r"(?:^|[._])(?:token|secret|passw(?:or)?d|credentials?|(?:api|access)_key)$", re.IGNORECASE
)
"""Whatever its value, so that it does not seem to come and go as it is set and left empty."""
_CUT_WORD = re.compile(r"(?<=\s)\S{1,200}…")
"""A quote that was cut short may end in too little of a credential to tell it by."""


def each_text(data: Any, change: Callable[[str, str], str], name: str = "") -> Any:
    """JSON-like data with each text changed. `change` is given the text, and the key that it stands under."""
    if isinstance(data, str):
        return change(data, name)
    if isinstance(data, dict):
        return {
            key: item if type(item) in _WITHOUT_TEXT else each_text(item, change, str(key))
            for key, item in data.items()
        }
    if isinstance(data, (list, tuple)):
        return type(data)(each_text(item, change, name) for item in data)
    return data


@lru_cache(_REMEMBERED)
def _is_never_a_suspect(key: str) -> bool:
    return bool(_NEVER_A_SUSPECT.search(key))


def _is_left_out(key: str, value: str) -> bool:
    """A suspect that is nothing but a credential explains no change."""
    return _is_never_a_suspect(key) or is_credential(key, value)


class RunMasker:
    """Runs repeat each other's texts, so it remembers what it has seen."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._masker = Masker(variables)
        self.text = lru_cache(_REMEMBERED)(self._masker.text)
        self._suspect = lru_cache(_REMEMBERED)(self._masked_suspect)

    def __call__(self, run: R) -> R:
        masked: dict[str, Any] = {"suspects": self.suspects(run.suspects)}
        for name in ("labels", "facts", "command"):
            if value := getattr(run, name):
                masked[name] = each_text(value, self.text)
        if "://" in "".join(run.sources):
            masked["sources"] = self.data(run.sources)
        if run.diagnosis:
            masked["diagnosis"] = self._diagnosis(run.diagnosis)
        if run.warnings:
            masked["warnings"] = tuple(
                replace(note, message=self.text(note.message)) for note in run.warnings
            )
        if run.context.repository:
            masked["context"] = replace(run.context, repository=self.text(run.context.repository))
        return run if masked.items() <= vars(run).items() else replace(run, **masked)

    def data(self, data: Any) -> Any:
        return data and each_text(data, self.text)

    def suspects(self, suspects: Mapping[str, str]) -> Mapping[str, str]:
        masked = zip(suspects, map(self._suspect, suspects, suspects.values()), strict=True)
        return {key: value for key, value in masked if value is not None}

    def new_suspects(self, suspects: Mapping[str, str]) -> Mapping[str, str]:
        """As `suspects`, for a few that are unlikely to have been seen. One search of them all is far quicker."""
        if self._masker.found_in("\n".join(suspects.values())):
            return self.suspects(suspects)
        return {key: value for key, value in suspects.items() if not _is_left_out(key, value)}

    def _masked_suspect(self, key: str, value: str) -> str | None:
        return None if _is_left_out(key, value) else self.text(value)

    def _diagnosis(self, found: Diagnosis) -> Diagnosis:
        return replace(
            found,
            message=_CUT_WORD.sub("…", self.text(found.message)),
            advice=self.text(found.advice),
            line=found.line and _CUT_WORD.sub("…", self.text(found.line)),
            file=found.file and self.text(found.file),
        )


def run_masker(credentials: Mapping[str, str] | None = None) -> RunMasker:
    """The one that knows some credentials, and those in this process's environment. Ask once for many runs."""
    return _for_variables((*os.environ.items(), *as_passwords(credentials or {}).items()))


def quoted(text: str, name: str = "") -> str:
    """The beginning of some input, for an error. It is masked first, since a cut credential cannot be told."""
    return repr(run_masker().text(text[:_SEARCHED], name)[:_QUOTED])


@lru_cache(4)
def _for_variables(variables: tuple[tuple[str, str], ...]) -> RunMasker:
    return RunMasker(dict(variables))
