from typing import TYPE_CHECKING

import click

from stepwatch.cli import options
from stepwatch.cli.output import notes_to_json, print_json, tell, warn
from stepwatch.cli.results import list_runs
from stepwatch.errors import UserError
from stepwatch.text import count, printable

if TYPE_CHECKING:
    from stepwatch.flows.keep.upkeep import Moved
    from stepwatch.flows.keep.workspace import Workspace


@click.group("store")
def command() -> None:
    """Deliver, copy, prune or remove stored runs, or repair the store.

    \b
    Examples:
      stepwatch store sync --store mysql://ci@db.example.com/perf
      stepwatch store copy postgresql://ci@db.example.com/perf
      stepwatch store prune until=90d
    """


@command.command(short_help="Store what the home has and the store lacks.")
@options.store
@options.as_json
def sync(workspace: "Workspace", as_json: bool) -> None:
    """Store the runs and decisions of the home that the store lacks, and bring its SQL views up to date.

    \b
    Example:
      stepwatch store sync --store mysql://ci@db.example.com/perf
    """
    from stepwatch.flows.judge.record import record_all
    from stepwatch.flows.keep import upkeep

    moved = upkeep.sync(workspace)
    moved.warnings += record_all(workspace)
    _report(moved, as_json)


@command.command(short_help="Add stored runs to another store.", epilog=options.SELECTION)
@options.path("destination")
@options.selection
@options.store
@options.as_json
def copy(destination: str, selection: tuple[str, ...], workspace: "Workspace", as_json: bool) -> None:
    """Add the store's runs and decisions to the store at DESTINATION, a URL or a file.

    \b
    Examples:
      stepwatch store copy postgresql://ci@db.example.com/perf
      stepwatch store copy recent.db since=30d --store mysql://me@db.example.com/perf
    """
    from stepwatch.flows.judge.record import record_all
    from stepwatch.flows.keep import upkeep
    from stepwatch.flows.keep.workspace import Workspace

    moved = upkeep.copy(workspace, destination, selection)
    moved.warnings += record_all(Workspace(destination))
    _report(moved, as_json)


@command.command(epilog=options.SELECTION)
@options.needed_selection
@options.dry_run
@options.store
@options.as_json
def prune(selection: tuple[str, ...], dry_run: bool, workspace: "Workspace", as_json: bool) -> None:
    """Delete the logs and profiles of the selected runs. Their figures and steps stay.

    \b
    Example:
      stepwatch store prune until=90d outcome=ok
    """
    from stepwatch.flows.keep import upkeep

    sizes = upkeep.prune(workspace, selection, dry_run)
    if as_json:
        print_json(
            dry_run=dry_run, paths=[{"path": str(path), "bytes": size} for path, size in sizes.items()]
        )
    elif dry_run and sizes:
        click.echo("\n".join(printable(str(path)) for path in sizes))
    runs = count(len({path.parent for path in sizes}), "run")
    tell(f"{'Would free' if dry_run else 'Freed'} {sum(sizes.values()) / 1e6:,.1f} MB of {runs}.")


@command.command(short_help="Delete the selected runs for good.", epilog=options.SELECTION)
@options.needed_selection
@click.option("--yes", is_flag=True, help="Do it. Without this, the runs are only listed.")
@options.store
@options.as_json
def remove(selection: tuple[str, ...], yes: bool, workspace: "Workspace", as_json: bool) -> None:
    """Delete the selected runs for good, with their directories, as after a mistaken import.

    They stay out if the same files are imported again, unless with other options or with --restore.

    \b
    Example:
      stepwatch store remove gpt3_6b since=7d --yes
    """
    from stepwatch.flows.judge.record import record_all
    from stepwatch.flows.keep import upkeep

    runs = upkeep.remove(workspace, selection, dry_run=not yes)
    warn(record_all(workspace) if yes else ())
    list_runs(runs, as_json)
    amount = count(len(runs), "run")
    tell(f"Removed {amount}." if yes else f"Nothing was removed. Add --yes to remove {amount}.")


@command.command(short_help="Rebuild a damaged SQLite store.")
@options.store
@options.as_json
def repair(workspace: "Workspace", as_json: bool) -> None:
    """Rebuild a damaged SQLite store from the home and from what can still be read of it. The old file is kept.

    \b
    Example:
      stepwatch store repair
    """
    from stepwatch.flows.keep.repair import repair

    done = repair(workspace)
    if as_json:
        print_json(**vars(done))
    tell(
        f"Rebuilt {done.store} with {count(done.from_home, 'run')} from the home and {done.from_file:,} "
        f"from the old file, which is now {done.kept}."
    )
    elsewhere = "Run `stepwatch store sync` in any other home that has used this store."
    if not done.listed_all:
        tell(f"The old file no longer tells which runs it had. {elsewhere}")
    if done.lost:
        done.problems.append(
            f"{count(len(done.lost), 'run')} could not be read, such as {done.lost[0]}. {elsewhere}"
        )
    if done.problems:
        raise UserError("\n".join(done.problems))


def _report(moved: "Moved", as_json: bool) -> None:
    if as_json:
        print_json(**vars(moved) | {"warnings": notes_to_json(moved.warnings)})
    warn(moved.warnings)
    tell(f"Added {count(moved.added, 'run')} to {moved.store}; {moved.present:,} already there.")
    if moved.problems:
        raise UserError("\n".join(moved.problems))
