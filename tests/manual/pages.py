"""The manual as data: its pages, their code blocks, and the commands with their help."""

import re
from pathlib import Path

import click

from stepwatch.cli import main

ROOT = Path(__file__).parents[2]
README, DOCS = ROOT / "README.md", sorted((ROOT / "docs").rglob("*.md"))
INDEX = ROOT / "docs/README.md"
EXTENDING, TUTORIAL = ROOT / "docs/reference/extending.md", ROOT / "docs/guide/tutorial.md"
PYTORCH = ROOT / "docs/guide/pytorch.md"
COMMANDS, SUITE_KEYS = ROOT / "docs/reference/commands.md", ROOT / "docs/reference/suite-keys.md"


def blocks(page, language):
    return re.findall(rf"^```(?:{language})\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(command=main, words=()):
    yield words, command
    for name in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from commands(command.get_command(None, name), (*words, name))


def steps_of(block):
    """Each command of a block, with its output if the block shows that: a `$ ` then marks the commands."""
    block = re.sub(r" *\\\n *", " ", block)
    if block.startswith("$ "):
        return [tuple(step.split("\n", 1)) for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]]
    lines = (re.sub(r"(^|\s+)# .*", "", line).strip() for line in block.splitlines())
    return [(part, None) for line in lines if line for part in line.split(" && ")]


def help_examples(command):
    """The steps of each example at the end of a command's help."""
    shown = re.search(r"Examples?:\n(.*)", command.help, re.DOTALL)
    return [steps_of(line) for line in re.split(r"(?<!\\)\n", shown[1].strip())] if shown else []
