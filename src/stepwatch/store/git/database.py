"""An SQLite file that follows a branch. Opening it fetches what is new, and a write counts once it has been pushed.

git takes a push only on top of the branch's newest commit. So a transaction that is pushed has seen all earlier ones,
from every clone, and whatever holds in one database holds here: one writer gets a claim, and one adds the next event.
"""

import random
import re
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.errors import ServiceError, UserError
from stepwatch.store import schema
from stepwatch.store.database import DamagedStore, Database, parse_url
from stepwatch.store.git import changes
from stepwatch.store.git.address import BranchAddress
from stepwatch.store.git.branch import BranchFile, RemoteBranch
from stepwatch.store.upgrade import stored_format, upgrade

T = TypeVar("T")

_POSITION = "stepwatch_position"
"""The table with the commit that the file has reached, and how many writes lie before that."""
_CHANGE = re.compile(r"changes/(\d{4})/(\d\d)/(\d\d)-\d{4}\.jsonl")
_README = """\
This branch is the history of stepwatch: runs, steps, decisions, incidents and what was posted.
Each file under changes/ is one write. Files are only added: do not edit, merge or delete them.
To read it, give any stepwatch command `--store git+URL#BRANCH`.
"""
_RACES = 200
"""Each that is lost means that another writer got on."""
_REFUSALS = 3
"""A server also refuses a push while it is taking another."""
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 3.0


class PushRefused(ServiceError):
    """The branch can be read, and takes no write."""


class GitDatabase(Database):
    def __init__(self, address: BranchAddress) -> None:
        self._folder = rundir.home() / "branches" / rundir.content_id(address.name)
        super().__init__(parse_url(str(self._folder / f"format-{schema.FORMAT}.db")), create=True)
        self.name = address.name
        self.repair_advice = f"Delete {self._folder}, which is only a copy of the branch."
        self._branch = RemoteBranch(address, self._folder / "repository")

    def open(self) -> None:
        with rundir.locked(self._folder):
            rundir.hide_from_git()
            self._folder.mkdir(exist_ok=True)
            with self._reaching():
                self._branch.prepare()
            self._create_tables()
            self._catch_up()

    @property
    def has_unpushed(self) -> bool:
        with self.reading() as connection:
            return bool(changes.count_unpushed(connection))

    def write(self, work: Callable[[sa.Connection], T], *, or_only_here: bool = False) -> T:
        """Do some work and push it, and do it anew on top of what another writer pushed first.

        With `or_only_here`, what the branch refuses stays in this copy, and goes with the next write that is taken.
        """
        refusals = 0
        with rundir.locked(self._folder):
            for turn in range(_RACES):
                is_last_try = refusals + 1 == _REFUSALS
                try:
                    with self.writing() as connection:
                        parent, _ = _position(connection)
                        return self._try(work, connection, is_last_try, or_only_here)
                except PushRefused:
                    time.sleep(random.uniform(0, min(_FIRST_PAUSE * 2**turn, _LONGEST_PAUSE)))
                    if self._catch_up() != parent:
                        refusals = 0
                    elif is_last_try:
                        raise
                    else:
                        refusals += 1
        raise ServiceError(f"{self.name}: other writers keep getting there first. Try again.")

    def _try(
        self, work: Callable[[sa.Connection], T], connection: sa.Connection, is_last: bool, or_only_here: bool
    ) -> T:
        waiting = changes.count_unpushed(connection)
        with changes.noting(connection):
            result = work(connection)
        unpushed = changes.count_unpushed(connection)
        try:
            if unpushed:
                self._push(connection)
        except PushRefused:
            if not (is_last and (or_only_here or unpushed == waiting)):
                raise
        return result

    def _push(self, connection: sa.Connection) -> None:
        parent, number = _position(connection)
        stem = f"changes/{number // 10_000:04}/{number // 100 % 100:02}/{number % 100:02}"
        files = {
            f"{stem}-{part:04}.jsonl": text for part, text in enumerate(changes.unpushed_files(connection))
        }
        with self._reaching():
            commit = self._branch.commit(
                parent, files if number else {"README": _README, **files}, f"Write {number}"
            )
            try:
                self._branch.push(commit)
            except ServiceError as error:
                # The answer may be all that was lost.
                if not self._branch.holds(self._branch.fetch(parent), commit):
                    raise PushRefused(
                        f"{self.name} does not take the write: {error} It needs the right to push to that branch, "
                        "which in GitHub Actions is `contents: write`."
                    ) from None
        changes.forget_unpushed(connection)
        _move_to(commit, number + 1, connection)

    def _create_tables(self) -> None:
        with self.reading() as connection:
            if stored_format(connection, self.name) and sa.inspect(connection).has_table(_POSITION):
                return
        upgrade(self)
        with self.writing() as connection:
            changes.prepare(connection)
            connection.exec_driver_sql(f"CREATE TABLE {_POSITION} AS SELECT NULL AS head, 0 AS writes")

    def _catch_up(self) -> str | None:
        """Apply the files that are new, and return the newest commit."""
        with self.reading() as connection:
            known, writes = _position(connection)
        with self._reaching():
            newest = self._branch.fetch(known)
            if newest == known:
                return newest
            before, now = self._branch.files(known), self._branch.files(newest)
        new = self._new_changes(before, now)
        with self.writing() as connection:
            for file, data in zip(new, self._branch.contents(new), strict=True):
                writes = self._apply(file, data, writes, connection)
            _move_to(newest, writes, connection)
        return newest

    def _new_changes(self, before: Sequence[BranchFile], now: Sequence[BranchFile]) -> list[BranchFile]:
        read, present = ([file for file in files if _CHANGE.fullmatch(file.path)] for files in (before, now))
        if present[: len(read)] != read:
            raise ServiceError(
                f"{self.name}: the branch has been deleted or rewritten, and lacks what was read from it before. "
                f"That is still in {self.path}. To go on with the branch as it is, move {self._folder} away; "
                "`stepwatch store copy` can then give it back what it has lost."
            )
        if now and not present:
            raise UserError(
                f"{self.name}: that branch holds other files, and no history. It was left untouched. "
                "End the address with #NAME, for a branch that does not exist yet."
            )
        return present[len(read) :]

    def _apply(self, file: BranchFile, data: bytes, writes: int, connection: sa.Connection) -> int:
        """Returns how many writes there are with this one, which may have several files."""
        number = int("".join(_CHANGE.findall(file.path)[0]))
        try:
            if number > writes:
                raise ValueError("the file before it is missing")
            changes.apply(data, connection)
        except changes.NewerFormat as error:
            raise UserError(
                f"{self.name}: the store has format {error}, and this stepwatch knows formats up to "
                f"{schema.FORMAT}. It was left untouched. Upgrade stepwatch."
            ) from None
        except (*rundir.DAMAGE, sa.exc.IntegrityError, sa.exc.ProgrammingError) as error:
            cause = str(error).partition("\n")[0]
            raise DamagedStore(
                f"{self.name}: {file.path} is damaged ({cause}). Revert the commit that changed the branch by hand."
            ) from None
        return number + 1

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except PushRefused:
            raise
        except ServiceError as error:
            raise ServiceError(
                f"{self.name} cannot be reached: {error} Check the address, and that `git ls-remote` works with it. "
                "A token goes in $STEPWATCH_GIT_TOKEN."
            ) from None


def _position(connection: sa.Connection) -> tuple[str | None, int]:
    head, writes = connection.exec_driver_sql(f"SELECT head, writes FROM {_POSITION}").one()
    return head, writes


def _move_to(commit: str | None, writes: int, connection: sa.Connection) -> None:
    connection.exec_driver_sql(f"UPDATE {_POSITION} SET head = ?, writes = ?", (commit, writes))
