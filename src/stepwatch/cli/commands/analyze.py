import click

from stepwatch.cli import options


@click.command("analyze", short_help="Read logs, TensorBoard files or folders; store nothing.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.warmup
@options.accelerator
@options.pattern
@click.option("--include-tag", metavar="REGEX", multiple=True, help="Read only these TensorBoard scalars.")
@click.option("--exclude-tag", metavar="REGEX", multiple=True, help="Leave these TensorBoard scalars out.")
@click.option("--per-step", is_flag=True, help="Show every step too.")
@options.as_json
def command(
    paths: tuple[str, ...],
    warmup: int | None,
    accelerator: str | None,
    pattern: str | None,
    include_tag: tuple[str, ...],
    exclude_tag: tuple[str, ...],
    per_step: bool,
    as_json: bool,
) -> None:
    """Read what a training left behind, and show its step times or why it died.

    PATH is a log, a TensorBoard event file, a folder, an archive, a gs:// or s3:// address, or - for standard
    input. The trainer is recognised from the content.

    \b
    Examples:
      stepwatch analyze train.log
      stepwatch analyze results/ --accelerator MI300X --json
    """
    from stepwatch.cli.output import exit_unless_ok, print_runs
    from stepwatch.flows.analyze import analyze
    from stepwatch.flows.files import TagFilter
    from stepwatch.model.run import Declared
    from stepwatch.readers.accelerators import require_accelerator

    facts = {"accelerator": require_accelerator(accelerator).name} if accelerator else {}
    runs = analyze(
        paths, Declared(facts=facts, warmup=warmup, pattern=pattern), TagFilter(include_tag, exclude_tag)
    )
    print_runs(runs, as_json, per_step)
    exit_unless_ok(runs)
