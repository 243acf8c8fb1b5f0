"""Options that mean the same in every command that has them."""

import click


def pairs(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """The callback of a repeatable KEY=VALUE option."""
    found = {}
    for text in values:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise click.BadParameter(f"{text!r} is not KEY=VALUE")
        found[key] = value
    return found


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
store = click.option(
    "--store",
    metavar="URL",
    envvar="STEPWATCH_STORE",
    show_envvar=True,
    help="A database to use in place of the SQLite store in $STEPWATCH_HOME.",
)
label = click.option(
    "--label",
    "labels",
    metavar="KEY=VALUE",
    multiple=True,
    callback=pairs,
    help="Label the runs. Repeatable.",
)
warmup = click.option(
    "--warmup",
    metavar="N",
    type=click.IntRange(min=0),
    help="Leave out exactly the first N steps, in place of finding the warm-up.",
)
accelerator = click.option("--accelerator", metavar="NAME", help="The GPU or TPU, such as MI300X or v5p.")
profile = click.option(
    "--profile",
    type=click.Choice(["jax", "rocprofv3", "nsys"]),
    help="Keep a profile. A profiled run never enters a baseline.",
)
pattern = click.option(
    "--pattern",
    metavar="REGEX",
    help=r"The step line of a trainer that is not recognised, such as 'iter (?P<step>\d+) took (?P<ms>[\d.]+)'.",
)
