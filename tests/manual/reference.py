"""The reference of commands and of suite keys, written from the code. `make docs` renews both pages."""

import inspect
import re
from collections import Counter

import click

from stepwatch.cli import TASKS
from stepwatch.suite.schema import json_schema
from tests.manual.pages import COMMANDS, SUITE_KEYS, commands

MARK = "<!-- `make docs` writes the rest of this page from the code. -->"
SHARED_FROM = 2
"""An option of so many commands is described once."""
PLACES = {
    "Suite": ("The top level", None),
    "Benchmark": ("A benchmark", "Defaults"),
    "Defaults": ("A benchmark or `defaults`", "Tunable"),
    "Tunable": ("Common keys", None),
    "OnAccelerator": ("An entry of `accelerators`", "Tunable"),
    "Matrix": ("`matrix`", None),
    "OwnMetric": ("An entry of `metrics`", None),
    "Figures": ("An entry of `reference`", None),
    "Checks": ("`checks`", None),
    "Target": ("A target", "Tunable"),
    "Container": ("`container`", None),
    "Login": ("`login`", None),
    "Slurm": ("`slurm`", None),
    "Kubernetes": ("`kubernetes`", None),
    "Source": ("A source", None),
    "Build": ("A build", None),
    "Export": ("An export", None),
}
"""For each model of the schema: where in a suite it stands, and the model whose keys it has too."""


def pages():
    """The text that each page should have."""
    parts = {COMMANDS: _commands(), SUITE_KEYS: _suite_keys()}
    return {
        page: "\n\n".join([page.read_text().partition(MARK)[0] + MARK, *text]) + "\n"
        for page, text in parts.items()
    }


def _table(headings, rows):
    cells = ([" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in rows)
    lines = [f"| {' | '.join(row)} |" for row in (headings, *cells)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])


def _link(heading):
    return f"[{heading}](#{re.sub(r'[^a-z_ -]', '', heading.lower()).replace(' ', '-')})"


def _options(command):
    """Each option's flag with its value, and its help. Click's own layout differs between its releases."""
    options = [param for param in command.params if isinstance(param, click.Option) and not param.hidden]
    options = [each for each in options if each.name != "as_json"]  # every command has it
    return [(f"{max(each.opts, key=len)} {_value(each)}".strip(), each.help) for each in options]


def _value(option):
    if option.is_flag:
        return ""
    return option.metavar or "|".join(getattr(option.type, "choices", [option.type.name.upper()]))


def _escaped(text):
    """Help is plain text, and must not be taken for Markdown."""
    return re.sub(r"[\\<*]", r"\\\g<0>", text)


def _option_table(options):
    return _table(["Option", "Meaning"], [(f"`{flag}`", _escaped(meaning)) for flag, meaning in options])


def _commands():
    named = {" ".join(words): command for words, command in commands() if words}
    uses = Counter(option for command in named.values() for option in _options(command))
    shared = sorted(option for option, count in uses.items() if count >= SHARED_FROM)
    yield "## Commands"
    yield "\n".join(f"- {task}: {', '.join(map(_link, names))}" for task, names in TASKS.items())
    yield "## Shared options"
    yield _option_table(shared)
    for name, command in named.items():
        yield f"{'#' * (1 + len(name.split()))} {name}"
        _options_piece, *arguments = command.collect_usage_pieces(click.Context(command))
        yield " ".join(["    stepwatch", name, *arguments])
        yield re.split(r"\s*\x08?\s*Examples?:", inspect.cleandoc(command.help))[0].replace("\b\n", "")
        if own := [option for option in _options(command) if option not in shared]:
            yield _option_table(own)
        if flags := [option[0].split()[0] for option in _options(command) if option in shared]:
            yield f"[Shared](#shared-options): {', '.join(f'`{flag}`' for flag in flags)}."


def _suite_keys():
    schema = json_schema()
    models = {"Suite": schema, **schema["$defs"]}
    assert models.keys() == PLACES.keys(), "say in PLACES where each model stands"
    for name, (place, base) in PLACES.items():
        model, inherited = models[name], models[base]["properties"] if base else {}
        yield f"## {place}"
        if re.search(r"`|\. ", model["description"]):  # or it only repeats the heading
            yield model["description"]
        if base:
            yield f"See also {_link(PLACES[base][0])}."
        required = model.get("required", ())
        rows = [
            (f"`{key}`", f"{_meaning(key, field)} {'Required.' if key in required else _default(field)}")
            for key, field in model["properties"].items()
            if key not in inherited
        ]
        yield _table(["Key", "Meaning"], rows)


def _meaning(key, field):
    assert "description" in field, f"the suite key `{key}` has no docstring"
    choices = [choice for form in field.get("anyOf", [field]) for choice in form.get("enum", ())]
    if choices:
        return f"{field['description']} One of {', '.join(f'`{choice}`' for choice in choices)}."
    return field["description"]


def _default(field):
    default = field.get("default")
    if isinstance(default, bool):
        return f"By default `{str(default).lower()}`."
    return f"By default `{default}`." if isinstance(default, int | str) and default != "" else ""


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
