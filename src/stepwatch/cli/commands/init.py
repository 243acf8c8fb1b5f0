"""`stepwatch init`"""

import click


@click.command("init")
@click.argument("path", default=".", type=click.Path())
@click.option("--schema", is_flag=True, help="Only print the JSON Schema of suites.")
def command(path: str, schema: bool) -> None:
    """Write a suite to start from.

    PATH is a file or a folder; by default suite.yaml is written here.
    Its JSON Schema goes beside it, for editors.

    \b
    Example:
      stepwatch init && stepwatch run
    """
    from pathlib import Path

    from stepwatch.suite.starter import schema_text, write_starter

    if schema:
        click.echo(schema_text())
    else:
        written = write_starter(Path(path))
        click.echo(f"Wrote {written}. Next: stepwatch run{'' if path == '.' else f' {written}'}")
