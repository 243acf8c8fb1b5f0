"""Finds credentials in text and masks them. All text from a job or an imported file passes here before it is kept.

A credential is known by its value, by the name that it is given, or by its shape. This file is copied to where
jobs run, so it stands alone and runs on Python 3.8.
"""

from __future__ import annotations

import base64
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
SHORTEST_SECRET = 4
"""Masking anything shorter would ruin the figures in a log."""
CARRIER = "STEPWATCH_CREDENTIAL_"
"""Begins the name of a variable that takes a credential of the suite to a node, so that no file has to."""

_SHORTEST_GUESS, _SHORTEST_TOKEN = 6, 8
_LONGEST_LINE, _LONGEST_SECRET = 1 << 20, 8192
_LONGEST_NAME = 80

_PASSWORD_NAME = re.compile(
    r"(?i:passw(?:or)?d|passphrase|(?:db|sql|user|admin|proxy)[_-]?pass)$|_(?:PASS|PWD)$"
)
_TOKEN_NAME = re.compile(
    r"(?:token|secret|credentials?|jwt|webhook(?:_url)?|(?:api|access|secret|private|account)[_-]?key)$",
    re.IGNORECASE,
)
_OF_A_TOKENIZER = re.compile(
    r"(?:^|[._-])(?:[be]os|eo[dt]|pad|unk|sep|cls|mask|per)[_-]token$", re.IGNORECASE
)
_SUGGESTIVE_NAME = re.compile(
    r"(?i:token(?![a-z])|secret|passw|credential|webhook)|_(?:KEY|PAT|AUTH)(?![A-Z])"
)
_RANDOM = re.compile(r"(?=\D*\d)[\w+=-][\w+/=.-]{19,}")
_VAGUE_NAME = re.compile(r"(?<![a-z])(?<!cache[_-])(?:key|pat|auth)$", re.IGNORECASE)
_UNBROKEN = re.compile(r"(?=\D*\d)[A-Za-z0-9][A-Za-z0-9+/=]{19,}")
_STAND_IN = re.compile(r"(?i:none|null|true|false|required)$|\$[({A-Z_]|.*\*\*\*|<.*>$|\[.*\]$|id=\w+$")
_FIGURE_FILE_OR_CODE = re.compile(
    r"[\d.e+/-]{1,24}[a-z%/]{0,3}|\d+\.\d+\.[\w.+]+"
    r"|[~.]?/[\w./-]*\.\w{1,5}|/(?:run|etc|var|home)/[\w./-]+|[a-z_]+\.[a-z_.]+"
)

# These are searched in lower-case text. Each begins with a literal, which `re` finds many times quicker.
_GAP = rb"(?:[ \t]|\x1b\[[\d;]{0,20}m)"  # a colour too
_SIGNS = rb"=>|->|[=:]|\.{3,}|\xe2\x94\x82|>(?=[^<\r\n]{4,400}</)"  # a drawn table's bar and an XML tag too
_SIGN = rb"[\w-]{0,30}(?P<sign>\\*[\"']?%s{0,80}(?P<assigns>%s)%s*|\\*[\"'],%s*|%s+)" % (
    _GAP,
    _SIGNS,
    _GAP,
    _GAP,
    _GAP,
)
_VALUE = re.compile(
    rb"(?<=>)(?P<element>[^<\r\n]{4,400})(?=</)"
    rb"|b?\\*(?P<quote>[\"'])(?P<quoted>(?:(?!(?P=quote))[^\\\r\n]){4,4000})\\*(?P=quote)"
    rb"|\\*[\"']?(?P<bare>[^\s\x1b\"'\\,;&<>|(){}\[\]]{4,4000})"
)
_WORDS = (
    rb"token(?![a-z])",
    b"secret",
    b"pass",
    b"_p(?:wd|at(?!h))",
    b"credential",
    b"key",
    b"webhook",
    b"jwt",
    b"auth",
)
_ASSIGNMENTS = [re.compile(word + _SIGN) for word in _WORDS]
_PRIVATE_KEY = re.compile(rb"private key-----((?:\s|\\+n)*(?:[a-z0-9+/=]{4,}(?:\s|\\+n)*){0,200})")
_SHAPES = [
    _PRIVATE_KEY,
    re.compile(rb"bearer(?: +|%20)([\w.~+/=-]{16,})"),
    re.compile(rb"authorization\\?[\"']?: ?\\?[\"']?(?:basic|token|bearer) ([\w.~+/=-]{8,})"),
    re.compile(
        rb"://[^\s/:\"']{0,100}:(?!\$[{(a-z_]+[})]?@)"
        rb"([^\s/\"'\\]{1,200}|(?!\d*/)[\w+/=]{30,200})@(?!sha256:)"  # an AWS key may have slashes
    ),
    re.compile(
        rb"://[\w.%+-]{0,100}:(?![$<{]|\d*[/?,#])([^\s\"'\\@]{1,200})@(?!sha256:)"
    ),  # any with slashes
    re.compile(
        rb"cookie(?:(?<=--cookie)[ =]|\\?[\"']?: ?)\\?[\"']?"
        rb"([\w.%-]{1,80}(?==)(?:(?!=\"?\$)(?:=\"[^\s\",]{1,4000}\"|; (?=[\w.%-]+=)|[^\s\"'\\])){4,4000})"
    ),
    re.compile(
        rb"pwd=(?<!\wpwd=)(?![a-z]:\\|[\w.]+[(\[])(\{[^}\r\n]{4,200}\}|[^\s;\"'\\/~.$`<{][^\s;\"']{3,200})"
    ),
    re.compile(
        rb"curl [^\r\n]{0,300}?(?<= )(?:-u|--user)[ =]?[\"']?[^\s:]{1,100}:([^\s\"'$][^\s\"']{3,200})"
    ),
    re.compile(
        rb"login(?:(?<=wandb login)(?: -[\w-]+){0,3}|(?:(?<=docker login)|(?<=podman login))[^\r\n;&|]{0,200}? -p)"
        rb" [\"']?([^\s\"'$`<\[-][^\s\"';]{7,200})"
    ),
    re.compile(rb"://([\w-]{20,200})(?::[^\s/@]{0,20})?@(?!sha256:)"),
    re.compile(rb"hooks\.slack\.com/([\w/]{20,})"),
    re.compile(rb"/api/webhooks/([\w/-]{20,})"),
    re.compile(rb"sig(?<=[?&-]sig)(?:nature)?=([\w%+/=-]{16,})"),
]
# And these in the text as it is: where case tells a password from a port or a prompt, and well-known tokens.
_ARGUMENT = rb"[\"']?(?![$`<])((?<=')[^'\r\n]{4,200}|(?<=\")[^\"\r\n]{4,200}|[^\s\"';]{4,200})"
_BREAK = rb"(?:\s|\\n){1,20}"
_OF_PROGRAMS = [
    re.compile(rb"mysql(?:dump|admin|import)?(?= )[^\r\n;&|]{0,200}? -p(?!\d+:\d)" + _ARGUMENT),
    re.compile(rb"sshpass(?: -v)? -p ?" + _ARGUMENT),
    # .netrc: after the login or the machine, or on a line of its own.
    *(
        re.compile(word + rb"[ \t]+[^\s\\]{1,200}(?<![:,])" + _BREAK + rb"password[ \t]+" + _ARGUMENT)
        for word in (b"login", b"machine")
    ),
    re.compile(
        rb"password(?:(?<![^\n\t]password)|(?<=\s password))[ \t]+(?![$<])(\S{4,200})[ \t]*(?![^\r\n])"
    ),
]
_AT_A_START = rb"(?:(?<![\w-]@)|(?<=[\d\[]m@)|(?<=\\[nt]@)|(?<=%\w\w@))"
"""What stands for @ begins a word, or follows a colour or an escape."""
_TOKENS = [
    re.compile(b"(" + start + _AT_A_START.replace(b"@", start) + rest + b")")
    for start, rest in (
        (b"hf_", rb"[A-Za-z0-9]{20,}"),
        (b"gh", rb"[pousr]_\w{20,}"),
        (b"github_pat_", rb"\w{20,}"),
        (b"glpat-", rb"[\w.-]{20,}"),
        (b"xox", rb"[abprs]-[\w-]{20,}"),
        (b"sk-", rb"[\w-]{20,}"),
        (rb"ya29\.", rb"[\w.-]{20,}"),
        (b"nvapi-", rb"[\w-]{20,}"),
        (b"wandb_v1_", rb"\w{20,}"),
        (b"pypi-", rb"(?:Ag[\w-]{20,}|[\w-]{50,})"),
        (b"dckr_", rb"[po]at_[\w-]{20,}"),
        (b"AIza", rb"[\w-]{35}"),
        (b"A[KS]IA", rb"[A-Z0-9]{16}\b"),
        (b"eyJ", rb"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}"),
    )
]
_NAME_CHARACTERS = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"


@lru_cache(10_000)
def _may_name_one(name: str) -> bool:
    return any(
        pattern.search(name) for pattern in (_PASSWORD_NAME, _TOKEN_NAME, _SUGGESTIVE_NAME, _VAGUE_NAME)
    )


def is_credential(name: str, value: str) -> bool:
    """Whether the whole value of a variable or a setting is one. The less its name says, the more its value must."""
    if len(value) < SHORTEST_SECRET or not _may_name_one(name) or _STAND_IN.match(value):
        return False
    if _PASSWORD_NAME.search(name):
        return True
    if len(value) < _SHORTEST_TOKEN or _FIGURE_FILE_OR_CODE.fullmatch(value) or _OF_A_TOKENIZER.search(name):
        return False
    needed = _RANDOM if _SUGGESTIVE_NAME.search(name) else _UNBROKEN
    return bool(_TOKEN_NAME.search(name) or needed.fullmatch(value))


def as_passwords(credentials: Mapping[str, str]) -> dict[str, str]:
    """Variables for a `Masker`, named so that it takes each of them for a credential."""
    return {f"{name}_PASSWORD": value for name, value in credentials.items()}


def stand_in(name: str) -> str:
    """What a file has in place of a credential that a job needs."""
    return f"{MASK}{name}{MASK}"


def _forms(secret: str) -> set[bytes]:
    """The ways in which a program may print a secret."""
    raw = os.fsencode(secret)
    encoded = [quote(raw), quote(raw, safe=""), quote_plus(raw), base64.b64encode(raw).decode()]
    lines = [line.strip() for line in re.split("[\r\n]", secret)]
    return set(map(os.fsencode, [*lines, json.dumps(secret)[1:-1], repr(secret)[1:-1], *encoded]))


def _guessed(form: bytes) -> bytes:
    """A password that is a plain word or number is masked only where it stands alone, not in a path or a figure."""
    literal = re.escape(form)
    if (form.isalpha() or form.isdigit()) and len(form) < 16:
        return b"(" + literal + rb")(?<![\w./-]" + literal + rb")(?![\w/-]|\.\w)"
    return b"(" + literal + b")"


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _text(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def _assigned(data: bytes, lower: bytes) -> Iterator[tuple[int, int]]:
    """The values in `token=X`, `"token": "X"`, `token ..... X`, `--token X` and `['--token', 'X']`."""
    for pattern in _ASSIGNMENTS:
        place = 0
        while match := pattern.search(lower, place):
            place = match.end()
            before = data[max(match.start() - _LONGEST_NAME, 0) : match.start("sign")]
            name = before[len(before.rstrip(_NAME_CHARACTERS)) :].decode()
            if _may_name_one(name) and (value := _VALUE.match(data, place)):
                start, end = value.span(value.lastgroup or 0)
                text = data[start:end].decode(errors="replace")
                is_option = name.startswith("--") and not text.startswith("-")
                is_its_value = match["assigns"] or is_option or _UNBROKEN.fullmatch(text)
                is_code = data[end : end + 1] in (b"(", b"[")
                if is_its_value and not is_code and is_credential(name, text):
                    place = end
                    yield start, end


def _matched(patterns: Iterable[re.Pattern[bytes]], data: bytes) -> Iterator[tuple[int, int]]:
    for pattern in patterns:
        if first := pattern.search(data):  # on a short text, `finditer` takes thrice as long to find nothing
            yield from (match.span(1) for match in pattern.finditer(data, first.start()))


class Masker:
    """Masks `secrets` wherever they stand, the credentials among some `variables`, and whatever looks like one."""

    def __init__(self, variables: Mapping[str, str], secrets: Iterable[str] = ()) -> None:
        self._known: list[re.Pattern[bytes]] = []
        guesses = {value for name, value in variables.items() if is_credential(name, value)}
        inside = self.found_in("\n".join(variables.values()))
        guesses.update(inside, map(unquote, inside))
        certain = {form for each in secrets if len(each) >= SHORTEST_SECRET for form in _forms(each)}
        likely = {form for each in guesses if len(each) >= _SHORTEST_GUESS for form in _forms(each)}
        patterns = [b"(" + re.escape(form) + b")" for form in certain if len(form) >= SHORTEST_SECRET]
        patterns += [_guessed(form) for form in likely if len(form) >= _SHORTEST_GUESS]
        self._known = list(map(re.compile, patterns))

    def spans(self, data: bytes) -> list[tuple[int, int]]:
        """Where the credentials are, in order. Those that overlap are one."""
        lower = data.lower()
        found = [*_assigned(data, lower), *_matched(_SHAPES, lower)]
        found += _matched(_OF_PROGRAMS + _TOKENS + self._known, data)
        merged: list[tuple[int, int]] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            elif data[start:end].strip() and MASK.encode() not in data[start:end]:
                merged.append((start, end))
        return merged

    def found_in(self, text: str) -> list[str]:
        data = _bytes(text)
        return [data[start:end].decode(errors="replace") for start, end in self.spans(data)]

    def mask(self, data: bytes, keep_length: bool = False) -> bytes:
        """With `keep_length`, binary files stay readable."""
        parts, place = [], 0
        for start, end in self.spans(data):
            parts += [data[place:start], b"*" * (end - start) if keep_length else MASK.encode()]
            place = end
        return b"".join([*parts, data[place:]])

    def text(self, text: str, name: str = "") -> str:
        """`name` is that of the variable or setting that has the text as its value."""
        return MASK if is_credential(name, text) else _text(self.mask(_bytes(text)))

    def blocks(self, blocks: Iterable[bytes]) -> Iterator[bytes]:
        """A file of any size and kind, with its length kept."""
        stream = MaskedStream(self, keep_length=True)
        yield from map(stream.feed, filter(None, blocks))
        yield stream.feed(b"")


class MaskedStream:
    """Masks a stream, wherever it is cut."""

    def __init__(self, masker: Masker, keep_length: bool = False) -> None:
        self._masker, self._keep_length = masker, keep_length
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """The masked lines that are now whole. No data marks the end of the stream."""
        text = self._held + data
        cut = self._safe_end(text) if data else len(text)
        self._held = text[cut:]
        return self._masker.mask(text[:cut], self._keep_length)

    def _safe_end(self, text: bytes) -> int:
        cut = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        if len(text) - cut > _LONGEST_LINE:
            cut = len(text) - _LONGEST_SECRET
            for start, end in reversed(self._masker.spans(text)):
                if start - 2 * _LONGEST_NAME < cut < end:  # nor among the words that give it away
                    cut = end if end < len(text) else max(start - 2 * _LONGEST_NAME, 0)
                    break
            return cut
        # A private key goes on in the next line.
        start = text.rfind(b"-----BEGIN ", max(cut - _LONGEST_SECRET, 0), cut)
        key = _PRIVATE_KEY.search(text[start:cut].lower()) if start >= 0 else None
        return text.rfind(b"\n", 0, start) + 1 if key and start + key.end() == cut else cut
