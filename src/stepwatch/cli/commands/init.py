import click

from stepwatch.cli import options
from stepwatch.cli.output import print_json


@click.command("init")
@options.path("path", default=".")
@click.option("--schema", is_flag=True, help="Only print the JSON Schema of suites.")
@click.option("--github", is_flag=True, help="Also write GitHub workflows, for each push and each night.")
@click.option("--issues", is_flag=True, help="In GitHub Actions, keep one issue for each incident.")
@click.option("--pages", is_flag=True, help="Publish the dashboard on GitHub Pages, and link to it.")
@options.as_json
def command(path: str, schema: bool, github: bool, issues: bool, pages: bool, as_json: bool) -> None:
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

    if (issues or pages) and not github:
        raise click.UsageError("--issues and --pages are for the workflows. Give --github too.")
    if schema:
        click.echo(schema_text())
        return
    if github:
        from stepwatch.flows.github_workflows import write_workflows

        done = write_workflows(Path(path), issues, pages)
        written = done.paths
        advice = f"\nThey take {done.branch} for the default branch."
        if pages:
            advice += " In the repository's settings, make GitHub Actions the source of Pages."
        advice += (
            f"\nThey install stepwatch from {done.source}. Next: commit them."
            if done.source
            else "\nNext: set the repository variable STEPWATCH_INSTALL to git+https://HOST/OWNER/stepwatch@COMMIT."
        )
    else:
        written = [write_starter(Path(path))]
        advice = f". Next: stepwatch run{'' if path == '.' else f' {written[0]}'}"
    if as_json:
        print_json(written=list(map(str, written)))
    else:
        click.echo("\n".join(f"Wrote {file}" for file in written) + advice)
