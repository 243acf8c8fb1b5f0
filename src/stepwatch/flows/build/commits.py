"""The commits of a suite's own repository or of a source. All work is done in clones under the home folder."""

import os
from dataclasses import replace
from pathlib import Path

from stepwatch.errors import ServiceError, UserError
from stepwatch.flows.build.sources import Checkout, check_out
from stepwatch.model.bisection import Commit
from stepwatch.services.git import ask, commit_of, git
from stepwatch.suite.builds import Source
from stepwatch.suite.cases import Case, Clone

COMMIT = "commit"
"""The key that stands for the suite's own repository."""
_OWN = "suite"


def is_git(key: str) -> bool:
    return key == COMMIT or key.startswith("source.")


def at_commit(case: Case, ref: str) -> Case:
    """The case as it is written now, run in a clone of its repository at a commit. Raises ServiceError."""
    root = _root(case)
    source = Source(git=str(root), ref=_resolved(root, ref), submodules=(root / ".gitmodules").exists())
    clone = check_out(_OWN, source, root).folder
    folder = clone / case.folder.resolve().relative_to(root)
    folder.mkdir(parents=True, exist_ok=True)
    sources = {name: _anchored(each, case.folder) for name, each in case.sources.items()}
    return replace(case, folder=folder, sources=sources, clone=Clone(clone, of=root))


def between(case: Case, key: str, good: str, bad: str) -> list[Commit]:
    """The commits from `good` to `bad` along first parents.

    Where `good` is on another branch, the list begins at the commit that the two have in common.
    """
    first, last = (_checkout(case, key, ref) for ref in (good, bad))
    if first.commit == last.commit:
        raise UserError(f"{good} and {bad} are the same commit. Give an older one as --good.")
    git(last.folder, "fetch", "--quiet", str(first.folder), "HEAD")
    if not (base := ask(last.folder, "merge-base", first.commit, last.commit)):
        raise UserError(f"{good} and {bad} have no history in common. Is the clone shallow?")
    if base == last.commit:
        raise UserError(f"{bad} is older than {good}. Give the older commit as --good, even if it is slower.")
    log = ("log", "--no-show-signature", "--format=%H%x00%aN <%aE>%x00%s%x00")
    lines = git(last.folder, *log, "-1", base).split("\n")
    lines += git(last.folder, *log, "--first-parent", "--reverse", f"{base}..{last.commit}").split("\n")
    return [Commit(*line.split("\0")[:3]) for line in lines]


def _checkout(case: Case, key: str, ref: str) -> Checkout:
    if key == COMMIT:
        root = _root(case)
        name, source = _OWN, Source(git=str(root), ref=_resolved(root, ref))
    else:
        name = key.removeprefix("source.")
        source = case.render(case.at(name, ref).sources[name], case.values({}))
    try:
        return check_out(name, Source(git=source.git, ref=source.ref), case.folder)
    except ServiceError as error:
        raise UserError(f"{key}: could not fetch {ref} of {source.git}: {error}") from None


def _root(case: Case) -> Path:
    if not (root := ask(case.folder, "rev-parse", "--show-toplevel")):
        raise UserError(f"{case.folder} is in no git repository. For a source, use source.NAME.")
    return Path(root).resolve()


def _resolved(root: Path, ref: str) -> str:
    if not (commit := commit_of(root, ref)):
        raise UserError(f"{root} has no commit {ref!r}. If the clone is shallow, fetch more.")
    return commit


def _anchored(source: Source, folder: Path) -> Source:
    """A repository that is named by a relative path is not in the clone."""
    place = folder / source.git
    return source.model_copy(update={"git": str(place)}) if os.path.isdir(place) else source  # noqa: PTH112
