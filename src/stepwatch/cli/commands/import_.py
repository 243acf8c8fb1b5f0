import sys
from typing import TYPE_CHECKING, Any

import click

from stepwatch.cli import options, suites
from stepwatch.cli.output import notes_to_json, print_json, tell, warn
from stepwatch.cli.results import list_runs, print_runs
from stepwatch.cli.values import suite_file_or_name
from stepwatch.errors import Exit, UserError
from stepwatch.text import count

if TYPE_CHECKING:
    from datetime import datetime

    from stepwatch.flows.keep.workspace import Workspace
    from stepwatch.flows.transfer.intake import Imported

_LISTED = 20


def _time(ctx: click.Context, param: click.Parameter, text: str | None) -> "datetime | None":
    from stepwatch.readers.documents.spelling import parse_time

    try:
        return None if text is None else parse_time(text, ctx.params.get("dates"))
    except ValueError as error:
        raise click.BadParameter(f"{text!r} {error}") from None


@click.command("import", short_help="Store the runs in logs or in other tools' results.")
@options.paths
@click.option("--name", metavar="NAME", help="The benchmark's name, in place of the file's.")
@click.option("--time", metavar="TIME", callback=_time, help="When the runs began, such as 2026-03-31T22:00.")
@options.key_values("--label", "labels", help="Label the runs. Repeatable.")
@options.file(
    "--suite",
    metavar="NAME|FILE",
    callback=suite_file_or_name,
    help="The suite, by its name or its file. The runs belong to it, and it need not have a file.",
)
@click.option("--branch", metavar="NAME", help="The branch that the runs measured.")
@options.suspects
@options.accelerator
@options.warmup
@options.pattern
@options.key_values(
    "--rename",
    metavar="OLD=NEW",
    help="Rename a benchmark or an accelerator of another tool's results. Repeatable.",
)
@click.option(
    "--label-from", metavar="KEY", multiple=True, help="Make a label of a version or a column. Repeatable."
)
@click.option(
    "--metric", metavar="NAME", help="What a plain table's value is: any metric. By default step_time."
)
@options.decimal
@click.option("--dates", type=click.Choice(["dmy", "mdy"]), is_eager=True, help="The order in 01/02/2026.")
@click.option("--restore", is_flag=True, help="Bring back runs that were removed or superseded.")
@options.store
@options.as_json
def command(paths: tuple[str, ...], workspace: "Workspace", as_json: bool, **given: Any) -> None:
    """Store the runs in logs, run directories or other tools' results. Importing twice adds nothing.

    A PATH is what `analyze` reads; a folder or archive of run directories; a summary.json, a perf.csv or a CSV
    of date, name and value; github-action-benchmark's data.js; rocm-jax-db or a mysql:// URL; or bigquery://PROJECT/DATASET.

    \b
    Examples:
      stepwatch import train.log --name llama2_7b --label jax=0.8.2
      stepwatch import summary.json --time 2026-03-31
      stepwatch import rocm-jax-db --rename gfx942=MI300X
    """
    from stepwatch.exchange.files import Hints
    from stepwatch.flows.judge.record import record_all
    from stepwatch.flows.read.own_metrics import with_own_metrics
    from stepwatch.flows.transfer.importing import ImportOptions, import_runs
    from stepwatch.model.run import Context, Declared

    suite_name, suite_file = suites.name_and_file(given["suite"])
    declared = Declared(
        **{key: given[key] for key in ("name", "time", "labels", "suspects", "warmup", "pattern")},
        suite=suite_name,
        facts={"accelerator": given["accelerator"]} if given["accelerator"] else {},
        context=Context(branch=given["branch"]),
    )
    declared = with_own_metrics(declared, suite_file, warn)
    hints = Hints(given["decimal"], given["dates"], given["metric"], declared.control.metrics)
    chosen = ImportOptions(
        declared=declared,
        rename=given["rename"],
        label_from=given["label_from"],
        hints=hints,
        restore=given["restore"],
    )
    imported = import_runs(paths, chosen, workspace, keep_all=as_json)
    _print(imported, as_json)
    if imported.added:
        warn(record_all(workspace, suite_file))
    if imported.problems:
        raise UserError(
            f"{count(len(imported.problems), 'record')} could not be read. Mend and import again."
        )
    if imported.failed:
        sys.exit(Exit.RUN_FAILED)


def _print(imported: "Imported", as_json: bool) -> None:
    from stepwatch.model.wire import run_to_json

    runs, added = imported.runs, len(imported.added)
    cases = {(run.name, *run.labels.items()) for run in runs}
    if as_json:
        documents, notes = [run_to_json(run) for run in runs], notes_to_json(imported.notes)
        print_json(runs=documents, added=imported.added, problems=imported.problems, warnings=notes)
    elif 0 < imported.total == len(cases) <= _LISTED:
        print_runs(runs, as_json)
    else:
        list_runs(sorted(runs, key=lambda run: run.time)[-_LISTED:], as_json)
    warn(imported.notes)
    tell(*imported.problems)
    failed = imported.failed
    remark = f" {failed:,} did not end ok, and will stay out of baselines." if failed else ""
    tell(f"Added {count(added, 'run')}; {imported.total - added:,} already stored.{remark}")
