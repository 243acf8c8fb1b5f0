"""Call git."""

import os
from pathlib import Path

from stepwatch.errors import ServiceError
from stepwatch.services.programs import call

FETCH_SECONDS, _LOCAL_SECONDS = 3600, 30
_SET_BY_HOOKS = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
"""These would point every command at the user's own repository."""


def git(folder: Path, *words: str, timeout: float = FETCH_SECONDS) -> str:
    """What git prints, less its last line end. Raises ServiceError."""
    return call(["git", "-C", str(folder), *words], env=environment(), timeout=timeout).strip("\n")


def environment() -> dict[str, str]:
    """In which git asks nothing at the terminal, and works only on the repository that it is given."""
    kept = {name: value for name, value in os.environ.items() if name not in _SET_BY_HOOKS}
    return kept | {"GIT_TERMINAL_PROMPT": "0"}


def ask(folder: Path, *words: str) -> str | None:
    """The answer to a question that needs no network; None where git or the repository has none."""
    try:
        return git(folder, *words, timeout=_LOCAL_SECONDS) or None
    except ServiceError:
        return None


def commit_of(folder: Path, ref: str) -> str | None:
    """The id of the commit that a ref names."""
    return None if ref[:1] == "-" else ask(folder, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
