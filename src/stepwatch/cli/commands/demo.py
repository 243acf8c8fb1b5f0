"""`stepwatch demo`"""

import click

from stepwatch.cli import options


@click.command("demo")
@options.as_json
def command(as_json: bool) -> None:
    """Train a small transformer for real, and show its step times.

    \b
    Example:
      stepwatch demo
    """
    from stepwatch.cli.running import finish
    from stepwatch.flows.demo import demo

    finish(demo(), as_json)
