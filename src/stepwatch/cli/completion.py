"""Tab completion, where click's own is not enough."""

import click
from click.shell_completion import BashComplete, CompletionItem

_BREAKS = frozenset("=:@")
"""Bash makes a word of each stretch of these, also inside KEY=VALUE or a URL."""


def files(ctx: click.Context, param: click.Parameter, begun: str) -> list[CompletionItem]:
    """Has the shell offer paths. `click.Path` would also check them, and the flows say better what is wrong."""
    return [CompletionItem(begun, type="file")]


class Bash(BashComplete):
    """Joins again the words that bash has broken, which would otherwise count as several arguments."""

    def get_completion_args(self) -> tuple[list[str], str]:
        before, begun = super().get_completion_args()
        words, is_open = [""], True
        for word in (*before, begun):
            is_break = bool(word) and _BREAKS.issuperset(word)
            if is_break or is_open:
                words[-1] += word
            else:
                words.append(word)
            is_open = is_break
        return words[:-1], words[-1]
