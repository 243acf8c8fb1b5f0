"""Mask secrets in files that leave this machine: those of the environment, and whatever looks like one."""

import os
import re
from collections.abc import Iterable, Iterator

from stepwatch.launchers.node import secret_forms
from stepwatch.model.run import RunInfo

_SECRET_NAME = re.compile(
    r"TOKEN(?![A-Z])|SECRET|PASSW|CREDENTIAL|WEBHOOK|(?:API|ACCESS|PRIVATE)_?KEY", re.IGNORECASE
)
"""Not MAX_TOKENS or TOKENIZER."""
_SHAPES = (
    rb"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|ya29\.)[\w.-]{20,}",
    rb"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    rb"(?<=[Bb]earer )[\w.~+/-]{16,}",
    rb"(?<=ion: Basic )[\w+/=]{8,}",
    rb"(?<=://)[^\s/:@\"]{1,100}:[^\s/@\"]{1,200}(?=@)",
    rb"(?<=hooks\.slack\.com/)[\w/]{20,}",
    rb"(?<=PRIVATE KEY-----)[\w\s+/=\\]{64,7000}",
    # `token=X`, `--token X` or `"token": "X"`, but no figure such as the seconds `per token: 0.0012345`.
    rb"(?P<label>(?i:(?:token|secret|password|(?:api|access|secret)[_-]?key)\\?[\"']? ?[=:] ?\\?[\"']?"
    rb"|--[\w-]{0,30}(?:token|password|api[_-]key) (?!-)))(?![\d.e+-]+(?![\w.+-]))[\w.+/=~@!#$^-]{8,}",
)
_SHORTEST, _LONGEST = 6, 8192


def secrets_pattern(runs: Iterable[RunInfo]) -> re.Pattern[bytes]:
    """Matches the secrets that some runs named, as far as they are set now, and any other."""
    declared = {name for run in runs for name in run.control.secrets}
    values = {value for name, value in os.environ.items() if name in declared or _SECRET_NAME.search(name)}
    forms = {os.fsencode(form) for value in values if len(value) >= _SHORTEST for form in secret_forms(value)}
    known = sorted((re.escape(form) for form in forms if len(form) >= _SHORTEST), key=len, reverse=True)
    return re.compile(b"|".join([*known, *_SHAPES]))


def masked(blocks: Iterable[bytes], secrets: re.Pattern[bytes]) -> Iterator[bytes]:
    """A mask is as long as its secret, which keeps binary profiles readable."""
    held = b""
    for block in blocks:
        held += block
        cut = max(0, len(held) - _LONGEST)
        # Cut at a line's end if there is one, and never inside a secret or the words that give it away.
        cut = held.rfind(b"\n", max(0, cut - _LONGEST), cut) + 1 or cut
        for match in secrets.finditer(held, max(0, cut - _LONGEST)):
            cut = max(0, match.start() - 100) if match.start() - 100 < cut < match.end() else cut
        yield secrets.sub(_stars, held[:cut])
        held = held[cut:]
    yield secrets.sub(_stars, held)


def _stars(match: re.Match[bytes]) -> bytes:
    return (match["label"] or b"").ljust(len(match[0]), b"*")
