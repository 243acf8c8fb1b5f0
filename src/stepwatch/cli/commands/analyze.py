import click

from stepwatch.cli import options, process
from stepwatch.cli.output import tell_notes, warn
from stepwatch.cli.results import exit_unless_ok, print_runs


@click.command("analyze", short_help="Read logs, TensorBoard files or folders; store nothing.")
@options.paths
@options.warmup
@options.accelerator
@options.pattern
@click.option(
    "--include-tag", metavar="REGEX", multiple=True, help="Read only these TensorBoard scalars. Repeatable."
)
@click.option(
    "--exclude-tag", metavar="REGEX", multiple=True, help="Leave these TensorBoard scalars out. Repeatable."
)
@options.checks
@options.per_step
@options.file("--summary-json", help="Also write the ROCm JAX workflow's summary.json.")
@options.as_json
def command(
    paths: tuple[str, ...],
    warmup: int | None,
    accelerator: str | None,
    pattern: str | None,
    include_tag: tuple[str, ...],
    exclude_tag: tuple[str, ...],
    suite: str | None,
    per_step: bool,
    summary_json: str | None,
    as_json: bool,
) -> None:
    """Read what a training left behind, and show its step times or why it died.

    PATH is a log, a TensorBoard event file, a W&B or MLflow store, a CSV file of steps, a folder, an archive,
    a gs:// or s3:// address, an MLflow server's, or - for standard input. The trainer is recognised from the content.

    \b
    Examples:
      stepwatch analyze train.log
      stepwatch analyze results/ --accelerator MI300X --json
      stepwatch analyze logs_*.log --summary-json summary.json
    """
    from pathlib import Path

    process.import_numpy_without_threads()
    from stepwatch.flows.read.analyze import analyze_each
    from stepwatch.flows.read.files import TagFilter
    from stepwatch.flows.read.own_metrics import with_own_metrics
    from stepwatch.model.run import Declared
    from stepwatch.readers.accelerators import require_accelerator

    facts = {"accelerator": require_accelerator(accelerator).name} if accelerator else {}
    declared = Declared(facts=facts, warmup=warmup, pattern=pattern)
    declared = with_own_metrics(declared, Path(suite) if suite else None, warn)
    runs, problems = analyze_each(paths, declared, TagFilter(include_tag, exclude_tag))
    if summary_json and runs:  # one model's empty log must not cost the others their figures
        from stepwatch.flows.transfer import export
        from stepwatch.services import outputs

        text, notes = export.summary_of_logs(runs, warmup)
        outputs.write(summary_json, text)
        tell_notes(notes)
    if problems:
        raise problems[0]
    print_runs(runs, as_json, per_step, Path(suite) if suite else None)
    exit_unless_ok(runs)
