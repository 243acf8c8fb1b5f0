"""A writer in a process of its own: `python -m tests.store.writer MODE URL`."""

import os
import signal
import sys
from itertools import count
from multiprocessing import get_context

import sqlalchemy as sa

from stepwatch import rundir
from stepwatch.cli import main
from stepwatch.flows.judge.record import recorded
from stepwatch.flows.keep.workspace import Workspace
from stepwatch.flows.publish.issues import keep_issues
from stepwatch.flows.publish.notify import notify, webhook
from stepwatch.store.git import branch
from tests.builders import make_run

WRITERS = 16
COMMON = [make_run(night=night, name=f"common{night % 3}") for night in range(9)]


def own(writer):
    return [make_run(1 + writer / 100, night, name=f"case{night}") for night in range(4)]


def at_once(work):
    """Each writer has a home of its own, and prints the words that its work returns."""
    # Alembic is imported once, and not in each writer.
    Workspace(str(rundir.home() / "warm.db")).open_store(write=True).close()
    forks = get_context("fork")
    start = forks.Barrier(WRITERS)

    def write(writer):
        os.environ["STEPWATCH_HOME"] += str(writer)
        start.wait()
        os.write(1, f"{' '.join(work(writer))}\n".encode())

    writers = [forks.Process(target=write, args=(writer,)) for writer in range(WRITERS)]
    for process in writers:
        process.start()
    for process in writers:
        process.join()
    sys.exit(any(process.exitcode for process in writers))


def race(url):
    """All start on a store that does not exist yet. Each prints the ids that it added."""

    def add(writer):
        with Workspace(url).open_store(write=True) as store:
            added = store.add([*own(writer), *COMMON][:: 1 if writer % 2 else -1][:7])
            for run in (*COMMON, *own(writer)):
                added += store.add([run])
        return added

    at_once(add)


def reports(url):
    """All record what is new, post it and keep its issue."""

    def report(_):
        keep_issues(Workspace(url))
        notify(recorded(Workspace(url)), webhook(), Workspace(url))
        return []

    at_once(report)


def die_at_git(url, moment):
    """Be killed at one of the moments before and after each call of git, while saving runs one by one."""
    moments, call = count(), branch.call

    def pass_a_moment():
        if next(moments) == int(moment):
            os.kill(os.getpid(), signal.SIGKILL)

    def mortal(*arguments, **options):
        pass_a_moment()
        printed = call(*arguments, **options)
        pass_a_moment()
        return printed

    branch.call = mortal
    with Workspace(url).open_store() as store:
        missing = store.missing(run.id for run in COMMON)
    for run in COMMON:
        if run.id in missing:
            Workspace(url).save([run])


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
    modes = {"race": race, "reports": reports, "die-after": die_after, "die-at-git": die_at_git}
    modes[sys.argv[1]](*sys.argv[2:])
