"""A writer in a process of its own: `python -m tests.store.writer MODE URL`."""

import os
import signal
import sys
from multiprocessing import get_context

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.cli import main
from stepwatch.flows.keep.workspace import Workspace
from tests.builders import make_run

WRITERS = 16
COMMON = [make_run(night=night, name=f"common{night % 3}") for night in range(9)]


def own(writer):
    return [make_run(1 + writer / 100, night, name=f"case{night}") for night in range(4)]


def race(url):
    """All start at once on a store that does not exist yet. Each prints the ids that it added."""
    Workspace(str(rundir.home() / "warm.db")).open_store(
        write=True
    ).close()  # import Alembic once, not in each writer
    forks = get_context("fork")
    start = forks.Barrier(WRITERS)

    def write(writer):
        start.wait()
        with Workspace(url).open_store(write=True) as store:
            added = store.add([*own(writer), *COMMON][:: 1 if writer % 2 else -1][:7])
            for run in (*COMMON, *own(writer)):
                added += store.add([run])
        os.write(1, f"{' '.join(added)}\n".encode())

    writers = [forks.Process(target=write, args=(writer,)) for writer in range(WRITERS)]
    for process in writers:
        process.start()
    for process in writers:
        process.join()
    sys.exit(any(process.exitcode for process in writers))


def die_after(url, statement, *command):
    """Be killed just after the database has carried out a statement that begins so, in a command or in saving runs."""

    @sa.event.listens_for(sa.Engine, "after_cursor_execute")
    def kill(connection, cursor, sent, *rest):
        if sent.strip().startswith(statement):
            os.kill(os.getpid(), signal.SIGKILL)

    if command:
        main([*command, "--store", url])
    Workspace(url).save(COMMON)


if __name__ == "__main__":
    {"race": race, "die-after": die_after}[sys.argv[1]](*sys.argv[2:])
