"""The workspace: the home folder, the store and the CI context. A command makes one and passes it down."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from stepwatch import rundir
from stepwatch.errors import ServiceError, StepwatchError, UserError, did_you_mean
from stepwatch.flows.keep import decision_files, event_files, packs, post_files
from stepwatch.model.run import Context, Run, RunInfo
from stepwatch.services.context import current_context
from stepwatch.store.database import DamagedStore, NotAStore, check_address
from stepwatch.store.decisions import read_decisions
from stepwatch.store.git.address import is_git, parse_address
from stepwatch.store.record import read_events
from stepwatch.store.selection import SIGNS, Selection, parse, values_of
from stepwatch.store.store import Store
from stepwatch.suite.named_store import store_of

STORE_FILE = "store.db"
_ADDRESS = re.compile(r"[\w+]+://")
_WRITERS = 32
_RECENT = 200
"""How many runs are searched for the key or name that a mistyped selection meant."""


@dataclass(frozen=True, repr=False)
class Workspace:
    """Nothing is contacted until it is needed, so that a store which is down stops no training."""

    store_url: str | None = None
    """A database URL, git+URL or an SQLite file. None is the SQLite store in the home folder."""

    @classmethod
    def named(cls, url: str | None, suite: Path | None = None) -> "Workspace":
        """With the store that was given, or else that of the suite at a path, or of the one here."""
        return cls(url or store_of(suite or Path()))

    @property
    def home(self) -> Path:
        return rundir.home()

    @cached_property
    def context(self) -> Context:
        """Where in version control and CI this command runs."""
        return current_context(Path.cwd())

    def check_store_address(self) -> None:
        """Refuse an address that can never work, before any time is spent on training."""
        if self.store_url and is_git(self.store_url):
            parse_address(self.store_url)
        elif self.store_url:
            check_address(self.store_url)

    @cached_property
    def store_key(self) -> str:
        """A hash of the store's address without the user, the password and most options, which may be wrong."""
        url = self.store_url or ""
        if is_git(url):
            return rundir.content_id(parse_address(url).name)
        if url and "://" not in url:
            url = str(rundir.expanded(url).resolve())
        where = re.findall(r"[?&]((?:host|port|dbname|service|unix_socket)=[^&]*)", url)
        return rundir.content_id(re.sub(r"(?<=//).*@|\?.*", "", url), sorted(where))

    def open_store(self, *, write: bool = False) -> Store:
        """When it is upgraded, the home gets the decisions, events and posts as they now are."""
        store = Store(self.store_url or str(self.home / STORE_FILE), write=write)
        if write and 0 < store.found_format < store.format:
            with suppress(OSError, DamagedStore):  # neither must keep runs out of the store
                decision_files.write(read_decisions(store), self.store_key)
                event_files.write(read_events(store), self.store_key)
                post_files.save(store, self.store_key)
        return store

    def open_store_to_judge(self) -> Store:
        """Format 1 lacks tables that the gate reads, so it is upgraded first."""
        store = self.open_store()
        if store.format != 1:
            return store
        store.close()
        try:
            return self.open_store(write=True)
        except ServiceError as error:
            raise ServiceError(
                f"{error} The store has format 1, and must be upgraded before it is judged: "
                "run `stepwatch store sync` once as a user who may write to it."
            ) from error

    def selection(self, *words: str) -> Selection:
        """What some words select. The name of a stored case stands for that case, whatever signs it holds."""
        if not any(sign in word for word in words for sign in SIGNS):
            return parse(*words)
        with self.open_store() as store:
            return parse(*words, cases=store.titles())

    def save(self, runs: Sequence[Run]) -> list[str]:
        """Finish each run's directory, then store the runs. Returns the ids that the store did not have yet.

        If the store fails, the error says that the runs are safe and how to deliver them.
        """
        on_disk = {run.id for run in runs if rundir.is_finished(rundir.path_of(run.id))}
        _write([run for run in runs if run.id not in on_disk])
        rundir.hide_from_git()
        with self.delivering() as store:
            added = store.add(runs)
        rewritten = on_disk.intersection(
            added
        )  # imported before, perhaps with other options, and never stored
        _write([run for run in runs if run.id in rewritten and not run.command])
        return added

    def save_packed(self, runs: Sequence[Run]) -> list[str]:
        """As `save`, for many runs without steps: they get one file, and one transaction."""
        documents = packs.write(runs)
        rundir.hide_from_git()
        with self.delivering() as store:
            return store.add_together(runs, documents)

    @contextmanager
    def delivering(self) -> Iterator[Store]:
        """The store, for runs that the home has. Its error says so."""
        try:
            with self.open_store(write=True) as store:
                yield store
        except StepwatchError as error:
            message = f"{error} Nothing is lost: every run is in {self.home}."
            if not isinstance(error, DamagedStore | NotAStore):
                message += " Deliver what is not stored with `stepwatch store sync` and the same store."
            raise type(error)(message) from error

    def find(self, words: Sequence[str] = (), limit: int | None = None) -> list[RunInfo]:
        """The runs that some words select, oldest first and without their steps. There may be none."""
        selection = self.selection(*words)
        with self.open_store() as store:
            return store.select(selection, limit)

    def browse(self, words: Sequence[str], limit: int | None) -> tuple[list[RunInfo], str]:
        """As `find`, with a remark for people if there are no runs, or more than the limit."""
        selection = self.selection(*words)
        with self.open_store() as store:
            runs = store.select(selection, limit and limit + 1)
            if limit and len(runs) > limit:
                return runs[1:], f"These are the newest {limit}. `--limit 0` lists all."
            return runs, "" if runs else why_none(store, selection)

    def load(self, words: Sequence[str] = (), limit: int | None = None) -> list[Run]:
        """The runs that some words select, oldest first and with their steps. Selecting none is an error."""
        with self.open_store() as store:
            return list(store.with_steps(require(store, self.selection(*words), limit)))


def names_a_path(text: str) -> bool:
    """Whether an argument that may be either names files, and not stored runs."""
    try:
        return text == "-" or bool(_ADDRESS.match(text)) or Path(text).exists()
    except OSError:  # too long for a file's name, which a selection may be
        return False


def _write(runs: Sequence[Run]) -> None:
    """Each write waits for the disk, and those that wait together share one flush."""
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(rundir.write, runs))


def require(store: Store, selection: Selection, limit: int | None = None) -> list[RunInfo]:
    """The selected runs of an open store. Selecting none is an error."""
    found = store.select(selection, limit)
    if not found:
        raise UserError(why_none(store, selection))
    return found


def why_none(store: Store, selection: Selection) -> str:
    """What to tell someone whose selection holds no run."""
    recent = store.select(Selection(), _RECENT)
    if not recent:
        return f"{store.name} holds no runs yet. Add some with `stepwatch run` or `stepwatch import`."
    names = sorted({series["name"] for series in store.series().values()})
    keys = sorted({key for run in recent for key in values_of(run)})
    hints = [did_you_mean(word, names) for word in selection.words if word not in names and "[" not in word]
    hints += [did_you_mean(key, keys) for key in selection.wanted if key not in keys]
    advice = "".join(hints) or " `stepwatch runs` lists the newest."
    return f"No run in {store.name} matches {selection.text!r}.{advice}"
