"""One branch of a remote repository, through a bare repository that holds nothing else."""

import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

from stepwatch.errors import ServiceError
from stepwatch.services.git import FETCH_SECONDS, environment
from stepwatch.services.programs import call
from stepwatch.store.git.address import BranchAddress

_FETCHED, _DRAFT = "refs/heads/fetched", "refs/heads/draft"
_ANSWER_SECONDS = 60
_SETTINGS = (
    "gc.autoDetach=false",  # nothing may be at work in the folder once its lock is given up
    "maintenance.autoDetach=false",
    "http.lowSpeedLimit=1",
    f"http.lowSpeedTime={_ANSWER_SECONDS}",
)
_HELPER = (
    r"""!f() { printf 'username=%s\npassword=%s\n' "$STEPWATCH_GIT_USER" "$STEPWATCH_GIT_PASSWORD"; }; f"""
)
"""Hands git the password from the environment, so that it is on no command line and in no file."""


class BranchFile(NamedTuple):
    path: str
    blob: str


class RemoteBranch:
    """Its user holds the folder's lock. Every method raises ServiceError with git's complaint."""

    def __init__(self, address: BranchAddress, folder: Path) -> None:
        self._remote, self._ref, self._folder = address.remote, f"refs/heads/{address.branch}", folder
        settings, self._environment = list(_SETTINGS), environment()
        if address.password:
            # The empty one sets the user's own helpers aside, which would save the password.
            settings += ["credential.helper=", f"credential.{address.site}.helper={_HELPER}"]
            self._environment["STEPWATCH_GIT_USER"] = address.user
            self._environment["STEPWATCH_GIT_PASSWORD"] = address.password
        self._argv = ["git", f"--git-dir={folder}", *(word for each in settings for word in ("-c", each))]

    def prepare(self) -> None:
        """Make the bare repository, or clear the locks that a killed git has left in it."""
        if not self._folder.exists():
            draft = self._folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            call(["git", "init", "--quiet", "--bare", "--template=", str(draft)], env=self._environment)
            draft.rename(self._folder)
        for lock in (*self._folder.glob("*.lock"), *self._folder.glob("refs/heads/*.lock")):
            lock.unlink(missing_ok=True)

    def fetch(self, known: str | None) -> str | None:
        """The branch's newest commit, which is then here. None if the repository answers, and has no such branch."""
        listed = self._git("ls-remote", "--heads", self._remote, self._ref, timeout=_ANSWER_SECONDS)
        newest = {ref: commit for commit, ref in map(str.split, listed.splitlines())}.get(self._ref)
        if newest in (None, known):
            return newest
        self._git("fetch", "--quiet", "--no-tags", self._remote, f"+{self._ref}:{_FETCHED}")
        return self._git("rev-parse", _FETCHED).strip()

    def files(self, commit: str | None) -> list[BranchFile]:
        """In the order of their paths."""
        entries = self._git("ls-tree", "-r", "-z", commit).split("\0")[:-1] if commit else []
        described = (entry.split("\t", 1) for entry in entries)
        return sorted(BranchFile(path, about.split()[2]) for about, path in described)

    def contents(self, files: Sequence[BranchFile]) -> Iterator[bytes]:
        """One at a time: a whole history does not fit in memory."""
        with TemporaryFile() as wanted:
            wanted.write("".join(f"{file.blob}\n" for file in files).encode())
            wanted.seek(0)
            argv = [*self._argv, "cat-file", "--batch"]
            with subprocess.Popen(argv, stdin=wanted, stdout=subprocess.PIPE, env=self._environment) as git:
                assert git.stdout
                for file in files:
                    size = git.stdout.readline().strip().rpartition(b" ")[2]
                    data = git.stdout.read(int(size) + 1) if size.isdigit() else b""
                    if not data or len(data) <= int(size):
                        raise ServiceError(f"git cannot read {file.path}. Delete {self._folder.parent}.")
                    yield data[:-1]

    def commit(self, parent: str | None, files: Mapping[str, str], subject: str) -> str:
        """A commit that adds some files of ASCII text."""
        # Without the nonce, two writers could make the very same commit, and git would tell each that it won.
        message = f"{subject} [skip ci]\n\n{secrets.token_hex(8)}\n"
        script = [
            f"commit {_DRAFT}\nmark :1\ncommitter stepwatch <stepwatch@localhost> {int(time.time())} +0000",
            f"data {len(message)}\n{message}" + (f"from {parent}" if parent else ""),
            *(f"M 644 inline {path}\ndata {len(text)}\n{text}" for path, text in files.items()),
            "\nget-mark :1\ndone\n",
        ]
        return self._git("fast-import", "--quiet", "--force", "--done", stdin="\n".join(script)).strip()

    def push(self, commit: str) -> None:
        """Never forced, so it fails if the branch has moved."""
        options = ("--quiet", "--no-verify", "--no-follow-tags", "--no-signed")
        self._git(
            "-c", "advice.pushUpdateRejected=false", "push", *options, self._remote, f"{commit}:{self._ref}"
        )

    def holds(self, newest: str | None, commit: str) -> bool:
        """Whether a commit is, or lies before, another."""
        return newest is not None and not self._git("rev-list", "-1", commit, f"^{newest}")

    def _git(self, *words: str, stdin: str = "", timeout: float = FETCH_SECONDS) -> str:
        return call([*self._argv, *words], stdin, self._environment, timeout)
