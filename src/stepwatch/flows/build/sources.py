"""Check sources out under `$STEPWATCH_HOME/sources`. The user's own checkouts are only ever read."""

import hashlib
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import ServiceError
from stepwatch.services.git import ask, commit_of, git
from stepwatch.suite.builds import Source


@dataclass(frozen=True)
class Checkout:
    folder: Path
    commit: str
    patches: str | None
    """A digest of the patches that were applied."""


def digest(*paths: Path) -> str:
    """Of the names and contents of files, and of those in folders."""
    found = hashlib.sha256()
    for path in paths:
        below = sorted(each for each in path.rglob("*") if each.is_file()) if path.is_dir() else [path]
        for file in below:
            if ".git" not in file.relative_to(path).parts and not file.is_relative_to(rundir.home()):
                with file.open("rb") as data:
                    found.update(os.fsencode(f"{file.relative_to(path)}\0{file.stat().st_size}\0"))
                    while chunk := data.read(1 << 20):
                        found.update(chunk)
    return found.hexdigest()[:16]


def state_of(folder: Path, built: Path) -> str:
    """A digest of the commit and the edits of a folder's repository.

    Outside git it is an id, kept in the file `built`, that is renewed when anything in the folder is newer than that.
    """
    if commit := commit_of(folder, "HEAD"):
        return rundir.content_id(commit, ask(folder, "diff", "--no-ext-diff", "--binary", "HEAD"))
    own = (each for each in folder.rglob("*") if not each.is_relative_to(rundir.home()))
    if not built.exists() or any(each.lstat().st_ctime_ns > built.stat().st_mtime_ns for each in own):
        built.parent.mkdir(parents=True, exist_ok=True)
        built.write_text(rundir.new_id())
    return built.read_text()


def check_out(name: str, source: Source, folder: Path) -> Checkout:
    """The source as its ref stands now. Relative paths start from `folder`. Raises ServiceError or OSError."""
    remote = ":" in source.git.partition("/")[0]
    url = source.git if remote else str((folder / rundir.expanded(source.git)).resolve())
    patches = [folder / patch for patch in source.patches]
    patched = digest(*patches) if patches else None
    mirror = rundir.home() / "sources" / f"{name}-{rundir.content_id(url)}.git"
    with rundir.locked(mirror):
        commit = _resolve(mirror, url, source.ref)
        checkout = mirror.with_name(
            f"{name}-{commit[:12]}-{rundir.content_id(url, source.submodules, patched)[:6]}"
        )
        if not checkout.exists():
            draft = checkout.with_name(f".{checkout.name}")
            shutil.rmtree(draft, ignore_errors=True)
            git(mirror, "clone", "--quiet", "--no-checkout", str(mirror), str(draft))
            git(draft, "remote", "set-url", "origin", url)
            git(draft, "checkout", "--quiet", "--detach", commit)
            if source.submodules:
                git(draft, "submodule", "--quiet", "update", "--init", "--recursive")
            for patch in patches:
                git(draft, "apply", str(patch))
            draft.rename(checkout)
    return Checkout(checkout, commit, patched)


def _resolve(mirror: Path, url: str, ref: str) -> str:
    """A whole commit id that is here already needs no network. Any other ref may have moved.

    The source may be shallow, as a CI job's checkout is.
    """
    mirror.mkdir(exist_ok=True)
    for left in mirror.rglob("*.lock"):  # by a git that was killed; it would fail every later fetch
        left.unlink(missing_ok=True)
    git(mirror, "init", "--quiet", "--bare")
    if re.fullmatch("[0-9a-f]{40}", ref) and (commit := commit_of(mirror, ref)):
        return commit
    everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
    git(mirror, "fetch", "--quiet", "--update-shallow", "--prune", url, *everything)
    if not ref.startswith(("HEAD", "refs/")) and (commit := commit_of(mirror, ref)):
        return commit
    name, ancestry = re.fullmatch(r"([^~^]*)(.*)", ref, re.DOTALL).groups()  # type: ignore[union-attr]
    git(mirror, "fetch", "--quiet", "--update-shallow", url, f"+{name}:refs/heads/stepwatch-fetched")
    if commit := commit_of(mirror, f"refs/heads/stepwatch-fetched{ancestry}"):
        return commit
    raise ServiceError(f"{url} has no commit {ref}.")
