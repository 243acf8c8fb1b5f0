"""Into the store and out of it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from stepwatch import rundir
from stepwatch.errors import StepwatchError, UserError, did_you_mean
from stepwatch.model.run import Run, RunInfo
from stepwatch.store.selection import Selection, parse, values_of
from stepwatch.store.store import Store

STORE_FILE = "store.db"
_WRITERS = 32
_RECENT = 200
"""How many runs are searched for the key or name that a mistyped selection meant."""


def open_store(store_url: str | None = None, *, write: bool = False) -> Store:
    """The store at a URL or path, or else the SQLite store in the home folder."""
    return Store(store_url or str(rundir.home() / STORE_FILE), write=write)


def save(runs: Sequence[Run], store_url: str | None = None) -> list[str]:
    """Finish each run's directory, then store the runs. Returns the ids that the store did not have yet.

    If the store fails, the error says that the runs are safe and how to deliver them.
    """
    on_disk = {run.id for run in runs if rundir.is_finished(rundir.path_of(run.id))}
    _write([run for run in runs if run.id not in on_disk])
    rundir.hide_from_git()
    try:
        with open_store(store_url, write=True) as store:
            added = store.add(runs)
    except StepwatchError as error:
        advice = "Deliver what is not stored with `stepwatch store sync` and the same store."
        raise type(error)(
            f"{error} Nothing is lost: every run is in {rundir.home() / 'runs'}. {advice}"
        ) from error
    rewritten = on_disk.intersection(added)  # imported before, perhaps with other options, and never stored
    _write([run for run in runs if run.id in rewritten and not run.command])
    return added


def _write(runs: Sequence[Run]) -> None:
    """Each write waits for the disk, and those that wait together share one flush."""
    with ThreadPoolExecutor(_WRITERS) as pool:
        list(pool.map(rundir.write, runs))


def find(words: Sequence[str], store_url: str | None = None, limit: int | None = None) -> list[RunInfo]:
    """The runs that some words select, oldest first and without their steps. There may be none."""
    selection = parse(*words)
    with open_store(store_url) as store:
        return store.select(selection, limit)


def browse(words: Sequence[str], store_url: str | None, limit: int | None) -> tuple[list[RunInfo], str]:
    """As `find`, with a remark for people if there are no runs, or more than the limit."""
    selection = parse(*words)
    with open_store(store_url) as store:
        runs = store.select(selection, limit and limit + 1)
        if limit and len(runs) > limit:
            return runs[1:], f"These are the newest {limit}. `--limit 0` lists all."
        return runs, "" if runs else why_none(store, selection)


def load(words: Sequence[str], store_url: str | None = None, limit: int | None = None) -> list[Run]:
    """The runs that some words select, oldest first and with their steps. Selecting none is an error."""
    with open_store(store_url) as store:
        return list(store.with_steps(require(store, parse(*words), limit)))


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
    hints = [did_you_mean(word, names) for word in selection.words if word not in names]
    hints += [did_you_mean(key, keys) for key in selection.wanted if key not in keys]
    advice = "".join(hints) or " `stepwatch runs` lists the newest."
    return f"No run in {store.name} matches {selection.text!r}.{advice}"
