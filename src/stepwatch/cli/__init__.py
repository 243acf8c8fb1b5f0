"""The command line: parse arguments, call one function, print.

`--help` imports every command module, so those import anything heavier than click inside their functions.
"""

import errno
import sys
from importlib import import_module
from typing import Any

import click
from click.shell_completion import add_completion_class

from stepwatch.cli import commands, completion, process
from stepwatch.errors import Exit, StepwatchError, did_you_mean
from stepwatch.text import inert

add_completion_class(completion.Bash)

_MAKE_ROOM = ". Make room there and try again; `stepwatch store prune` deletes old logs."
_ADVICE: dict[int | None, str] = {
    errno.ENOSPC: _MAKE_ROOM,
    errno.EDQUOT: _MAKE_ROOM,
    errno.EROFS: ". Name another place; $STEPWATCH_HOME sets where runs are kept.",
}

TASKS = {
    "Every day": ("analyze", "import", "run", "check", "incidents", "incident", "report", "compare"),
    "Set up": ("demo", "init", "list", "doctor"),
    "Find the cause, and make it faster": ("bisect", "profile", "bundle", "tune"),
    "Look at results": ("runs", "show", "table", "detect", "export"),
    "Look after the history": ("invalidate", "mute", "store"),
}
"""Every command, in the order of the help."""


def _command(name: str) -> click.Command:
    module = "import_" if name == "import" else name
    command: click.Command = import_module(f"{commands.__name__}.{module}").command
    return command


class _Commands(click.Group):
    """Finds its commands in `cli/commands`, and turns expected failures into a line and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in TASKS.values() for name in names]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl(
                    [
                        (name.ljust(width), _command(name).get_short_help_str(formatter.width))
                        for name in names
                    ]
                )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, names)}")
        return _command(cmd_name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        process.prepare()
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except StepwatchError as error:
            message, status = str(error), error.status
        except KeyboardInterrupt:
            message, status = "interrupted", Exit.INTERRUPTED
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            message, status = (
                f"{place}{error.strerror or error}{_ADVICE.get(error.errno, '')}",
                Exit.SERVICE_FAILED,
            )
        click.echo(inert(f"stepwatch: {message}"), err=True)
        sys.exit(status)


@click.group("stepwatch", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="stepwatch")
def main() -> None:
    """Benchmark model training, read every step, and learn whether it got slower and why.

    The exit status is 0 when all is well, 1 for a regression, 2 for bad usage or input, 3 for a run that did not
    end ok, 4 when a service or the machine failed, and 130 after an interruption.

    \b
    Examples:
      stepwatch demo
      stepwatch analyze train.log
      stepwatch init && stepwatch run
    """
