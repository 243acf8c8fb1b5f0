"""What the pages show besides their commands: suites, Python, links, and commands inside a sentence."""

import re
import shlex
from pathlib import Path

import click
import pytest
import yaml

from stepwatch.cli import main
from stepwatch.suite.load import load_suite
from tests.manual import reference
from tests.manual.pages import DOCS, EXTENDING, INDEX, README, ROOT, blocks
from tests.reading.logs import maxtext, write

PAGES = [README, ROOT / "CONTRIBUTING.md", *DOCS]


def parse(line):
    """Raise a usage error for an unknown command or option, or a missing value. Nothing runs."""
    words, command = shlex.split(line)[1:], main
    while isinstance(command, click.Group) and words and words[0].islower() and words[0][0] != "-":
        command = command.get_command(click.Context(command), words.pop(0))
    command.make_parser(click.Context(command)).parse_args(words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_is_true(page):
    for line in re.findall(r"`(stepwatch [^`]*)`", page.read_text()):
        parse(line)
    for text in blocks(page, "yaml") if page != EXTENDING else ():
        keys = yaml.safe_load(text)
        if isinstance(keys, dict) and keys.keys() & {"benchmarks", "targets", "checks"}:
            missing = {"name": "name: x", "benchmarks": "benchmarks: [{name: x, command: x}]"}
            load_suite(
                Path(write("suite.yaml", [text, *(line for key, line in missing.items() if key not in keys)]))
            )
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_no_command_hides_in_a_block_that_is_not_run():
    for page in PAGES:
        for language, text in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            assert language in ("sh", "console") or not re.search(r"(?m)^(\$ )?stepwatch ", text), page


def test_every_page_is_in_the_index():
    assert "(docs/README.md)" in README.read_text()
    for page in set(DOCS) - {INDEX}:
        assert f"({page.relative_to(INDEX.parent)})" in INDEX.read_text()


def test_the_reference_is_what_the_code_says():
    for page, text in reference.pages().items():
        assert page.read_text() == text, f"{page.name} is stale: run `make docs`"


def test_the_keys_of_a_run_are_all_described(cli):
    (run,) = cli.json("analyze", write("train.log", maxtext()), "--per-step")["runs"]
    section = (ROOT / "docs/reference/programs.md").read_text().partition("### A run")[2].partition("###")[0]
    rows = re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
    assert set(re.findall(r"\w+", " ".join(rows))) == run.keys()


def test_the_python_examples_run(cli, capsys):
    cli("import", write("train.log", maxtext()))
    for page in PAGES:
        for code in blocks(page, "python") if page != EXTENDING else ():
            exec(code, {})
    assert capsys.readouterr().out.count("2.002") == 2
