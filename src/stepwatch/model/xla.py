"""XLA's flags, each of which is a suspect by itself and can be varied by itself."""

import re

VARIABLES = ("XLA_FLAGS", "LIBTPU_INIT_ARGS")
_EMPTY = "''"
_FLAG = re.compile(r"""--([\w.-]+)(?:=(?:"([^"]*)"(?!\S)|'([^']*)'(?!\S)|((?:\$\{\{.*?\}\}|\S)*)))?""")


def flags(text: str) -> dict[str, str]:
    """By suspect, as in `xla.NAME`: the value without its quotes. A bare flag is `true`, and no text is `''`."""
    return {
        f"xla.{match[1]}": "true" if match.lastindex == 1 else match[2] or match[3] or match[4] or _EMPTY
        for match in _FLAG.finditer(text)
    }


def with_flag(text: str, name: str, value: str | None) -> str:
    """The flags with one of them set to a value as `flags` gives it, or taken away."""
    others = _FLAG.sub(lambda match: "" if match[1] == name else match[0], text).strip()
    if value is None:
        return others
    own = f"--{name}={'' if value == _EMPTY else value}"
    if not _FLAG.fullmatch(own):
        quote = "'" if '"' in value else '"'
        own = f"--{name}={quote}{value}{quote}"
    return f"{others} {own}".strip()
