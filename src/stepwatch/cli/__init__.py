"""The command line: parse arguments, call one function, print.

`--help` imports every command module, so those import anything heavier than click inside their functions.
"""

import errno
import os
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


class _Commands(click.Group):
    """Finds its commands in `cli/commands`, and turns expected failures into a line and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        files = os.listdir(commands.__path__[0])  # noqa: PTH208 - importing pathlib slows every start
        return sorted(name[:-3].rstrip("_") for name in files if name.endswith(".py") and name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        names = self.list_commands(ctx)
        if cmd_name not in names:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command {cmd_name!r}.{did_you_mean(cmd_name, names)}")
        module = "import_" if cmd_name == "import" else cmd_name
        command: click.Command = import_module(f"{commands.__name__}.{module}").command
        return command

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
