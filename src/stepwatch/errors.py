"""Failures that get a message and an exit status. Any other exception is a bug and keeps its traceback."""

from enum import IntEnum


class Exit(IntEnum):
    """The exit status of every command."""

    OK = 0
    REGRESSION = 1
    BAD_INPUT = 2
    RUN_FAILED = 3
    SERVICE_FAILED = 4
    INTERRUPTED = 130


class StepwatchError(Exception):
    """A failure whose message gives the place, the cause and the next step."""

    status = Exit.SERVICE_FAILED


class UserError(StepwatchError):
    """Bad usage or bad input."""

    status = Exit.BAD_INPUT


class ServiceError(StepwatchError):
    """A database, a scheduler or the machine failed."""


def missing_extra(purpose: str, extra: str) -> UserError:
    """The error for a feature whose optional dependencies are not installed."""
    return UserError(
        f"{purpose} needs the `{extra}` extra. In the stepwatch checkout, run: pip install '.[{extra}]'"
    )


def did_you_mean(word: str, choices: "list[str] | tuple[str, ...]") -> str:
    """A sentence, with a leading space, that names the closest choice; empty where none is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, choices, n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
