"""`stepwatch init`"""

import click


@click.command("init")
@click.argument("path", default=".", type=click.Path())
@click.option("--schema", is_flag=True, help="Only print the JSON Schema of suites.")
@click.option("--github", is_flag=True, help="Also write GitHub workflows, for each push and each night.")
def command(path: str, schema: bool, github: bool) -> None:
    """Write a suite to start from.

    PATH is a file or a folder; by default suite.yaml is written here.
    Its JSON Schema goes beside it, for editors.

    \b
    Examples:
      stepwatch init && stepwatch run
      stepwatch init --github perf/suite.yaml
    """
    from pathlib import Path

    from stepwatch.suite.starter import schema_text, write_starter

    if schema:
        click.echo(schema_text())
    elif github:
        from stepwatch.flows.github_workflows import write_workflows

        done = write_workflows(Path(path))
        click.echo("\n".join(f"Wrote {file}" for file in done.paths))
        click.echo(
            f"They install stepwatch from {done.source}. Next: commit them."
            if done.source
            else "Next: set the repository variable STEPWATCH_INSTALL to git+https://HOST/OWNER/stepwatch@COMMIT."
        )
    else:
        written = write_starter(Path(path))
        click.echo(f"Wrote {written}. Next: stepwatch run{'' if path == '.' else f' {written}'}")
