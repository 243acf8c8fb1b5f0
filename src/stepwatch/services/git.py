"""Call git."""

import os
from pathlib import Path

from stepwatch.errors import ServiceError
from stepwatch.services.programs import call

_FETCH_SECONDS, _LOCAL_SECONDS = 3600, 30


def git(folder: Path, *words: str, timeout: float = _FETCH_SECONDS) -> str:
    """What git prints, less its last line end. Raises ServiceError."""
    # In a git hook these would point every command at the user's own repository.
    theirs = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    env = {name: value for name, value in os.environ.items() if name not in theirs}
    argv = ["git", "-C", str(folder), *words]
    return call(argv, env=env | {"GIT_TERMINAL_PROMPT": "0"}, timeout=timeout).strip("\n")


def ask(folder: Path, *words: str) -> str | None:
    """The answer to a question that needs no network; None where git or the repository has none."""
    try:
        return git(folder, *words, timeout=_LOCAL_SECONDS) or None
    except ServiceError:
        return None


def commit_of(folder: Path, ref: str) -> str | None:
    """The id of the commit that a ref names."""
    return None if ref[:1] == "-" else ask(folder, "rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}")
