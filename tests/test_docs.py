"""The manual stays true: its commands, suites, code and links are checked against the program."""

import re
import shlex
from pathlib import Path

import click
import pytest
import yaml

from stepwatch.cli import main
from stepwatch.suite.load import load_suite
from tests.reading.logs import maxtext, write

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(command=main, words=()):
    yield words, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*words, name))


def parse(line):
    """Raise a usage error for an unknown command or option, or a missing value. No callback runs."""
    words, command = shlex.split(line, comments=True)[1:], main
    while isinstance(command, click.Group) and words and not words[0].startswith("-"):
        command = command.get_command(click.Context(command), words.pop(0))
        assert command, line
    context = click.Context(command)
    command.make_parser(context).parse_args(words)


def command_lines(text):
    for line in text.replace("\\\n", " ").splitlines():
        yield from (
            part.strip() for part in re.split(r"&&| \| | > ", line) if part.strip().startswith("stepwatch ")
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_is_true(page):
    for line in command_lines("\n".join(blocks(page, "sh"))):
        parse(line)
    for text in blocks(page, "yaml"):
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


def test_every_command_has_an_example_and_a_page():
    manual = "\n".join(page.read_text() for page in PAGES)
    for words, command in commands():
        examples = list(command_lines(command.help))
        assert examples, words
        for line in examples:
            parse(line)
        assert " ".join(words) in manual


def test_every_page_is_linked_from_the_readme():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[2:])


def test_the_python_examples_run(cli, capsys):
    cli("import", write("train.log", maxtext()))
    for page in PAGES:
        for code in blocks(page, "python"):
            exec(code, {})
    assert capsys.readouterr().out.count("2.002") == 2


def test_shell_completion(cli, monkeypatch):
    for name, value in {
        "_STEPWATCH_COMPLETE": "bash_complete",
        "COMP_WORDS": "stepwatch ch",
        "COMP_CWORD": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert cli().stdout == "plain,check\n"
