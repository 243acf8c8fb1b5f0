"""Each argument and option that several commands have. It means the same in all of them."""

from collections.abc import Callable
from typing import Any

import click

from stepwatch.cli.completion import files
from stepwatch.cli.values import duration, pairs, share, suite_file, workspace

Decorator = Callable[[Callable[..., None]], Callable[..., None]]

SELECTION = (
    "A SELECTION is made of names, run ids and KEY=VALUE terms, joined by commas or spaces. A key is a label, a "
    "fact, a package, or one of suite, branch, outcome, since, until and latest (so many of each case)."
)
SUITE = "SUITE is a file, a folder or `catalogue`. By default it is suite.yaml here."


def together(*decorators: Decorator) -> Decorator:
    """Several options as one, in the order in which the help lists them."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def path(name: str, **more: Any) -> Decorator:
    """An argument that may be a path, and so is completed as one."""
    return click.argument(name, shell_complete=files, **more)


def file(*names: str, metavar: str = "FILE", **more: Any) -> Decorator:
    """An option that may be a path, and so is completed as one."""
    return click.option(*names, metavar=metavar, shell_complete=files, **more)


def key_values(*names: str, metavar: str = "KEY=VALUE", **more: Any) -> Decorator:
    """A repeatable option that becomes a dictionary."""
    return click.option(*names, metavar=metavar, multiple=True, callback=pairs, **more)


def output(remark: str, default: str | None = None) -> Decorator:
    return file("-o", "--output", default=default, help=f"The file to write. {remark}")


paths = path("paths", metavar="PATH...", nargs=-1, required=True)
sides = together(path("a"), path("b"))
selection = path("selection", nargs=-1)
needed_selection = path("selection", nargs=-1, required=True)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
store = file(
    "--store",
    "workspace",
    callback=workspace,
    metavar="URL",
    envvar="STEPWATCH_STORE",
    show_envvar=True,
    help="Where the history is: git+URL[#BRANCH], a database or an SQLite file. "
    "By default the suite's `store`, or else a file in $STEPWATCH_HOME.",
)
dry_run = click.option("--dry-run", is_flag=True, help="Print what would be done, and do nothing.")
per_step = click.option("--per-step", is_flag=True, help="Include every step.")

# Reading logs and tables.
warmup = click.option(
    "--warmup",
    metavar="N",
    type=click.IntRange(min=0),
    help="Leave out exactly the first N steps, in place of finding the warm-up.",
)
accelerator = click.option("--accelerator", metavar="NAME", help="The GPU or TPU, such as MI300X or v5p.")
suspects = key_values(
    "--suspect", "suspects", help="State a version, image or commit that the log does not show. Repeatable."
)
pattern = click.option(
    "--pattern",
    metavar="REGEX",
    help=r"The step line of a trainer that is not recognised, such as 'iter (?P<step>\d+) took (?P<ms>[\d.]+)'.",
)
decimal = click.option(
    "--decimal", type=click.Choice([".", ","]), help="A table's decimal mark, where the file leaves doubt."
)

# Judging.
checks = file(
    "--suite",
    metavar="NAME|FILE",
    callback=suite_file,
    help="The suite, by its name or its file. Its checks and metrics apply. By default suite.yaml here.",
)
min_change = click.option(
    "--min-change",
    metavar="SHARE",
    callback=share,
    help="The smallest change of interest, such as 1%. By default 0.5%, unless a suite's checks apply.",
)
per_token = click.option(
    "--per-token", is_flag=True, help="Go by tokens/s per device, even across workloads or hardware."
)

reason = click.option(
    "--reason", metavar="WHY", default="", help="Why. It is kept with who said it and when."
)

# Launching.
overrides = key_values(
    "--set",
    "overrides",
    help="Change a setting, image, nodes, nic, config, matrix.KEY, env.NAME or source.NAME. Repeatable.",
)
cases = together(
    path("suite", required=False),
    click.option(
        "--tags", metavar="TAG,...", multiple=True, help="Only benchmarks with any of these tags or names."
    ),
    click.option("--target", metavar="NAME", help="Where to run. By default the suite's first target."),
    accelerator,
    overrides,
)
"""What `cli.suites` makes cases of, with `time_limits` where a command has those too."""
time_limits = together(
    click.option(
        "--timeout",
        metavar="TIME",
        callback=duration,
        help="End a run after so long: seconds, or such as 30m.",
    ),
    click.option(
        "--hang-timeout", metavar="TIME", callback=duration, help="End a run with no new step for so long."
    ),
)
live_output = click.option("--live-output", is_flag=True, help="Pass on what the jobs print.")
profile = click.option(
    "--profile",
    type=click.Choice(["jax", "torch", "rocprofv3", "nsys"]),
    help="Keep a profile. A profiled run never enters a baseline.",
)
max_pairs = click.option(
    "--max-pairs",
    metavar="N",
    type=click.IntRange(4, 1000),
    help="The most pairs of runs in one comparison. By default 30.",
)
budget = click.option("--budget", metavar="TIME", callback=duration, help="Stop starting runs after so long.")
leaving = together(
    dry_run,
    click.option(
        "--detach", is_flag=True, help="Submit to Slurm or Kubernetes, and leave the rest to --resume."
    ),
    click.option(
        "--resume", is_flag=True, help="Carry on after an interruption: nothing that finished runs again."
    ),
)
"""What every command that launches runs takes."""
restart = click.option("--restart", is_flag=True, help="Do not use the runs of an unfinished search.")
