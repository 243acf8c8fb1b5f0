"""Fill in `${{ name }}`. A value is always data: it is never split, run or filled in again."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from stepwatch.errors import did_you_mean
from stepwatch.model.fields import RENDERED, Strict

Values = Mapping[str, str]
Model = TypeVar("Model", bound=Strict)

_PLACEHOLDER = re.compile(r"\$\{\{(.*?)(\}\}|$)", re.MULTILINE)
_SCRIPTS = ("command", "setup")
"""Keys whose text runs in bash."""
_LITERAL = ("name", "matrix", "tags")
"""Keys that are never filled in."""


class PlaceholderError(ValueError):
    """A placeholder that cannot be filled in, with the text that holds it."""

    def __init__(self, text: str, message: str) -> None:
        super().__init__(message)
        self.text = text


def plain(value: Any) -> Any:
    """What was set in a part of a suite, as dictionaries and lists."""
    if isinstance(value, Strict):
        return {key: plain(item) for key, item in value if key in value.model_fields_set}
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def names_in(value: Any) -> Iterator[str]:
    """The names that a part of a suite refers to."""
    value = plain(value)
    if isinstance(value, str):
        for match in _PLACEHOLDER.finditer(value):
            yield from (name.strip() for name in match[1].split("||"))
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from names_in(item)


def render(model: Model, values: Values) -> Model:
    """A part of a suite with its placeholders filled in, checked again."""
    return type(model).model_validate(_render(model, values), context=RENDERED)


def _render(value: Any, values: Values) -> Any:
    if isinstance(value, Strict):
        given = ((key, item) for key, item in value if key in value.model_fields_set)
        return {key: _render_field(key, item, values) for key, item in given}
    if isinstance(value, dict):
        return {key: _render(item, values) for key, item in value.items()}
    if isinstance(value, list):
        return [_render(item, values) for item in value]
    return fill(value, values) if isinstance(value, str) else value


def _render_field(key: str, value: Any, values: Values) -> Any:
    if key in _SCRIPTS and isinstance(value, str):
        return fill_script(value, values)
    return value if key in _LITERAL else _render(value, values)


def fill(text: str, values: Values) -> str:
    """Text with its placeholders filled in."""
    return _PLACEHOLDER.sub(lambda match: _value(match, values), text)


def _value(match: re.Match[str], values: Values) -> str:
    """The first of `a || b || 'text'` that is not empty."""
    if not match[2]:
        raise PlaceholderError(match.string, "a placeholder is not closed: write ${{ name }}.")
    names = [name.strip() for name in match[1].split("||")]
    found = []
    for name in names:
        if re.fullmatch(r"'[^']*'|\"[^\"]*\"", name):
            found.append(name[1:-1])
        elif name in values:
            found.append(values[name])
        elif not name.startswith("env."):
            raise PlaceholderError(match.string, f"unknown placeholder {name!r}.{_hint(name, values)}")
        elif name == names[-1]:
            advice = f"Set it, or give a default: ${{{{ {name} || 'value' }}}}."
            if not any(found):
                raise PlaceholderError(match.string, f"the variable {name[4:]} is not set. {advice}")
    return next(filter(None, found), "")


def _hint(name: str, values: Values) -> str:
    if name.startswith("secrets."):
        return f" List it under `secrets`, and read it as ${name[8:]}."
    known = [key for key in values if not key.startswith("env.")]
    group, _, key = name.partition(".")
    near = [other.partition(".")[2] for other in known if other.startswith(f"{group}.")]
    if near:
        close = did_you_mean(key, near).replace("'", f"'{group}.", 1)
        return close or f" There are {', '.join(f'{group}.{other}' for other in near)}."
    return did_you_mean(name, known) or f" There are {', '.join(known)}."


def fill_script(script: str, values: Values) -> str:
    """A bash script with its placeholders filled in, each as a single word.

    A value with any special character is put in a variable. Bash never reads what a variable holds as syntax,
    so nothing in it can run, whatever quotes surround the placeholder.
    """
    variables: dict[str, str] = {}

    def word(match: re.Match[str]) -> str:
        value = _value(match, values)
        if shlex.quote(value) == value:
            return value
        variable = f"${{{variables.setdefault(value, f'_value{len(variables) + 1}')}}}"
        quoting = _quoting(_PLACEHOLDER.sub("x", script[: match.start()]))
        if quoting == "<<'":
            raise PlaceholderError(script, "a quoted here-document cannot hold this value. Pass it by `env`.")
        forms = {'"': variable, "<<": variable, "'": f"'\"{variable}\"'", "$'": f"'\"{variable}\"$'"}
        return forms.get(quoting, f'"{variable}"')

    filled = _PLACEHOLDER.sub(word, script)
    return "".join(f"{name}={shlex.quote(value)}; " for value, name in variables.items()) + filled


_OPENERS = re.compile(
    r"""\\.|<<<|(?<!\S)\#[^\n]*|\$\(\(.*?\)\)|(?P<open>\$'|['"`(])|(?P<close>\))"""
    r"""|<<-?[ \t]*(?P<quote>['"\\]?)(?P<end>[A-Za-z_][\w-]*)['"]?|\n""",
    re.DOTALL,
)
_INSIDE = {
    "'": re.compile(r"(?P<close>')"),
    "$'": re.compile(r"\\.|(?P<close>')", re.DOTALL),
    '"': re.compile(r'\\.|(?P<close>")|\$?(?P<open>(?<=\$)\(|`)', re.DOTALL),
}


def _quoting(before: str) -> str:
    """The quote that is open at the end of the first part of a script."""
    stack, at, heredoc = [""], 0, None
    while token := _INSIDE.get(stack[-1], _OPENERS).search(before, at):
        at, groups = token.end(), token.groupdict()
        if groups["close"] or (token[0] == "`" == stack[-1]):
            stack = stack[:-1] or [""]
        elif groups.get("open"):
            stack.append(token["open"])
        elif groups.get("end"):
            heredoc = token
        elif token[0] == "\n" and heredoc:
            end = re.compile(rf"^\t*{heredoc['end']}$", re.MULTILINE).search(before, at)
            if not end:
                return "<<'" if heredoc["quote"] else "<<"
            at, heredoc = end.end(), None
    return stack[-1]
